#include "base/blocking.hpp"

#include <utility>

#include "base/mutex.hpp"

namespace ttlstore {
namespace {

thread_local BlockingListener* blocking_listener = nullptr;

}  // namespace

BlockingListener* exchange_blocking_listener(BlockingListener* listener) noexcept {
  return std::exchange(blocking_listener, listener);
}

void notify_blocking() noexcept {
  if (blocking_listener != nullptr) blocking_listener->on_blocking();
}

[[gnu::noinline]] void Mutex::lock() TTLSTORE_NO_LOCK_ANALYSIS {
  if (std::mutex::try_lock()) return;
  notify_blocking();
  std::mutex::lock();
}

}  // namespace ttlstore
