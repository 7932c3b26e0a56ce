#include <sys/stat.h>

#include <thread>

#include "base/random.hpp"
#include "support/mounted_disk.hpp"

namespace ttlstore::test {
namespace {

// Returns the size that `du` would report.
std::uint64_t get_allocated_bytes(const fs::path& directory) {
  struct stat status{};
  std::uint64_t total = ::stat(directory.c_str(), &status) == 0 ? status.st_blocks * 512 : 0;
  for (const fs::path& file : fs::directory_iterator(directory)) {
    if (::stat(file.c_str(), &status) == 0) total += status.st_blocks * 512;
  }
  return total;
}

// Samples a directory's allocated bytes on another thread until it is destroyed.
class PeakSampler {
 public:
  explicit PeakSampler(const fs::path& directory)
      : thread_([this, directory](const std::stop_token& stop) {
          for (; !stop.stop_requested(); std::this_thread::sleep_for(300us)) {
            peak_ = std::max(peak_.load(), get_allocated_bytes(directory));
          }
        }) {}

  [[nodiscard]] std::uint64_t get_peak() const { return peak_; }

 private:
  std::atomic<std::uint64_t> peak_ = 0;
  std::jthread thread_;
};

enum class ValueSizes : std::uint8_t { small, mixed, huge };

struct StressParameters {
  std::uint64_t max_disk;
  std::uint64_t write_factor;
  ValueSizes values;
};

class DiskQuotaStressTest : public ::testing::TestWithParam<StressParameters> {};

TEST_P(DiskQuotaStressTest, NeverExceedsMaxDisk) {
  const auto [max_disk, write_factor, values] = GetParam();
  const bool full_size = std::getenv("TTLSTORE_LONG_TESTS") != nullptr;
  if (max_disk * write_factor > 100_MiB && !full_size)
    GTEST_SKIP() << "set TTLSTORE_LONG_TESTS to run it";
  const TempDirectory scratch(full_size);
  const PeakSampler sampler(scratch.get_path());
  Store store =
      Store::open(scratch.get_path(), {.max_disk = max_disk, .eviction = Eviction::allkeys_lru});

  const std::string random_bytes = make_random_bytes(0, 64_MiB);
  Random random(1);
  std::uint64_t min_data_bytes = max_disk;
  std::uint64_t key = 0;
  for (std::uint64_t written = 0; written < max_disk * write_factor; ++key) {
    std::size_t size = 100;
    if (values == ValueSizes::mixed) size = 16 + random.next() % (16UL << random.next() % 15);
    if (values == ValueSizes::huge) size = 2_MiB + random.next() % 2_MiB;
    const std::string_view value =
        std::string_view(random_bytes).substr(random.next() % 60_MiB, size);
    store.set(make_key(key), value, 1h);
    if ((written + size) / (max_disk / 16) != written / (max_disk / 16)) {
      ASSERT_TRUE(store.get(make_key(key)) == value);
      if (written > max_disk) min_data_bytes = std::min(min_data_bytes, store.stats().data_bytes);
    }
    written += size;
  }
  EXPECT_EQ(store.stats().background_error, "");
  store.close();
  EXPECT_LE(sampler.get_peak(), max_disk);
  EXPECT_GE(min_data_bytes, max_disk >= 256_MiB ? max_disk / 2 : max_disk / 8);
  std::cout << "peak " << 100 * sampler.get_peak() / max_disk
            << "% of max_disk, live data at least " << 100 * min_data_bytes / max_disk << "%\n";
}

std::vector<StressParameters> make_stress_parameters() {
  std::vector<StressParameters> all = {
      {4_MiB, 5, ValueSizes::small}, {4_MiB, 20, ValueSizes::mixed}, {16_MiB, 6, ValueSizes::huge}};
  for (const ValueSizes values : {ValueSizes::small, ValueSizes::mixed, ValueSizes::huge}) {
    all.insert(all.end(), {{16_MiB, 20, values}, {256_MiB, 20, values}, {2_GiB, 3, values}});
  }
  return all;
}

std::string make_test_name(const ::testing::TestParamInfo<StressParameters>& info) {
  const StressParameters& load = info.param;
  return std::to_string(load.max_disk >> 20) + "MiB_x" + std::to_string(load.write_factor) +
         std::array{"_small", "_mixed", "_huge"}[static_cast<int>(load.values)];
}

INSTANTIATE_TEST_SUITE_P(DiskQuotaTest, DiskQuotaStressTest,
                         ::testing::ValuesIn(make_stress_parameters()), make_test_name);

class DiskQuotaTest : public StoreTest {
 protected:
  // Returns the number of keys set before the write that failed with `expected_error`.
  static std::uint64_t fill_until(Store& store, std::error_code expected_error) {
    std::uint64_t key = 0;
    EXPECT_TRUE(throws_error(
        [&] {
          for (;; ++key) store.set(make_key(key), make_random_bytes(key, 1000));
        },
        expected_error, ""));
    return key;
  }

