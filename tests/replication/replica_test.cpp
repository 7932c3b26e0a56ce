// Replicas that have not diverged: deadlines, reads, chains and promotion.
#include "replication/follower_fixture.hpp"

namespace ttlstore::test {
namespace {

TEST_F(ReplicaTest, FastClockHidesKeysWithoutRemovingThem) {
  replica_clock->advance(2000s);
  source.set("seeded", "v", 1min);
  // The public open() starts the active expiry thread, which must remove nothing.
  Replica replica = Replica::open(target, {.hz = 500, .clock = replica_clock});
  catch_up(replica, dir);
  source.set("logged", "v", 1min);
  catch_up(replica, dir);

  Store& copy = replica.store();
  EXPECT_EQ(copy.get("seeded"), std::nullopt);
  EXPECT_EQ(copy.get("logged"), std::nullopt);
  EXPECT_TRUE(scan_all(copy).empty());
  EXPECT_EQ(copy.remove_expired(), 0);
  copy.compact();
  copy.close();
  replica = Replica::open(target, {.clock = replica_clock});
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));

  source.persist("seeded");
  source.expire("logged", 1h);
  EXPECT_EQ(catch_up(replica, dir), kResumed);
  EXPECT_EQ(replica.store().get_with_deadline("seeded"), (Item{"v", std::nullopt}));
  EXPECT_EQ(replica.store().get_with_deadline("logged"), (Item{"v", kStartTime + 1h}));
}

TEST_F(ReplicaTest, SlowClockStillRemovesKeyOnDel) {
  replica_clock->advance(-2000s);
  source.set("k", "v", 1min);
  Replica replica = open_synced_replica(target);
  clock->advance(1min);
  catch_up(replica, dir);
  EXPECT_EQ(replica.store().ttl("k"), (Ttl{Ttl::State::expires, 2060s, kStartTime + 1min}));

  EXPECT_EQ(source.remove_expired(), 1);
  EXPECT_EQ(replica.store().get("k"), "v");
  catch_up(replica, dir);
  EXPECT_EQ(replica.store().get("k"), std::nullopt);
  EXPECT_EQ(replica.store().size(), 0);
}

TEST_F(ReplicaTest, RejectsLocalWritesThroughAnyHandle) {
  source.set("k", "1", 1h);
  const auto expect_writes_rejected = [&](Store& store) {
    EXPECT_ERROR(store.set("k", "2"), Errc::replica, "promote");
    EXPECT_ERROR(store.erase("k"), Errc::replica, "");
    EXPECT_ERROR(store.increment("k"), Errc::replica, "");
    EXPECT_ERROR(store.persist("k"), Errc::replica, "");
    EXPECT_ERROR(store.get_and_renew("k", 2h), Errc::replica, "");
    EXPECT_ERROR(store.erase_matching("*"), Errc::replica, "");
    EXPECT_ERROR(store.clear(), Errc::replica, "");
    EXPECT_ERROR(store.batch([](Batch& batch) { batch.set("k", "2"); }), Errc::replica, "");
    EXPECT_ERROR(load_replacement(store, 1, 1), Errc::replica, "");
    EXPECT_ERROR(load_replacement(store, 20, 100_KiB), Errc::replica, "");
    EXPECT_EQ(store.get("k"), "1");
    store.close();
  };
  expect_writes_rejected(open_synced_replica(target).store());
  Store plain = open_at(target);
  expect_writes_rejected(plain);

  Replica replica = open_replica_at(target);
  EXPECT_EQ(catch_up(replica, dir), kResumed);
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));
}

