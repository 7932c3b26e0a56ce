#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "support/contents.hpp"

namespace ttlstore::test::transfer {
namespace {

using ::testing::FieldsAre;

// The parameter is the value size. A load of several MiB is ingested instead of logged.
class LoadBySizeTest : public StoreTest, public ::testing::WithParamInterface<std::size_t> {
 protected:
  static constexpr std::uint64_t kKeys = 600;

  static void add_all(Load& loader, const Contents& contents) {
    for (const auto& [key, item] : contents) loader.add({key, item.value, item.deadline});
  }

  LoadResult load_new_entries(Store& store, LoadOptions options = {}) {
    Load loader(store, std::move(options));
    add_all(loader, new_entries);
    return loader.commit();
  }

  // Some of the old keys are in the cold tier, and the others in the log.
  Store open_with_old_entries(Options options = {}) {
    Store store = open(std::move(options));
    set_all(store, make_numbered_entries(0, kKeys * 3 / 4, 20, 1));
    store.checkpoint();
    set_all(store, make_numbered_entries(kKeys * 3 / 4, kKeys / 4, 20, 1));
    return store;
  }

  void expect_contents(Store& store, const Contents& expected) {
    EXPECT_TRUE(are_equal(scan_contents(store), expected));
    EXPECT_EQ(store.size(), expected.size());
    Store reopened = open({.read_only = true});
    EXPECT_TRUE(are_equal(scan_contents(reopened), expected));
    EXPECT_EQ(reopened.size(), expected.size());
  }

  // Loads in a child process, which is killed before file operation number `fatal_step`. Returns
  // false if the load completed first.
  bool load_until_killed(const fs::path& target, LoadMode mode, int fatal_step) {
    const pid_t child = ::fork();
    if (child == 0) {
      [&]() noexcept {
        Store store = open_at(target);
        std::atomic<int> steps = 0;
        hooks->set([&](const std::string&) {
          if (++steps == fatal_step) ::kill(::getpid(), SIGKILL);
        });
        load_new_entries(store, {.mode = mode});
        ::_exit(0);
      }();
    }
    int status = 0;
    ::waitpid(child, &status, 0);
    EXPECT_TRUE(status == 0 || WTERMSIG(status) == SIGKILL) << status;
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
  }

  // Kills a load at increasing steps, and calls `verify` with the recovered store each time.
  void for_each_kill_point(LoadMode mode, const std::function<void(Store&)>& verify) {
    open_with_old_entries().close();
    int kills = 0;
    for (int step = 1; !HasFailure(); step += 1 + step / 5, ++kills) {
      SCOPED_TRACE("killed at step " + std::to_string(step));
      const fs::path copy = copy_crash_image();
      if (!load_until_killed(copy, mode, step)) break;
      Store store = open_at(copy);
      verify(store);
      store.close();
      fs::remove_all(copy);
    }
    EXPECT_GT(kills, 0);
  }

