#pragma once

#include "platform/directory.hpp"
#include "platform/fork.hpp"

namespace ttlstore {

// Numbered shared locks on a directory that show other processes that their owner is running,
// without a heartbeat or a write. The kernel releases them when the process ends. They block no
// other lock, including flock.
class LivenessLocks {
 public:
  // If `directory` cannot be opened, throws if `is_required`. Otherwise every later call fails.
  explicit LivenessLocks(const Directory& directory, bool is_required = false);
  ~LivenessLocks();

  // Returns false if the system cannot provide the lock.
  bool acquire(std::uint64_t number);
  void release(std::uint64_t number);

  // Whether another object, in any process, holds the lock. Nullopt if that is unknown.
  [[nodiscard]] std::optional<bool> is_held_elsewhere(std::uint64_t number) const;

 private:
  ParentOnlyDescriptor descriptor_;
};

// Shows that a replica is connected to its source.
class ConnectionLock {
 public:
  // If the lock cannot be acquired, is_held() stays false.
  explicit ConnectionLock(const Directory& directory) : locks_(directory) { locks_.acquire(0); }

  [[nodiscard]] static bool is_held(const Directory& directory) {
    return LivenessLocks(directory).is_held_elsewhere(0).value_or(false);
  }

 private:
  LivenessLocks locks_;
};

}  // namespace ttlstore
