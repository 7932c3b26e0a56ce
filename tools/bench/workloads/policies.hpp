#pragma once

#include <array>

#include <ttlstore/options.hpp>

namespace ttlstore::bench {

// A store configuration for replaying a trace.
struct Policy {
  const char* name;  // The command-line name and column heading.
  Eviction eviction;
  bool is_mostly_cold = false;  // Memory holds at most a tenth of the entries.
};

inline constexpr Policy lru_policy{"lru", Eviction::allkeys_lru};
inline constexpr Policy lfu_policy{"lfu", Eviction::allkeys_lfu};
inline constexpr Policy adaptive_policy{"adaptive", Eviction::allkeys_adaptive};
inline constexpr Policy cold_adaptive_policy{"adaptive-cold", Eviction::allkeys_adaptive, true};

inline constexpr std::array all_policies{lru_policy, lfu_policy, adaptive_policy,
                                         cold_adaptive_policy};

}  // namespace ttlstore::bench
