#pragma once

#include <algorithm>
#include <chrono>
#include <optional>

namespace ttlstore::redis_replication {

// Rate-limits full resyncs, each of which makes the primary fork. The interval doubles from one
// second to ten minutes, and resets after twenty minutes without a resync.
class SnapshotBackoff {
 public:
  using Time = std::chrono::steady_clock::time_point;

  void record_snapshot(Time now) {
    const bool is_repeated = last_time_ && now - *last_time_ < 2 * kMaxInterval;
    interval_ = is_repeated ? std::clamp(2 * interval_, kMinInterval, kMaxInterval)
                            : std::chrono::seconds::zero();
    last_time_ = now;
  }

  // Returns the time to wait before the next full resync.
  [[nodiscard]] std::chrono::seconds get_delay(Time now) const {
    const auto elapsed = std::chrono::floor<std::chrono::seconds>(now - last_time_.value_or(now));
    return std::max(interval_ - elapsed, std::chrono::seconds::zero());
  }

 private:
  static constexpr std::chrono::seconds kMinInterval{1};
  static constexpr std::chrono::seconds kMaxInterval{600};

  std::optional<Time> last_time_;
  std::chrono::seconds interval_{};
};

}  // namespace ttlstore::redis_replication
