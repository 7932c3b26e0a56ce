#include "support/fixture.hpp"

namespace ttlstore::test {
namespace {

using ::testing::ElementsAre;

constexpr int kCapacity = 2000;
constexpr int kPopularKeys = 400;

// Where the victims and their access metadata are when eviction starts.
enum class VictimLocation : std::uint8_t { hot, cold, restarted };

class EvictionPolicyTest : public StoreTest, public ::testing::WithParamInterface<VictimLocation> {
 protected:
  void open_with_policy(Eviction policy) {
    store_ = open({.max_memory = get_max_memory(), .max_keys = kCapacity, .eviction = policy});
  }

  static std::uint64_t get_max_memory() {
    return GetParam() == VictimLocation::cold ? 128_KiB : 64_MiB;
  }

  void set_keys(const std::string& prefix, int count, Expiry expiry = never) {
    for (int key = 0; key < count; ++key) {
      store_->set(prefix + std::to_string(key), make_random_bytes(key, 400), expiry);
    }
  }

  void get_keys(const std::string& prefix, int count, int times = 1) {
    for (int step = 0; step < count * times; ++step) {
      std::ignore = store_->get(prefix + std::to_string(step % count));
    }
  }

  // Inserts `count` new keys, each of which evicts one key.
  void force_evictions(int count, Expiry expiry = never) {
    if (GetParam() == VictimLocation::cold) {
      store_->checkpoint();
      ASSERT_LT(store_->stats().hot_keys, kCapacity / 10);
    } else if (GetParam() == VictimLocation::restarted) {
      store_->close();
      store_ = open();
    }
    set_keys("new", count, expiry);
    EXPECT_EQ(store_->size(), kCapacity);
    EXPECT_EQ(store_->stats().evicted_keys, count);
  }

  int count_keys(const std::string& prefix) {
    return static_cast<int>(scan_all(*store_, prefix + "*").size());
  }

