#pragma once

#include <atomic>

#include "engine/operation_runner.hpp"

namespace ttlstore::store {

// Changes max_memory, the quotas and the eviction policy of an open store. Thread-safe.
class LimitManager {
 public:
  LimitManager(EngineContext& engine, OperationRunner& runner)
      : engine_(engine), runner_(runner), max_memory_(engine.options.max_memory) {}

  void set_limits(const Limits& limits);
  // Unlike set_limits(), this can also unset log_retention and purge_after.
  void restore_limits(const PersistentLimits& quotas);
  void set_max_memory(std::uint64_t max_memory, Eviction policy);
  [[nodiscard]] std::uint64_t get_max_memory() const { return max_memory_; }

  // Puts limits into effect that the manifest already has. Needs the WriteLock.
  void install_limits(const PersistentLimits& quotas, std::uint64_t max_memory);

  // Evicts and compacts until the store is within its quotas, as far as the policy allows.
  void evict_to_quota();

 private:
  using Update = std::function<PersistentLimits(const PersistentLimits&)>;

  void update_limits(const Update& update, std::optional<std::uint64_t> max_memory);
  void apply_limits(const PersistentLimits& quotas, std::uint64_t max_memory);

  EngineContext& engine_;
  OperationRunner& runner_;
  std::atomic<std::uint64_t> max_memory_;
  std::atomic<Eviction> policy_ = Eviction::noeviction;
  std::uint64_t access_clock_ = engine_.initial_manifest.access_clock;  // Of the last policy.
};

}  // namespace ttlstore::store
