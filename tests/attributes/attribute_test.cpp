// Metadata, tags and stale reads through the C++ API.
#include <future>
#include <ranges>
#include <sstream>

#include "attributes/attribute_fixture.hpp"

namespace ttlstore::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using AttributeTest = IpcTest;

std::optional<std::string> fail_to_load() { throw std::runtime_error("the origin is down"); }

TEST_F(AttributeTest, SetMetadataRenewsStaleKeyWithoutRewritingValue) {
  Store store = open_blobs();
  const std::string body = make_random_bytes(0, 3_MiB);
  store.set("page", body, 5min, {.metadata = "v1", .tags = {"a", "b"}, .stale_for = 1h});
  EXPECT_EQ(store.get_info("page"), (ItemInfo{3_MiB, kStartTime + 5min, "v1", {"a", "b"}, 1h}));
  clock->advance(5min);
  const std::uint64_t blob_bytes = get_blob_file_bytes();
  EXPECT_TRUE(store.set_metadata("page", "v2", 5min));
  EXPECT_TRUE(store.get_with_deadline("page") == (Item{body, kStartTime + 10min, "v2"}));
  EXPECT_EQ(get_blob_file_bytes(), blob_bytes);
  EXPECT_FALSE(store.set_metadata("absent", "v2"));

  hooks->set([](const std::string& step) { EXPECT_FALSE(step.contains(".blob")) << step; });
  EXPECT_EQ(open({.read_only = true}).get_info("page").value().metadata, "v2");
  hooks->set({});
}

TEST_F(AttributeTest, SetMetadataThatChangesNothingKeepsAttributesInBatch) {
  Store store = open();
  store.set("k", "v", 0ms, {.metadata = "m", .tags = {"tag"}, .stale_for = 1h});
  const ItemInfo expected = store.get_info("k", Stale::include).value();
  store.batch([&](Batch& batch) {
    EXPECT_TRUE(batch.set_metadata("k", "m", 0ms));
    EXPECT_EQ(batch.get("k"), std::nullopt);
    EXPECT_EQ(batch.get_info("k", Stale::include), expected);
  });
}

TEST_F(AttributeTest, StaleKeyIsAbsentToOtherCallsUntilItsDel) {
  Store store = open();
  store.set("k", "v", 1s, {.metadata = "m", .stale_for = 1min});
  clock->advance(1s);
  EXPECT_FALSE(store.get("k") || store.contains("k") || store.get_info("k") ||
               store.open_reader("k") || store.expire("k", 1h) || store.get_many({"k"})[0] ||
               store.ttl("k") != Ttl{});
  EXPECT_THAT(scan_all(store), IsEmpty());
  EXPECT_EQ(Snapshot::take(store).for_each([](const Entry&) {}).dumped, 0);
  EXPECT_EQ(store.get_stale("k"), (Item{"v", kStartTime + 1s, "m"}));
  EXPECT_TRUE(store.open_reader("k", Stale::include).value().info().is_stale);

  store.checkpoint();
  clock->advance(1min - 1ms);
  EXPECT_EQ(store.remove_expired(), 0);
  clock->advance(1ms);
  EXPECT_EQ(store.remove_expired(), 1);
  EXPECT_THAT(read_log_lines(), ElementsAre("SET k", "DEL k expired-active"));
}

TEST_F(AttributeTest, ZeroTtlMakesKeyStaleAndEraseRemovesIt) {
  Store store = open();
  store.set("set", "v", 0s, {.stale_for = 1min});
  store.set("expired", "v", never, {.stale_for = 1min});
  EXPECT_TRUE(store.expire("expired", 0s));
  for (const char* key : {"set", "expired"})
    EXPECT_EQ(store.get_stale(key), (Item{"v", kStartTime}));
  EXPECT_FALSE(store.erase("set"));
  store.erase_matching("exp*");
  EXPECT_EQ(store.size(), 0);
}

