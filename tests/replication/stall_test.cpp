// A replica that reaches a quota or a full disk.
#include "replication/follower_fixture.hpp"

namespace ttlstore::test {
namespace {

using ::testing::HasSubstr;

TEST_F(ReplicaTest, StallsAtMaxDiskUntilItIsRaised) {
  Replica replica =
      open_synced_replica(target, {.max_disk = 4_MiB, .eviction = Eviction::allkeys_lru});
  fill_store(source, 600, 10_KiB);
  EXPECT_ERROR(catch_up(replica, dir), Errc::full, "max_disk");

  BackgroundFollower follower(replica, dir);
  ASSERT_TRUE(follower.wait_for_events("resuming stalled"));
  EXPECT_THAT(follower.get_last_reason(), HasSubstr("max_disk"));
  const Stats stalled = replica.store().stats();
  EXPECT_LE(stalled.used_disk, 4_MiB);
  EXPECT_EQ(stalled.evicted_keys, 0);
  EXPECT_GT(stalled.keys, 100);
  EXPECT_EQ(stalled.keys + stalled.lag_records, 600);
  expect_filled(replica.store(), stalled.keys, 10_KiB);

  replica.store().set_limits({.max_disk = 64_MiB});
  EXPECT_TRUE(follower.wait_for_events("resuming stalled caught_up"));
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));
}

TEST_F(ReplicaTest, StallsOnFullDiskUntilSpaceIsFreed) {
  Replica replica = open_synced_replica(target);
  replica_hooks->inject_error("allocate", "", ENOSPC);
  fill_store(source, 100, 10_KiB);
  BackgroundFollower follower(replica, dir);
  ASSERT_TRUE(follower.wait_for_events("resuming stalled"));
  EXPECT_THAT(follower.get_last_reason(), HasSubstr("No space"));
  replica_hooks->set({});
  EXPECT_TRUE(follower.wait_for_events("resuming stalled caught_up"));
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));
}

TEST_F(ReplicaTest, ResyncAboveQuotaStallsAndKeepsOldData) {
  source.set("old", "v");
  Replica replica = open_synced_replica(target, {.max_disk = 4_MiB});
  const StoreContents before = read_store_contents(target);
  load_replacement(source, 600, 10_KiB);
  EXPECT_ERROR(catch_up(replica, dir), Errc::full, "max_disk");
  EXPECT_EQ(read_store_contents(target), before);
  EXPECT_LE(replica.store().stats().used_disk, 4_MiB);

  BackgroundFollower follower(replica, dir);
  ASSERT_TRUE(follower.wait_for_events("seeding stalled"));
  replica.store().set_limits({.max_disk = 64_MiB});
  EXPECT_TRUE(follower.wait_for_events(std::string("seeding stalled ") + kResynced));
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));
}

TEST_F(ReplicaTest, StallEndsWhenSourceShrinks) {
  source.set("first", "v");
  Replica streaming = open_synced_replica(target, {.max_keys = 3});
  Replica resyncing = open_replica_at(sibling, {.max_keys = 3});
  fill_store(source, 5, 10);
  BackgroundFollower stream_follower(streaming, dir);
  BackgroundFollower resync_follower(resyncing, dir);
  ASSERT_TRUE(stream_follower.wait_for_events("resuming stalled") &&
              resync_follower.wait_for_events("seeding stalled"));
  source.erase_matching("key:*");
  EXPECT_TRUE(stream_follower.wait_for_events(std::string("resuming stalled ") + kResynced));
  EXPECT_TRUE(resync_follower.wait_for_events(std::string("seeding stalled ") + kResynced));
  for (const fs::path& path : {target, sibling})
    EXPECT_EQ(read_store_contents(path), read_store_contents(dir));
}

TEST_F(ReplicaTest, KeepsUpWithEvictingSourceUnderSameQuota) {
  source.set_limits({.max_disk = 4_MiB, .eviction = Eviction::allkeys_lru});
  Replica replica = open_synced_replica(target, {.max_disk = 4_MiB});
  for (std::uint64_t key = 0; key < 4000; ++key) {
    source.set(make_key(key), make_random_bytes(key, 2000));
    if (key % 20 == 19) catch_up(replica, dir);
  }
  EXPECT_GT(source.stats().evicted_keys, 2000);
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));
  std::ignore = open_synced_replica(sibling, {.max_disk = 4_MiB});
}

}  // namespace
}  // namespace ttlstore::test
