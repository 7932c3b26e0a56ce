#include "platform/clock.hpp"

#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>

#include "base/error.hpp"

namespace ttlstore {

UnixMillis read_coarse_clock() noexcept {
  timespec time{};
  ::clock_gettime(CLOCK_REALTIME_COARSE, &time);
  return std::max<std::int64_t>(time.tv_sec, 0) * 1000;
}

std::chrono::nanoseconds read_monotonic_clock(bool coarse) noexcept {
  timespec time{};
  ::clock_gettime(coarse ? CLOCK_MONOTONIC_COARSE : CLOCK_MONOTONIC, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

std::chrono::milliseconds read_boot_clock() noexcept {
  timespec time{};
  ::clock_gettime(CLOCK_BOOTTIME, &time);
  return std::chrono::milliseconds(time.tv_sec * 1000 + time.tv_nsec / 1'000'000);
}

RealtimeTimer::RealtimeTimer() : timer_(::timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC)) {
  if (!timer_.is_valid()) throw make_system_error(errno, "create a timer");
}

void RealtimeTimer::arm(UnixMillis deadline) const {
  // Adds 1 ns, because a time of zero would disarm the timer.
  const itimerspec time{
      {},
      {static_cast<time_t>(deadline / 1000), static_cast<long>(deadline % 1000 * 1'000'000 + 1)}};
  ::timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &time, nullptr);
}

void RealtimeTimer::wait() const {
  std::uint64_t tick_count = 0;
  while (::read(timer_.get(), &tick_count, sizeof tick_count) < 0 && errno == EINTR) continue;
}

}  // namespace ttlstore