TEST_F(ReplicaTest, RespectsItsOwnMaxMemory) {
  Replica replica = open_synced_replica(target, {.max_memory = 1_MiB});
  fill_store(source, 10'000, 500);
  EXPECT_EQ(catch_up(replica, dir), kResumed);
  expect_filled(replica.store(), 10'000, 500);
  EXPECT_LE(replica.store().stats().used_memory, 1_MiB);
  EXPECT_GT(source.stats().used_memory, 4_MiB);
}

TEST_F(ReplicaTest, BatchesAreAtomicForReaders) {
  Replica replica = open_synced_replica(target);
  Store reader = open_at(target, {.read_only = true});
  const BackgroundFollower follower(replica, dir);
  const std::vector<std::string> keys{"a", "b", "c", "d"};
  for (int round = 0; round < 1000; ++round) {
    source.batch([&](Batch& batch) {
      for (const std::string& key : keys) batch.increment(key);
    });
    const auto values = (round % 2 == 0 ? reader : replica.store()).get_many(keys);
    ASSERT_THAT(values, ::testing::Each(values.front()));
  }
  ASSERT_TRUE(wait_until_caught_up(replica));
  EXPECT_EQ(reader.get("d"), "1000");
}

TEST_F(ReplicaTest, LoadPropagatesThroughChain) {
  source.set("old", "v");
  Replica middle = open_synced_replica(target);
  Replica last = open_replica_at(sibling);
  const auto expect_propagated = [&](const std::string& events) {
    EXPECT_EQ(catch_up(middle, dir), events);
    EXPECT_EQ(catch_up(last, target), events);
    EXPECT_EQ(read_store_contents(sibling), read_store_contents(dir));
  };
  EXPECT_EQ(catch_up(last, target), kResynced);

  Load loader(source);
  loader.add({"merged", "v", kStartTime + 1h});
  loader.commit();
  expect_propagated(kResumed);
  load_replacement(source, 20, 100);
  expect_propagated(kResumed);
  load_replacement(source, 20, 100_KiB);
  expect_propagated(kResynced);
  expect_filled(last.store(), 20, 100_KiB);
}

TEST_F(ReplicaTest, RunningChainSurvivesRestartsAndLargeLoad) {
  Replica middle = open_synced_replica(target);
  Replica last = open_synced_replica(sibling);
  BackgroundFollower first_follower(middle, dir);
  BackgroundFollower second_follower(last, target);
  ASSERT_TRUE(first_follower.wait_for_events(kResumed));
  ASSERT_TRUE(second_follower.wait_for_events(kResumed));
  for (int restart = 1; restart <= 3; ++restart) {
    source.close();
    source = open({.sync = Sync::no});
    fill_store(source, 200, restart);
    ASSERT_TRUE(wait_until_caught_up(last));
  }
  load_replacement(source, 20, 100_KiB);
  EXPECT_TRUE(first_follower.wait_for_events(std::string(kResumed) + " " + kResynced));
  EXPECT_TRUE(second_follower.wait_for_events(std::string(kResumed) + " " + kResynced));
  source.set("after", "v");
  ASSERT_TRUE(wait_until_caught_up(last));
  EXPECT_EQ(read_store_contents(sibling), read_store_contents(dir));
}

TEST_F(ReplicaTest, FollowThrowsWhenSourceIsDeleted) {
  source.set("k", "v");
  Replica replica = open_synced_replica(target);
  BackgroundFollower follower(replica, dir);
  ASSERT_TRUE(follower.wait_for_events(kResumed));
  source.close();
  fs::remove_all(dir);
  EXPECT_THROW(follower.wait_for_failure(), Error);
  EXPECT_EQ(replica.store().get("k"), "v");
}

TEST_F(ReplicaTest, PromotedReplicaExpiresKeysAndSiblingsResumeFromItsLog) {
  source.set("due", "v", 1min);
  Replica promoted = Replica::open(target, {.clock = replica_clock});
  catch_up(promoted, dir);
  Replica lagging = open_synced_replica(sibling);
  source.set("late", "v");
  catch_up(promoted, dir);
  source.close();

  EXPECT_TRUE(promoted.store().promote());
  EXPECT_FALSE(promoted.store().promote());
  promoted.store().set("new", "v");
  replica_clock->advance(1min);
  EXPECT_TRUE(wait_until([&] { return promoted.store().stats().expired_keys == 1; }));
  promoted.store().close();
  EXPECT_EQ(open_at(target).stats().role, Role::primary);

  Replica former_primary = open_replica_at(dir);
  for (Replica* follower : {&lagging, &former_primary}) {
    EXPECT_EQ(catch_up(*follower, target), kResumed);
    EXPECT_EQ(follower->store().stats().role, Role::replica);
  }
  EXPECT_EQ(read_store_contents(sibling), read_store_contents(target));
  EXPECT_EQ(read_store_contents(dir), read_store_contents(target));
}

}  // namespace
}  // namespace ttlstore::test
