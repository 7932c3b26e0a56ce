#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "base/hash.hpp"
#include "base/prefetch.hpp"

namespace ttlstore::hot {

// A copy of a hash table's directory that is read without a lock, so that a slot's cache miss
// overlaps with the locking. An outdated entry only wastes a prefetch.
class SlotPrefetcher {
 public:
  SlotPrefetcher() = default;
  SlotPrefetcher(const SlotPrefetcher& other) noexcept { *this = other; }
  SlotPrefetcher& operator=(const SlotPrefetcher& other) noexcept {
    for (std::size_t index = 0; index < entries_.size(); ++index) {
      entries_[index].store(other.entries_[index].load(std::memory_order_relaxed),
                            std::memory_order_relaxed);
    }
    return *this;
  }

  // Records the bucket of the hashes that share their top `depth` bits with `hash`. `slots` is
  // aligned to 256 bytes, and has 2 to the power `size_bits` bytes, at most 32 KiB.
  void set_bucket(Hash hash, std::uint32_t depth, const void* slots, unsigned size_bits) {
    const std::size_t count = entries_.size() >> std::min(depth, kMaxDepth);
    const std::size_t first = (hash >> (32 - kMaxDepth)) / count * count;
    const char* entry =
        depth > kMaxDepth ? nullptr : static_cast<const char*>(slots) + (size_bits << 4 | depth);
    for (std::size_t index = first; index < first + count; ++index)
      entries_[index].store(entry, std::memory_order_relaxed);
  }

  // Returns an address within the first slot that a lookup of `hash` reads, or null.
  [[nodiscard]] const char* locate_slot(Hash hash) const {
    const char* entry = entries_[hash >> (32 - kMaxDepth)].load(std::memory_order_relaxed);
    if (entry == nullptr) return nullptr;
    const auto tag = static_cast<std::uint8_t>(reinterpret_cast<std::uintptr_t>(entry));
    return entry - tag + ((hash << (tag & 15)) >> (32 - (tag >> 4)));
  }

  // Linear probing may reach the next cache line.
  void prefetch_slot(Hash hash) const {
    if (const char* slot = locate_slot(hash)) prefetch(slot, 2 * kCacheLineBytes);
  }

 private:
  static constexpr std::uint32_t kMaxDepth = 8;  // Deeper buckets are not prefetched.

  // A bucket's address, with `size_bits` and `depth` in its low byte.
  std::array<std::atomic<const char*>, 1U << kMaxDepth> entries_{};
};

}  // namespace ttlstore::hot
