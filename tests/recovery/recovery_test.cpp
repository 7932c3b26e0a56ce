#include <thread>

#include "support/fixture.hpp"
#include "support/inline_values.hpp"

namespace ttlstore::test {
namespace {

using ::testing::ElementsAre;

class LogRecoveryTest : public StoreTest {
 protected:
  // Leaves `dir` as a kill would, with "a" synced and "b" and "c" not.
  void kill_with_unsynced_tail() {
    Store store = open({.sync = Sync::no});
    store.set("a", "synced-value");
    store.sync();
    store.set("b", "second-value");
    store.set("c", "third-value");
    dir = copy_crash_image();
  }

  void corrupt_text(std::string_view text) {
    const fs::path segment = find_files(".log").back();
    flip_byte(segment, read_file(segment).find(text));
  }

  int count_log_syncs(Sync mode) {
    Store store = open({.sync = mode});
    int syncs = 0;
    const auto caller = std::this_thread::get_id();
    hooks->set([&, caller](const std::string& step) {
      if (std::this_thread::get_id() == caller && step.starts_with("sync")) ++syncs;
    });
    fill_store(store, 100, 10);
    hooks->set({});
    return syncs;
  }
};

TEST_F(LogRecoveryTest, TruncatesAndReportsTornTail) {
  kill_with_unsynced_tail();
  corrupt_text("second-value");
  Store store = open();
  EXPECT_THAT(scan_all(store), ElementsAre("a"));
  EXPECT_GT(store.stats().torn_log_bytes, 0);
}

TEST_F(LogRecoveryTest, RecordAfterTornRecordIsNeverReplayed) {
  kill_with_unsynced_tail();
  corrupt_text("second-value");
  // Writes the same bytes as before, so the old record of "c" would pass its chained checksum.
  open().set("b", "second-value");
  Store store = open();
  EXPECT_THAT(scan_all(store), ElementsAre("a", "b"));
  EXPECT_EQ(store.stats().torn_log_bytes, 0);
}

TEST_F(LogRecoveryTest, CorruptionBeforeSyncMarkFailsOpenWithoutModifyingFile) {
  kill_with_unsynced_tail();
  corrupt_text("synced-value");
  const fs::path segment = find_files(".log").back();
  const std::string before = read_file(segment);
  EXPECT_ERROR(open(), Errc::damaged, segment.string());
  EXPECT_ERROR(open({.read_only = true}), Errc::damaged, "offset 1024");
  EXPECT_TRUE(read_file(segment) == before);
}

TEST_F(LogRecoveryTest, DiscardsEntireTornBatch) {
  {
    Store store = open({.sync = Sync::no});
    store.set("before", "");
    store.batch([](Batch& batch) {
      batch.set("first", "intact");
      batch.set("second", "torn-value");
    });
    dir = copy_crash_image();
  }
  corrupt_text("torn-value");
  Store store = open();
  EXPECT_THAT(scan_all(store), ElementsAre("before"));
}

TEST_F(LogRecoveryTest, MissingOrTruncatedSegmentIsCorruption) {
  {
    Store store = open();
    fill_store(store, 200, 1000);
  }
  const std::vector<fs::path> segments = find_files(".log");
  ASSERT_GE(segments.size(), 3);
  for (const fs::path& segment : segments) {
    const fs::path missing_directory = copy_crash_image();
    fs::remove(missing_directory / segment.filename());
    EXPECT_ERROR(open_at(missing_directory), Errc::damaged, segment.filename().string());
    const fs::path truncated_directory = copy_crash_image();
    fs::resize_file(truncated_directory / segment.filename(), 4096);
    EXPECT_ERROR(open_at(truncated_directory), Errc::damaged, segment.filename().string());
  }
}

TEST_F(LogRecoveryTest, StaleSegmentIsCorruption) {
  open().set("a", "1");
  const fs::path first = find_files(".log").front();
  const std::string stale = read_file(first);
  {
    Store store = open();
    fill_store(store, 200, 1000);
  }
  overwrite_bytes(first, 0, stale);
  EXPECT_ERROR(open(), Errc::damaged, first.string());
}

TEST_F(LogRecoveryTest, ToleratesUnsyncedSegmentMissingAfterPowerLoss) {
  {
    Store store = open({.sync = Sync::no});
    fill_store(store, 100, 1000);
    dir = copy_crash_image();
  }
  fs::remove(find_files(".log").back());
  Store store = open();
  EXPECT_EQ(store.size(), 61);  // The records in the first 64 KiB segment.
  expect_filled(store, 61, 1000);
  fill_store(store, 100, 1000);
  store.close();
  EXPECT_EQ(open().size(), 100);
}

TEST_F(LogRecoveryTest, SyncCountMatchesSyncMode) {
  EXPECT_EQ(count_log_syncs(Sync::no), 0);
  EXPECT_EQ(count_log_syncs(Sync::everysec), 0);
  EXPECT_GE(count_log_syncs(Sync::always),
            95);  // The background thread may perform a few of the syncs.

  Store store = open();
  std::atomic<bool> synced = false;
  hooks->set_once("sync", ".log", [&] { synced = true; });
  store.set("k", "v");
  EXPECT_TRUE(wait_until([&] { return synced.load(); }));
}

TEST_F(LogRecoveryTest, EverysecSyncsAfterLogRestart) {
  Store store = open();
  store.set("k", "v");
  store.sync();
  store.set("k", "unsynced");
  Load replacement(store, {.mode = LoadMode::replace});
  replacement.add({"large", std::string(1_MiB, 'v')});
  replacement.commit();
  const auto synced = std::make_shared<std::atomic<bool>>(false);
  hooks->set_once("sync", ".log", [synced] { *synced = true; });
  store.set("k", "later");
  EXPECT_TRUE(wait_until([&] { return synced->load(); }));
}

TEST_F(LogRecoveryTest, FailedSyncRejectsWritesUntilReopen) {
  Store store = open({.sync = Sync::no});
  store.set("k", "v");
  hooks->inject_error("sync", ".log", EIO);
  EXPECT_ERROR(store.sync(), Errc::sync_failed, "Input/output error");
  hooks->set({});
  EXPECT_ERROR(store.sync(), Errc::sync_failed, "reopened");
  EXPECT_ERROR(store.set("k", "other"), Errc::sync_failed, "reopened");
  EXPECT_EQ(store.get("k"), "v");
  EXPECT_ERROR(store.close(), Errc::sync_failed, "reopened");
  EXPECT_TRUE(open().set("k", "other"));
}

TEST_F(LogRecoveryTest, FullDiskRejectsWriteUntilSpaceIsFreed) {
  Store store = open_without_blobs(dir, clock, {}, hooks);
  store.set("k", "v");
  hooks->inject_error("allocate", ".log", ENOSPC);
  EXPECT_ERROR(store.set("k", std::string(1_MiB, 'x')),
               make_error_code(std::errc::no_space_on_device), "free some space");
  EXPECT_EQ(store.get("k"), "v");
  hooks->set({});
  EXPECT_TRUE(store.set("k", std::string(1_MiB, 'x')));
  EXPECT_THAT(read_log_lines(), ElementsAre("SET k", "SET k"));
}

TEST_F(LogRecoveryTest, CopyOnWriteFileSystemUsesNoMappedWrites) {
  hooks->file_system = FileSystem::copy_on_write;
  Store store = open({.sync = Sync::no});
  std::atomic<int> writes = 0;
  hooks->set([&](const std::string& step) { writes += step.starts_with("write") ? 1 : 0; });
  fill_store(store, 1000, 100);
  hooks->set({});
  EXPECT_GE(writes, 1000);
  Store recovered = open_at(copy_crash_image());
  expect_filled(recovered, 1000, 100);
}

TEST_F(LogRecoveryTest, FeedReadsFromAnySequenceAndTailsLog) {
  Store store = open();
  store.set("a", "1", 1s);
  store.persist("a");
  store.erase("a");
  store.clear();
  EXPECT_THAT(read_log_lines(), ElementsAre("SET a", "EXPIRE a", "DEL a user", "CLEAR"));
  EXPECT_THAT(read_log_lines(3), ElementsAre("DEL a user", "CLEAR"));

  Feed feed = Feed::open(dir, 5);
  EXPECT_FALSE(feed.next());
  store.set("b", "2", 1s);
  const Change change = feed.next().value();
  EXPECT_EQ(std::tuple(change.sequence, change.key, change.value, change.deadline),
            std::tuple(5, "b", "2", kStartTime + 1s));
}

TEST_F(LogRecoveryTest, RetainsRecentSegmentsAndDeletesOlderOnes) {
  Store store = open_without_blobs(dir, clock, {.log_retention = 2_MiB});
  Feed slow = Feed::open(dir);
  fill_store(store, 1000, 8000);
  store.checkpoint();
  EXPECT_ERROR(Feed::open(dir, 1), Errc::log_trimmed, "oldest sequence is");
  EXPECT_ERROR(([&] { while (slow.next()); }()), Errc::log_trimmed, "no longer holds");
  const std::vector<std::string> retained = read_log_lines();
  EXPECT_GE(retained.size(), 1_MiB / 8000);
  EXPECT_EQ(retained.back(), "SET key:999");
}

TEST_F(LogRecoveryTest, LogStaysBoundedWhileOneKeyIsRewritten) {
  Store store = open({.log_retention = 0});
  store.set("untouched", "since the start");
  const std::string value = make_random_bytes(0, 1_MiB);
  for (int round = 0; round < 300; ++round) {
    store.set("busy", value);
    ASSERT_LE(store.stats().log_bytes, 170_MiB);  // Twice the limit, and a segment at each end.
  }
  store.close();
  EXPECT_EQ(open().get("untouched"), "since the start");
}

}  // namespace
}  // namespace ttlstore::test
