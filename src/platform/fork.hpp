// Keeps a forked child from using its parent's threads, mappings and locks.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <tuple>

#include <ttlstore/error.hpp>

#include "base/mutex.hpp"
#include "platform/file_descriptor.hpp"

namespace ttlstore {

// Detects, without a system call, that the process is a child forked after construction.
class ForkDetector {
 public:
  ForkDetector();

  [[nodiscard]] bool is_in_child() const {
    return fork_depth_.load(std::memory_order_relaxed) != initial_depth_;
  }

  // Throws Errc::forked in a child.
  void check() const {
    if (is_in_child()) throw_forked();
  }

 private:
  friend class ParentOnlyDescriptor;
  static void install_handlers();
  [[noreturn]] static void throw_forked();

  static inline std::atomic<std::uint32_t> fork_depth_ = 0;
  std::uint32_t initial_depth_;
};

// Returns a process-wide mutex that a forked child finds unlocked.
[[nodiscard]] Mutex& get_fork_safe_mutex();

// Returns the state of a public handle, or throws if the handle is moved from or was inherited by
// fork(). `State` has a ForkDetector called `fork`.
template <class State>
State& get_checked_state(const std::unique_ptr<State>& state) {
  if (!state) throw Error(Errc::closed, "this handle has been moved from");
  state->fork.check();
  return *state;
}

// Leaks `state` in a child, which lacks its threads and mappings and must not modify its files.
template <class State>
void abandon_if_forked(std::unique_ptr<State>& state) {
  if (state && state->fork.is_in_child()) std::ignore = state.release();
}

// A descriptor that fork() closes in the child, which would otherwise hold its flock after the
// parent exits.
class ParentOnlyDescriptor {
 public:
  // fork() blocks from the call of `open` until the descriptor is registered.
  explicit ParentOnlyDescriptor(const std::function<NativeHandle()>& open);
  ParentOnlyDescriptor(const ParentOnlyDescriptor&) = delete;
  ~ParentOnlyDescriptor();

  [[nodiscard]] NativeHandle get() const { return descriptor_; }

 private:
  NativeHandle descriptor_ = kInvalidHandle;
};

// Makes fork() close `descriptor` in the child, which would otherwise keep a deleted file's blocks
// allocated. Unlike ParentOnlyDescriptor, it holds no lock while the file is opened or closed.
class CloseOnFork {
 public:
  explicit CloseOnFork(FileDescriptor& descriptor);
  CloseOnFork(const CloseOnFork&) = delete;
  ~CloseOnFork();

 private:
  FileDescriptor& descriptor_;
  ForkDetector fork_;
};

}  // namespace ttlstore
