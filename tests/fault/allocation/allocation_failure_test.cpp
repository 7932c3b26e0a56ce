// Injects a transient or persistent failure at each allocation of an operation.
#include "fault/allocation/allocation_failure.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <map>

#include "engine/engine.hpp"
#include "support/fixture.hpp"

namespace {
std::atomic<int> sync_count = 0;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int fdatasync(int descriptor) {
  ++sync_count;
  return static_cast<int>(::syscall(SYS_fdatasync, descriptor));
}

namespace ttlstore::test {
namespace {

using KeyValues = std::map<std::string, std::string>;

const std::string kLongKey = "a key that is too long for a string's own buffer";
const std::string kLargeValue = make_random_bytes(1, 70'000);  // It needs a new segment.
const KeyValues kInitial{{"cold", std::string(200, 'c')}, {"hot", "1"}};

KeyValues read_all(Store& store) {
  KeyValues contents;
  for (const std::string& key : scan_all(store)) contents[key] = store.get(key).value_or("(lost)");
  EXPECT_EQ(store.size(), contents.size());
  return contents;
}

KeyValues merge_with_initial(KeyValues contents) {
  contents.insert(kInitial.begin(), kInitial.end());
  return contents;
}

class AllocationFailureTest : public StoreTest, public ::testing::WithParamInterface<FailureMode> {
 protected:
  Store open_without_threads(const Options& store_options) {
    return Store(
        store::open_engine(dir, store_options, {.hash_seed = kHashSeed, .has_threads = false}));
  }

  Store create_store() {
    fs::remove_all(dir);
    Store store = open_without_threads(options);
    store.set("cold", kInitial.at("cold"), 1h);
    store.checkpoint();
    store.close();
    store = open_without_threads(options);
    store.set("hot", kInitial.at("hot"));
    return store;
  }

  struct Outcome {
    bool has_failed_allocation = false;
    bool threw = false;
  };

  static Outcome run_with_failure(std::int64_t index, const std::function<void()>& operation) {
    std::optional<Error> error;
    Outcome outcome;
    {
      const AllocationFailure failure(index, GetParam());
      try {
        operation();
      } catch (const Error& thrown) {
        error = thrown;
      }
      outcome = {failure.has_failed(), error.has_value()};
    }
    if (error) {
      EXPECT_EQ(error->code(), std::errc::not_enough_memory) << error->what();
    }
    return outcome;
  }

  // The store must contain `expected` if `operation` returned, and kInitial if it threw. Checks the
  // same handle, which must remain usable, and the files after a simulated kill and after a close.
  void verify_each_failure(const KeyValues& expected,
                           const std::function<void(Store&)>& operation) {
    std::int64_t index = 0;
    for (;; index += kSanitized && index > 40 ? 7 : 1) {
      SCOPED_TRACE(index);
      Store store = create_store();
      const Outcome outcome = run_with_failure(index, [&] { operation(store); });
      KeyValues contents = outcome.threw ? kInitial : expected;
      Store killed = open_without_threads({.read_only = true, .clock = clock});
      ASSERT_TRUE(read_all(killed) == contents) << "threw: " << outcome.threw;
      ASSERT_TRUE(read_all(store) == contents) << "threw: " << outcome.threw;

      for (const char* key : {"cold", "hot"}) store.set(key, contents[key] = "later");
      store.checkpoint();
      store.close();
      store = open_without_threads(options);
      ASSERT_TRUE(read_all(store) == contents);
      ASSERT_THAT(check(dir).damage, ::testing::IsEmpty());
      if (!outcome.has_failed_allocation) break;
    }
    EXPECT_GT(index, 0);
  }

  Options options{.max_memory = 256_KiB, .clock = clock, .slowlog_log_slower_than = 0us};
};

TEST_P(AllocationFailureTest, SetIsAtomic) {
  verify_each_failure(merge_with_initial({{kLongKey, "v"}}),
                      [](Store& store) { store.set(kLongKey, "v", 1h); });
}

TEST_P(AllocationFailureTest, SyncedSetThatStartsSegmentIsAtomic) {
  options.sync = Sync::always;
  verify_each_failure(merge_with_initial({{kLongKey, kLargeValue}}),
                      [](Store& store) { store.set(kLongKey, kLargeValue); });
}

TEST_P(AllocationFailureTest, SetUnderQuotaIsAtomic) {
  options.max_disk = 8_MiB;
  options.eviction = Eviction::allkeys_adaptive;
  verify_each_failure(merge_with_initial({{kLongKey, "v"}}),
                      [](Store& store) { store.set(kLongKey, "v"); });
}

TEST_P(AllocationFailureTest, BatchIsAtomic) {
  const std::function<void(Batch&)> body = [](Batch& batch) {
    batch.erase("cold");
    batch.increment("hot");
    batch.set(kLongKey, kLargeValue, 1h);
  };
  verify_each_failure({{"hot", "2"}, {kLongKey, kLargeValue}},
                      [&](Store& store) { store.batch(body); });
}

TEST_P(AllocationFailureTest, ClearIsAtomic) {
  verify_each_failure({}, [](Store& store) { store.clear(); });
}

TEST_P(AllocationFailureTest, GetOrComputeIsAtomic) {
  const Loader loader = [] { return "v"; };
  verify_each_failure(merge_with_initial({{kLongKey, "v"}}),
                      [&](Store& store) { store.get_or_compute(kLongKey, loader); });
}

TEST_P(AllocationFailureTest, ReadsPreserveContents) {
  verify_each_failure(kInitial, [](Store& store) {
    std::ignore = store.get("cold");
    std::ignore = store.contains(kLongKey);
    std::ignore = store.get_many({"cold", "hot"});
    std::ignore = store.scan(0);
    std::ignore = store.stats();
    std::ignore = store.slowlog();
  });
}

TEST_P(AllocationFailureTest, CheckpointPreservesContents) {
  verify_each_failure(kInitial, [](Store& store) { store.checkpoint(); });
}

TEST_P(AllocationFailureTest, CompactionPreservesContents) {
  verify_each_failure(kInitial, [](Store& store) { store.compact(); });
}

TEST_P(AllocationFailureTest, ManifestCommitPreservesContents) {
  verify_each_failure(kInitial, [](Store& store) { store.set_limits({.max_keys = 100}); });
}

TEST_P(AllocationFailureTest, ReaderCatchesUpAfterFailure) {
  std::int64_t index = 0;
  for (;; ++index) {
    SCOPED_TRACE(index);
    Store writer = create_store();
    Store reader = open_without_threads({.read_only = true, .clock = clock});
    writer.set("a", "1");
    writer.set(kLongKey, kLargeValue);
    writer.set("b", "2");
    const Outcome outcome = run_with_failure(index, [&] { std::ignore = reader.contains("a"); });
    ASSERT_TRUE(read_all(reader) ==
                merge_with_initial({{"a", "1"}, {kLongKey, kLargeValue}, {"b", "2"}}));
    if (!outcome.has_failed_allocation) break;
  }
  EXPECT_GT(index, 0);
}

TEST_P(AllocationFailureTest, SyncOfForeignBlobsDoesNotStopWrites) {
  int error_count = 0;
  Outcome outcome{.has_failed_allocation = true};
  for (std::int64_t index = 0; outcome.has_failed_allocation; ++index) {
    SCOPED_TRACE(index);
    Store writer = create_store();
    Store other = open_without_threads(options);
    for (const char* key : {"first", "second"}) writer.set(key, kLargeValue);
    ASSERT_FALSE(find_files(".blob").empty());
    ASSERT_TRUE(other.contains("second"));
    outcome = run_with_failure(index, [&] { other.sync(); });
    error_count += outcome.threw ? 1 : 0;
    ASSERT_NO_THROW(other.sync());
    ASSERT_TRUE(writer.set("later", "v"));
  }
  EXPECT_GT(error_count, 0);
}

TEST_P(AllocationFailureTest, EvictionNotificationsMatchLog) {
  std::uint64_t removal_count = 0;
  options.max_keys = 2;
  options.eviction = Eviction::allkeys_lru;
  options.on_removal = [&](Store&, const Change&) { ++removal_count; };
  Outcome outcome{.has_failed_allocation = true};
  for (std::int64_t index = 0; outcome.has_failed_allocation; ++index) {
    SCOPED_TRACE(index);
    Store store = create_store();
    removal_count = 0;
    outcome = run_with_failure(index, [&] { store.set(kLongKey, "v"); });
    ASSERT_EQ(store.contains(kLongKey), !outcome.threw);
    ASSERT_EQ(removal_count, store.stats().evicted_keys);
  }
  EXPECT_EQ(removal_count, 1);
}

INSTANTIATE_TEST_SUITE_P(Mode, AllocationFailureTest,
                         ::testing::Values(FailureMode::transient, FailureMode::persistent),
                         [](const auto& test) {
                           return test.param == FailureMode::transient ? "transient" : "persistent";
                         });

using BackgroundAllocationTest = StoreTest;

TEST_F(BackgroundAllocationTest, FailureDoesNotStopEverysecSyncs) {
  Store store = Store::open(dir, {.clock = clock});
  const int initial_count = sync_count;
  fail_background_allocations(true);
  for (int round = 1; round <= 2; ++round) {
    store.set("key", "value");
    EXPECT_TRUE(wait_until([&] { return sync_count >= initial_count + round; }));
  }
  fail_background_allocations(false);
  store.close();
}

}  // namespace
}  // namespace ttlstore::test
