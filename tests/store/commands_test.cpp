#include <sys/mman.h>

#include "support/fixture.hpp"

namespace ttlstore::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using State = Ttl::State;

class StoreCommandTest : public StoreTest {
 protected:
  Store store = open();
};

TEST_F(StoreCommandTest, SetHonoursItsConditionsAndReturnsTheOldValue) {
  EXPECT_FALSE(store.set("k", "1", never, {.when = When::present}));
  EXPECT_TRUE(store.set("k", "2", never, {.when = When::absent}));
  const SetResult rejected = store.set("k", "3", never, {When::absent, true});
  EXPECT_FALSE(rejected);
  EXPECT_EQ(rejected.previous, "2");
  EXPECT_EQ(store.set("k", "4", never, {When::present, true}).previous, "2");
  EXPECT_EQ(store.get("k"), "4");
}

TEST_F(StoreCommandTest, SetClearsDeadlineUnlessExpiryIsKeep) {
  store.set("k", "1", 10s);
  store.set("k", "2", keep);
  EXPECT_EQ(store.get_with_deadline("k"), (Item{"2", kStartTime + 10s}));
  store.set("k", "3");
  EXPECT_EQ(store.ttl("k").state, State::no_deadline);
}

TEST_F(StoreCommandTest, ZeroOrPastExpiryErasesKey) {
  for (const Expiry expiry :
       {Expiry(0s), Expiry(-1h), Expiry(kStartTime), Expiry(TimePoint::min())}) {
    store.set("k", "v");
    EXPECT_TRUE(store.set("k", "w", expiry));
    store.set("j", "v");
    EXPECT_TRUE(store.expire("j", expiry));
    store.set("i", "v");
    EXPECT_EQ(store.get_and_renew("i", expiry), "v");
    EXPECT_EQ(store.size(), 0);
  }
}

TEST_F(StoreCommandTest, ExpireFollowsRedisFlags) {
  store.set("k", "v");
  EXPECT_FALSE(store.expire("k", 10s, {.xx = true}));
  EXPECT_FALSE(store.expire("k", 10s, {.gt = true}));
  EXPECT_FALSE(store.expire("k", 10s, {.xx = true, .lt = true}));
  EXPECT_TRUE(store.expire("k", 10s, {.lt = true}));
  EXPECT_FALSE(store.expire("k", 0s, {.nx = true}));  // Flags are checked before the erase.
  EXPECT_FALSE(store.expire("k", 10s, {.gt = true}));
  EXPECT_FALSE(store.expire("k", 10s, {.lt = true}));
  EXPECT_TRUE(store.expire("k", 20s, {.xx = true, .gt = true}));
  EXPECT_EQ(store.ttl("k"), (Ttl{State::expires, 20s, kStartTime + 20s}));
  EXPECT_FALSE(store.expire("absent", 1s));
  EXPECT_ERROR(store.expire("k", 1s, {.nx = true, .gt = true}), Errc::invalid_argument, "NX");
  EXPECT_ERROR(store.expire("k", 1s, {.gt = true, .lt = true}), Errc::invalid_argument, "GT");
  EXPECT_TRUE(store.persist("k"));
  EXPECT_FALSE(store.persist("k"));
}

TEST_F(StoreCommandTest, IncrementKeepsDeadlineAndAcceptsOnlyCanonicalIntegers) {
  EXPECT_EQ(store.increment("n", 5, 10s), 5);
  EXPECT_EQ(store.increment("n", -7, 99s), -2);
  EXPECT_EQ(store.ttl("n").left, 10s);
  for (const char* text : {"", " 1", "1 ", "+1", "01", "-0", "1.0", "9223372036854775808"}) {
    store.set("n", text);
    EXPECT_ERROR(store.increment("n"), Errc::not_an_integer, "integer");
  }
  store.set("n", "-9223372036854775808");
  EXPECT_ERROR(store.increment("n", -1), Errc::overflow, "overflow");
  EXPECT_EQ(store.increment("n"), INT64_MIN + 1);
}

TEST_F(StoreCommandTest, CompareAndSetDistinguishesEmptyFromAbsent) {
  EXPECT_FALSE(store.compare_and_set("k", "", "1"));
  EXPECT_TRUE(store.compare_and_set("k", std::nullopt, "", 5s));
  EXPECT_FALSE(store.compare_and_set("k", std::nullopt, "2"));
  EXPECT_TRUE(store.compare_and_set("k", "", "3"));
  EXPECT_EQ(store.get_with_deadline("k"), (Item{"3", kStartTime + 5s}));
}

