// A full cache of small values, which its checkpoints evict.
#include <gmock/gmock.h>

#include <future>
#include <thread>

#include <ttlstore/check.hpp>

#include "blob/blob_fixture.hpp"

namespace ttlstore::test {
namespace {

constexpr std::uint64_t kCacheBytes = 8_MiB;

class BulkEvictionTest : public BlobTest, public ::testing::WithParamInterface<Eviction> {
 protected:
  [[nodiscard]] Store open_cache() {
    const auto apply_removal = [this](Store&, const Change& change) {
      EXPECT_EQ(expected.erase(std::string(change.key)), 1) << change.key;
    };
    return Store(open_deterministic(open_directory(dir, true), {.max_memory = 1_MiB,
                                                                .max_disk = kCacheBytes,
                                                                .eviction = GetParam(),
                                                                .on_removal = apply_removal,
                                                                .clock = clock}));
  }

  // A get, and a set on a miss. Some requests are writes of one or several keys.
  void run_request(Store& store, std::size_t max_size = 1500) {
    const auto pick_key = [&] {
      return make_key(random.next_below(random.one_in(2) ? 2000 : 1 << 20));
    };
    const std::string key = pick_key();
    const auto found = expected.find(key);
    const bool is_hit = found != expected.end();
    ASSERT_TRUE(store.get_with_deadline(key) ==
                (is_hit ? std::optional(found->second) : std::nullopt));
    if (is_hit && !random.one_in(4)) return;
    const std::string value = make_random_bytes(random.next(), random.next_below(max_size));
    const std::string other_key = random.one_in(8) ? pick_key() : key;
    if (other_key == key) {
      store.set(key, value);
    } else {
      store.batch([&](Batch& batch) {
        batch.set(key, value);
        batch.set(other_key, value);
      });
    }
    expected[key] = expected[other_key] = {value, {}};
  }

  static void run_checkpoints(Store& store) {
    store::run_background_task(store::get_engine(store), store::BackgroundTask::checkpoint);
    collect_blobs(store);
  }

  TestRandom random{std::to_underlying(GetParam())};
  Contents expected;
};

TEST_P(BulkEvictionTest, AgreesWithMapAndReplica) {
  Store store = open_cache();
  Replica replica = open_synced_replica(target, {.max_disk = kCacheBytes});
  for (int step = 0; step < 30'000; ++step) {
    ASSERT_NO_FATAL_FAILURE(run_request(store, step % 500 == 0 ? 20_KiB : 1500)) << step;
    // Writers stall without the background, and then evict by themselves.
    if (step % 100 == 0 && step < 22'000) run_checkpoints(store);
    if (step % 100 != 0) continue;
    ASSERT_LE(store.stats().used_disk, kCacheBytes);
    ASSERT_EQ(store.size(), expected.size());
    if (step % 1000 == 0) std::ignore = catch_up(replica, dir);
  }
  EXPECT_GT(store.stats().evicted_keys, 5000);
  store.checkpoint();
  store.compact();
  EXPECT_TRUE(scan_contents(store) == expected);
  std::ignore = catch_up(replica, dir);
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));
  store.close();
  EXPECT_THAT(check(dir).damage, ::testing::IsEmpty());
}

TEST_P(BulkEvictionTest, ConcurrentWritersKeepExactCounts) {
  constexpr std::uint64_t kThreadCount = 3;
  std::atomic<std::uint64_t> removal_count = 0;
  std::atomic<std::uint64_t> insert_count = 0;
  background_expiry = true;
  Store store = open({.max_disk = kCacheBytes,
                      .eviction = GetParam(),
                      .on_removal = [&](Store&, const Change&) { ++removal_count; }});
  std::vector<std::jthread> threads;
  threads.reserve(kThreadCount);
  for (std::uint64_t seed = 0; seed < kThreadCount; ++seed) {
    threads.emplace_back([&, seed] {
      TestRandom thread_random(seed);
      for (int step = 0; step < 8000; ++step) {
        const std::uint64_t key = thread_random.next_below(20'000);
        const std::string value = make_random_bytes(key, 1000);
        const SetResult result = store.set(make_key(key), value, never, {.return_previous = true});
        EXPECT_TRUE(result.previous.value_or(value) == value);
        if (!result.previous) ++insert_count;
      }
    });
  }
  threads.clear();
  store.close();
  const CheckReport report = check(dir);
  EXPECT_THAT(report.damage, ::testing::IsEmpty());
  EXPECT_GT(removal_count, 5000);
  EXPECT_EQ(report.keys, insert_count - removal_count);
}

INSTANTIATE_TEST_SUITE_P(Policy, BulkEvictionTest,
                         ::testing::Values(Eviction::allkeys_lru, Eviction::allkeys_lfu,
                                           Eviction::allkeys_random, Eviction::allkeys_adaptive));

using WriteCreditTest = BlobTest;

TEST_F(WriteCreditTest, SetBelowQuotaNeedsNoWriteLock) {
  Store store = open_blobs({.max_disk = 64_MiB, .eviction = Eviction::allkeys_adaptive});
  fill_store(store, 100, 3_KiB);
  store.set("renews the credit", "v");
  std::future<void> writes;
  const ScopedLock lock(store::get_engine(store).write_lock.mutex);
  writes = std::async(std::launch::async, [&] {
    store.set("small", "v");
    store.set("large", make_random_bytes(0, 3_KiB));
  });
  EXPECT_EQ(writes.wait_for(30s), std::future_status::ready);
}

TEST_F(WriteCreditTest, ConcurrentWritersFillMaxKeysExactly) {
  constexpr std::uint64_t kMaxKeys = 5000;
  Store store = open({.max_keys = kMaxKeys});
  const auto fill = [&](std::uint64_t key) {
    EXPECT_ERROR(
        [&] {
          while (true) store.set(make_key(key++), "v");
        }(),
        Errc::full, "max_keys");
  };
  {
    const std::jthread other(fill, 1 << 20);
    fill(0);
  }
  EXPECT_EQ(store.size(), kMaxKeys);
}

}  // namespace
}  // namespace ttlstore::test
