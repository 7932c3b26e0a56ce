#pragma once

#include <cstdint>
#include <set>

#include "base/attributes.hpp"
#include "hot/expiry_heap.hpp"
#include "hot/hash_table.hpp"

namespace ttlstore::store {

// The keys of a partition that changed in one epoch, which is the time between two checkpoints.
// Each key has an expiry entry no later than its removal time, so the heap also enumerates the
// keys.
struct DirtySet {
  static constexpr std::uint64_t kIndexNodeBytes = 64;

  explicit DirtySet(hot::PagePool& pool) : expiry_entries(pool) {}

  void add_key(ExpiryEntry entry, std::size_t key_size) {
    expiry_entries.push(entry);
    // Counting a value pointer for every expiry entry also bounds the size of a checkpoint's copy.
    min_memory_bytes +=
        hot::Entry::compute_size(key_size) + sizeof(hot::Slot) + sizeof(ExpiryEntry);
  }

  // An upper bound.
  [[nodiscard]] std::uint64_t get_key_bytes() const {
    return min_memory_bytes - expiry_entries.size() * sizeof(hot::Entry);
  }

  [[nodiscard]] std::uint64_t get_memory_usage() const {
    return expiry_entries.get_memory_usage() + index_entries.size() * kIndexNodeBytes;
  }

  hot::ExpiryHeap expiry_entries;
  std::set<IndexEntry> index_entries;
  std::uint64_t min_memory_bytes = 0;  // Memory that the keys need without their values.
  std::uint64_t added_bytes = 0;
};

}  // namespace ttlstore::store
