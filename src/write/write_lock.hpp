#pragma once

#include <atomic>
#include <functional>

#include "base/mutex.hpp"
#include "partition/partitions.hpp"
#include "quota/quota_tracker.hpp"
#include "write/operation_context.hpp"

namespace ttlstore::store {

// Serializes the writes that may reach max_disk or max_keys, since those limits span the
// partitions. A writer holds it from its lookup until its change is applied. It can then release
// its partitions to evict keys, and find its own keys unchanged afterwards. Reads never take it.
//
// While the quotas have headroom, a single write reserves WriteCredit instead, and needs only its
// partition's lock. Acquiring the write lock revokes the credit, and waits for those writes.
class WriteLock {
 public:
  WriteLock(const Partitions& partitions, QuotaTracker& quota)
      : partitions_(partitions), quota_(quota) {}

  // It changes only while every partition is locked.
  [[nodiscard]] bool is_enabled() const { return is_enabled_.load(std::memory_order_relaxed); }
  void set_enabled(bool is_enabled) { is_enabled_ = is_enabled; }

  // A false result holds for as long as the caller keeps a partition locked.
  [[nodiscard]] bool is_needed(const OperationContext& context) const {
    return context.type != OperationType::read && is_enabled() && !context.write_lock &&
           context.credit_generation != credit_generation_;
  }

  // Excludes other processes until the operation ends. The caller holds no other lock.
  void lock_processes(OperationContext& context) const {
    if (!context.process_lock) context.process_lock = partitions_.coordinator->write_lock.lock();
  }

  // For the processes' handoff handler, in which no thread holds this lock. Revokes the credit,
  // and runs `update` under the lock.
  void refresh_usage(const std::function<void()>& update);

  // The operation holds the lock until it ends. The caller holds no partition's lock.
  void acquire(OperationContext& context);

  // Lock partitions, after the write lock if the operation needs it. They throw if the store was
  // closed meanwhile.
  [[nodiscard]] Partition::Lock lock_partition(OperationContext& context, Partition& partition) {
    return lock_in_order(context, [&] { return partition.lock(); });
  }

  [[nodiscard]] Partitions::Locks lock_partitions(OperationContext& context,
                                                  PartitionSet set = kAllPartitions) {
    return lock_in_order(context, [&] { return partitions_.lock(set); });
  }

  Mutex mutex;  // Acquired after the processes' write lock, and before every other.
  std::function<void()> on_low_space;

 private:
  template <class Lock>
  std::invoke_result_t<Lock> lock_in_order(OperationContext& context, Lock lock) {
    for (int attempt = 0;; ++attempt) {
      if (is_needed(context)) prepare_write(context, attempt);
      auto locks = lock();
      partitions_.error_handler.check_usable();
      if (!is_needed(context) || reserve_credit(context)) return locks;
    }
  }

  void revoke_credit() TTLSTORE_REQUIRES(mutex);
  void prepare_write(OperationContext& context, int attempt);
  [[nodiscard]] bool reserve_credit(OperationContext& context);

  const Partitions& partitions_;
  QuotaTracker& quota_;
  std::atomic<bool> is_enabled_ = false;
  std::atomic<std::uint64_t> credit_generation_ = 1;
  bool has_granted_credit_ TTLSTORE_GUARDED_BY(mutex) = false;
  WriteCredit credit_;
};

}  // namespace ttlstore::store
