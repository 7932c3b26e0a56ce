// Least recently used. Time is counted in accesses: with Redis's one-second resolution, a fast
// caller's keys would all have the same age.
#pragma once

#include <atomic>

#include "eviction/eviction_policy.hpp"

namespace ttlstore::eviction {

class LruPolicy final : public EvictionPolicy {
 public:
  explicit LruPolicy(std::uint64_t clock) : EvictionPolicy(clock) {}

  AccessMetadata on_insert(const HashedKey&, Random& random) override {
    return on_access(0, random);
  }

  AccessMetadata on_access(AccessMetadata, Random& random) override {
    const bool tick = (random.next() >> 32) * key_count_.load(std::memory_order_relaxed) >> 32 <
                      kTicksPerTurnover;
    if (tick) add_ticks(1);
    return tag_metadata(MetadataKind::lru, get_access_clock());
  }

  [[nodiscard]] std::uint64_t get_rank(AccessMetadata metadata) const override {
    if (!is_kind(metadata, MetadataKind::lru)) return 0;
    return kTimestampMask + 1 - ((get_access_clock() - metadata) & kTimestampMask);
  }

  void set_key_count(std::uint64_t key_count) override {
    key_count_.store(key_count, std::memory_order_relaxed);
  }

 private:
  static constexpr std::uint64_t kTimestampMask = (1U << 30) - 1;

  // The expected ticks per key_count_ accesses. In a large store, threads therefore rarely write
  // the clock, and timestamps wrap only after 100,000 accesses per key.
  static constexpr std::uint64_t kTicksPerTurnover = 8192;

  std::atomic<std::uint64_t> key_count_ = 0;
};

}  // namespace ttlstore::eviction
