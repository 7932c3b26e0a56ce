#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstddef>

namespace ttlstore::store {

// Replaces a long write stall with many short pauses. The backlog is 0 where a checkpoint starts,
// and 1 where writers stall. Above one half, writers pause each time that they have used a fixed
// share of the rest, so they slow down until checkpoints keep up. Thread-safe.
class WriteThrottle {
 public:
  static constexpr std::chrono::milliseconds kPause{1};

  // Enables the pauses. One thread at a time.
  void record_checkpoint(std::chrono::duration<double> duration) {
    // When all 16 partitions need a checkpoint at once, about 2% of the headroom is left.
    const double pause_count = 4 * duration / kPause;
    pause_count_ = std::max({pause_count, 0.9 * pause_count_, 1.0});
    backlog_limit_ = kMinBacklog;
    finish_pause();
  }

  // For a write of `change_count` changes.
  void record_backlog(double backlog, std::size_t change_count) {
    const double limit = backlog_limit_.load(std::memory_order_relaxed);
    if (backlog <= limit || backlog >= 1) return;
    backlog_limit_ = backlog + (1 - backlog) / pause_count_;
    // A batch may use several shares at once. Partitions differ in their backlog, so a step can be
    // large even for one change.
    const double share_count = 1 + pause_count_ * std::log((1 - limit) / (1 - backlog));
    const std::size_t max_count = std::min(1 + change_count / kChangesPerPause, kMaxDueCount);
    due_count_ =
        static_cast<int>(std::min(due_count_ + share_count, static_cast<double>(max_count)));
  }

  // Zero if no pause is due. It stays until finish_pause(), so that all threads pause.
  [[nodiscard]] std::chrono::milliseconds get_due_pause() const {
    return due_count_.load(std::memory_order_relaxed) * kPause;
  }
  void finish_pause() { due_count_ = 0; }

 private:
  static constexpr double kMinBacklog = 0.5;
  static constexpr std::size_t kChangesPerPause = 32;
  static constexpr std::size_t kMaxDueCount = 50;

  std::atomic<double> pause_count_ = 1;  // In which the headroom shrinks by a factor of e.
  std::atomic<double> backlog_limit_ = HUGE_VAL;
  std::atomic<int> due_count_ = 0;
};

}  // namespace ttlstore::store
