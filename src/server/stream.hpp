// Commands whose reply is an unbounded stream, such as a replication request.
#pragma once

#include <cassert>
#include <condition_variable>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/mutex.hpp"

namespace ttlstore::server {

// The output side of such a connection: a bounded buffer between the producer's thread and the
// event loop. Further input from the client is discarded. Thread-safe.
class Stream {
 public:
  static constexpr std::size_t kBufferBytes = 512 << 10;

  // `on_data` is called on the producer's thread when take_output() has a new result.
  Stream(std::string peer, std::function<void()> on_data)
      : peer_address(std::move(peer)), on_data_(std::move(on_data)) {}

  // Queues `bytes`, blocking while about 1 MiB is unsent. Returns false once the stream is closed:
  // the client disconnected or exceeded `stall_timeout`, or the server is stopping.
  [[nodiscard]] bool write(std::string_view bytes) {
    ScopedLock lock(mutex_);
    while (!bytes.empty()) {
      while (!is_closed_ && output_.size() >= kBufferBytes) changed_.wait(lock);
      if (is_closed_) break;
      if (output_.empty()) on_data_();
      const std::string_view fragment = bytes.substr(0, kBufferBytes);
      output_ += fragment;
      bytes.remove_prefix(fragment.size());
    }
    return !is_closed_;
  }

  // Blocks until the client has sent data after its command. Returns false if the stream is closed.
  [[nodiscard]] bool wait_for_input() {
    ScopedLock lock(mutex_);
    while (!is_closed_ && !has_input_) changed_.wait(lock);
    return !is_closed_;
  }

  // Calls `callback` when the stream closes, or immediately if it is closed. `callback` must not
  // call the stream. Once this returns, the previous callback is not running and never runs again.
  void set_close_callback(std::function<void()> callback) {
    const ScopedLock lock(mutex_);
    on_close_ = std::move(callback);
    if (is_closed_ && on_close_) on_close_();
  }

  const std::string peer_address;  // Such as "127.0.0.1:50312".

  // The remaining functions are for Connection.

  // Called when the producer has returned.
  void finish() {
    const ScopedLock lock(mutex_);
    is_finished_ = true;
    on_data_();
  }

  // Moves the buffered output into `bytes`, which must be empty. Returns false after finish().
  [[nodiscard]] bool take_output(std::string& bytes) {
    assert(bytes.empty());
    const ScopedLock lock(mutex_);
    bytes.swap(output_);
    changed_.notify_all();
    return !is_finished_;
  }

  void notify_input() {
    const ScopedLock lock(mutex_);
    has_input_ = true;
    changed_.notify_all();
  }

  // Called when the client has disconnected.
  void close() {
    const ScopedLock lock(mutex_);
    is_closed_ = true;
    changed_.notify_all();
    if (on_close_) on_close_();
  }

 private:
  const std::function<void()> on_data_;

  Mutex mutex_;
  std::condition_variable changed_;
  std::string output_ TTLSTORE_GUARDED_BY(mutex_);
  bool has_input_ TTLSTORE_GUARDED_BY(mutex_) = false;
  bool is_finished_ TTLSTORE_GUARDED_BY(mutex_) = false;
  bool is_closed_ TTLSTORE_GUARDED_BY(mutex_) = false;
  std::function<void()> on_close_ TTLSTORE_GUARDED_BY(mutex_);
};

// Requires an authenticated client that is neither in a transaction nor subscribed.
struct StreamCommand {
  std::string name;  // In lower case.

  // Runs on a dedicated thread; its output follows all earlier replies. When it returns, the
  // remaining output is sent and the connection closes. An exception is sent as a RESP error.
  std::function<void(const std::vector<std::string>& arguments, Stream&)> produce;
};

}  // namespace ttlstore::server
