// Size and TTL statistics of a store's live keys.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include <ttlstore/store.hpp>

namespace ttlstore::tools::cli {

struct Histogram {
  struct Bucket {
    std::optional<std::uint64_t> upper_bound;  // Inclusive. The last bucket has no bound.
    std::uint64_t key_count = 0;               // Not cumulative.
  };

  explicit Histogram(std::initializer_list<std::uint64_t> ascending_bounds);

  void add(std::uint64_t value);
  void scale(double factor);
  [[nodiscard]] std::uint64_t count_keys() const;

  std::vector<Bucket> buckets;
  double sum = 0;
};

struct BigKey {
  std::string key;
  std::uint64_t value_size = 0;
  std::optional<TimePoint> deadline;
};

struct KeyspaceProfile {
  Histogram value_sizes;  // In bytes.
  Histogram ttls;         // In milliseconds, of the keys that have a deadline.
  std::uint64_t keys_without_deadline = 0;
  std::uint64_t inspected_keys = 0;
  bool is_sampled = false;  // If so, the histograms are estimates for the whole store.
  std::optional<std::vector<BigKey>> big_keys{};  // By key size plus value size, descending.
};

// Takes bounded time, because it samples a large store. `stats` must be from `store`.
[[nodiscard]] KeyspaceProfile profile_sample(Store& store, const Stats& stats);

// Scans every key, and keeps only the `big_key_count` largest in memory.
[[nodiscard]] KeyspaceProfile profile_all_keys(Store& store, std::size_t big_key_count);

}  // namespace ttlstore::tools::cli
