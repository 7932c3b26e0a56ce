#pragma once

#include "base/mutex.hpp"
#include "base/scope_exit.hpp"
#include "ipc/coordinator.hpp"

namespace ttlstore::store {

// Excludes every other thread and process from writing tables and manifests. lock() may throw.
class TTLSTORE_CAPABILITY MaintenanceMutex {
 public:
  explicit MaintenanceMutex(ipc::Coordinator& coordinator) : coordinator_(coordinator) {}

  void lock() TTLSTORE_ACQUIRE() TTLSTORE_NO_LOCK_ANALYSIS {
    std::unique_lock lock(thread_mutex_);
    if (!is_closed_) {
      std::atomic<bool>& is_waiting =
          coordinator_.participant->get_slot().is_waiting_for_maintenance;
      coordinator_.participant->prepare_control_writes();
      is_waiting = true;
      const ScopeExit stop_waiting([&] { is_waiting = false; });
      process_lock_ = coordinator_.maintenance_lock.lock();
    }
    lock.release();
  }

  // Fails if another process has held it since this one did.
  [[nodiscard]] bool try_lock() TTLSTORE_TRY_ACQUIRE() TTLSTORE_NO_LOCK_ANALYSIS {
    if (!thread_mutex_.try_lock()) return false;
    if (!is_closed_) process_lock_ = coordinator_.maintenance_lock.try_lock();
    if (process_lock_) return true;
    thread_mutex_.unlock();
    return false;
  }

  void unlock() TTLSTORE_RELEASE() TTLSTORE_NO_LOCK_ANALYSIS {
    process_lock_.reset();
    thread_mutex_.unlock();
  }

  // Runs `last_step` once the holder is done. From then on this excludes only threads.
  void close(const auto& last_step) {
    const ScopedLock lock(thread_mutex_);
    is_closed_ = true;
    last_step();
  }

  void assert_held() TTLSTORE_ASSERT_HELD() { thread_mutex_.assert_held(); }

 private:
  ipc::Coordinator& coordinator_;
  Mutex thread_mutex_;
  ipc::ProcessLock::Guard process_lock_;
  bool is_closed_ = false;
};

}  // namespace ttlstore::store
