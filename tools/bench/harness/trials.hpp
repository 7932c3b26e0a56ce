#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "harness/child.hpp"
#include "harness/results.hpp"
#include "harness/units.hpp"
#include "settings.hpp"

namespace ttlstore::bench {

// One row of a table: an engine, or a scenario.
struct Trial {
  std::string name;
  std::function<Metrics(const std::filesystem::path& directory, std::uint64_t seed)> measure;
};

// The storage that trials require. Those that measure no speed can use tmpfs, which is faster.
enum class StorageType { disk, any };

// Runs each trial in its own process and empty directory. The trials of one run share a seed, and
// their order rotates between runs.
[[nodiscard]] Results run_trials(const std::vector<Trial>& trials, const Settings& settings,
                                 StorageType storage_type = StorageType::disk);

// Waits until background threads are idle and all writes are synced. Call it before a measurement,
// so that earlier work is excluded.
void wait_until_idle(const std::filesystem::path& directory);

}  // namespace ttlstore::bench
