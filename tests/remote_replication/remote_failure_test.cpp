// Connection failures and kills of the source or the replica, under load.
#include <cstdlib>
#include <random>
#include <thread>

#include "net/retry.hpp"
#include "remote_replication/remote_fixture.hpp"

namespace ttlstore::test {
namespace {

// Writes continuously to the server behind a proxy.
class LoadGenerator {
 public:
  LoadGenerator(const Proxy& route, std::uint64_t seed) : random_(seed) {
    const net::ConnectionOptions server{{.host = "127.0.0.1", .port = route.get_port()}};
    const auto write = [this, server] {
      for (net::RespClient client(server, stop_);; ++rounds_) write_round(client);
    };
    thread_ = std::jthread([this, write] {
      net::retry_with_backoff(stop_, write, [](const net::ConnectionError&) {});
    });
  }
  ~LoadGenerator() { stop_.cancel(); }

  [[nodiscard]] bool wait_for_progress() const {
    return wait_until([this, expected = rounds_ + 5] { return rounds_ >= expected; });
  }

 private:
  static constexpr int kCommandsPerRound = 50;

  void write_round(net::RespClient& client) {
    for (int count = 0; count < kCommandsPerRound; ++count) {
      const std::string key = make_key(random_() % 2000);
      const std::string ttl =
          std::to_string(random_() % 2 == 0 ? 1 + random_() % 100 : 3'600'000 + random_() % 1000);
      const std::string value = make_random_bytes(random_(), 400).substr(random_() % 400);
      switch (random_() % 7) {
        case 0: client.enqueue({"SET", key, value}); break;
        case 1: client.enqueue({"SET", key, value, "PX", ttl}); break;
        case 2: client.enqueue({"MSET", key, value, key + ":second", value}); break;
        case 3: client.enqueue({"PEXPIRE", key, ttl}); break;
        case 4: client.enqueue({"PERSIST", key}); break;
        case 5: client.enqueue({"INCR", "counter"}); break;
        default: client.enqueue({"DEL", key});
      }
    }
    for (int count = 0; count < kCommandsPerRound; ++count)
      EXPECT_FALSE(client.read_reply().is_error());
    stop_.wait(1ms);  // Throttle, to keep the log small.
  }

  std::mt19937_64 random_;
  CancellationEvent stop_;
  std::atomic<std::uint64_t> rounds_ = 0;
  std::jthread thread_;
};

// The parameter selects the replica: ttlstore-server if true, and otherwise `ttlstore replicate`.
class RemoteFailureTest : public RemoteReplicaTest, public ::testing::WithParamInterface<bool> {
 protected:
  void start_replica() {
    replica.emplace(GetParam() ? ArgumentList{get_program_path("ttlstore-server"), target, "--port",
                                              "0", "--replica-of", get_proxy_address(),
                                              "--source-timeout", "1s"}
                               : make_replicate_command({"--timeout", "1s"}));
  }

  void restart_source() {
    writer_proxy.redirect(0);
    start_source({"--log-retention", "1gb"});
    writer_proxy.redirect(source->get_port_number());
  }

  std::optional<BackgroundProcess> replica;
  Proxy writer_proxy{0};
};

TEST_P(RemoteFailureTest, ConvergesToIdenticalValuesAndDeadlines) {
  const int rounds = std::getenv("TTLSTORE_LONG_TESTS") != nullptr ? 25 : 3;
  std::mt19937_64 random(GetParam() ? 1 : 2);
  std::vector<std::function<void()>> failures{
      [&] { proxy.disconnect(); }, [&] { proxy.disconnect_after(1 + random() % 20'000); },
      [&] { proxy.stall(); }, [&] { start_replica(); }, [&] { restart_source(); }};
  restart_source();
  std::optional<LoadGenerator> writer(std::in_place, writer_proxy, random());
  ASSERT_TRUE(writer->wait_for_progress());
  start_replica();
  ASSERT_TRUE(wait_for_output(*replica, "seeded"));

  for (int round = 0; round < rounds; ++round) {
    std::ranges::shuffle(failures, random);
    for (const auto& fail : failures) {
      fail();
      ASSERT_TRUE(writer->wait_for_progress());
      // In odd rounds, inject the next failure before the replica has recovered.
      if (round % 2 == 1) continue;
      const std::uint64_t expected = Store::open(dir, {.read_only = true}).stats().sequence;
      Store copy = Store::open(target, {.read_only = true});
      ASSERT_TRUE(wait_until([&] { return copy.stats().sequence >= expected; }))
          << replica->read_stderr();
    }
  }
  writer.reset();
  EXPECT_TRUE(wait_until_converged(target)) << replica->read_stderr();
  EXPECT_GT(read_store_contents(target).items.size(), 500);
  EXPECT_THAT(replica->read_stderr(), ::testing::Not(::testing::HasSubstr("seed")));
}

INSTANTIATE_TEST_SUITE_P(EitherProgram, RemoteFailureTest, ::testing::Bool());

}  // namespace
}  // namespace ttlstore::test
