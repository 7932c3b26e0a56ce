// One fill, and the phases that share it.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "engines/catalog.hpp"
#include "harness/child.hpp"
#include "workloads/data_profile.hpp"
#include "workloads/phases.hpp"

namespace ttlstore::bench {

// The defaults are those of the `hot` suite.
struct Case {
  std::string name;
  std::uint32_t keys = 1'000'000;
  DataProfile profile{};
  Sync sync = Sync::everysec;
  bool baselines_sync_each_second = false;
  std::vector<Phase> phases{};  // A fill comes first.

  // Targets compare ttlstore with `baselines`. `reference_engines` run only the core phases.
  std::vector<std::string> baselines = get_ttl_baselines();
  std::vector<std::string> reference_engines{};
};

inline constexpr const char* disk_after_fill_metric = "Disk after fill, MB";
inline constexpr const char* disk_at_end_metric = "Disk at end, MB";
inline constexpr const char* amplification_metric = "Written in fill / data";
inline constexpr const char* key_overhead_metric = "Bytes beyond each hot key and value";

// The metric with the phase's name is its rate, in thousands of operations per second.
inline std::string get_cpu_metric(const Phase& phase) { return phase.name + std::string(" CPU"); }
inline std::string get_wait_metric(const Phase& phase) { return phase.name + std::string(" wait"); }

struct Quantile {
  const char* name;
  double fraction;
};

inline constexpr Quantile p999{"p99.9", 0.999};
inline constexpr std::array reported_quantiles{Quantile{"p99", 0.99}, p999, Quantile{"worst", 1}};
inline constexpr std::array timed_calls{"sets", "gets"};

inline std::string get_latency_metric(const Phase& phase, const char* calls,
                                      const Quantile& quantile) {
  return std::string(phase.name) + ", " + calls + ", " + quantile.name;
}

// Runs `bench_case` on one engine.
[[nodiscard]] Metrics measure_case(const Case& bench_case, const EngineType& kind,
                                   const std::filesystem::path& directory, std::uint64_t seed);

}  // namespace ttlstore::bench
