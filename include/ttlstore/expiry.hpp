#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <ratio>
#include <type_traits>

namespace ttlstore {

// Absolute Unix milliseconds. A key is visible before its deadline and expired from then on.
using TimePoint = std::chrono::sys_time<std::chrono::milliseconds>;

// A replacement for the system clock, mostly for tests. It is read from several threads, some of
// which hold the store's locks.
class Clock {
 public:
  virtual ~Clock() = default;
  [[nodiscard]] virtual TimePoint now() const noexcept = 0;

  // A monotonic clock that includes suspended time. If now() jumps ahead of it, the store sets
  // Stats::time_in_doubt. The default follows now(), so that every jump is accepted.
  [[nodiscard]] virtual std::chrono::milliseconds since_boot() const noexcept {
    return now().time_since_epoch();
  }
};

// When a key expires: after a duration, at a system-clock time, `never`, or `keep`. Times round up
// to the millisecond. A zero duration or a past time erases the key. A call that receives a time
// that overflows throws.
class Expiry {
 public:
  enum class Kind : std::uint8_t { never, keep, after, at };

  template <class Rep, class Period>
  constexpr Expiry(std::chrono::duration<Rep, Period> ttl)
      : kind_(Kind::after), milliseconds_(round_up(ttl)) {}

  template <class Duration>
  constexpr Expiry(std::chrono::sys_time<Duration> deadline)
      : kind_(Kind::at), milliseconds_(round_up(deadline.time_since_epoch())) {}

  constexpr explicit Expiry(Kind kind) : kind_(kind) {}

  [[nodiscard]] constexpr Kind kind() const { return kind_; }

  // Never negative, and empty if the time does not fit in 64 bits.
  [[nodiscard]] constexpr std::optional<std::int64_t> milliseconds() const { return milliseconds_; }

 private:
  // std::chrono::ceil would wrap around silently.
  template <class Rep, class Period>
  static constexpr std::optional<std::int64_t> round_up(std::chrono::duration<Rep, Period> time) {
    using Scale = std::ratio_divide<Period, std::milli>;
    if (time.count() <= 0) return 0;
    if constexpr (std::is_floating_point_v<Rep>) {
      const Rep exact = time.count() * Scale::num / Scale::den;
      if (!(exact < 0x1p63)) return std::nullopt;  // Also true of NaN.
      const auto integral = static_cast<std::int64_t>(exact);
      return static_cast<Rep>(integral) < exact ? integral + 1 : integral;
    } else {
      const auto ticks = static_cast<std::uint64_t>(time.count());
      const std::uint64_t remainder =
          (ticks % Scale::den * Scale::num + Scale::den - 1) / Scale::den;
      if (ticks / Scale::den > (INT64_MAX - remainder) / Scale::num) return std::nullopt;
      return static_cast<std::int64_t>(ticks / Scale::den * Scale::num + remainder);
    }
  }

  Kind kind_;
  std::optional<std::int64_t> milliseconds_ = 0;
};

inline constexpr Expiry never{Expiry::Kind::never};  // No deadline.
inline constexpr Expiry keep{Expiry::Kind::keep};    // Keeps the current deadline, if any.

// Returns `ttl` reduced by a random amount of up to `fraction` of it, so that keys set together do
// not expire together. Throws unless `ttl` is a duration and `fraction` is in [0, 1).
[[nodiscard]] Expiry jittered(Expiry ttl, double fraction = 0.1);

// A key's remaining time to live.
struct Ttl {
  enum class State : std::uint8_t { absent, no_deadline, expires };

  State state = State::absent;
  std::chrono::milliseconds left{};  // Positive when the key expires, otherwise zero.
  TimePoint deadline{};              // Meaningful when the key expires.

  bool operator==(const Ttl&) const = default;
};

}  // namespace ttlstore
