#include "checkpoint/write_throttle.hpp"

#include "support/fixture.hpp"

namespace ttlstore::test {
namespace {

// Raises the backlog in `step_count` steps, and returns the pauses' total in milliseconds.
std::int64_t count_pauses(store::WriteThrottle& throttle, double first_backlog, double last_backlog,
                          int step_count = 100'000) {
  std::int64_t pause_count = 0;
  for (int step = 0; step <= step_count; ++step) {
    throttle.record_backlog(first_backlog + (last_backlog - first_backlog) * step / step_count,
                            100'000 / step_count);
    pause_count += throttle.get_due_pause().count();
    throttle.finish_pause();
  }
  return pause_count;
}

TEST(WriteThrottleTest, PausesOnlyAboveHalfBacklogAndAfterFirstCheckpoint) {
  store::WriteThrottle throttle;
  EXPECT_EQ(count_pauses(throttle, -1, 0.99), 0);
  throttle.record_checkpoint(100ms);
  EXPECT_EQ(count_pauses(throttle, -1, 0.49), 0);
  EXPECT_GT(count_pauses(throttle, 0.49, 0.6), 0);
}

TEST(WriteThrottleTest, PausesForSixteenCheckpointsBeforeStall) {
  for (const auto duration : {5ms, 100ms}) {
    store::WriteThrottle throttle;
    throttle.record_checkpoint(duration);
    const auto paused_time = count_pauses(throttle, 0.5, 0.995) * store::WriteThrottle::kPause;
    EXPECT_GT(paused_time, 16 * duration);
    EXPECT_LT(paused_time, 20 * duration);
  }
}

TEST(WriteThrottleTest, BatchesPauseAsLongInTotalAsSingleWrites) {
  store::WriteThrottle throttle;
  throttle.record_checkpoint(100ms);
  const auto expected_count = static_cast<double>(count_pauses(throttle, 0.5, 0.9));
  throttle.record_checkpoint(100ms);
  EXPECT_NEAR(static_cast<double>(count_pauses(throttle, 0.5, 0.9, 50)), expected_count,
              expected_count / 10);
}

TEST(WriteThrottleTest, SingleChangePausesOnceAfterLargeStep) {
  store::WriteThrottle throttle;
  throttle.record_checkpoint(100ms);
  for (const double backlog : {0.51, 0.9}) {
    throttle.record_backlog(backlog, 1);
    EXPECT_EQ(throttle.get_due_pause(), store::WriteThrottle::kPause);
    throttle.finish_pause();
  }
}

TEST(WriteThrottleTest, CheckpointRestartsPausesForRemainingBacklog) {
  store::WriteThrottle throttle;
  throttle.record_checkpoint(100ms);
  ASSERT_GT(count_pauses(throttle, 0.5, 0.9), 0);
  EXPECT_EQ(count_pauses(throttle, 0.5, 0.8), 0);
  throttle.record_checkpoint(100ms);
  EXPECT_GT(count_pauses(throttle, 0.5, 0.8), 0);
}

}  // namespace
}  // namespace ttlstore::test
