#include "eviction/eviction_pool.hpp"
#include "support/fixture.hpp"

namespace ttlstore::test {
namespace {

using DemotionTest = StoreTest;

TEST(EvictionPoolTest, KeepsSixteenLowestRanks) {
  eviction::EvictionPool pool;
  for (Hash step = 0; step < 100; ++step) {
    const Hash key = step * 37 % 100;
    pool.insert({.rank = key, .hash = key});
  }
  for (Hash key = 0; key < 16; ++key) EXPECT_EQ(pool.pop_best()->hash, key);
  EXPECT_FALSE(pool.pop_best());
}

TEST_F(DemotionTest, StaysWithinMaxMemoryAsValueSizesChange) {
  Store store = open({.max_memory = 2_MiB});
  for (const std::size_t size : {10, 900, 100, 5000, 0}) {
    for (std::uint64_t number = 0; number < 8000; ++number) {
      store.set(make_key(number), make_random_bytes(number, size), 1h);
      if (number % 200 == 0) {
        ASSERT_LE(store.stats().used_memory, 2_MiB);
      }
    }
    expect_filled(store, 8000, size);
  }
  EXPECT_GT(store.stats().demoted_keys, 8000);
  EXPECT_EQ(store.size(), 8000);
}

TEST_F(DemotionTest, KeepsRecentlyReadValuesResident) {
  Store store = open({.max_memory = 2_MiB});
  fill_store(store, 30'000, 200);
  store.checkpoint();
  for (int pass = 0; pass < 3; ++pass) expect_filled(store, 500, 200);
  // Scan the other keys, while rereading the first 500 periodically.
  std::uint64_t reloaded = 0;
  for (std::uint64_t number = 500; number < 30'000; ++number) {
    ASSERT_TRUE(store.get(make_key(number)));
    if (number % 1000 != 0) continue;
    const std::uint64_t before = store.stats().demoted_keys + store.stats().hot_keys;
    expect_filled(store, 500, 200);
    reloaded += store.stats().demoted_keys + store.stats().hot_keys - before;
  }
  EXPECT_LT(reloaded, 50);
}

TEST_F(DemotionTest, AdaptivePolicyKeepsReusedValuesResidentDuringScan) {
  const auto count_hot_hits = [&](Eviction policy) {
    dir += "+";
    Store store = open({.max_memory = 2_MiB, .max_keys = 20'000, .eviction = policy});
    fill_store(store, 1000, 200);
    // Between two reads of one of the first 1000 keys, more keys are inserted than fit in memory.
    for (int key = 1000; key < 49'000; ++key) {
      store.set(make_key(key), std::string(200, 'v'));
      if (key % 6 == 0) std::ignore = store.get(make_key(key / 6 % 1000));
    }
    return store.stats().hot_hits;
  };
  EXPECT_GT(count_hot_hits(Eviction::allkeys_adaptive),
            count_hot_hits(Eviction::allkeys_lru) + 1000);
}

TEST_F(DemotionTest, LargeValuesAreNeverResident) {
  Store store = open({.max_memory = 1_MiB});
  fill_store(store, 5, 3_MiB);
  expect_filled(store, 5, 3_MiB);
  store.checkpoint();
  expect_filled(store, 5, 3_MiB);
  EXPECT_EQ(store.stats().hot_keys, 0);
}

}  // namespace
}  // namespace ttlstore::test