  std::optional<Store> store_;
};

TEST_P(EvictionPolicyTest, LruKeepsRecentlyUsedKeys) {
  open_with_policy(Eviction::allkeys_lru);
  set_keys("used", kPopularKeys);
  set_keys("idle", kCapacity - kPopularKeys);
  get_keys("used", kPopularKeys);
  force_evictions(800);
  EXPECT_GE(count_keys("used"), kPopularKeys * 98 / 100);
  EXPECT_GE(count_keys("new"), 790);
}

TEST_P(EvictionPolicyTest, LfuPrefersFrequentKeysToRecentKeys) {
  open_with_policy(Eviction::allkeys_lfu);
  set_keys("often", kPopularKeys);
  get_keys("often", kPopularKeys, 5);
  set_keys("once", kCapacity - kPopularKeys);
  force_evictions(3000);
  EXPECT_GE(count_keys("often"), kPopularKeys * 98 / 100);
}

TEST_P(EvictionPolicyTest, LfuCountersDecayWithTime) {
  open_with_policy(Eviction::allkeys_lfu);
  set_keys("once-popular", kCapacity / 2);
  get_keys("once-popular", kCapacity / 2, 5);
  clock->advance(10min);
  set_keys("recent", kCapacity / 2);
  force_evictions(400);
  EXPECT_LE(count_keys("once-popular"), kCapacity / 2 - 390);
}

TEST_P(EvictionPolicyTest, RandomIgnoresAccesses) {
  open_with_policy(Eviction::allkeys_random);
  set_keys("used", kCapacity / 2);
  set_keys("idle", kCapacity / 2);
  get_keys("used", kCapacity / 2, 2);
  force_evictions(kCapacity);
  // Each key survives with a chance of 1/e.
  EXPECT_NEAR(count_keys("used"), 368, 70);
  EXPECT_NEAR(count_keys("idle"), 368, 70);
}

TEST_P(EvictionPolicyTest, AdaptiveKeepsReusedKeysDuringScan) {
  open_with_policy(Eviction::allkeys_adaptive);
  set_keys("reused", kPopularKeys);
  for (int round = 0; round < 4; ++round) {
    set_keys("filler" + std::to_string(round) + ":", (kCapacity - kPopularKeys) / 4);
    get_keys("reused", kPopularKeys);
  }
  force_evictions(kCapacity);  // LRU would keep none.
  EXPECT_GE(count_keys("reused"), kPopularKeys * 95 / 100);
}

TEST_P(EvictionPolicyTest, VolatileLruAndLfuKeepUsedAndPersistentKeys) {
  for (const Eviction policy : {Eviction::volatile_lru, Eviction::volatile_lfu}) {
    dir += "+";
    open_with_policy(policy);
    set_keys("persistent", 800);
    set_keys("used", 200, 1h);
    set_keys("idle", 1000, 1h);
    get_keys("used", 200, 3);
    force_evictions(500, 1h);
    EXPECT_EQ(count_keys("persistent"), 800);
    EXPECT_GE(count_keys("used"), 195);
  }
}

TEST_P(EvictionPolicyTest, VolatileTtlKeepsLaterDeadlines) {
  open_with_policy(Eviction::volatile_ttl);
  set_keys("persistent", 800);
  set_keys("late", 400, 2h);
  set_keys("soon", 800, 1h);
  force_evictions(400);
  EXPECT_EQ(count_keys("persistent"), 800);
  EXPECT_GE(count_keys("late"), 395);
}

TEST_P(EvictionPolicyTest, VolatileRandomEvictsAllVolatileKeysThenRejectsWrites) {
  open_with_policy(Eviction::volatile_random);
  set_keys("persistent", 1500);
  set_keys("volatile", 500, 1h);
  force_evictions(500);
  EXPECT_EQ(count_keys("volatile"), 0);
  EXPECT_ERROR(store_->set("more", "v", 1h), Errc::full, "only keys with a deadline");
}

TEST_P(EvictionPolicyTest, RemovesExpiredKeysBeforeEvictingLiveKeys) {
  open_with_policy(Eviction::allkeys_lru);
  set_keys("live", kCapacity - 100);
  set_keys("expired", 100, 1s);
  if (GetParam() != VictimLocation::hot) store_->checkpoint();
  clock->advance(1s);
  set_keys("new", 100);
  EXPECT_EQ(count_keys("live"), kCapacity - 100);
  EXPECT_EQ(store_->stats().expired_keys, 100);
}

INSTANTIATE_TEST_SUITE_P(Victims, EvictionPolicyTest,
                         ::testing::Values(VictimLocation::hot, VictimLocation::cold,
                                           VictimLocation::restarted));

using QuotaTest = StoreTest;

TEST_F(QuotaTest, NoEvictionRejectsOnlyGrowth) {
  Store store = open({.max_keys = 2});
  store.set("a", "1");
  store.set("b", "2", 1s);
  EXPECT_ERROR(store.set("c", "3"), Errc::full, "max_keys (2)");
  EXPECT_TRUE(store.set("a", "longer"));
  store.batch([](Batch& batch) { batch.set("c", *batch.get_and_erase("a")); });
  clock->advance(1s);
  EXPECT_TRUE(store.set("d", "4"));
  EXPECT_THAT(scan_all(store), ElementsAre("c", "d"));
}

TEST_F(QuotaTest, EvictionIsLoggedAndNotifiedAndSkipsKeysOfTheBatch) {
  std::vector<std::string> notified_keys;
  Store store = open({.max_keys = 2,
                      .eviction = Eviction::allkeys_lru,
                      .on_removal = [&](Store& notifying_store, const Change& change) {
                        if (!notifying_store.contains(change.key))
                          notified_keys.emplace_back(change.key);
                      }});
  store.set("oldest", "1");
  store.set("newer", "2");
  store.batch([](Batch& batch) {
    batch.increment("oldest");
    batch.set("third", "3");
  });
  EXPECT_THAT(read_log_lines(3), ElementsAre("DEL newer evicted", "SET oldest", "SET third"));
  EXPECT_THAT(notified_keys, ElementsAre("newer"));
}

TEST_F(QuotaTest, RejectsOversizedWriteWithoutEvicting) {
  Store store = open({.max_disk = 8_MiB, .max_keys = 100, .eviction = Eviction::volatile_lru});
  fill_store(store, 4, 900_KiB);
  store.set("volatile", "v", 1h);
  EXPECT_ERROR(store.set("k", make_random_bytes(0, 4_MiB + 1)), Errc::too_large, "max_disk");
  EXPECT_ERROR(store.set("k", make_random_bytes(0, 4_MiB)), Errc::full, "max_disk");
  EXPECT_ERROR(store.batch([](Batch& batch) {
    for (int key = 0; key < 101; ++key) batch.set(make_key(key), "", 1h);
  }),
               Errc::full, "max_keys");
  EXPECT_EQ(store.size(), 5);
}

TEST_F(QuotaTest, LruOrderPersistsAcrossShortLivedWriters) {
  for (int key = 0; key < 400; ++key) {
    open({.max_keys = 100, .eviction = Eviction::allkeys_lru}).set(make_key(key), "v");
  }
  Store store = open();
  EXPECT_GE(scan_all(store, "key:3??").size(), 90);
}

TEST_F(QuotaTest, FindsRareVolatileKeyToEvict) {
  Store store = open({.max_keys = 30'000, .eviction = Eviction::volatile_lru});
  store.set("was volatile", "v", 1s);
  store.set("volatile", "v", 1h);
  fill_store(store, 29'998, 1);
  store.checkpoint();
  store.persist("was volatile");
  store.set("new", "v");
  EXPECT_THAT(read_log_lines().back(), "SET new");
  EXPECT_THAT(store.get_many({"was volatile", "volatile"}), ElementsAre("v", std::nullopt));
}

TEST_F(QuotaTest, RejectsInvalidLimits) {
  EXPECT_ERROR(Store::open(dir, {.eviction = Eviction::allkeys_lru}), Errc::invalid_argument,
               "max_disk or max_keys");
  EXPECT_ERROR(Store::open(dir, {.max_disk = 1_MiB}), Errc::invalid_argument, "4 MiB");
  EXPECT_ERROR(Store::open(dir, {.max_keys = 0}), Errc::invalid_argument, "max_keys");
  EXPECT_ERROR(Store::open(dir, {.maxmemory_samples = 0}), Errc::invalid_argument, "samples");
  EXPECT_FALSE(fs::exists(dir));
  Store store = open({.max_keys = 5, .eviction = Eviction::allkeys_lru});
  EXPECT_ERROR(store.set_limits({.max_keys = unlimited}), Errc::invalid_argument, "max_keys");
  store.close();
  EXPECT_ERROR(open({.max_keys = unlimited}), Errc::invalid_argument, "max_keys");
}

TEST_F(QuotaTest, LimitsPersistAcrossReopen) {
  open({.max_disk = 9_MiB, .max_keys = 10, .eviction = Eviction::allkeys_lfu}).close();
  Store store = open({.max_keys = 20});
  fill_store(store, 50, 1);
  const Stats stats = open({.read_only = true}).stats();
  EXPECT_EQ(std::tuple(stats.keys, stats.max_keys, stats.max_disk, stats.eviction),
            std::tuple(20, 20, 9_MiB, Eviction::allkeys_lfu));
}

TEST_F(QuotaTest, SetLimitsAppliesToOpenStore) {
  Store store = open();
  fill_store(store, 20'000, 300);
  store.set_limits({.max_memory = 1_MiB});
  EXPECT_LE(store.stats().used_memory, 1_MiB);
  expect_filled(store, 20'000, 300);
  store.set_limits({.max_memory = 32_MiB});
  expect_filled(store, 20'000, 300);
  EXPECT_EQ(store.stats().hot_keys, 20'000);

  store.set_limits({.max_keys = 100});
  EXPECT_ERROR(store.set("more", "v"), Errc::full, "noeviction");
  EXPECT_TRUE(store.set(make_key(0), "rewritten"));
  store.batch([](Batch& batch) {
    for (int key = 0; key < 200; ++key) batch.expire(make_key(key), 1h);
  });
  store.set_limits({.eviction = Eviction::allkeys_adaptive});
  EXPECT_EQ(store.size(), 100);
  store.set_limits({.max_keys = unlimited, .eviction = Eviction::noeviction});
  EXPECT_TRUE(store.set("more", "v"));
  EXPECT_EQ(store.size(), 101);
}

}  // namespace
}  // namespace ttlstore::test
