// Blob files that are missing, corrupt or unwritable.
#include "blob/blob_fixture.hpp"

namespace ttlstore::test {
namespace {

using BlobCorruptionTest = BlobTest;

TEST_F(BlobCorruptionTest, DeletedFileLosesOnlyItsKeys) {
  Store store = open_blobs({.max_disk = 16_MiB});
  fill_store(store, 10, 100_KiB);
  store.set("lost", make_random_bytes(0, 1_MiB));
  store.close();
  const fs::path file = find_files(".blob").back();
  fs::remove(file);
  store = open_blobs();
  EXPECT_ERROR(store.get("lost"), Errc::damaged, file.string());
  EXPECT_ERROR(store.open_reader("lost"), Errc::damaged, file.string());
  EXPECT_ERROR(open({.read_only = true}).get("lost"), Errc::damaged, file.string());
  expect_filled(store, 10, 100_KiB);
  store.close();

  RepairReport report;
  store = Store::open(dir, {.on_repair = [&](const RepairReport& result) { report = result; }});
  EXPECT_EQ(std::pair(report.kept_keys, report.lost_keys), std::pair(10UL, 1UL));
  EXPECT_FALSE(store.get("lost"));
  expect_filled(store, 10, 100_KiB);
}

TEST_F(BlobCorruptionTest, KeysOfDeletedFileCanBeReplacedErasedAndEvicted) {
  Store store = open_blobs({.max_disk = 8_MiB, .eviction = Eviction::allkeys_lru});
  fill_store(store, 100, 10_KiB);
  fs::remove(find_files(".blob").front());
  store.set(make_key(0), "new");
  EXPECT_TRUE(store.erase(make_key(1)));
  for (std::uint64_t key = 100; key < 2000; ++key)
    store.set(make_key(key), make_random_bytes(key, 10_KiB));
  EXPECT_GT(store.size(), 400);
}

TEST_F(BlobCorruptionTest, RangeReadVerifiesOnlyItsChunks) {
  const std::string value = make_random_bytes(0, 200_KiB);
  Store store = open_blobs();
  store.set("k", value);
  store.close();
  flip_byte(find_files(".blob").front(), 100_KiB);
  store = open_blobs();
  EXPECT_TRUE(store.get_range("k", 0, 64_KiB) == value.substr(0, 64_KiB));
  EXPECT_ERROR(store.get_range("k", 99_KiB, 2_KiB), Errc::damaged, ".blob");
  EXPECT_ERROR(store.get_view("k"), Errc::damaged, ".blob");
}

TEST_F(BlobCorruptionTest, RepairsSameFileTwice) {
  Store store = open_blobs();
  fill_store(store, 4, 10_KiB);
  store.close();
  const fs::path file = find_files(".blob").front();
  for (const std::uint64_t offset : {35_KiB, 25_KiB}) {
    flip_byte(file, offset);
    EXPECT_EQ(repair(dir).lost_keys, 1);
    EXPECT_THAT(check(dir).damage, ::testing::IsEmpty());
  }
  store = open_blobs();
  expect_filled(store, 2, 10_KiB);
}

TEST_F(BlobCorruptionTest, RandomCorruptionNeverReturnsWrongValue) {
  constexpr std::uint64_t kKeyCount = 24;
  const auto make_value = [](std::uint64_t key) {
    return make_blob_value(key, 2_KiB + key * 3000);
  };
  Store store = open_blobs({.max_disk = 16_MiB});
  for (std::uint64_t key = 0; key < kKeyCount; ++key) {
    store.set(make_key(key), make_value(key));
    if (key == kKeyCount / 2) store.checkpoint();
  }
  store.close();
  const Files original_files = read_files(dir);
  const std::vector<fs::path> paths = find_files(".blob");
  for (std::uint64_t seed = 0; seed < 60UL * static_cast<std::uint64_t>(get_seed_multiplier());
       ++seed) {
    SCOPED_TRACE(seed);
    TestRandom random(seed);
    write_files(dir, original_files);
    const fs::path& path = random.pick(paths);
    const std::uint64_t offset = random.next_below(random.one_in(4) ? 64 : fs::file_size(path));
    switch (random.next_below(5)) {
      case 0: fs::resize_file(path, offset); break;
      case 1: overwrite_bytes(path, offset, std::string(4_KiB, '\0')); break;
      case 2: overwrite_bytes(path, 0, read_file(random.pick(paths))); break;
      default: flip_byte(path, offset);
    }
    const bool is_reported = !check(dir).damage.empty();
    // Garbage collection must neither hide corruption nor spread it.
    store = open_blobs();
    if (random.one_in(2)) store.compact();
    std::uint64_t error_count = 0;
    for (std::uint64_t key = 0; key < kKeyCount; ++key) {
      try {
        EXPECT_TRUE(store.get(make_key(key)) == make_value(key)) << key;
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), Errc::damaged) << error.what();
        ++error_count;
      }
    }
    store.close();
    EXPECT_EQ(is_reported, error_count > 0);
    EXPECT_EQ(repair(dir).lost_keys, error_count);
    EXPECT_THAT(check(dir).damage, ::testing::IsEmpty());
    ASSERT_FALSE(HasFailure());
  }
}

TEST_F(BlobCorruptionTest, FailedBlobWriteKeepsOldValue) {
  Store store = open_blobs();
  store.set("k", "old");
  for (const char* verb : {"create", "allocate", "write"}) {
    hooks->inject_error(verb, ".blob", EIO);
    EXPECT_ERROR(store.set("k", make_random_bytes(0, 10_KiB)), make_error_code(std::errc::io_error),
                 "");
    EXPECT_EQ(store.get("k"), "old");
  }
  hooks->set({});
  fill_store(store, 3, 10_KiB);
  store.compact();
  expect_filled(store, 3, 10_KiB);
}

TEST_F(BlobCorruptionTest, EachStepOfCollectionCanFail) {
  Store store = open_blobs();
  fill_store(store, 4, 10_KiB);
  store.erase(make_key(3));
  store.close();
  const Files original_files = read_files(dir);
  for (int failing_step = 1, step_count = 1; step_count >= failing_step - 1; ++failing_step) {
    SCOPED_TRACE(failing_step);
    write_files(dir, original_files);
    store = open_blobs();
    step_count = 0;
    hooks->set([&](const std::string& step) {
      if (++step_count == failing_step) throw make_system_error(EIO, step);
    });
    store::Engine& engine = store::get_engine(store);
    engine.partitions.error_handler.run_catching([&] { engine.collection_cycle.compact(); });
    hooks->set({});
    expect_filled(store, 3, 10_KiB);
    {
      const Store destroyed = std::move(store);
    }
    EXPECT_THAT(check(dir).damage, ::testing::IsEmpty());
    store = open_blobs();
    store.compact();
    expect_filled(store, 3, 10_KiB);
    EXPECT_FALSE(is_in_any_file(make_random_bytes(3, 64)));
    store.close();
  }
}

TEST_F(BlobCorruptionTest, FailedBlobSyncRejectsWritesUntilReopen) {
  Store store = open_blobs();
  fill_store(store, 3, 10_KiB);
  hooks->inject_error("sync", ".blob", EIO);
  EXPECT_ERROR(store.sync(), Errc::sync_failed, "reopened");
  hooks->set({});
  EXPECT_ERROR(store.set("k", make_random_bytes(0, 10_KiB)), Errc::sync_failed, "reopened");
  EXPECT_ERROR(store.close(), Errc::sync_failed, "reopened");
  store = open_blobs();
  expect_filled(store, 3, 10_KiB);
}

}  // namespace
}  // namespace ttlstore::test
