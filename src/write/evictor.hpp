#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "eviction/eviction_pool.hpp"
#include "eviction/policy_factory.hpp"
#include "write/committer.hpp"

namespace ttlstore::store {

// The keys of the write that is being admitted, which must not be evicted.
using PinnedKeys = std::unordered_set<std::string_view>;

[[nodiscard]] inline bool is_evictable(Eviction policy, UnixMillis deadline) {
  return policy != Eviction::noeviction && (deadline != kNever || !eviction::is_volatile(policy));
}

// Chooses eviction victims from both tiers, as Redis does from memory: samples feed a pool, and its
// best candidate is evicted. The caller holds the write lock, and no other.
class Evictor {
 public:
  Evictor(Partitions& partitions, WriteLock& write_lock, Committer& committer, int samples)
      : partitions_(partitions),
        write_lock_(write_lock),
        committer_(committer),
        sample_count_(samples),
        snapshot_(partitions.hasher),
        random_(partitions.random_seed) {}

  void set_policy(Eviction policy);

  // The adaptive policy may rank the newest key lowest. Needs the key's
  // partition locked.
  void record_insert(const HashedKey& key);

  // Chooses a victim and commits its DEL. Returns false if no key is eligible.
  bool evict_one(OperationContext& context, const StoreUsage& usage, const PinnedKeys& pinned,
                 bool skips_blobs);

  // Evicts the key that has been stale the longest, under any policy. Returns false if there is
  // none.
  bool evict_stale(OperationContext& context, const StoreUsage& usage, const PinnedKeys& pinned);

  // Lets evict_stale() find the keys again that it has skipped because they were pinned.
  void restore_stale_entries(OperationContext& context);

 private:
  // Returns the deadline or the access metadata by which a key is ranked.
  [[nodiscard]] std::uint64_t get_rank_input(const cold::Record& record) const;
  [[nodiscard]] std::uint64_t get_rank(std::uint64_t rank_input);
  [[nodiscard]] bool is_eligible(const cold::Record& record, const PinnedKeys& pinned) const;

  void sample_keys(const KeyspaceStats& stats, const PinnedKeys& pinned);
  void sample_ranges(std::uint64_t sample_count, std::uint64_t eligible_count,
                     const PinnedKeys& pinned);
  void sample_by_deadline(const PinnedKeys& pinned);
  void collect_candidates(std::uint32_t index, HashRange range, const PinnedKeys& pinned);
  void insert_samples_into_pool();
  bool evict_expired_by_wall_clock(OperationContext& context, const StoreUsage& usage,
                                   const PinnedKeys& pinned);
  template <class Matches>
  bool evict_matching(OperationContext& context, std::uint32_t index, Hash hash, Matches matches);
  bool evict_best(OperationContext& context, const PinnedKeys& pinned);

  Partitions& partitions_;
  WriteLock& write_lock_;
  Committer& committer_;
  const std::uint64_t sample_count_;
  Eviction policy_ = Eviction::noeviction;
  bool skips_blobs_ = false;  // In the current eviction.
  eviction::EvictionPool pool_;
  std::vector<eviction::Candidate> sampled_candidates_;
  // The best of a bulk sample. A few enter the pool for each eviction, in place of a new sample.
  std::vector<eviction::Candidate> queued_candidates_;
  std::vector<eviction::AccessMetadata> sampled_metadata_;
  std::optional<eviction::Candidate> newest_;
  std::array<std::optional<IndexEntry>, kPartitionCount> skipped_stale_entries_;  // The earliest.
  RangeSnapshot snapshot_;
  Random random_;
  int warmup_round_count_ = 0;  // Sampling rounds, counted until the pool is primed.
};

}  // namespace ttlstore::store
