#pragma once

#include <chrono>
#include <deque>
#include <string_view>
#include <vector>

#include <ttlstore/stats.hpp>

#include "base/mutex.hpp"
#include "base/time.hpp"
#include "platform/clock.hpp"

namespace ttlstore::store {

// The most recent operations that exceeded slowlog_log_slower_than. Thread-safe.
class SlowLog {
 public:
  explicit SlowLog(const Options& options)
      : threshold_(options.slowlog_log_slower_than),
        length_(options.slowlog_max_len),
        clock_(options.clock.get()) {}

  [[nodiscard]] std::chrono::nanoseconds get_monotonic_time() const {
    if (threshold_.count() < 0) return {};
    return read_monotonic_clock(threshold_ >= std::chrono::milliseconds(10));
  }

  void record_if_slow(std::chrono::nanoseconds started, std::string_view command,
                      std::string_view key) {
    const std::chrono::nanoseconds now = get_monotonic_time();
    if (now == started && threshold_.count() != 0) return;  // The usual case with the coarse clock.
    const auto duration = std::chrono::floor<std::chrono::microseconds>(now - started);
    if (duration >= threshold_ && threshold_.count() >= 0) add(duration, command, key);
  }

  [[nodiscard]] std::vector<SlowCall> get_entries() const {
    const ScopedLock lock(mutex_);
    return {entries_.begin(), entries_.end()};
  }

 private:
  [[gnu::noinline, gnu::cold]] void add(std::chrono::microseconds duration,
                                        std::string_view command, std::string_view key) noexcept {
    const ScopedLock lock(mutex_);
    try {
      entries_.push_front({next_id_++, *to_time_point(read_clock(clock_)), duration, command,
                           std::string(key.substr(0, 128))});
    } catch (const std::bad_alloc&) {
      return;  // The call itself has finished. The gap in the ids shows the lost entry.
    }
    if (entries_.size() > length_) entries_.pop_back();
  }

  const std::chrono::microseconds threshold_;
  const std::size_t length_;
  const Clock* const clock_;
  mutable Mutex mutex_;
  std::deque<SlowCall> entries_ TTLSTORE_GUARDED_BY(mutex_);
  std::uint64_t next_id_ TTLSTORE_GUARDED_BY(mutex_) = 0;
};

}  // namespace ttlstore::store
