#include "write/write_path.hpp"

#include <algorithm>
#include <forward_list>
#include <unordered_map>

#include "base/scope_exit.hpp"

namespace ttlstore::store {

[[gnu::cold]] WritePath::WritePath(Partitions& partitions, QuotaTracker& quota,
                                   WriteLock& write_lock, TrustedTimeSource& time,
                                   const Options& options, const Manifest& manifest,
                                   log::LogEndState log_end, std::uint64_t min_total_blob_bytes)
    : blob_files(quota.get_directory(), log_end.end.address, *partitions.coordinator,
                 std::bind_front(&QuotaDirectory::reuse_file, &quota.get_directory())),
      wal(quota.get_directory(), manifest.directory_id, partitions.segments, std::move(log_end),
          time, blob_files, *partitions.coordinator, options.sync),
      checkpointer(partitions, wal, quota, time, manifest),
      expiry_timer(time, *partitions.coordinator, options.clock == nullptr),
      committer(partitions, wal, quota, write_lock, checkpointer, expiry_timer, blob_files,
                collection_worker, options.on_removal != nullptr),
      expirer(partitions, write_lock, committer),
      collector(partitions, blob_files, wal, quota, committer, time),
      admission(partitions, quota, write_lock, checkpointer, committer, expirer, collector,
                options.maxmemory_samples),
      bulk_evictor(partitions, quota, committer, collection_worker, time),
      stager(blob_files, wal, quota, write_lock, admission, collection_worker,
             checkpointer.has_current_format(), min_total_blob_bytes),
      partitions_(partitions),
      quota_(quota),
      write_lock_(write_lock) {
  checkpointer.on_clear_purge = [this](log::Address address) {
    collector.request_purge(address);
    collector.discard_dead_files(true);
    if (collector.has_pending_purge()) collection_worker.schedule();
  };
  write_lock.on_low_space = [this] { checkpointer.on_low_space(); };
  checkpointer.evictor = &bulk_evictor;
  time.set_jump_listener(
      [this] { partitions_.error_handler.run_catching([this] { wal.update_metadata(); }); });
  partitions.error_handler.on_corruption = [this] {
    wal.update_metadata([](log::LogMetadata& metadata) { metadata.corruption_detected = true; });
  };
  std::ignore =
      time.get_trusted_time();  // Records a clock jump that happened while the store was closed.
}

// Sets the blob fields of changes for as long as it exists, and owns what they point to.
class WritePath::BlobBindings {
 public:
  BlobBindings(WritePath& path, std::span<log::Record> changes) : path_(path), changes_(changes) {}

  ~BlobBindings() {
    for (log::Record& change : changes_) {
      // A SET without a value keeps the blob that its caller staged, in case it is retried.
      if (change.op != Op::set || !change.value.empty()) change.blob = {};
      change.previous_blob = {};
    }
  }

  // Call again after the partitions were unlocked, since a blob may have been relocated.
  void bind_previous_blobs() {
    previous_.clear();
    std::unordered_map<std::string_view, blob::ReferenceView> written;
    bool is_cleared = false;
    for (log::Record& change : changes_) {
      if (change.op == Op::clear) {
        is_cleared = true;
        written.clear();
      }
      if (!log::modifies_entry(change.op)) continue;
      change.previous_blob = {};
      if (const auto earlier = written.find(change.key); earlier != written.end()) {
        change.previous_blob = earlier->second;
      } else if (const auto stored = is_cleared
                                         ? std::nullopt
                                         : path_.committer.find_previous_blob(
                                               change, path_.partitions_.hasher(change.key))) {
        change.previous_blob = blob::ReferenceView(previous_.emplace_front(*stored));
      }
      if (change.op == Op::expire) change.blob = change.previous_blob;
      if (changes_.size() > 1) written[change.key] = change.blob;
    }
  }

  void stage_values(OperationContext& context,
                    const AdmissionController::RunUnlocked& run_unlocked) {
    std::uint64_t staged_bytes = 0;
    for (log::Record& change : changes_) {
      if (change.op != Op::set) continue;
      const bool needs_blob = !change.blob && path_.stager.is_blob_sized(change.value.size());
      path_.stager.count_value(change.value.size());
      if (!needs_blob) continue;
      const blob::PendingBlob& pending = pending_.emplace_front(
          path_.stager.write_value(context, change, changes_, staged_bytes, run_unlocked));
      change.blob = blob::ReferenceView(pending.reference);
      staged_bytes += pending.reference.record_size;
    }
    if (staged_bytes > 0) bind_previous_blobs();
  }

