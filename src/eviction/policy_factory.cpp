#include "eviction/policy_factory.hpp"

#include <array>

#include "eviction/adaptive.hpp"
#include "eviction/lfu.hpp"
#include "eviction/lru.hpp"

namespace ttlstore {

std::string_view to_string(Eviction policy) {
  constexpr std::array<std::string_view, 9> kNames = {
      "noeviction",   "allkeys-lru",     "allkeys-lfu",  "allkeys-random",  "volatile-lru",
      "volatile-lfu", "volatile-random", "volatile-ttl", "allkeys-adaptive"};
  return kNames.at(static_cast<std::size_t>(policy));
}

std::unique_ptr<eviction::EvictionPolicy> eviction::make_policy(Eviction policy,
                                                                const Options& options,
                                                                std::uint64_t max_memory,
                                                                std::uint64_t clock) {
  switch (policy) {
    case Eviction::allkeys_lru:
    case Eviction::volatile_lru: return std::make_unique<LruPolicy>(clock);
    case Eviction::allkeys_lfu:
    case Eviction::volatile_lfu: return std::make_unique<LfuPolicy>(options);
    case Eviction::allkeys_adaptive:
      return std::make_unique<AdaptivePolicy>(clock, get_policy_memory(policy, max_memory));
    default: return nullptr;
  }
}

}  // namespace ttlstore
