#include <future>
#include <set>
#include <thread>

#include "support/fixture.hpp"

namespace ttlstore::test {
namespace {

using Value = std::optional<std::string>;

class GetOrComputeTest : public StoreTest {
 protected:
  Value load_key(const Value& result) {
    return store.get_or_compute("k", [&] { return ++load_count, result; }, 1h, 5s);
  }

  // Eight threads request the key concurrently. The loader waits until all of them have missed.
  std::vector<std::future<Value>> start_concurrent_loads(const Loader& loader) {
    std::vector<std::future<Value>> callers(8);
    for (std::future<Value>& caller : callers) {
      caller = std::async(std::launch::async, [this, loader] {
        return store.get_or_compute("k", [&] {
          ++load_count;
          EXPECT_TRUE(wait_until([&] { return store.stats().keyspace_misses == 8; }));
          return loader();
        });
      });
    }
    return callers;
  }

  Store store = open();
  std::atomic<int> load_count = 0;
};

TEST_F(GetOrComputeTest, ConcurrentCallersShareOneLoad) {
  for (auto& caller : start_concurrent_loads([] { return "computed"; }))
    EXPECT_EQ(caller.get(), "computed");
  EXPECT_EQ(load_key("again"), "computed");
  EXPECT_EQ(load_count, 1);
}

TEST_F(GetOrComputeTest, ExceptionPropagatesToAllCallersAndIsNotCached) {
  auto callers =
      start_concurrent_loads([]() -> Value { throw std::range_error("origin is down"); });
  for (auto& caller : callers) caller.wait();
  for (auto& caller : callers) EXPECT_THROW(caller.get(), std::range_error);
  EXPECT_EQ(load_count, 1);
  EXPECT_EQ(load_key("recovered"), "recovered");
  EXPECT_EQ(store.ttl("k").left, 1h);
}

TEST_F(GetOrComputeTest, ConcurrentSetOrEraseOverridesLoad) {
  const std::pair<std::function<void()>, Value> races[] = {
      {[&] { store.set("k", "newer"); }, "newer"},
      {[&] { store.batch([](Batch& batch) { batch.set("k", "newer"); }); }, "newer"},
      {[&] { store.erase("k"); }, std::nullopt},
      {[&] { store.batch([](Batch& batch) { batch.erase("k"); }); }, std::nullopt},
      {[&] { store.erase_matching("?"); }, std::nullopt},
      {[&] { store.clear(); }, std::nullopt},
      {[&] { store.erase("k"), load_key("second load"); }, "second load"},
      {[&] { store.erase("other"); }, "stale"}};
  for (const auto& race : races) {
    store.erase("k");
    EXPECT_EQ(store.get_or_compute("k", [&] { return race.first(), "stale"; }), "stale");
    EXPECT_EQ(store.get("k"), race.second);
  }
}

TEST_F(GetOrComputeTest, CachesMissUntilDeadlineWithoutStoringKey) {
  EXPECT_EQ(load_key(std::nullopt), std::nullopt);
  clock->advance(4999ms);
  EXPECT_EQ(load_key("too soon"), std::nullopt);
  EXPECT_EQ(store.size(), 0);
  clock->advance(1ms);
  EXPECT_EQ(load_key(std::nullopt), std::nullopt);
  EXPECT_EQ(load_count, 2);
  store.erase("k");
  EXPECT_EQ(load_key("exists now"), "exists now");
}

TEST_F(GetOrComputeTest, EvictsOldestCachedMissFirst) {
  const auto request_key = [&](int key) {
    store.get_or_compute(make_key(key), [&] { return ++load_count, Value(); }, never, 1h);
  };
  for (int key = 0; key < 20'000; ++key) request_key(key);
  request_key(19'999);
  EXPECT_EQ(load_count, 20'000);
  request_key(0);
  EXPECT_EQ(load_count, 20'001);
}

TEST_F(GetOrComputeTest, InvalidCallsThrowWithoutLoadingOrDeadlocking) {
  EXPECT_ERROR(store.get_or_compute("k", [&] { return load_key("inner"); }), Errc::invalid_argument,
               "own key");
  const Loader loader = [&] { return ++load_count, "v"; };
  EXPECT_ERROR(store.get_or_compute("k", loader, std::chrono::hours::max()), Errc::overflow, "TTL");
  EXPECT_ERROR(open({.read_only = true}).get_or_compute("k", loader), Errc::read_only, "read-only");
  EXPECT_EQ(load_count, 0);
}

TEST_F(GetOrComputeTest, ListenerMayReloadExpiredKey) {
  store.close();
  store = open({.on_removal = [&](Store&, const Change&) { load_key("from the listener"); }});
  load_key("first");
  clock->advance(1h);
  EXPECT_EQ(load_key("outer"), "from the listener");
  EXPECT_EQ(store.stats().background_error, "");
}

TEST(JitterTest, RandomizesTtlWithoutExtendingIt) {
  std::set<std::int64_t> seen;
  for (int draw = 0; draw < 1000; ++draw) seen.insert(*jittered(100s, 0.2).milliseconds());
  EXPECT_THAT(*seen.begin(), ::testing::AllOf(::testing::Ge(80'000), ::testing::Lt(81'000)));
  EXPECT_THAT(*seen.rbegin(), ::testing::AllOf(::testing::Gt(99'000), ::testing::Le(100'000)));
  EXPECT_EQ(jittered(1ms, 0.99).milliseconds(), 1);
  EXPECT_ERROR(jittered(never), Errc::invalid_argument, "duration");
  EXPECT_ERROR(jittered(1s, 1), Errc::invalid_argument, "fraction");
}

using IntrospectionTest = StoreTest;

TEST_F(IntrospectionTest, StatsCountHitsByTierAndOverdueKeys) {
  Store store = open();
  fill_store(store, 300, 10, 1s);
  store.set("cold", "v");
  store.checkpoint();
  store.close();
  store = open();
  for (int read = 0; read < 3; ++read) std::ignore = store.get("cold");
  EXPECT_EQ(store.stats().overdue_keys, 0);
  clock->advance(1s);
  const Stats stats = store.stats();
  EXPECT_EQ(std::tuple(stats.cold_hits, stats.hot_hits, stats.overdue_keys), std::tuple(1, 2, 300));
}

TEST_F(IntrospectionTest, InspectVisitsAllKeysOrSample) {
  Store store = open();
  fill_store(store, 10'000, 7, 1h);
  store.set("expired", "v", 1s);
  clock->advance(1s);
  for (const std::uint64_t sample : {unlimited, std::uint64_t{1000}}) {
    std::uint64_t visited_count = 0;
    store.inspect(
        [&](const KeyInfo& info) {
          visited_count += info.value_size == 7 && info.deadline == kStartTime + 1h ? 1 : 1'000'000;
        },
        sample);
    EXPECT_TRUE(sample == unlimited ? visited_count == 10'000
                                    : visited_count > 900 && visited_count < 1100)
        << visited_count;
  }
}

TEST_F(IntrospectionTest, SlowLogKeepsLatestCalls) {
  Store store = open({.sync = Sync::no, .slowlog_log_slower_than = 5ms, .slowlog_max_len = 2});
  hooks->set([](const std::string&) { std::this_thread::sleep_for(5ms); });
  store.set("first", "v");
  store.set(std::string(200, 'k'), "v");
  store.erase("first");
  hooks->set({});
  const std::vector<SlowCall> calls = store.slowlog();
  ASSERT_EQ(calls.size(), 2);
  EXPECT_EQ(std::tuple(calls[0].id, calls[0].command, calls[0].key),
            std::tuple(2, "erase", "first"));
  EXPECT_EQ(calls[1].key, std::string(128, 'k'));
  EXPECT_GE(calls[1].duration, 5ms);
  store.close();
  store = open({.slowlog_log_slower_than = 1min});
  store.set("quick", "v");
  EXPECT_TRUE(store.slowlog().empty());
}

}  // namespace
}  // namespace ttlstore::test
