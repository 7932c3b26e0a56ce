#include "engine/engine.hpp"

#include <ttlstore/store.hpp>

#include "engine/option_validation.hpp"
#include "eviction/policy_factory.hpp"
#include "log/truncation.hpp"
#include "recovery/integrity_check.hpp"
#include "recovery/open_store.hpp"

namespace ttlstore::store {

std::unique_ptr<Engine> open_engine(const std::filesystem::path& directory, Options options,
                                    const InternalOptions& internal) {
  validate(options);
  const bool create = options.create_if_missing && !options.read_only;
  // Rejects invalid limits before the directory is created.
  if (std::error_code ignored; create && !std::filesystem::exists(directory, ignored)) {
    std::ignore = merge_limits({}, get_limits(options));
  }
  try {
    return std::make_unique<Engine>(open_directory(directory, create), options, internal);
  } catch (const std::bad_alloc&) {
    throw make_out_of_memory_error();
  } catch (const CorruptionError&) {
    if (!options.on_repair || options.read_only) throw;
  }
  // The application gets the report even if the next open fails.
  const RepairReport report = repair(*open_directory(directory, false));
  if (!report.damage.empty()) options.on_repair(report);
  options.on_repair = nullptr;
  return std::make_unique<Engine>(open_directory(directory, false), options, internal);
}

EngineContext::EngineContext(std::unique_ptr<Directory> store_directory, Options user_options,
                             const InternalOptions& internal, std::optional<Manifest> manifest)
    : options(std::move(user_options)),
      internal_options(internal),
      directory(std::move(store_directory)),
      coordinator(options.read_only
                      ? std::make_unique<ipc::Participant>()
                      : join_store(directory, options, internal.hash_seed, internal.role,
                                   internal.is_exclusive || internal.role == Role::replica ||
                                       internal.is_temporary,
                                   manifest),
                  internal.lock_timeout),
      initial_manifest(manifest ? std::move(*manifest) : load_manifest(directory)),
      partitions(directory, initial_manifest.hash_seed, options.read_only,
                 MemoryBudget(options.max_memory, Eviction::noeviction)) {
  if (!options.read_only) partitions.coordinator = &coordinator;
  const std::uint64_t expected_id = internal.expected_directory_id;
  if (expected_id == 0 || expected_id == initial_manifest.directory_id) return;
  throw make_replaced_store_error(directory.get_path());
}

Engine::Engine(std::unique_ptr<Directory> store_directory, Options user_options,
               const InternalOptions& internal)
    : EngineContext(std::move(store_directory), std::move(user_options), internal),
      runner(*this, [this](const Change& change) {
        Store handle(*this);
        options.on_removal(handle, change);
      }) {
  try {
    options.read_only ? open_for_reading() : open_for_writing();
  } catch (...) {
    if (synchronizer) synchronizer->stop_threads();
    if (write_path) write_path->stop_threads();
    partitions.error_handler.run_catching([this] { unregister_participant(); });
    throw;
  }
}

void Engine::open_for_reading() {
  replayer.emplace(directory, partitions, initial_manifest);
  time.emplace(options.clock.get(), replayer->get_log_metadata().clock);
  if (!internal_options.has_threads) return;
  // An idle reader would otherwise keep deleted files on the disk.
  deletion_watcher_.emplace(directory, [this] {
    if (partitions.error_handler.is_closed()) return;
    partitions.error_handler.run_catching([this] {
      partitions.blob_files.release_deleted_files();
      replayer->catch_up(true);
    });
  });
}

// Replays the log, and returns with the write lock held.
ipc::ProcessLock::Guard Engine::replay_log() {
  // Before the replay, which gives the keys in the log their access metadata.
  const Eviction policy = initial_manifest.limits.eviction;
  KeyspaceStats checkpointed;
  for (const Checkpoint& each : initial_manifest.partitions) checkpointed += each.stats;
  partitions.set_eviction_policy(
      eviction::make_policy(policy, options, options.max_memory, initial_manifest.access_clock),
      checkpointed.keys);
  limits.set_max_memory(options.max_memory, policy);

  // Whoever first finds the store unrecovered recovers it, while the others wait.
  ipc::ProcessLock::Guard held;
  if (!coordinator.control.is_recovered) held = coordinator.write_lock.lock();
  if (coordinator.control.is_recovered) {
    held.reset();
  } else {
    std::ignore = coordinator.maintenance_lock.lock();
  }
  synchronizer.emplace(quota, partitions, write_lock, initial_manifest);
  if (!held) {
    held = coordinator.write_lock.lock();
    synchronizer->get_replayer().catch_up(true);
  }
  return held;
}

void Engine::recover(const log::LogEndState& log_end, const Manifest& manifest) {
  if (log_end.metadata.corruption_detected && options.on_repair)
    throw make_corruption_error(directory.get_path(), "the previous writer detected corruption");
  // A replica may have been killed before it synced what it knows of its source.
  const log::Address durable_address =
      manifest.role_state.role == Role::primary ? manifest.get_min_log_end().address : 0;
  torn_log_bytes = log::truncate_torn_tail(directory, partitions.segments.get_segments(),
                                           log_end.end, durable_address);
  refresh_backup_manifest(directory, manifest);
  ipc::ControlBlock& control = coordinator.control;
  control.log.synced_address = log_end.end.address;
  control.log.is_corruption_detected = log_end.metadata.corruption_detected;
  control.next_deadline = kNever;
  control.has_system_clock = options.clock == nullptr;
  control.trusted_boot_time = time->get_trusted_boot_time();
  control.is_recovered = true;
}

void Engine::open_write_path() {
  const ipc::ProcessLock::Guard held = replay_log();
  const Manifest manifest = synchronizer->get_replayer().get_manifest();
  log::LogEndState log_end = synchronizer->get_replayer().get_log_end();
  time.emplace(options.clock.get(), log_end.metadata.clock);
  ipc::ControlBlock& control = coordinator.control;
  if (!control.is_recovered) {
    recover(log_end, manifest);
  } else if (control.has_system_clock == (options.clock == nullptr)) {
    time->adopt_trusted_boot_time(control.trusted_boot_time);
  }
  coordinator.participant->remove_dead_participants();
  directory.share_counts(*coordinator.participant);
  directory.measure_files();
  partitions.random_seed =
      mix64(log_end.end.sequence) + manifest.generation +
      (coordinator.participant->has_others() ? coordinator.participant->get_id() : 0);
  partitions.for_each([](Partition& partition, std::uint32_t) { partition.reseed_random(); });
  write_path.emplace(partitions, quota, write_lock, *time, options, manifest, std::move(log_end),
                     internal_options.min_total_blob_bytes);
  write_path->is_replica =
      manifest.role_state.role == Role::replica || internal_options.role == Role::replica;
  synchronizer->on_new_limits = [this](const PersistentLimits& quotas) {
    limits.install_limits(quotas, limits.get_max_memory());
  };
  synchronizer->attach(*write_path, manifest.limits);
  if (!coordinator.participant->is_alive(control.purge.owner))
    purge_cycle.adopt_mark(manifest.purge_mark);
}

void Engine::open_for_writing() {
  if (internal_options.has_threads) coordinator.participant->start_event_thread();
  open_write_path();
  const bool was_replica = initial_manifest.role_state.role == Role::replica;
  const bool is_replica = write_path->is_replica;

  OperationContext context(OperationType::maintenance, *time);
  write_lock.acquire(context);
  const PersistentLimits recorded = quota.get_limits();
  PersistentLimits quotas = merge_limits(recorded, get_limits(options));
  if (is_replica && !was_replica) role.defer_limits(get_limits(std::exchange(quotas, recorded)));
  if (quotas != recorded) {
    write_path->checkpointer.update_manifest([&](Manifest& next) { next.limits = quotas; });
    limits.install_limits(quotas, options.max_memory);
  }
  if (!is_replica) allow_removals();
  context.write_lock = {};
  context.process_lock.reset();
  if (coordinator.maintenance_lock.is_current()) write_path->checkpointer.delete_obsolete_files();
  try {
    // A primary that is opened as a replica stays unchanged until its source is accepted.
    if (is_replica == was_replica) write_path->checkpointer.upgrade_format();
  } catch (const Error& error) {
    // Large values then go to the log, until the next manifest is committed.
    if (!is_out_of_space(error)) throw;
  }

  if (internal_options.has_threads) {
    write_path->wal.start_threads(partitions);
    write_path->checkpointer.start();
    collection_cycle.start([this] { purge_cycle.run_in_background(); });
    synchronizer->start_threads();
  }
  coordinator.notify_others();
  if (is_replica) return;
  if (quotas != recorded || quota.is_over_quota()) limits.evict_to_quota();
  expire_cycle.start();
}

Engine::~Engine() {
  // First, because the listener may be closing the store on one of these threads.
  if (write_path) {
    write_path->expiry_timer.get_worker().stop();
    write_path->collection_worker.stop();
  }
  partitions.error_handler.run_catching([this] { close(); });
}

void Engine::close() {
  runner.check_caller();
  const bool is_listener =
      write_path && (write_path->expiry_timer.get_worker().is_worker_thread() ||
                     write_path->collection_worker.is_worker_thread());
  if (write_path && !is_listener && internal_options.has_threads &&
      !internal_options.is_temporary && !partitions.error_handler.is_closed())
    purge_cycle.prepare_close();
  // A second caller waits for the first, unless it is the listener that the first is waiting for.
  std::unique_lock lock(close_mutex_, std::try_to_lock);
  if (!lock && !is_listener) lock.lock();
  if (!lock || !partitions.error_handler.mark_closed()) return;
  deletion_watcher_.reset();
  const ScopeExit release_on_exit([this] { release_resources(); });
  if (!write_path) return;
  synchronizer->stop_threads();
  write_path->stop_threads();
  runner.notify_pending_removals();
  OperationContext context(OperationType::write, *time);
  if (!internal_options.is_temporary) write_path->prepare_close(context);
}

void Engine::release_resources() noexcept {
  ErrorHandler& error_handler = partitions.error_handler;
  if (replayer) replayer->close();
  if (synchronizer) synchronizer->detach();
  if (write_path) {
    error_handler.run_catching([&] { write_path->checkpointer.close(); });
    write_path->collector.close();
    error_handler.run_catching([&] { write_path->wal.close(); });
    write_path->blob_files.close();
  }
  coordinator.participant->request_event_thread_stop();  // No shared lock is taken from here on.
  error_handler.run_catching([&] {
    const Partitions::Locks locks = partitions.lock();
    error_handler.rebuild_memory([&] {
      for (std::size_t index = 0; index < kPartitionCount; ++index)
        partitions[index].reset(std::make_shared<cold::TableList>(), {}, {});
    });
    partitions.segments.remove_before(UINT64_MAX);
    partitions.blob_files.release_all();
    partitions.pages.trim();
  });
  error_handler.run_catching([this] { unregister_participant(); });
}

void Engine::unregister_participant() {
  coordinator.participant->stop_event_thread();
  coordinator.participant->release_slot();
  leave_store(directory, coordinator.participant->is_shared());
}

Engine& Engine::reopen_in_child() {
  if (Engine* const reopened = reopened_; reopened != nullptr) return reopened->get_for_process();
  if (write_path && !coordinator.participant->is_shared()) fork_detector.check();
  partitions.error_handler.check_open();
  const ScopedLock lock(get_fork_safe_mutex());
  if (reopened_ == nullptr) {
    Options inherited = options;
    inherited.max_memory = limits.get_max_memory();
    clear_persistent_limits(inherited);
    inherited.create_if_missing = false;
    InternalOptions internal = internal_options;
    internal.expected_directory_id = initial_manifest.directory_id;
    reopened_ = open_engine(directory.get_path(), std::move(inherited), internal).release();
  }
  return *reopened_;
}

Engine* Engine::find_for_close() {
  Engine* engine = this;
  for (; engine->fork_detector.is_in_child(); engine = engine->reopened_) {
    if (engine->reopened_ != nullptr) continue;
    engine->partitions.error_handler.mark_closed();
    return nullptr;
  }
  return engine;
}

void sync_store(Engine& engine) {
  engine.runner.run({OperationType::read, "sync"}, [&](OperationContext&) {
    if (!engine.write_path) return;
    engine.write_path->wal.sync_all();
    engine.write_path->checkpointer.poll_deleted_files();
  });
}

void run_background_task(Engine& engine, BackgroundTask task) {
  switch (task) {
    case BackgroundTask::sync: return engine.write_path->wal.flush();
    case BackgroundTask::prepare_segment:
      engine.write_path->wal.preallocate_segment();
      return engine.write_path->wal.prefault_next_page();
    case BackgroundTask::checkpoint: return engine.write_path->checkpointer.run_in_background();
    case BackgroundTask::collect_blobs: return engine.collection_cycle.run_cycle();
    case BackgroundTask::purge:
      return engine.purge_cycle.run_due_purge(std::chrono::steady_clock::duration::max());
  }
}

}  // namespace ttlstore::store
