// The clocks and the timer that <chrono> lacks.
#pragma once

#include <chrono>

#include "base/time.hpp"
#include "platform/file_descriptor.hpp"

namespace ttlstore {

// The system's wall clock, rounded down to a second. Several times cheaper than read_clock().
[[nodiscard]] UnixMillis read_coarse_clock() noexcept;

// For durations. With `coarse` it is several times cheaper, and advances in steps of up to 10 ms.
[[nodiscard]] std::chrono::nanoseconds read_monotonic_clock(bool coarse) noexcept;

// The time since boot, including the time for which the machine was suspended.
[[nodiscard]] std::chrono::milliseconds read_boot_clock() noexcept;

// A timer on the system clock. It also fires when that clock is set or the machine resumes.
class RealtimeTimer {
 public:
  RealtimeTimer();

  // May be called while another thread is in wait().
  void arm(UnixMillis deadline) const;
  void wait() const;

 private:
  FileDescriptor timer_;
};

}  // namespace ttlstore
