// Sessions with an idle timeout, and a listener that is notified when each one expires.
#include <atomic>
#include <future>
#include <iostream>

#include <ttlstore/ttlstore.hpp>

using namespace std::chrono_literals;

namespace {

constexpr auto kIdleTimeout = 30min;

// Lets the example simulate an hour. An application leaves Options::clock empty.
class ManualClock final : public ttlstore::Clock {
 public:
  [[nodiscard]] ttlstore::TimePoint now() const noexcept override { return now_; }
  void advance(std::chrono::minutes time) { now_ = now() + time; }

 private:
  std::atomic<ttlstore::TimePoint> now_ =
      std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
};

// Each request reads the session and extends its deadline atomically.
void handle_request(ttlstore::Store& sessions, const std::string& token) {
  const std::optional<std::string> user = sessions.get_and_renew(token, kIdleTimeout);
  std::cout << token << (user ? " is " + *user : " has to log in again") << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("usage: session_store DIR");
  const auto clock = std::make_shared<ManualClock>();
  std::promise<std::string> expired_token;
  std::future<std::string> first_expired = expired_token.get_future();

  // Runs on the store's expiry thread, without any request.
  const auto on_removal = [&](ttlstore::Store&, const ttlstore::Change& change) {
    expired_token.set_value(std::string(change.key));
  };
  auto sessions = ttlstore::Store::open(argv[1], {.on_removal = on_removal, .clock = clock});

  sessions.set("token-1", "alice", kIdleTimeout);
  sessions.set("token-2", "bob", kIdleTimeout);
  clock->advance(20min);
  handle_request(sessions, "token-1");
  clock->advance(20min);
  std::cout << first_expired.get() << " timed out\n";
  handle_request(sessions, "token-1");
  handle_request(sessions, "token-2");
  sessions.clear();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
