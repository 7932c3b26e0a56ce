#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engines/engine.hpp"

namespace ttlstore::bench {

inline constexpr const char* ttlstore_engine = "ttlstore";

// Only the `full` and `values` suites run it, so it has no EngineType.
inline constexpr const char* files_engine = "files";

struct EngineType {
  std::string name;
  bool is_ttl_baseline;  // A baseline engine that can find and remove its expired keys.
  std::unique_ptr<Engine> (*open)(const EngineOptions&);
  bool has_slow_fill = false;  // Its fill phase is timed only up to the phase's time limit.
};

[[nodiscard]] std::span<const EngineType> get_engine_types();
[[nodiscard]] std::vector<std::string> get_ttl_baselines();

}  // namespace ttlstore::bench
