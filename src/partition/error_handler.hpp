#pragma once

#include <array>
#include <atomic>
#include <cstdio>
#include <exception>
#include <functional>
#include <string>

#include "base/error.hpp"
#include "base/mutex.hpp"

namespace ttlstore::store {

// Tracks whether the store is closed or its memory is stale, and the last background error.
// Thread-safe.
class ErrorHandler {
 public:
  // Throws if the store is closed, or its memory is stale.
  void check_usable() const {
    check_open();
    check_not_stale();
  }

  void check_open() const {
    if (closed_.load(std::memory_order_relaxed)) throw_closed();
  }

  void check_not_stale() const {
    if (is_stale()) throw_stale();
  }

  // Stale memory is inconsistent with the log. It serves no read or checkpoint, and the next
  // operation rebuilds it from the files.
  [[nodiscard]] bool is_stale() const { return stale_.load(std::memory_order_relaxed); }
  void mark_stale() noexcept { stale_ = true; }

  // Runs `change`, which cannot be rolled back. If it throws, memory is marked stale.
  void change_memory(auto change) {
    check_not_stale();
    try {
      change();
    } catch (...) {
      mark_stale();
      throw;
    }
  }

  // Runs `rebuild`, which replaces all of the stale memory. The caller holds every partition's
  // lock.
  void rebuild_memory(auto rebuild) {
    stale_ = false;
    change_memory(rebuild);
  }

  // Returns false if the store was already closed.
  bool mark_closed() { return !closed_.exchange(true); }
  [[nodiscard]] bool is_closed() const { return closed_; }

  // Runs `work`. If it throws, records the exception as the background error and returns false.
  bool run_catching(const auto& work) noexcept {
    try {
      work();
      return true;
    } catch (const CorruptionError& error) {
      record_error(error.what());
      notify_corruption();
    } catch (const std::bad_alloc&) {
      record_error(make_out_of_memory_error().what());
    } catch (const std::exception& error) {
      record_error(error.what());
    } catch (...) {
      record_error("unknown exception");
    }
    return false;
  }

  void notify_corruption() noexcept {
    if (on_corruption) run_catching(on_corruption);
  }

  std::function<void()> on_corruption;  // Set before other threads start.

  [[nodiscard]] std::string get_background_error() const {
    const ScopedLock lock(mutex_);
    return background_error_.data();
  }

 private:
  // Out of line, so that the checks on every operation are inlined.
  [[noreturn, gnu::noinline]] static void throw_closed() {
    throw Error(Errc::closed, "the store is closed");
  }
  [[noreturn, gnu::noinline]] static void throw_stale() { throw make_out_of_memory_error(); }

  void record_error(const char* message) noexcept {
    const ScopedLock lock(mutex_);
    // The buffer is preallocated, because the error may be an allocation failure.
    std::snprintf(background_error_.data(), background_error_.size(), "%s", message);
  }

  std::atomic<bool> closed_ = false;
  std::atomic<bool> stale_ = false;
  mutable Mutex mutex_;
  std::array<char, 1024> background_error_ TTLSTORE_GUARDED_BY(mutex_){};
};

}  // namespace ttlstore::store