 private:
  WritePath& path_;
  std::span<log::Record> changes_;
  std::forward_list<blob::PendingBlob> pending_;
  std::forward_list<blob::Reference> previous_;
};

// Returns `commit()`, once large values are in blob files and the quotas have space.
template <class Commit>
auto WritePath::prepare_and_commit(OperationContext& context, std::span<log::Record> changes,
                                   const AdmissionController::RunUnlocked& run_unlocked,
                                   Commit commit) {
  std::uint64_t value_bytes = 0;
  for (const log::Record& change : changes)
    value_bytes += change.op == Op::set ? change.get_new_value_size() : 0;
  check_value_bytes(value_bytes);

  std::optional<BlobBindings> bindings;
  if (std::ranges::any_of(changes, may_involve_blob)) {
    bindings.emplace(*this, changes).bind_previous_blobs();
    bindings->stage_values(context, run_unlocked);
  }
  if (!needs_admission(context)) return commit();
  admission.admit_write(context, changes, [&](const std::function<void()>& free_space) {
    run_unlocked(free_space);
    if (bindings) bindings->bind_previous_blobs();
  });
  const ScopeExit finish_write([&] { quota_.finish_write(); });
  return commit();
}

std::optional<blob::PendingBlob> WritePath::stage_value(OperationContext& context,
                                                        std::string_view key,
                                                        std::string_view value,
                                                        const KeyProperties& properties) {
  if (value.size() < blob::kMinValueBytes) {
    context.cost = WriteCredit::estimate_cost(key.size(), value.size());
    context.add_cost(properties.attributes);
  }
  const UnixMillis removal_time = properties.get_removal_time();
  if (context.may_remove(removal_time) || !stager.is_blob_sized(value.size())) return std::nullopt;
  check_value_bytes(value.size());
  const log::Record change{.key = key,
                           .value = value,
                           .deadline = properties.deadline,
                           .attributes = properties.attributes};
  blob::PendingBlob blob =
      stager.write_value(context, change, stager.choose_pinned(change, value.size()));
  context.cost =
      WriteCredit::estimate_cost(key.size(), sizeof(blob::Reference), blob.reference.record_size);
  context.add_cost(properties.attributes);
  return blob;
}

[[gnu::noinline]] void WritePath::commit_with_preparation(OperationContext& context,
                                                          const HashedKey& key, log::Record& change,
                                                          Partition::Lock& lock) {
  const auto run_unlocked = [&](const std::function<void()>& free_space) {
    Partition& partition = partitions_[key.partition];
    partition.get_pinned_hashes().add(key.hash);
    lock.unlock();
    free_space();
    lock = write_lock_.lock_partition(context, partition);
    partition.get_pinned_hashes() = {};
  };
  prepare_and_commit(context, {&change, 1}, std::cref(run_unlocked), [&] {
    context.written_address = committer.commit(context, key, change);
    if (needs_admission(context) && !change.previous.exists &&
        !partitions_.error_handler.is_stale())
      admission.record_insert(key);
  });
}

Partitions::ObsoleteTables WritePath::commit_batch(OperationContext& context,
                                                   std::span<log::Record> batch,
                                                   Partitions::Locks& locks) {
  bool has_pinned = false;
  const ScopeExit unpin([&] {
    for (std::size_t index = 0; has_pinned && index < kPartitionCount; ++index) {
      const Partition::Lock lock = locks[index] ? Partition::Lock() : partitions_[index].lock();
      partitions_[index].get_pinned_hashes() = {};
    }
  });
  const auto run_unlocked = [&](const std::function<void()>& free_space) {
    if (!std::exchange(has_pinned, true)) {
      for (const log::Record& change : batch) {
        const HashedKey key = partitions_.hasher(change.key);
        partitions_[key.partition].get_pinned_hashes().add(key.hash);
      }
    }
    locks = {};
    free_space();
    locks = write_lock_.lock_partitions(context);
  };
  return prepare_and_commit(context, batch, std::cref(run_unlocked),
                            [&] { return committer.commit_batch(context, batch); });
}

void WritePath::expire_lazily(OperationContext& context, const HashedKey& key,
                              const KeyState& state) {
  const auto expire = [&] { committer.commit_removal(context, key, state, Cause::expired_lazy); };
  if (context.type != OperationType::read) {
    if (!write_lock_.is_needed(context)) expire();  // Otherwise the lookup is about to be repeated.
    return;
  }
  // A read must not wait. If it cannot log, it still misses, and leaves the key to active expiry.
  const ipc::ProcessLock::Guard held = partitions_.coordinator->write_lock.try_lock();
  if (!held) return;
  std::unique_lock lock(write_lock_.mutex, std::defer_lock);
  if (!write_lock_.is_enabled() || (lock.try_lock() && !quota_.is_reserve_in_use()))
    partitions_.error_handler.run_catching(expire);
}

void WritePath::stop_threads() {
  stop_workers({&expiry_timer.get_worker(), &collection_worker, &checkpointer.get_worker(),
                &wal.get_syncer(), &wal.get_preparer()});
}

void WritePath::prepare_close(OperationContext& context) {
  ipc::Participant& participant = *partitions_.coordinator->participant;
  // Other processes need not wait for this, and it holds even if one of them is stopped.
  if (participant.has_others()) wal.sync_all();
  // These two wait for the operations in progress.
  write_lock_.acquire(context);
  std::ignore = partitions_.lock();
  participant.remove_dead_participants();
  const ScopeExit deactivate_on_exit([&] {
    participant.deactivate_slot();
    participant.remove_dead_participants();
  });
  // A primary that was rejected as a replica is left exactly as it was.
  if (!is_replica) partitions_.error_handler.run_catching([this] { wal.update_metadata(); });
  if (!participant.has_others()) blob_files.seal_files([](const blob::FileState&) { return true; });
  wal.sync_all();
  // Everything is durable already, so a lack of space or memory only makes the next open slower.
  try {
    collector.stop_recycling();
    quota_.get_directory().delete_recycled_files();
    if (participant.has_others()) return checkpointer.complete_clear_purge();
    checkpointer.prepare_close();
    // The background thread of a short-lived writer may never have run.
    while (collector.plan_pass(BlobCollector::Goal::routine, Eviction::noeviction)) {
      while (collector.commit_step(context, Eviction::noeviction, {})) continue;
    }
    blob_files.seal_files([](const blob::FileState&) { return true; });
    collector.delete_obsolete_files();
  } catch (const std::bad_alloc&) {
    return;
  } catch (const Error& error) {
    const bool is_out_of_memory = error.code() == std::errc::not_enough_memory;
    if (!is_out_of_memory && !is_out_of_space(error)) throw;
  }
}

}  // namespace ttlstore::store
