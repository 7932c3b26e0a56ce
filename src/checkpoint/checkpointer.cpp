// Scheduling checkpoints, and stalling writers.
#include "checkpoint/checkpointer.hpp"

#include <algorithm>
#include <numeric>
#include <thread>

#include "base/blocking.hpp"
#include "base/scope_exit.hpp"
#include "checkpoint/deleted_files.hpp"
#include "checkpoint/ingest.hpp"
#include "log/truncation.hpp"
#include "recovery/replayer.hpp"

namespace ttlstore::store {
namespace {

// close() runs checkpoints if the next open would otherwise replay more than this.
constexpr std::uint64_t kMaxReplayBytesAtClose = 1_MiB;

// The log may grow to twice the live data, within bounds. Below the lower one, a small, busy store
// would spend its time on syncs. The upper one bounds recovery time.
std::uint64_t get_log_limit(const KeyspaceStats& stats) {
  return std::clamp(2 * stats.get_estimated_bytes(), 64_MiB, 256_MiB);
}

}  // namespace

Checkpointer::Checkpointer(Partitions& partitions, log::Writer& log, QuotaTracker& quota,
                           const TrustedTimeSource& time, Manifest manifest)
    : partitions_(partitions),
      log_(log),
      quota_(quota),
      time_(time),
      coordinator_(*partitions.coordinator),
      mutex_(coordinator_),
      versions_(quota.get_directory(), log, coordinator_, std::move(manifest)),
      job_(partitions, log, quota, versions_) {
  log::Address address = log::find_unpurged_clear(quota.get_directory());
  // On a full disk, a CLEAR that recovery has replayed may not have started a segment.
  if (address == 0 && query_partition(0, std::mem_fn(&Partition::get_last_clear_sequence)) != 0) {
    address = log.get_end().address;
  }
  if (address != 0) schedule_clear_purge(address);
}

void Checkpointer::delete_obsolete_files() {
  const ScopedLock lock = lock_foreground();
  log_.set_max_segment_size(quota_.get_segment_size());
  versions_.delete_obsolete_files(quota_.get_log_budget());
}

void Checkpointer::start() TTLSTORE_NO_LOCK_ANALYSIS {
  write_rate_.emplace(log_.get_end().address);
  worker_.start("ttl-checkpoint", [this] { run_in_background(); });
  // A handle that joins other writers starts no checkpoint until it writes.
  if (coordinator_.maintenance_lock.is_current()) schedule_checkpoint();
}

void Checkpointer::update_log_thresholds(log::Address replay_start) {
  const std::uint64_t limit = log_limit_;
  if (limit == 0) return;
  checkpoint_address_ = replay_start + kCheckpoint * limit;
  stall_address_ = replay_start + kStall * limit;
}

void Checkpointer::adopt_manifest(Manifest manifest, bool has_owner_died) {
  mutex_.assert_held();
  versions_.adopt_manifest(std::move(manifest));
  job_.reset();  // Its dictionary may be from before a CLEAR.
  retrained_checksum_.reset();
  quota_.release_reservation();
  if (has_owner_died) versions_.delete_obsolete_files(quota_.get_log_budget());
}

// The background thread would otherwise reacquire mutex_ before a sleeping caller could wake.
ScopedLock<MaintenanceMutex> Checkpointer::lock_foreground() {
  ++waiter_count_;
  const ScopeExit stop_waiting([this] { --waiter_count_; });
  return ScopedLock(mutex_);
}

void Checkpointer::close() {
  mutex_.close([this] {
    mutex_.assert_held();
    versions_.close();
    job_.reset();
  });
}

void Checkpointer::run_checkpoint(std::uint32_t index, CompactionMode mode) {
  const auto start_time = std::chrono::steady_clock::now();
  job_.run(index, mode);
  // A pause helps only if there is a background thread.
  if (write_rate_) throttle_.record_checkpoint(std::chrono::steady_clock::now() - start_time);
  ++checkpoint_count_;
  if (on_checkpoint) on_checkpoint();
  job_.release_obsolete_resources();
}

void Checkpointer::schedule_checkpoint(const Partition& partition, log::Address end,
                                       std::size_t change_count) {
  const MemoryBudget& budget = partition.get_budget();
  const std::uint64_t dirty_bytes = partition.get_dirty_bytes();
  const log::Address stall_address = stall_address_;
  if (dirty_bytes >= budget.stall_threshold || end > stall_address) {
    is_stalled_ = true;
  } else {
    const auto get_backlog = [](std::uint64_t headroom, std::uint64_t initial_headroom) {
      return 1 - static_cast<double>(headroom) / static_cast<double>(initial_headroom + 1);
    };
    throttle_.record_backlog(
        std::max(get_backlog(budget.stall_threshold - dirty_bytes,
                             budget.stall_threshold - budget.checkpoint_threshold),
                 get_backlog(stall_address - end, log_limit_)),
        change_count);
  }
  schedule_checkpoint();
}

void Checkpointer::schedule_checkpoint() {
  if (!is_scheduled_.load(std::memory_order_relaxed) && !is_scheduled_.exchange(true))
    worker_.schedule();
}

void Checkpointer::pause_writes() {
  notify_blocking();
  std::this_thread::sleep_for(throttle_.get_due_pause());
  throttle_.finish_pause();
}

void Checkpointer::run_overdue_checkpoints() {
  const ScopedLock lock = lock_foreground();
  partitions_.error_handler.check_usable();
  try {
    while (run_due_checkpoint(kStall)) continue;
  } catch (...) {
    has_failed_ = true;
    throw;
  }
  has_failed_ = is_stalled_ = false;
}

void Checkpointer::rebuild_memory() {
  const ScopedLock lock = lock_foreground();
  partitions_.error_handler.check_open();
  rebuild_if_stale();
  schedule_checkpoint();
}

void Checkpointer::rebuild_if_stale() {
  if (!partitions_.error_handler.is_stale()) return;
  const Manifest& manifest = versions_.get_manifest();
  const Partitions::Locks locks = partitions_.lock();
  partitions_.error_handler.rebuild_memory(
      [&] { rebuild_partitions(quota_.get_directory(), partitions_, manifest, log_.get_end()); });
  for (std::uint32_t index = 0; index < kPartitionCount; ++index)
    quota_.update_usage(index, partitions_[index].get_usage());
}

void Checkpointer::run_in_background() {
  is_scheduled_ = false;
  const bool succeeded = partitions_.error_handler.run_catching([&] {
    const ScopedLock lock(mutex_);
    if (partitions_.error_handler.is_closed()) return;
    rebuild_if_stale();
    if (is_clear_purge_due()) {
      // A failed purge is tried again later, unless the store accepts no more writes.
      bool is_purged = false;
      partitions_.error_handler.run_catching([&] {
        mutex_.assert_held();
        is_purged = purge_cleared_log();
      });
      if (is_purged) {
        worker_.schedule();
      } else if (!log_.has_failed()) {
        worker_.schedule_after(std::chrono::seconds(1));
      }
    }
    bool made_progress = false;
    try {
      // A flush without space for its table would become a merge that evicts nothing.
      made_progress = (quota_.is_near_quota() && evict_and_compact()) ||
                      run_due_checkpoint(kCheckpoint) || compact_if_needed();
    } catch (const Error& error) {
      made_progress = is_disk_full(error) && compact_on_disk_full();
      if (!made_progress) throw;
    }
    if (made_progress) {
      worker_.schedule();
      if (waiter_count_ > 0) worker_.delay_next_run(std::chrono::microseconds(200));
      replace_deleted_files();
    } else if (quota_.is_near_quota()) {
      worker_.delay_next_run(std::chrono::milliseconds(10));  // Every write reschedules it.
    }
  });
  if (!succeeded)
    worker_.delay_next_run(std::chrono::seconds(1));  // The next write reschedules it.
}

std::uint64_t Checkpointer::get_replay_bytes() const {
  return log_.get_end().address - versions_.get_manifest().get_replay_start().address;
}

bool Checkpointer::run_due_checkpoint(Threshold threshold) {
  KeyspaceStats stats;
  std::uint64_t max_dirty_bytes = 0;
  std::uint64_t dirty_limit = 0;
  std::uint32_t max_dirty_index = 0;
  partitions_.for_each([&](const Partition& partition, std::uint32_t index) {
    stats += partition.get_stats();
    const MemoryBudget& budget = partition.get_budget();
    dirty_limit = threshold == kCheckpoint ? budget.checkpoint_threshold : budget.stall_threshold;
    if (partition.get_dirty_bytes() < max_dirty_bytes) return;
    max_dirty_bytes = partition.get_dirty_bytes();
    max_dirty_index = index;
  });
  if (write_rate_) write_rate_->add_sample(log_.get_end().address);
  const std::uint64_t limit = std::min(get_log_limit(stats), quota_.get_log_budget());
  log_.set_max_segment_size(quota_.get_segment_size());
  log_limit_ = limit;
  update_log_thresholds(versions_.get_manifest().get_replay_start().address);
  const bool is_log_too_long = get_replay_bytes() > threshold * limit;
  if (!is_log_too_long && max_dirty_bytes < dirty_limit) return false;

  const bool defers_compression =
      write_rate_ && write_rate_->is_high() &&
      has_min_free_space(quota_.get_directory(), quota_.get_limits(), stats.get_estimated_bytes());
  const auto mode =
      defers_compression ? CompactionMode::tiered_uncompressed : CompactionMode::tiered;
  const std::uint32_t index = is_log_too_long ? list_oldest_first().front() : max_dirty_index;
  evictor->evict_before_flush(index);
  run_checkpoint(index, mode);
  return true;
}

// Checkpoints the partition that pins the oldest segment.
bool Checkpointer::checkpoint_oldest_partition() {
  if (get_replay_bytes() == 0) return false;
  run_checkpoint(list_oldest_first().front(), CompactionMode::tiered);
  return true;
}

// In this order each checkpoint frees log for the next.
std::array<std::uint32_t, kPartitionCount> Checkpointer::list_oldest_first() const {
  std::array<std::uint32_t, kPartitionCount> indexes{};
  std::ranges::iota(indexes, 0U);
  std::ranges::sort(indexes, {},
                    [&partitions = versions_.get_manifest().partitions](std::uint32_t index) {
                      return std::pair(partitions[index].position.address, index);
                    });
  return indexes;
}

void Checkpointer::checkpoint_dirty_partitions() {
  for (const std::uint32_t index : list_oldest_first()) {
    const bool is_dirty = query_partition(index, [](const Partition& partition) {
      return partition.has_logged_changes() || partition.get_dirty_bytes() > 0;
    });
    if (is_dirty) run_checkpoint(index, CompactionMode::tiered);
  }
}

void Checkpointer::replace_deleted_files() {
  if (!versions_.is_writable()) return;
  const auto find_deleted = [&]() TTLSTORE_REQUIRES(mutex_) {
    return find_deleted_files(quota_.get_directory(), versions_.get_manifest(),
                              partitions_.segments.get_segments());
  };
  const DeletedFiles deleted = find_deleted();
  if (deleted.name.empty()) return;
  log_.sync_all();  // Throws if the directory or the current segment is deleted too.
  const auto make_error = [&](const std::string& name, const std::string& cause) {
    return make_corruption_error(
        quota_.get_directory().get_path() / name,
        "it was deleted while the store was open, and cannot be rewritten: " + cause);
  };
  try {
    for (const std::uint32_t index : deleted.partitions) {
      run_checkpoint(index, CompactionMode::full);
    }
    if (deleted.segment) checkpoint_to_log_end();
    if (deleted.name == kManifestName) versions_.commit(versions_.get_manifest());
  } catch (const std::exception& error) {
    throw make_error(deleted.name, error.what());
  }
  if (const std::string name = find_deleted().name; !name.empty()) {
    throw make_error(name, "it is still missing after a checkpoint");
  }
}

void Checkpointer::poll_deleted_files() {
  if (!mutex_.try_lock()) return;
  const ScopedLock lock(mutex_, std::adopt_lock);
  const auto now = std::chrono::steady_clock::now();
  if (now < next_deletion_poll_) return;
  replace_deleted_files();
  next_deletion_poll_ = now + std::chrono::seconds(1);
}

void Checkpointer::checkpoint_all() {
  const ScopedLock lock = lock_foreground();
  replace_deleted_files();
  checkpoint_dirty_partitions();
}

void Checkpointer::prepare_close() {
  const ScopedLock lock = lock_foreground();
  versions_.record_close();
  rebuild_if_stale();
  replace_deleted_files();
  for (std::uint32_t index = 0; index < kPartitionCount; ++index) {
    bool queued = false;
    while (query_partition(index, std::mem_fn(&Partition::has_unsaved_metadata))) {
      queued = true;
      const bool full = query_partition(index, [](Partition& partition) {
        partition.queue_access_metadata(1024);
        return partition.get_dirty_bytes() >= partition.get_budget().checkpoint_threshold;
      });
      if (full) run_checkpoint(index, CompactionMode::tiered);
    }
    if (queued) run_checkpoint(index, CompactionMode::tiered);
  }
  // The background thread of a short-lived writer may never have run.
  while (compact_if_needed()) continue;
  purge_all_cleared_log();
  if (get_replay_bytes() <= kMaxReplayBytesAtClose) return;
  start_small_segment();  // An open reads the last one to its end.
  checkpoint_dirty_partitions();
}

void Checkpointer::update_manifest(const std::function<void(Manifest&)>& change) {
  const ScopedLock lock = lock_foreground();
  Manifest next = versions_.get_manifest();
  change(next);
  versions_.commit(std::move(next));
  checkpoint_address_ = 0;  // The next write recomputes the log's limit.
}

bool Checkpointer::ingest_batch(const IngestBatch& batch, const IngestOptions& options) {
  const ScopedLock lock = lock_foreground();
  checkpoint_address_ = 0;
  stall_address_ = UINT64_MAX;
  versions_.check_writable();
  const auto release = [&] {
    mutex_.assert_held();
    job_.release_obsolete_resources();
  };
  const ScopeExit release_on_exit([&] { partitions_.error_handler.run_catching(release); });
  if (!ingest_tables(quota_.get_directory(), partitions_, log_, versions_, batch, options))
    return false;
  if (on_checkpoint) on_checkpoint();
  job_.reset();
  return true;
}

}  // namespace ttlstore::store
