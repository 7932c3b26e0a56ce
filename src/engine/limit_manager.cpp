#include "engine/limit_manager.hpp"

#include "engine/option_validation.hpp"
#include "eviction/policy_factory.hpp"

namespace ttlstore::store {

void LimitManager::set_max_memory(std::uint64_t max_memory, Eviction policy) {
  max_memory_ = max_memory;
  policy_ = policy;
  const MemoryBudget budget(max_memory, policy);
  for (std::uint32_t index = 0; index < kPartitionCount; ++index) {
    Partition::Lock lock = engine_.partitions[index].lock();
    engine_.partitions[index].set_budget(budget);
    lock.unlock();
    engine_.partitions.pages.trim();
  }
}

void LimitManager::set_limits(const Limits& limits) {
  validate(limits);
  const bool is_memory_only = !limits.max_disk && !limits.max_keys && !limits.eviction &&
                              !limits.log_retention && !limits.purge_after;
  if (engine_.replayer && is_memory_only) {
    runner_.check_ready(OperationType::read);
    return set_max_memory(limits.max_memory.value_or(max_memory_), Eviction::noeviction);
  }
  update_limits([&](const PersistentLimits& old) { return merge_limits(old, limits); },
                limits.max_memory);
}

void LimitManager::restore_limits(const PersistentLimits& quotas) {
  update_limits([&](const PersistentLimits&) { return quotas; }, std::nullopt);
}

void LimitManager::update_limits(const Update& update, std::optional<std::uint64_t> max_memory) {
  const bool has_changed =
      runner_.run({OperationType::maintenance, "set_limits"}, [&](OperationContext& context) {
        engine_.write_lock.acquire(context);
        const PersistentLimits old = engine_.quota.get_limits();
        apply_limits(update(old), max_memory.value_or(max_memory_));
        return engine_.quota.get_limits() != old;
      });
  if (has_changed) evict_to_quota();
}

void LimitManager::apply_limits(const PersistentLimits& quotas, std::uint64_t max_memory) {
  Checkpointer& checkpointer = engine_.write_path->checkpointer;
  const PersistentLimits old = engine_.quota.get_limits();
  if (max_memory < max_memory_) checkpointer.checkpoint_all();  // Dirty keys cannot leave memory.
  if (quotas != old) checkpointer.update_manifest([&](Manifest& next) { next.limits = quotas; });
  engine_.partitions.error_handler.check_open();
  install_limits(quotas, max_memory);
  checkpointer.delete_obsolete_files();
}

void LimitManager::install_limits(const PersistentLimits& quotas, std::uint64_t max_memory) {
  Partitions& partitions = engine_.partitions;
  {
    const Partitions::Locks locks = partitions.lock();
    partitions.error_handler.check_not_stale();
    if (partitions.eviction_policy)
      access_clock_ = std::max(access_clock_, partitions.eviction_policy->get_access_clock());
    if (quotas.eviction != policy_ || max_memory != max_memory_) {
      partitions.set_eviction_policy(
          eviction::make_policy(quotas.eviction, engine_.options, max_memory, access_clock_),
          sum_stats(partitions.get_usage()).keys);
    }
    engine_.write_path->admission.set_limits(quotas);
    engine_.write_path->blob_files.get_compressor().has_max_disk = quotas.max_disk != unlimited;
  }
  // purge_after may have changed.
  if (engine_.coordinator.control.purge.is_needed) engine_.write_path->collection_worker.schedule();
  set_max_memory(max_memory, quotas.eviction);
}

// In steps, so that other writers and the listener run in between.
void LimitManager::evict_to_quota() {
  WriteLock& write_lock = engine_.write_lock;
  const auto run_step = [&](OperationContext& context) {
    write_lock.acquire(context);
    return write_lock.is_enabled() && engine_.write_path->admission.evict_to_quota(context);
  };
  while (write_lock.is_enabled() && runner_.run({OperationType::internal_delete}, run_step))
    continue;
}

}  // namespace ttlstore::store