  std::optional<MountedDisk> disk;
};

TEST_F(DiskQuotaTest, FullStoreWithoutEvictionAllowsReadsOverwritesAndErases) {
  Store store = open({.max_disk = 8_MiB});
  const PeakSampler sampler(dir);
  const std::uint64_t keys = fill_until(store, Errc::full);
  EXPECT_GT(keys, 4000);
  for (int round = 0; round < 3; ++round) fill_store(store, keys, 1000);
  expect_filled(store, keys, 1000);
  EXPECT_EQ(store.erase_matching("*[0-4]"), keys / 10 * 5 + std::min<std::uint64_t>(keys % 10, 5));
  EXPECT_TRUE(store.set("again", make_random_bytes(0, 1_MiB)));
  EXPECT_LE(sampler.get_peak(), 8_MiB);
}

TEST_F(DiskQuotaTest, FullStoreStaysUsableAfterEraseBatch) {
  const auto key = [](std::uint64_t number) { return make_key(number) + std::string(8000, 'k'); };
  for (const std::uint64_t percent : {10, 20, 30, 40, 60}) {
    dir += "+";
    Store store = open({.max_disk = 4_MiB});
    const PeakSampler sampler(dir);
    std::uint64_t keys = 0;
    EXPECT_TRUE(throws_error(
        [&] {
          for (;; ++keys) store.set(key(keys), "");
        },
        Errc::full, ""));
    const auto erase_many = [&](Batch& batch) {
      for (std::uint64_t number = 0; number < keys * percent / 100; ++number)
        batch.erase(key(number));
    };
    const bool is_rejected =
        throws_error([&] { store.batch(erase_many); }, Errc::full, "split the batch");
    EXPECT_EQ(store.size(), is_rejected ? keys : keys - keys * percent / 100);
    store.compact();
    store.erase_matching("*");
    EXPECT_EQ(store.size(), 0);
    EXPECT_LE(sampler.get_peak(), 4_MiB);
  }
}

TEST_F(DiskQuotaTest, ReplacingLargeValueEvictsNoOtherKey) {
  Store store = open({.max_disk = 16_MiB, .eviction = Eviction::allkeys_lru});
  fill_store(store, 300, 1000);
  for (int round = 0; round < 3; ++round) store.set("large", make_random_bytes(round, 4_MiB));
  EXPECT_EQ(store.size(), 301);
  EXPECT_ERROR(store.set("large", make_random_bytes(0, 8_MiB + 1)), Errc::too_large,
               "half of max_disk");
}

TEST_F(DiskQuotaTest, FullStoreEvictsNothingWithoutGrowth) {
  Store store = open({.max_disk = 4_MiB, .eviction = Eviction::allkeys_lru});
  for (int key = 0; store.stats().evicted_keys == 0; key += 100) {
    for (int step = 0; step < 100; ++step) {
      store.set(make_key(key + step) + std::string(200, 'k'), std::string(1000, 'v'), 1h);
    }
  }
  const std::vector<std::string> keys = scan_all(store);
  for (const std::string& key : keys) store.get_and_renew(key, 2h);
  store.close();
  EXPECT_EQ(open().size(), keys.size());
}

TEST_F(DiskQuotaTest, ReclaimsSpaceAfterErasingIncompressibleValues) {
  Store store = open({.log_retention = 0});
  for (int key = 0; key < 4000; ++key) store.set("text" + make_key(key), std::string(10'000, 'z'));
  fill_store(store, 160, 100_KiB);
  store.compact();
  store.erase_matching("key:*");
  EXPECT_TRUE(wait_until([&] { return get_allocated_bytes(dir) < 4_MiB; }));
}

TEST_F(DiskQuotaTest, IdleReaderDoesNotFillDiskOfQuotaSize) {
  if (const auto reason = MountedDisk::get_skip_reason("tmpfs")) GTEST_SKIP() << *reason;
  dir = disk.emplace("tmpfs", 8_MiB).get_path();
  Store store = open({.max_disk = 8_MiB, .eviction = Eviction::allkeys_lru});
  fill_store(store, 300, 20'000);
  const Store reader = open({.read_only = true});
  EXPECT_NO_THROW(fill_store(store, 1500, 20'000));
}

TEST_F(DiskQuotaTest, EnforcesQuotaWhenValuesStopCompressing) {
  Store store = open({.max_disk = 8_MiB, .eviction = Eviction::allkeys_random});
  const PeakSampler sampler(dir);
  for (int key = 0; key < 8000; ++key) store.set(make_key(key), std::string(5000, 'z'));
  EXPECT_GT(store.stats().data_bytes, 16_MiB);
  fill_store(store, 8000, 5000);
  EXPECT_GT(store.size(), 900);
  EXPECT_LE(sampler.get_peak(), 8_MiB);
}

TEST_F(DiskQuotaTest, LoweredQuotaShrinksStoreByEvictionPolicy) {
  {
    Store store = open();
    fill_store(store, 30'000, 1000);
  }
  Store store = open({.max_disk = 8_MiB});
  EXPECT_ERROR(store.set("more", "v"), Errc::full, "noeviction");
  EXPECT_TRUE(store.set(make_key(0), make_random_bytes(0, 1000)));
  EXPECT_TRUE(store.erase(make_key(29'999)));
  expect_filled(store, 29'999, 1000);
  store.close();

  store = open({.eviction = Eviction::allkeys_lru});
  EXPECT_LE(get_allocated_bytes(dir), 8_MiB);
  EXPECT_GT(store.size(), 4000);
}

TEST_F(DiskQuotaTest, ReclaimsSpaceInBackgroundAfterExpiryEraseOrClear) {
  background_expiry = true;
  const std::function<void(Store&)> removals[] = {
      [&](Store&) { clock->advance(1h); }, [](Store& store) { store.erase_matching("*[1-9]"); },
      [](Store& store) { store.clear(); }};
  for (const auto& remove : removals) {
    dir += "+";
    Store store = open({.hz = 500});
    for (int key = 0; key < 30'000; ++key) {
      store.set(make_key(key), make_random_bytes(key, 500), key % 10 == 0 ? never : Expiry(1h));
    }
    const std::uint64_t peak = get_allocated_bytes(dir);
    remove(store);
    EXPECT_TRUE(wait_until([&] {
      const Stats stats = store.stats();
      return stats.keys <= 3000 && stats.used_disk - stats.retained_log_bytes < peak / 3;
    }));
  }
}

TEST_F(DiskQuotaTest, ReclaimsSegmentAndTableOfLargeValue) {
  Store store = open({.log_retention = 0});
  store.set("large", make_random_bytes(0, 40_MiB), 1s);
  store.checkpoint();
  EXPECT_LT(get_allocated_bytes(dir), 60_MiB);
  clock->advance(1s);
  store.remove_expired();
  EXPECT_TRUE(wait_until([&] { return get_allocated_bytes(dir) < 1_MiB; }));
}

TEST_F(DiskQuotaTest, CompactReclaimsAllObsoleteData) {
  Store store = open();
  for (int round = 0; round < 3; ++round) {
    fill_store(store, 10'000 >> round, 500);
    store.checkpoint();
  }
  store.compact();
  EXPECT_EQ(store.stats().retained_log_bytes, 0);
  EXPECT_LT(get_allocated_bytes(dir), store.stats().data_bytes * 5 / 4);
  expect_filled(store, 10'000, 500);
}

TEST_F(DiskQuotaTest, LaggingReadersDoNotCountAgainstQuota) {
  Store store = open({.max_disk = 8_MiB});
  fill_store(store, 4000, 1000);
  Store stalled = open({.read_only = true});
  Feed stalled_feed = Feed::open(dir);
  const PeakSampler sampler(dir);
  for (int round = 0; round < 5; ++round) fill_store(store, 4000, 999);
  EXPECT_LE(sampler.get_peak(), 8_MiB);
  expect_filled(stalled, 4000, 999);
  EXPECT_TRUE(throws_error(
      [&] {
        while (stalled_feed.next()) continue;
      },
      Errc::log_trimmed, "log"));
}

TEST_F(DiskQuotaTest, LogLeavesFreeSpaceOnSmallDiskWithoutQuota) {
  if (const auto reason = MountedDisk::get_skip_reason("tmpfs")) GTEST_SKIP() << *reason;
  dir = disk.emplace("tmpfs", 20_MiB).get_path();
  Store store = open();
  for (int round = 0; round < 60; ++round) fill_store(store, 1000, 1000);

  const std::uint64_t keys = fill_until(store, make_error_code(std::errc::no_space_on_device));
  EXPECT_GT(keys, 10'000);
  expect_filled(store, keys, 1000);
  store.clear();
  fill_store(store, 5000, 1000);
  expect_filled(store, 5000, 1000);
}

}  // namespace
}  // namespace ttlstore::test