TEST_F(AttributeTest, OnlyWritesThatKeepTheDeadlineKeepAttributes) {
  Store store = open();
  store.set("k", "1", 1h, {.metadata = "m", .tags = {"t"}});
  store.increment("k");
  store.compare_and_set("k", "2", "3");
  store.set("k", "4", keep);
  store.get_and_renew("k", 2h);
  EXPECT_EQ(store.get_info("k"), (ItemInfo{1, kStartTime + 2h, "m", {"t"}}));
  store.set("k", "5");
  EXPECT_EQ(store.get_info("k"), ItemInfo{1});
  EXPECT_EQ(store.erase_by_tag("t"), 0);
  EXPECT_EQ(store.stats().data_bytes, 2);
}

TEST_F(AttributeTest, AcceptsEachLimitAndNamesItBeyond) {
  Store store = open({.max_memory = 64_KiB, .max_disk = 4_MiB});
  const std::string metadata = make_random_bytes(0, max_metadata_size);
  std::vector<std::string> tags(max_tag_count);
  for (std::size_t index = 0; index < max_tag_count; ++index)
    tags[index] = make_random_bytes(index, max_tag_size);
  for (int count = 0; count < 100; ++count)
    store.set(make_key(count % 5), "v", 1h, {.metadata = metadata, .tags = tags, .stale_for = 1h});
  const std::uint64_t sequence = store.stats().sequence;
  EXPECT_ERROR(store.set("k", "v", never, {.metadata = metadata + "x"}), Errc::too_large, "65536");
  EXPECT_ERROR(store.set_metadata(make_key(0), metadata + "x"), Errc::too_large, "65536");
  EXPECT_ERROR(store.set("k", "v", never, {.tags = {tags[0] + "x"}}), Errc::too_large, "1024");
  EXPECT_ERROR(store.set("k", "v", never, {.tags = std::vector<std::string>(33)}), Errc::too_large,
               "is 32");
  EXPECT_ERROR(store.set("k", "v", never, {.stale_for = -1s}), Errc::invalid_argument, "stale_for");
  EXPECT_ERROR(store.set_limits({.purge_after = 999ms}), Errc::invalid_argument, "1000 ms");
  EXPECT_EQ(store.stats().sequence, sequence);
  EXPECT_TRUE(store.get_info(make_key(0)) == (ItemInfo{1, kStartTime + 1h, metadata, tags, 1h}));
  EXPECT_EQ(store.erase_by_tag(tags.back()), 5);
}

// One partition's table has several runs of index entries.
TEST_F(AttributeTest, EraseByTagSpansRunsAndCollidingKeys) {
  Store store = open({.max_memory = 1_GiB});
  const std::vector<std::string> keys = make_keys_in_partitions(4000, 1);
  for (const auto& [index, key] : keys | std::views::enumerate) {
    SetOptions options;
    for (int divisor = 1; divisor <= 32; ++divisor)
      options.tags.push_back(std::format("{} mod {}", index % divisor, divisor));
    store.set(key, "v", never, options);
  }
  const auto& [tagged, untagged] = get_colliding_keys();
  store.set(tagged, "v", never, {.tags = {"collision"}});
  store.set(untagged, "v");
  store.compact();
  EXPECT_EQ(store.erase_by_tag("collision"), 1);
  EXPECT_EQ(store.erase_by_tag("7 mod 32"), 125);
  EXPECT_EQ(store.erase_by_tag("1 mod 2"), 1875);
  EXPECT_EQ(store.erase_by_tag("0 mod 1"), 2000);
  EXPECT_THAT(scan_all(store), ElementsAre(untagged));
}

