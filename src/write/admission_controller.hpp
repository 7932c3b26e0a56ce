#pragma once

#include <chrono>
#include <functional>
#include <span>

#include "write/blob_collector.hpp"
#include "write/evictor.hpp"
#include "write/expirer.hpp"

namespace ttlstore::store {

// Throws Errc::too_large above max_streamed_value_size or half of max_disk. A larger value would
// evict nearly every other key, and could not be replaced without being evicted first.
void check_write_size(std::uint64_t value_bytes, const PersistentLimits& limits);

// Keeps the store within max_disk and max_keys: compacts, expires and evicts before a write is
// logged. Every function needs the write lock.
class AdmissionController {
 public:
  // Runs its argument with the writer's partitions unlocked.
  using RunUnlocked = std::function<void(const std::function<void()>&)>;

  AdmissionController(Partitions& partitions, QuotaTracker& quota, WriteLock& write_lock,
                      Checkpointer& checkpointer, Committer& committer, Expirer& expirer,
                      BlobCollector& collector, int samples)
      : partitions_(partitions),
        quota_(quota),
        write_lock_(write_lock),
        checkpointer_(checkpointer),
        expirer_(expirer),
        collector_(collector),
        evictor_(partitions, write_lock, committer, samples) {}

  // Also needs every partition's lock.
  void set_limits(const PersistentLimits& limits);

  // Until this is called, as in a replica, no key is expired or evicted to free space.
  void allow_removals() {
    write_lock_.mutex.assert_held();
    may_remove_ = true;
  }

  // Returns once `changes` may be logged, or throws Errc::full.
  void admit_write(OperationContext& context, std::span<const log::Record> changes,
                   const RunUnlocked& run_unlocked);

  // Returns once a blob file may take `bytes` more, or throws Errc::full. `pending_bytes` are in
  // blob files already and not yet live. The keys of `batch` are not evicted.
  void admit_blob_file(OperationContext& context, std::uint64_t bytes, std::uint64_t pending_bytes,
                       std::span<const log::Record> batch, const RunUnlocked& run_unlocked);

  // Removes a few expired or stale keys, or pending victims without a blob, all of which have
  // priority over evicting a blob. Returns false if there are none.
  bool remove_keys_before_blobs(OperationContext& context);

  // See BlobCollector::commit_step().
  bool commit_collection_step(OperationContext& context, const PinnedKeys& pinned);

  void record_insert(const HashedKey& key) {
    write_lock_.mutex.assert_held();
    evictor_.record_insert(key);
  }

  // Call before deletes that do not go through admit_write().
  void reserve_space_for_deletes();

  // Removes a few keys if the store is over a quota, or else reclaims space if it is low. Returns
  // false once there is nothing more to do.
  bool evict_to_quota(OperationContext& context);

 private:
  // A write that is waiting for space.
  struct Admission {
    std::span<const log::Record> changes;
    QuotaTracker::AdmissionMode mode = QuotaTracker::AdmissionMode::all_limits;
    std::optional<bool> may_evict{};  // Whether evicting all that the policy allows would suffice.
    PinnedKeys pinned{};
    std::uint64_t blob_bytes = 0;  // If not 0, only these are being admitted, and not `changes`.
    std::optional<std::uint64_t> deleted_file_count{};
    bool has_reclaimed = false;
  };

  void reclaim_until_admitted(OperationContext& context, Admission& admission,
                              std::optional<std::uint64_t> blob_file_bytes,
                              const RunUnlocked& run_unlocked);
  void reclaim_for_write(OperationContext& context, Admission& admission,
                         QuotaTracker::AdmissionResult result) TTLSTORE_REQUIRES(write_lock_.mutex);
  bool reclaim_blob_space(OperationContext& context, BlobCollector::Goal goal, bool may_evict,
                          const PinnedKeys& pinned) TTLSTORE_REQUIRES(write_lock_.mutex);
  bool finish_collection(OperationContext& context, const PinnedKeys& pinned);
  [[nodiscard]] std::uint64_t count_required_removals(std::span<const log::Record> changes,
                                                      QuotaTracker::AdmissionResult result) const
      TTLSTORE_REQUIRES(write_lock_.mutex);
  bool remeasure_periodically() TTLSTORE_REQUIRES(write_lock_.mutex);
  bool compress_one_partition();
  bool remove_expired_keys(OperationContext& context) TTLSTORE_REQUIRES(write_lock_.mutex);
  [[nodiscard]] bool has_stale_keys(OperationContext& context) const
      TTLSTORE_REQUIRES(write_lock_.mutex);
  bool evict_stale(OperationContext& context, const PinnedKeys& pinned)
      TTLSTORE_REQUIRES(write_lock_.mutex);
  bool evict_stale_before_blobs(OperationContext& context, const PinnedKeys& pinned)
      TTLSTORE_REQUIRES(write_lock_.mutex);
  bool evict_one(OperationContext& context, const PinnedKeys& pinned, bool skips_blobs = false)
      TTLSTORE_REQUIRES(write_lock_.mutex);
  [[nodiscard]] bool fits_with_all_evicted(const Admission& admission) const
      TTLSTORE_REQUIRES(write_lock_.mutex);
  [[nodiscard]] QuotaTracker::AdmissionResult check_growth(
      std::span<const log::Record> changes) const TTLSTORE_REQUIRES(write_lock_.mutex);
  [[noreturn]] void throw_full(QuotaTracker::AdmissionResult result) const
      TTLSTORE_REQUIRES(write_lock_.mutex);

  Partitions& partitions_;
  QuotaTracker& quota_;
  WriteLock& write_lock_;
  Checkpointer& checkpointer_;
  Expirer& expirer_;
  BlobCollector& collector_;
  PersistentLimits limits_ TTLSTORE_GUARDED_BY(write_lock_.mutex);
  bool may_remove_ TTLSTORE_GUARDED_BY(write_lock_.mutex) = false;
  std::chrono::steady_clock::time_point next_remeasure_ TTLSTORE_GUARDED_BY(write_lock_.mutex);
  Evictor evictor_ TTLSTORE_GUARDED_BY(write_lock_.mutex);
};

}  // namespace ttlstore::store
