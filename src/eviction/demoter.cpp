#include "eviction/demoter.hpp"

#include <algorithm>
#include <bit>
#include <cassert>
#include <utility>

namespace ttlstore::eviction {
namespace {

constexpr std::uint64_t kDemotionSamples = 5;
constexpr std::size_t kNeighborBytes = 1536;

// A candidate is valid only while its entry still has this value.
std::uint64_t get_access_state(const hot::Entry& entry) {
  return std::uint64_t{entry.access.time} << 32 | entry.access_metadata;
}

hot::Slot* find_if_not_accessed(const hot::Keyspace& keyspace, const Candidate& candidate) {
  return keyspace.find_if(candidate.hash, [&](const hot::Entry& entry) {
    return entry.kind == hot::Entry::resident && get_access_state(entry) == candidate.rank_input;
  });
}

}  // namespace

// The policy's clock may stop, as in a read-only workload, or be too coarse for a small memory. So
// once per turnover of the resident entries, this checks whether the policy can still rank them.
const EvictionPolicy* Demoter::select_policy(const hot::Keyspace& keyspace,
                                             const EvictionPolicy* policy) {
  if (policy == nullptr) return nullptr;
  if (calls_until_check_-- == 0) {
    calls_until_check_ = keyspace.get_resident_count();
    uses_policy_ =
        policy->can_rank_since(std::exchange(clock_at_check_, policy->get_access_clock()));
    pool_.clear();
  }
  return uses_policy_ ? policy : nullptr;
}

// A three-stage pipeline that hides cache misses: one call prefetches a sample's slots, the next
// prefetches its entries, and the third reads them.
void Demoter::sample_entries(const hot::Keyspace& keyspace, const EvictionPolicy* policy) {
  keyspace.visit(prefetched_entries_, [&](const hot::Slot& slot) {
    const hot::Entry& entry = keyspace[slot];
    if (entry.kind != hot::Entry::resident) return;
    const std::uint64_t rank =
        policy != nullptr ? policy->get_rank(entry.access_metadata) : get_access_time(entry);
    pool_.insert({.rank = rank, .rank_input = get_access_state(entry), .hash = slot.hash});
  });
  prefetched_entries_ = prefetched_slots_;
  keyspace.visit(prefetched_entries_,
                 [&](const hot::Slot& slot) { prefetch(&keyspace[slot].access_metadata); });
  prefetched_slots_ = pick_sample_range(random_.next(), kDemotionSamples, keyspace.size());
  keyspace.prefetch_slot(prefetched_slots_.first);
  keyspace.prefetch_slot(prefetched_slots_.last);
}

bool Demoter::record_cold_read(Hash hash, const hot::Keyspace& keyspace) {
  // Resetting when one bit in eight is set keeps false positives rare, and tracks about as many
  // keys as are resident.
  if (++cold_read_count_ > 8 * admission_filter_.size()) {
    admission_filter_.assign(std::bit_floor(keyspace.get_resident_count() / 8 + 1), 0);
    cold_read_count_ = 0;
  }
  std::uint64_t& word = admission_filter_[get_filter_bit(hash) / 64];
  const std::uint64_t bit = std::uint64_t{1} << get_filter_bit(hash) % 64;
  return (std::exchange(word, word | bit) & bit) != 0;
}

// Entries allocated together usually have similar access times. Neighbors at least as old as the
// victim are cheaper to find than samples, and demoting them frees pages without compaction.
void Demoter::queue_neighbors(const hot::Keyspace& keyspace, const hot::Slot& victim,
                              std::uint64_t rank) {
  keyspace.visit_neighbors(victim, kNeighborBytes, [&](const hot::Entry& entry) {
    if (entry.kind != hot::Entry::resident || get_access_time(entry) > rank) return;
    neighbors_.push_back({.rank = rank,
                          .rank_input = get_access_state(entry),
                          .hash = keyspace.compute_hash(entry)});
    keyspace.prefetch_slot(neighbors_.back().hash);
  });
  std::ranges::reverse(neighbors_);
}

hot::Slot* Demoter::select_victim(const hot::Keyspace& keyspace, const EvictionPolicy* policy) {
  assert(keyspace.get_resident_count() > 0);
  policy = select_policy(keyspace, policy);
  if (policy != nullptr) {
    neighbors_.clear();
    pool_.update_ranks([&](std::uint64_t rank_input) {
      return policy->get_rank(static_cast<AccessMetadata>(rank_input));
    });
  }
  for (bool sampled = false;;) {
    std::optional<Candidate> candidate;
    if (!neighbors_.empty()) {
      candidate = neighbors_.back();
      neighbors_.pop_back();
    } else {
      if (!sampled) sample_entries(keyspace, policy);
      candidate = pool_.pop_best();
      sampled = candidate.has_value();
    }
    hot::Slot* slot = candidate ? find_if_not_accessed(keyspace, *candidate) : nullptr;
    if (slot == nullptr) continue;
    if (policy == nullptr && neighbors_.empty()) {
      queue_neighbors(keyspace, *slot, candidate->rank);
    }
    return slot;
  }
}

}  // namespace ttlstore::eviction
