#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "ipc/participant.hpp"

namespace ttlstore::ipc {

// A lock that one participant holds at a time, and that its threads share. It remembers its last
// owner, so a handle that is alone pays one atomic operation to lock and one to unlock.
//
// A waiter takes the lock from an owner that has died, and throws Errc::lock_timeout if the owner
// answers no heartbeat. A live owner never loses it.
class ProcessLock {
 public:
  struct Unlocker {
    void operator()(ProcessLock* lock) const noexcept { lock->unlock(); }
  };
  using Guard = std::unique_ptr<ProcessLock, Unlocker>;
  using Predicate = std::function<bool(ParticipantId owner)>;

  ProcessLock(Participant& participant, LockState& state, const char* name,
              std::chrono::milliseconds timeout)
      : participant_(participant),
        state_(state),
        name_(name),
        timeout_(timeout),
        own_word_(std::uint64_t{participant.get_id()} << kOwnerShift) {}

  // The calling thread must not hold it.
  [[nodiscard]] Guard lock() {
    participant_.prepare_control_writes();
    return try_acquire(kHasStarvingWaiter) ? Guard(this) : lock_contended(false, nullptr);
  }

  // For a thread that may hold it already, or that a holder may be waiting for. Returns null if
  // `should_cancel`, which is asked each time that the owner has kept it for a poll interval.
  [[nodiscard]] Guard lock_nested(const Predicate& should_cancel = nullptr) {
    participant_.prepare_control_writes();
    return lock_contended(true, should_cancel);
  }

  // Succeeds only if is_current(). It waits for nothing and runs no handler.
  [[nodiscard]] Guard try_lock() noexcept {
    return Guard(participant_.try_prepare_control_writes() && try_acquire(0) ? this : nullptr);
  }

  // Whether no other participant has held it since this one's handoff handler last completed.
  [[nodiscard]] bool is_current() const { return state_.current_owner == participant_.get_id(); }

  // Runs when the lock passes to this participant, before any of its threads proceeds. If it
  // throws, the lock is released, and the next owner is told of the same death.
  std::function<void(bool has_owner_died)> on_handoff;

  // Runs in lock() after each sleep, without the lock, to leave less work to on_handoff.
  std::function<void()> on_wake;

 private:
  // The word has the owner, these flags, and the number of threads that hold the lock.
  static constexpr unsigned kOwnerShift = 32;
  static constexpr std::uint64_t kHasWaiter = 1U << 31;
  static constexpr std::uint64_t kHasStarvingWaiter = 1U << 30;  // No thread may bypass it.
  static constexpr std::uint64_t kHasTimedOut = 1U << 29;
  static constexpr std::uint64_t kIsReady = 1U << 28;  // The handoff handler has completed.
  static constexpr std::uint64_t kCountMask = kIsReady - 1;

  [[nodiscard]] bool is_ready_for_self(std::uint64_t word) const {
    return (word & (~0ULL << kOwnerShift | kIsReady)) == (own_word_ | kIsReady);
  }

  [[nodiscard]] bool try_acquire(std::uint64_t forbidden_flags) noexcept {
    std::uint64_t word = state_.word.load(std::memory_order_relaxed);
    while (is_ready_for_self(word) && (word & forbidden_flags) == 0) {
      if (state_.word.compare_exchange_weak(word, word + 1)) return true;
    }
    return false;
  }

  [[gnu::noinline]] void unlock() noexcept {
    participant_.wait_for_control_space();
    const std::uint64_t word = --state_.word;
    if ((word & kCountMask) == 0 && (word & (kHasWaiter | kHasTimedOut)) != 0) wake_waiter();
  }

  Guard lock_contended(bool is_nested, const Predicate& should_cancel);
  Guard complete_handoff();
  void wake_waiter() noexcept;

  Participant& participant_;
  LockState& state_;
  const char* const name_;
  const std::chrono::milliseconds timeout_;
  const std::uint64_t own_word_;
};

}  // namespace ttlstore::ipc
