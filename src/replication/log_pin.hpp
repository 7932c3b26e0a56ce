#pragma once

#include <exception>

#include "base/mutex.hpp"
#include "platform/directory_watcher.hpp"
#include "replication/log_tailer.hpp"

namespace ttlstore::replication {

// Keeps the segments after a tailer's position mapped while a snapshot is read, regardless of
// log_retention. No other code may use the tailer during the lifetime of this object.
class LogPin {
 public:
  LogPin(LogTailer& tailer, const Directory& source)
      : tailer_(tailer), watcher_(source, [this] { extend(); }) {}

  // With a small log_retention, the writer's first deletion can remove a segment that is not pinned
  // yet. Call this at each step of the work; the watcher covers long waits between steps.
  void extend() {
    const ScopedLock lock(mutex_);
    try {
      tailer_.pin_segments();
    } catch (const std::exception&) {
      // The tailer reports the error if it reaches a missing segment.
    }
  }

 private:
  Mutex mutex_;
  LogTailer& tailer_ TTLSTORE_GUARDED_BY(mutex_);
  const FileDeletionWatcher watcher_;
};

}  // namespace ttlstore::replication
