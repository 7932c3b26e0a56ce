#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "base/mutex.hpp"

namespace ttlstore {

// Runs numbered jobs on a few threads, and passes their results to one consumer in no fixed order.
// Jobs block while 4 MiB of results, or `max_result_count`, are queued. The first exception cancels
// all jobs.
class ParallelJobQueue {
 public:
  // `thread_index` is less than get_thread_count(), and selects per-thread state.
  using Job = std::function<void(std::size_t job_index, std::size_t thread_index)>;

  // At most 2: more would exceed the throughput of the consumer and the disk, and take CPU time
  // from the application.
  [[nodiscard]] static std::size_t get_thread_count();

  // Runs jobs that produce no results, and rethrows the first exception.
  static void run(std::size_t job_count, Job job);

  explicit ParallelJobQueue(std::size_t max_result_count = SIZE_MAX)
      : max_result_count_(max_result_count) {}
  ~ParallelJobQueue();

  // Call at most once.
  void start(std::size_t job_count, Job job);

  // Replaces start(): the caller produces the results, and `consume` runs on a background thread
  // until finish(), which rethrows the first exception.
  void start_consumer(std::function<void(std::string_view)> consume);
  void finish();

  // Called by a job. Rethrows the first exception.
  void push_result(std::string result);

  // Called by the consumer. Returns nullopt after the last result. Rethrows the first exception.
  [[nodiscard]] std::optional<std::string> pop_result();

  // Cancels all jobs with `failure`. Thread-safe.
  void fail(std::exception_ptr failure);

 private:
  void run_jobs(std::size_t thread_index);

  const std::size_t max_result_count_;
  Job job_;
  std::size_t job_count_ = 0;  // Constant once a thread has started.
  Mutex mutex_;
  std::condition_variable state_changed_;
  std::size_t started_count_ TTLSTORE_GUARDED_BY(mutex_) = 0;
  std::size_t finished_count_ TTLSTORE_GUARDED_BY(mutex_) = 0;
  std::deque<std::string> results_ TTLSTORE_GUARDED_BY(mutex_);
  std::size_t result_bytes_ TTLSTORE_GUARDED_BY(mutex_) = 0;
  std::exception_ptr failure_ TTLSTORE_GUARDED_BY(mutex_);
  std::vector<std::thread> threads_;
};

}  // namespace ttlstore
