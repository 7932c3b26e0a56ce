#pragma once

#include <csignal>
#include <memory>
#include <optional>
#include <string>

#include "formats/server_programs.hpp"
#include "harness/redis_server.hpp"
#include "net/proxy.hpp"
#include "net/resp_client.hpp"
#include "support/contents.hpp"
#include "support/deterministic.hpp"
#include "support/process.hpp"

namespace ttlstore::test {

using ::testing::HasSubstr;
using transfer::are_equal;

// Servers use the real clock, so test deadlines are centuries in the future.
inline constexpr TimePoint kFarFutureDeadline{10'000'000'000'000ms};

// A real server on loopback.
class Redis {
 public:
  Redis(std::string program, ArgumentList arguments);

  // Kills the server and restarts it on another port, with its persisted data.
  void restart();

  // Throws if the reply is an error.
  net::Reply call(const ArgumentList& command);

  // Pipelined. Error replies are ignored.
  void send(const std::vector<ArgumentList>& commands);

  // Returns the strings of the selected database.
  [[nodiscard]] Contents get_strings();

  [[nodiscard]] std::string get_info_field(std::string_view field);

  [[nodiscard]] std::uint16_t get_port() const { return server_->get_port(); }

 private:
  void queue(const ArgumentList& command);

  TempDirectory directory_;
  bench::RedisOptions setup_;
  CancellationEvent stop_;
  std::optional<bench::RedisServer> server_;
  std::optional<net::RespClient> client_;
};

// `ttlstore replicate` between `dir` and a server behind a proxy.
class RedisReplicationTest : public ::testing::TestWithParam<std::string> {
 protected:
  [[nodiscard]] std::string get_url() const { return make_url(proxy.get_port()); }
  [[nodiscard]] static std::string make_url(std::uint16_t port);
  [[nodiscard]] static ArgumentList make_replicate_command(const std::string& source,
                                                           const std::string& target,
                                                           const ArgumentList& options = {});

  // Runs `command` with --once, expects success, and returns its stderr.
  static std::string run_once(ArgumentList command);

  // Like run_once(), but expects exit status 2.
  static std::string run_expecting_failure(ArgumentList command);

  // Waits until `actual` returns `expected`. On timeout, reports a difference.
  [[nodiscard]] static ::testing::AssertionResult wait_for_contents(
      const std::function<Contents()>& actual, const Contents& expected);

  [[nodiscard]] static bool wait_for_stderr(const BackgroundProcess& process,
                                            std::string_view text);

  void restart_server();

  TempDirectory scratch;
  fs::path dir = scratch.get_path() / "store";
  Redis redis{GetParam(),
              {"--repl-diskless-sync-delay", "0", "--repl-backlog-size", "64mb", "--appendonly",
               "yes", "--appendfsync", "no", "--enable-debug-command", "yes"}};
  Proxy proxy{redis.get_port()};
  TestRandom random{get_replay_seed().value_or(1)};
};

}  // namespace ttlstore::test