  const Contents old_entries = make_numbered_entries(0, kKeys, 20, 1);
  Contents new_entries = make_numbered_entries(kKeys / 2, kKeys, GetParam(), 2);
};

INSTANTIATE_TEST_SUITE_P(, LoadBySizeTest, ::testing::Values(20, 10'000), [](const auto& size) {
  return size.param < 1000 ? "Small" : "SeveralMiB";
});

TEST_P(LoadBySizeTest, MergeOverwritesExistingKeys) {
  Store store = open_with_old_entries();
  store.expire(make_key(kKeys - 1), 1h);
  new_entries[make_key(kKeys)].deadline = kStartTime + 1ms;
  EXPECT_THAT(load_new_entries(store), FieldsAre(kKeys, 0, 0, 0, 0));
  expect_contents(store, merge_contents(new_entries, old_entries));
  EXPECT_EQ(store.stats().expires, 1);
  clock->advance(1ms);
  EXPECT_EQ(store.remove_expired(), 1);
}

TEST_P(LoadBySizeTest, KeepExistingLoadsOnlyAbsentKeys) {
  Store store = open_with_old_entries();
  store.expire(make_key(kKeys - 1), 1ms);
  clock->advance(1ms);
  Contents kept = old_entries;
  kept.erase(make_key(kKeys - 1));
  EXPECT_THAT(load_new_entries(store, {.mode = LoadMode::keep_existing}),
              FieldsAre(kKeys / 2 + 1, 0, 0, kKeys / 2 - 1, 0));
  expect_contents(store, merge_contents(kept, new_entries));
}

TEST_P(LoadBySizeTest, ReplaceRemovesOldKeysAndStoreStaysWritable) {
  Store store = open_with_old_entries();
  EXPECT_THAT(load_new_entries(store, {.mode = LoadMode::replace}), FieldsAre(kKeys, 0, 0, 0, 0));
  expect_contents(store, new_entries);

  store.set("after", "v");
  store.erase(make_key(kKeys));
  store.compact();
  new_entries["after"].value = "v";
  new_entries.erase(make_key(kKeys));
  expect_contents(store, new_entries);
}

TEST_P(LoadBySizeTest, LastEntryWinsAndExpiredEntryErasesNothing) {
  Store store = open_with_old_entries();
  Load loader(store, {.match = "key:*"});
  loader.add({make_key(kKeys), "superseded"});
  loader.add({make_key(5000), "superseded by an expired one"});
  add_all(loader, new_entries);
  loader.add({make_key(0), "expired", kStartTime});
  loader.add({make_key(5000), "expired", TimePoint()});
  loader.add({"other", "unmatched"});
  EXPECT_THAT(loader.commit(), FieldsAre(kKeys, 2, 1, 0, 0));
  expect_contents(store, merge_contents(new_entries, old_entries));
}

TEST_P(LoadBySizeTest, DryRunAndUncommittedLoadChangeNothing) {
  Store store = open_with_old_entries();
  const auto count_files = [&] { return std::distance(fs::directory_iterator(dir), {}); };
  const auto files_before = count_files();
  const std::uint64_t disk_before = store.stats().used_disk;
  {
    Load uncommitted(store, {.mode = LoadMode::replace});
    add_all(uncommitted, new_entries);
    EXPECT_EQ(count_files(), files_before);
    EXPECT_EQ(store.stats().used_disk, disk_before);
  }
  Load dry_run(dir, {.clock = clock}, {.mode = LoadMode::keep_existing, .dry_run = true});
  add_all(dry_run, new_entries);
  EXPECT_THAT(dry_run.commit(), FieldsAre(kKeys / 2, 0, 0, kKeys / 2, 0));
  EXPECT_EQ(store.stats().sequence, kKeys);
  expect_contents(store, old_entries);
}

TEST_P(LoadBySizeTest, EvictsDownToMaxKeysAndCountsEvictions) {
  for (const LoadMode mode : {LoadMode::merge, LoadMode::replace}) {
    fs::remove_all(dir);
    Store store = open_with_old_entries({.max_keys = kKeys, .eviction = Eviction::allkeys_lru});
    new_entries = make_numbered_entries(kKeys, kKeys + 100, GetParam(), 2);
    const LoadResult result = load_new_entries(store, {.mode = mode});
    EXPECT_EQ(store.size(), kKeys);
    EXPECT_EQ(result.loaded, new_entries.size());
    EXPECT_EQ(result.evicted, mode == LoadMode::merge ? kKeys + 100 : 100);
    const Contents candidates =
        merge_contents(new_entries, mode == LoadMode::merge ? old_entries : Contents());
    for (const auto& [key, item] : scan_contents(store))
      ASSERT_TRUE(candidates.at(key) == item) << key;
  }
}

TEST_P(LoadBySizeTest, ReplaceAboveQuotaKeepsOldEntries) {
  Store store = open_with_old_entries({.max_keys = kKeys});
  new_entries["one too many"].value = "v";
  EXPECT_ERROR(load_new_entries(store, {.mode = LoadMode::replace}), Errc::full, "max_keys");
  expect_contents(store, old_entries);
}

TEST_P(LoadBySizeTest, MergeAboveMaxDiskCountsEvictions) {
  Store store = open_with_old_entries({.max_disk = 4_MiB, .eviction = Eviction::allkeys_lru});
  new_entries = make_numbered_entries(kKeys, kKeys, GetParam(), 2);
  const LoadResult result = load_new_entries(store);
  EXPECT_LE(store.stats().used_disk, 4_MiB);
  EXPECT_EQ(store.size() + result.evicted, 2 * kKeys);
  EXPECT_EQ(result.evicted > 0, kKeys * GetParam() > 4_MiB);
  EXPECT_GT(store.size(), 50);
}

TEST_P(LoadBySizeTest, ReplaceIsAtomicForReaders) {
  Store store = open_with_old_entries();
  Store reader = open({.read_only = true});
  std::vector<std::string> probes;
  for (std::uint64_t index = 0; index < kKeys * 3 / 2; index += 13)
    probes.push_back(make_key(index));
  const auto before = reader.get_many(probes);

  std::atomic<bool> is_done = false;
  std::vector<std::vector<std::optional<std::string>>> states{before};
  std::thread watcher([&] {
    for (bool is_last = false; !is_last;) {
      is_last = is_done;
      if (auto values = reader.get_many(probes); values != states.back()) states.push_back(values);
    }
  });
  EXPECT_NO_THROW(load_new_entries(store, {.mode = LoadMode::replace}));
  is_done = true;
  watcher.join();
  EXPECT_EQ(states.size(), 2);
  EXPECT_TRUE(are_equal(scan_contents(reader), new_entries));
  EXPECT_EQ(reader.size(), kKeys);
}

TEST_P(LoadBySizeTest, ReplaceIsAtomicAcrossCrash) {
  for_each_kill_point(LoadMode::replace, [&](Store& store) {
    const Contents found = scan_contents(store);
    EXPECT_TRUE(are_equal(found, found.contains(make_key(0)) ? old_entries : new_entries));
    EXPECT_EQ(store.size(), kKeys);
  });
}

TEST_P(LoadBySizeTest, KilledMergeLeavesCompleteEntriesAndCanBeRetried) {
  const Contents merged = merge_contents(new_entries, old_entries);
  for_each_kill_point(LoadMode::merge, [&](Store& store) {
    const Contents found = scan_contents(store);
    for (const auto& [key, item] : found) {
      ASSERT_TRUE(item == merged.at(key) || item == old_entries.at(key)) << key;
    }
    for (const auto& entry : old_entries) ASSERT_TRUE(found.contains(entry.first)) << entry.first;
    load_new_entries(store);
    EXPECT_TRUE(are_equal(scan_contents(store), merged));
    EXPECT_EQ(store.size(), merged.size());
  });
}

using LoadLifecycleTest = StoreTest;

TEST_F(LoadLifecycleTest, CreatesStoreOnlyAtCommit) {
  Load loader(dir, {.max_keys = 10, .clock = clock});
  loader.add({"k", "v"});
  EXPECT_ERROR(loader.add({std::string(max_key_size + 1, 'k'), "v"}), Errc::too_large, "key");
  EXPECT_FALSE(fs::exists(dir));
  loader.commit();
  EXPECT_THROW(loader.commit(), Error);
  Store store = open();
  EXPECT_EQ(store.get("k"), "v");
  EXPECT_EQ(store.stats().max_keys, 10);
}

TEST_F(LoadLifecycleTest, ScratchStoreExpiresNoKeys) {
  Store target = open();
  Load loader(target);
  Store history = loader.open_scratch();
  history.set("k", "v", TimePoint(1ms));
  EXPECT_TRUE(history.persist("k"));
  EXPECT_EQ(target.size(), 0);
}

}  // namespace
}  // namespace ttlstore::test::transfer
