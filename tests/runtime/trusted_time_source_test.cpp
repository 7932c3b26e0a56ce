#include "runtime/trusted_time_source.hpp"

#include <utility>

#include "support/fixture.hpp"

namespace ttlstore::test {
namespace {

// Both of its times advance by `suspend_time` just before the next read of since_boot().
class SuspendingClock final : public Clock {
 public:
  [[nodiscard]] TimePoint now() const noexcept override { return kStartTime + uptime_; }
  [[nodiscard]] std::chrono::milliseconds since_boot() const noexcept override {
    return uptime_ += std::exchange(suspend_time, {});
  }

  mutable std::chrono::milliseconds suspend_time{};

 private:
  mutable std::chrono::milliseconds uptime_{};
};

TEST(TrustedTimeSourceTest, SuspendBetweenClockReadsIsNoJump) {
  const SuspendingClock clock;
  TrustedTimeSource time(&clock, {});
  clock.suspend_time = 1h;
  std::ignore = time.get_trusted_time();
  EXPECT_EQ(time.get_trusted_time(), (kStartTime + 1h).time_since_epoch().count());
}

}  // namespace
}  // namespace ttlstore::test
