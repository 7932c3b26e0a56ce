// After ENOSPC or EDQUOT, a store must reclaim unneeded space before it reports the error.
#include <fstream>

#include "base/error.hpp"
#include "engine/engine.hpp"
#include "support/mounted_disk.hpp"

namespace ttlstore::test {
namespace {

// The parameter is the errno of a failed allocation.
class RetainedLogTest : public StoreTest, public ::testing::WithParamInterface<int> {
 protected:
  // Fills the last segment, and fails allocations until the oldest segment is deleted.
  Store open_on_full_disk(int dirty_key_count = 1) {
    Store store(std::make_unique<store::Engine>(
        wrap_with_hooks(open_directory(dir, true), hooks),
        Options{.max_memory = 256_KiB, .clock = clock},
        store::InternalOptions{
            .hash_seed = kHashSeed, .has_threads = false, .min_total_blob_bytes = unlimited}));
    for (int index = 0; index < 20; ++index) store.set("page", make_random_bytes(index, 20'000));
    store.set(std::string(max_key_size, 'k'), "v", 1s);
    store.compact();
    for (int index = 0; index < 4; ++index) store.set("page", make_random_bytes(index, 30'000));
    store.checkpoint();
    fill_store(store, dirty_key_count, 0);
    EXPECT_GT(store.stats().retained_log_bytes, 0);
    hooks->set([oldest = find_files(".log").front(), number = GetParam()](const std::string& step) {
      if (step.starts_with("allocate") && fs::exists(oldest)) throw make_system_error(number, step);
    });
    return store;
  }

  const std::string value = make_random_bytes(0, 100'000);
};

TEST_P(RetainedLogTest, IsDeletedForSet) { EXPECT_TRUE(open_on_full_disk().set("k", value)); }

TEST_P(RetainedLogTest, IsDeletedForGetOrCompute) {
  Store store = open_on_full_disk();
  int load_count = 0;
  store.get_or_compute("k", [&] { return ++load_count, value; });
  EXPECT_EQ(store.get("k"), value);
  EXPECT_EQ(load_count, 1);
}

TEST_P(RetainedLogTest, IsDeletedForBatch) {
  Store store = open_on_full_disk();
  int run_count = 0;
  store.batch([&](Batch& batch) { batch.set("k", value), ++run_count; });
  EXPECT_EQ(store.get("k"), value);
  EXPECT_EQ(run_count, 1);
}

TEST_P(RetainedLogTest, IsDeletedForExpiry) {
  Store store = open_on_full_disk();
  clock->advance(1s);
  EXPECT_EQ(store.remove_expired(), 1);
}

TEST_P(RetainedLogTest, IsDeletedForCheckpoint) {
  Store store = open_on_full_disk();
  store.checkpoint();
  EXPECT_EQ(store.stats().retained_log_bytes, 0);
}

TEST_P(RetainedLogTest, IsDeletedForBackgroundCheckpoint) {
  Store store = open_on_full_disk(1700);
  const std::uint64_t checkpoint_count = store.stats().checkpoints;
  for (int run = 0; run < 2; ++run)
    store::run_background_task(store::get_engine(store), store::BackgroundTask::checkpoint);
  EXPECT_GT(store.stats().checkpoints, checkpoint_count);
  EXPECT_EQ(store.stats().retained_log_bytes, 0);
  EXPECT_EQ(store.stats().background_error, "");
}

INSTANTIATE_TEST_SUITE_P(On, RetainedLogTest, ::testing::Values(ENOSPC, EDQUOT),
                         [](const auto& test) {
                           return test.param == ENOSPC ? "ENOSPC" : "EDQUOT";
                         });

class ObsoleteDataTest : public ::testing::TestWithParam<const char*> {};

TEST_P(ObsoleteDataTest, IsReclaimedAfterAnotherFileFillsDisk) {
  if (const auto reason = MountedDisk::get_skip_reason(GetParam())) GTEST_SKIP() << *reason;
  const MountedDisk disk(GetParam(), 40_MiB);
  Store store = Store::open(disk.get_path() / "store");
  fill_store(store, 100, 100'000);
  store.compact();
  disk.fill();
  // Writes until even an empty set does not fit in the last segment.
  const auto fill_log = [&] {
    for (int index = 0; index < 100'000; ++index) store.set("", "");
  };
  EXPECT_ERROR(fill_log(), make_error_code(std::errc::no_space_on_device), "free some space");
  disk.fill();

  store.clear();
  store.set("page", make_random_bytes(0, 1_MiB));
  store.compact();
  EXPECT_EQ(store.get("page"), make_random_bytes(0, 1_MiB));
  EXPECT_LT(store.stats().used_disk, 2_MiB);
  store.close();
  EXPECT_THAT(check(disk.get_path() / "store").damage, ::testing::IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(On, ObsoleteDataTest, ::testing::Values("ext4", "tmpfs"),
                         [](const auto& test) { return test.param; });

using ForeignFileTest = StoreTest;

TEST_F(ForeignFileTest, StopsCountingAgainstMaxDiskAfterDeletion) {
  for (const Eviction policy : {Eviction::noeviction, Eviction::allkeys_lru}) {
    open({.max_disk = 8_MiB, .eviction = policy}).close();
    std::ofstream(dir / "old.damaged") << make_random_bytes(0, 5_MiB);
    Store store = open();
    fs::remove(dir / "old.damaged");
    fill_store(store, 350, 10'000);
    EXPECT_EQ(store.size(), 350);
    store.close();
    fs::remove_all(dir);
  }
}

}  // namespace
}  // namespace ttlstore::test
