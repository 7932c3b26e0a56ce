#include "engines/catalog.hpp"

#include <vector>

namespace ttlstore::bench {

std::span<const EngineType> get_engine_types() {
  static const std::vector<EngineType> types{
      {.name = ttlstore_engine, .is_ttl_baseline = false, .open = open_ttlstore},
      {.name = "sqlite", .is_ttl_baseline = true, .open = open_sqlite, .has_slow_fill = true},
      {.name = "rocksdb", .is_ttl_baseline = true, .open = open_rocksdb, .has_slow_fill = true},
      {.name = "lmdb-indexed", .is_ttl_baseline = true, .open = open_indexed_lmdb},
      {.name = "lmdb-bare", .is_ttl_baseline = false, .open = open_bare_lmdb},
      {.name = "tkrzw", .is_ttl_baseline = false, .open = open_tkrzw},
  };
  return types;
}

std::vector<std::string> get_ttl_baselines() {
  std::vector<std::string> names;
  for (const EngineType& type : get_engine_types()) {
    if (type.is_ttl_baseline) names.push_back(type.name);
  }
  return names;
}

}  // namespace ttlstore::bench
