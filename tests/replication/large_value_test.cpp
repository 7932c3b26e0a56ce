// Snapshots, loads, feeds and replicas of values that are passed in pieces.
#include <fstream>
#include <sstream>

#include "replication/replication_fixture.hpp"
#include "snapshot/value_stream.hpp"
#include "support/contents.hpp"

namespace ttlstore::test::transfer {
namespace {

class LargeValueTransferTest : public ReplicationTest {
 protected:
  // The sizes are on both sides of the thresholds for snapshots and for chunks.
  static Contents make_large_entries() {
    return {{"small", {"value", {}}},
            {"unsplit", {make_random_bytes(1, 1_MiB), {}}},
            {"split", {make_random_bytes(2, 1_MiB + 1), kStartTime + 1h}},
            {"random", {make_random_bytes(3, 4_MiB + 1), kStartTime + 2h}},
            {"compressible", {std::string(5_MiB, 'c'), {}}}};
  }

  static std::uint64_t read_status_bytes(const std::string& name) {
    std::ifstream status("/proc/self/status");
    for (std::string line; std::getline(status, line);) {
      if (line.starts_with(name)) return std::stoull(line.substr(name.size())) * 1_KiB;
    }
    return 0;
  }

  // Returns by how much the peak resident set during `action` exceeds the resident set before it.
  static std::uint64_t measure_added_memory(const std::function<void()>& action) {
    std::ofstream("/proc/self/clear_refs") << "5";  // Resets VmHWM.
    const std::uint64_t before = read_status_bytes("VmHWM:");
    action();
    return std::max(before, read_status_bytes("VmHWM:")) - before;
  }
};

TEST_F(LargeValueTransferTest, SnapshotLoadsThroughEveryPath) {
  Store source = open();
  const Contents entries = make_large_entries();
  set_all(source, entries);
  EXPECT_EQ(read_store_contents(dir).items, entries);
  const std::string snapshot = dump_for_replica(dir);
  // With the quota, the entries move to an overflow store.
  for (const std::uint64_t max_disk : {unlimited, 24_MiB}) {
    for (const LoadMode mode : {LoadMode::replace, LoadMode::merge}) {
      fs::remove_all(target);
      Store store = open_at(target, {.max_disk = max_disk});
      store.set("random", "old");
      std::istringstream in(snapshot);
      EXPECT_EQ(load(store, in, {.mode = mode}).loaded, entries.size());
      EXPECT_TRUE(are_equal(scan_contents(store), entries));
      store.close();
      EXPECT_TRUE(check(target).damage.empty());
    }
  }
}

TEST_F(LargeValueTransferTest, LoadsStoredSnapshotWithPieceFrames) {
  std::ifstream in(fs::path(TTLSTORE_DATA) / "format-3-pieces.snap");
  Store store = open();
  load(store, in);
  EXPECT_TRUE(are_equal(scan_contents(store), {{"large", {std::string(2_MiB, 'x') + "end", {}}}}));
}

TEST_F(LargeValueTransferTest, LoadSkipsValuesAndRejectsTruncation) {
  Store source = open();
  set_all(source, make_large_entries());
  const std::string snapshot = dump_for_replica(dir);
  Store store = open_at(target);
  std::istringstream truncated(snapshot.substr(0, snapshot.size() / 2));
  EXPECT_ERROR(load(store, truncated), Errc::bad_input, "truncated");
  std::istringstream dry_run(snapshot);
  EXPECT_EQ(load(store, dry_run, {.dry_run = true}).loaded, 5);
  EXPECT_EQ(store.size(), 0);

  store.set("random", "old");
  std::istringstream in(snapshot);
  EXPECT_THAT(load(store, in, {.mode = LoadMode::keep_existing, .match = "[rs]*"}),
              ::testing::FieldsAre(2, 0, 2, 1, 0));
  EXPECT_EQ(store.get("random"), "old");
}

TEST_F(LargeValueTransferTest, CacheFullOfBlobsRestoresAndSeedsUnderSameQuota) {
  const Options options{.max_disk = 32_MiB, .eviction = Eviction::allkeys_lru};
  for (const std::size_t value_size : {8_KiB, 100_KiB, 1200_KiB}) {
    SCOPED_TRACE(value_size);
    for (const fs::path& path : {dir, target, sibling}) fs::remove_all(path);
    Store source = open(options);
    const std::string bytes = make_random_bytes(0, value_size);
    // Stops at the first eviction, when the cache is fullest.
    for (std::uint64_t index = 0; source.size() == index; ++index)
      source.set(make_key(index), bytes);
    source.close();
    const StoreContents expected = read_store_contents(dir);
    ASSERT_GT(expected.items.size() * value_size, 32_MiB * 2 / 3);
    const std::string snapshot = dump_for_replica(dir);

    Load loader(target, {.clock = clock});
    std::istringstream in(snapshot);
    loader.add_snapshot(in);
    EXPECT_EQ(loader.commit().evicted, 0);
    EXPECT_TRUE(are_equal(read_store_contents(target).items, expected.items));
    EXPECT_LE(open_at(target).stats().used_disk, 32_MiB);

    Replica replica = open_replica_at(sibling, options);
    resync_from(replica, snapshot);
    EXPECT_TRUE(read_store_contents(sibling) == expected);
    EXPECT_LE(replica.store().stats().used_disk, 32_MiB);
  }
}

TEST_F(LargeValueTransferTest, ReplicaFollowsBatchWithSeveralLargeValues) {
  Store source = open();
  Replica replica = open_synced_replica(target);
  source.batch([](Batch& batch) {
    batch.set("random", make_random_bytes(9, 5_MiB));
    for (const auto& [key, item] : make_large_entries()) batch.set(key, item.value);
  });
  source.expire("random", 1h);
  source.set("compressible", "overwritten");
  EXPECT_EQ(catch_up(replica, dir), kResumed);
  replica.store().close();
  EXPECT_TRUE(read_store_contents(target) == read_store_contents(dir));
  EXPECT_TRUE(check(target).damage.empty());

  Replica chained = open_replica_at(sibling);
  Feed feed = Feed::open(target);
  for (const std::string& chunk : read_chunks(feed)) chained.apply(chunk);
  EXPECT_TRUE(read_store_contents(sibling) == read_store_contents(dir));
}

TEST_F(LargeValueTransferTest, PiecesMayRepeatButNotBeMissingOrCorrupt) {
  Store source = open();
  source.set("large", make_random_bytes(0, 5_MiB));
  Feed feed = Feed::open(dir);
  const std::vector<std::string> chunks = read_chunks(feed);
  Replica replica = open_replica_at(target);
  EXPECT_EQ(replica.apply(chunks.at(0)), 0);
  EXPECT_ERROR(replica.apply(chunks.at(2)), Errc::out_of_order, "piece");
  EXPECT_ERROR(replica.apply(chunks.back()), Errc::out_of_order, "piece");
  std::string corrupt = chunks.at(1);
  corrupt.back() = static_cast<char>(corrupt.back() ^ 1);
  EXPECT_ERROR(replica.apply(corrupt), Errc::bad_input, "corrupt");
  EXPECT_EQ(replica.store().size(), 0);

  std::uint64_t applied_count = 0;
  for (const std::string& chunk : chunks) {
    EXPECT_LE(chunk.size(), 256_KiB);
    applied_count += replica.apply(chunk);
    applied_count += replica.apply(chunk);
    applied_count += replica.apply(chunks.front());
  }
  EXPECT_EQ(applied_count, 1);
  EXPECT_TRUE(read_store_contents(target) == read_store_contents(dir));
}

TEST_F(LargeValueTransferTest, PieceIsAppliedAgainAfterQuotaIsRaised) {
  Store source = open();
  for (std::uint64_t index = 0; index < 3; ++index)
    source.set(make_key(index), make_random_bytes(index, 5_MiB));
  Replica replica = open_replica_at(target, {.max_disk = 14_MiB});
  Feed feed = Feed::open(dir);
  int failure_count = 0;
  for (const std::string& chunk : read_chunks(feed)) {
    try {
      replica.apply(chunk);
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), Errc::full);
      ++failure_count;
      replica.store().set_limits({.max_disk = 64_MiB});
      replica.apply(chunk);
    }
  }
  EXPECT_EQ(failure_count, 1);
  EXPECT_TRUE(read_store_contents(target) == read_store_contents(dir));
}

