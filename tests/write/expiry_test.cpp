#include <fstream>
#include <future>
#include <thread>

#include "engine/engine.hpp"
#include "support/deterministic.hpp"
#include "support/fixture.hpp"

namespace ttlstore::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using KeyExpiryTest = StoreTest;

// Returns the sum over the store's background threads.
std::uint64_t count_context_switches() {
  std::uint64_t total = 0;
  for (const fs::path& task : fs::directory_iterator("/proc/self/task")) {
    std::ifstream status(task / "status");
    std::string line;
    if (!std::getline(status, line) || line.find("ttl-") == std::string::npos) continue;
    while (std::getline(status, line)) {
      if (line.starts_with("voluntary_ctxt")) total += std::stoull(line.substr(line.find('\t')));
    }
  }
  return total;
}

TEST_F(KeyExpiryTest, KeyIsVisibleExactlyUntilDeadlineInEveryTier) {
  Store store = open();
  store.set("cold", "v", 10s);
  store.checkpoint();
  store.close();
  store = open();
  store.set("hot", "v", 10s);
  store.set("large", std::string(1_MiB, 'v'), 10s);
  clock->advance(9999ms);
  for (const char* key : {"cold", "hot", "large"}) EXPECT_EQ(store.ttl(key).left, 1ms);
  clock->advance(1ms);
  EXPECT_TRUE(scan_all(store).empty());
  EXPECT_EQ(store.size(), 3);
  for (const char* key : {"cold", "hot", "large", "cold"}) EXPECT_FALSE(store.get(key));
  EXPECT_EQ(store.remove_expired(), 0);
  EXPECT_THAT(read_log_lines(4), ElementsAre("DEL cold expired-lazy", "DEL hot expired-lazy",
                                             "DEL large expired-lazy"));
}

