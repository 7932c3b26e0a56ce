#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <span>

#include "base/hash.hpp"
#include "base/random.hpp"

namespace ttlstore::eviction {

// A policy's state for one key, stored in both tiers. The top two bits are the MetadataKind. A
// policy gives the lowest rank to metadata of another kind.
using AccessMetadata = std::uint32_t;

// Updates access metadata and ranks keys by it. on_insert() and on_evict() need the exclusive lock
// of the key's partition. The other functions are thread-safe.
class EvictionPolicy {
 public:
  explicit EvictionPolicy(std::uint64_t clock = 0) : own_clock_(clock) {}
  virtual ~EvictionPolicy() = default;

  [[nodiscard]] virtual AccessMetadata on_insert(const HashedKey& key, Random& random) = 0;
  [[nodiscard]] virtual AccessMetadata on_access(AccessMetadata metadata, Random& random) = 0;

  // The key with the lowest rank is evicted first.
  [[nodiscard]] virtual std::uint64_t get_rank(AccessMetadata metadata) const = 0;

  // The rank for comparing keys of very different sizes. A policy that estimates hits divides them
  // by `bytes`.
  [[nodiscard]] virtual std::uint64_t get_rank_per_byte(AccessMetadata metadata,
                                                        std::uint64_t /*bytes*/) const {
    return get_rank(metadata);
  }

  virtual void set_key_count(std::uint64_t /*key_count*/) {}
  virtual void on_sample(std::span<const AccessMetadata> /*sample*/) {}
  virtual void on_evict(const HashedKey& /*key*/, AccessMetadata /*metadata*/) {}

  // Whether it ranks the keys accessed since get_access_clock() returned `start_clock` better than
  // recency alone does.
  [[nodiscard]] virtual bool can_rank_since(std::uint64_t /*start_clock*/) const { return false; }

  // The logical clock behind the policy's timestamps. The manifest persists it.
  [[nodiscard]] std::uint64_t get_access_clock() const {
    return clock_->load(std::memory_order_relaxed);
  }

  // These two need every partition's lock. Another process has already advanced a shared clock for
  // the changes that this one replays.
  void share_clock(std::atomic<std::uint64_t>& clock) {
    clock = std::max(clock.load(), get_access_clock());
    clock_ = &clock;
  }
  void set_replaying(bool is_replaying) { is_replaying_ = is_replaying; }
  [[nodiscard]] bool is_replaying() const { return is_replaying_; }

 protected:
  void add_ticks(std::uint64_t ticks) {
    if (!is_replaying_ || clock_ == &own_clock_)
      clock_->fetch_add(ticks, std::memory_order_relaxed);
  }

 private:
  std::atomic<std::uint64_t> own_clock_;
  std::atomic<std::uint64_t>* clock_ = &own_clock_;
  bool is_replaying_ = false;
};

enum class MetadataKind : AccessMetadata { lru = 1U << 30, lfu = 2U << 30, adaptive = 3U << 30 };

constexpr bool is_kind(AccessMetadata metadata, MetadataKind kind) {
  return (metadata & 3U << 30) == static_cast<AccessMetadata>(kind);
}

constexpr AccessMetadata tag_metadata(MetadataKind kind, std::uint64_t bits) {
  return static_cast<AccessMetadata>(kind) | static_cast<AccessMetadata>(bits & ~(3U << 30));
}

}  // namespace ttlstore::eviction
