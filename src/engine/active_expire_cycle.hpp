#pragma once

#include <mutex>

#include "engine/operation_runner.hpp"

namespace ttlstore::store {

// Active expiry. Unlike Redis's, it visits due keys instead of random ones, and sleeps until there
// is one. It wakes at most `hz` times a second, and runs until no key is due. If it has a backlog,
// writers remove keys too.
class ActiveExpireCycle {
 public:
  ActiveExpireCycle(EngineContext& engine, OperationRunner& runner)
      : engine_(engine), runner_(runner) {
    runner.on_sets_with_backlog = [this](std::uint32_t set_count) { reduce_backlog(set_count); };
  }

  // Starts the thread, unless it is running or disabled.
  void start();

  // Has no time budget. Returns the number of keys removed.
  std::uint64_t remove_all_due();

 private:
  void run_cycle();
  void reduce_backlog(std::uint32_t set_count) noexcept;
  UnixMillis rearm_timer();
  Expirer::RoundResult run_round(std::uint32_t index, UnixMillis now);

  EngineContext& engine_;
  OperationRunner& runner_;
  std::once_flag started_;
  std::atomic<std::uint32_t> next_partition_ = 0;
  std::atomic<std::uint64_t> requested_removal_count_ = 0;  // By reduce_backlog(), in total.
};

}  // namespace ttlstore::store
