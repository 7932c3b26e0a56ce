#include "engine/active_expire_cycle.hpp"

namespace ttlstore::store {
namespace {

using namespace std::chrono_literals;

// A cycle ends after this time even at a low `hz`, to check whether it has a backlog.
constexpr std::chrono::nanoseconds kMaxCycleTime = 100ms;

// Writers remove keys while one has been due for this long.
constexpr UnixMillis kMaxLagMillis = 250;

}  // namespace

void ActiveExpireCycle::start() {
  if (!engine_.internal_options.has_threads || !engine_.internal_options.background_expiry) return;
  std::call_once(started_, [this] {
    ExpiryTimer& timer = engine_.write_path->expiry_timer;
    rearm_timer();
    timer.get_worker().start("ttl-expiry", [this] { run_cycle(); });
  });
}

void ActiveExpireCycle::run_cycle() {
  ExpiryTimer& timer = engine_.write_path->expiry_timer;
  const std::chrono::nanoseconds period = 1'000'000'000ns / engine_.options.hz;
  timer.get_worker().delay_next_run(period);
  const auto stop_at = std::chrono::steady_clock::now() + std::min(period, kMaxCycleTime);
  const UnixMillis now = engine_.time->get_trusted_time();
  ErrorHandler& error_handler = engine_.partitions.error_handler;

  if (!error_handler.is_closed())
    error_handler.run_catching([this] { engine_.synchronizer->catch_up(); });
  PartitionSet due = kAllPartitions;
  bool has_failed = false;
  while (due.any() && !error_handler.is_closed()) {
    const std::uint32_t index = next_partition_++ % kPartitionCount;
    if (!due[index]) continue;
    due[index] = false;  // One partition's failure does not stop the others.
    has_failed |= !error_handler.run_catching([&] { due[index] = run_round(index, now).has_more; });
    if (std::chrono::steady_clock::now() >= stop_at) break;
  }
  if (has_failed || due.any()) timer.get_worker().delay_next_run(has_failed ? 1s : 0s);
  const auto finish_cycle = [&] {
    const UnixMillis earliest = rearm_timer();
    runner_.has_expiry_backlog = due.any() && earliest < now && now - earliest >= kMaxLagMillis;
  };
  if (error_handler.is_closed() || error_handler.run_catching(finish_cycle)) return;
  timer.get_worker().schedule_after(1s);
}

// Removes two keys for each set, in whole rounds, so the backlog shrinks at any write rate. An
// error is recorded, and does not fail the caller's write.
void ActiveExpireCycle::reduce_backlog(std::uint32_t set_count) noexcept {
  constexpr std::uint64_t kRoundSize = Expirer::kEntriesPerRound;
  const std::uint64_t added_count = std::uint64_t{2} * set_count;
  const std::uint64_t carried_count = requested_removal_count_.fetch_add(added_count) % kRoundSize;
  std::uint64_t remaining_count = (carried_count + added_count) / kRoundSize * kRoundSize;
  ErrorHandler& error_handler = engine_.partitions.error_handler;
  const bool succeeded = error_handler.run_catching([&] {
    while (remaining_count > 0 && !error_handler.is_closed()) {
      const Expirer::RoundResult round =
          run_round(next_partition_++ % kPartitionCount, engine_.time->get_trusted_time());
      // Each round decrements the count by at least 1, so the loop ends if no key is due.
      remaining_count -= std::min(remaining_count,
                                  round.has_more ? std::max(round.removed_count, 1UL) : kRoundSize);
    }
  });
  if (!succeeded) runner_.has_expiry_backlog = false;
}

UnixMillis ActiveExpireCycle::rearm_timer() {
  const ipc::ProcessLock::Guard held = engine_.coordinator.write_lock.lock();
  return engine_.write_path->expiry_timer.rearm(engine_.partitions);
}

std::uint64_t ActiveExpireCycle::remove_all_due() {
  runner_.check_ready(OperationType::internal_delete);
  if (engine_.write_path->is_replica) return 0;
  const UnixMillis now = engine_.time->get_trusted_time();
  std::uint64_t removed_count = 0;
  for (std::uint32_t index = 0; index < kPartitionCount; ++index) {
    for (Expirer::RoundResult last{.has_more = true}; last.has_more;
         removed_count += last.removed_count) {
      last = run_round(index, now);
    }
  }
  return removed_count;
}

Expirer::RoundResult ActiveExpireCycle::run_round(std::uint32_t index, UnixMillis now) {
  Partition& partition = engine_.partitions[index];
  if (const Partition::Lock lock = partition.lock_for_maintenance();
      !is_expired(partition.get_next_deadline(), now))
    return {};
  return runner_.run({OperationType::internal_delete}, [&](OperationContext& context) {
    if (engine_.write_lock.is_needed(context)) {
      engine_.write_lock.acquire(context);
      engine_.write_path->admission.reserve_space_for_deletes();
    }
    return engine_.write_path->expirer.run_round(context, index, now);
  });
}

}  // namespace ttlstore::store
