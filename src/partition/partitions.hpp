#pragma once

#include <array>
#include <bitset>
#include <memory>
#include <span>
#include <vector>

#include "partition/partition.hpp"

namespace ttlstore::store {

using PartitionSet = std::bitset<kPartitionCount>;
inline constexpr PartitionSet kAllPartitions{~0ULL};

// All partitions of a store in this process.
class Partitions : public PartitionContext {
 public:
  using Locks = std::array<Partition::Lock, kPartitionCount>;
  using ObsoleteTables = std::vector<std::shared_ptr<const cold::TableList>>;

  Partitions(Directory& directory, std::uint64_t hash_seed, bool is_read_only,
             const MemoryBudget& budget)
      : PartitionContext(directory, hash_seed, is_read_only) {
    for (std::uint32_t index = 0; index < kPartitionCount; ++index) {
      partitions_[index] = std::make_unique<Partition>(*this, index, budget);
    }
  }

  [[nodiscard]] Partition& operator[](std::size_t index) const { return *partitions_[index]; }

  // Locks in index order, which every caller that holds several locks must follow.
  [[nodiscard]] Locks lock(PartitionSet set = kAllPartitions) const {
    Locks locks;
    for (std::size_t index = 0; index < kPartitionCount; ++index) {
      if (set[index]) locks[index] = partitions_[index]->lock();
    }
    return locks;
  }

  // Calls `visitor` with each partition and its index, locking one at a time.
  void for_each(auto visitor) const {
    for (std::uint32_t index = 0; index < kPartitionCount; ++index) {
      const Partition::Lock lock = partitions_[index]->lock();
      visitor(*partitions_[index], index);
    }
  }

  // Prefaults the memory that a growing hot tier needs next.
  void prefault_memory() noexcept;

  // The remaining functions require the lock of every partition that they access.

  [[nodiscard]] StoreUsage get_usage() const {
    StoreUsage usage;
    for (std::size_t index = 0; index < kPartitionCount; ++index) {
      usage[index] = partitions_[index]->get_usage();
    }
    return usage;
  }

  void set_eviction_policy(std::unique_ptr<eviction::EvictionPolicy> policy, std::uint64_t keys) {
    eviction_policy = std::move(policy);
    policy_key_count = keys;
    if (!eviction_policy) return;
    eviction_policy->set_key_count(keys);
    if (access_table) eviction_policy->share_clock(coordinator->control.access_clock);
  }

  // Call when the key count has changed other than by a change, or `access_table` was set.
  void refresh_eviction_policy() {
    set_eviction_policy(std::move(eviction_policy), sum_stats(get_usage()).keys);
  }

  void set_replaying(bool is_replaying) {
    if (eviction_policy) eviction_policy->set_replaying(is_replaying);
  }

  // Returns the tables that a CLEAR dropped, so that the caller can release them after unlocking.
  ObsoleteTables apply_batch(std::span<const log::Record> batch);

  // Prefetches the slots, filter blocks and entries of `keys`, so that their cache misses overlap.
  void prefetch_keys(std::span<const HashedKey> keys) const;

 private:
  std::array<std::unique_ptr<Partition>, kPartitionCount> partitions_;
};

}  // namespace ttlstore::store
