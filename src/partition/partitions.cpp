#include "partition/partitions.hpp"

namespace ttlstore::store {

void Partitions::prefault_memory() noexcept try {
  Partition::Lock lock = partitions_.front()->lock();
  const MemoryBudget budget = partitions_.front()->get_budget();
  lock.unlock();
  pages.get_pool(budget.page_size).prefault_region(kPartitionCount * budget.max_bytes);
} catch (const std::exception&) {
  return;  // The write that needs the memory allocates it, or reports the error.
}

void Partitions::prefetch_keys(std::span<const HashedKey> keys) const {
  for (const HashedKey& key : keys) partitions_[key.partition]->prepare_lookup(key.hash, true);
  for (const HashedKey& key : keys)
    partitions_[key.partition]->get_keyspace().prefetch_entry(key.hash, 192);
}

// Prefetches in groups, because the page walks of consecutive prefetches overlap. While one group
// is applied, the entries of the next one are loading, and the slots of the one after that.
Partitions::ObsoleteTables Partitions::apply_batch(std::span<const log::Record> batch) {
  constexpr std::size_t kGroupSize = kPrefetchBatchSize;
  std::array<HashedKey, 4 * kGroupSize> keys;
  // A `start` that has wrapped around below 0 gives an empty group.
  const auto for_each_in_group = [&](std::size_t start, auto visitor) {
    for (std::size_t index = start; index < std::min(start + kGroupSize, batch.size()); ++index)
      visitor(batch[index], keys[index % keys.size()]);
  };
  ObsoleteTables dropped;
  for (std::size_t start = 0; start < batch.size() + 2 * kGroupSize; start += kGroupSize) {
    for_each_in_group(start,
                      [&](const log::Record& change, HashedKey& key) { key = hasher(change.key); });
    for_each_in_group(start, [&](const log::Record&, const HashedKey& key) {
      partitions_[key.partition]->get_keyspace().prefetch_slot(key.hash);
    });
    for_each_in_group(start - kGroupSize, [&](const log::Record&, const HashedKey& key) {
      partitions_[key.partition]->get_keyspace().prefetch_entry(key.hash, 3 * kCacheLineBytes);
    });
    for_each_in_group(start - 2 * kGroupSize, [&](const log::Record& change, const HashedKey& key) {
      if (change.op == Op::clear) {
        dropped.reserve(dropped.size() + kPartitionCount);
        for (const auto& partition : partitions_) dropped.push_back(partition->apply_clear(change));
      } else if (log::modifies_entry(change.op)) {
        partitions_[key.partition]->apply_change(change, key);
      }
    });
  }
  return dropped;
}

}  // namespace ttlstore::store
