#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

#include "base/mutex.hpp"
#include "platform/futex.hpp"

namespace ttlstore {

// Spins for a few microseconds, which is less than blocking and waking would take. Returns false if
// `condition` is still false.
template <class Condition>
bool spin_until(Condition condition) {
  for (int spin_count = 0; spin_count < 500; ++spin_count) {
    if (condition()) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }
  return false;
}

// Spins before it blocks. For critical sections that usually take less than a microsecond.
class TTLSTORE_CAPABILITY AdaptiveMutex {
 public:
  void lock() TTLSTORE_ACQUIRE() TTLSTORE_NO_LOCK_ANALYSIS {
    if (!try_lock()) lock_contended();
  }
  [[nodiscard]] bool try_lock() TTLSTORE_TRY_ACQUIRE() {
    std::uint32_t expected = kUnlocked;
    return state_.compare_exchange_strong(expected, kLocked);
  }
  void unlock() TTLSTORE_RELEASE() {
    if (state_.exchange(kUnlocked) == kLockedWithSleepers) wake_futex(state_, 1);
  }

  void assert_held() const TTLSTORE_ASSERT_HELD() { assert(is_locked()); }
  [[nodiscard]] bool is_locked() const { return state_ != kUnlocked; }
  [[nodiscard]] bool has_waiters() const {
    return waiter_count_.load(std::memory_order_relaxed) > 0;
  }

  // Like spin_until(), and the caller counts as a waiter meanwhile.
  bool spin_as_waiter(auto condition) {
    ++waiter_count_;
    const bool is_met = spin_until(condition);
    --waiter_count_;
    return is_met;
  }

 private:
  static constexpr std::uint32_t kUnlocked = 0;
  static constexpr std::uint32_t kLocked = 1;
  static constexpr std::uint32_t kLockedWithSleepers = 2;

  [[gnu::noinline]] void lock_contended() TTLSTORE_NO_LOCK_ANALYSIS {
    ++waiter_count_;
    if (!spin_until([this]() TTLSTORE_NO_LOCK_ANALYSIS { return !is_locked() && try_lock(); })) {
      while (state_.exchange(kLockedWithSleepers) != kUnlocked)
        wait_on_futex(state_, kLockedWithSleepers);
    }
    --waiter_count_;
  }

  FutexWord state_ = kUnlocked;
  std::atomic<std::uint32_t> waiter_count_ = 0;
};

}  // namespace ttlstore