TEST_F(AttributeTest, StaleKeysAreEvictedFirstAndOnlyAsNeeded) {
  for (const std::size_t value_size : {300UL, 10_KiB}) {
    for (const Eviction policy : {Eviction::noeviction, Eviction::allkeys_lru}) {
      dir += "+";
      Store store = open_blobs({.max_disk = 16_MiB, .eviction = policy});
      const std::uint64_t live_count = 2_MiB / value_size;
      const std::uint64_t stale_count = 6_MiB / value_size;
      fill_store(store, live_count, value_size);
      for (std::uint64_t index = 0; index < stale_count; ++index)
        store.set("stale" + make_key(index), make_random_bytes(index, value_size), 1s,
                  {.stale_for = 1h});
      clock->advance(1s);
      std::uint64_t count = live_count;
      for (; store.stats().evicted_keys < stale_count / 8;) {
        for (int step = 0; step < 50; ++step, ++count)
          store.set(make_key(count), make_random_bytes(count, value_size));
      }
      expect_filled(store, count, value_size);
      EXPECT_GT(store.size(), count + stale_count / 8) << value_size;
    }
  }
}

TEST_F(AttributeTest, LoaderThatBeganBeforeEraseByTagStoresNothing) {
  Store store = open_blobs();
  Store other = open_blobs();
  for (Store* eraser : {&store, &other}) {
    const auto load = [&] {
      EXPECT_EQ(eraser->erase_by_tag("user"), 0);
      return "before the logout";
    };
    EXPECT_EQ(store.get_or_compute("k", load, 1h, {.tags = {"feed", "user"}}), "before the logout");
    EXPECT_FALSE(store.get_stale("k"));
  }
  store.get_or_compute("k", [] { return "after"; }, 1h, {.tags = {"user"}});
  EXPECT_EQ(other.erase_by_tag("user"), 1);
}

TEST_F(AttributeTest, SupersededLoaderWritesNoBlob) {
  Store store = open_blobs();
  const auto load = [&] {
    store.erase_by_tag("user");
    return make_random_bytes(0, 100_KiB);
  };
  EXPECT_TRUE(store.get_or_compute("k", load, 1h, {.tags = {"user"}}));
  EXPECT_TRUE(find_files(".blob").empty());
}

TEST_F(AttributeTest, RenewalOfStaleKeySupersedesItsLoader) {
  Store store = open_blobs();
  Store other = open_blobs();
  for (Store* renewer : {&store, &other}) {
    store.set("k", "old", 0s, {.stale_for = 1h});
    store.get_or_compute("k", [&] {
      EXPECT_TRUE(renewer->set_metadata("k", "etag", 1h));
      return "loaded";
    });
    EXPECT_EQ(store.get_with_deadline("k"), (Item{"old", kStartTime + 1h, "etag"}));
  }
}

TEST_F(AttributeTest, StaleKeyOfRejectedBatchCanStillBeEvicted) {
  Store store = open_blobs({.max_keys = 2});
  store.set("stale", "v", 0s, {.stale_for = 1h});
  store.set("live", "v");
  EXPECT_ERROR(store.batch([](Batch& batch) {
    batch.set_metadata("stale", "etag");
    batch.set("new", "v");
  }),
               Errc::full, "max_keys");
  store.set("new", "v");
  EXPECT_FALSE(store.get_stale("stale"));
}

TEST_F(AttributeTest, CallerAfterEraseByTagDoesNotJoinEarlierLoad) {
  Store store = open_blobs();
  const ComputeOptions options{.tags = {"user"}};
  const auto load_later = [&] {
    return store.get_or_compute("k", [] { return "new"; }, 1h, options);
  };
  store.get_or_compute(
      "k",
      [&] {
        store.erase_by_tag("user");
        EXPECT_EQ(std::async(std::launch::async, load_later).get(), "new");
        return "old";
      },
      1h, options);
  EXPECT_EQ(store.get("k"), "new");
}

