#include <unistd.h>

#include <csignal>

#include "replication/follower_fixture.hpp"

namespace ttlstore::test {
namespace {

class ReplicaLagTest : public ReplicationTest {
 protected:
  std::chrono::milliseconds read_lag() {
    return Store::open(target, {.read_only = true, .clock = replica_clock}).stats().lag;
  }

  void follow_until_killed() {
    const auto kill_when_caught_up = [](const FollowEvent& event) {
      if (event.kind == FollowEvent::Kind::caught_up) ::kill(::getpid(), SIGKILL);
    };
    open_replica_at(target).follow(dir, {.on_event = kill_when_caught_up});
  }
};

TEST_F(ReplicaLagTest, IsZeroWhileIdleAndGrowsAfterFollowerStops) {
  Store source = open();
  source.set("k", "v");
  Replica replica = open_replica_at(target);
  {
    BackgroundFollower follower(replica, dir);
    ASSERT_TRUE(follower.wait_for_events(kResynced));
    replica_clock->advance(1h);
    EXPECT_EQ(read_lag(), 0s);
    EXPECT_EQ(replica.store().stats().lag, 0s);
  }
  replica_clock->advance(5s);
  EXPECT_EQ(read_lag(), 5s);
  EXPECT_EQ(replica.store().stats().lag, 5s);
  replica.store().promote();
  EXPECT_EQ(read_lag(), 0s);
}

TEST_F(ReplicaLagTest, GrowsAfterFollowerCrashEvenIfReplicaIsReopened) {
  open().set("k", "v");
  EXPECT_EXIT(follow_until_killed(), ::testing::KilledBySignal(SIGKILL), "");
  replica_clock->advance(3s);
  EXPECT_EQ(read_lag(), 3s);
  const Replica replica = open_replica_at(target);
  replica_clock->advance(4s);
  EXPECT_EQ(read_lag(), 7s);
}

TEST_F(ReplicaLagTest, GrowsBeforeFirstContact) {
  const Replica replica = open_replica_at(target);
  replica_clock->advance(2s);
  EXPECT_EQ(read_lag(), 2s);
}

}  // namespace
}  // namespace ttlstore::test
