// Code shared by the suites whose cases are sized in bytes: `full`, `values` and `stream`.
#pragma once

#include <algorithm>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engines/catalog.hpp"
#include "harness/disk.hpp"
#include "harness/process.hpp"
#include "harness/report.hpp"
#include "settings.hpp"
#include "suites/deferred_work.hpp"

namespace ttlstore::bench {

inline constexpr const char* written_ratio_metric = "Written / inserted";

// The default max_memory, in proportion to --scale.
inline std::uint64_t get_scaled_memory(const Settings& settings) {
  return std::max(1_MiB, static_cast<std::uint64_t>(static_cast<double>(Options{}.max_memory) *
                                                    settings.scale));
}

// Returns the highest median among `peers`, or std::nullopt unless all of them ran.
inline std::optional<double> get_best_value(const Results& results,
                                            std::span<const std::string> peers,
                                            const std::string& metric) {
  std::optional<double> best;
  for (const std::string& peer : peers) {
    const std::optional<double> value = results.get_value(peer, metric);
    if (!value) return std::nullopt;
    best = std::max(best, value);
  }
  return best;
}

inline std::optional<double> compute_ratio(std::optional<double> dividend,
                                           std::optional<double> divisor) {
  return dividend && divisor ? std::optional(*dividend / *divisor) : std::nullopt;
}

inline void print_sized_targets(const std::vector<Target>& targets, const Settings& settings) {
  if (!targets.empty()) print_targets(targets, settings.scale == 1, "--scale");
}

}  // namespace ttlstore::bench
