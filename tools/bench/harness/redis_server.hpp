#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

struct redisContext;

namespace ttlstore::bench {

struct RedisOptions {
  std::string program = "redis-server";  // Searched in PATH.
  std::vector<std::string> arguments{};  // Such as {"--appendonly", "yes"}.
  bool on_loopback = false;              // Listens on a free TCP port too.
};

// A child Redis process and one Unix socket connection to it. It saves only on SAVE, and is killed
// by the destructor or when the creating thread exits.
class RedisServer {
 public:
  // An integer or a status is returned as text, and nil as std::nullopt. An error reply throws.
  using Reply = std::optional<std::string>;

  // Uses `directory` for its files. Returns once Redis has loaded any existing ones.
  explicit RedisServer(const std::filesystem::path& directory, const RedisOptions& setup = {});
  RedisServer(const RedisServer&) = delete;
  RedisServer& operator=(const RedisServer&) = delete;
  ~RedisServer();

  Reply call(const std::vector<std::string_view>& command);

  // Sends a command whose reply is checked only for an error.
  void send_pipelined(const std::vector<std::string_view>& command);
  void drain_pipeline();

  [[nodiscard]] const std::filesystem::path& get_socket_path() const { return socket_; }
  [[nodiscard]] std::uint16_t get_port() const { return port_; }

 private:
  void send(const std::vector<std::string_view>& command);
  Reply receive();
  [[nodiscard]] bool is_ready();
  void wait_until_loaded(const std::filesystem::path& log);
  void stop();

  std::filesystem::path socket_;
  std::uint16_t port_;
  pid_t process_ = 0;
  unsigned pending_replies_ = 0;
  std::unique_ptr<redisContext, void (*)(redisContext*)> connection_;
};

}  // namespace ttlstore::bench
