#pragma once

#include <atomic>
#include <chrono>

#include <ttlstore/options.hpp>

#include "blob/file_set.hpp"
#include "log/writer.hpp"
#include "partition/partitions.hpp"
#include "runtime/background_worker.hpp"

namespace ttlstore::store {

// The log's writer, with the two threads that serve it: one syncs, and one prepares segments and
// memory, and starts writeback. They are separate because a sync can take as long as many segments
// last.
class WalManager : public log::Writer {
 public:
  WalManager(Directory& directory, std::uint64_t store_id, log::SegmentIndex& segments,
             log::LogEndState log_end, TrustedTimeSource& time, blob::FileSet& blob_files,
             ipc::Coordinator& coordinator, Sync mode)
      : Writer(directory, store_id, segments, std::move(log_end), coordinator,
               {.request_sync =
                    [this] {
                      if (mode_ != Sync::no) syncer_.schedule();
                    },
                .request_backup_sync = [&coordinator] { coordinator.notify_others(); },
                .request_immediate_sync =
                    [this] {
                      is_sync_urgent_ = true;
                      wake_syncer();
                    },
                .request_preallocation =
                    [this] {
                      needs_segment_ = true;
                      preparer_.schedule();
                    },
                .request_writeback = [this] { preparer_.schedule(); },
                .get_clock_state =
                    [&time, &control = coordinator.control] {
                      const ClockState state = time.get_state();
                      if (control.has_system_clock == time.has_system_clock())
                        control.trusted_boot_time = time.get_trusted_boot_time();
                      return state;
                    },
                .sync_blobs = [&blob_files] { blob_files.sync(); }}),
        blob_files_(blob_files),
        participant_(*coordinator.participant),
        mode_(mode) {}

  [[nodiscard]] Sync get_mode() const { return mode_; }

  // Shortens the next sync.
  void start_blob_writeback() { preparer_.schedule(); }

  void start_threads(Partitions& partitions) {
    ErrorHandler& error_handler = partitions.error_handler;
    // Also under Sync::always, where nobody waits for the DEL of an expired key.
    syncer_.start("ttl-sync",
                  [this, &error_handler] { error_handler.run_catching([this] { run_syncer(); }); });
    partitions.pages.on_growth = [this] {
      needs_memory_ = true;
      preparer_.schedule();
    };
    preparer_.start_on_demand("ttl-segment", [this, &partitions, &error_handler] {
      if (needs_memory_.exchange(false)) partitions.prefault_memory();
      error_handler.run_catching([this] { write_back_and_preallocate(); });
      // Recovery must rewrite or verify all unsynced bytes, so this bounds its time. The device
      // also flushes them while the writer continues, instead of during the writer's own sync.
      constexpr std::uint64_t kMaxUnsyncedBlobBytes = 32_MiB;
      if (mode_ != Sync::no && (get_unsynced_bytes() > kMaxSegmentBytes ||
                                blob_files_.get_unsynced_bytes() > kMaxUnsyncedBlobBytes))
        start_async_sync();
    });
  }

  [[nodiscard]] BackgroundWorker& get_syncer() { return syncer_; }
  [[nodiscard]] BackgroundWorker& get_preparer() { return preparer_; }

 private:
  void write_back_and_preallocate() {
    blob_files_.start_writeback();
    start_writeback();
    if (needs_segment_.exchange(false)) {
      if (mode_ == Sync::everysec) wake_syncer();
      preallocate_segment();
    }
    prefault_next_page();
  }

  void wake_syncer() {
    syncer_.delay_next_run({});
    syncer_.schedule();
  }

  // Between two periodic syncs, a run that is not urgent syncs only the finished segments.
  void run_syncer() {
    const bool is_shared = participant_.has_others();
    const auto now = std::chrono::steady_clock::now();
    const bool is_due = now >= next_sync_time_;
    if (is_due) next_sync_time_ = now + std::chrono::milliseconds(is_shared ? 500 : 1000);
    syncer_.delay_next_run(next_sync_time_ - now);
    if (is_sync_urgent_.exchange(false)) return flush();
    if (is_due) return run_periodic_sync(is_shared);
    syncer_.schedule();
    sync_finished_segments();
  }

  // Any process's sync covers them all. So beside others this runs twice a second, and skips the
  // sync if one has covered the log up to the previous run.
  void run_periodic_sync(bool is_shared) {
    const log::Address due_address = std::exchange(previous_end_, get_end().address);
    const bool is_covered = participant_.get_control().log.synced_address >= due_address;
    if (!is_shared || !is_covered || previous_end_ == due_address) return flush();
    syncer_.schedule();
  }

  blob::FileSet& blob_files_;
  const ipc::Participant& participant_;
  const Sync mode_;
  log::Address previous_end_ = 0;  // At the previous run_periodic_sync().
  std::chrono::steady_clock::time_point next_sync_time_;
  std::atomic<bool> is_sync_urgent_ = false;
  std::atomic<bool> needs_segment_ = false;
  std::atomic<bool> needs_memory_ = false;
  BackgroundWorker syncer_;
  BackgroundWorker preparer_;
};

}  // namespace ttlstore::store
