// Feeds and replicas of a store with blobs.
#include "blob/blob_fixture.hpp"

namespace ttlstore::test {
namespace {

using BlobReplicationTest = BlobTest;

TEST_F(BlobReplicationTest, PositionIgnoresLocationAndRelocation) {
  Store source = open_blobs();
  Replica replica = open_synced_replica(target);
  for (std::uint64_t key = 0; key < 20; ++key)
    source.set(make_key(key), make_blob_value(key, 20_KiB));
  stream_value(source, "stream", make_blob_value(1, 600_KiB));
  source.erase(make_key(0));
  source.expire(make_key(19), 1h);
  Feed feed = Feed::open(dir);
  while (feed.next()) continue;
  EXPECT_EQ(catch_up(replica, dir), kResumed);

  const Position position = replica.position();
  source.compact();
  EXPECT_FALSE(feed.next());
  EXPECT_EQ(read_store_contents(dir).position, position);
  source.erase(make_key(18));
  EXPECT_EQ(catch_up(replica, dir), kResumed);
  replica.store().compact();
  source.set("last", make_blob_value(0, 20_KiB));
  EXPECT_EQ(catch_up(replica, dir), kResumed);
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));
  EXPECT_THAT(check(target).damage, ::testing::IsEmpty());
}

TEST_F(BlobReplicationTest, FeedReadsRetainedBlobAndThenGetsLogTrimmed) {
  Store source = open_blobs({.log_retention = 16_MiB});
  source.set("k", make_random_bytes(0, 10_KiB));
  source.erase("k");
  collect_blobs(source);
  EXPECT_TRUE(Feed::open(dir, 1).next().value().value == make_random_bytes(0, 10_KiB));
  source.compact();
  EXPECT_ERROR(Feed::open(dir, 1).next(), Errc::log_trimmed, "");
}

TEST_F(BlobReplicationTest, ReplicaOfFullCacheNeedsNoResync) {
  Store source = open_blobs({.max_disk = 8_MiB, .eviction = Eviction::allkeys_adaptive});
  Replica replica = open_synced_replica(target);
  TestRandom random(1);
  for (std::uint64_t step = 0; step < 1500; ++step) {
    const std::string key = make_key(random.next_below(random.one_in(2) ? 100 : 5000));
    if (!source.get(key)) source.set(key, make_random_bytes(step, 20_KiB));
    if (step % 10 != 9) continue;
    collect_blobs(source);
    ASSERT_EQ(catch_up(replica, dir), kResumed) << step;
  }
  EXPECT_GT(source.stats().evicted_keys, 300);
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));
}

TEST_F(BlobReplicationTest, RepairOfLostBlobsNeedsNoResync) {
  Store source = open_blobs({.max_disk = 16_MiB});
  fill_store(source, 100, 10_KiB, 1h);
  Replica replica = open_synced_replica(target);
  source.close();
  fs::remove(find_files(".blob").front());
  const RepairReport report = repair(dir);
  EXPECT_GT(report.lost_keys, 10);
  EXPECT_EQ(report.kept_keys + report.lost_keys, 100);
  EXPECT_EQ(read_log_lines(101).size(), report.lost_keys);
  EXPECT_EQ(catch_up(replica, dir), kResumed);
  EXPECT_EQ(replica.store().size(), report.kept_keys);
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));
  EXPECT_THAT(check(dir).damage, ::testing::IsEmpty());
}

TEST_F(BlobReplicationTest, LaggingReplicaResyncsAfterRepairOfLostBlobs) {
  Store source = open_blobs({.max_disk = 16_MiB});
  fill_store(source, 100, 10_KiB, 1h);
  const std::uint64_t sequence = open_synced_replica(target).store().stats().sequence;
  source.set("later", "v");
  source.sync();
  for (const fs::directory_entry& file : fs::directory_iterator(target)) {
    if (file.path().extension() == ".blob") fs::remove(file);
  }
  EXPECT_EQ(repair(target).lost_keys, 100);
  EXPECT_EQ(Store::open(target, {.read_only = true}).stats().sequence, sequence);
  const Replica replica = open_synced_replica(target);
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));
}

class SameMaxDiskTest : public BlobTest, public ::testing::WithParamInterface<std::uint64_t> {};

TEST_P(SameMaxDiskTest, ReplicaHoldsFullCache) {
  const std::uint64_t max_disk = GetParam();
  Store source = open_blobs({.max_disk = max_disk, .eviction = Eviction::allkeys_lru});
  Replica replica = open_synced_replica(target, {.max_disk = max_disk});
  TestRandom random(2);
  for (std::uint64_t step = 0; step < 1600; ++step) {
    const std::string key = make_key(random.next_below(random.one_in(2) ? 100 : 4800));
    if (!source.get(key)) source.set(key, make_random_bytes(step, random.next_below(40_KiB)));
    if (step % 10 != 9) continue;
    ASSERT_EQ(catch_up(replica, dir), kResumed) << step;
  }
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));
  const Replica resynced = open_synced_replica(sibling, {.max_disk = max_disk});
  EXPECT_EQ(read_store_contents(sibling), read_store_contents(dir));
}

INSTANTIATE_TEST_SUITE_P(Bytes, SameMaxDiskTest, ::testing::Values(4_MiB, 8_MiB));

}  // namespace
}  // namespace ttlstore::test
