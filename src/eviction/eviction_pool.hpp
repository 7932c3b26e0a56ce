#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "base/hash.hpp"

namespace ttlstore::eviction {

// A sampled key. It may since have been accessed or removed, so the caller must check that it still
// has the `rank_input` by which it was ranked.
struct Candidate {
  std::uint64_t rank = 0;  // The lowest is evicted first.
  std::uint64_t rank_input = 0;
  std::uint32_t partition = 0;
  Hash hash = 0;
};

// Redis's eviction pool: the lowest-ranked candidates of all samples so far. Keeping them across
// evictions lets five samples approximate an exact ranking, without a linked list.
class EvictionPool {
 public:
  static constexpr std::size_t kCapacity = 16;

  void insert(const Candidate& candidate) {
    if (size_ == kCapacity && candidate.rank >= candidates_.back().rank) return;
    std::size_t index = size_ < kCapacity ? size_++ : kCapacity - 1;
    for (; index > 0 && candidates_[index - 1].rank > candidate.rank; --index) {
      candidates_[index] = candidates_[index - 1];
    }
    candidates_[index] = candidate;
  }

  [[nodiscard]] std::optional<Candidate> pop_best() {
    if (size_ == 0) return std::nullopt;
    const Candidate best = candidates_.front();
    std::shift_left(candidates_.begin(), candidates_.begin() + size_--, 1);
    return best;
  }

  [[nodiscard]] bool contains(std::uint32_t partition, Hash hash, std::uint64_t rank_input) const {
    return std::any_of(candidates_.begin(), candidates_.begin() + size_,
                       [&](const Candidate& candidate) {
                         return candidate.hash == hash && candidate.partition == partition &&
                                candidate.rank_input == rank_input;
                       });
  }

  // Sets each candidate's rank to `compute_rank(rank_input)`, for ranks that change with time.
  template <class ComputeRank>
  void update_ranks(ComputeRank compute_rank) {
    const std::span candidates(candidates_.data(), size_);
    for (Candidate& candidate : candidates) candidate.rank = compute_rank(candidate.rank_input);
    std::ranges::sort(candidates, {}, &Candidate::rank);
  }

  void clear() { size_ = 0; }

 private:
  std::array<Candidate, kCapacity> candidates_{};
  std::size_t size_ = 0;
};

}  // namespace ttlstore::eviction
