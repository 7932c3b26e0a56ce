#include "runtime/parallel_job_queue.hpp"

#include <algorithm>

#include <ttlstore/error.hpp>
#include <ttlstore/options.hpp>

#include "platform/thread.hpp"

namespace ttlstore {

std::size_t ParallelJobQueue::get_thread_count() {
  return std::clamp(std::thread::hardware_concurrency(), 1U, 2U);
}

void ParallelJobQueue::run(std::size_t job_count, Job job) {
  ParallelJobQueue queue;
  queue.start(job_count, std::move(job));
  std::ignore = queue.pop_result();
}

ParallelJobQueue::~ParallelJobQueue() {
  fail(std::make_exception_ptr(std::exception()));
  for (std::thread& thread : threads_) thread.join();
}

void ParallelJobQueue::start(std::size_t job_count, Job job) {
  assert(threads_.empty());
  job_ = std::move(job);
  job_count_ = job_count;
  threads_.reserve(get_thread_count());
  for (std::size_t index = 0; index < std::min(get_thread_count(), job_count); ++index) {
    threads_.push_back(start_thread("ttl-bulk", [this, index] { run_jobs(index); }));
  }
}

void ParallelJobQueue::start_consumer(std::function<void(std::string_view)> consume) {
  job_count_ = 1;
  threads_.reserve(1);
  threads_.push_back(start_thread("ttl-bulk", [this, consume = std::move(consume)] {
    try {
      while (const std::optional<std::string> result = pop_result()) consume(*result);
    } catch (...) {
      fail(std::current_exception());
    }
  }));
}

void ParallelJobQueue::finish() {
  {
    const ScopedLock lock(mutex_);
    finished_count_ = job_count_;
    state_changed_.notify_all();
  }
  threads_.back().join();
  threads_.clear();
  std::ignore = pop_result();
}

void ParallelJobQueue::run_jobs(std::size_t thread_index) {
  ScopedLock lock(mutex_);
  while (!failure_ && started_count_ < job_count_) {
    const std::size_t job_index = started_count_++;
    lock.unlock();
    try {
      job_(job_index, thread_index);
    } catch (...) {
      fail(std::current_exception());
    }
    lock.lock();
    ++finished_count_;
  }
  state_changed_.notify_all();
}

void ParallelJobQueue::push_result(std::string result) {
  ScopedLock lock(mutex_);
  while (!failure_ && (results_.size() >= max_result_count_ || result_bytes_ >= 4_MiB))
    state_changed_.wait(lock);
  if (failure_) std::rethrow_exception(failure_);
  results_.push_back(std::move(result));
  result_bytes_ += results_.back().size();
  state_changed_.notify_all();
}

std::optional<std::string> ParallelJobQueue::pop_result() {
  ScopedLock lock(mutex_);
  while (!failure_ && results_.empty() && finished_count_ != job_count_) state_changed_.wait(lock);
  if (failure_) std::rethrow_exception(failure_);
  if (results_.empty()) return std::nullopt;
  std::string result = std::move(results_.front());
  results_.pop_front();
  result_bytes_ -= result.size();
  state_changed_.notify_all();
  return result;
}

void ParallelJobQueue::fail(std::exception_ptr failure) {
  const ScopedLock lock(mutex_);
  if (!failure_) failure_ = std::move(failure);
  state_changed_.notify_all();
}

}  // namespace ttlstore
