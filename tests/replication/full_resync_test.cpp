// When a replica runs a full resync, and which data it keeps meanwhile.
#include <sstream>

#include "replication/follower_fixture.hpp"

namespace ttlstore::test {
namespace {

TEST_F(ReplicaTest, NewReplicaResyncsOnceAndThenResumes) {
  fill_store(source, 500, 100, 1h);
  source.checkpoint();
  fill_store(source, 100, 50);
  open_synced_replica(target).store().close();
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));

  source.close();
  source = open();
  source.erase_matching("*7");
  Replica replica = open_replica_at(target);
  EXPECT_EQ(catch_up(replica, dir), kResumed);
  EXPECT_EQ(catch_up(replica, dir), kResumed);
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));
}

TEST_F(ReplicaTest, LogRetentionDeterminesResumeOrResync) {
  Replica replica = open_synced_replica(target);
  const auto write_and_catch_up = [&](const Limits& limits) {
    source.set_limits(limits);
    for (int round = 0; round < 10; ++round) {
      fill_store(source, 300, 1_KiB);
      source.checkpoint();
    }
    std::string events = catch_up(replica, dir);
    EXPECT_EQ(read_store_contents(target), read_store_contents(dir));
    return events;
  };
  EXPECT_EQ(write_and_catch_up({.log_retention = 16_MiB}), kResumed);
  EXPECT_EQ(write_and_catch_up({.log_retention = 0}), kResynced);
  EXPECT_EQ(write_and_catch_up({.max_disk = 4_MiB, .log_retention = 16_MiB}), kResynced);
  EXPECT_LE(source.stats().used_disk, 4_MiB);
}

TEST_F(ReplicaTest, ReportsProgressUpToTotal) {
  std::vector<std::pair<std::uint64_t, std::uint64_t>> reports;
  const FollowOptions options{
      .on_progress = [&](auto done, auto total) { reports.emplace_back(done, total); }};
  fill_store(source, 3000, 10);
  Replica replica = open_replica_at(target);
  catch_up(replica, dir, options);
  EXPECT_THAT(reports, ::testing::Contains(std::pair(3000UL, 3000UL)));

  reports.clear();
  fill_store(source, 2000, 1_KiB);
  catch_up(replica, dir, options);
  ASSERT_GT(reports.size(), 1);
  EXPECT_TRUE(std::ranges::is_sorted(reports));
  EXPECT_EQ(reports.back(), std::pair(2000UL, 2000UL));
}

TEST_F(ReplicaTest, ResyncKeepsExpiredKeyThatSourceHasNotRemoved) {
  source.set("k", "v", TimePoint(kStartTime + 1s));
  clock->advance(1h);
  replica_clock->advance(1h);
  Replica replica = open_synced_replica(target);
  clock->set(kStartTime);
  EXPECT_TRUE(source.persist("k"));
  catch_up(replica, dir);
  EXPECT_EQ(replica.store().get("k"), "v");
}

TEST_F(ReplicaTest, OldDataStaysReadableUntilResyncCompletes) {
  source.set("old", "v");
  Replica replica = open_synced_replica(target);
  Store reader = open_at(target, {.read_only = true});
  const StoreContents before = read_store_contents(target);
  source.clear();
  fill_store(source, 3000, 100);
  trim_log(source);

  int check_count = 0;
  const auto check_old_data = [&](std::uint64_t done, std::uint64_t total) {
    if (total != 3000 || done == total) return;
    ++check_count;
    EXPECT_EQ(replica.store().get("old"), "v");
    EXPECT_EQ(reader.get("old"), "v");
    EXPECT_EQ(read_store_contents(target), before);
  };
  EXPECT_EQ(catch_up(replica, dir, {.on_progress = check_old_data}), kResynced);
  EXPECT_GT(check_count, 0);
  for (Store* store : {&replica.store(), &reader}) {
    EXPECT_EQ(store->get("old"), std::nullopt);
    expect_filled(*store, 3000, 100);
  }
}

