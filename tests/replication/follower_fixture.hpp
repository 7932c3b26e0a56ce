// Fixtures for a replica that has not diverged from its source.
#pragma once

#include <future>
#include <mutex>

#include "replication/replication_fixture.hpp"

namespace ttlstore::test {

// Runs Replica::follow() on a background thread for the lifetime of this object.
class BackgroundFollower {
 public:
  BackgroundFollower(Replica& replica, const fs::path& source) : replica_(replica) {
    const auto record_event = [this](const FollowEvent& event) {
      const std::lock_guard lock(mutex_);
      events_.append(events_.empty() ? "" : " ").append(get_event_name(event));
      last_reason_ = event.reason;
    };
    following_ = std::async(std::launch::async, [this, source, record_event] {
      replica_.follow(source, {.on_event = record_event});
    });
  }

  ~BackgroundFollower() {
    replica_.stop();
    if (following_.valid()) {
      EXPECT_NO_THROW(following_.get());
    }
  }

  // Waits until the event names so far equal `expected`.
  [[nodiscard]] ::testing::AssertionResult wait_for_events(const std::string& expected) {
    std::string events;
    std::ignore = wait_until([&] {
      const std::lock_guard lock(mutex_);
      return (events = events_).size() >= expected.size();
    });
    return ::testing::AssertionResult(events == expected) << "the events were: " << events;
  }

  [[nodiscard]] std::string get_last_reason() {
    const std::lock_guard lock(mutex_);
    return last_reason_;
  }

  // Rethrows the exception that ends follow().
  void wait_for_failure() {
    if (following_.wait_for(1min) == std::future_status::ready) following_.get();
  }

 private:
  Replica& replica_;
  std::mutex mutex_;
  std::string events_;
  std::string last_reason_;
  std::future<void> following_;
};

class ReplicaTest : public ReplicationTest {
 protected:
  [[nodiscard]] bool wait_until_caught_up(Replica& replica) {
    const std::uint64_t sequence = source.stats().sequence;
    return wait_until([&] { return replica.store().stats().sequence == sequence; });
  }

  Store source = open();
};

}  // namespace ttlstore::test
