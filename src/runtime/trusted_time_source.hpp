#pragma once

#include <functional>

#include "base/mutex.hpp"
#include "base/time.hpp"
#include "platform/clock.hpp"

namespace ttlstore {

// The clock state that a store persists between opens.
struct ClockState {
  UnixMillis trusted_time = 0;      // 0 if unknown.
  UnixMillis jump_detected_at = 0;  // Wall-clock time, or 0 if no jump is unconfirmed.

  void serialize(auto& io) { io(trusted_time, jump_detected_at); }
  bool operator==(const ClockState&) const = default;
};

// The wall clock decides which keys are visible. Deletion is permanent, so after a forward jump it
// uses the last trusted time, advanced by the boot clock, until the new time has been stable for
// kJumpConfirmationDelay. Thread-safe.
class TrustedTimeSource {
 public:
  static constexpr UnixMillis kMinValidTime = 1'577'836'800'000;  // 2020.
  static constexpr UnixMillis kMaxClockStep = 60'000;
  static constexpr UnixMillis kMaxDowntime = UnixMillis{180} * 24 * 3'600'000;
  static constexpr UnixMillis kJumpConfirmationDelay = 600'000;

  // A null `clock` selects the system clock.
  TrustedTimeSource(const Clock* clock, const ClockState& stored);

  // `listener` is called, without `mutex_`, when a jump is detected or resolved. Set it before
  // other threads use this object.
  void set_jump_listener(std::move_only_function<void()> listener) {
    jump_listener_ = std::move(listener);
  }

  // The time that decides visibility and sets deadlines.
  [[nodiscard]] UnixMillis get_time() {
    const UnixMillis wall = read_clock(clock_);
    return wall >= kMinValidTime ? wall : get_trusted_time();
  }

  // Returns true only if get_time() is at least several seconds before `time`. Reads the coarse
  // clock, which is set together with the precise one and lags it by about a second.
  [[nodiscard]] bool is_certainly_before(UnixMillis time) const {
    constexpr UnixMillis kMargin = 10'000;
    if (clock_ != nullptr) return false;
    const UnixMillis coarse = read_coarse_clock();
    return coarse >= kMinValidTime && coarse + kMargin < time;
  }

  // The time that decides whether an expired key may be deleted.
  [[nodiscard]] UnixMillis get_trusted_time();

  // The wall-clock time at which get_time() will reach `time`, unless the clock is set first.
  [[nodiscard]] UnixMillis to_wall_time(UnixMillis time);

  // Never calls the listener.
  [[nodiscard]] ClockState get_state();

  // The trusted time at which the system booted. A process that opens the store after a jump takes
  // it from one that was running before.
  [[nodiscard]] std::int64_t get_trusted_boot_time() {
    const ScopedLock lock(mutex_);
    return static_cast<std::int64_t>(trusted_.time - trusted_.uptime);
  }

  void adopt_trusted_boot_time(std::int64_t boot_time) {
    const ScopedLock lock(mutex_);
    trusted_.time = std::min(trusted_.time, trusted_.uptime + static_cast<UnixMillis>(boot_time));
  }

  [[nodiscard]] UnixMillis get_time_since_boot() const { return sample_clocks().uptime; }

  [[nodiscard]] bool has_system_clock() const { return clock_ == nullptr; }
  [[nodiscard]] bool is_clock_unset() const { return read_clock(clock_) < kMinValidTime; }

 private:
  struct ClockSample {
    UnixMillis time;
    UnixMillis uptime;

    [[nodiscard]] UnixMillis extrapolate_to(UnixMillis later_uptime) const {
      return std::min<UnixMillis>(time + (std::max(later_uptime, uptime) - uptime), INT64_MAX);
    }
  };

  [[nodiscard]] ClockSample sample_clocks() const;
  UnixMillis update_trusted_time() TTLSTORE_REQUIRES(mutex_);

  const Clock* const clock_;
  std::move_only_function<void()> jump_listener_;
  Mutex mutex_;
  ClockSample trusted_ TTLSTORE_GUARDED_BY(mutex_);
  ClockSample unconfirmed_ TTLSTORE_GUARDED_BY(mutex_){};
  UnixMillis jump_detected_at_ TTLSTORE_GUARDED_BY(mutex_) = 0;
  UnixMillis notified_jump_at_ TTLSTORE_GUARDED_BY(mutex_);
};

}  // namespace ttlstore
