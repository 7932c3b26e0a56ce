// The Python class Store, and its batches.
#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <thread>

#include "bindings/python/native/conversions.hpp"
#include "platform/fork.hpp"

namespace ttlstore::python {

// A store whose commands go to the calling thread's batch, if it has one. Thread-safe.
class Handle {
 public:
  explicit Handle(Store store) : store_(std::move(store)) {}
  Handle(const Handle&) = delete;
  ~Handle() {
    run_native(Duration::slow, [this] { const Store closing(std::move(store_)); });
  }

  [[nodiscard]] bool is_in_batch() const {
    return batch_thread_.load(std::memory_order_relaxed) == std::this_thread::get_id();
  }

  // Throws in a batch, where the call would deadlock.
  [[nodiscard]] Store& get_store();

  // Calls `command` with the Commands. It must not use Python objects.
  auto run_command(auto command, Duration duration = Duration::brief) {
    Commands& commands = is_in_batch() ? static_cast<Commands&>(*batch_) : store_;
    return run_native(duration, [&] { return command(commands); });
  }

  // The same for a call that only a Store has.
  auto run_on_store(auto call, Duration duration = Duration::slow) {
    Store& store = get_store();
    return run_native(duration, [&] { return std::invoke(call, store); });
  }

  // Calls `body` in a new batch, or in the thread's current one.
  nb::object run_batch(const nb::callable& body);

 private:
  friend class BatchContext;
  void run_batch_for(std::thread::id thread, const std::function<void()>& body);

  Store store_;
  std::atomic<std::thread::id> batch_thread_;
  Batch* batch_ = nullptr;  // Only for that thread.
};

// A batch as a context manager. Store::batch() takes a callback, so a helper thread waits inside it
// while the Python thread uses the Batch. A nested context joins the outer one.
class BatchContext {
 public:
  explicit BatchContext(Handle& handle) : handle_(handle) {}
  BatchContext(const BatchContext&) = delete;
  ~BatchContext();

  void begin();
  void end(bool commits);

 private:
  struct State {
    ForkDetector fork;
    std::promise<bool> commits;
    std::future<void> result;
  };

  Handle& handle_;
  std::unique_ptr<State> state_;  // Null unless this is an outermost context that has begun.
};

}  // namespace ttlstore::python
