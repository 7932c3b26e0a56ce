// Runs writers, a reader, a replica and dumps concurrently for TTLSTORE_SOAK_SECONDS (default 3).
#include <fstream>
#include <future>
#include <iostream>
#include <map>
#include <numeric>
#include <thread>

#include "base/random.hpp"
#include "support/fixture.hpp"

namespace ttlstore::test {
namespace {

constexpr std::uint64_t kSoakWriters = 3;
constexpr std::uint64_t kKeysPerWriter = kSanitized ? 1000 : 20'000;
constexpr std::int64_t kSoakAccounts = 20;
constexpr std::uint64_t kSoakMaxDisk = 16_MiB;

TimePoint get_wall_time() {
  return std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
}

// The value starts with `version`, so any thread can validate it against its key.
std::string make_soak_value(std::uint64_t key, std::uint64_t version) {
  const std::uint64_t seed = mix64(key) + version;
  const std::size_t size = seed % 500 == 0 ? 50'000 : mix64(seed) % 1000;
  return std::to_string(version) + ":" +
         (seed % 2 == 0 ? make_random_bytes(seed, size) : std::string(size, 'x'));
}

bool is_value_for_key(std::string_view key, const std::string& value) {
  return value == make_soak_value(std::stoull(std::string(key.substr(4))), std::stoull(value));
}

std::uint64_t count_lines(const char* path) {
  std::ifstream file(path);
  return std::count(std::istreambuf_iterator<char>(file), {}, '\n');
}

std::uint64_t read_anonymous_bytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "RssAnon:") continue;
  status >> word;
  return std::stoull(word) * 1_KiB;
}

class SoakTest : public ::testing::Test {
 protected:
  struct Expected {
    std::uint64_t version = 0;  // 0 once it is erased.
    TimePoint deadline{};
    std::atomic<bool> removed = false;  // Expired or evicted since the last set.
  };

  void run_periodically(std::chrono::milliseconds interval, const std::function<void()>& work) {
    tasks.push_back(std::async(std::launch::async, [this, interval, work] {
      for (; running && !HasFailure(); std::this_thread::sleep_for(interval)) work();
    }));
  }

  void run_random_operation(Store& store, std::uint64_t writer_index, Random& random) {
    const std::uint64_t number = writer_index * kKeysPerWriter + random.next() % kKeysPerWriter;
    const std::string key = make_key(number);
    Expected& expected = keys[number];
    const TimePoint deadline =
        get_wall_time() + (random.next() % 2 == 0 ? 1h : 1ms * (1 + random.next() % 2000));
    const std::uint64_t choice = random.next() % 10;
    if (choice < 5) {
      expected.removed = false;
      expected.version = 1 + random.next() % 1'000'000;
      store.set(key, make_soak_value(number, expected.version), expected.deadline = deadline);
    } else if (choice == 5) {
      store.erase(key);
      expected.version = 0;
    } else if (choice == 6) {
      if (store.expire(key, deadline)) expected.deadline = deadline;
    } else if (const std::optional<Item> item = store.get_with_deadline(key)) {
      ASSERT_TRUE(*item == (Item{make_soak_value(number, expected.version), expected.deadline}))
          << key;
    }
    ++operations;
  }

  static void transfer_amount(Store& store, Random& random) {
    store.batch([&](Batch& batch) {
      for (const int amount : {7, -7}) {
        batch.increment("account:" + std::to_string(random.next() % kSoakAccounts), amount);
      }
    });
  }

  // Returns the contents, with a checksum for each value.
  static auto verify_snapshot(const fs::path& directory) {
    std::map<std::string, std::pair<std::size_t, std::optional<TimePoint>>> contents;
    std::int64_t total = 0;
    Snapshot::take(directory, {.for_replica = true}).for_each([&](const Entry& entry) {
      const std::string value(entry.value);
      if (entry.key.starts_with("account:")) {
        total += std::stoll(value);
      } else {
        EXPECT_TRUE(is_value_for_key(entry.key, value)) << entry.key;
      }
      contents[std::string(entry.key)] = {std::hash<std::string>()(value), entry.deadline};
    });
    EXPECT_EQ(total, 0);
    return contents;
  }

  void verify_keys(Store& store) {
    for (std::uint64_t number = 0; number < keys.size(); ++number) {
      const Expected& expected = keys[number];
      if (const std::optional<Item> item = store.get_with_deadline(make_key(number))) {
        ASSERT_TRUE(*item == (Item{make_soak_value(number, expected.version), expected.deadline}))
            << number;
      } else {
        ASSERT_TRUE(expected.version == 0 || expected.removed ||
                    expected.deadline <= get_wall_time())
            << number;
      }
    }
  }

