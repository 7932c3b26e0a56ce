#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <optional>

#include "base/mutex.hpp"
#include "checkpoint/checkpoint_evictor.hpp"
#include "checkpoint/checkpoint_job.hpp"
#include "checkpoint/ingest.hpp"
#include "checkpoint/maintenance_mutex.hpp"
#include "checkpoint/write_rate_monitor.hpp"
#include "checkpoint/write_throttle.hpp"
#include "runtime/background_worker.hpp"
#include "runtime/trusted_time_source.hpp"

namespace ttlstore::store {

// Schedules checkpoints and compactions, to bound memory and the log and to reclaim disk space, and
// stalls writers when they fall behind. Thread-safe. Only the on_ functions and
// schedule_clear_purge() may be called under a partition's lock.
class Checkpointer {
 public:
  Checkpointer(Partitions& partitions, log::Writer& log, QuotaTracker& quota,
               const TrustedTimeSource& time, Manifest manifest);

  void start();
  [[nodiscard]] BackgroundWorker& get_worker() { return worker_; }

  // Also for a checkpoint by another process.
  void update_log_thresholds(log::Address replay_start);

  // Waits for a checkpoint in progress, and allows no more.
  void close();

  // For the maintenance lock's handoff handler: continues from another process's `manifest`.
  void adopt_manifest(Manifest manifest, bool has_owner_died);

  // Set before start(). Called after a checkpoint, with no partition locked.
  std::function<void()> on_checkpoint;

  // Call after a write of `change_count` changes, which may include `partition`, took the log to
  // `end`.
  void on_write(const Partition& partition, log::Address end, std::size_t change_count) {
    if (partition.get_dirty_bytes() > partition.get_budget().checkpoint_threshold ||
        end > checkpoint_address_.load(std::memory_order_relaxed) || partition.has_shrunk()) {
      schedule_checkpoint(partition, end, change_count);
    }
  }

  // Under a policy that keeps access metadata, a read also marks entries dirty.
  void on_read(Partition& partition) {
    if (partition.get_dirty_bytes() > partition.get_budget().checkpoint_threshold)
      schedule_checkpoint();
    if (partition.take_metadata_overflow()) are_reads_stalled_ = is_stalled_ = true;
  }

  void on_low_space() { schedule_checkpoint(); }

  // For every operation that changes keys, except expiry and eviction. It pauses while the
  // background thread is behind.
  void pause_if_needed() {
    if (throttle_.get_due_pause().count() > 0) pause_writes();
  }

  // The write stall: if the background thread is too far behind, the caller does its work.
  void stall_write_if_needed() {
    if (is_stalled_.load(std::memory_order_relaxed)) run_overdue_checkpoints();
  }

  // The same before a delete, which may be the only way to make a failing checkpoint succeed.
  void stall_delete_if_needed() {
    if (!has_failed_) partitions_.error_handler.run_catching([this] { stall_write_if_needed(); });
  }

  // The same before a read, but only if reads caused the backlog.
  void stall_read_if_needed() {
    if (are_reads_stalled_.load(std::memory_order_relaxed) && are_reads_stalled_.exchange(false)) {
      stall_delete_if_needed();
    }
  }

  // Call after a CLEAR. Deletes the log segments that start before `address`, once feeds have had a
  // few seconds to read them.
  void schedule_clear_purge(log::Address address);

  // Set before start(). Called with that address when the purge is due, before it deletes a
  // segment.
  std::function<void(log::Address)> on_clear_purge;
  CheckpointEvictor* evictor = nullptr;  // Set before the first write.

  // The progress of purge_next_partition().
  struct TablePurge {
    std::optional<PartitionSet> unmerged;  // Empty before the first step.
    std::vector<std::shared_ptr<const Dictionary>> old_dictionaries;
  };

  // Takes one step towards tables and a log without what was removed before `mark`, which is also
  // before log segment `segment`. The last step records `mark`, and returns false.
  bool purge_next_partition(TablePurge& purge, const PurgeMark& mark, log::Address segment);

  // Call after ENOSPC or EDQUOT. Returns false if a retry is pointless.
  bool free_disk_space(std::uint64_t deleted_blob_file_count);

  // Takes one step towards storing no obsolete data. Returns false if none is left.
  bool reclaim_for_quota(bool may_evict = false);

  // Rewrites files that another process has deleted. Checks at most once a second.
  void poll_deleted_files();

  // Also removes what an interrupted checkpoint left.
  void delete_obsolete_files();

  void rebuild_memory();
  void checkpoint_all();
  void compact();
  void compact_partition(std::uint32_t index);

  // For the close of the last handle: saves access metadata, and leaves little log to replay.
  void prepare_close();
  // For any close: does not wait for the delay.
  void complete_clear_purge();

  // Commits a manifest that differs from the current one by `change`.
  void update_manifest(const std::function<void(Manifest&)>& change);

  // Commits a manifest in the current format, unless the store has one.
  void upgrade_format() {
    if (!has_current_format()) update_manifest([](Manifest&) {});
  }
  [[nodiscard]] const std::atomic<bool>& has_current_format() const TTLSTORE_NO_LOCK_ANALYSIS {
    return versions_.has_current_format();
  }

  // See ingest_tables().
  bool ingest_batch(const IngestBatch& batch, const IngestOptions& options);

