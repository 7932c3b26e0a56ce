#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

#include "base/prefetch.hpp"
#include "platform/thread.hpp"
#include "runtime/adaptive_mutex.hpp"

namespace ttlstore {

// A reader-writer mutex whose readers write to no shared cache line, unlike those of
// std::shared_mutex. Each core has a reader slot. A reader sets its slot and then checks for a
// writer; a writer locks `mutex_` and then waits for the slots to clear. At least one of them
// therefore sees the other.
class TTLSTORE_CAPABILITY DistributedSharedMutex {
 public:
  static constexpr std::uint32_t kReaderSlotCount = 16;

  // Spins briefly and never blocks: converts to false if a writer keeps the mutex, or a preempted
  // reader the slot.
  class ReadLock {
   public:
    explicit ReadLock(DistributedSharedMutex& mutex) : mutex_(mutex) {
      if (!try_acquire_slot()) relock();
    }

    ReadLock(const ReadLock&) = delete;
    ~ReadLock() { release(); }

    explicit operator bool() const { return slot_flag_ != nullptr; }

    // No other reader has this index while the lock is held.
    [[nodiscard]] std::uint32_t get_slot_index() const { return slot_index_; }

    // Call only while it is not held.
    [[gnu::noinline]] bool relock() {
      const auto try_lock = [this] { return !mutex_.mutex_.is_locked() && try_acquire_slot(); };
      return try_lock() || mutex_.mutex_.spin_as_waiter(try_lock);
    }

    void release() {
      if (slot_flag_ != nullptr) slot_flag_->store(false, std::memory_order_release);
      slot_flag_ = nullptr;
    }

   private:
    bool try_acquire_slot() {
      slot_index_ = get_current_core() % kReaderSlotCount;
      if ((mutex_.used_slot_mask_ >> slot_index_ & 1) == 0)
        mutex_.used_slot_mask_ |= 1U << slot_index_;
      if (mutex_.slots_[slot_index_].is_occupied.exchange(true)) return false;
      slot_flag_ = &mutex_.slots_[slot_index_].is_occupied;
      if (mutex_.mutex_.is_locked()) release();
      return slot_flag_ != nullptr;
    }

    DistributedSharedMutex& mutex_;
    std::uint32_t slot_index_ = 0;
    std::atomic<bool>* slot_flag_ = nullptr;
  };

  void lock() TTLSTORE_ACQUIRE() TTLSTORE_NO_LOCK_ANALYSIS {
    mutex_.lock();
    wait_for_readers();
  }
  [[nodiscard]] bool try_lock() TTLSTORE_TRY_ACQUIRE() TTLSTORE_NO_LOCK_ANALYSIS {
    if (!mutex_.try_lock()) return false;
    wait_for_readers();
    return true;
  }
  void unlock() TTLSTORE_RELEASE() TTLSTORE_NO_LOCK_ANALYSIS { mutex_.unlock(); }

  void assert_held() const TTLSTORE_ASSERT_HELD() { assert(mutex_.is_locked()); }
  void assert_held_in_any_mode() const {
    [[maybe_unused]] const auto is_occupied = [](const ReaderSlot& slot) {
      return slot.is_occupied.load();
    };
    assert(mutex_.is_locked() || std::ranges::any_of(slots_, is_occupied));
  }
  [[nodiscard]] bool has_waiters() const { return mutex_.has_waiters(); }

 private:
  struct alignas(kCacheLineBytes) ReaderSlot {
    std::atomic<bool> is_occupied = false;
  };

  void wait_for_readers() const {
    for (std::uint32_t mask = used_slot_mask_; mask != 0; mask &= mask - 1) {
      const std::atomic<bool>& is_occupied = slots_[std::countr_zero(mask)].is_occupied;
      if (is_occupied) wait_for_reader(is_occupied);
    }
  }

  // A reader finishes quickly unless it is preempted, and then it may need this core.
  [[gnu::noinline]] static void wait_for_reader(const std::atomic<bool>& is_occupied) {
    while (!spin_until([&] { return !is_occupied; })) {
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
  }

  AdaptiveMutex mutex_;
  std::atomic<std::uint32_t> used_slot_mask_ = 0;
  std::array<ReaderSlot, kReaderSlotCount> slots_;
};

}  // namespace ttlstore
