#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include <ttlstore/options.hpp>

#include "base/hash.hpp"
#include "eviction/policy_factory.hpp"

namespace ttlstore::store {

// The division of max_memory. Keys are evenly distributed by hash, so each partition enforces its
// own budget independently.
struct MemoryBudget {
  MemoryBudget(std::uint64_t max_memory, Eviction policy) {
    // For checkpoints and other heap allocations.
    const std::uint64_t workspace = std::min(max_memory / 12, 24_MiB);
    // The arena's 32-bit refs set the upper bound.
    const std::uint64_t partition_bytes =
        std::min((max_memory - workspace - eviction::get_policy_memory(policy, max_memory)) /
                     kPartitionCount,
                 16_GiB);
    page_size =
        std::clamp<std::uint64_t>(std::bit_floor(max_memory / kPartitionCount / 32), 256, 128_KiB);
    // The hash table, the arena and the current expiry heap each have one partly used page.
    max_bytes = partition_bytes - 3 * page_size;
    max_live_bytes = max_bytes - max_bytes / 6;
    max_entry_bytes = std::max(page_size / 4, std::min(max_bytes / 8, 4_KiB));
    miss_cache_bytes = workspace / kPartitionCount / 4;
    stall_threshold = std::min(max_bytes / 2, 8_MiB);
    checkpoint_threshold = stall_threshold / 4 * 3;
  }

  // All fields are per partition.
  std::uint64_t page_size;
  std::uint64_t max_bytes;

  // The rest of max_bytes allows for fragmentation. With less, freeing a page moves more entries.
  std::uint64_t max_live_bytes;

  // A larger value stays on disk and is read through the page cache, so no operation has to free a
  // large allocation.
  std::uint64_t max_entry_bytes;

  // For the keys for which a get_or_compute loader returned no value.
  std::uint64_t miss_cache_bytes;

  // Dirty keys stay in memory until a checkpoint. These are the dirty bytes at which one starts and
  // at which writes stall. They also bound recovery time and a read-only handle's memory.
  std::uint64_t checkpoint_threshold;
  std::uint64_t stall_threshold;
};

}  // namespace ttlstore::store
