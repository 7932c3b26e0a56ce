#pragma once

#include <cstddef>

namespace ttlstore {

inline constexpr std::size_t kCacheLineBytes = 64;

// About the number of cache misses that a core can have outstanding.
inline constexpr std::size_t kPrefetchBatchSize = 16;

// Prefetches the cache lines of `size` bytes at `start`, which need not be readable.
inline void prefetch(const void* start, std::size_t size = 1) {
#pragma GCC unroll 4
  for (std::size_t offset = 0; offset < size; offset += kCacheLineBytes) {
    __builtin_prefetch(static_cast<const char*>(start) + offset);
  }
  // Without this, GCC removes a loop or a function that only prefetches as having no effect.
  asm volatile("");
}

}  // namespace ttlstore
