// Maps each Eviction value to its EvictionPolicy and properties.
#pragma once

#include <cstdint>
#include <memory>

#include <ttlstore/options.hpp>

#include "eviction/eviction_policy.hpp"

namespace ttlstore::eviction {

constexpr bool is_volatile(Eviction policy) {
  return policy >= Eviction::volatile_lru && policy <= Eviction::volatile_ttl;
}

// The part of `max_memory` that is reserved for the policy's own state.
constexpr std::uint64_t get_policy_memory(Eviction policy, std::uint64_t max_memory) {
  return policy == Eviction::allkeys_adaptive ? max_memory / 8 : 0;
}

// Returns null for the policies that use no access metadata.
[[nodiscard]] std::unique_ptr<EvictionPolicy> make_policy(Eviction policy, const Options& options,
                                                          std::uint64_t max_memory,
                                                          std::uint64_t clock);

}  // namespace ttlstore::eviction
