#pragma once

#include <chrono>
#include <functional>

#include "ipc/participant.hpp"
#include "runtime/background_worker.hpp"

namespace ttlstore::store {

// Syncs the writes of another process that has ended before its own periodic sync. The first append
// after an idle time notifies every participant, and each then checks the log until it is idle
// again.
class BackupSyncer {
 public:
  // `sync` must cover the other processes' writes, and must not throw.
  BackupSyncer(ipc::Participant& participant, std::function<void()> sync)
      : participant_(participant), log_(participant.get_control().log), sync_(std::move(sync)) {}

  void watch() {
    worker_.start("ttl-backup", [this] { check_log(); });
    worker_.schedule();
  }

  void stop() { worker_.stop(); }

 private:
  // Longer than a running writer takes to start its sync.
  static constexpr std::chrono::milliseconds kPeriod{1200};

  void check_log() {
    worker_.delay_next_run(kPeriod);
    const std::uint64_t due_start = std::exchange(previous_start_, log_.append_start);
    if (log_.synced_address <= due_start) sync_();
    // An append may have seen the flag just before it is cleared, so one more check follows.
    if (previous_start_ != due_start ||
        (participant_.try_prepare_control_writes() && log_.is_sync_watched.exchange(false)))
      worker_.schedule();
  }

  ipc::Participant& participant_;
  ipc::LogState& log_;
  std::function<void()> sync_;
  std::uint64_t previous_start_ = 0;  // LogState::append_start at the previous check.
  BackgroundWorker worker_;
};

}  // namespace ttlstore::store
