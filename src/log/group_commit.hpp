#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <utility>

#include "base/blocking.hpp"
#include "base/mutex.hpp"
#include "base/scope_exit.hpp"

namespace ttlstore::log {

// Combines concurrent sync requests into one sync. Thread-safe.
//
// Writers released by one sync soon request another. Starting it immediately would exclude them and
// halve the group, so the leader waits for as many requests as last time, for at most the duration
// of the last sync. A single writer never waits.
class GroupCommit {
 public:
  // Returns when `is_done` returns true, or after this thread has run `sync` as the leader.
  void run(const std::function<bool()>& is_done, const std::function<void()>& sync) {
    notify_blocking();
    ScopedLock lock(mutex_);
    ++arrival_count_;
    bool was_timed_waiter = false;
    while (!is_done()) {
      const Clock::time_point deadline = start_deadline_;
      if (!is_syncing_ && (arrival_count_ >= expected_count_ || Clock::now() >= deadline)) {
        is_syncing_ = true;
        const std::uint64_t group_size = std::exchange(arrival_count_, 0);
        lock.unlock();
        return run_as_leader(group_size, sync);
      }
      if (is_syncing_ || has_timed_waiter_) {
        sync_finished_.wait(lock);
        continue;
      }
      // Timed waits are expensive, so only one waiter uses one. If it returns, it wakes the others.
      has_timed_waiter_ = was_timed_waiter = true;
      sync_finished_.wait_until(lock, deadline);
      has_timed_waiter_ = false;
    }
    if (was_timed_waiter) sync_finished_.notify_all();
  }

 private:
  using Clock = std::chrono::steady_clock;

  void run_as_leader(std::uint64_t group_size, const std::function<void()>& sync) {
    constexpr Clock::duration kMaxDelay = std::chrono::milliseconds(5);
    const Clock::time_point start_time = Clock::now();
    const ScopeExit release([&] {
      const Clock::time_point end_time = Clock::now();
      const ScopedLock lock(mutex_);
      is_syncing_ = false;
      expected_count_ = group_size + arrival_count_;
      start_deadline_ = end_time + std::min(end_time - start_time, kMaxDelay);
      sync_finished_.notify_all();
    });
    sync();
  }

  Mutex mutex_;
  std::condition_variable sync_finished_;
  bool is_syncing_ TTLSTORE_GUARDED_BY(mutex_) = false;
  bool has_timed_waiter_ TTLSTORE_GUARDED_BY(mutex_) = false;
  std::uint64_t arrival_count_ TTLSTORE_GUARDED_BY(mutex_) = 0;  // Since the last sync began.
  std::uint64_t expected_count_ TTLSTORE_GUARDED_BY(mutex_) = 0;
  Clock::time_point start_deadline_ TTLSTORE_GUARDED_BY(mutex_);
};

}  // namespace ttlstore::log