  // One step of the background thread.
  void run_in_background();

  [[nodiscard]] std::uint64_t get_checkpoint_count() const { return checkpoint_count_; }

 private:
  // Each value is the multiple of its limit that the log must reach.
  enum Threshold : std::uint8_t { kCheckpoint = 1, kStall = 2 };

  void schedule_checkpoint(const Partition& partition, log::Address end, std::size_t change_count);
  void schedule_checkpoint();
  [[nodiscard]] ScopedLock<MaintenanceMutex> lock_foreground() TTLSTORE_ACQUIRE(mutex_);
  void pause_writes();
  void run_overdue_checkpoints();

  // Those that return a bool report whether they found work to do.
  bool run_due_checkpoint(Threshold threshold) TTLSTORE_REQUIRES(mutex_);
  bool compact_if_needed() TTLSTORE_REQUIRES(mutex_);
  bool compact_on_disk_full() TTLSTORE_REQUIRES(mutex_);
  bool evict_and_compact() TTLSTORE_REQUIRES(mutex_);
  bool purge_cleared_log() TTLSTORE_REQUIRES(mutex_);
  void purge_all_cleared_log() TTLSTORE_REQUIRES(mutex_);
  void checkpoint_until(log::Address segment) TTLSTORE_REQUIRES(mutex_);
  [[nodiscard]] std::vector<std::shared_ptr<const Dictionary>> list_dictionaries(
      std::uint32_t index);
  bool start_small_segment() TTLSTORE_REQUIRES(mutex_);
  bool compact_most_obsolete(std::uint64_t min_obsolete_percent) TTLSTORE_REQUIRES(mutex_);
  bool checkpoint_oldest_partition() TTLSTORE_REQUIRES(mutex_);
  [[nodiscard]] std::array<std::uint32_t, kPartitionCount> list_oldest_first() const
      TTLSTORE_REQUIRES(mutex_);
  void run_checkpoint(std::uint32_t index, CompactionMode mode) TTLSTORE_REQUIRES(mutex_);
  void run_compaction(std::uint32_t index, CompactionMode mode) TTLSTORE_REQUIRES(mutex_);
  void checkpoint_dirty_partitions() TTLSTORE_REQUIRES(mutex_);
  void checkpoint_to_log_end() TTLSTORE_REQUIRES(mutex_);
  void replace_deleted_files() TTLSTORE_REQUIRES(mutex_);
  void rebuild_if_stale() TTLSTORE_REQUIRES(mutex_);
  [[nodiscard]] std::uint64_t get_replay_bytes() const TTLSTORE_REQUIRES(mutex_);
  [[nodiscard]] bool is_clear_purge_due() TTLSTORE_REQUIRES(mutex_);

  // Returns `query(partition)`, evaluated under that partition's lock.
  template <class Query>
  auto query_partition(std::uint32_t index, Query query) {
    const Partition::Lock lock = partitions_[index].lock();
    return query(partitions_[index]);
  }

  Partitions& partitions_;
  log::Writer& log_;
  QuotaTracker& quota_;
  const TrustedTimeSource& time_;

  ipc::Coordinator& coordinator_;
  MaintenanceMutex mutex_;  // Acquired after the write lock, and before any partition's lock.
  VersionSet versions_ TTLSTORE_GUARDED_BY(mutex_);
  CheckpointJob job_ TTLSTORE_GUARDED_BY(mutex_);
  std::optional<WriteRateMonitor> write_rate_ TTLSTORE_GUARDED_BY(mutex_);  // After start().
  bool needs_log_shrink_ TTLSTORE_GUARDED_BY(mutex_) = false;
  // The log's chained checksum when compact() last trained a dictionary, and what it has rewritten.
  std::optional<std::uint64_t> retrained_checksum_ TTLSTORE_GUARDED_BY(mutex_);
  PartitionSet recompressed_ TTLSTORE_GUARDED_BY(mutex_);
  log::Address purge_before_ TTLSTORE_GUARDED_BY(mutex_) = 0;  // 0 if no purge is pending.
  UnixMillis purge_requested_at_ TTLSTORE_GUARDED_BY(mutex_) = 0;
  std::uint64_t last_wait_deletion_count_ TTLSTORE_GUARDED_BY(mutex_) = 0;
  int remaining_retry_count_ TTLSTORE_GUARDED_BY(mutex_) = 0;
  std::chrono::steady_clock::time_point next_deletion_poll_ TTLSTORE_GUARDED_BY(mutex_);

  std::atomic<std::uint64_t> checkpoint_count_ = 0;
  std::atomic<log::Address> checkpoint_address_ = 0;
  std::atomic<log::Address> stall_address_ = UINT64_MAX;
  std::atomic<std::uint64_t> log_limit_ = 0;  // 0 until it is first computed.
  std::atomic<log::Address> latest_clear_address_ = 0;
  std::atomic<UnixMillis> latest_clear_time_ = 0;
  std::atomic<bool> has_cleared_ = false;
  std::atomic<bool> is_scheduled_ = false;
  std::atomic<bool> is_stalled_ = false;
  std::atomic<bool> are_reads_stalled_ = false;
  WriteThrottle throttle_;
  std::atomic<bool> has_failed_ = false;
  std::atomic<int> waiter_count_ = 0;
  BackgroundWorker worker_;
};

}  // namespace ttlstore::store
