// Loads and full resyncs whose input is larger than the target's file system.
#include "replication/replication_fixture.hpp"
#include "support/contents.hpp"
#include "support/mounted_disk.hpp"

namespace ttlstore::test::transfer {
namespace {

using ::testing::FieldsAre;

constexpr std::uint64_t kLoadMaxDisk = 8_MiB;
constexpr std::uint64_t kLoadEntryCount = 5000;
constexpr std::size_t kLoadValueSize = 6000;

class LoadDiskUsageTest : public StoreTest {
 protected:
  // Without permission to mount, the tests check only the results.
  void limit_file_system(std::uint64_t bytes) {
    if (MountedDisk::get_skip_reason("tmpfs")) return;
    dir = disk.emplace("tmpfs", bytes).get_path() / "store";
  }

  Options make_options(Eviction policy = Eviction::allkeys_lru) {
    return {.max_disk = kLoadMaxDisk, .eviction = policy, .clock = clock};
  }

  static void add_entries(Load& loader, std::uint64_t seed) {
    for (std::uint64_t index = 0; index < kLoadEntryCount; ++index) {
      loader.add({make_key(index), make_random_bytes(seed + index, kLoadValueSize)});
    }
  }

  // Checks that `store` is nearly full of values from add_entries().
  static void expect_entries(Store& store, std::uint64_t seed) {
    std::uint64_t key_count = 0;
    for (std::uint64_t index = 0; index < kLoadEntryCount; ++index) {
      const auto value = store.get(make_key(index));
      if (!value) continue;
      ++key_count;
      ASSERT_TRUE(value == make_random_bytes(seed + index, kLoadValueSize)) << index;
    }
    EXPECT_EQ(store.size(), key_count);
    EXPECT_GT(key_count * kLoadValueSize, kLoadMaxDisk / 3);
    EXPECT_LE(store.stats().used_disk, kLoadMaxDisk);
  }

  std::optional<MountedDisk> disk;
};

TEST_F(LoadDiskUsageTest, NewStoreNeedsAtMost125PercentOfMaxDisk) {
  limit_file_system(kLoadMaxDisk * 5 / 4);
  Load loader(dir, make_options());
  add_entries(loader, 0);
  const LoadResult result = loader.commit();
  Store store = open();
  EXPECT_THAT(result, FieldsAre(kLoadEntryCount, 0, 0, 0, kLoadEntryCount - store.size()));
  expect_entries(store, 0);
}

TEST_F(LoadDiskUsageTest, FullStoreNeedsAtMostTwiceMaxDisk) {
  limit_file_system(2 * kLoadMaxDisk);
  Store store = open(make_options());
  std::uint64_t seed = 0;
  for (const LoadMode mode : {LoadMode::merge, LoadMode::merge, LoadMode::replace}) {
    Load loader(store, {.mode = mode});
    add_entries(loader, seed += kLoadEntryCount);
    EXPECT_EQ(loader.commit().loaded, kLoadEntryCount);
    expect_entries(store, seed);
  }
}

TEST_F(LoadDiskUsageTest, MaxKeysAloneBoundsDiskUsage) {
  limit_file_system(20_MiB);
  Load loader(dir, {.max_keys = 100, .eviction = Eviction::allkeys_random});
  add_entries(loader, 0);
  EXPECT_THAT(loader.commit(), FieldsAre(kLoadEntryCount, 0, 0, 0, kLoadEntryCount - 100));
}

TEST_F(LoadDiskUsageTest, DryRunStoresNoValues) {
  limit_file_system(1_MiB);
  Load loader(dir, make_options(), {.dry_run = true});
  add_entries(loader, 0);
  EXPECT_THAT(loader.commit(), FieldsAre(kLoadEntryCount, 0, 0, 0, 0));
}

TEST_F(LoadDiskUsageTest, MergeErasesOldValueWhenNewEntryIsEvicted) {
  Store store = open(make_options(Eviction::volatile_ttl));
  store.set("overwritten", "old");
  store.set("superseded", "old");
  store.close();

  Load loader(dir, {.clock = clock});
  loader.add({"overwritten", "new", kStartTime + 1s});
  loader.add({"superseded", "new", kStartTime + 1s});
  for (std::uint64_t index = 0; index < 2000; ++index) {
    loader.add({make_key(index), make_random_bytes(index, kLoadValueSize), kStartTime + 1h});
  }
  loader.add({"superseded", "expired", kStartTime});
  loader.commit();
  store = open();
  EXPECT_EQ(store.get("overwritten"), std::nullopt);
  EXPECT_EQ(store.get("superseded"), "old");
}

TEST_F(LoadDiskUsageTest, SkippedEntriesDoNotCountTowardQuota) {
  limit_file_system(2 * kLoadMaxDisk);
  Store store = open(make_options(Eviction::noeviction));
  Contents expected = make_numbered_entries(0, 1500, 1, 0);
  set_all(store, expected);

  Load loader(store, {.mode = LoadMode::keep_existing});
  for (std::uint64_t index = 0; index < 1500; ++index) {
    const std::string value = make_random_bytes(index, kLoadValueSize);
    const std::string compressible_key = "compressible:" + make_key(index);
    loader.add({make_key(index), value});
    loader.add({"expired:" + make_key(index), value, kStartTime});
    loader.add({"repeated", expected["repeated"].value = value});
    loader.add({compressible_key, expected[compressible_key].value.assign(kLoadValueSize, 'v')});
  }
  EXPECT_THAT(loader.commit(), FieldsAre(1501, 1500, 0, 1500, 0));
  EXPECT_TRUE(are_equal(scan_contents(store), expected));
}

TEST_F(LoadDiskUsageTest, InputAboveQuotaChangesNothingUnderNoeviction) {
  limit_file_system(kLoadMaxDisk * 5 / 4);
  Store store = open(make_options(Eviction::noeviction));
  store.set("old", "value");
  for (const LoadMode mode : {LoadMode::merge, LoadMode::replace}) {
    Load loader(store, {.mode = mode});
    add_entries(loader, 0);
    EXPECT_ERROR(loader.commit(), Errc::full, "max_disk");
    EXPECT_EQ(store.stats().sequence, 1);
  }
}

TEST_F(LoadDiskUsageTest, FullResyncIsBoundedByReplicaQuota) {
  limit_file_system(2 * kLoadMaxDisk);
  const fs::path source_path = temp_dir.get_path() / "source";
  Store source = open_at(source_path);
  for (std::uint64_t index = 0; index < kLoadEntryCount; ++index) {
    source.set(make_key(index), make_random_bytes(index, 500) + std::string(kLoadValueSize, 'v'),
               1s);
  }
  clock->advance(1s);  // A full resync keeps expired keys.
  Replica replica = Replica::open(dir, make_options());
  resync_from(replica, dump_for_replica(source_path));
  const StoreContents seeded = read_store_contents(dir);
  EXPECT_EQ(seeded, read_store_contents(source_path));

  fill_store(source, kLoadEntryCount, kLoadValueSize);
  EXPECT_ERROR(resync_from(replica, dump_for_replica(source_path)), Errc::full, "max_disk");
  EXPECT_EQ(read_store_contents(dir), seeded);
}

}  // namespace
}  // namespace ttlstore::test::transfer
