#include "engine/synchronizer.hpp"

#include <algorithm>

namespace ttlstore::store {

void Synchronizer::attach(WritePath& path, const PersistentLimits& limits) {
  path_ = &path;
  replayer_.close();
  applied_address_ = path.wal.get_end().address;
  adopted_manifest_count_ = coordinator_.control.manifest_count - 1;
  coordinator_.write_lock.on_handoff = std::bind_front(&Synchronizer::take_over_writing, this);
  coordinator_.write_lock.on_wake = std::bind_front(&Synchronizer::catch_up, this);
  coordinator_.maintenance_lock.on_handoff =
      std::bind_front(&Synchronizer::take_over_maintenance, this);
  // The replayer's mapping would keep a deleted segment on the disk.
  path.checkpointer.on_checkpoint = [this] {
    replayer_.close();
    ipc::Participant& participant = *coordinator_.participant;
    if (participant.has_others()) {
      if (const auto held = coordinator_.write_lock.try_lock())
        participant.remove_dead_participants();
    }
  };
  new_limits_ = limits;
  has_new_limits_ = true;
  take_over_writing(coordinator_.control.write_lock.has_owner_died);
  coordinator_.control.write_lock.has_owner_died = false;
}

void Synchronizer::start_threads() {
  ipc::LogState& log = coordinator_.control.log;
  if (log.synced_address <= log.append_start) watch_foreign_writes();
  // A handle that was alone is not watching, so the next append must notify it.
  if (coordinator_.participant->try_prepare_control_writes()) log.is_sync_watched = false;
  coordinator_.participant->set_event_listener([this] {
    partitions_.error_handler.run_catching([this] {
      path_->expiry_timer.adopt_shared_deadline();
      // Each process keeps a timer, in case the one that removed an entry ends.
      const ipc::PurgeState& purge = coordinator_.control.purge;
      if (purge.is_needed && std::exchange(armed_purge_time_, purge.last_time) != purge.last_time)
        path_->collection_worker.schedule();
      if (coordinator_.control.log.is_sync_watched) watch_foreign_writes();
      // The sender may have closed the store since.
      if (!coordinator_.participant->has_others() && coordinator_.write_lock.is_current() &&
          coordinator_.maintenance_lock.is_current()) {
        return;
      }
      const std::uint64_t change_count = coordinator_.control.file_changes.get_count();
      if (std::exchange(notified_change_count_, change_count) == change_count) return;
      file_release_worker_.start("ttl-release", [this] { release_deleted_files(); });
      file_release_worker_.schedule();
    });
  });
  path_->expiry_timer.adopt_shared_deadline();
}

void Synchronizer::stop_threads() {
  coordinator_.participant->set_event_listener(nullptr);
  file_release_worker_.stop();
  backup_syncer_.stop();
}

void Synchronizer::set_change_listener(ChangeListener listener) {
  const Partitions::Locks locks = partitions_.lock();
  change_listener_ = std::move(listener);
}

void Synchronizer::watch_foreign_writes() {
  if (path_->wal.get_mode() != Sync::no && coordinator_.participant->has_others())
    backup_syncer_.watch();
}

void Synchronizer::sync_foreign_writes() {
  partitions_.error_handler.run_catching([this] {
    catch_up();
    path_->wal.flush();
  });
}

// Replay takes at most a twentieth of an idle handle's time.
void Synchronizer::release_deleted_files() {
  const auto start = std::chrono::steady_clock::now();
  partitions_.error_handler.run_catching([this] {
    partitions_.blob_files.release_deleted_files();
    catch_up();
    path_->wal.reopen_segments();
    if (path_->blob_files.get_open_count() == 0 && !has_new_limits_ && !needs_access_table())
      return;
    // Its handoff handler closes the blob files and applies the rest.
    const ipc::ProcessLock::Guard held = coordinator_.write_lock.lock();
  });
  const std::chrono::nanoseconds elapsed = std::chrono::steady_clock::now() - start;
  file_release_worker_.delay_next_run(std::clamp<std::chrono::nanoseconds>(
      20 * elapsed, std::chrono::seconds(1), std::chrono::seconds(10)));
}

void Synchronizer::follow_writers(bool must_adopt, bool may_rebuild) {
  // Loaded first, so that it is no newer than the manifest that is adopted.
  const std::uint64_t manifest_count = coordinator_.control.manifest_count;
  if (must_adopt || may_adopt_manifest() || !coordinator_.write_lock.is_current())
    replayer_.follow_writers(*this, must_adopt || manifest_count != adopted_manifest_count_,
                             may_rebuild);
  adopted_manifest_count_ = manifest_count;
}

log::Position Synchronizer::get_applied_position() const {
  check_attached();
  return path_->wal.get_end();
}

void Synchronizer::check_attached() const {
  if (is_detached_) throw Error(Errc::closed, "the store is closed");
}

void Synchronizer::detach() {
  is_detached_ = true;
  replayer_.close();
}

void Synchronizer::on_batch(std::span<const log::Record> batch, const log::Position& end) {
  path_->wal.adopt_terms(batch);
  PartitionSet loading;
  for (std::size_t index = 0; index < kPartitionCount; ++index)
    loading[index] = !partitions_[index].get_single_flight().is_empty();
  for (const log::Record& change : batch) {
    if (change.has_blob_fields() && change.op != Op::expire)
      path_->blob_files.record_change(change.previous_blob, change.blob, end.address);
    if (change.op == Op::clear) {
      const log::Address purge_address = &change - batch.data() <= 1 ? end.segment : end.address;
      path_->blob_files.record_clear(purge_address, true);
      // In case the process that cleared is killed.
      path_->checkpointer.schedule_clear_purge(purge_address);
      if (change_listener_) change_listener_(nullptr);
    } else if (log::is_change(change.op)) {
      if (change_listener_) change_listener_(&change);
      if (loading.none() || change.op == Op::expire || change.cause != Cause::user) continue;
      partitions_[partitions_.hasher(change.key).partition].get_single_flight().invalidate_key(
          change.key);
    }
  }
}

void Synchronizer::on_manifest(const Manifest& manifest, bool has_skipped) {
  new_limits_ = manifest.limits;
  path_->checkpointer.update_log_thresholds(manifest.get_replay_start().address);
  has_new_limits_ = manifest.limits != quota_.get_limits();
  if (!has_skipped) return;
  has_skipped_log_ = true;
  partitions_.refresh_eviction_policy();
  if (change_listener_) change_listener_(nullptr);
}

void Synchronizer::on_end(const log::Position& end, const log::ReplicationHistory* history) {
  path_->wal.adopt_end(end, history);
  applied_address_ = end.address;
}

void Synchronizer::take_over_writing(bool has_owner_died) {
  check_attached();
  QuotaDirectory& directory = quota_.get_directory();
  if (has_owner_died) {
    // It may have renamed a manifest with new limits or a new log.
    directory.sync();
    ++coordinator_.control.manifest_count;
    directory.invalidate_counts();
    coordinator_.participant->remove_dead_participants();
  }
  if (has_owner_died || is_behind()) follow_writers(has_owner_died);
  partitions_.error_handler.check_not_stale();
  path_->wal.reopen_segments();
  if (has_owner_died) path_->wal.erase_partial_append();

  path_->collector.discard_pass();
  path_->blob_files.adopt_shared_state(applied_address_, has_skipped_log_.exchange(false));
  // A process that died outside a lock may still be counted in the stream bytes.
  if (const std::uint64_t bytes = directory.get_foreign_stream_bytes();
      bytes > 0 && bytes > coordinator_.participant->sum_stream_bytes())
    directory.invalidate_counts();
  directory.refresh_counts();
  if (!has_new_limits_ && !write_lock_.is_enabled()) return;
  write_lock_.refresh_usage([this] {
    Partition::Lock lock = partitions_[0].lock();
    const PersistentLimits limits = new_limits_;
    const bool is_new = has_new_limits_;
    lock.unlock();
    if (is_new) on_new_limits(limits);
    has_new_limits_ = false;
  });
  share_access_metadata();
}

void Synchronizer::take_over_maintenance(bool has_owner_died) {
  QuotaDirectory& directory = quota_.get_directory();
  if (has_owner_died) {
    // Its last manifest must be durable before any file that it replaces is deleted.
    directory.sync();
    ++coordinator_.control.manifest_count;
    directory.invalidate_counts();
  }
  follow_writers(true, true);
  path_->checkpointer.adopt_manifest(replayer_.get_manifest(), has_owner_died);
  directory.refresh_counts();
  partitions_.for_each([this](const Partition& partition, std::uint32_t index) {
    quota_.update_usage(index, partition.get_usage());
  });
}

bool Synchronizer::needs_access_table() const {
  const Partition::Lock lock = partitions_[0].lock();
  return partitions_.eviction_policy && !partitions_.access_table &&
         coordinator_.participant->has_others();
}

// The file's size is reserved first, and it is created once the quota has freed that much.
void Synchronizer::share_access_metadata() {
  if (!needs_access_table()) return;
  ipc::ControlBlock& control = coordinator_.control;
  QuotaDirectory& directory = quota_.get_directory();
  if (const PersistentLimits limits = quota_.get_limits(); control.access_file_bytes == 0) {
    const std::uint64_t bytes =
        std::min(limits.max_disk / 128, std::min(limits.max_keys, 1_MiB) * 16);
    control.access_file_bytes = round_up(bytes, 4_KiB);
  }
  std::unique_ptr<File> file;
  try {
    if (control.has_access_file) {
      file = directory.open_in_place(ipc::kAccessFileName);
    } else if (!quota_.is_reserve_in_use()) {
      file = directory.create(ipc::kAccessFileName);
      file->disable_copy_on_write();
      file->allocate(control.access_file_bytes);
      control.has_access_file = true;
      coordinator_.notify_others();
    }
  } catch (const Error& error) {
    if (!is_out_of_space(error)) throw;
    return;
  }
  if (!file || file->size() != control.access_file_bytes) return;
  auto table = std::make_unique<ipc::AccessTable>(file->map(Access::write),
                                                  coordinator_.participant->has_min_free_space());
  const Partitions::Locks locks = partitions_.lock();
  partitions_.access_table = std::move(table);
  partitions_.refresh_eviction_policy();
}

}  // namespace ttlstore::store
