// Tests what the C API adds to the C++ API: conversions, statuses, ownership and callbacks.
#include <array>
#include <cerrno>
#include <cstring>
#include <map>
#include <thread>

#include "bindings/c/c_fixture.hpp"

namespace ttlstore::test {
namespace {

TEST_F(CApiTest, KeepsBinaryDataAcrossReopen) {
  const std::string binary("\0\xff\x80 k", 5);
  set_value(binary, binary);
  set_value("large", make_random_bytes(1, 300_KiB));
  EXPECT_EQ(ttlstore_set(store, nullptr, 0, nullptr, 0, ttlstore_never()), TTLSTORE_OK);
  ASSERT_EQ(reopen(), TTLSTORE_OK);
  EXPECT_EQ(get_value("large"), make_random_bytes(1, 300_KiB));
  EXPECT_EQ(get_value(binary), binary);
  EXPECT_EQ(get_value(""), "");
  EXPECT_EQ(get_value("absent"), std::nullopt);
  EXPECT_EQ(ttlstore_version(), version());
}

TEST_F(CApiTest, OutputValueMayAliasArguments) {
  const std::string key(40, 'k');
  set_value("pointer", key);
  set_value(key, std::string(1000, 'v'));
  ASSERT_EQ(get_value("pointer"), key);
  ASSERT_EQ(ttlstore_get(store, value.data, value.size, &value), TTLSTORE_OK);
  ASSERT_EQ(ttlstore_set_when(store, "pointer", 7, value.data, value.size, ttlstore_never(),
                              TTLSTORE_WHEN_ALWAYS, &value),
            TTLSTORE_OK);
  EXPECT_EQ(get_output(), key);
  EXPECT_EQ(get_value("pointer"), std::string(1000, 'v'));
  ttlstore_value_free(&value);
  EXPECT_EQ(value.memory, nullptr);
  EXPECT_EQ(get_value(key), std::string(1000, 'v'));
}

TEST_F(CApiTest, GetManyOutputsMayAliasKeys) {
  const std::string key(40, 'k');
  set_value(key, std::string(1000, 'v'));
  set_value("empty", "");
  std::array<ttlstore_value, 3> values{};
  for (ttlstore_value& each : values) ttlstore_value_assign(&each, key.data(), key.size());
  const std::array<const char*, 3> keys{"empty", "absent", values[0].data};
  const std::array<size_t, 3> sizes{5, 6, key.size()};
  ASSERT_EQ(ttlstore_get_many(store, 3, keys.data(), sizes.data(), values.data()), TTLSTORE_OK);
  EXPECT_STREQ(values[0].data, "");
  EXPECT_EQ(values[1].data, nullptr);
  EXPECT_EQ(std::string_view(values[2].data, values[2].size), std::string(1000, 'v'));

  EXPECT_EQ(ttlstore_get_many(store, 0, nullptr, nullptr, nullptr), TTLSTORE_OK);
  EXPECT_TRUE(is_invalid_argument(ttlstore_get_many(store, 3, keys.data(), nullptr, values.data()),
                                  "key_sizes is NULL"));
  EXPECT_EQ(values[2].data, nullptr);
  for (ttlstore_value& each : values) ttlstore_value_free(&each);
}

TEST_F(CApiTest, SupportsEveryExpiryKind) {
  set_value("k", "v", ttlstore_after_ms(500));
  EXPECT_EQ(get_ttl_of_k(), 500);
  set_value("k", "w", ttlstore_keep());
  std::int64_t deadline = 0;
  EXPECT_EQ(ttlstore_get_with_deadline(store, "k", 1, &value, &deadline), TTLSTORE_OK);
  EXPECT_EQ(get_output(), "w");
  EXPECT_EQ(deadline, kStartMs + 500);
  EXPECT_EQ(ttlstore_persist(store, "k", 1), TTLSTORE_OK);
  EXPECT_EQ(ttlstore_persist(store, "k", 1), TTLSTORE_UNMET);
  EXPECT_EQ(get_ttl_of_k(), TTLSTORE_NO_DEADLINE);
  EXPECT_EQ(ttlstore_get_and_renew(store, "k", 1, ttlstore_at_ms(kStartMs + 9), &value), 0);
  now_ms += 8;
  EXPECT_EQ(ttlstore_contains(store, "k", 1), TTLSTORE_OK);
  now_ms += 1;
  EXPECT_EQ(ttlstore_contains(store, "k", 1), TTLSTORE_UNMET);
  EXPECT_EQ(ttlstore_ttl(store, "k", 1, &deadline), TTLSTORE_UNMET);

  EXPECT_TRUE(is_invalid_argument(ttlstore_set(store, "k", 1, "v", 1, {.kind = 0, .ms = 5}),
                                  "expiry.ms must be 0"));
  EXPECT_TRUE(is_invalid_argument(ttlstore_set(store, "k", 1, "v", 1, {1000, 0}), "expiry.kind"));
  EXPECT_EQ(ttlstore_set(store, "k", 1, "v", 1, ttlstore_after_ms(INT64_MAX)),
            TTLSTORE_ERROR_OVERFLOW);
}

TEST_F(CApiTest, ExpireSupportsEveryCondition) {
  set_value("k", "v");
  const auto expire = [&](std::int64_t ttl, int32_t conditions) {
    return ttlstore_expire(store, "k", 1, ttlstore_after_ms(ttl), conditions);
  };
  EXPECT_EQ(expire(50, TTLSTORE_EXPIRE_XX), TTLSTORE_UNMET);
  EXPECT_EQ(expire(50, TTLSTORE_EXPIRE_NX), TTLSTORE_OK);
  EXPECT_EQ(expire(60, TTLSTORE_EXPIRE_NX), TTLSTORE_UNMET);
  EXPECT_EQ(expire(40, TTLSTORE_EXPIRE_GT), TTLSTORE_UNMET);
  EXPECT_EQ(expire(60, TTLSTORE_EXPIRE_LT), TTLSTORE_UNMET);
  EXPECT_EQ(expire(40, TTLSTORE_EXPIRE_LT | TTLSTORE_EXPIRE_XX), TTLSTORE_OK);
  EXPECT_TRUE(is_invalid_argument(expire(1, 16), "unknown flag"));
  EXPECT_EQ(get_ttl_of_k(), 40);
}

TEST_F(CApiTest, ConditionalWritesReportUnmetConditions) {
  const auto set_when = [&](const char* bytes, int32_t when) {
    return ttlstore_set_when(store, "k", 1, bytes, 1, ttlstore_never(), when, &value);
  };
  EXPECT_EQ(set_when("a", TTLSTORE_WHEN_PRESENT), TTLSTORE_UNMET);
  EXPECT_EQ(set_when("b", TTLSTORE_WHEN_ABSENT), TTLSTORE_OK);
  EXPECT_EQ(get_output(), std::nullopt);
  EXPECT_EQ(set_when("c", TTLSTORE_WHEN_ABSENT), TTLSTORE_UNMET);
  EXPECT_EQ(get_output(), "b");
  EXPECT_TRUE(is_invalid_argument(set_when("d", 256), "when"));

  const auto swap = [&](const char* expected, size_t size) {
    return ttlstore_compare_and_set(store, "k", 1, expected, size, "", 0, ttlstore_keep());
  };
  EXPECT_EQ(swap("a", 1), TTLSTORE_UNMET);
  EXPECT_EQ(swap("b", 1), TTLSTORE_OK);
  EXPECT_EQ(swap(nullptr, 0), TTLSTORE_UNMET);
  EXPECT_EQ(swap("", 0), TTLSTORE_OK);
  EXPECT_EQ(ttlstore_increment(store, "k", 1, 1, {}, nullptr), TTLSTORE_ERROR_NOT_AN_INTEGER);
  EXPECT_EQ(ttlstore_get_and_erase(store, "k", 1, &value), TTLSTORE_OK);
  EXPECT_EQ(get_output(), "");
  EXPECT_EQ(ttlstore_erase(store, "k", 1), TTLSTORE_UNMET);

  std::int64_t sum = 0;
  EXPECT_EQ(ttlstore_increment(store, "k", 1, -7, ttlstore_after_ms(3), &sum), TTLSTORE_OK);
  EXPECT_EQ(sum, -7);
  EXPECT_EQ(get_ttl_of_k(), 3);
}

TEST_F(CApiTest, FailuresReturnStatusAndMessage) {
  ttlstore_store* second = store;
  EXPECT_TRUE(is_error(ttlstore_open(dir.parent_path().c_str(), nullptr, &second),
                       TTLSTORE_ERROR_NOT_A_STORE, dir.parent_path().string()));
  EXPECT_EQ(second, nullptr);
  std::thread([] { EXPECT_STREQ(ttlstore_error_message(), ""); }).join();

  const fs::path too_long = scratch.get_path() / std::string(8000, 'x');
  errno = 0;
  EXPECT_EQ(ttlstore_open(too_long.c_str(), nullptr, &second), TTLSTORE_ERROR_SYSTEM);
  EXPECT_EQ(errno, ENAMETOOLONG);

  set_value("k", "v");
  ASSERT_EQ(get_value("k"), "v");
  const std::string key(max_key_size + 1, 'k');
  EXPECT_TRUE(is_error(ttlstore_get(store, key.data(), key.size(), &value),
                       TTLSTORE_ERROR_TOO_LARGE, "65537 bytes"));
  EXPECT_EQ(get_output(), std::nullopt);
  EXPECT_EQ(ttlstore_background_error(store, &value), TTLSTORE_UNMET);
}

TEST_F(CApiTest, RejectsNullBeforeWriting) {
  set_value("k", "v");
  EXPECT_TRUE(is_invalid_argument(ttlstore_sync(nullptr), "store is NULL"));
  EXPECT_TRUE(is_invalid_argument(ttlstore_erase(store, nullptr, 1), "key is NULL"));
  EXPECT_TRUE(is_invalid_argument(ttlstore_set(store, "k", 1, nullptr, 1, {}), "value is NULL"));
  EXPECT_TRUE(is_invalid_argument(ttlstore_get_and_erase(store, "k", 1, nullptr), "value is NULL"));
  EXPECT_TRUE(
      is_invalid_argument(ttlstore_erase_matching(store, nullptr, &count), "pattern is NULL"));
  EXPECT_TRUE(is_invalid_argument(ttlstore_batch(store, nullptr, nullptr), "body is NULL"));
  EXPECT_TRUE(is_invalid_argument(ttlstore_open(dir.c_str(), nullptr, nullptr), "store is NULL"));
  EXPECT_EQ(get_value("k"), "v");
}

TEST_F(CApiTest, ConstantsMatchCppApi) {
#define EXPECT_CODE(c_name, name) EXPECT_EQ(TTLSTORE_ERROR_##c_name, -static_cast<int>(Errc::name))
  EXPECT_CODE(NOT_A_STORE, not_a_store);
  EXPECT_CODE(NEWER_FORMAT, newer_format);
  EXPECT_CODE(NETWORK_FILE_SYSTEM, network_file_system);
  EXPECT_CODE(CLOSED, closed);
  EXPECT_CODE(FORKED, forked);
  EXPECT_CODE(DAMAGED, damaged);
  EXPECT_CODE(SYNC_FAILED, sync_failed);
  EXPECT_CODE(DIRECTORY_GONE, directory_gone);
  EXPECT_CODE(LOG_TRIMMED, log_trimmed);
  EXPECT_CODE(YIELDED, yielded);
  EXPECT_CODE(REPLICA, replica);
#undef EXPECT_CODE
  // A new Errc needs a constant.
  EXPECT_EQ(error_category().message(1 - TTLSTORE_ERROR_LOCK_TIMEOUT), "unknown error");

  const std::map<int, std::string_view> policies{
      {TTLSTORE_NOEVICTION, "noeviction"},           {TTLSTORE_ALLKEYS_LRU, "allkeys-lru"},
      {TTLSTORE_ALLKEYS_LFU, "allkeys-lfu"},         {TTLSTORE_ALLKEYS_RANDOM, "allkeys-random"},
      {TTLSTORE_VOLATILE_LRU, "volatile-lru"},       {TTLSTORE_VOLATILE_LFU, "volatile-lfu"},
      {TTLSTORE_VOLATILE_RANDOM, "volatile-random"}, {TTLSTORE_VOLATILE_TTL, "volatile-ttl"}};
  for (const auto& [number, name] : policies) EXPECT_EQ(to_string(Eviction(number)), name);
  EXPECT_EQ(Sync(TTLSTORE_SYNC_ALWAYS), Sync::always);
  EXPECT_EQ(Sync(TTLSTORE_SYNC_NO), Sync::no);
  EXPECT_EQ(Cause(TTLSTORE_CAUSE_EXPIRED_LAZY), Cause::expired_lazy);
  EXPECT_EQ(Cause(TTLSTORE_CAUSE_EXPIRED_ACTIVE), Cause::expired_active);
}

TEST_F(CApiTest, AppliesOptionsAndLimits) {
  options.max_memory = 1_MiB;
  options.max_disk = 64_MiB;
  options.max_keys = 2;
  options.log_retention = 0;
  ASSERT_EQ(reopen(), TTLSTORE_OK);
  set_value("a", "1", ttlstore_after_ms(5));
  set_value("b", "22");
  EXPECT_EQ(ttlstore_set(store, "c", 1, "", 0, {}), TTLSTORE_ERROR_FULL);
  ASSERT_EQ(ttlstore_set_limits(store, TTLSTORE_UNSET, TTLSTORE_UNLIMITED, TTLSTORE_UNSET,
                                TTLSTORE_VOLATILE_TTL, TTLSTORE_UNSET),
            TTLSTORE_OK);
  set_value("c", "333");
  EXPECT_EQ(get_value("a"), std::nullopt);
  const ttlstore_stats stats = get_stats();
  EXPECT_EQ(std::tuple(stats.keys, stats.data_bytes, stats.evicted_keys, stats.keyspace_misses),
            std::tuple(2, 7, 1, 1));
  EXPECT_EQ(std::tuple(stats.max_memory, stats.max_disk, stats.max_keys, stats.log_retention),
            std::tuple(1_MiB, unlimited, 2, 0));

  ttlstore_options_init(&options, sizeof options);
  options.read_only = 1;
  ASSERT_EQ(reopen(), TTLSTORE_OK);
  EXPECT_EQ(get_stats().eviction, TTLSTORE_VOLATILE_TTL);
  EXPECT_EQ(ttlstore_clear(store), TTLSTORE_ERROR_READ_ONLY);
  options.sync = 3;
  EXPECT_TRUE(is_invalid_argument(reopen(), "sync"));
}

TEST_F(CApiTest, AcceptsStructSizesOfOtherReleases) {
  struct {
    ttlstore_options known;
    std::uint64_t added = 7;
  } later{};
  ttlstore_options_init(&later.known, sizeof later);
  ASSERT_EQ(ttlstore_close(store), TTLSTORE_OK);
  later.added = 1;
  EXPECT_TRUE(is_invalid_argument(ttlstore_open(dir.c_str(), &later.known, &store), "upgrade"));
  const ttlstore_options zeros{};
  EXPECT_TRUE(
      is_invalid_argument(ttlstore_open(dir.c_str(), &zeros, &store), "ttlstore_options_init"));
  ttlstore_options_init(&later.known, sizeof later);
  ASSERT_EQ(ttlstore_open(dir.c_str(), &later.known, &store), TTLSTORE_OK);

  set_value("k", "v");
  ttlstore_stats earlier{};
  earlier.expires = 99;
  EXPECT_EQ(ttlstore_get_stats(store, &earlier, offsetof(ttlstore_stats, expires)), TTLSTORE_OK);
  EXPECT_EQ(earlier.keys, 1);
  EXPECT_EQ(earlier.expires, 99);
}

TEST_F(CApiTest, ListenerCanUseBorrowedHandle) {
  options.max_keys = 1;
  options.eviction = TTLSTORE_ALLKEYS_LRU;
  options.on_removal = [](void* test, ttlstore_store* borrowed, const ttlstore_change* change) {
    EXPECT_EQ(std::string_view(change->key, change->key_size), "old");
    EXPECT_EQ(change->cause, TTLSTORE_CAUSE_EVICTED);
    EXPECT_TRUE(is_invalid_argument(ttlstore_close(borrowed), "cannot be closed"));
    EXPECT_EQ(ttlstore_contains(borrowed, "old", 3), TTLSTORE_UNMET);
    ++static_cast<CApiTest*>(test)->now_ms;
  };
  ASSERT_EQ(reopen(), TTLSTORE_OK);
  set_value("old", "v");
  set_value("new", "v");
  EXPECT_EQ(now_ms, kStartMs + 1);
}

TEST_F(CApiTest, BatchCommitsOnlyIfBodyReturnsOk) {
  const auto write_then = [&](auto then) {
    return run_batch([&](ttlstore_store* borrowed) {
      EXPECT_EQ(ttlstore_set(borrowed, "k", 1, "v", 1, {}), TTLSTORE_OK);
      EXPECT_EQ(ttlstore_contains(borrowed, "k", 1), TTLSTORE_OK);
      return then(borrowed);
    });
  };
  EXPECT_EQ(write_then([](auto) { return TTLSTORE_UNMET; }), TTLSTORE_UNMET);
  EXPECT_TRUE(is_invalid_argument(write_then(ttlstore_clear), "is a batch"));
  EXPECT_TRUE(is_error(write_then([](auto) { return TTLSTORE_ERROR_CALLBACK; }),
                       TTLSTORE_ERROR_CALLBACK, "a callback returned -101"));
  EXPECT_TRUE(is_error(write_then([](auto) -> int { throw std::logic_error("thrown"); }),
                       TTLSTORE_ERROR_UNEXPECTED, "thrown"));
  EXPECT_LT(write_then([&](auto) { return ttlstore_erase(store, "k", 1); }), 0);
  EXPECT_EQ(get_value("k"), std::nullopt);
  EXPECT_EQ(write_then([](auto) { return TTLSTORE_OK; }), TTLSTORE_OK);
  EXPECT_EQ(get_value("k"), "v");
}

TEST_F(CApiTest, LoaderRunsOnlyOnMiss) {
  const auto fail = [](ttlstore_value*) { return TTLSTORE_ERROR_CALLBACK; };
  EXPECT_EQ(get_or_compute("k", fail), TTLSTORE_ERROR_CALLBACK);
  EXPECT_TRUE(
      is_invalid_argument(get_or_compute("k", [](auto) { return TTLSTORE_OK; }), "set no value"));
  EXPECT_EQ(get_or_compute("k", [](auto out) { return ttlstore_value_assign(out, "made", 4); }), 0);
  EXPECT_EQ(get_or_compute("k", fail), TTLSTORE_OK);
  EXPECT_EQ(get_output(), "made");
  EXPECT_EQ(get_ttl_of_k(), 70);

  EXPECT_EQ(get_or_compute("none", [](auto) { return TTLSTORE_UNMET; }), TTLSTORE_UNMET);
  EXPECT_EQ(get_or_compute("none", fail), TTLSTORE_UNMET);
  now_ms += 10;
  EXPECT_EQ(get_or_compute("none", fail), TTLSTORE_ERROR_CALLBACK);
}

TEST_F(CApiTest, ScansAndErasesByPattern) {
  for (int number = 0; number < 300; ++number) set_value("k" + std::to_string(number), "v");
  std::vector<std::string> keys;
  auto visitor = [&](const char* key, size_t size) {
    keys.emplace_back(key, size);
    return ttlstore_contains(store, key, size);
  };
  std::uint64_t cursor = 0;
  do {
    ASSERT_EQ(ttlstore_scan(store, &cursor, "k?7", 20, call_lambda<decltype(visitor)>, &visitor),
              TTLSTORE_OK);
  } while (cursor != 0);
  EXPECT_THAT(keys, ::testing::UnorderedElementsAre("k17", "k27", "k37", "k47", "k57", "k67", "k77",
                                                    "k87", "k97"));
  EXPECT_EQ(ttlstore_erase_matching(store, "k???", &count), TTLSTORE_OK);
  EXPECT_EQ(count, 200);
  EXPECT_EQ(ttlstore_compact(store), TTLSTORE_OK);
  EXPECT_EQ(ttlstore_size(store, &count), TTLSTORE_OK);
  EXPECT_EQ(count, 100);
}

TEST_F(CApiTest, LoadsSnapshotInEveryMode) {
  set_value("k", "dumped", ttlstore_after_ms(100));
  const std::string bytes = dump_to_string(take_snapshot());
  set_value("k", "newer");
  set_value("other", "v");
  EXPECT_EQ(load_from(bytes, TTLSTORE_LOAD_KEEP_EXISTING), TTLSTORE_OK);
  EXPECT_EQ(get_value("k"), "newer");
  EXPECT_EQ(load_from(bytes, TTLSTORE_LOAD_MERGE), TTLSTORE_OK);
  EXPECT_EQ(count, 1);
  EXPECT_EQ(get_ttl_of_k(), 100);

  const std::string truncated = bytes.substr(0, bytes.size() - 1);
  EXPECT_EQ(load_from(truncated, TTLSTORE_LOAD_REPLACE), TTLSTORE_ERROR_BAD_INPUT);
  EXPECT_EQ(load_from(bytes, TTLSTORE_LOAD_REPLACE, -7000), -7000);
  EXPECT_EQ(get_value("other"), "v");
  EXPECT_EQ(load_from(bytes, TTLSTORE_LOAD_REPLACE), TTLSTORE_OK);
  EXPECT_EQ(get_value("other"), std::nullopt);
  EXPECT_EQ(get_value("k"), "dumped");
}

TEST_F(CApiTest, SinkFailurePreservesErrno) {
  set_value("k", "v");
  const auto full_disk = [](const void*, size_t) {
    errno = ENOSPC;
    return TTLSTORE_ERROR_CALLBACK;
  };
  EXPECT_EQ(dump_to(take_snapshot(), full_disk), TTLSTORE_ERROR_CALLBACK);
  EXPECT_EQ(errno, ENOSPC);
}

TEST_F(CApiTest, FeedResumesFromSnapshotPosition) {
  set_value("a", "1");
  set_value("b", "2");
  ttlstore_snapshot* snapshot = nullptr;
  ASSERT_EQ(ttlstore_snapshot_take_directory(dir.c_str(), "a*", &snapshot), TTLSTORE_OK);
  ttlstore_position position{};
  EXPECT_EQ(ttlstore_snapshot_position(snapshot, &position), TTLSTORE_OK);
  std::string entries;
  auto visitor = [&](const char* key, size_t key_size, const char* bytes, size_t size,
                     int64_t deadline) {
    entries.append(key, key_size).append(bytes, size).append(std::to_string(deadline));
    return TTLSTORE_OK;
  };
  EXPECT_EQ(ttlstore_snapshot_for_each(snapshot, call_lambda<decltype(visitor)>, &visitor), 0);
  EXPECT_EQ(entries, "a1-1");
  ttlstore_snapshot_free(snapshot);

  ttlstore_feed* feed = nullptr;
  ASSERT_EQ(ttlstore_feed_open_after(dir.c_str(), &position, &feed), TTLSTORE_OK);
  const ttlstore_change* change = nullptr;
  EXPECT_EQ(ttlstore_feed_next(feed, &change), TTLSTORE_UNMET);
  set_value("c", "three", ttlstore_after_ms(5));
  EXPECT_EQ(ttlstore_feed_wait(feed, -1), TTLSTORE_OK);
  ASSERT_EQ(ttlstore_feed_next(feed, &change), TTLSTORE_OK);
  EXPECT_EQ(std::tuple(change->sequence, change->op, change->deadline_ms),
            std::tuple(3, TTLSTORE_OP_SET, kStartMs + 5));
  EXPECT_EQ(std::string_view(change->value, change->value_size), "three");
  EXPECT_EQ(ttlstore_feed_position(feed, &position), TTLSTORE_OK);
  EXPECT_EQ(position.sequence, 3);
  ttlstore_feed_interrupt(feed);
  EXPECT_EQ(ttlstore_feed_wait(feed, -1), TTLSTORE_UNMET);
  ttlstore_feed_free(feed);

  ++position.store_id;
  EXPECT_EQ(ttlstore_feed_open_after(dir.c_str(), &position, &feed), TTLSTORE_ERROR_DIVERGED);
  ASSERT_EQ(ttlstore_feed_open(dir.c_str(), 0, &feed), TTLSTORE_OK);
  ASSERT_EQ(ttlstore_feed_next(feed, &change), TTLSTORE_OK);
  EXPECT_EQ(std::string_view(change->key, change->key_size), "a");
  ttlstore_feed_free(feed);
}

}  // namespace
}  // namespace ttlstore::test
