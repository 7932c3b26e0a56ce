#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "base/random.hpp"
#include "eviction/eviction_policy.hpp"
#include "eviction/eviction_pool.hpp"
#include "hot/keyspace.hpp"

namespace ttlstore::eviction {

// Selects which of a partition's values to demote from memory: by approximate LRU, or by the
// eviction policy if that can rank the resident entries.
class Demoter {
 public:
  explicit Demoter(std::uint64_t seed) : random_(seed) {}

  // Safe to call concurrently under a shared lock.
  void record_access(hot::Entry& entry, bool changes_metadata = false) const {
    const std::atomic_ref access(entry.access);
    const hot::Entry::Access old = access.load(std::memory_order_relaxed);
    // Skip a redundant store, which would invalidate the cache line on other cores.
    if (old.time == get_timestamp() && (old.metadata_dirty || !changes_metadata)) return;
    access.store({static_cast<std::uint8_t>(clock_ & kTimestampMask),
                  old.metadata_dirty || changes_metadata},
                 std::memory_order_relaxed);
  }

  // The clock counts insertions, scaled so that the 7-bit timestamp spans four turnovers of the
  // resident entries.
  void record_insert(const hot::Keyspace& keyspace) {
    if (++inserts_since_tick_ * (kTimestampMask / 4) < keyspace.get_resident_count()) return;
    inserts_since_tick_ = 0;
    ++clock_;
  }

  // Returns true if `hash` was also read recently. When memory is full, a value is promoted only on
  // its second read, so that a scan of cold keys displaces nothing.
  [[nodiscard]] bool record_cold_read(Hash hash, const hot::Keyspace& keyspace);
  void prefetch_admission_filter(Hash hash) const {
    if (!admission_filter_.empty()) prefetch(&admission_filter_[get_filter_bit(hash) / 64]);
  }

  // Returns the slot of a resident entry, of which `keyspace` must have one. `policy` may be null.
  [[nodiscard]] hot::Slot* select_victim(const hot::Keyspace& keyspace,
                                         const EvictionPolicy* policy);

 private:
  static constexpr std::uint32_t kTimestampMask = 127;

  [[nodiscard]] std::uint8_t get_timestamp() const { return clock_ & kTimestampMask; }
  [[nodiscard]] std::uint64_t get_access_time(const hot::Entry& entry) const {
    return clock_ - ((clock_ - entry.access.time) & kTimestampMask);
  }
  [[nodiscard]] std::size_t get_filter_bit(Hash hash) const {
    return hash & (64 * admission_filter_.size() - 1);
  }

  [[nodiscard]] const EvictionPolicy* select_policy(const hot::Keyspace& keyspace,
                                                    const EvictionPolicy* policy);
  void sample_entries(const hot::Keyspace& keyspace, const EvictionPolicy* policy);
  void queue_neighbors(const hot::Keyspace& keyspace, const hot::Slot& victim, std::uint64_t rank);

  EvictionPool pool_;
  std::vector<Candidate> neighbors_;  // The nearest is last.
  Random random_;
  std::uint64_t clock_ = kTimestampMask;  // So that get_access_time() cannot underflow.
  std::uint64_t inserts_since_tick_ = 0;
  bool uses_policy_ = false;
  std::uint64_t calls_until_check_ = 0;
  std::uint64_t clock_at_check_ = 0;
  HashRange prefetched_slots_{0, 0};
  HashRange prefetched_entries_{0, 0};
  std::vector<std::uint64_t> admission_filter_;  // A bitmap indexed by hash.
  std::size_t cold_read_count_ = 0;
};

}  // namespace ttlstore::eviction
