// Feeds, and the chunks that they encode for replicas.
#include <future>

#include "log/writer.hpp"
#include "replication/replication_fixture.hpp"

namespace ttlstore::test {
namespace {

class FeedTest : public ReplicationTest {
 protected:
  // Runs `cause` during feed.wait(), and returns the result of the wait. A lost wakeup fails the
  // test instead of hanging it.
  static bool wait_during(Feed& feed, const std::function<void()>& cause) {
    std::future<bool> waiting = std::async(std::launch::async, [&] { return feed.wait(); });
    std::ignore = waiting.wait_for(2ms);  // Gives the thread time to block.
    cause();
    if (waiting.wait_for(1min) == std::future_status::timeout) {
      ADD_FAILURE() << "the wait did not end";
      feed.interrupt();
    }
    return waiting.get();
  }

  Store source = open({.sync = Sync::no});
};

TEST_F(FeedTest, WaitReturnsOnChange) {
  Feed feed = Feed::open(dir);
  for (int round = 0; round < 20; ++round) {
    // In later rounds, enough writes that the last one goes through the mapping.
    fill_store(source, 10, 10);
    while (feed.next()) continue;
    EXPECT_FALSE(feed.wait(0ms));
    ASSERT_TRUE(wait_during(feed, [&] { source.set("last", std::to_string(round)); }));
    EXPECT_EQ(feed.next().value().value, std::to_string(round));
  }
}

// The second write of a tick raises no event, so only polling finds it.
TEST_F(FeedTest, WaitReturnsOnMappedWriteLateInTick) {
  fill_store(source, 100, 10);
  Feed feed = Feed::open(dir);
  EXPECT_TRUE(feed.wait(0ms));
  for (int round = 0; round < 20; ++round) {
    const auto previous_tick = log::read_touch_clock();
    while (log::read_touch_clock() == previous_tick) continue;
    source.set("first", "v");
    while (feed.next()) continue;
    ASSERT_TRUE(wait_during(feed, [&] {
      std::this_thread::sleep_for(100us * round);
      source.set("last", "v");
    }));
    EXPECT_EQ(feed.next().value().key, "last");
  }
}

TEST_F(FeedTest, WaitContinuesAcrossWriterRestart) {
  source.close();
  Feed feed = Feed::open(dir);
  std::future<std::string> key = std::async(std::launch::async, [&] {
    std::optional<Change> change;
    while (!change && feed.wait(1min)) change = feed.next();
    return std::string(change.value().key);
  });
  open().set("k", "v");
  EXPECT_EQ(key.get(), "k");
}

TEST_F(FeedTest, WaitReturnsImmediatelyWithPendingData) {
  Feed feed = Feed::open(dir);
  EXPECT_FALSE(feed.next());
  EXPECT_FALSE(feed.wait(5ms));
  source.batch([](Batch& batch) { batch.set("a", "1"), batch.set("b", "2"); });
  EXPECT_TRUE(feed.wait(0ms));
  EXPECT_EQ(feed.next().value().key, "a");
  EXPECT_TRUE(feed.wait(0ms));
  EXPECT_EQ(feed.next().value().key, "b");
}

TEST_F(FeedTest, InterruptCancelsCurrentAndFutureWaits) {
  Feed feed = Feed::open(dir);
  EXPECT_FALSE(feed.next());
  EXPECT_FALSE(wait_during(feed, [&] { feed.interrupt(); }));
  EXPECT_FALSE(wait_during(feed, [] {}));
  source.set("k", "v");
  EXPECT_EQ(feed.next().value().key, "k");
}

TEST_F(FeedTest, PositionIsOnBatchBoundaryAndSurvivesRestart) {
  source.set("a", "1");
  source.batch([](Batch& batch) { batch.set("b", "2"), batch.set("c", "3"); });
  Feed feed = Feed::open(dir);
  EXPECT_FALSE(feed.next().value().batch_continues);
  EXPECT_TRUE(feed.next().value().batch_continues);
  const Position inside = feed.position();
  EXPECT_EQ(inside.sequence, 1);
  EXPECT_EQ(feed.next().value().key, "c");
  const Position end = feed.position();
  EXPECT_EQ(end, read_store_contents(dir).position);

  source.close();
  open().set("d", "4");
  EXPECT_EQ(Feed::open(dir, inside).next().value().sequence, 2);
  EXPECT_EQ(Feed::open(dir, end).next().value().sequence, 4);
}

TEST_F(FeedTest, RejectsPositionOutsideStoreHistory) {
  fill_store(source, 3, 10);
  const Position valid = read_store_contents(dir).position;
  for (const Position& invalid : {Position{valid.store_id + 1, valid.sequence, valid.checksum},
                                  Position{valid.store_id, valid.sequence - 1, valid.checksum},
                                  Position{valid.store_id, valid.sequence + 1, valid.checksum},
                                  Position{valid.store_id, valid.sequence, valid.checksum + 1}}) {
    EXPECT_ERROR(Feed::open(dir, invalid), Errc::diverged, "");
  }
}

TEST_F(FeedTest, ThrowsWhenPositionIsTrimmed) {
  source.set("first", "v");
  const Position early = read_store_contents(dir).position;
  Feed slow = Feed::open(dir, early);
  fill_store(source, 100, 10_KiB);
  trim_log(source);
  EXPECT_ERROR(Feed::open(dir, early), Errc::log_trimmed, "no longer");
  EXPECT_ERROR(Feed::open(dir, 2), Errc::log_trimmed, "no longer");

  // The segments that `slow` has mapped stay readable, and it skips no change.
  const auto read_all = [&] {
    for (std::uint64_t expected = 2;; ++expected) {
      ASSERT_EQ(slow.next().value().sequence, expected);
    }
  };
  EXPECT_ERROR(read_all(), Errc::log_trimmed, "");
}

TEST_F(FeedTest, LargeReplaceFailsWaitingFeed) {
  Feed feed = Feed::open(dir);
  source.set("old", "v");
  EXPECT_TRUE(feed.next());
  std::future<void> reading = std::async(std::launch::async, [&] {
    while (feed.wait(1min)) EXPECT_FALSE(feed.next());
  });
  load_replacement(source, 20, 100_KiB);
  EXPECT_ERROR(reading.get(), Errc::log_trimmed, "");
}

class ChunkTest : public FeedTest {
 protected:
  // Writes `count` keys, and returns the single chunk with those changes.
  std::string write_and_read_chunk(std::uint64_t count) {
    for (std::uint64_t index = 0; index < count; ++index) source.increment(make_key(index), 1, 1h);
    return std::string(feed.next_chunk().value());
  }

