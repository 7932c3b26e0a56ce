#include <thread>

#include "engine/engine.hpp"
#include "support/deterministic.hpp"
#include "support/fixture.hpp"
#include "support/inline_values.hpp"

namespace ttlstore::test {
namespace {

using ::testing::ElementsAre;
using CheckpointTest = StoreTest;

TEST_F(CheckpointTest, KillAtAnyStepKeepsAllKeysAndAtomicBatches) {
  Store store = open({.sync = Sync::no});
  fill_store(store, 50, 10);
  store.checkpoint();
  store.batch([](Batch& batch) {
    for (int key = 0; key < 40; ++key) batch.set(make_key(key), make_random_bytes(key, 20));
    for (int key = 40; key < 50; ++key) batch.erase(make_key(key));
  });
  std::vector<fs::path> copies;
  hooks->set([&](const std::string&) { copies.push_back(copy_crash_image()); });
  store.checkpoint();
  hooks->set({});
  ASSERT_GT(copies.size(), 100);
  for (const fs::path& copy : copies) {
    Store recovered = open_at(copy);
    ASSERT_EQ(recovered.size(), 40);
    ASSERT_EQ(scan_all(recovered).size(), 40);
    expect_filled(recovered, 40, 20);
  }
}

TEST_F(CheckpointTest, ConcurrentWritesAndClearsRecoverExactly) {
  // No background thread may delete a file while the crash image is copied.
  Store store(open_deterministic(open_directory(dir, true), {.sync = Sync::no, .clock = clock}));
  {
    const std::jthread checkpointer([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) store.checkpoint();
    });
    for (std::size_t round = 1; round <= 6; ++round) {
      if (round % 2 == 1) store.clear();
      store.batch([&](Batch& batch) {
        for (int key = 0; key < 8000; ++key) batch.set(make_key(key), "old");
      });
      fill_store(store, 8000, round);
    }
  }
  Store recovered = open_at(copy_crash_image());
  EXPECT_EQ(recovered.size(), 8000);
  expect_filled(recovered, 8000, 6);
}

TEST_F(CheckpointTest, WaitsForAWriteThatIsAppendedAndNotYetApplied) {
  Store store = open({.sync = Sync::no});
  store.set("k", "old");
  std::thread checkpointer;
  hooks->set_once("write", ".log", [&] {
    checkpointer = std::thread([&] { store.checkpoint(); });
    std::this_thread::sleep_for(20ms);  // Lets the checkpoint run, unless it is blocked.
  });
  store.set("k", "new");
  checkpointer.join();
  EXPECT_EQ(open_at(copy_crash_image()).get("k"), "new");
}

TEST_F(CheckpointTest, SyncsLogBeforePublishingManifest) {
  Store store = open({.sync = Sync::no});
  store.set("k", "v");
  std::vector<std::string> steps;
  hooks->set([&](const std::string& step) {
    if (step.starts_with("sync") || step.starts_with("rename")) steps.push_back(step);
  });
  store.checkpoint();
  hooks->set({});
  EXPECT_THAT(steps, ElementsAre("sync 0000000000000000.mdb", "sync 0000000000000000.log",
                                 "sync ttlstore.manifest.new", "sync directory",
                                 "rename ttlstore.manifest.new", "sync directory"));
}

TEST_F(CheckpointTest, KeepsConcurrentlyModifiedKeysDirty) {
  Store store = open();
  store.set("k", "captured");
  hooks->set_once("sync", ".mdb", [&] { store.set("k", "newer", 1s); });
  store.checkpoint();
  store.checkpoint();
  EXPECT_EQ(open({.read_only = true}).get("k"), "newer");
  clock->advance(1s);
  EXPECT_EQ(store.remove_expired(), 1);
}

TEST_F(CheckpointTest, DoesNotUndoConcurrentClear) {
  Store store = open();
  fill_store(store, 200, 10);
  hooks->set_once("sync", ".mdb", [&] {
    store.clear();
    store.set("after", "v");
  });
  store.checkpoint();
  EXPECT_THAT(scan_all(store), ElementsAre("after"));
  store.close();
  store = open();
  EXPECT_THAT(scan_all(store), ElementsAre("after"));
  EXPECT_TRUE(wait_until([&] { return find_files(".mdb").size() <= 1; }));
}

TEST_F(CheckpointTest, DirtyValuePointerSurvivesSegmentDeletion) {
  Store store = open_without_blobs(dir, clock, {.log_retention = 0}, hooks);
  fill_store(store, 1, 1_MiB);
  const fs::path segment = find_files(".log").back();
  store.set(make_key(0) + "-pad", std::string(1_MiB, 'p'));
  // Every checkpoint finds the value pointer dirty again.
  hooks->set([&](const std::string& step) {
    if (step == "sync ttlstore.manifest.new") store.expire(make_key(0), clock->now() + 1h);
    clock->advance(1ms);
  });
  store.checkpoint();
  hooks->set({});
  ASSERT_FALSE(fs::exists(segment));
  expect_filled(store, 1, 1_MiB);
  store.checkpoint();
  expect_filled(store, 1, 1_MiB);
}

TEST_F(CheckpointTest, FailedSyncKeepsDataAndDeletesPartialFiles) {
  Store store = open();
  fill_store(store, 100, 100);
  for (const char* file : {".mdb", "manifest.new"}) {
    hooks->inject_error("sync", file, ENOSPC);
    EXPECT_ERROR(store.checkpoint(), make_error_code(std::errc::no_space_on_device), file);
    EXPECT_TRUE(find_files(".mdb").empty() && find_files(".new").empty());
  }
  hooks->set({});
  store.checkpoint();
  store.close();
  store = open();
  expect_filled(store, 100, 100);
}

TEST_F(CheckpointTest, FailedManifestSyncKeepsFilesOfBothVersions) {
  Store store = open();
  store.set("k", "old");
  store.checkpoint();
  store.set("k", "new");
  hooks->set_once("rename", "", [&] { hooks->inject_error("sync", "directory", EIO); });
  EXPECT_ERROR(store.checkpoint(), Errc::sync_failed, "sync directory: Input/output error");
  hooks->set({});
  EXPECT_EQ(find_files(".mdb").size(), 2);
  EXPECT_ERROR(store.set("k", "newer"), Errc::sync_failed, "reopened");
  EXPECT_EQ(open_at(copy_crash_image()).get("k"), "new");
}

TEST_F(CheckpointTest, CloseCheckpointsLargeLog) {
  Store store = open();
  fill_store(store, 1000, 2000);
  store.close();
  EXPECT_EQ(open({.read_only = true}).stats().hot_keys, 0);
}

// While a lookup has released the lock to read the cold tier, applies the effects of an erase and a
// checkpoint to the partition.
TEST_F(CheckpointTest, ColdReadRacingWithEraseDoesNotReturnKey) {
  {
    Store store = open();
    store.set("k", make_random_bytes(0, 30'000));
    store.checkpoint();
  }
  for (bool has_raced = false; !has_raced;) {
    store::Engine engine(open_directory(dir, false), {.read_only = true});
    const HashedKey key = engine.partitions.hasher("k");
    store::Partition& partition = engine.partitions[key.partition];
    DistributedSharedMutex& mutex = *partition.lock().mutex();
    std::atomic<bool> started = false;
    std::optional<bool> found;
    std::thread lookup([&] {
      store::Partition::Lock lock = partition.lock();
      started = true;
      std::this_thread::sleep_for(100us);  // Until the other thread is spinning.
      found = partition.find_key(key, &lock).stored;
    });
    while (!started || !mutex.try_lock()) continue;
    has_raced = !found.has_value();
    partition.apply_change(
        {.op = Op::del, .key = "k", .previous = {true, false, 30'000}, .sequence = 2}, key);
    auto empty = std::make_shared<const cold::TableList>();
    partition.freeze_dirty_set();
    partition.install_tables(empty, {.address = 1_MiB, .sequence = 2});
    while (partition.mark_clean()) continue;
    mutex.unlock();
    lookup.join();
    EXPECT_EQ(found, !has_raced);
  }
}

}  // namespace
}  // namespace ttlstore::test
