// Removed values must be purged from the files.
#include <format>
#include <fstream>

#include "engine/engine.hpp"
#include "support/fixture.hpp"

namespace ttlstore::test {
namespace {

const std::string kSecret = "token=9f86d081884c7d659a2feaa0c55ad015";

class PurgeTest : public StoreTest {
 protected:
  static bool has_secret(const fs::path& directory) {
    return std::ranges::any_of(fs::directory_iterator(directory), [](const auto& entry) {
      std::ifstream file(entry.path());  // It may be deleted meanwhile.
      return std::string(std::istreambuf_iterator<char>(file), {}).contains(kSecret);
    });
  }

  // Similar values, so that the store trains a dictionary on them.
  static void write_profiles(Store& store, const std::string& prefix, const std::string& token) {
    for (int index = 0; index < 2000; ++index) {
      store.set(prefix + std::to_string(index),
                std::format(R"({{"id":{},"theme":"dark","language":"en","auth":"{}"}})",
                            index * 7919, token));
    }
  }

  static void write_secrets(Store& store) {
    for (int index = 0; index < 300; ++index) {
      store.set(make_key(index), kSecret + make_random_bytes(index, 1000));
      if (index == 200) store.checkpoint();
    }
  }
};

TEST_F(PurgeTest, PurgesClearedValuesAfterFiveSeconds) {
  Store store = open();
  write_secrets(store);
  store.clear();
  store.set("after", "v");
  clock->advance(5s);
  EXPECT_TRUE(wait_until([&] { return !has_secret(dir); }));
  EXPECT_EQ(store.get("after"), "v");
}

TEST_F(PurgeTest, UpToDateFeedStillReadsClear) {
  Store store = open();
  write_secrets(store);
  const std::uint64_t next_sequence = store.stats().sequence + 1;
  store.clear();
  store.set("after", "v");
  store.close();
  EXPECT_FALSE(has_secret(dir));
  EXPECT_THAT(read_log_lines(next_sequence),
              ::testing::ElementsAre(::testing::StartsWith("CLEAR"), "SET after"));
}

TEST_F(PurgeTest, EachClearHasItsOwnPurgeDelay) {
  Store store(store::open_engine(dir, {.clock = clock}, {.has_threads = false}));
  const auto run_background_tasks = [&] {
    for (int run = 0; run < 40; ++run)
      run_background_task(store::get_engine(store), store::BackgroundTask::checkpoint);
  };
  store.set("first", "v");
  store.clear();
  run_background_tasks();
  clock->advance(4s);
  store.set("second", kSecret);
  store.clear();
  clock->advance(1s);
  run_background_tasks();
  EXPECT_THAT(read_log_lines(), ::testing::AllOf(::testing::Contains("SET second"),
                                                 ::testing::Not(::testing::Contains("SET first"))));
  clock->advance(4s);
  run_background_tasks();
  EXPECT_FALSE(has_secret(dir));
}

TEST_F(PurgeTest, NextWriterCompletesPurgeAfterKill) {
  Store store(store::open_engine(dir, {.clock = clock}, {.has_threads = false}));
  write_secrets(store);
  store.clear();
  store.checkpoint();
  const fs::path copy = copy_crash_image();
  ASSERT_TRUE(has_secret(copy));
  open_at(copy).close();
  EXPECT_FALSE(has_secret(copy));
}

TEST_F(PurgeTest, RepeatedClearsHoldABoundedNumberOfDescriptors) {
  const auto count_descriptors = [] {
    return std::ranges::distance(fs::directory_iterator("/proc/self/fd"));
  };
  Store store(store::open_engine(dir, {.sync = Sync::no, .clock = clock}, {.has_threads = false}));
  const auto initial_count = count_descriptors();
  for (int round = 0; round < 200; ++round) {
    store.set("key", "value");
    store.clear();
  }
  EXPECT_LE(count_descriptors(), initial_count + 32);
}

TEST_F(PurgeTest, ReplicaPurgesClearedValues) {
  const fs::path replica_directory = temp_dir.get_path() / "replica";
  Store store = open();
  store.set("first", "v");
  Replica::open(replica_directory, {.clock = clock}).follow(dir, {.once = true});
  write_secrets(store);
  store.clear();
  store.set("after", "v");
  Replica::open(replica_directory, {.clock = clock}).follow(dir, {.once = true});
  EXPECT_FALSE(has_secret(replica_directory));
  EXPECT_THAT(open_at(replica_directory, {.read_only = true}).get("after"), "v");
}

TEST_F(PurgeTest, CompactLeavesNoErasedValueInADictionary) {
  Store store = open();
  write_profiles(store, "private:", kSecret);
  write_profiles(store, "public:", "none");
  store.compact();
  ASSERT_TRUE(has_secret(dir));
  store.erase_matching("private:*");
  store.checkpoint();
  store.close();
  store = open();
  store.compact();
  EXPECT_FALSE(has_secret(dir));
  EXPECT_GT(store.stats().compression_ratio, 1.5);
  EXPECT_THAT(*store.get("public:1"), ::testing::HasSubstr("7919"));
}

TEST_F(PurgeTest, ClearAndReplacingLoadDiscardDictionary) {
  for (const bool by_load : {false, true}) {
    Store store = open();
    write_profiles(store, "private:", kSecret);
    store.checkpoint();
    if (by_load) {
      Load load(store, {.mode = LoadMode::replace});
      load.add({"large", make_random_bytes(0, 2_MiB)});
      load.commit();
    } else {
      store.clear();
    }
    write_profiles(store, "public:", "none");
    store.checkpoint();
    store.close();
    EXPECT_FALSE(has_secret(dir)) << by_load;
    fs::remove_all(dir);
  }
}

}  // namespace
}  // namespace ttlstore::test
