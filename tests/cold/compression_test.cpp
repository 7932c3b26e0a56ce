#include "base/random.hpp"
#include "engine/engine.hpp"
#include "recovery/open_store.hpp"
#include "support/fixture.hpp"
#include "support/inline_values.hpp"

namespace ttlstore::test {
namespace {

std::string make_user_json(std::uint64_t number) {
  return R"({"user":)" + std::to_string(mix64(number) % 100'000) +
         R"(,"role":"customer","locale":"en_GB","newsletter":false,"theme":"dark"})";
}

std::string make_html_page(std::uint64_t number) {
  return "<html><head><meta charset=\"utf-8\"><title>Order " + std::to_string(mix64(number)) +
         "</title></head><body>Thank you for shopping with us.</body></html>";
}

using CompressionTest = StoreTest;

TEST_F(CompressionTest, SmallValuesUseDictionaryThatSurvivesReopen) {
  Store store = open();
  for (int key = 0; key < 20'000; ++key) store.set(make_key(key), make_user_json(key));
  store.close();
  store = open();
  EXPECT_GT(store.stats().compression_ratio, 2.5);
  const std::uint64_t cold_bytes = store.stats().cold_bytes;
  // Too few values to train a new dictionary.
  for (int key = 0; key < 500; ++key) store.set(make_key(key), make_user_json(key));
  store.compact();
  EXPECT_LE(store.stats().cold_bytes, cold_bytes + 16_KiB);
  store.close();
  store = open({.read_only = true});
  for (int key = 0; key < 20'000; ++key) ASSERT_EQ(store.get(make_key(key)), make_user_json(key));
}

TEST_F(CompressionTest, RetrainsDictionaryForNewDataAndReadsOldValues) {
  Store store = open();
  const auto value = [](int key) { return key < 5000 ? make_user_json(key) : make_html_page(key); };
  for (int key = 0; key < 80'000; ++key) {
    store.set(make_key(key), value(key));
    if (key % 5000 == 4999) store.checkpoint();
  }
  store.compact();
  EXPECT_GT(store.stats().compression_ratio, 2);
  store.close();
  store = open();
  for (int key = 0; key < 80'000; key += 7) ASSERT_EQ(store.get(make_key(key)), value(key));
}

TEST_F(CompressionTest, CompressesLargeValuesByChunk) {
  Store store = open();
  const std::string value =
      std::string(1_MiB, 'a') + make_random_bytes(0, 1_MiB) + std::string(99, 'b');
  store.set("large", value);
  store.set("medium", value.substr(0, 20'000));
  store.checkpoint();
  EXPECT_NEAR(store.stats().compression_ratio, 2, 0.1);
  store.close();
  EXPECT_TRUE(open().get("large") == value);
  EXPECT_TRUE(open().get("medium") == value.substr(0, 20'000));
}

TEST_F(CompressionTest, CompressesLargeValueAmongIncompressibleValues) {
  Store store = open();
  fill_store(store, 2000, 5000);
  for (int key = 0; key < 10; ++key)
    store.set("large" + make_key(key), std::string(1'000'000, 'a'));
  store.checkpoint();
  EXPECT_GT(store.stats().compression_ratio, 1.95);
}

TEST_F(CompressionTest, StoresIncompressibleValuesUncompressed) {
  Store store = open();
  fill_store(store, 5000, 100);
  store.set("large", make_random_bytes(0, 1_MiB));
  store.checkpoint();
  EXPECT_EQ(store.stats().compression_ratio, 1);
}

class DeferredCompressionTest : public StoreTest {
 protected:
  static constexpr int kKeys = 8000;

  static std::string make_value(int key) { return make_html_page(key) + std::string(3000, ' '); }

  // Writes 24 MiB of tables with deferred compression, as checkpoints do under fast writes.
  void SetUp() override {
    Store store = open_without_blobs(dir, clock, {.sync = Sync::no});
    for (int key = 0; key < kKeys; ++key) {
      store.set(make_key(key), make_value(key));
      if (key == 200) store.checkpoint();  // These are compressed, and must stay readable.
    }
    uncompressed_directory = copy_crash_image();

    store::QuotaDirectory directory(open_directory(uncompressed_directory, false));
    directory.measure_files();
    const store::Manifest manifest = store::load_manifest(directory);
    store::Partitions partitions(directory, kHashSeed, false, {256_MiB, Eviction::noeviction});
    ipc::Coordinator coordinator;
    const auto held = coordinator.write_lock.lock();
    partitions.coordinator = &coordinator;
    store::QuotaTracker quota(directory, partitions.hasher, coordinator.control);
    TrustedTimeSource time(clock.get(), {});
    blob::FileSet blob_files(directory, 0, coordinator, nullptr);
    store::WalManager wal(directory, manifest.directory_id, partitions.segments,
                          store::Replayer(directory, partitions, manifest).get_log_end(), time,
                          blob_files, coordinator, Sync::no);
    store::VersionSet versions(directory, wal, coordinator, manifest);
    store::CheckpointJob job(partitions, wal, quota, versions);
    for (std::uint32_t index = 0; index < kPartitionCount; ++index) {
      job.run(index, store::CompactionMode::tiered_uncompressed);
      const store::Partition::Lock lock = partitions[index].lock();
      ASSERT_TRUE(partitions[index].get_usage().tables.compression_deferred);
    }
  }

  static void expect_all_values(Store& store) {
    for (int key = 0; key < kKeys; ++key) ASSERT_EQ(store.get(make_key(key)), make_value(key));
  }

  fs::path uncompressed_directory;
};

TEST_F(DeferredCompressionTest, NextNormalCheckpointCompressesTables) {
  Store store = open_without_blobs(uncompressed_directory, clock, {.max_memory = 4_MiB});
  EXPECT_LT(store.stats().compression_ratio, 1.1);
  expect_all_values(store);
  for (int key = 0; key < 200; ++key) store.set(make_key(key), make_value(key));
  store.checkpoint();
  EXPECT_GT(store.stats().compression_ratio, 10);
  expect_all_values(store);
}

TEST_F(DeferredCompressionTest, CompressesBeforeEvictingForLowerMaxDisk) {
  Store store =
      open_at(uncompressed_directory, {.max_disk = 16_MiB, .eviction = Eviction::allkeys_random});
  EXPECT_EQ(store.stats().evicted_keys, 0);
  EXPECT_LE(store.stats().used_disk, 16_MiB);
  expect_all_values(store);
}

TEST_F(DeferredCompressionTest, CompressesBeforeRejectingWrite) {
  Store store = open_at(uncompressed_directory, {.max_disk = 40_MiB});
  store.set("large", make_random_bytes(0, 18_MiB));
  expect_all_values(store);
}

}  // namespace
}  // namespace ttlstore::test
