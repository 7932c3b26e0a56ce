// Replays one trace against one store.
#pragma once

#include <cstdint>
#include <filesystem>

#include "harness/child.hpp"
#include "workloads/policies.hpp"
#include "workloads/trace.hpp"

namespace ttlstore::bench {

inline constexpr const char* hit_ratio_metric = "Hit ratio, %";

// The percentage of keys whose values are in memory, sampled after the first eviction.
inline constexpr const char* mean_hot_share_metric = "Mean hot share, %";
inline constexpr const char* peak_hot_share_metric = "Peak hot share, %";

// Makes each request a get that sets on a miss, with `entries` as max_keys. Throws if a hit has the
// wrong value, or the store's counts disagree with the miss count or max_keys.
[[nodiscard]] Metrics replay_trace(const Trace& trace, std::uint32_t entries, const Policy& policy,
                                   const std::filesystem::path& directory, std::uint64_t seed);

}  // namespace ttlstore::bench
