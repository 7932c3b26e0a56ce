// Real file systems that fill up or fail. A SIGBUS would end the test program.
#include <sstream>

#include "support/mounted_disk.hpp"

namespace ttlstore::test {
namespace {

const std::error_code kNoSpace = make_error_code(std::errc::no_space_on_device);

class FullDiskTest : public ::testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (const auto reason = MountedDisk::get_skip_reason(GetParam())) GTEST_SKIP() << *reason;
    disk.emplace(GetParam(), 40_MiB);
    dir = disk->get_path() / "store";
  }

  // Returns the final key count.
  static std::uint64_t write_until_full(Store& store, std::uint64_t keys) {
    const auto write = [&] {
      for (;; ++keys) store.set(make_key(keys), make_random_bytes(keys, 1000), 1h);
    };
    EXPECT_ERROR(write(), kNoSpace, "free some space");
    EXPECT_EQ(store.size(), keys);
    return keys;
  }

  std::optional<MountedDisk> disk;
  fs::path dir;
};

TEST_P(FullDiskTest, RejectsWritesServesReadsAndResumes) {
  Store store = Store::open(dir, {.max_memory = 1_MiB});
  fill_store(store, 1000, 1000, 1h);
  store.checkpoint();
  disk->fill(3_MiB);
  std::uint64_t keys = write_until_full(store, 1000);
  disk->fill();
  keys = write_until_full(store, keys);
  EXPECT_ERROR(store.set("large", make_random_bytes(0, 2_MiB)), kNoSpace, "free some space");
  expect_filled(store, keys, 1000);
  Store reader = Store::open(dir, {.read_only = true});
  expect_filled(reader, keys, 1000);
  std::ostringstream backup;
  EXPECT_EQ(dump(reader, backup).dumped, keys);

  disk->release_space();
  fill_store(store, keys + 1000, 1000);
  store.close();
  store = Store::open(dir);
  expect_filled(store, keys + 1000, 1000);
  EXPECT_TRUE(check(dir).damage.empty());
}

TEST_P(FullDiskTest, OpensReadOnlyAndKeepsContentsAfterFailedLoad) {
  Store store = Store::open(dir);
  fill_store(store, 500, 1000);
  store.close();
  disk->fill();
  store = Store::open(dir, {.read_only = true});
  expect_filled(store, 500, 1000);

  const auto replace = [&] {
    Load load(dir, {}, {.mode = LoadMode::replace});
    for (std::uint64_t key = 0; key < 100; ++key)
      load.add({make_key(key), make_random_bytes(key, 100'000)});
    load.commit();
  };
  EXPECT_ERROR(replace(), kNoSpace, "free some space");
  expect_filled(store, 500, 1000);
  disk->release_space();
  replace();
  expect_filled(store, 100, 100'000);
}

TEST_P(FullDiskTest, RejectsBlobsUntilKeysAreErased) {
  constexpr std::size_t kValueBytes = 100'000;
  Store store = Store::open(dir);
  disk->fill(8_MiB);
  EXPECT_ERROR(fill_store(store, 1000, kValueBytes), kNoSpace, "free some space");
  const std::uint64_t key_count = store.size();
  EXPECT_GT(key_count, 30);
  EXPECT_ERROR(store.open_writer("stream").write(make_random_bytes(0, 4_MiB)), kNoSpace,
               "free some space");
  expect_filled(store, key_count, kValueBytes);

  for (std::uint64_t key = 0; key < key_count; ++key) store.erase(make_key(key));
  fill_store(store, key_count / 2, kValueBytes);
  store.close();
  store = Store::open(dir, {.read_only = true});
  expect_filled(store, key_count / 2, kValueBytes);
  EXPECT_TRUE(check(dir).damage.empty());
}

INSTANTIATE_TEST_SUITE_P(On, FullDiskTest, ::testing::Values("ext4", "xfs", "btrfs", "tmpfs"),
                         [](const auto& test) { return test.param; });

TEST(FailingDiskTest, FailedSyncRejectsWritesUntilReopen) {
  if (const auto reason = MountedDisk::get_skip_reason("ext4")) GTEST_SKIP() << *reason;
  const MountedDisk backing_disk("tmpfs", 16_MiB);
  const MountedDisk disk("ext4", 64_MiB, &backing_disk);
  Store store = Store::open(disk.get_path() / "store", {.sync = Sync::no});
  store.set("synced", "v");
  store.sync();
  store.set("unsynced", make_random_bytes(0, 1_MiB));
  backing_disk.fill();
  EXPECT_ERROR(store.sync(), Errc::sync_failed, "reopened");
  backing_disk.release_space();
  EXPECT_ERROR(store.set("k", "v"), Errc::sync_failed, "reopened");
  EXPECT_ERROR(store.sync(), Errc::sync_failed, "reopened");
  EXPECT_EQ(store.get("synced"), "v");
  EXPECT_ERROR(store.close(), Errc::sync_failed, "reopened");
}

TEST(FailingDiskTest, StalledSnapshotReleasesFilesForWriter) {
  if (const auto reason = MountedDisk::get_skip_reason("tmpfs")) GTEST_SKIP() << *reason;
  const MountedDisk disk("tmpfs", 8_MiB);
  const fs::path dir = disk.get_path() / "store";
  Store store = Store::open(dir, {.max_disk = 8_MiB, .eviction = Eviction::allkeys_lru});
  fill_store(store, 300, 20'000);
  bool stalled = false;
  const auto stall = [&](const Entry&) {
    if (!std::exchange(stalled, true)) fill_store(store, 1500, 20'000);
  };
  EXPECT_ERROR(Snapshot::take(dir).for_each(stall), Errc::yielded, "nearly full");
}

}  // namespace
}  // namespace ttlstore::test
