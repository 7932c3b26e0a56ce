// Tests RedisReplica without a server, using scripted streams, a manual clock and a simulated disk.
#include "redis_replication/redis_replica.hpp"

#include <format>

#include "codec/tokenizer.hpp"
#include "fault/power_loss/simulated_disk.hpp"
#include "redis_replication/command_applier.hpp"
#include "redis_replication/snapshot_backoff.hpp"

namespace ttlstore::test {
namespace {

// An open replica whose offset counts commands instead of bytes.
struct ReplicaHarness {
  explicit ReplicaHarness(std::unique_ptr<Directory> directory, Options options = {})
      : store(
            open_deterministic(std::move(directory), std::move(options), {.role = Role::replica})),
        replica(store),
        offset(replica.get_offset() ? replica.get_offset()->offset : 0) {}

  void load_empty_rdb() {
    formats::BufferedReader rdb(std::string("REDIS0004\xff"));
    replica.load_rdb(rdb, {std::string(40, 'a')}, {[](const formats::SkippedKeyCounts&) {}, {}});
  }

  void apply(const std::vector<std::string>& lines) {
    for (const std::string& line : lines) {
      const std::vector<std::string> arguments = formats::split_arguments(line).value();
      pending.push(std::vector<std::string_view>(arguments.begin(), arguments.end()), ++offset);
    }
    replica.apply(pending);
  }

  Store store;
  redis_replication::RedisReplica replica;
  redis_replication::PendingCommands pending;
  std::uint64_t offset;
};

class RedisReplicaTest : public StoreTest {
 protected:
  RedisReplicaTest() {
    reopen();
    harness->load_empty_rdb();
  }

  void reopen() {
    harness.reset();
    harness.emplace(open_directory(dir, true), Options{.clock = clock});
  }

  [[nodiscard]] bool needs_resync(const std::vector<std::string>& lines) {
    try {
      harness->apply(lines);
      return false;
    } catch (const redis_replication::FullResyncRequired&) {
      harness->pending = {};
      return true;
    }
  }

  [[nodiscard]] Contents get_contents() { return scan_contents(harness->store); }