TEST_F(AttributeTest, ServesStaleOnlyWhenAsked) {
  Store store = open_blobs();
  Store other = open_blobs();
  store.get_or_compute("k", [] { return "old"; }, 1s, {.stale_for = 1h});
  clock->advance(1s);
  EXPECT_THROW(store.get_or_compute("k", fail_to_load, 1s), std::runtime_error);
  EXPECT_EQ(store.get_or_compute("k", fail_to_load, 1s, {.stale_if_error = true}), "old");
  EXPECT_THROW(store.get_or_compute("absent", fail_to_load, 1s, {.stale_if_error = true}),
               std::runtime_error);

  const ComputeOptions options{.stale_for = 1h, .stale_while_revalidate = true};
  const auto refresh = [&] {
    for (Store* handle : {&store, &other})
      EXPECT_EQ(handle->get_or_compute("k", fail_to_load, 1s, options), "old");
    return "new";
  };
  EXPECT_EQ(store.get_or_compute("k", refresh, 1s, options), "new");
  EXPECT_EQ(other.get("k"), "new");

  clock->advance(1s);
  EXPECT_EQ(store.get_or_compute("k", [] { return std::nullopt; }, 1s, options), std::nullopt);
  EXPECT_EQ(store.get_stale("k"), std::nullopt);
}

TEST_F(AttributeTest, NoProcessSeesKeysOnceEraseByTagReturns) {
  Store store = open_live();
  const auto erased_round = make_shared_with_children<std::atomic<int>>();
  const auto read_count = make_shared_with_children<std::atomic<int>>();
  ChildProcess reader([&] {
    for (; !HasFailure(); ++*read_count) {
      const int round = *erased_round;
      EXPECT_FALSE(store.get_stale(std::format("{}:{}", round, *read_count % 50)));
    }
  });
  for (int round = 1; round <= 50; ++round) {
    ChildProcess writer([&] {
      for (int index = 0; index < 50; ++index)
        store.set(std::format("{}:{}", round, index), "v", index % 2 * 1h,
                  {.tags = {"t"}, .stale_for = 1h});
      if (round % 3 == 0) store.checkpoint();
    });
    ASSERT_EQ(writer.wait(), 0);
    EXPECT_EQ(store.erase_by_tag("t"), 50);
    *erased_round = round;
  }
  EXPECT_TRUE(wait_until([&] { return *read_count > 100; }));
}

TEST_F(AttributeTest, SurvivesSnapshotsFeedsReplicasAndRepair) {
  Store store = open_blobs({.purge_after = 1h});
  Replica replica = open_synced_replica(target);
  for (const std::size_t size : {10UL, 10_KiB, 2_MiB, 5_MiB}) {
    ValueWriter writer = store.open_writer(make_key(size), 1s);
    writer.write(make_random_bytes(size, size));
    writer.commit({.metadata = "old", .tags = {"t", ""}, .stale_for = 1h});
    store.set_metadata(make_key(size), "new");
  }
  clock->advance(1s);
  const FullContents expected = read_full_contents(dir);
  const Change change = Feed::open(dir, 2).next().value();
  EXPECT_THAT(change.tags, ElementsAre("t", ""));
  EXPECT_EQ(catch_up(replica, dir), kResumed);
  EXPECT_TRUE(read_full_contents(target) == expected);

  // The quota sends the load through a scratch store.
  for (const auto& [mode, max_disk] : {std::pair(LoadMode::merge, unlimited),
                                       {LoadMode::replace, unlimited},
                                       {LoadMode::replace, 16_MiB}}) {
    std::stringstream snapshot;
    dump(store, snapshot);
    Load loader(sibling += "+", {.max_disk = max_disk, .clock = clock}, {.mode = mode});
    loader.add_snapshot(snapshot);
    EXPECT_EQ(loader.commit().loaded, 4);
    EXPECT_TRUE(read_full_contents(sibling) == expected);
    Store copy = open_at(sibling);
    EXPECT_EQ(copy.stats().purge_after, 1h);
    EXPECT_EQ(copy.erase_by_tag("t"), 4);
  }

  store.checkpoint();
  store.close();
  fs::remove(dir / store::kManifestName);
  fs::remove(dir / store::kBackupManifestName);
  repair(dir);
  EXPECT_TRUE(read_full_contents(dir) == expected);
  EXPECT_EQ(open().erase_by_tag(""), 4);
}

}  // namespace
}  // namespace ttlstore::test
