#include "base/random.hpp"
#include "cold/table_builder.hpp"
#include "cold/table_list.hpp"
#include "support/fixture.hpp"
#include "support/inline_values.hpp"

namespace ttlstore::test {
namespace {

using ::testing::ElementsAre;
using ColdTierTest = StoreTest;

TEST_F(ColdTierTest, BloomFilterHasNoFalseNegativesAndFewFalsePositives) {
  const auto directory = open_directory(dir, true);
  constexpr Hash kKeys = 50'000;
  constexpr Hash kStride = UINT32_MAX / kKeys;
  cold::DictionaryCache cache;
  cold::ValueCompressor compressor(cache, nullptr);
  cold::TableBuilder builder(*directory, 0, kKeys, compressor);
  for (Hash key = 0; key < kKeys; ++key) builder.add({.key = "k", .hash = key * kStride});
  const cold::Table table(*directory, builder.finish(), cache);
  int false_positives = 0;
  for (Hash key = 0; key < kKeys; ++key) {
    ASSERT_TRUE(table.may_contain(key * kStride));
    false_positives += table.may_contain(key * kStride + 1) ? 1 : 0;
  }
  EXPECT_LT(false_positives, kKeys / 50);
}

TEST_F(ColdTierTest, SmallRecordsUseSmallBlocksWithLowOverhead) {
  const auto directory = open_directory(dir, true);
  cold::DictionaryCache cache;
  cold::ValueCompressor compressor(cache, nullptr);
  Random random(1);
  for (const std::size_t max_size : {20, 120, 240, 400, 1500, 3000}) {
    const auto keys = static_cast<Hash>(8_MiB / (max_size + 40));
    const Hash stride = UINT32_MAX / keys;
    const std::string bytes = make_random_bytes(max_size, max_size);
    cold::TableBuilder builder(*directory, max_size, keys, compressor);
    builder.defer_compression();
    std::uint64_t payload = 0;
    for (Hash key = 0; key < keys; ++key) {
      const auto size = static_cast<std::uint32_t>(max_size - random.next() % (max_size / 2));
      builder.add({.key = "a key of twenty bytes",
                   .value_size = size,
                   .bytes = std::string_view(bytes).substr(0, size),
                   .hash = key * stride});
      payload += size + 26;  // Includes the key, the lengths and the filter bits.
    }
    const cold::Table table(*directory, builder.finish(), cache);
    EXPECT_LT(table.get_metadata().file.bytes, payload + payload / 8) << max_size;
    if (max_size > 120) continue;
    for (Hash key = 0; key < keys; key += 97) {
      ASSERT_LT(table.find_block(key * stride).records.size(), 2_KiB) << max_size;
    }
  }
}

TEST_F(ColdTierTest, RoundTripsBoundaryKeyAndValueSizes) {
  std::vector<std::pair<std::string, std::string>> items;
  for (const std::size_t key_size : {0UL, 1UL, 511UL, 512UL, max_key_size}) {
    for (const std::size_t size : {0UL, 1UL, 4072UL, 32_KiB, 32_KiB + 1, cold::kChunkBytes,
                                   cold::kChunkBytes + 1, 3 * cold::kChunkBytes}) {
      items.emplace_back(make_random_bytes(size, key_size),
                         make_random_bytes(size + key_size, size));
      Store store = open();
      store.set(items.back().first, items.back().second);
      store.checkpoint();
      store.close();
      ASSERT_TRUE(open().get(items.back().first) == items.back().second) << key_size << " " << size;
    }
  }
}

TEST_F(ColdTierTest, KeepsBothKeysWithCollidingHashes) {
  const auto& [first, second] = get_colliding_keys();
  Store store = open();
  store.set(first, "1", 1s);
  store.checkpoint();
  store.set(second, "2", 2s);
  store.checkpoint();
  store.close();
  store = open();
  EXPECT_THAT(scan_all(store, "*", 1), ::testing::UnorderedElementsAre(first, second));
  clock->advance(1s);
  EXPECT_EQ(store.remove_expired(), 1);
  EXPECT_THAT(store.get_many({first, second}), ElementsAre(std::nullopt, "2"));
  clock->advance(1s);
  EXPECT_EQ(store.remove_expired(), 1);
}

TEST_F(ColdTierTest, FlippedByteThrowsCorruptionError) {
  {
    Store store = open();
    store.set("needle-key", "needle-value");
    store.checkpoint();
  }
  const fs::path table = find_files(".mdb").front();
  const std::string intact = read_file(table);
  const std::string block_id = "r\xff\xff\xff\xff";
  const std::string filter_id("f\0\0\0\0", 5);
  for (const std::size_t offset : {intact.find("needle-key"), intact.find("needle-value"),
                                   intact.find(block_id) + 1, intact.find(filter_id) + 4}) {
    flip_byte(table, offset);
    EXPECT_ERROR(open().get("needle-key"), Errc::damaged, table.string());
    overwrite_bytes(table, 0, intact);
  }
  EXPECT_EQ(open().get("needle-key"), "needle-value");
}

TEST_F(ColdTierTest, MissingTruncatedOrSwappedTableIsCorruption) {
  {
    Store store = open();
    fill_store(store, 100, 10);
    store.checkpoint();
  }
  const std::vector<fs::path> tables = find_files(".mdb");
  const std::string name = tables[0].filename();
  const fs::path missing_directory = copy_crash_image();
  fs::remove(missing_directory / name);
  EXPECT_ERROR(open_at(missing_directory), Errc::damaged, name);
  const fs::path truncated_directory = copy_crash_image();
  fs::resize_file(truncated_directory / name, 0);
  EXPECT_ERROR(open_at(truncated_directory), Errc::damaged, name);

  fs::copy(tables[1], tables[0], fs::copy_options::overwrite_existing);
  Store store = open();
  EXPECT_ERROR(scan_all(store), Errc::damaged, name);
}

TEST_F(ColdTierTest, OverwritesAndErasesKeepTableSizeBounded) {
  Store store = open();
  constexpr std::uint64_t kKeys = 20'000;
  fill_store(store, kKeys, 500);
  for (std::uint64_t round = 0; round < 20; ++round) {
    for (std::uint64_t key = round % 10; key < kKeys; key += 10) {
      store.set(make_key(key), make_random_bytes(key, 500));
    }
    store.checkpoint();
    ASSERT_LT(store.stats().cold_bytes, store.stats().data_bytes * 8 / 5);
    ASSERT_LE(find_files(".mdb").size(), 3 * kPartitionCount);
  }
  for (std::uint64_t key = 0; key < kKeys; ++key) store.erase(make_key(key));
  store.checkpoint();
  EXPECT_EQ(store.stats().cold_bytes, 0);
}

TEST_F(ColdTierTest, DeadlineUpdateDoesNotCopyValue) {
  Store store = open_without_blobs(dir, clock);
  fill_store(store, 1, 4_MiB);
  store.checkpoint();
  const fs::path table = find_files(".mdb").front();
  store.expire(make_key(0), 1h);
  store.checkpoint();
  store.close();
  store = open();
  EXPECT_TRUE(fs::exists(table));
  EXPECT_LT(store.stats().cold_bytes, 5_MiB);
  EXPECT_EQ(store.ttl(make_key(0)).left, 1h);
  expect_filled(store, 1, 4_MiB);
}

}  // namespace
}  // namespace ttlstore::test
