#include "runtime/background_worker.hpp"

#include <utility>

#include "platform/thread.hpp"

namespace ttlstore {

void BackgroundWorker::start(const char* name, std::move_only_function<void()> task) {
  start_on_demand(name, std::move(task));
  const ScopedLock lock(mutex_);
  if (!thread_.joinable() && !is_stopping_) start_own_thread();
}

void BackgroundWorker::start_on_demand(const char* name, std::move_only_function<void()> task) {
  const ScopedLock lock(mutex_);
  if (task_) return;  // An earlier start() has failed, and a schedule() may have succeeded since.
  name_ = name;
  task_ = std::move(task);
}

void BackgroundWorker::start_own_thread() {
  thread_ = start_thread(name_, [this] { run_loop(); });
  thread_id_ = thread_.get_id();
}

void BackgroundWorker::schedule(UnixMillis time) {
  const ScopedLock lock(mutex_);
  try {
    if (task_ && !thread_.joinable() && !is_stopping_) start_own_thread();
  } catch (const std::exception&) {
    // The request stays pending.
  }
  if (time >= run_at_) return;
  run_at_ = time;
  if (is_waiting_on_timer_) timer_->arm(time);
  state_changed_.notify_one();
}

void BackgroundWorker::schedule_after(std::chrono::nanoseconds delay) {
  const ScopedLock lock(mutex_);
  delayed_run_ = std::chrono::steady_clock::now() + delay;
  state_changed_.notify_one();
}

void BackgroundWorker::delay_next_run(std::chrono::nanoseconds delay) {
  const ScopedLock lock(mutex_);
  const auto not_before = std::chrono::steady_clock::now() + delay;
  if (not_before < std::exchange(not_before_, not_before)) state_changed_.notify_one();
}

void BackgroundWorker::request_stop() {
  const ScopedLock lock(mutex_);
  if (std::exchange(is_stopping_, true)) return;
  if (is_waiting_on_timer_) timer_->arm(0);
  state_changed_.notify_one();
}

void BackgroundWorker::stop() {
  request_stop();
  ScopedLock lock(mutex_);
  if (!thread_.joinable() || is_worker_thread()) return;
  std::thread thread = std::move(thread_);
  lock.unlock();
  thread.join();
}

void BackgroundWorker::run_loop() {
  ScopedLock lock(mutex_);
  while (!is_stopping_) {
    if (const auto delayed_run = delayed_run_; run_at_ == kNever && delayed_run) {
      if (state_changed_.wait_until(lock, *delayed_run) == std::cv_status::no_timeout) continue;
      delayed_run_.reset();
      run_at_ = 0;
    } else if (run_at_ == kNever) {
      state_changed_.wait(lock);
    } else if (!is_expired(run_at_, read_clock(nullptr))) {
      assert(timer_);
      timer_->arm(run_at_);
      is_waiting_on_timer_ = true;
      lock.unlock();
      timer_->wait();
      lock.lock();
      is_waiting_on_timer_ = false;
      run_at_ = 0;
    } else if (const auto not_before = not_before_; std::chrono::steady_clock::now() < not_before) {
      state_changed_.wait_until(lock, not_before);
    } else {
      run_at_ = kNever;
      lock.unlock();
      task_();
      lock.lock();
    }
  }
}

}  // namespace ttlstore