TEST_F(StoreCommandTest, GetIntoAllowsKeyToAliasOutput) {
  store.set("alias", "target");
  store.checkpoint();
  store.close();
  store = open();
  std::string buffer = "alias";
  ASSERT_TRUE(store.get_into(buffer, buffer));
  EXPECT_EQ(buffer, "target");
  EXPECT_FALSE(store.get_into(buffer, buffer));
  EXPECT_EQ(buffer, "target");
  EXPECT_THAT(store.get_many({"alias", "targe"}), ElementsAre("target", std::nullopt));
  EXPECT_EQ(store.stats().hot_keys, 1);
}

TEST_F(StoreCommandTest, BatchReadsOwnWritesAndRollsBackOnException) {
  store.set("a", "1");
  const auto move = [](Batch& batch) {
    batch.set("b", batch.get_and_erase("a").value(), 1s);
    EXPECT_FALSE(batch.contains("a"));
    EXPECT_EQ(batch.increment("b"), 2);
  };
  EXPECT_THROW(store.batch([&](Batch& batch) {
    move(batch);
    throw std::logic_error("abort the batch");
  }),
               std::logic_error);
  EXPECT_THAT(read_log_lines(), ElementsAre("SET a"));
  store.batch(move);
  EXPECT_THAT(store.get_many({"a", "b"}), ElementsAre(std::nullopt, "2"));
}

TEST_F(StoreCommandTest, CallingTheStoreInsideItsBatchThrows) {
  EXPECT_ERROR(store.batch([&](Batch&) { store.set("k", "v"); }), Errc::invalid_argument, "batch");
  EXPECT_ERROR(store.batch([&](Batch&) { store.close(); }), Errc::invalid_argument, "batch");
  EXPECT_TRUE(store.set("k", "v"));
}

TEST_F(StoreCommandTest, ScanReturnsStableKeysOnceAcrossWritesAndRestarts) {
  fill_store(store, 3000, 10);
  std::vector<std::string> seen;
  ScanPage page;
  std::uint64_t step = 0;
  do {
    page = store.scan(page.cursor, "key:*", 50);
    seen.insert(seen.end(), page.keys.begin(), page.keys.end());
    for (int extra = 0; extra < 100; ++extra) store.set("churn" + std::to_string(++step), "");
    store.set(make_key(step % 3000), "rewritten");
    if (step % 1000 == 0) store.checkpoint();
    if (step % 2500 == 0) {
      store.close();
      store = open({.max_memory = 256_KiB});
    }
  } while (page.cursor != 0);
  std::sort(seen.begin(), seen.end());
  EXPECT_EQ(seen.size(), 3000);
  EXPECT_EQ(seen, scan_all(store, "key:*"));
  EXPECT_ERROR(store.scan(UINT64_MAX), Errc::invalid_argument, "cursor");
}

TEST_F(StoreCommandTest, RejectsOversizedInputWithoutReadingIt) {
  // Reading this memory would crash.
  void* unreadable = ::mmap(nullptr, 1_GiB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const auto bytes = [&](std::size_t size) {
    return std::string_view(static_cast<char*>(unreadable), size);
  };
  EXPECT_ERROR(store.set("k", bytes(max_value_size + 1)), Errc::too_large, "512 MiB");
  EXPECT_ERROR(store.set(bytes(max_key_size + 1), ""), Errc::too_large, "64 KiB");
  EXPECT_ERROR(store.get_many({bytes(max_key_size + 1)}), Errc::too_large, "64 KiB");
  ::munmap(unreadable, 1_GiB);
  EXPECT_ERROR(store.set("k", "", std::chrono::milliseconds::max()), Errc::overflow, "TTL");
  EXPECT_ERROR(store.expire("k", std::chrono::hours::max()), Errc::overflow, "TTL");
  EXPECT_THAT(read_log_lines(), IsEmpty());
}

TEST_F(StoreCommandTest, PreservesMaximumDeadline) {
  store.set("k", "v", TimePoint::max());
  store.checkpoint();
  store.close();
  EXPECT_EQ(open().get_with_deadline("k"), (Item{"v", TimePoint::max()}));
}

TEST_F(StoreCommandTest, StatsCountHitsAndMisses) {
  store.set("k", "value", 1s);
  std::ignore = store.get("k");
  std::ignore = store.get_many({"k", "x", "y", "z"});
  const Stats stats = store.stats();
  EXPECT_EQ(std::tuple(stats.keyspace_hits, stats.keyspace_misses), std::tuple(2, 3));
  EXPECT_EQ(std::tuple(stats.keys, stats.expires, stats.data_bytes, stats.sequence),
            std::tuple(1, 1, 6, 1));
}

}  // namespace
}  // namespace ttlstore::test
