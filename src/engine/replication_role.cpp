#include "engine/replication_role.hpp"

#include "platform/entropy.hpp"

namespace ttlstore::store {

ReplicationInfo ReplicationRole::get_info() {
  runner_.check_ready(OperationType::read);
  log::LogEndState log_end = engine_.write_path->wal.get_end_state();
  return {engine_.initial_manifest.directory_id, get_state(), std::move(log_end.history),
          log_end.end, 0};
}

RoleState ReplicationRole::get_state() const {
  if (engine_.replayer) return engine_.replayer->get_manifest().role_state;
  const ScopedLock lock(mutex_);
  return state_;
}

void ReplicationRole::set_state(const RoleState& state) {
  if (state == get_state()) return;
  engine_.write_path->checkpointer.update_manifest([&](Manifest& manifest) {
    manifest.role_state = state;
    manifest.history.repair_id = engine_.write_path->wal.get_end_state().history.repair_id;
  });
  const ScopedLock lock(mutex_);
  state_ = state;
}

void ReplicationRole::record_source(const log::SourceState& source) {
  engine_.write_path->wal.update_metadata(
      [&](log::LogMetadata& metadata) { metadata.source = source; });
}

void ReplicationRole::become_replica(std::uint64_t promotions) {
  runner_.run({OperationType::maintenance}, [&](OperationContext& context) {
    engine_.write_lock.acquire(context);
    require_replica();
    set_state({Role::replica, promotions});
  });
  apply_deferred_limits();
}

void ReplicationRole::apply_deferred_limits() {
  if (const auto limits = std::exchange(deferred_limits_, std::nullopt))
    limits_.set_limits(*limits);
}

PersistentLimits ReplicationRole::get_limits() const {
  if (engine_.replayer) return engine_.replayer->get_manifest().limits;
  return deferred_limits_ ? merge_limits(engine_.quota.get_limits(), *deferred_limits_)
                          : engine_.quota.get_limits();
}

void ReplicationRole::require_replica() const {
  if (engine_.write_path->is_replica) return;
  throw Error(Errc::diverged, engine_.directory.get_path().string() +
                                  " has been promoted, and follows no source any more");
}

void ReplicationRole::apply_records(std::span<log::Record> batches) {
  runner_.run({OperationType::apply_records}, [&](OperationContext& context) {
    Partitions::Locks locks = engine_.write_lock.lock_partitions(context);
    require_replica();
    return engine_.write_path->commit_batch(context, batches, locks);
  });
}

bool ReplicationRole::ingest_batch(OperationType type, const IngestBatch& batch,
                                   const IngestOptions& options) {
  return runner_.run({type}, [&](OperationContext& context) {
    engine_.write_lock.acquire(context);
    if (type == OperationType::apply_records) require_replica();
    // The old contents and the new are in the directory together for a moment.
    engine_.directory.set_limit(unlimited);
    const ScopeExit restore([&] {
      Partitions& partitions = engine_.partitions;
      const Partitions::Locks locks = partitions.lock();
      engine_.write_path->admission.set_limits(engine_.quota.get_limits());
      partitions.refresh_eviction_policy();
      for (const PartitionUsage& usage : partitions.get_usage()) {
        engine_.write_path->expiry_timer.arm(usage.next_deadline);
      }
    });
    WritePath& path = *engine_.write_path;
    const ScopeExit discard_old_blobs([&] {
      engine_.partitions.error_handler.run_catching(
          [&] { path.collector.discard_dead_files(false); });
    });
    const log::Address link_address = path.wal.get_end().address;
    std::vector<std::shared_ptr<const void>> pins;
    pins.reserve(batch.blob_files.size());
    for (const auto& [number, file] : batch.blob_files)
      pins.push_back(path.blob_files.link_file(*file, number, link_address));
    if (!path.checkpointer.ingest_batch(batch, options)) return false;
    path.blob_files.record_clear(0);
    for (const auto& [number, file] : batch.blob_files)
      path.blob_files.update_state(number, [](auto& state) {
        state.live_bytes = state.size;
        state.is_inherited = true;
      });
    // No older file may be recycled, since it has the replaced values.
    engine_.partitions.error_handler.run_catching(
        [&] { path.collector.request_purge(link_address - 1); });
    const ScopedLock lock(mutex_);
    state_ = options.role_state;
    return true;
  });
}

bool ReplicationRole::promote() {
  const bool promoted =
      runner_.run({OperationType::maintenance, "promote"}, [&](OperationContext& context) {
        engine_.write_lock.acquire(context);
        const RoleState old = get_state();
        if (old.role == Role::replica) {
          record_source({});
          engine_.write_path->wal.flush();
          if (old.needs_full_resync)
            engine_.write_path->wal.set_repair_id(
                generate_random_id());  // What a repair lost is now permanent.
          set_state({Role::primary, old.promotion_count + 1});
        }
        const Partitions::Locks locks = engine_.write_lock.lock_partitions(context);
        if (engine_.write_path->is_replica.exchange(false)) engine_.allow_removals();
        return old.role == Role::replica;
      });
  expire_cycle_.start();
  return promoted;
}

}  // namespace ttlstore::store
