#pragma once

#include <atomic>
#include <list>
#include <vector>

#include "checkpoint/checkpoint_evictor.hpp"
#include "write/committer.hpp"

namespace ttlstore::store {

// Evicts values that are not blobs, a partition at a time. A key that is evicted before its flush
// never reaches a table, and one that is evicted before a merge occupies no space as obsolete data.
// It takes no write lock, and skips the keys that a writer has pinned instead.
class BulkEvictor final : public CheckpointEvictor {
 public:
  BulkEvictor(Partitions& partitions, QuotaTracker& quota, Committer& committer,
              BackgroundWorker& listener_worker, TrustedTimeSource& time)
      : partitions_(partitions),
        quota_(quota),
        committer_(committer),
        listener_worker_(listener_worker),
        time_(time),
        snapshot_(partitions.hasher),
        random_(partitions.random_seed) {}

  // Until this is called, it evicts nothing.
  void enable_eviction() { is_enabled_ = true; }

  void evict_before_flush(std::uint32_t index) override;
  bool evict_before_merge(std::uint32_t index, const std::function<void()>& flush) override;

  // Its caller holds a lock, so other operations pass its removals to the listener. Thread-safe.
  void take_removals(std::list<OperationContext::Removal>& removals) noexcept {
    if (has_removals_.load(std::memory_order_relaxed)) splice_removals(removals);
  }

 private:
  struct ScannedKey {
    HashedKey key;  // Points into snapshot_.
    KeyState state;
    std::uint64_t bytes;
    bool is_in_table;
  };

  // Keys below `rank` are evicted, and `tie_share` of those at it.
  struct Threshold {
    std::uint64_t rank = 0;
    double tie_share = 0;
  };

  [[nodiscard]] bool may_evict(OperationContext& context) const;
  void scan_range(std::uint32_t index, HashRange range);
  void add_scanned_key(std::uint32_t index, const cold::Record& record);
  [[nodiscard]] std::uint64_t get_rank(OperationContext& context, const ScannedKey& scanned) const;
  [[nodiscard]] Threshold sample_threshold(OperationContext& context, PartitionSet sampled,
                                           double share);
  bool evict_scanned_keys(OperationContext& context, std::uint32_t index, Threshold threshold);
  void finish_eviction(OperationContext& context) noexcept;
  void splice_removals(std::list<OperationContext::Removal>& removals) noexcept;

  Partitions& partitions_;
  QuotaTracker& quota_;
  Committer& committer_;
  BackgroundWorker& listener_worker_;
  TrustedTimeSource& time_;
  std::atomic<bool> is_enabled_ = false;

  // Guarded by the Checkpointer's mutex.
  RangeSnapshot snapshot_;
  std::vector<ScannedKey> scanned_keys_;
  Random random_;
  bool is_blocked_ = false;  // By a process that waits for the maintenance lock, and then evicts.

  Mutex removals_mutex_;
  std::list<OperationContext::Removal> removals_ TTLSTORE_GUARDED_BY(removals_mutex_);
  std::atomic<bool> has_removals_ = false;
};

}  // namespace ttlstore::store
