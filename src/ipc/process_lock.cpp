#include "ipc/process_lock.hpp"

#include <algorithm>

#include "ipc/watchdog.hpp"
#include "runtime/adaptive_mutex.hpp"

namespace ttlstore::ipc {
namespace {

// A waiter whose sleep times out loses its position in the futex's queue, and competes with the
// running threads. So the first sleep lasts until every participant has had the lock for 2 ms.
std::chrono::milliseconds get_first_timeout(const Participant& participant) {
  const std::chrono::milliseconds round(2 * participant.get_control().participant_count);
  return std::clamp(round, Watchdog::kPollInterval, 10 * Watchdog::kPollInterval);
}

}  // namespace

// A running thread may pass sleeping ones, which saves a context switch for each write. Once one of
// them is starving, only threads that have slept may take the lock, and they wake in order.
ProcessLock::Guard ProcessLock::lock_contended(bool is_nested, const Predicate& should_cancel) {
  constexpr auto kStarvationTime = std::chrono::milliseconds(20);
  std::optional<std::chrono::steady_clock::time_point> first_sleep;
  Watchdog watchdog(participant_, timeout_);
  std::uint64_t word = 0;
  const auto can_enter = [&] {
    word = state_.word;
    const bool is_free = (word & kCountMask) == 0;
    const bool may_bypass_waiters = is_nested || (word & kHasStarvingWaiter) == 0;
    return is_free ? may_bypass_waiters || first_sleep
                   : may_bypass_waiters && is_ready_for_self(word);
  };
  while (true) {
    if (spin_until(can_enter)) {
      // A thread that has slept does not know whether others still do.
      const std::uint64_t entered = first_sleep ? (word & ~kHasStarvingWaiter) | kHasWaiter : word;
      const bool is_handoff = !is_ready_for_self(word);
      const std::uint64_t taken = own_word_ | (entered & (kHasWaiter | kHasStarvingWaiter)) | 1;
      if (!state_.word.compare_exchange_weak(word, is_handoff ? taken : entered + 1)) continue;
      return is_handoff ? complete_handoff() : Guard(this);
    }

    const auto now = std::chrono::steady_clock::now();
    const bool is_starving = now - first_sleep.value_or(now) > kStarvationTime;
    const std::uint32_t release_count = state_.release_count;
    const std::uint64_t flagged = word | kHasWaiter | (is_starving ? kHasStarvingWaiter : 0);
    if (!state_.word.compare_exchange_strong(word, flagged)) continue;
    const bool is_polling = first_sleep || (word & kHasTimedOut) != 0;
    if (!first_sleep) first_sleep = now;
    wait_on_futex(state_.release_count, release_count,
                  is_polling ? Watchdog::kPollInterval : get_first_timeout(participant_));
    if (on_wake && !is_nested) on_wake();
    word = state_.word;
    if (state_.release_count != release_count || (word & kCountMask) == 0) {
      watchdog.reset();
      continue;
    }

    const auto owner = static_cast<ParticipantId>(word >> kOwnerShift);
    const Watchdog::OwnerStatus status = watchdog.check_owner(owner);
    if (status == Watchdog::OwnerStatus::is_dead) {
      // The owner may have unlocked and exited since `word` was read, and then this fails.
      if (!state_.word.compare_exchange_strong(word, own_word_ | kHasWaiter | 1)) continue;
      state_.has_owner_died = true;
      return complete_handoff();
    }
    if (should_cancel && should_cancel(owner)) return nullptr;
    const std::uint16_t heartbeat = watchdog.read_heartbeat(owner);
    if (status == Watchdog::OwnerStatus::has_timed_out) {
      state_.timed_out_heartbeat = heartbeat;
      state_.word.compare_exchange_strong(word, word | kHasTimedOut);
    } else if ((word & kHasTimedOut) == 0 || heartbeat != state_.timed_out_heartbeat ||
               owner == participant_.get_id()) {
      continue;
    }
    throw watchdog.make_timeout_error(owner, name_);
  }
}

ProcessLock::Guard ProcessLock::complete_handoff() {
  Guard guard(this);
  state_.current_owner = 0;
  if (on_handoff) {
    on_handoff(state_.has_owner_died);
    if (state_.has_owner_died) state_.has_owner_died = false;
  }
  state_.current_owner = participant_.get_id();
  // Threads of this participant that have gone to sleep meanwhile enter at the next unlock.
  state_.word |= kIsReady;
  return guard;
}

void ProcessLock::wake_waiter() noexcept {
  state_.word &= ~(kHasWaiter | kHasTimedOut);
  ++state_.release_count;
  wake_futex(state_.release_count, 1);
}

}  // namespace ttlstore::ipc
