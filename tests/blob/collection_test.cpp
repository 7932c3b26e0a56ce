// Garbage collection and eviction of blobs.
#include <fstream>
#include <future>

#include "blob/blob_fixture.hpp"

namespace ttlstore::test {
namespace {

using CollectionTest = BlobTest;

TEST_F(CollectionTest, LargeValuesEvictOnlyTheirOwnSize) {
  Store store = open_blobs({.max_disk = 64_MiB, .eviction = Eviction::allkeys_lru});
  fill_store(store, 5020, 8_KiB);
  store.set("first", make_random_bytes(0, 15_MiB));
  store.set("second", make_random_bytes(1, 15_MiB));
  EXPECT_TRUE(store.get("first") == make_random_bytes(0, 15_MiB));
  EXPECT_TRUE(store.get("second") == make_random_bytes(1, 15_MiB));
  EXPECT_GT(store.size(), 2500);
}

TEST_F(CollectionTest, StoresAndReplacesValueOfHalfMaxDisk) {
  for (const std::uint64_t max_disk : {4_MiB, 64_MiB}) {
    dir += "+";
    Store store = open_blobs({.max_disk = max_disk, .eviction = Eviction::allkeys_lru});
    store.set("k", make_random_bytes(0, max_disk / 64 * 17));
    store.set("k", make_random_bytes(1, max_disk / 2));
    EXPECT_TRUE(store.get("k") == make_random_bytes(1, max_disk / 2));
    stream_value(store, "k", make_random_bytes(2, max_disk / 2));
    EXPECT_TRUE(store.get("k") == make_random_bytes(2, max_disk / 2));
    EXPECT_LE(store.stats().used_disk, max_disk);
  }
}

TEST_F(CollectionTest, OpeningFullStoreEvictsNothing) {
  Store store = open_blobs({.max_disk = 8_MiB, .eviction = Eviction::allkeys_lru});
  fill_store(store, 2000, 6000);
  const std::uint64_t key_count = store.size();
  store.close();
  store = open();
  ASSERT_TRUE(store::get_engine(store).quota.is_low_on_blob_space());
  collect_blobs(store);
  EXPECT_EQ(store.size(), key_count);
}

// A scan of the active file would seal it.
TEST_F(CollectionTest, VolatilePolicyScansNoFileIfNoBlobHasDeadline) {
  Store store(open_deterministic(open_directory(dir, true),
                                 {.max_disk = 8_MiB, .eviction = Eviction::volatile_lru},
                                 {.min_total_blob_bytes = 0}));
  store::Engine& engine = store::get_engine(store);
  for (std::uint64_t key = 0; !engine.quota.is_low_on_blob_space(); ++key)
    store.set(make_key(key), make_random_bytes(key, 6000));
  collect_blobs(store);
  EXPECT_TRUE(
      std::ranges::any_of(engine.write_path->blob_files.get_states(), &blob::FileState::is_active));
}

TEST_F(CollectionTest, CompactLeavesNoRemovedValue) {
  Store store = open_blobs();
  fill_store(store, 20, 10_KiB);
  store.set("erased", make_random_bytes(100, 10_KiB));
  store.set("replaced", make_random_bytes(101, 10_KiB));
  store.set("expired", make_random_bytes(102, 10_KiB), 1s);
  store.close();
  store = open_blobs();
  store.set("recent", make_random_bytes(103, 10_KiB));
  store.erase("recent");
  store.erase("erased");
  store.set("replaced", "small");
  clock->advance(1s);
  store.compact();
  for (std::uint64_t seed = 100; seed < 104; ++seed)
    EXPECT_FALSE(is_in_any_file(make_random_bytes(seed, 64))) << seed;
  expect_filled(store, 20, 10_KiB);
}

TEST_F(CollectionTest, First64KiBOfLargeValuesGoToLog) {
  Store store = open();
  store.set("first", make_random_bytes(0, 40_KiB));
  store.set("second", make_random_bytes(1, 20_KiB));
  EXPECT_THAT(find_files(".blob"), ::testing::IsEmpty());
  store.set("third", make_random_bytes(2, 4_KiB));
  EXPECT_EQ(find_files(".blob").size(), 1);
}

// The first files have 256 KiB.
TEST_F(CollectionTest, SmallerValueFillsPreviousFile) {
  Store store = open_blobs();
  fill_store(store, 3, 100_KiB);
  const std::string value = make_random_bytes(100, 50_KiB);
  store.set("smaller", value);
  EXPECT_TRUE(read_files(dir).at(std::ranges::min(find_files(".blob")).filename()).contains(value));
  store.close();
  store = open_blobs();
  expect_filled(store, 3, 100_KiB);
  EXPECT_TRUE(store.get("smaller") == value);
  EXPECT_LT(get_blob_file_bytes(), 352_KiB);
}

TEST_F(CollectionTest, CompactKeepsFileWithUnusedEnd) {
  Store store = open_blobs();
  fill_store(store, 300, 2_KiB);
  store.sync();
  const fs::path first_file = std::ranges::min(find_files(".blob"));
  ASSERT_EQ(fs::file_size(first_file), 256_KiB);
  ASSERT_TRUE(read_files(dir).at(first_file.filename()).ends_with(std::string(64, '\0')));
  store.compact();
  EXPECT_TRUE(fs::exists(first_file));
  expect_filled(store, 300, 2_KiB);
}

TEST_F(CollectionTest, CompactSucceedsInFullStore) {
  Store store = open_blobs({.max_disk = 8_MiB});
  EXPECT_ERROR(fill_store(store, 1000, 10_KiB), Errc::full, "max_disk");
  const std::uint64_t key_count = store.size();
  for (std::uint64_t key = 0; key < key_count; key += 20) store.erase(make_key(key));
  store.compact();
  EXPECT_FALSE(is_in_any_file(make_random_bytes(20, 64)));
  store.set("k", make_random_bytes(0, 10_KiB));
}

TEST_F(CollectionTest, FullStoreAcceptsSparseOverwritesOfSameSize) {
  Store store = open_blobs({.max_disk = 64_MiB});
  EXPECT_ERROR(fill_store(store, 40'000, 2_KiB), Errc::full, "max_disk");
  const std::uint64_t key_count = store.size();
  const std::string value = make_random_bytes(key_count, 2_KiB);
  for (std::uint64_t key = 0; key < key_count; key += 36)
    ASSERT_NO_THROW(store.set(make_key(key), value)) << key;
  EXPECT_EQ(store.size(), key_count);
  EXPECT_LE(store.stats().used_disk, 64_MiB);
}

TEST_F(CollectionTest, ClearLeavesNoRemovedValueAfterCloseOrKill) {
  Store store = open_blobs();
  store.set("cleared", make_random_bytes(0, 10_KiB));
  store.clear();
  store.set("kept", make_random_bytes(1, 10_KiB));
  const fs::path killed = copy_crash_image();
  store.close();
  EXPECT_FALSE(is_in_any_file(make_random_bytes(0, 64)));

  dir = killed;
  open_blobs().close();
  EXPECT_FALSE(is_in_any_file(make_random_bytes(0, 64)));
  EXPECT_TRUE(open_blobs().get("kept") == make_random_bytes(1, 10_KiB));
}

TEST_F(CollectionTest, OverwritesKeepDiskUsageBounded) {
  Store store = open_blobs({.log_retention = 0});
  for (std::uint64_t round = 0; round < 100; ++round) {
    store.set(make_key(round), make_random_bytes(round, 3_KiB));
    store.set("large", make_random_bytes(round, 2_MiB));
    collect_blobs(store);
  }
  store.close();
  EXPECT_LT(get_blob_file_bytes(), 80_MiB);
  store = open_blobs();
  expect_filled(store, 100, 3_KiB);
}

TEST_F(CollectionTest, RejectedSetsKeepDiskUsageBounded) {
  Store store = open({.max_keys = 1, .log_retention = 0});
  store.set("k", "v");
  const std::string value = make_random_bytes(0, 1_MiB);
  for (std::uint64_t key = 0; key < 24; ++key)
    EXPECT_ERROR(store.set(make_key(key), value), Errc::full, "max_keys");
  EXPECT_TRUE(wait_until([&] { return find_files(".blob").size() <= 8; }));
}

// The hook runs between the scan of a file and the commit of its relocations.
TEST_F(CollectionTest, RelocationYieldsToConcurrentChanges) {
  Store store = open_blobs();
  fill_store(store, 5, 10_KiB);
  store.erase(make_key(4));
  const fs::path file = find_files(".blob").front();
  hooks->set_once("write", ".blob", [&] {
    std::async(std::launch::async, [&] {
      store.set(make_key(1), "new");
      store.erase(make_key(2));
      store.expire(make_key(3), 1h);
    }).get();
  });
  store::get_engine(store).collection_cycle.compact();
  EXPECT_FALSE(fs::exists(file));
  const Contents expected = {{make_key(0), {make_random_bytes(0, 10_KiB), {}}},
                             {make_key(1), {"new", {}}},
                             {make_key(3), {make_random_bytes(3, 10_KiB), kStartTime + 1h}}};
  EXPECT_TRUE(scan_contents(store) == expected);
  Store recovered = open_at(copy_crash_image());
  EXPECT_TRUE(scan_contents(recovered) == expected);
  EXPECT_THAT(check(dir).damage, ::testing::IsEmpty());
}

// The hook runs in the first copy of a pass. The CLEAR seals that file, so the rest start another.
TEST_F(CollectionTest, ClearDuringPassLeavesNoCopiedValue) {
  Store store = open_blobs();
  fill_store(store, 5, 10_KiB);
  store.erase(make_key(4));
  hooks->set_once("write", ".blob",
                  [&] { std::async(std::launch::async, [&] { store.clear(); }).get(); });
  store::get_engine(store).collection_cycle.compact();
  ASSERT_EQ(store.size(), 0);
  store.close();
  for (std::uint64_t seed = 0; seed < 5; ++seed)
    EXPECT_FALSE(is_in_any_file(make_random_bytes(seed, 64))) << seed;
}

TEST_F(CollectionTest, CompactDuringPassLeavesNoCopiedValue) {
  Store store = open_blobs();
  store::Engine& engine = store::get_engine(store);
  fill_store(store, 5, 10_KiB);
  store.erase(make_key(4));
  std::future<void> compaction;
  hooks->set_once("write", ".blob", [&] {
    std::async(std::launch::async, [&] {
      store.erase(make_key(3));
      // As if the file of survivors were full.
      engine.write_path->blob_files.seal_files([](const blob::FileState&) { return true; });
    }).get();
    compaction = std::async(std::launch::async, [&] { engine.collection_cycle.compact(); });
    EXPECT_EQ(compaction.wait_for(50ms), std::future_status::timeout);
  });
  engine.collection_cycle.compact();
  compaction.get();
  EXPECT_FALSE(is_in_any_file(make_random_bytes(3, 64)));
  expect_filled(store, 3, 10_KiB);
}

TEST_F(CollectionTest, ConcurrentWritersAndReadOnlyHandleInFullCache) {
  constexpr std::uint64_t kMaxDisk = 8_MiB;
  constexpr std::uint64_t kKeyCount = 1000;
  const auto make_value = [](std::uint64_t key) {
    return make_random_bytes(key, key % 100 == 0 ? 600_KiB : 1_KiB + key * 30);
  };
  background_expiry = true;
  Store store = open({.max_disk = kMaxDisk, .eviction = Eviction::allkeys_adaptive});
  Store reader = open({.read_only = true});
  // The mutex delays other threads' next creation or deletion until the listing is complete.
  std::mutex mutex;
  std::uint64_t peak_bytes = 0;
  hooks->set([&](const std::string& step) {
    if (step.starts_with("write")) return;
    const std::lock_guard lock(mutex);
    std::uint64_t bytes = 0;
    for (const FileEntry& file : open_directory(dir, false)->list_files()) bytes += file.size;
    peak_bytes = std::max(peak_bytes, bytes);
  });
  const auto run_cache = [&](std::uint64_t seed) {
    TestRandom random(seed);
    for (int step = 0; step < 2000; ++step) {
      const std::uint64_t key = random.next_below(random.one_in(2) ? 50 : kKeyCount);
      const std::string value = make_value(key);
      ASSERT_TRUE(reader.get(make_key(key)).value_or(value) == value) << key;
      if (const auto view = store.get_view(make_key(key))) {
        ASSERT_TRUE(view->bytes() == value) << key;
      } else {
        seed == 0 ? stream_value(store, make_key(key), value)
                  : void(store.set(make_key(key), value));
      }
    }
  };
  std::future<void> other = std::async(std::launch::async, run_cache, 0);
  run_cache(1);
  other.get();
  EXPECT_GT(store.stats().evicted_keys, 500);
  EXPECT_EQ(store.stats().background_error, "");
  store.close();
  hooks->set({});
  EXPECT_LE(peak_bytes, kMaxDisk);
  EXPECT_THAT(check(dir).damage, ::testing::IsEmpty());
}

TEST_F(CollectionTest, LowerMaxDiskEvictsOnlyTheExcess) {
  Store store = open_blobs();
  fill_store(store, 2000, 20_KiB);
  store.set_limits({.max_disk = 32_MiB, .eviction = Eviction::allkeys_lru});
  EXPECT_LE(store.stats().used_disk, 32_MiB);
  EXPECT_GT(store.size(), 16_MiB / 20_KiB);

  // Each remaining file is now a large part of the quota.
  store.set_limits({.max_disk = 8_MiB});
  EXPECT_LE(store.stats().used_disk, 8_MiB);
  EXPECT_GT(store.size(), 5_MiB / 20_KiB);
}

TEST_F(CollectionTest, ExpiredBlobsAreRemovedBeforeAnyEviction) {
  Store store = open_blobs({.max_disk = 8_MiB, .eviction = Eviction::allkeys_lru});
  for (std::uint64_t key = 0; key < 2000; ++key) {
    store.set(make_key(key), make_random_bytes(key, 20_KiB),
              key % 10 == 0 ? Expiry(never) : Expiry(50ms));
    clock->advance(1ms);
  }
  EXPECT_EQ(store.stats().evicted_keys, 0);
}

TEST_F(CollectionTest, ReferencesInMemoryFollowRelocationAndExpire) {
  Store store = open_blobs();
  for (std::uint64_t seed = 0; seed < 4; ++seed)
    store.set(make_key(seed), make_blob_value(seed, 3_KiB));
  const auto count_entries = [&] {
    std::size_t count = 0;
    store::get_engine(store).partitions.for_each(
        [&](const store::Partition& partition, std::uint32_t) {
          count += partition.get_keyspace().size();
        });
    return count;
  };
  store.checkpoint();
  EXPECT_EQ(count_entries(), 4);
  store.close();
  store = open_blobs();
  EXPECT_TRUE(store.get_view(make_key(0)) && store.get_range(make_key(1), 0, 1));
  EXPECT_EQ(count_entries(), 2);
  store.erase(make_key(3));
  for (int round = 0; round < 2; ++round) {
    store.compact();
    for (std::uint64_t seed = 0; seed < 3; ++seed) {
      EXPECT_TRUE(store.expire(make_key(seed), 1h * (round + 1)));
      EXPECT_TRUE(store.get(make_key(seed)) == make_blob_value(seed, 3_KiB)) << seed;
    }
  }
}

TEST_F(CollectionTest, ReadOnlyHandleFollowsRelocation) {
  Store store = open_blobs();
  fill_store(store, 10, 10_KiB);
  store.checkpoint();
  Store reader = open({.read_only = true});
  EXPECT_EQ(reader.size(), 10);
  const fs::path file = find_files(".blob").front();
  store.erase(make_key(9));
  store::get_engine(store).collection_cycle.compact();
  ASSERT_FALSE(fs::exists(file));
  expect_filled(reader, 9, 10_KiB);
  EXPECT_FALSE(reader.get(make_key(9)));
}

TEST_F(CollectionTest, ManyFilesNeedFewDescriptorsAndOpenMapsNone) {
  constexpr std::uint64_t kFileCount = 1000;
  const auto count_descriptors = [] {
    return std::distance(fs::directory_iterator("/proc/self/fd"), {});
  };
  const auto count_mappings = [] {
    std::ifstream maps("/proc/self/maps");
    std::uint64_t count = 0;
    for (std::string line; std::getline(maps, line);) count += line.contains(".blob") ? 1 : 0;
    return count;
  };
  Store store = open_blobs({.max_disk = 16_MiB, .sync = Sync::no});
  const auto initial_count = count_descriptors();
  for (std::uint64_t key = 0; key < kFileCount; ++key) {
    store.set(make_key(key), make_random_bytes(key, 2_KiB));
    store::get_engine(store).write_path->blob_files.seal_files([](auto&) { return true; });
    ASSERT_LE(count_descriptors(), initial_count + 70);
  }
  store.sync();
  dir = copy_crash_image();
  ASSERT_EQ(find_files(".blob").size(), kFileCount);
  store = open_blobs();
  EXPECT_EQ(count_mappings(), 0);
  expect_filled(store, kFileCount, 2_KiB);
  EXPECT_LE(count_descriptors(), initial_count + 1);

  const auto directory = open_directory(dir, false);
  store.close();
  EXPECT_LE(find_files(".blob").size(), kFileCount / 2);
  blob::FileCache cache(*directory);
  for (std::uint64_t number = 0; number < 5000; ++number) {
    std::ofstream(dir / blob::make_file_name(number)) << 'x';
    std::ignore = cache.get_file({.file_number = number});
  }
  EXPECT_LE(count_mappings(), 4096);
}

}  // namespace
}  // namespace ttlstore::test
