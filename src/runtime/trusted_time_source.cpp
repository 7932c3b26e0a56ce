#include "runtime/trusted_time_source.hpp"

#include <utility>

namespace ttlstore {

TrustedTimeSource::TrustedTimeSource(const Clock* clock, const ClockState& stored)
    : clock_(clock), trusted_(sample_clocks()), notified_jump_at_(stored.jump_detected_at) {
  const UnixMillis wall = trusted_.time;
  if (stored.trusted_time == 0) return;
  const bool is_jump_pending = stored.jump_detected_at != 0 &&
                               wall + kMaxClockStep >= stored.jump_detected_at &&
                               wall <= stored.jump_detected_at + kMaxDowntime;
  if (wall < kMinValidTime) {
    trusted_.time = std::max(wall, stored.trusted_time);
  } else if (is_jump_pending || wall > stored.trusted_time + kMaxDowntime) {
    unconfirmed_ = trusted_;
    jump_detected_at_ = is_jump_pending ? stored.jump_detected_at : wall;
    trusted_.time = stored.trusted_time;
  }
}

// A suspend between the two reads would make the next sample look like a forward jump.
TrustedTimeSource::ClockSample TrustedTimeSource::sample_clocks() const {
  const auto read_uptime = [this] {
    const std::chrono::milliseconds uptime =
        clock_ != nullptr ? clock_->since_boot() : read_boot_clock();
    return static_cast<UnixMillis>(std::max<std::int64_t>(uptime.count(), 0));
  };
  const ClockSample sample{read_clock(clock_), read_uptime()};
  const UnixMillis wall = read_clock(clock_);
  return wall <= sample.time + kMaxClockStep / 2 ? sample : ClockSample{wall, read_uptime()};
}

UnixMillis TrustedTimeSource::update_trusted_time() {
  const ClockSample now = sample_clocks();
  const UnixMillis expected = trusted_.extrapolate_to(now.uptime);
  if (now.time < kMinValidTime) {
    jump_detected_at_ = 0;
    return std::max(expected, now.time);
  }
  if (now.time > expected + kMaxClockStep) {
    const UnixMillis expected_after_jump = unconfirmed_.extrapolate_to(now.uptime);
    const bool is_same_jump = jump_detected_at_ != 0 &&
                              now.time <= expected_after_jump + kMaxClockStep &&
                              now.time + kMaxClockStep >= expected_after_jump;
    if (!is_same_jump) {
      unconfirmed_ = now;
      jump_detected_at_ = now.time;
    }
    if (now.time < jump_detected_at_ + kJumpConfirmationDelay) return expected;
  }
  jump_detected_at_ = 0;
  trusted_ = now;
  return now.time;
}

UnixMillis TrustedTimeSource::get_trusted_time() {
  ScopedLock lock(mutex_);
  const UnixMillis time = update_trusted_time();
  const bool has_changed = std::exchange(notified_jump_at_, jump_detected_at_) != jump_detected_at_;
  lock.unlock();
  if (has_changed && jump_listener_) jump_listener_();
  return time;
}

UnixMillis TrustedTimeSource::to_wall_time(UnixMillis time) {
  const UnixMillis wall = read_clock(clock_);
  if (wall >= kMinValidTime) return time;
  return wall + time - std::min(time, get_state().trusted_time);
}

ClockState TrustedTimeSource::get_state() {
  const ScopedLock lock(mutex_);
  return {update_trusted_time(), jump_detected_at_};
}

}  // namespace ttlstore
