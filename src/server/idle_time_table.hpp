#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/hash.hpp"
#include "base/prefetch.hpp"
#include "platform/clock.hpp"

namespace ttlstore::server {

// Reads the coarse monotonic clock, for ages and timeouts.
[[nodiscard]] inline std::chrono::seconds get_coarse_time() {
  return std::chrono::floor<std::chrono::seconds>(read_monotonic_clock(true));
}

// Last access times, for OBJECT IDLETIME. The store's access clock is logical, so this fixed-size
// table records the seconds for recently used keys. A key that was evicted from its bucket has been
// idle at least as long as every key in that bucket.
class IdleTimeTable {
 public:
  static constexpr std::chrono::seconds kMaxIdleTime{1 << 30};

  explicit IdleTimeTable(std::chrono::seconds start) : start_(start) {}

  void prefetch(std::string_view key) const {
    ttlstore::prefetch(&buckets_[compute_checksum(key) % kBucketCount]);
  }

  // Requires `time` >= `start` - kMaxIdleTime.
  void record_access(std::string_view key, std::chrono::seconds time) {
    const std::uint64_t hash = compute_checksum(key);
    Bucket& bucket = buckets_[hash % kBucketCount];
    const std::size_t slot = bucket.find_slot(get_tag(hash));
    bucket.tags[slot] = get_tag(hash);
    bucket.timestamps[slot] = static_cast<std::uint32_t>((time - get_epoch()).count());
  }

  [[nodiscard]] std::chrono::seconds get_idle_time(std::string_view key,
                                                   std::chrono::seconds now) const {
    const std::uint64_t hash = compute_checksum(key);
    const Bucket& bucket = buckets_[hash % kBucketCount];
    const std::size_t slot = bucket.find_slot(get_tag(hash));
    const std::chrono::seconds last_access =
        get_epoch() + std::chrono::seconds(bucket.timestamps[slot]);
    return now - (bucket.tags[slot] == get_tag(hash) ? last_access : std::max(last_access, start_));
  }

 private:
  static constexpr std::size_t kBucketCount = 1 << 14;
  static constexpr std::size_t kSlotCount = 8;

  struct alignas(kCacheLineBytes) Bucket {
    // Returns the slot that holds `tag`, or else the least recently used slot.
    [[nodiscard]] std::size_t find_slot(std::uint32_t tag) const {
      std::uint64_t best = UINT64_MAX;
      // Branchless, because a branch would be mispredicted on nearly every command.
      for (std::size_t slot = 0; slot < kSlotCount; ++slot) {
        const std::uint64_t is_other = tags[slot] != tag ? 1 : 0;
        best = std::min(best, is_other * (timestamps[slot] + std::uint64_t{1}) * kSlotCount + slot);
      }
      return best % kSlotCount;
    }

    std::array<std::uint32_t, kSlotCount> tags{};
    std::array<std::uint32_t, kSlotCount> timestamps{};  // Seconds since get_epoch().
  };

  // Never returns 0, which marks an empty slot.
  static std::uint32_t get_tag(std::uint64_t hash) {
    return static_cast<std::uint32_t>(hash >> 32) | 1;
  }

  [[nodiscard]] std::chrono::seconds get_epoch() const { return start_ - 2 * kMaxIdleTime; }

  std::chrono::seconds start_;
  std::vector<Bucket> buckets_ = std::vector<Bucket>(kBucketCount);
};

}  // namespace ttlstore::server
