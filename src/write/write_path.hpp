#pragma once

#include <atomic>

#include "write/admission_controller.hpp"
#include "write/blob_stager.hpp"
#include "write/bulk_evictor.hpp"
#include "write/wal_manager.hpp"

namespace ttlstore::store {

// The stages of a write: admission, the log, memory, and later a checkpoint. Each member uses only
// those that are declared before it.
class WritePath {
 public:
  // Continues the log from `log_end`, which recovery has replayed into `partitions` on top of
  // `manifest`.
  WritePath(Partitions& partitions, QuotaTracker& quota, WriteLock& write_lock,
            TrustedTimeSource& time, const Options& options, const Manifest& manifest,
            log::LogEndState log_end, std::uint64_t min_total_blob_bytes);

  // These may release and reacquire their locks, to evict keys or reclaim disk space.
  void commit(OperationContext& context, const HashedKey& key, log::Record& change,
              Partition::Lock& lock) {
    if (needs_admission(context) || may_involve_blob(change))
      return commit_with_preparation(context, key, change, lock);
    context.written_address = committer.commit(context, key, change, context.get_system_time());
  }
  Partitions::ObsoleteTables commit_batch(OperationContext& context, std::span<log::Record> batch,
                                          Partitions::Locks& locks);

  // Writes a large value before any lock is taken, and returns nullopt for a small one. Sets
  // `context.cost`.
  [[nodiscard]] std::optional<blob::PendingBlob> stage_value(OperationContext& context,
                                                             std::string_view key,
                                                             std::string_view value,
                                                             const KeyProperties& properties);

  // Logs the DEL of an expired key that an operation has found, under that partition's lock.
  void expire_lazily(OperationContext& context, const HashedKey& key, const KeyState& state);

  void stop_threads();

  // Syncs. The last handle also leaves little log for the next open to replay.
  void prepare_close(OperationContext& context);

  // A replica makes no change of its own. This changes only while every partition is locked.
  std::atomic<bool> is_replica = false;

  blob::FileSet blob_files;
  WalManager wal;
  Checkpointer checkpointer;
  ExpiryTimer expiry_timer;
  BackgroundWorker collection_worker;
  Committer committer;
  Expirer expirer;
  BlobCollector collector;
  AdmissionController admission;
  BulkEvictor bulk_evictor;
  BlobStager stager;

 private:
  class BlobBindings;

  // Otherwise there is no quota, or the write has reserved credit.
  [[nodiscard]] bool needs_admission(const OperationContext& context) const {
    return write_lock_.is_enabled() && context.write_lock;
  }

  [[nodiscard]] static bool may_involve_blob(const log::Record& change) {
    return change.blob ||
           std::max<std::uint64_t>(change.value.size(), change.previous.value_size) >=
               blob::kMinValueBytes;
  }

  // No max_disk is below 4 MiB, so a smaller write need not read the limits.
  void check_value_bytes(std::uint64_t value_bytes) const {
    if (value_bytes > 2_MiB) check_write_size(value_bytes, quota_.get_limits());
  }

  void commit_with_preparation(OperationContext& context, const HashedKey& key, log::Record& change,
                               Partition::Lock& lock);
  template <class Commit>
  auto prepare_and_commit(OperationContext& context, std::span<log::Record> changes,
                          const AdmissionController::RunUnlocked& run_unlocked, Commit commit);

  Partitions& partitions_;
  QuotaTracker& quota_;
  WriteLock& write_lock_;
};

}  // namespace ttlstore::store
