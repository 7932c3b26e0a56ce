// A checkpoint copies a partition's dirty entries in steps, between which other calls run.
#include <algorithm>
#include <map>

#include "engine/engine.hpp"
#include "support/fixture.hpp"

namespace ttlstore::test {
namespace {

class CaptureTest : public StoreTest {
 protected:
  // The value and deadline of each key.
  using Contents = std::map<std::string, std::pair<std::string, UnixMillis>>;

  void SetUp() override {
    for (std::uint64_t number = 0; number < 16'000; ++number) {
      const std::string key = make_key(number);
      const TimePoint deadline = kStartTime + 1s + 1ms * number;
      store.set(key, make_random_bytes(number, 20), deadline);
      if (engine.partitions.hasher(key).partition == 0)
        expected[key] = {make_random_bytes(number, 20), deadline.time_since_epoch().count()};
    }
    const store::Partition::Lock lock = partition.lock();
    partition.freeze_dirty_set();
    partition.start_capture(snapshot, hashes);
    std::ranges::sort(hashes);
  }

  // As after a failed checkpoint.
  void TearDown() override {
    const store::Partition::Lock lock = partition.lock();
    partition.stop_capture();
    while (partition.mark_clean()) continue;
  }

  // Calls `between_steps` after each step, and returns the result of stop_capture().
  bool run_capture(const std::function<void()>& between_steps) {
    for (std::span<const Hash> rest = hashes; !rest.empty(); between_steps()) {
      const store::Partition::Lock lock = partition.lock();
      rest = rest.subspan(partition.capture_entries(rest));
    }
    const store::Partition::Lock lock = partition.lock();
    return partition.stop_capture();
  }

  Contents read_snapshot() {
    Contents contents;
    snapshot.for_each_record(
        0, engine.partitions.segments.get_segments(), [&](const cold::Record& record) {
          contents[std::string(record.key)] = {std::string(record.bytes), record.deadline};
        });
    return contents;
  }

  Store store = open({.max_keys = 1'000'000, .eviction = Eviction::allkeys_lru, .sync = Sync::no});
  store::Engine& engine = store::get_engine(store);
  store::Partition& partition = engine.partitions[0];
  store::RangeSnapshot snapshot{engine.partitions.hasher};
  std::vector<Hash> hashes;
  Contents expected;
};

TEST_F(CaptureTest, HasStateAtFreezeDespiteLaterChanges) {
  Random random(1);
  int step_count = 0;
  ASSERT_TRUE(run_capture([&] {
    ++step_count;
    for (int count = 0; count < 400; ++count) {
      store.set(make_key(random.next() % 20'000), "changed");
      store.erase(make_key(random.next() % 16'000));
      store.expire(make_key(random.next() % 16'000), 1h);
      std::ignore = store.get(make_key(random.next() % 16'000));
    }
    clock->advance(1s);
    store.remove_expired();
    const store::Partition::Lock lock = partition.lock();
    partition.queue_access_metadata(500);
  }));
  EXPECT_GT(step_count, 4);
  EXPECT_TRUE(read_snapshot() == expected);
  EXPECT_EQ(snapshot.get_change_count(), expected.size());
}

TEST_F(CaptureTest, ClearCancelsCapture) {
  EXPECT_FALSE(run_capture([&] { store.clear(); }));
}

}  // namespace
}  // namespace ttlstore::test
