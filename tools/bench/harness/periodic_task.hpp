#pragma once

#include <functional>
#include <future>

#include "harness/units.hpp"

namespace ttlstore::bench {

// Runs `task` repeatedly on a thread, sleeping for `interval` between runs.
class PeriodicTask {
 public:
  PeriodicTask(Seconds interval, std::function<void()> task)
      : thread_(std::async(std::launch::async,
                           [interval, task = std::move(task), stopped = stop_.get_future()] {
                             do {
                               task();
                             } while (stopped.wait_for(interval) == std::future_status::timeout);
                           })) {}
  PeriodicTask(const PeriodicTask&) = delete;
  PeriodicTask& operator=(const PeriodicTask&) = delete;
  ~PeriodicTask() {
    if (thread_.valid()) stop_.set_value();
  }

  // Waits for the current run, and rethrows any exception of the task.
  void stop() {
    stop_.set_value();
    thread_.get();
  }

 private:
  std::promise<void> stop_;
  std::future<void> thread_;
};

}  // namespace ttlstore::bench
