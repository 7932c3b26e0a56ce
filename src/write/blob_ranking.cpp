#include "write/blob_ranking.hpp"

#include <algorithm>

namespace ttlstore::store {
namespace {

constexpr std::uint64_t kSampledKeysPerPartition = 32;

// The share of the bytes that is below the threshold. A lower one keeps better values, but copies
// more of each file.
constexpr std::uint64_t kEvictablePercent = 60;

struct RankedBytes {
  std::uint64_t rank;
  std::uint64_t bytes;
  bool is_blob = true;
};

// Sorts `items`, and returns the shortest prefix that has `bytes`, or else all of them.
std::span<const RankedBytes> take_lowest(std::span<RankedBytes> items, std::uint64_t bytes) {
  std::ranges::sort(items, {}, &RankedBytes::rank);
  std::size_t count = 0;
  for (std::uint64_t sum = 0; count < items.size() && sum < bytes;) sum += items[count++].bytes;
  return items.first(count);
}

}  // namespace

BlobRanking::BlobRanking(Partitions& partitions, Eviction policy, const PinnedKeys& pinned,
                         UnixMillis now, Random& random)
    : partitions_(partitions), policy_(policy), pinned_(pinned), now_(now), salt_(random.next()) {
  std::vector<RankedBytes> ranked;
  std::uint64_t total_bytes = 0;
  RangeSnapshot snapshot(partitions.hasher);
  partitions.for_each([&](const Partition& partition, std::uint32_t index) {
    partitions.error_handler.check_not_stale();
    partition.snapshot_range(
        pick_sample_range(random.next(), kSampledKeysPerPartition, partition.get_stats().keys),
        snapshot);
    snapshot.for_each_key([&](const cold::Record& record) {
      const std::uint64_t bytes = record.is_blob
                                      ? (*record.get_blob()).record_size
                                      : cold::estimate_table_bytes(1, record.get_data_bytes());
      const auto rank =
          get_rank({record.key, index, record.hash}, KeyState::from_entry(record), bytes);
      if (!rank) return;
      samples_.push_back(record.access_metadata);
      ranked.push_back({*rank, bytes, record.is_blob});
      total_bytes += bytes;
    });
  });

  const auto lowest = take_lowest(ranked, total_bytes * kEvictablePercent / 100);
  if (!lowest.empty()) threshold_ = lowest.back().rank;
  for (const RankedBytes& item : ranked) {
    if (item.rank > threshold_) break;
    (item.is_blob ? blob_bytes_ : inline_bytes_) += item.bytes;
    inline_count_ += item.is_blob ? 0 : 1;
  }
}

std::optional<std::uint64_t> BlobRanking::get_rank(const HashedKey& key, const KeyState& state,
                                                   std::uint64_t bytes) const {
  if (!is_evictable(policy_, state.deadline) || pinned_.contains(key.bytes)) return std::nullopt;
  if (is_expired(state.deadline, now_)) return 0;
  if (partitions_.eviction_policy)
    return partitions_.eviction_policy->get_rank_per_byte(
        partitions_.find_access_metadata(key.partition, key.hash, state.access_metadata), bytes);
  return policy_ == Eviction::volatile_ttl ? state.deadline : mix64(key.hash + salt_);
}

std::uint64_t BlobRanking::count_inline_victims(std::uint64_t blob_bytes) const {
  // Blobs and inline values are evicted in the same share of their bytes below the threshold, and
  // at most about one file of either.
  const std::uint64_t sampled_bytes = std::max({blob_bytes_, inline_bytes_, 1UL});
  return ceil_div(inline_count_ * blob_bytes, sampled_bytes);
}

std::optional<std::uint64_t> find_rank_to_free(const BlobScan& scan, std::uint64_t target_bytes) {
  std::uint64_t freed_bytes = scan.file.size - std::min(scan.file.size, scan.live_bytes);
  if (freed_bytes >= target_bytes) return 0;
  std::vector<RankedBytes> ranked;
  for (const LiveBlob& record : scan.records) {
    if (record.rank) ranked.push_back({*record.rank, record.reference.record_size});
  }
  // Where the policy protects most of the file, all the rest is evicted.
  const auto lowest = take_lowest(ranked, target_bytes - freed_bytes);
  if (lowest.empty()) return std::nullopt;
  return lowest.back().rank;
}

}  // namespace ttlstore::store
