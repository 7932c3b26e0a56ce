#include "checkpoint/checkpoint_job.hpp"

#include <algorithm>
#include <cassert>

#include "base/radix_sort.hpp"
#include "base/scope_exit.hpp"
#include "cold/table_builder.hpp"

namespace ttlstore::store {
namespace {

// From this size, a checkpoint takes long enough for the log's sync to overlap with it.
constexpr std::uint64_t kLargeCheckpointBytes = 1_MiB;

// Below this size, a checkpoint's syncs take longer than its compression.
constexpr std::uint64_t kMinDeferredCompressionBytes = 256_KiB;

// The next ordinary checkpoint compresses an uncompressed table of up to this size.
constexpr std::uint64_t kMaxRecompressedTableBytes = 32_MiB;

constexpr std::size_t kMaxTablesInFullCache = 8;

// Returns how many of the newest tables to merge with the dirty entries. Each table that is kept
// is 1.5 times as large as all newer ones, so the table count and the write amplification are
// logarithmic in the partition's size.
std::size_t count_tables_to_merge(const RangeSnapshot& snapshot, const KeyspaceStats& stats,
                                  bool defers_compression, bool is_cache_full) {
  const cold::TableList& tables = snapshot.get_tables();
  std::uint64_t merged = snapshot.get_change_bytes();
  // A quarter of the partition is obsolete.
  if (3 * (merged + TableSizes(tables).estimated_bytes) > 4 * stats.get_estimated_bytes())
    return tables.size();
  // A full cache soon merges all of them, so it keeps more.
  if (merged == 0 || (is_cache_full && tables.size() < kMaxTablesInFullCache)) return 0;

  std::size_t count = 0;
  for (; count < tables.size(); ++count) {
    const cold::TableMetadata& table = tables[count]->get_metadata();
    std::uint64_t always_merged_bytes = is_cache_full ? 0 : 256_KiB;
    if (table.compression_deferred && !defers_compression)
      always_merged_bytes = kMaxRecompressedTableBytes;
    if (table.estimate_bytes() > std::max(merged + merged / 2, always_merged_bytes)) break;
    merged += table.estimate_bytes();
  }
  return count;
}

}  // namespace

// Saves some access metadata with each checkpoint, so that a crash loses only the most recent. A
// full cache often merges all of a partition's tables, which writes the metadata at no cost.
void CheckpointJob::queue_access_metadata(Partition& partition, CompactionMode mode) {
  constexpr std::uint64_t kEntriesPerStep = 512;
  Partition::Lock lock = partition.lock();
  const std::uint64_t dirty_bytes = partition.get_dirty_bytes();
  const std::uint64_t limit = partition.get_budget().checkpoint_threshold;
  lock.unlock();
  std::uint64_t count = 1024 + dirty_bytes / 128;
  if (quota_.is_cache_full())
    count = mode >= CompactionMode::full ? 1 + (limit - std::min(limit, dirty_bytes)) / 128 : 0;
  while (count > 0) {
    const Partition::Lock step_lock = partition.lock_for_maintenance();
    const std::uint64_t step = std::min(count, kEntriesPerStep);
    count = partition.queue_access_metadata(step) ? count - step : 0;
  }
}

// Freezes the dirty entries, and copies them to `snapshot_`. Returns their position and statistics,
// or nullopt if a CLEAR has discarded them meanwhile.
std::optional<Checkpoint> CheckpointJob::try_capture(Partition& partition) {
  // Writers hold this lock from before an append until after its apply, so the entries are exactly
  // the state at the log's end.
  Partition::Lock lock = partition.lock();
  partitions_.error_handler.check_not_stale();
  Checkpoint next{log_.get_end(), partition.get_stats(), {}};
  if (const std::uint64_t cleared = partition.get_last_clear_sequence();
      cleared > last_clear_sequence_) {
    last_clear_sequence_ = cleared;
    compressor_.reset();
  }
  partition.freeze_dirty_set();
  const ScopeExit stop_on_exit([&] {
    if (!lock) lock.lock();
    partition.stop_capture();
  });
  partition.start_capture(snapshot_, hashes_);
  // A small set is captured at once, so that frequent CLEARs cannot prevent every checkpoint.
  constexpr std::size_t kMaxLockedHashes = 256;
  const bool releases_lock = hashes_.size() > kMaxLockedHashes;
  if (releases_lock) lock.unlock();
  radix_sort(hashes_, std::identity());
  if (releases_lock) lock.lock();
  for (std::span<const Hash> remaining = hashes_; !remaining.empty();) {
    remaining = remaining.subspan(partition.capture_entries(remaining));
    if (!releases_lock) continue;
    lock.unlock();
    lock = partition.lock_for_maintenance();
  }
  partitions_.error_handler.check_not_stale();
  return partition.stop_capture() ? std::optional(std::move(next)) : std::nullopt;
}

void CheckpointJob::run(std::uint32_t index, CompactionMode mode) {
  versions_.check_writable();
  Partition& partition = partitions_[index];
  queue_access_metadata(partition, mode);

  std::optional<Checkpoint> next;
  TablesPointer tables;
  const ScopeExit release([&] {
    snapshot_.reset();
    quota_.release_reservation();
  });
  try {
    while (!next) next = try_capture(partition);
    if (quota_.is_cache_full() || snapshot_.get_change_bytes() >= kLargeCheckpointBytes)
      log_.start_async_sync();
    tables = write_tables(mode, next->stats);
    // A power loss must not leave the cold tier ahead of the log.
    log_.sync(next->position.address);
    for (const auto& table : *tables) next->tables.push_back(table->get_metadata());
    commit_checkpoint(index, *next);
  } catch (...) {
    partitions_.error_handler.run_catching([&] { mark_clean(index); });
    partitions_.error_handler.run_catching([&] { delete_obsolete_files(); });
    throw;
  }

  Partition::Lock lock = partition.lock();
  partition.install_tables(tables, next->position);
  lock.unlock();
  mark_clean(index);
}

void CheckpointJob::release_obsolete_resources() {
  partitions_.segments.remove_before(versions_.get_manifest().get_replay_start().segment);
  partitions_.pages.trim();
  delete_obsolete_files();
  // The next checkpoint may need the space.
  if (quota_.is_near_quota()) versions_.drop_retained_log();
}

void CheckpointJob::mark_clean(std::uint32_t index) {
  snapshot_.reset();
  Partition& partition = partitions_[index];
  for (bool more = true; more;) {
    const Partition::Lock lock = partition.lock_for_maintenance();
    more = partition.mark_clean();
    quota_.update_usage(index, partition.get_usage());
  }
}

void CheckpointJob::retrain_dictionary() {
  constexpr std::uint64_t kSampledKeys = 2048;
  cold::ValueCompressor& compressor = compressor_.emplace(partitions_.dictionaries, nullptr);
  const ScopeExit release_tables([&] { snapshot_.reset(); });
  std::string value;
  std::uint64_t estimated_bytes = 0;
  partitions_.for_each([&](const Partition& each, std::uint32_t) {
    estimated_bytes += each.get_stats().get_estimated_bytes();
  });
  // The dictionary grows with its samples, and every table has a copy.
  const std::size_t sample_size =
      std::clamp(estimated_bytes / 64, cold::ValueCompressor::kMinSampleBytes,
                 cold::ValueCompressor::kMaxSampleBytes);
  for (std::uint32_t index = 0; index < kPartitionCount; ++index) {
    Partition& partition = partitions_[index];
    Partition::Lock lock = partition.lock();
    partitions_.error_handler.check_not_stale();
    partition.snapshot_range(make_range_from(0, kSampledKeys, partition.get_stats().keys),
                             snapshot_);
    if (index == 0) {
      last_clear_sequence_ = std::max(last_clear_sequence_, partition.get_last_clear_sequence());
    }
    lock.unlock();
    const std::size_t max_sample_bytes = sample_size / kPartitionCount * (index + 1);
    const auto add_sample = [&](const cold::Record& record) {
      if (record.kind != cold::Record::Kind::value || record.is_blob ||
          compressor.get_sample_size() >= max_sample_bytes ||
          record.value_size > cold::ValueCompressor::kMaxSmallValueBytes) {
        return;
      }
      compressor.add_sample(cold::get_value(record, value));
    };
    snapshot_.for_each_record(snapshot_.get_tables().size(), partitions_.segments.get_segments(),
                              add_sample);
  }
  compressor.train_dictionary();
}

// The quota always leaves space for a full merge. A partial one keeps obsolete records, so it needs
// a reservation.
CheckpointJob::TablesPointer CheckpointJob::write_tables(CompactionMode mode,
                                                         const KeyspaceStats& stats) {
  const std::size_t table_count = snapshot_.get_tables().size();
  if (mode == CompactionMode::tiered_uncompressed &&
      snapshot_.get_change_bytes() < kMinDeferredCompressionBytes)
    mode = CompactionMode::tiered;
  const std::size_t merged =
      mode >= CompactionMode::full
          ? table_count
          : count_tables_to_merge(snapshot_, stats, mode == CompactionMode::tiered_uncompressed,
                                  quota_.is_cache_full());
  if (merged == 0 && snapshot_.get_change_count() == 0) return snapshot_.get_shared_tables();
  if (merged < table_count && reserve_space(get_max_table_bytes(snapshot_.get_change_bytes()))) {
    try {
      return write_table(merged, stats, mode);
    } catch (const Error& error) {
      if (error.code() != Errc::full) throw;
      delete_obsolete_files();
    }
  }
  return write_table(table_count, stats, mode);
}

// The write lock brings the usage up to date, and keeps other processes from taking the space.
bool CheckpointJob::reserve_space(std::uint64_t bytes) {
  if (quota_.get_limits().max_disk == unlimited) return true;
  const ipc::ProcessLock::Guard held = partitions_.coordinator->lock_writes_in_maintenance();
  return held && quota_.reserve_space(bytes);
}

CheckpointJob::TablesPointer CheckpointJob::write_table(std::size_t merged,
                                                        const KeyspaceStats& stats,
                                                        CompactionMode mode) {
  const std::span inputs(snapshot_.get_tables());
  const std::span kept = inputs.subspan(merged);
  auto tables = std::make_shared<cold::TableList>(kept.begin(), kept.end());
  std::uint64_t max_records = snapshot_.get_change_count();
  for (const auto& table : inputs.first(merged)) max_records += table->get_metadata().record_count;
  if (tables->empty()) max_records = stats.keys;

  // If most of a partition changes between checkpoints, this table will soon be replaced. `hashes_`
  // also counts some repeated changes of one key.
  const bool defers_compression = mode == CompactionMode::tiered_uncompressed && kept.empty() &&
                                  2 * hashes_.size() > stats.keys;
  std::optional<cold::TableBuilder> builder;
  const auto add_record = [&](const cold::Record& record) {
    // A tombstone is needed only while an older table may have the key.
    if (record.kind == cold::Record::Kind::tombstone && !cold::may_contain(*tables, record.hash))
      return;
    if (!builder) {
      builder.emplace(directory_, versions_.allocate_table_number(), max_records, get_compressor());
      if (defers_compression) builder->defer_compression();
      if (mode == CompactionMode::full_recompress) builder->drop_old_dictionaries();
    }
    builder->add(record);
  };
  snapshot_.for_each_record(merged, partitions_.segments.get_segments(), add_record);
  if (builder) {
    tables->insert(tables->begin(), std::make_shared<cold::Table>(directory_, builder->finish(),
                                                                  partitions_.dictionaries));
  }
  return tables;
}

// Starts with the dictionary of the newest table that has one.
cold::ValueCompressor& CheckpointJob::get_compressor() {
  if (compressor_) return *compressor_;
  std::shared_ptr<const cold::Table> newest;
  partitions_.for_each([&](const Partition& partition, std::uint32_t) {
    for (const auto& table : partition.get_tables()) {
      if (table->get_metadata().latest_dictionary == 0) continue;
      if (!newest || table->get_metadata().number > newest->get_metadata().number) newest = table;
    }
  });
  return compressor_.emplace(
      partitions_.dictionaries,
      newest ? newest->get_dictionary(newest->get_metadata().latest_dictionary) : nullptr);
}

void CheckpointJob::commit_checkpoint(std::uint32_t index, const Checkpoint& checkpoint) {
  Manifest next = versions_.get_manifest();
  assert(checkpoint.position.address >= next.partitions[index].position.address);
  next.partitions[index] = checkpoint;
  const log::LogEndState log_end = log_.get_end_state();
  next.history = log_end.history.get_prefix(checkpoint.position.sequence);
  next.log_metadata = log_end.metadata;
  partitions_.for_each([&](const Partition& partition, std::uint32_t other) {
    // An unchanged partition has the same state at this position, and must not pin the log.
    if (!partition.has_logged_changes()) next.partitions[other].position = checkpoint.position;
    if (partitions_.eviction_policy) {
      next.access_clock =
          std::max(next.access_clock, partitions_.eviction_policy->get_access_clock());
    }
  });
  partitions_.error_handler.check_not_stale();
  versions_.commit(std::move(next));
}

void CheckpointJob::reset() {
  snapshot_ = RangeSnapshot(partitions_.hasher);
  hashes_ = std::vector<Hash>();
  compressor_.reset();
  last_clear_sequence_ = 0;
}

}  // namespace ttlstore::store