TEST_F(ReplicaTest, StoppedOrFailedResyncKeepsOldData) {
  source.set("old", "v");
  Replica replica = open_synced_replica(target);
  const StoreContents before = read_store_contents(target);
  fill_store(source, 3000, 100);
  trim_log(source);

  replica_hooks->inject_error("link", ".mdb", ENOSPC);
  EXPECT_ERROR(catch_up(replica, dir), std::make_error_code(std::errc::no_space_on_device), "");
  replica_hooks->set({});
  EXPECT_EQ(read_store_contents(target), before);

  EXPECT_EQ(catch_up(replica, dir, {.on_event = [&](auto&) { replica.stop(); }}), "seeding");
  replica.follow(dir);  // Returns immediately, because stop() is permanent.
  EXPECT_EQ(read_store_contents(target), before);
}

TEST_F(ReplicaTest, ResyncPinsLogAfterSnapshotPosition) {
  source.set_limits({.log_retention = 0});
  fill_store(source, 3000, 100);
  Replica replica = open_replica_at(target);
  int trim_count = 0;
  const auto write_and_trim = [&](std::uint64_t, std::uint64_t total) {
    if (total != 3000 || ++trim_count > 3) return;
    source.checkpoint();
    fill_store(source, 1000, 1_KiB);
  };
  EXPECT_EQ(catch_up(replica, dir, {.on_progress = write_and_trim}), kResynced);
  EXPECT_ERROR(Feed::open(dir, 3001), Errc::log_trimmed, "");
  EXPECT_EQ(catch_up(replica, dir), kResumed);
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));
}

TEST_F(ReplicaTest, ThrowsIfLogIsTrimmedRightAfterResync) {
  Replica replica = open_replica_at(target);
  int resync_count = 0;
  const auto trim_after_resync = [&](const FollowEvent& event) {
    if (event.kind != FollowEvent::Kind::seeded) return;
    if (++resync_count > 1) replica.stop();
    fill_store(source, 100, 10_KiB);
    trim_log(source);
  };
  EXPECT_ERROR(replica.follow(dir, {.on_event = trim_after_resync}), Errc::log_trimmed,
               "log_retention");
  EXPECT_EQ(resync_count, 1);
  EXPECT_EQ(catch_up(replica, dir), kResynced);
}

TEST_F(ReplicaTest, ResyncsFromStreamOnlyIfItIsValid) {
  fill_store(source, 200, 100, 1h);
  Replica replica = open_replica_at(target);
  resync_from(replica, dump_for_replica(dir));
  const StoreContents before = read_store_contents(target);
  EXPECT_EQ(before, read_store_contents(dir));
  EXPECT_EQ(replica.store().stats().role, Role::replica);

  fill_store(source, 300, 50);
  const std::string stream = dump_for_replica(dir);
  for (const std::size_t offset : {std::size_t{0}, stream.size() / 2, stream.size() - 1}) {
    std::string corrupt = stream;
    corrupt[offset] = static_cast<char>(~corrupt[offset]);
    EXPECT_ERROR(resync_from(replica, corrupt), Errc::bad_input, "");
    EXPECT_ERROR(resync_from(replica, stream.substr(0, offset)), Errc::bad_input, "");
  }
  std::ostringstream backup;
  dump(source, backup);
  EXPECT_ERROR(resync_from(replica, backup.str()), Errc::bad_input, "for_replica");
  EXPECT_EQ(read_store_contents(target), before);

  resync_from(replica, stream);
  source.set("later", "v");
  EXPECT_EQ(catch_up(replica, dir), kResumed);
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));
}

TEST_F(ReplicaTest, ResyncsPastCorruptionInRetainedLog) {
  source.set("first", "v");
  Replica replica = open_synced_replica(target);
  fill_store(source, 300, 1000);
  source.checkpoint();
  source.set("last", "v");
  source.checkpoint();
  flip_byte(find_files(".log").front(), 30'000);
  EXPECT_EQ(catch_up(replica, dir), std::string("resuming ") + kResynced);
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));
}

TEST_F(ReplicaTest, ResyncsAfterLosingKeysInRepair) {
  fill_store(source, 200, 100);
  open_synced_replica(target).store().close();
  for (const fs::path& file : fs::directory_iterator(target)) {
    if (file.extension() == ".mdb" && fs::remove(file)) break;
  }
  ASSERT_LT(repair(target).kept_keys, 200);
  Replica replica = open_replica_at(target);
  EXPECT_EQ(catch_up(replica, dir), kResynced);
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));
}

}  // namespace
}  // namespace ttlstore::test
