// Cancellable waits for changes that other processes make to a directory.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <thread>

#include "platform/directory.hpp"
#include "platform/file_descriptor.hpp"

namespace ttlstore {

inline constexpr std::chrono::milliseconds kNoTimeout = std::chrono::milliseconds::max();

// Cancels all current and future wait() calls. Cannot be reset.
class CancellationEvent {
 public:
  CancellationEvent();

  // Async-signal-safe.
  void cancel() noexcept;
  [[nodiscard]] bool is_cancelled() const { return is_cancelled_; }

  // Blocks until cancel() is called, `timeout` passes, a signal arrives or either descriptor is
  // readable. Returns whether `descriptor` is readable.
  bool wait(std::chrono::milliseconds timeout, NativeHandle descriptor = kInvalidHandle,
            NativeHandle other_descriptor = kInvalidHandle) const;

 private:
  FileDescriptor event_;
  std::atomic<bool> is_cancelled_ = false;
};

// While the system's limit on watches is reached, falls back to reporting an event periodically.
class DirectoryWatcher {
 public:
  enum class Events : std::uint8_t {
    deletions,
    changes,  // Deletions, renames, writes and File::touch(), but not mapped writes.
  };

  DirectoryWatcher(const Directory& directory, Events events);
  ~DirectoryWatcher();

  // Returns true if an event may have occurred since the previous call.
  bool wait(const CancellationEvent& cancellation, std::chrono::milliseconds timeout);

 private:
  class Subscription;

  bool try_subscribe();

  std::unique_ptr<Directory> directory_;
  std::unique_ptr<Subscription> subscription_;
  std::chrono::milliseconds poll_interval_;
  std::chrono::steady_clock::time_point next_poll_time_;
};

// Calls `on_deletion` on a background thread after files are deleted from `directory`, at most
// every 10 ms.
class FileDeletionWatcher {
 public:
  // `on_deletion` must not throw.
  FileDeletionWatcher(const Directory& directory, std::function<void()> on_deletion);
  ~FileDeletionWatcher();

 private:
  void run_loop(const std::function<void()>& on_deletion) const;

  std::unique_ptr<Directory> directory_;
  CancellationEvent stop_;
  std::thread thread_;
};

}  // namespace ttlstore
