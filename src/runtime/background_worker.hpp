#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <optional>
#include <thread>

#include "base/mutex.hpp"
#include "platform/clock.hpp"

namespace ttlstore {

// A thread that runs one task on request, and otherwise never wakes.
class BackgroundWorker {
 public:
  BackgroundWorker() = default;
  ~BackgroundWorker() { stop(); }

  // `task` must not throw. Requests made before start() stay pending. A repeated call keeps the
  // first task.
  void start(const char* name, std::move_only_function<void()> task);

  // For optional work: the first schedule() starts the thread, and a later one retries if it
  // cannot.
  void start_on_demand(const char* name, std::move_only_function<void()> task);

  // Requests a run at `time` on the system clock, or earlier if that clock is set. Only the
  // earliest pending request is kept. A `time` other than 0 requires enable_timer().
  void schedule(UnixMillis time = 0);

  // Requests a run after `delay` on the monotonic clock. Replaces the previous such request.
  void schedule_after(std::chrono::nanoseconds delay);

  void enable_timer() { timer_.emplace(); }

  // Prevents the next run from starting within `delay`. Replaces the previous delay.
  void delay_next_run(std::chrono::nanoseconds delay);

  // Starts no further run, and does not wait.
  void request_stop();

  // The same, and joins the thread, unless the task itself is the caller.
  void stop();

  [[nodiscard]] bool is_worker_thread() const { return thread_id_ == std::this_thread::get_id(); }

 private:
  void start_own_thread() TTLSTORE_REQUIRES(mutex_);
  void run_loop();

  const char* name_ = nullptr;
  std::move_only_function<void()> task_;
  Mutex mutex_;
  std::condition_variable state_changed_;
  std::optional<RealtimeTimer> timer_;
  bool is_waiting_on_timer_ TTLSTORE_GUARDED_BY(mutex_) = false;
  UnixMillis run_at_ TTLSTORE_GUARDED_BY(mutex_) = kNever;
  std::chrono::steady_clock::time_point not_before_ TTLSTORE_GUARDED_BY(mutex_);
  std::optional<std::chrono::steady_clock::time_point> delayed_run_ TTLSTORE_GUARDED_BY(mutex_);
  bool is_stopping_ TTLSTORE_GUARDED_BY(mutex_) = false;
  std::thread thread_ TTLSTORE_GUARDED_BY(mutex_);
  std::atomic<std::thread::id> thread_id_;
};

// Stops `workers` concurrently, which is faster than one at a time.
inline void stop_workers(std::initializer_list<BackgroundWorker*> workers) {
  for (BackgroundWorker* worker : workers) worker->request_stop();
  for (BackgroundWorker* worker : workers) worker->stop();
}

}  // namespace ttlstore