  // The first third is warm-up. A leak makes the last third's mean exceed the second's.
  void report_and_expect_no_growth(bool is_long_enough) {
    for (const auto& [name, values] : samples) {
      const auto compute_mean_of_third = [&all = values](std::size_t third) {
        const std::span part = std::span(all).subspan(third * (all.size() / 3), all.size() / 3);
        return std::reduce(part.begin(), part.end()) / part.size();
      };
      std::cout << name << " by thirds: " << compute_mean_of_third(0) << ", "
                << compute_mean_of_third(1) << ", " << compute_mean_of_third(2) << "; at most "
                << std::ranges::max(values) << '\n';
      if (is_long_enough) {
        EXPECT_LE(compute_mean_of_third(2), compute_mean_of_third(1) * 11 / 10 + 1) << name;
      }
    }
  }

  TempDirectory temp_dir{true};
  const fs::path source = temp_dir.get_path() / "source";
  const fs::path replica_directory = temp_dir.get_path() / "replica";
  std::vector<Expected> keys{kSoakWriters * kKeysPerWriter};
  std::map<std::string, std::vector<std::uint64_t>> samples;
  std::atomic<std::uint64_t> operations = 0;
  std::atomic<bool> running = true;
  std::vector<std::future<void>> tasks;
};

TEST_F(SoakTest, EndsWithCorrectContentsAndStableResourceUsage) {
  const char* setting = std::getenv("TTLSTORE_SOAK_SECONDS");
  const std::chrono::milliseconds duration = 1s * (setting != nullptr ? std::stoi(setting) : 3);
  const auto on_removal = [this](Store&, const Change& change) {
    keys[std::stoull(std::string(change.key.substr(4)))].removed = true;
  };
  Store store = Store::open(source, {.max_memory = 4_MiB,
                                     .max_disk = kSoakMaxDisk,
                                     .eviction = Eviction::volatile_lru,
                                     .on_removal = on_removal});
  Store reader = Store::open(source, {.max_memory = 2_MiB, .read_only = true});
  Replica replica = Replica::open(replica_directory, {.max_memory = 2_MiB});
  std::atomic<std::uint64_t> resync_count = 0;
  std::atomic<std::uint64_t> dump_count = 0;
  const FollowOptions follow_options{.on_event = [&](const FollowEvent& event) {
    resync_count += event.kind == FollowEvent::Kind::seeded ? 1 : 0;
  }};

  for (std::uint64_t writer_index = 0; writer_index < kSoakWriters; ++writer_index) {
    run_periodically(5ms, [&, writer_index, random = std::make_shared<Random>(writer_index)] {
      for (int step = 0; step < 20; ++step) run_random_operation(store, writer_index, *random);
      transfer_amount(store, *random);
    });
  }
  run_periodically(2ms, [&, random = std::make_shared<Random>(kSoakWriters)] {
    const std::string key = make_key(random->next() % keys.size());
    for (Store* handle : {&reader, &replica.store()}) {
      const std::optional<std::string> value = handle->get(key);
      EXPECT_TRUE(!value || is_value_for_key(key, *value)) << key;
    }
  });
  run_periodically(1s, [&] {
    std::ignore = verify_snapshot(++dump_count % 2 == 1 ? source : replica_directory);
  });
  run_periodically(1s, [&] {
    try {
      replica.follow(source, follow_options);
    } catch (const Error& error) {
      // A source at its quota retains no log, so a lagging replica can lose its position.
      EXPECT_EQ(error.code(), Errc::log_trimmed) << error.what();
    }
  });

  for (int sample = 0; sample < 90 && !HasFailure(); ++sample) {
    std::this_thread::sleep_for(duration / 90);
    samples["anonymous memory"].push_back(read_anonymous_bytes());
    samples["descriptors"].push_back(std::distance(fs::directory_iterator("/proc/self/fd"), {}));
    samples["mappings"].push_back(count_lines("/proc/self/maps"));
    samples["source's disk"].push_back(store.stats().used_disk);
    samples["replica's disk"].push_back(replica.store().stats().used_disk);
  }
  running = false;
  replica.stop();
  for (std::future<void>& task : tasks) task.get();
  ASSERT_FALSE(HasFailure());

  verify_keys(store);
  verify_keys(reader);
  const Stats stats = store.stats();
  EXPECT_EQ(stats.background_error + replica.store().stats().background_error, "");
  store.close();
  replica.store().close();
  Replica::open(replica_directory).follow(source, {.once = true});
  EXPECT_TRUE(verify_snapshot(source) == verify_snapshot(replica_directory));
  EXPECT_TRUE(check(source).damage.empty() && check(replica_directory).damage.empty());
  EXPECT_LE(std::ranges::max(samples["source's disk"]), kSoakMaxDisk);

  std::cout << operations << " operations, " << stats.expired_keys << " expired, "
            << stats.evicted_keys << " evicted, " << stats.checkpoints << " checkpoints, "
            << dump_count << " dumps, " << resync_count << " full resyncs\n";
  report_and_expect_no_growth(duration >= 5min);
  EXPECT_TRUE(duration < 5min || (stats.expired_keys > 0 && stats.evicted_keys > 0));
}

}  // namespace
}  // namespace ttlstore::test
