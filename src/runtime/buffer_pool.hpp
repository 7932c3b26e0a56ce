#pragma once

#include <string>
#include <vector>

#include "base/mutex.hpp"

namespace ttlstore {

// Buffers that one thread allocates for others. With many threads, glibc gives each new one the
// next of its arenas, and an arena keeps what a thread has freed. So short-lived threads that
// allocated their own buffers would in time leave a copy of them in every arena. Thread-safe.
class BufferPool {
 public:
  void add_buffers(std::size_t count, std::size_t capacity) {
    const ScopedLock lock(mutex_);
    for (; count > 0; --count) buffers_.emplace_back().reserve(capacity);
  }

  // Returns an empty string if no buffer is free.
  [[nodiscard]] std::string take_buffer() {
    const ScopedLock lock(mutex_);
    if (buffers_.empty()) return {};
    std::string buffer = std::move(buffers_.back());
    buffers_.pop_back();
    return buffer;
  }

  // Frees a buffer that has grown above 2 MiB.
  void return_buffer(std::string buffer) {
    if (buffer.capacity() > std::size_t{2} << 20) return;
    const ScopedLock lock(mutex_);
    buffers_.push_back(std::move(buffer));
  }

 private:
  Mutex mutex_;
  std::vector<std::string> buffers_ TTLSTORE_GUARDED_BY(mutex_);
};

}  // namespace ttlstore
