// Which live records of a blob file an eviction would take.
#pragma once

#include <optional>
#include <vector>

#include "write/blob_scan.hpp"
#include "write/evictor.hpp"

namespace ttlstore::store {

// Ranks keys by the eviction policy, and finds from a sample of all keys the rank below which they
// are evicted. One threshold serves blobs and other values, so that neither displaces the other.
class BlobRanking {
 public:
  // The caller holds no partition's lock.
  BlobRanking(Partitions& partitions, Eviction policy, const PinnedKeys& pinned, UnixMillis now,
              Random& random);

  // Returns nullopt for a key that is pinned, or that the policy protects. Needs some partition's
  // lock.
  [[nodiscard]] std::optional<std::uint64_t> get_rank(const HashedKey& key, const KeyState& state,
                                                      std::uint64_t bytes) const;

  [[nodiscard]] std::uint64_t get_threshold() const { return threshold_; }

  // False if only keys without a blob are below the threshold.
  [[nodiscard]] bool has_blob_victims() const { return blob_bytes_ > 0 || inline_count_ == 0; }

  // Returns how many keys without a blob should be evicted along with `blob_bytes` of blobs.
  [[nodiscard]] std::uint64_t count_inline_victims(std::uint64_t blob_bytes) const;

  [[nodiscard]] const std::vector<eviction::AccessMetadata>& get_samples() const {
    return samples_;
  }

 private:
  const Partitions& partitions_;
  Eviction policy_;
  const PinnedKeys& pinned_;
  UnixMillis now_;
  std::uint64_t salt_;
  std::vector<eviction::AccessMetadata> samples_;
  std::uint64_t threshold_ = 0;

  // Of the sampled keys up to the threshold.
  std::uint64_t blob_bytes_ = 0;
  std::uint64_t inline_bytes_ = 0;
  std::uint64_t inline_count_ = 0;
};

// Returns the lowest rank up to which evictions would free `target_bytes` of the file, if any
// would.
[[nodiscard]] std::optional<std::uint64_t> find_rank_to_free(const BlobScan& scan,
                                                             std::uint64_t target_bytes);

}  // namespace ttlstore::store
