#pragma once

#include <atomic>

#include "ipc/coordinator.hpp"
#include "partition/partitions.hpp"
#include "runtime/background_worker.hpp"
#include "runtime/trusted_time_source.hpp"

namespace ttlstore::store {

// Wakes the active expiry thread at the earliest deadline. Every process has one, because any of
// them may be the last that is left. Thread-safe.
class ExpiryTimer {
 public:
  ExpiryTimer(TrustedTimeSource& time, ipc::Coordinator& coordinator, bool has_system_clock)
      : time_(time),
        coordinator_(coordinator),
        shared_deadline_(coordinator.control.next_deadline),
        has_system_clock_(has_system_clock) {
    if (has_system_clock) worker_.enable_timer();
  }

  [[nodiscard]] BackgroundWorker& get_worker() { return worker_; }

  // Ensures a wake-up at `deadline` or earlier, in every process. Needs the write lock.
  void arm(UnixMillis deadline) {
    if (deadline < shared_deadline_.load(std::memory_order_relaxed)) publish_earlier(deadline);
    arm_locally(deadline);
  }

  // Call when another process may have called arm().
  void adopt_shared_deadline() { arm_locally(shared_deadline_); }

  // Arms it for the earliest deadline in `partitions`, none of which the caller has locked, and
  // returns that. Needs the write lock.
  UnixMillis rearm(const Partitions& partitions) {
    // Reset first: a writer either sees that, or adds its deadline before its partition is read.
    wake_at_ = kNever;
    UnixMillis earliest = kNever;
    partitions.for_each([&](const Partition& each, std::uint32_t) {
      earliest = std::min(earliest, each.get_next_deadline());
    });
    arm_locally(earliest);
    // The others have timers for the old deadline, so only an earlier one has to wake them.
    if (shared_deadline_.exchange(earliest) > earliest) coordinator_.notify_others();
    arm(wake_at_);
    return earliest;
  }

 private:
  void arm_locally(UnixMillis deadline) {
    if (deadline < wake_at_.load(std::memory_order_relaxed)) arm_earlier(deadline);
  }

  [[gnu::noinline]] void publish_earlier(UnixMillis deadline) {
    UnixMillis current = shared_deadline_;
    while (deadline < current && !shared_deadline_.compare_exchange_weak(current, deadline))
      continue;
    coordinator_.notify_others();
  }

  [[gnu::noinline]] void arm_earlier(UnixMillis deadline) {
    UnixMillis current = wake_at_;
    while (deadline < current && !wake_at_.compare_exchange_weak(current, deadline)) continue;
    // An injected clock may reach the deadline at any moment, so it is polled once a period.
    worker_.schedule(has_system_clock_ ? time_.to_wall_time(deadline) : 0);
  }

  TrustedTimeSource& time_;
  ipc::Coordinator& coordinator_;
  std::atomic<UnixMillis>& shared_deadline_;
  const bool has_system_clock_;
  std::atomic<UnixMillis> wake_at_ = kNever;
  BackgroundWorker worker_;
};

}  // namespace ttlstore::store