TEST_F(LargeValueTransferTest, ValueAboveMaxValueSizeIsStreamed) {
  constexpr std::uint64_t kSize = max_value_size + 1_MiB;
  Store source = open();
  Replica follower = open_synced_replica(sibling);
  ValueWriter writer = source.open_writer("huge");
  const std::string piece = std::string(1_MiB - 3, 'h') + "end";
  for (std::uint64_t size = 0; size < kSize; size += piece.size()) writer.write(piece);
  writer.commit();

  const fs::path snapshot_path = temp_dir.get_path() / "snapshot";
  const auto expect_streamed = [&]([[maybe_unused]] const char* name,
                                   const std::function<void()>& action) {
    [[maybe_unused]] const std::uint64_t added_bytes = measure_added_memory(action);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
    EXPECT_LT(added_bytes, 32_MiB) << name;
#endif
  };
  const auto expect_value = [&](Store& store) {
    EXPECT_EQ(store.get_range("huge", kSize - 4, 10), "hend");
  };
  expect_streamed("dump", [&] {
    std::ofstream out(snapshot_path);
    dump(source, out, {.for_replica = true});
  });
  Store loaded = open_at(target);
  expect_streamed("load", [&] {
    std::ifstream in(snapshot_path);
    load(loaded, in);
  });
  expect_value(loaded);
  Replica seeded =
      open_replica_at(temp_dir.get_path() / "seeded", {.max_disk = 3 * max_value_size});
  expect_streamed("seed", [&] {
    std::ifstream in(snapshot_path);
    seeded.seed(in);
  });
  expect_value(seeded.store());
  expect_streamed("follow", [&] { EXPECT_EQ(catch_up(follower, dir), kResumed); });
  expect_value(follower.store());
  expect_streamed("feed", [&] {
    Feed feed = Feed::open(dir);
    const std::string_view value = feed.next().value().value;
    EXPECT_EQ(value.size(), kSize);
    EXPECT_TRUE(value.ends_with("hend"));
  });
}

TEST(ExportableSizeTest, ErrorNamesSnapshotFormat) {
  snapshot::check_exportable_size(max_value_size, "RDB");
  EXPECT_ERROR(snapshot::check_exportable_size(max_value_size + 1, "RDB"), Errc::too_large,
               "snapshot format");
}

}  // namespace
}  // namespace ttlstore::test::transfer
