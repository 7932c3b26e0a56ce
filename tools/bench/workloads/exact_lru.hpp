#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <vector>

#include "harness/units.hpp"
#include "workloads/trace.hpp"

namespace ttlstore::bench {

// The hit ratio, in percent, of a simulated cache that always evicts its least recently used key.
inline double simulate_exact_lru(const Trace& trace, std::uint32_t entries) {
  std::list<std::uint32_t> newest_first;
  std::vector positions(trace.distinct_keys, newest_first.end());
  std::size_t hits = 0;
  for (const std::uint32_t key : trace.requests) {
    if (positions[key] != newest_first.end()) {
      ++hits;
      newest_first.erase(positions[key]);
    } else if (newest_first.size() == entries) {
      positions[newest_first.back()] = newest_first.end();
      newest_first.pop_back();
    }
    positions[key] = newest_first.insert(newest_first.begin(), key);
  }
  return to_percent(hits, trace.requests.size());
}

}  // namespace ttlstore::bench
