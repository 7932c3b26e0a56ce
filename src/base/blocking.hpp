// Lets a caller that holds a lock of its own, such as Python's GIL, release it only if a call has
// to wait. The library calls notify_blocking() before it waits for a thread, a process or the disk.
#pragma once

namespace ttlstore {

class BlockingListener {
 public:
  // May be called many times in one call, with or without the store's locks. Must not block.
  virtual void on_blocking() noexcept = 0;

 protected:
  ~BlockingListener() = default;
};

// Sets the calling thread's listener, which may be null, and returns the previous one.
BlockingListener* exchange_blocking_listener(BlockingListener* listener) noexcept;

void notify_blocking() noexcept;

}  // namespace ttlstore
