#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace ttlstore::bench {

// Hit ratios in percent, as published with the traces. They come from a simulator of Redis's
// algorithms, not from Redis; docs/benchmark.md has the settings.
struct RedisReference {
  std::string_view trace;
  std::uint32_t entries;
  double lru;
  double lfu;
};

inline constexpr std::array redis_references{
    RedisReference{"web07", 204, 38.87, 40.62},
    RedisReference{"web07", 2048, 55.55, 56.80},
    RedisReference{"scarab-recs", 2583, 34.59, 37.73},
    RedisReference{"scarab-recs", 25836, 60.39, 58.36},
    RedisReference{"orm-busy", 441, 64.95, 52.25},
    RedisReference{"orm-busy", 4417, 85.71, 84.67},
    RedisReference{"oltp", 1868, 41.35, 38.06},
    RedisReference{"oltp", 18688, 66.37, 64.46},
    RedisReference{"cloudphysics", 489, 16.19, 16.61},
    RedisReference{"cloudphysics", 4897, 19.48, 22.38},
    RedisReference{"multi3", 100, 6.84, 11.42},
    RedisReference{"multi3", 745, 35.38, 41.66},
};

}  // namespace ttlstore::bench