  Replica replica = open_synced_replica(target);
  Feed feed = Feed::open(dir, replica.position());
};

TEST_F(ChunkTest, ReplicatesEveryChangeType) {
  source.set("cleared", "v");
  source.clear();
  source.set("", "");
  source.set(std::string("\0\xff", 2), make_random_bytes(1, 1_MiB), 1h);
  source.set("erased", "v");
  source.erase("erased");
  source.set("due", "v", 1s);
  source.expire("", 2h);
  clock->advance(1s);
  source.remove_expired();
  std::uint64_t applied = 0;
  for (const std::string& chunk : read_chunks(feed)) applied += replica.apply(chunk);
  EXPECT_EQ(applied, 9);
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));
  EXPECT_EQ(replica.position(), feed.position());
  EXPECT_EQ(replica.store().stats().expired_keys, 1);
}

TEST_F(ChunkTest, RespectsMaxBytesWithoutSplittingBatches) {
  fill_store(source, 100, 100);
  for (const std::string& chunk : read_chunks(feed, 1_KiB)) {
    EXPECT_LE(chunk.size(), 1_KiB);
    replica.apply(chunk);
  }
  source.batch([](Batch& batch) {
    for (int key = 0; key < 50; ++key) batch.set(make_key(key), make_random_bytes(key, 200));
  });
  EXPECT_EQ(replica.apply(feed.next_chunk(1_KiB).value()), 50);
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));
}

TEST_F(ChunkTest, CorruptionAtAnyByteAppliesNothing) {
  const StoreContents before = read_store_contents(target);
  const std::string chunk = write_and_read_chunk(5);
  for (std::size_t offset = 0; offset < chunk.size(); ++offset) {
    SCOPED_TRACE(offset);
    for (const int bits : {0x01, 0x80, 0xff}) {
      std::string corrupt = chunk;
      corrupt[offset] = static_cast<char>(corrupt[offset] ^ bits);
      EXPECT_ERROR(replica.apply(corrupt), Errc::bad_input, "");
    }
    EXPECT_ERROR(replica.apply(chunk.substr(0, offset)), Errc::bad_input, "");
  }
  EXPECT_ERROR(replica.apply(chunk + '\0'), Errc::bad_input, "");
  EXPECT_EQ(read_store_contents(target), before);
  EXPECT_EQ(replica.apply(chunk), 5);
}

