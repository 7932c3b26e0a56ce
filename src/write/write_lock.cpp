#include "write/write_lock.hpp"

namespace ttlstore::store {

void WriteLock::acquire(OperationContext& context) {
  lock_processes(context);
  context.write_lock = std::unique_lock(mutex);
  mutex.assert_held();
  context.defers_usage = false;
  if (has_granted_credit_) revoke_credit();
}

void WriteLock::refresh_usage(const std::function<void()>& update) {
  // The handler may run under the maintenance lock, which comes later in the order.
  while (!mutex.try_lock()) continue;
  const ScopedLock lock(mutex, std::adopt_lock);
  update();
  if (is_enabled()) revoke_credit();
}

void WriteLock::revoke_credit() {
  has_granted_credit_ = false;
  credit_.set_amount({});
  ++credit_generation_;
  partitions_.for_each([this](const Partition& partition, std::uint32_t index) {
    quota_.update_usage(index, partition.get_usage());
  });
  quota_.release_credit();
  if (quota_.is_near_quota()) on_low_space();
}

// Acquires the lock, unless there is credit or some can be granted.
void WriteLock::prepare_write(OperationContext& context, int attempt) {
  if (context.cost && attempt == 0 && credit_.is_available()) return;
  acquire(context);
  mutex.assert_held();
  // Credit would soon be revoked by another process.
  if (!context.cost || attempt > 1 || partitions_.coordinator->participant->has_others()) return;
  const std::optional<WriteCredit::Amount> amount = quota_.allocate_credit(*context.cost);
  if (!amount) return;
  has_granted_credit_ = true;
  credit_.set_amount(*amount);
  context.write_lock = {};
}

bool WriteLock::reserve_credit(OperationContext& context) {
  const std::uint64_t generation = credit_generation_;
  if (!context.cost || !credit_.try_reserve(*context.cost)) return false;
  context.credit_generation = generation;
  return context.defers_usage = true;
}

}  // namespace ttlstore::store
