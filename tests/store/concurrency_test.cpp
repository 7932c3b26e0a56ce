#include <fstream>
#include <thread>

#include "base/random.hpp"
#include "support/fixture.hpp"

namespace ttlstore::test {
namespace {

using ReadOnlyStoreTest = StoreTest;
using ConcurrencyTest = StoreTest;
class MixedWorkloadTest : public StoreTest, public ::testing::WithParamInterface<Limits> {};

constexpr int kAccounts = 200;

void transfer_funds(Store& store, Random& random) {
  store.batch([&](Batch& batch) {
    batch.increment(make_key(random.next() % kAccounts), -7);
    batch.increment(make_key(random.next() % kAccounts), 7);
    batch.set("pad" + std::to_string(random.next() % 2000), std::string(300, 'p'));
  });
}

std::int64_t sum_balances(Store& store) {
  std::vector<std::string> keys(kAccounts);
  for (int account = 0; account < kAccounts; ++account) keys[account] = make_key(account);
  std::int64_t total = 0;
  for (const auto& value : store.get_many(keys)) total += std::stoll(value.value_or("0"));
  return total;
}

TEST_F(ReadOnlyStoreTest, ObservesEachWriteAndRejectsWrites) {
  Store writer = open();
  Store reader = open({.read_only = true});
  writer.set("k", "1");
  EXPECT_EQ(reader.get("k"), "1");
  writer.clear();
  EXPECT_EQ(reader.size(), 0);
  EXPECT_ERROR(reader.set("k", "v"), Errc::read_only, "read-only");
  EXPECT_ERROR(reader.clear(), Errc::read_only, "read-only");
  writer.close();
  open().set("k", "from the next writer");
  EXPECT_EQ(reader.get("k"), "from the next writer");
}

TEST_F(ReadOnlyStoreTest, RecoversAfterLogAndTablesAreDeleted) {
  Store writer = open({.log_retention = 0});
  writer.set("erased", "v");
  fill_store(writer, 500, 100);
  writer.checkpoint();
  Store reader = open({.read_only = true});
  expect_filled(reader, 500, 100);
  const std::vector<fs::path> old_files = {find_files(".mdb").front(), find_files(".log").back()};

  fill_store(writer, 500, 2000);
  writer.erase("erased");
  writer.checkpoint();
  for (const fs::path& file : old_files) ASSERT_FALSE(fs::exists(file));
  expect_filled(reader, 500, 2000);
  EXPECT_FALSE(reader.contains("erased"));
  EXPECT_EQ(reader.size(), 500);
}

TEST_F(ReadOnlyStoreTest, StaysWithinMaxMemory) {
  Store writer = open({.max_memory = 2_MiB});
  Store reader = open({.max_memory = 2_MiB, .read_only = true});
  for (int key = 0; key < 30'000; ++key) {
    writer.set(make_key(key), make_random_bytes(key, 300));
    if (key % 500 == 0) {
      ASSERT_LE(reader.stats().used_memory, 2_MiB);
    }
  }
  expect_filled(reader, 30'000, 300);
}

TEST_F(ReadOnlyStoreTest, ExceedsMaxMemoryOnlyForDirtyKeys) {
  Store writer = open({.max_memory = 1_MiB});
  Store reader = open({.max_memory = 64_KiB, .read_only = true});
  for (int key = 0; key < 100'000; ++key) {
    writer.set(make_key(key), "8 bytes.");
    if (key % 1000 == 0) {
      ASSERT_LE(reader.stats().used_memory, 1_MiB);
    }
  }
  EXPECT_EQ(reader.size(), 100'000);
}

TEST_F(ReadOnlyStoreTest, KeepsValuesOnDiskWhenFullOfValuePointers) {
  Store writer = open();
  fill_store(writer, 60'000, 100);
  EXPECT_LT(open({.max_memory = 2_MiB, .read_only = true}).stats().demoted_keys, 25'000);
}

TEST_F(ReadOnlyStoreTest, UnmapsDeletedFilesWhileIdle) {
  Store writer = open();
  fill_store(writer, 1000, 1000);
  writer.checkpoint();
  const Store reader = open({.read_only = true});
  writer.clear();
  writer.compact();
  EXPECT_TRUE(wait_until([&] {
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
      if (line.find(dir.string()) != std::string::npos && line.ends_with("(deleted)")) return false;
    }
    return true;
  }));
}

TEST_F(ReadOnlyStoreTest, FeedOpensDuringLogTruncation) {
  Store writer = open({.max_disk = 4_MiB});
  std::atomic<bool> done = false;
  std::thread writer_thread([&] {
    for (int round = 0; round < 600; ++round) fill_store(writer, 1, 40'000);
    done = true;
  });
  while (!done) EXPECT_NO_THROW(std::ignore = Feed::open(dir));
  writer_thread.join();
}

TEST_F(ReadOnlyStoreTest, ReadsAreMonotonicAndAtomicAcrossCheckpoints) {
  Store writer = open({.max_memory = 256_KiB, .log_retention = 0});
  std::atomic<bool> done = false;
  std::thread writer_thread([&] {
    Random random(1);
    for (int step = 0; step < 6000; ++step) {
      transfer_funds(writer, random);
      writer.increment("version");
    }
    done = true;
  });
  Store long_lived = open({.max_memory = 256_KiB, .read_only = true});
  for (std::int64_t version = 0; !done;) {
    Store fresh = open({.read_only = true});
    for (Store* reader : {&fresh, &long_lived}) {
      const std::int64_t seen = std::stoll(reader->get("version").value_or("0"));
      EXPECT_GE(seen, std::exchange(version, seen));
      EXPECT_EQ(sum_balances(*reader), 0);
    }
  }
  writer_thread.join();
  EXPECT_EQ(long_lived.get("version"), "6000");
  EXPECT_GT(writer.stats().checkpoints, 20);
}

TEST_P(MixedWorkloadTest, StaysConsistentWithBackgroundTasks) {
  background_expiry = true;
  std::atomic<std::uint64_t> notified = 0;
  Store store =
      open({.max_memory = 256_KiB,
            .hz = 500,
            .on_removal = [&](Store& handle,
                              const Change&) { handle.increment("notified"), ++notified; },
            .log_retention = 0});
  Store reader = open({.max_memory = 256_KiB, .read_only = true});
  constexpr int kThreads = 4;
  constexpr int kSteps = 2500;
  const auto run_worker = [&](std::uint64_t seed) {
    Random random(seed);
    for (int step = 0; step < kSteps; ++step) {
      store.increment("counter");
      // Each value starts with its key, so a value returned for the wrong key is detected.
      const std::string key = "shared" + std::to_string(random.next() % 1500);
      const std::string value = key + std::string(random.next() % 400, '.');
      switch (random.next() % 10) {
        case 0: transfer_funds(store, random); break;
        case 1: store.erase(key); break;
        case 2: store.expire(key, 30ms); break;
        case 3: clock->advance(1ms); break;
        case 4: std::ignore = store.scan(random.next() >> 28, "*", 5); break;
        case 5: EXPECT_TRUE(reader.get(key).value_or(key).starts_with(key)); break;
        case 6: EXPECT_TRUE(store.get(key).value_or(key).starts_with(key)); break;
        default: store.set(key, value, 1ms * (random.next() % 500));
      }
      if (step % 250 != 0) continue;
      EXPECT_EQ(sum_balances(store), 0);
      EXPECT_EQ(sum_balances(reader), 0);
      store.checkpoint();
      store.set_limits(GetParam());
    }
  };
  std::vector<std::thread> threads(kThreads);
  for (int thread = 0; thread < kThreads; ++thread)
    threads[thread] = std::thread(run_worker, thread);
  for (std::thread& thread : threads) thread.join();

  clock->advance(1h);
  ASSERT_TRUE(wait_until([&] { return store.stats().expires == 0; }));
  ASSERT_TRUE(wait_until(
      [&] { return notified == store.stats().expired_keys + store.stats().evicted_keys; }));
  EXPECT_EQ(store.get("counter"), std::to_string(kThreads * kSteps));
  EXPECT_EQ(store.get("notified"), std::to_string(notified));
  EXPECT_EQ(store.stats().background_error, "");
}

INSTANTIATE_TEST_SUITE_P(ConcurrencyTest, MixedWorkloadTest,
                         ::testing::Values(Limits{}, Limits{.max_disk = 4_MiB,
                                                            .max_keys = 2400,
                                                            .eviction = Eviction::volatile_lru}));

TEST_F(ConcurrencyTest, CloseUnderLoadKeepsAcknowledgedWrites) {
  for (const Sync mode : {Sync::always, Sync::everysec}) {
    Store store = open({.max_memory = 256_KiB, .sync = mode});
    store.clear();
    std::atomic<std::uint64_t> acknowledged = 0;
    const auto write = [&](const std::string& prefix) {
      const auto write_until_closed = [&] {
        for (int key = 0;; ++key, ++acknowledged) store.set(prefix + make_key(key), "v");
      };
      EXPECT_TRUE(throws_error(write_until_closed, Errc::closed, "closed"));
    };
    std::thread first(write, "a");
    std::thread second(write, "b");
    EXPECT_TRUE(wait_until([&] { return acknowledged > 2000; }));
    store.close();
    first.join();
    second.join();
    EXPECT_EQ(open().size(), acknowledged);
  }
}

}  // namespace
}  // namespace ttlstore::test
