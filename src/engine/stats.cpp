#include "engine/engine.hpp"
#include "platform/liveness_lock.hpp"

namespace ttlstore::store {
namespace {

// Exact for a partition of up to 256 keys, and scaled up from that many otherwise.
std::uint64_t count_overdue(Partition& partition, Partition::Lock& lock, UnixMillis now) {
  if (!is_expired(partition.get_next_deadline(), now)) return 0;
  const std::uint64_t keys = partition.get_stats().keys;
  RangeSnapshot snapshot = partition.snapshot_range(make_range_from(0, 256, keys));
  lock.unlock();
  std::uint64_t seen = 0;
  std::uint64_t due = 0;
  snapshot.for_each_key([&](const cold::Record& record) {
    ++seen;
    due += is_expired(record.get_removal_time(), now) ? 1 : 0;
  });
  return seen == 0 ? 0 : keys * due / seen;
}

void add_files(Stats& stats, const Directory& directory, log::Address first_needed) {
  for (const FileEntry& file : directory.list_files()) {
    stats.used_disk += file.allocated_bytes;
    if (const auto base = parse_file_number(file.name, log::kSegmentExtension)) {
      stats.log_bytes += file.allocated_bytes;
      if (*base < first_needed) stats.retained_log_bytes += file.allocated_bytes;
    } else if (is_data_file(file.name)) {
      stats.cold_bytes += file.allocated_bytes;
    }
  }
}

// With no follower connected, the source may have changed at any time after the last contact.
void add_lag(Stats& stats, const log::SourceState& source, const Directory& directory,
             UnixMillis manifest_time, UnixMillis now) {
  UnixMillis lag_start = now;
  if (source.directory_id == 0) {
    if (stats.role == Role::replica) lag_start = manifest_time;  // It has had no contact.
  } else {
    stats.last_contact = to_time_point(source.last_contact);
    if (source.sequence > stats.sequence) {
      stats.lag_records = source.sequence - stats.sequence;
      lag_start = source.lagging_since;
    } else if (!ConnectionLock::is_held(directory)) {
      lag_start = source.last_contact;
    }
  }
  stats.lag = std::chrono::milliseconds(now - std::min(now, lag_start));
}

}  // namespace

Stats collect_stats(Engine& engine) {
  // A change of limits leaves no record in the log.
  if (engine.replayer) engine.replayer->catch_up(true);
  if (engine.synchronizer && engine.synchronizer->has_new_limits())
    std::ignore = engine.coordinator.write_lock.lock();
  Stats stats;
  KeyspaceStats totals;
  std::uint64_t value_bytes = 0;
  std::uint64_t compressed_bytes = 0;
  const UnixMillis time = engine.time->get_time();
  for (std::uint32_t index = 0; index < kPartitionCount; ++index) {
    Partition& partition = engine.partitions[index];
    Partition::Lock lock = partition.lock();
    engine.partitions.error_handler.check_usable();
    totals += partition.get_stats();
    stats.used_memory += partition.get_used_memory();
    stats.hot_keys += partition.get_keyspace().get_value_count();
    stats.demoted_keys += partition.get_demotion_count();
    for (const auto& table : partition.get_tables()) {
      value_bytes += table->get_metadata().value_bytes;
      compressed_bytes += table->get_metadata().compressed_bytes;
    }
    stats.overdue_keys += count_overdue(partition, lock, time);
  }
  stats.keys = totals.keys;
  stats.expires = totals.expires;
  stats.data_bytes = totals.get_user_bytes();
  stats.expired_keys = totals.expired_keys;
  stats.evicted_keys = totals.evicted_keys;
  using enum ipc::ReadOutcome;
  const ipc::ControlSummary others =
      engine.replayer ? ipc::read_control_summary(engine.directory) : ipc::ControlSummary();
  const auto get_count = [&](ipc::ReadOutcome outcome) {
    return engine.coordinator.participant->get_read_count(outcome) +
           others.read_counts[std::to_underlying(outcome)];
  };
  stats.hot_hits = get_count(hot_hit);
  stats.cold_hits = get_count(cold_hit);
  stats.keyspace_misses = get_count(miss);
  stats.keyspace_hits = stats.hot_hits + stats.cold_hits;
  value_bytes += totals.blobs.value_bytes;
  compressed_bytes += std::min(totals.blobs.stored_bytes, totals.blobs.value_bytes);
  if (compressed_bytes > 0) {
    stats.compression_ratio =
        static_cast<double>(value_bytes) / static_cast<double>(compressed_bytes);
  }
  stats.sequence = engine.get_log_end().sequence;
  add_files(stats, engine.directory, engine.partitions.segments.get_first_address());

  const PersistentLimits limits =
      engine.replayer ? engine.role.get_limits() : engine.quota.get_limits();
  stats.max_disk = limits.max_disk;
  stats.max_keys = limits.max_keys;
  stats.eviction = limits.eviction;
  stats.log_retention = limits.log_retention;
  stats.purge_after = limits.get_purge_after();
  stats.role = engine.role.get_state().role;
  add_lag(stats, engine.get_log_metadata().source, engine.directory,
          engine.initial_manifest.log_metadata.clock.trusted_time, time);
  stats.time_in_doubt = engine.time->get_trusted_time() + TrustedTimeSource::kMaxClockStep < time;
  stats.clock_unset = engine.time->is_clock_unset();
  stats.max_memory = engine.limits.get_max_memory();
  stats.checkpoints =
      engine.write_path ? engine.write_path->checkpointer.get_checkpoint_count() : 0;
  stats.torn_log_bytes = engine.torn_log_bytes;
  stats.background_error = engine.partitions.error_handler.get_background_error();
  return stats;
}

}  // namespace ttlstore::store
