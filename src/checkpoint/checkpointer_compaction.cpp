// Reclaiming disk space by compactions.
#include <algorithm>
#include <functional>
#include <thread>
#include <vector>

#include "base/scope_exit.hpp"
#include "checkpoint/checkpointer.hpp"

namespace ttlstore::store {

bool Checkpointer::start_small_segment() {
  const ipc::ProcessLock::Guard held = coordinator_.lock_writes_in_maintenance();
  return held && log_.start_small_segment();
}

// A merge needs free space for its live keys, so the smallest partition is merged first.
bool Checkpointer::compact_on_disk_full() {
  if (quota_.get_directory().delete_recycled_files() || versions_.drop_retained_log()) return true;
  std::vector<std::pair<std::uint64_t, std::uint32_t>> merges;
  partitions_.for_each([&](const Partition& partition, std::uint32_t index) {
    const PartitionUsage usage = partition.get_usage();
    if (partition.has_shrunk() || usage.get_obsolete_bytes() > usage.stats.get_estimated_bytes()) {
      merges.emplace_back(usage.get_rewrite_bytes(), index);
    }
  });
  std::ranges::sort(merges);
  const std::uint64_t count_before = get_checkpoint_count();
  try {
    for (const auto& [rewrite_bytes, index] : merges) {
      run_checkpoint(index, CompactionMode::full);
      versions_.drop_retained_log();
      needs_log_shrink_ = true;
    }
    while (compact_if_needed()) versions_.drop_retained_log();
  } catch (const Error& error) {
    if (!is_disk_full(error)) throw;
  }
  return get_checkpoint_count() != count_before;
}

bool Checkpointer::free_disk_space(std::uint64_t deleted_blob_file_count) {
  const std::uint64_t before = quota_.get_directory().get_free_bytes();
  const ScopedLock lock = lock_foreground();
  if (partitions_.error_handler.is_closed()) return false;
  if (compact_on_disk_full() || quota_.get_directory().get_free_bytes() > before) return true;
  // Readers may not yet have unmapped the files that were just deleted. This waits for them once
  // after each deletion, so a write to a disk that stays full fails quickly.
  const std::uint64_t deletion_count = get_checkpoint_count() + deleted_blob_file_count;
  if (std::exchange(last_wait_deletion_count_, deletion_count) != deletion_count)
    remaining_retry_count_ = 50;
  if (remaining_retry_count_ == 0) return false;
  --remaining_retry_count_;
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
  return true;
}

bool Checkpointer::compact_if_needed() {
  if (quota_.is_near_quota() && (versions_.drop_retained_log() || compact_most_obsolete(6)))
    return true;

  for (std::uint32_t index = 0; index < kPartitionCount; ++index) {
    if (!query_partition(index, std::mem_fn(&Partition::has_shrunk))) continue;
    run_checkpoint(index, CompactionMode::full);
    return needs_log_shrink_ = true;
  }
  if (!std::exchange(needs_log_shrink_, false)) return false;
  // The log's segments are still sized for the larger store.
  std::uint64_t live = 0;
  partitions_.for_each([&](const Partition& each, std::uint32_t) {
    live += each.get_stats().get_estimated_bytes();
  });
  const std::uint64_t needed_log =
      log_.get_allocated_end() - versions_.get_manifest().get_replay_start().segment;
  if (needed_log <= std::max(live / 4, 256_KiB)) return false;
  checkpoint_to_log_end();
  return true;
}

bool Checkpointer::compact_most_obsolete(std::uint64_t min_obsolete_percent) {
  PartitionUsage candidate;
  std::uint32_t candidate_index = 0;
  partitions_.for_each([&](const Partition& partition, std::uint32_t index) {
    const PartitionUsage usage = partition.get_usage();
    if (usage.get_obsolete_bytes() <= candidate.get_obsolete_bytes()) return;
    candidate = usage;
    candidate_index = index;
  });
  if (candidate.get_obsolete_bytes() * 100 <=
      candidate.stats.get_estimated_bytes() * min_obsolete_percent)
    return false;
  run_checkpoint(candidate_index, CompactionMode::full);
  return true;
}

// In a full cache, evicts from the largest partition and merges its tables.
bool Checkpointer::evict_and_compact() {
  if (!quota_.is_cache_full()) return false;
  if (versions_.drop_retained_log()) return true;
  // Uncompressed tables overstate the space that keys need.
  if (const std::optional<std::uint32_t> uncompressed = quota_.find_uncompressed_partition()) {
    run_checkpoint(*uncompressed, CompactionMode::full);
    return true;
  }
  // After max_disk is lowered, the excess is in the blobs, which this cannot evict.
  const StoreUsage usage = quota_.get_usage();
  if (quota_.is_over_quota() &&
      quota_.get_directory().get_blob_bytes() > sum_stats(usage).get_estimated_bytes())
    return false;
  const auto get_bytes = [](const PartitionUsage& partition) {
    return partition.stats.get_estimated_bytes() + partition.get_obsolete_bytes();
  };
  const auto index =
      static_cast<std::uint32_t>(std::ranges::max_element(usage, {}, get_bytes) - usage.begin());
  const auto flush = [&] {
    mutex_.assert_held();
    run_checkpoint(index, CompactionMode::tiered);
  };
  if (!evictor->evict_before_merge(index, flush)) return compact_most_obsolete(25);
  run_checkpoint(index, CompactionMode::full);
  return true;
}

// Tries the steps in order of cost per byte freed.
bool Checkpointer::reclaim_for_quota(bool may_evict) {
  const std::uint64_t before = get_checkpoint_count();
  const ScopedLock lock = lock_foreground();
  if (get_checkpoint_count() != before) return true;  // One has just finished.
  return versions_.drop_retained_log() || (may_evict && evict_and_compact()) ||
         compact_most_obsolete(12) || checkpoint_oldest_partition() || start_small_segment() ||
         compact_most_obsolete(0);
}

// Checkpoints until recovery needs only a new, small segment.
void Checkpointer::checkpoint_to_log_end() {
  start_small_segment();
  const log::Address target_address = log_.get_end().address;
  while (versions_.get_manifest().get_replay_start().address < target_address)
    checkpoint_oldest_partition();
}

void Checkpointer::compact_partition(std::uint32_t index) {
  const ScopedLock lock = lock_foreground();
  run_compaction(index, CompactionMode::full);
}

void Checkpointer::run_compaction(std::uint32_t index, CompactionMode mode) {
  versions_.drop_retained_log();
  replace_deleted_files();
  const bool needs_compaction = query_partition(index, [&](const Partition& partition) {
    const cold::TableList& tables = partition.get_tables();
    return tables.size() > 1 || partition.get_usage().tables.compression_deferred ||
           partition.has_logged_changes() ||
           (mode == CompactionMode::full_recompress && !tables.empty() &&
            tables[0]->get_metadata().dictionary_count > 0);
  });
  if (needs_compaction) run_checkpoint(index, mode);
}

void Checkpointer::compact() {
  ScopedLock lock = lock_foreground();
  if (const std::uint64_t checksum = log_.get_end().chained_checksum;
      retrained_checksum_ != checksum) {
    recompressed_.reset();
    job_.retrain_dictionary();
    retrained_checksum_ = checksum;
  }
  for (const std::uint32_t index : list_oldest_first()) {
    lock.unlock();  // Stalled writers run in between.
    {
      ++waiter_count_;
      const ScopeExit stop_waiting([this] { --waiter_count_; });
      lock.lock();
    }
    run_compaction(index,
                   recompressed_[index] ? CompactionMode::full : CompactionMode::full_recompress);
    recompressed_.set(index);
  }
  checkpoint_to_log_end();
  versions_.drop_retained_log();
}

}  // namespace ttlstore::store