  std::optional<ReplicaHarness> harness;
};

TEST_F(RedisReplicaTest, AppliesCommandsToExpiredKeysAndNeverDeletesThem) {
  harness->apply(
      {"SET n 41 PXAT 1000", "SET s a PXAT 1000", "SET stays v", "PEXPIREAT stays 1000"});
  EXPECT_EQ(harness->store.get("n"), std::nullopt);
  EXPECT_EQ(harness->store.remove_expired(), 0);
  harness->store.compact();
  reopen();
  harness->apply({"INCR n", "APPEND s b", "RENAME s t", "PERSIST n", "PERSIST t"});
  EXPECT_THAT(harness->store.get_many({"n", "t"}), ::testing::ElementsAre("42", "ab"));
  EXPECT_EQ(harness->store.size(), 3);
  harness->apply({"UNLINK stays"});
  EXPECT_EQ(harness->store.size(), 2);
}

TEST_F(RedisReplicaTest, AppliesTransactionAsOneBatchAtExec) {
  harness->apply({"SET old v", "MULTI", "SET early v", "FLUSHDB", "INCR old"});
  EXPECT_EQ(get_contents(), (Contents{{"old", {"v", {}}}}));
  EXPECT_EQ(harness->replica.get_offset()->offset, 1);
  Feed feed = Feed::open(dir, harness->store.stats().sequence + 1);
  harness->apply({"SET large " + std::string(1_MiB, 'x'), "DEL large", "EXEC"});
  EXPECT_EQ(get_contents(), (Contents{{"old", {"1", {}}}}));
  for (const Op op : {Op::clear, Op::set, Op::set, Op::del}) {
    const Change change = feed.next().value();
    EXPECT_EQ(std::pair(change.op, change.batch_continues), std::pair(op, op != Op::del));
  }
}

TEST_F(RedisReplicaTest, RequiresResyncWhenCommandDependsOnSkippedKey) {
  EXPECT_FALSE(needs_resync({"PEXPIREAT list 9000000000000", "RENAME list renamed", "PFADD hll a",
                             "SET k 1.5 KEEPTTL", "APPEND log a", "SELECT 1", "MOVE k 2",
                             "SWAPDB 1 2", "FLUSHDB", "SELECT 0"}));
  const Contents before = get_contents();
  EXPECT_EQ(before.size(), 2);
  for (const char* line :
       {"SET renamed v KEEPTTL", "APPEND hll x", "BITOP NOT k hll", "SWAPDB 3 0", "INCR log"}) {
    EXPECT_TRUE(needs_resync({"DEL k", line})) << line;
  }
  EXPECT_TRUE(needs_resync({"SELECT 1", "MOVE other 0"}));
  EXPECT_TRUE(needs_resync({"SELECT 1", "COPY other k DB 0 REPLACE"}));
  EXPECT_EQ(get_contents(), before);

  // Reopening loses the names of the skipped keys, but not their types.
  reopen();
  EXPECT_FALSE(needs_resync({"SET k 2.5 KEEPTTL", "APPEND log b", "INCR new"}));
  EXPECT_TRUE(needs_resync({"SET renamed v KEEPTTL"}));
}

TEST_F(RedisReplicaTest, SkipsBundledModulesAndResyncsOnUnknownCommands) {
  harness->apply({"SET k v", "JSON.SET document $ 1", "bf.add filter k", "TS.ADD series 1 1",
                  "_FT.CREATE index", "CLUSTER SYNCSLOTS CONF ASM-TASK x", "SET last v"});
  const Contents expected{{"k", {"v", {}}}, {"last", {"v", {}}}};
  EXPECT_EQ(get_contents(), expected);
  for (const char* line : {"CUSTOM.WRITE k", "SET k w NEWOPTION", "EVAL x 0", "CLUSTER NEWFLUSH 1",
                           "TRIMSLOTS RANGES 1 5 16384", "TRIMSLOTS RANGES 2 5 6"}) {
    EXPECT_TRUE(needs_resync({line})) << line;
  }
  EXPECT_TRUE(needs_resync({"MULTI", "DEL k", "CLUSTER FLUSHSLOT 1", "EXEC"}));
  EXPECT_EQ(get_contents(), expected);
}

TEST_F(RedisReplicaTest, SlotFlushErasesExactlyTheKeysOfItsSlots) {
  // The tags a, b, c and d are in slots 15495, 3300, 7365 and 11298.
  std::vector<std::string> lines{"SET {b}expired v PXAT 1000"};
  for (int index = 0; index < 400; ++index) {
    lines.push_back(std::format("SET {{{}}}{} v", "abcd"[index % 4], index));
  }
  harness->apply(lines);
  harness->store.compact();
  harness->apply({"SET {b}before v", "TRIMSLOTS RANGES 2 0 3299 3300 3300", "SET {b}after v"});
  EXPECT_EQ(harness->store.size(), 301);
  EXPECT_TRUE(harness->store.contains("{b}after"));
  harness->apply(
      {"SELECT 1", "cluster flushslot 7365 async", "SELECT 0", "SFLUSH 11298 15494 SYNC"});
  const std::uint64_t expected_offset = harness->offset;
  reopen();
  EXPECT_EQ(harness->offset, expected_offset);
  EXPECT_EQ(harness->store.size(), 101);
  EXPECT_TRUE(harness->store.contains("{a}0"));
}

TEST(SnapshotBackoffTest, DoublesUpToTenMinutesAndResets) {
  redis_replication::SnapshotBackoff backoff;
  redis_replication::SnapshotBackoff::Time now{};
  for (const int expected : {0, 0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 600, 600}) {
    EXPECT_EQ(backoff.get_delay(now).count(), expected);
    backoff.record_snapshot(now += backoff.get_delay(now));
  }
  backoff.record_snapshot(now += 1h);
  EXPECT_EQ(backoff.get_delay(now), 0s);
}

TEST_F(RedisReplicaTest, OffsetAddsNoKeyOrTermAndSurvivesCompaction) {
  for (int batch = 0; batch < 5; ++batch) harness->apply({"INCR n"});
  harness->apply({"PING", "SELECT 7", "SET elsewhere v"});
  const redis_replication::ReplicationOffset expected_offset =
      harness->replica.get_offset().value();
  EXPECT_EQ(std::pair(expected_offset.offset, +expected_offset.selected_database),
            std::pair(8UL, 7));
  reopen();
  EXPECT_EQ(store::get_engine(harness->store).role.get_info().history.terms.size(), 2);
  harness->store.compact();
  reopen();
  EXPECT_EQ(harness->replica.get_offset(), expected_offset);
  EXPECT_EQ(get_contents(), (Contents{{"n", {"5", {}}}}));
  EXPECT_THAT(check(dir).damage, ::testing::IsEmpty());
}

TEST(RedisReplicaCrashTest, OffsetMatchesDataAfterCrashAtAnyStep) {
  using Crash = SimulatedDisk::Crash;
  SimulatedDisk disk(FileSystem::in_place);
  ReplicaHarness running(disk.open());
  running.load_empty_rdb();
  TestRandom random(get_replay_seed().value_or(1));
  int resume_count = 0;
  int resync_count = 0;
  disk.on_step = [&](const std::string& step) {
    const Crash crash = random.one_in(3) ? Crash::kill : Crash::power_loss;
    SimulatedDisk crashed(disk, crash, random.next());
    ReplicaHarness recovered(crashed.open());
    if (recovered.replica.get_offset().value().needs_full_resync) {
      EXPECT_EQ(crash, Crash::power_loss) << step;
      ++resync_count;
      return;
    }
    ++resume_count;
    EXPECT_EQ(recovered.store.get("n").value_or("0"), std::to_string(recovered.offset)) << step;
  };
  for (int batch = 1; batch <= (are_long_tests_enabled() ? 600 : 40); ++batch) {
    running.apply(std::vector<std::string>(1 + random.next_below(30), "INCR n"));
    if (random.one_in(6)) running.store.sync();
    if (batch % 15 == 0) running.store.compact();
  }
  disk.on_step = nullptr;
  EXPECT_GT(resume_count, 100);
  EXPECT_LT(resync_count, resume_count / 20);
}

}  // namespace
}  // namespace ttlstore::test
