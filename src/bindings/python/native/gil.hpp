// Releasing the GIL on every call would be slow beside a busy thread, which keeps it for 5 ms each
// time. So a call releases it only once it has to wait, or if it is known to be slow.
#pragma once

#include <nanobind/nanobind.h>

#include <ttlstore/options.hpp>

#include "base/blocking.hpp"
#include "base/scope_exit.hpp"

namespace ttlstore::python {

namespace nb = nanobind;

enum class Duration : std::uint8_t { brief, slow };

[[nodiscard]] inline Duration estimate_duration(std::uint64_t copied_bytes) {
  return copied_bytes < 256_KiB ? Duration::brief : Duration::slow;
}

// Within its scope, the thread may not hold the GIL.
class GilRelease final : BlockingListener {
 public:
  explicit GilRelease(Duration duration) : previous_(exchange_blocking_listener(this)) {
    if (duration == Duration::slow) on_blocking();
  }
  GilRelease(const GilRelease&) = delete;
  ~GilRelease() {
    exchange_blocking_listener(previous_);
    reacquire();
  }

  // Runs `callback` with the GIL.
  auto call_python(auto callback) {
    reacquire();
    exchange_blocking_listener(previous_);
    const ScopeExit resume([this] { exchange_blocking_listener(this); });
    return callback();
  }

 private:
  void on_blocking() noexcept override {
    if (saved_state_ == nullptr) saved_state_ = PyEval_SaveThread();
  }
  void reacquire() {
    if (saved_state_ != nullptr) PyEval_RestoreThread(std::exchange(saved_state_, nullptr));
  }

  BlockingListener* previous_;
  PyThreadState* saved_state_ = nullptr;
};

// `work` must not use Python objects.
auto run_native(Duration duration, auto work) {
  const GilRelease release(duration);
  return work();
}

}  // namespace ttlstore::python