TEST_F(KeyExpiryTest, ActiveExpiryRemovesUnreadKeysFromBothTiers) {
  background_expiry = true;
  Store store = open({.max_memory = 1_MiB, .hz = 500});
  fill_store(store, 10'000, 100, 1min);
  store.set("lasting", "v", 2min);
  ASSERT_LT(store.stats().hot_keys, 5000);
  clock->advance(1min);
  ASSERT_TRUE(wait_until([&] { return store.size() == 1; }));
  EXPECT_THAT(
      read_log_lines(10'002),
      ::testing::AllOf(::testing::SizeIs(10'000), ::testing::Each(HasSubstr("expired-active"))));
  store.close();
  EXPECT_EQ(open({.read_only = true}).stats().expired_keys, 10'000);
}

TEST_F(KeyExpiryTest, ActiveExpiryFindsColdKeyWithHashOfHotKey) {
  const auto& [hot_key, cold_key] = get_colliding_keys();
  for (const auto& [hot_ttl, has_two_tables] :
       {std::pair(1s, false), {1s, true}, {2s, false}, {2s, true}}) {
    fs::remove_all(dir);
    Store store = open();
    if (has_two_tables) fill_store(store, 8000, 1000);  // Too large to be merged again.
    store.set(cold_key, "v", 1s);
    if (has_two_tables) store.checkpoint();
    store.set(hot_key, "v", hot_ttl);
    store.checkpoint();
    store.close();
    store = open();
    ASSERT_TRUE(store.get(hot_key));
    clock->advance(1s);
    EXPECT_EQ(store.remove_expired(), hot_ttl == 1s ? 2 : 1);
    EXPECT_EQ(store.contains(hot_key), hot_ttl == 2s);
  }
}

// Has 10,000 expired keys, and no background thread, whose wait for a lock would end a round early.
class KeyExpiryBacklogTest : public StoreTest {
 protected:
  Store open_with_backlog(RemovalListener on_removal = {}) {
    Options options{.on_removal = std::move(on_removal)};
    options.clock = clock;
    Store store(open_deterministic(open_directory(dir, true), std::move(options)));
    fill_store(store, 10'000, 1, 1s);
    clock->advance(1s);
    store::get_engine(store).runner.has_expiry_backlog = true;
    return store;
  }

  static void set_expiring_keys(Store& store, int count) {
    store.batch([&](Batch& batch) {
      for (int key = 0; key < count; ++key) batch.set("new" + std::to_string(key), "v", 1h);
    });
  }
};

TEST_F(KeyExpiryBacklogTest, EachSetWithDeadlineRemovesTwoKeys) {
  Store store = open_with_backlog();
  for (int count = 0; count < 100; ++count) store.set("no deadline", "v");
  EXPECT_EQ(store.stats().expired_keys, 0);
  set_expiring_keys(store, 1000);
  EXPECT_EQ(store.stats().expired_keys, 2000);
  for (int count = 0; count < 100; ++count) store.set("single", "v", 1h);
  EXPECT_EQ(store.stats().expired_keys, 2200);
  store::get_engine(store).runner.has_expiry_backlog = false;
  set_expiring_keys(store, 1000);
  EXPECT_EQ(store.stats().expired_keys, 2200);
}

TEST_F(KeyExpiryBacklogTest, SetsOfListenerRemoveNoKeys) {
  Store store = open_with_backlog(
      [](Store& handle, const Change& change) { handle.set(change.key, "v", 1h); });
  set_expiring_keys(store, 10);
  EXPECT_EQ(store.stats().expired_keys, 20);
}

TEST_F(KeyExpiryBacklogTest, ListenerMayRequestKeyThatWasJustComputed) {
  std::string key;
  std::vector<std::string> results;
  Store store = open_with_backlog([&](Store& handle, const Change&) {
    results.push_back(handle.get_or_compute(key, [] { return "second load"; }).value());
  });
  for (int count = 0; count < 10; ++count) {
    key = "computed" + std::to_string(count);
    EXPECT_EQ(store.get_or_compute(key, [] { return "first load"; }, 1h), "first load");
  }
  EXPECT_EQ(results, std::vector<std::string>(20, "first load"));
}

TEST_F(KeyExpiryTest, WriterRemovesKeysWhenBackgroundThreadIsSlow) {
  background_expiry = true;
  std::atomic<bool> has_writer_removed = false;
  const auto on_removal = [&, writer = std::this_thread::get_id()](Store&, const Change&) {
    if (std::this_thread::get_id() == writer) has_writer_removed = true;
    if (!has_writer_removed) std::this_thread::sleep_for(1ms);  // A slow listener.
  };
  Store store = open({.hz = 500, .on_removal = on_removal});
  fill_store(store, 50'000, 1, 1s);
  clock->advance(2s);
  EXPECT_TRUE(wait_until([&] {
    for (int count = 0; count < 10; ++count) store.set("live", "v", 1h);
    return has_writer_removed.load();
  }));
}

TEST_F(KeyExpiryTest, EarlierDeadlineRearmsTimer) {
  std::promise<std::string> notified;
  Store store = Store::open(dir, {.on_removal = [&](Store&, const Change& change) {
                              notified.set_value(std::string(change.key));
                            }});
  store.set("late", "v", TimePoint::max());
  store.set("later today", "v", 1h);
  store.set("soon", "v", 20ms);
  std::future<std::string> key = notified.get_future();
  ASSERT_EQ(key.wait_for(1min), std::future_status::ready);
  EXPECT_EQ(key.get(), "soon");
}

TEST_F(KeyExpiryTest, IdleStoreWakesNoThread) {
  Store store = Store::open(dir);
  fill_store(store, 10, 100, 1h);
  // This test needs the system clock. A sync may be pending for up to one second.
  std::this_thread::sleep_for(1500ms);
  const std::uint64_t before = count_context_switches();
  ASSERT_GT(before, 0);
  std::this_thread::sleep_for(1200ms);
  EXPECT_EQ(count_context_switches(), before);
  EXPECT_LT(store.stats().used_disk, 1_MiB);
}

TEST_F(KeyExpiryTest, ColdKeysExpireWithoutCheckpoint) {
  Store store = open();
  for (int key = 0; key < 2000; ++key) store.set(make_key(key), "v", 1s * (1 + key % 4));
  store.checkpoint();
  const std::uint64_t checkpoints = store.stats().checkpoints;
  for (int second = 0; second < 4; ++second) {
    clock->advance(1s);
    EXPECT_EQ(store.remove_expired(), 500);
  }
  EXPECT_EQ(store.stats().checkpoints, checkpoints);
}

TEST_F(KeyExpiryTest, UsesUpdatedDeadline) {
  Store store = open();
  for (const bool cold : {false, true}) {
    for (const char* key : {"later", "sooner", "never"}) store.set(key, "v", 10s);
    if (cold) store.checkpoint();
    store.expire("later", 20s);
    store.expire("sooner", 5s);
    store.persist("never");
    for (const int removed : {1, 0, 0, 1, 0}) {
      clock->advance(5s);
      EXPECT_EQ(store.remove_expired(), removed);
    }
    EXPECT_THAT(scan_all(store), ElementsAre("never"));
  }
}

TEST_F(KeyExpiryTest, WriteTreatsExpiredKeyAsAbsent) {
  Store store = open();
  store.set("k", "41", 1s);
  clock->advance(1s);
  EXPECT_EQ(store.increment("k"), 1);
  EXPECT_EQ(store.ttl("k").state, Ttl::State::no_deadline);
  EXPECT_THAT(read_log_lines(), ElementsAre("SET k", "DEL k expired-lazy", "SET k"));
}

TEST_F(KeyExpiryTest, ErasedExpiredKeyStaysAbsentAfterBackwardClockJump) {
  Store store = open();
  store.set("k", "v", 1s);
  clock->advance(1h);
  EXPECT_FALSE(store.erase("k"));
  clock->set(kStartTime);
  EXPECT_FALSE(store.contains("k"));
}

TEST_F(KeyExpiryTest, CheckpointAndRecoveryDoNotExpireKeys) {
  Store store = open();
  store.set("k", "v", 1s);
  clock->advance(1h);
  store.checkpoint();
  store.set("j", "v", 1s);
  store.close();
  clock->advance(1h);
  store = open();
  clock->set(kStartTime);
  EXPECT_THAT(store.get_many({"k", "j"}), ElementsAre("v", "v"));
}

TEST_F(KeyExpiryTest, ReadMissesExpiredKeyWhenLoggingFails) {
  Store store = open({.sync = Sync::no});
  store.set("k", "v", 1s);
  clock->advance(1s);
  EXPECT_FALSE(open({.read_only = true}).get("k"));
  hooks->inject_error("write", ".log", ENOSPC);
  EXPECT_FALSE(store.get("k"));
  EXPECT_THAT(store.stats().background_error, HasSubstr("No space"));
  EXPECT_ERROR(store.erase("k"), make_error_code(std::errc::no_space_on_device), "space");
  hooks->set({});
  EXPECT_EQ(store.remove_expired(), 1);
  EXPECT_THAT(read_log_lines(), ElementsAre("SET k", "DEL k expired-active"));
}

TEST_F(KeyExpiryTest, ListenerRunsAfterLoggingAndMayCallStore) {
  std::vector<std::string> notified;
  Store store = open({.on_removal = [&](Store& handle, const Change& change) {
    notified.push_back(read_log_lines(change.sequence).front());
    handle.batch([&](Batch& batch) { batch.set(change.key, "revived"); });
  }});
  for (const char* key : {"read", "batched", "unread"}) store.set(key, "v", 1s);
  clock->advance(1s);
  EXPECT_FALSE(store.get("read"));
  EXPECT_THROW(store.batch([](Batch& batch) { std::ignore = batch.get("batched").value(); }),
               std::bad_optional_access);
  store.remove_expired();
  EXPECT_THAT(notified, ElementsAre("DEL read expired-lazy", "DEL batched expired-lazy",
                                    "DEL unread expired-active"));
  EXPECT_EQ(store.get("unread"), "revived");
}

TEST_F(KeyExpiryTest, ListenerThatCausesEvictionsIsNotCalledRecursively) {
  int depth = 0;
  int max_depth = 0;
  std::vector<std::uint64_t> sequences;
  const auto listener = [&](Store& store, const Change& change) {
    max_depth = std::max(max_depth, ++depth);
    sequences.push_back(change.sequence);
    if (sequences.size() < 1000) store.set("evicted:" + std::to_string(change.sequence), "v");
    --depth;
  };
  Store store = open({.max_keys = 10, .eviction = Eviction::allkeys_lru, .on_removal = listener});
  fill_store(store, 11, 10);
  EXPECT_EQ(max_depth, 1);
  EXPECT_EQ(sequences.size(), 1000);
  EXPECT_TRUE(std::ranges::is_sorted(sequences));
}

TEST_F(KeyExpiryTest, ReportsListenerException) {
  Store store = open({.on_removal = [](Store&, const Change&) { throw std::logic_error("oops"); }});
  fill_store(store, 100, 1, 1s);
  clock->advance(1s);
  EXPECT_EQ(store.remove_expired(), 100);
  EXPECT_EQ(store.stats().background_error, "oops");
}

TEST_F(KeyExpiryTest, ListenerMayCloseStoreOnBackgroundThread) {
  background_expiry = true;
  std::atomic<bool> closed = false;
  Store store = open({.hz = 500, .on_removal = [&](Store& handle, const Change&) {
                        handle.close();
                        closed = true;
                      }});
  store.set("k", "v", 1s);
  clock->advance(1s);
  ASSERT_TRUE(wait_until([&] { return closed.load(); }));
  EXPECT_ERROR(store.size(), Errc::closed, "closed");
  EXPECT_EQ(open().size(), 0);
}

}  // namespace
}  // namespace ttlstore::test