TEST_F(ChunkTest, SkipsDuplicateChunkEvenAfterRestart) {
  const std::string first = write_and_read_chunk(3);
  const std::string second = write_and_read_chunk(2);
  EXPECT_EQ(replica.apply(first), 3);
  EXPECT_EQ(replica.apply(first), 0);
  EXPECT_EQ(replica.apply(second), 2);
  replica.store().close();
  replica = open_replica_at(target);
  EXPECT_EQ(replica.apply(first), 0);
  EXPECT_EQ(replica.apply(second), 0);
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));
}

TEST_F(ChunkTest, AppliesOnlyNewRecordsOfOverlappingChunk) {
  Feed second_feed = Feed::open(dir, replica.position());
  EXPECT_EQ(replica.apply(write_and_read_chunk(3)), 3);
  write_and_read_chunk(4);
  EXPECT_EQ(replica.apply(second_feed.next_chunk().value()), 4);
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));
}

TEST_F(ChunkTest, RejectsOutOfOrderChunkUntilGapIsFilled) {
  const StoreContents before = read_store_contents(target);
  const std::string first = write_and_read_chunk(3);
  const std::string second = write_and_read_chunk(2);
  EXPECT_ERROR(replica.apply(second), Errc::out_of_order, "");
  EXPECT_EQ(read_store_contents(target), before);
  EXPECT_EQ(replica.apply(first), 3);
  EXPECT_EQ(replica.apply(second), 2);
}

TEST_F(ChunkTest, RejectsChunkFromOtherStoreOrHistory) {
  const fs::path clone = copy_crash_image();
  replica.apply(write_and_read_chunk(3));
  const StoreContents before = read_store_contents(target);
  for (const fs::path& other : {sibling, clone}) {
    Store store = open_at(other);
    fill_store(store, 10, 10);
    Feed foreign = Feed::open(other);
    EXPECT_ERROR(replica.apply(foreign.next_chunk().value()), Errc::diverged, "");
  }
  EXPECT_EQ(read_store_contents(target), before);
}

TEST_F(ChunkTest, ReportsEachSyncOnce) {
  replica.apply(write_and_read_chunk(1));
  EXPECT_FALSE(feed.next_chunk());
  source.sync();
  EXPECT_EQ(replica.apply(feed.next_chunk().value()), 0);
  EXPECT_FALSE(feed.next_chunk());
}

TEST_F(ChunkTest, AppliesBatchesUpToQuotaAndResumesAfterRaise) {
  replica.store().set_limits({.max_keys = 4, .eviction = Eviction::allkeys_lru});
  const std::string chunk = write_and_read_chunk(10);
  EXPECT_ERROR(replica.apply(chunk), Errc::full, "max_keys");
  EXPECT_EQ(replica.position().sequence, 4);
  replica.store().set_limits({.max_keys = 10});
  EXPECT_EQ(replica.apply(chunk), 6);
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));
}

TEST_F(ChunkTest, StatsReportReplicationLag) {
  const auto read_stats = [&] {
    return Store::open(target, {.read_only = true, .clock = replica_clock}).stats();
  };
  fill_store(source, 100, 100);
  const std::vector<std::string> chunks = read_chunks(feed, 4_KiB);
  replica_clock->advance(1h);  // Time while disconnected counts as lag.
  const TimePoint contact = replica_clock->now();
  const std::uint64_t applied = replica.apply(chunks.at(0));
  replica_clock->advance(7s);
  for (const Stats& stats : {replica.store().stats(), read_stats()}) {
    EXPECT_EQ(stats.role, Role::replica);
    EXPECT_EQ(stats.lag_records, 100 - applied);
    EXPECT_EQ(stats.lag, 1h + 7s);
    EXPECT_EQ(stats.last_contact, contact);
  }

  for (const std::string& chunk : chunks) replica.apply(chunk);
  replica_clock->advance(1min);
  for (const Stats& stats : {replica.store().stats(), read_stats()}) {
    EXPECT_EQ(stats.lag_records, 0);
    EXPECT_EQ(stats.lag, 0s);
    EXPECT_EQ(stats.last_contact, contact + 7s);
  }

  // Idle time while connected does not count as lag.
  fill_store(source, 100, 100);
  replica.apply(feed.next_chunk(4_KiB).value());
  replica_clock->advance(2s);
  EXPECT_EQ(read_stats().lag, 2s);
  EXPECT_EQ(source.stats().role, Role::primary);
}

}  // namespace
}  // namespace ttlstore::test
