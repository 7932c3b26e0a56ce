// Wall clocks that jump, stop or start in 1970.
#include <fstream>
#include <sstream>

#include "runtime/trusted_time_source.hpp"
#include "support/fixture.hpp"

namespace ttlstore::test {
namespace {

using std::chrono::days;
using std::chrono::milliseconds;

// A settable wall clock and a monotonic boot clock. since_boot() returns the value at the thread's
// last call to now(), so that the pair is consistent across a concurrent jump.
class MachineClock final : public Clock {
 public:
  [[nodiscard]] TimePoint now() const noexcept override {
    const std::lock_guard lock(mutex_);
    last_read_boot_ = boot_;
    return wall_;
  }
  [[nodiscard]] milliseconds since_boot() const noexcept override { return last_read_boot_; }

  void advance(milliseconds time) { adjust(time, time); }
  void step_wall_clock(milliseconds time) { adjust(time, 0ms); }
  void reboot_at(TimePoint time) { adjust(time - wall_, -boot_); }

 private:
  void adjust(milliseconds wall, milliseconds boot) {
    const std::lock_guard lock(mutex_);
    wall_ += wall;
    boot_ += boot;
  }

  mutable std::mutex mutex_;
  TimePoint wall_ = kStartTime;
  milliseconds boot_ = 1h;
  static inline thread_local milliseconds last_read_boot_{};
};

class ClockJumpTest : public StoreTest {
 protected:
  [[nodiscard]] Store open_store(Options options = {}) {
    options.clock = machine;
    return Store::open(dir, options);
  }

  // Exercises every code path that removes an expired key.
  static void trigger_expiry(Store& store, const char* key) {
    EXPECT_EQ(store.get(key), std::nullopt);
    EXPECT_FALSE(store.persist(key));
    EXPECT_FALSE(store.set(key, "other", never, {.when = When::present}));
    store.batch([&](Batch& batch) { EXPECT_FALSE(batch.expire(key, 1h)); });
    store.compact();
  }

  std::shared_ptr<MachineClock> machine = std::make_shared<MachineClock>();
};

TEST_F(ClockJumpTest, TemporaryForwardJumpDeletesNoKey) {
  Store store = open_store({.hz = 500});
  store.set("cold", "v", 1h);
  store.checkpoint();
  store.set("hot", "v", 1h);
  machine->step_wall_clock(days(2));
  for (const char* key : {"cold", "hot"}) trigger_expiry(store, key);
  EXPECT_TRUE(store.stats().time_in_doubt);
  machine->advance(2s);
  machine->step_wall_clock(-days(2));
  for (const char* key : {"cold", "hot"}) EXPECT_EQ(store.ttl(key).left, 1h - 2s);
  EXPECT_EQ(store.stats().sequence, 2);
  EXPECT_FALSE(store.stats().time_in_doubt);
}

TEST_F(ClockJumpTest, DumpAndLoadDuringForwardJumpDeleteNoKey) {
  Store store = open_store();
  store.set("k", "v", 1h);
  machine->step_wall_clock(days(2));
  for (const LoadMode mode : {LoadMode::replace, LoadMode::merge}) {
    std::stringstream backup;
    EXPECT_EQ(dump(store, backup).dumped, 1);
    store.clear();
    EXPECT_EQ(load(store, backup, {.mode = mode}).loaded, 1);
  }
  machine->step_wall_clock(-days(2));
  EXPECT_EQ(store.get("k"), "v");

  // The same for a load that exceeds max_keys, which evicts in a temporary store.
  store.set("later", "v", 2h);
  store.set("latest", "v", 3h);
  std::stringstream backup;
  dump(store, backup);
  store.set_limits({.max_keys = 2, .eviction = Eviction::volatile_ttl});
  machine->step_wall_clock(days(2));
  const LoadResult result = load(store, backup, {.mode = LoadMode::replace});
  EXPECT_EQ(std::pair(result.expired, result.evicted), std::pair(0UL, 1UL));
  machine->step_wall_clock(-days(2));
  EXPECT_EQ(scan_all(store).size(), 2);
}

TEST_F(ClockJumpTest, UnconfirmedJumpRemovesKeysByTrustedTime) {
  Store store = open_store({.max_keys = 3, .eviction = Eviction::volatile_ttl});
  store.set("soon", "v", 10s);
  store.set("later", "v", 1h);
  store.set("latest", "v", 2h);
  machine->step_wall_clock(days(2));
  machine->advance(10s);
  for (const char* key : {"one", "two"}) store.set(key, "v");
  machine->step_wall_clock(-days(2));
  EXPECT_THAT(scan_all(store), ::testing::ElementsAre("latest", "one", "two"));
  const Stats stats = store.stats();
  EXPECT_EQ(std::pair(stats.expired_keys, stats.evicted_keys), std::pair(1UL, 1UL));
}

TEST_F(ClockJumpTest, WritesToHiddenKeysPersistAndKeepKeyCount) {
  Store store = open_store();
  for (const char* key : {"erased", "zeroed", "replaced", "counter", "dated"}) {
    store.set(key, "41", 1h);
  }
  machine->step_wall_clock(days(2));
  EXPECT_FALSE(store.erase("erased"));
  store.set("zeroed", "v", 0s);
  EXPECT_TRUE(store.set("replaced", "new", keep, {.when = When::absent}));
  EXPECT_EQ(store.increment("counter"), 1);
  store.set("dated", "new", kStartTime + 2h);  // In the past only by the jumped clock.
  machine->step_wall_clock(-days(2));
  store.close();
  store = open_store();
  EXPECT_THAT(store.get_many({"erased", "zeroed", "replaced", "counter", "dated"}),
              ::testing::ElementsAre(std::nullopt, std::nullopt, "new", "1", "new"));
  EXPECT_EQ(store.ttl("replaced").state, Ttl::State::no_deadline);
  EXPECT_EQ(store.size(), 3);
  EXPECT_TRUE(check(dir).damage.empty());
}

TEST_F(ClockJumpTest, JumpIsAcceptedAfterTenMinutesAndRemovalsPersist) {
  Store store = open_store();
  store.set("k", "v", 1h);
  machine->step_wall_clock(days(2));
  trigger_expiry(store, "k");
  machine->advance(9min);
  machine->step_wall_clock(days(2));  // A second jump restarts the confirmation delay.
  trigger_expiry(store, "k");
  machine->advance(10min - 1ms);
  trigger_expiry(store, "k");
  EXPECT_EQ(store.size(), 1);
  machine->advance(1ms);
  EXPECT_TRUE(wait_until([&] { return store.size() == 0; }));
  machine->step_wall_clock(-days(4));
  store.close();
  EXPECT_EQ(open_store().get("k"), std::nullopt);
}

TEST_F(ClockJumpTest, RestartDoesNotChangeJumpConfirmationTime) {
  Store store = open_store();
  store.set("k", "v", 1h);
  machine->step_wall_clock(days(2));
  trigger_expiry(store, "k");
  dir = copy_crash_image();
  store.close();
  for (int restart = 0; restart < 3; ++restart) {
    machine->reboot_at(machine->now() + 3min);
    EXPECT_EQ(open_store().remove_expired(), 0);
  }
  machine->reboot_at(machine->now() + 1min);
  store = open_store();
  store.remove_expired();
  EXPECT_EQ(store.size(), 0);
}

TEST_F(ClockJumpTest, OpenAfterMaxDowntimeIsTreatedAsJump) {
  open_store().set("k", "v", 1h);
  machine->reboot_at(kStartTime + days(181));
  Store store = open_store();
  trigger_expiry(store, "k");
  store.close();
  machine->reboot_at(kStartTime + 1min);
  EXPECT_EQ(open_store().get("k"), "v");

  machine->reboot_at(kStartTime + days(179));
  store = open_store();
  trigger_expiry(store, "k");
  EXPECT_EQ(store.size(), 0);
}

TEST_F(ClockJumpTest, AcceptsSuspendAndSmallSteps) {
  Store store = open_store();
  store.set("slept", "v", 1h);
  machine->advance(days(400));
  EXPECT_TRUE(wait_until([&] { return store.size() == 0; }));
  store.set("stepped", "v", 30s);
  machine->step_wall_clock(59s);
  EXPECT_TRUE(wait_until([&] { return store.size() == 0; }));
}

TEST_F(ClockJumpTest, BackwardJumpExtendsTtlsAndRestoresNoKey) {
  Store store = open_store();
  store.set("gone", "v", 1s);
  store.set("kept", "v", 1h);
  machine->advance(1s);
  trigger_expiry(store, "gone");
  machine->step_wall_clock(-days(1));
  EXPECT_EQ(store.get("gone"), std::nullopt);
  EXPECT_EQ(store.ttl("kept").deadline, kStartTime + 1h);
  store.set("new", "v", 1min);
  machine->advance(1min);
  EXPECT_TRUE(wait_until([&] { return store.size() == 1; }));
}

TEST_F(ClockJumpTest, UnsetClockContinuesFromLastTrustedTime) {
  Store store = open_store();
  store.set("old", "v", 1h);
  machine->advance(10min);
  store.close();
  for (int boot = 0; boot < 2; ++boot) {
    machine->reboot_at(TimePoint(5s));
    store = open_store();
    EXPECT_TRUE(store.stats().clock_unset);
    EXPECT_EQ(store.ttl("old").left, 50min - boot * 30min);
    EXPECT_EQ(open_store({.read_only = true}).ttl("old").left, 50min - boot * 30min);
    store.set("new", "v", 2h, {.when = When::absent});
    machine->advance(30min);
    if (boot == 0) store.close();
  }
  EXPECT_TRUE(wait_until([&] { return store.size() == 1; }));
  machine->step_wall_clock(kStartTime + 70min - machine->now());
  EXPECT_EQ(store.ttl("new").left, 1h);
  EXPECT_FALSE(store.stats().time_in_doubt);
}

TEST_F(ClockJumpTest, ExpiresKeysIfClockWasNeverSet) {
  machine->reboot_at(TimePoint(5s));
  Store store = open_store();
  store.set("k", "v", 1min);
  EXPECT_EQ(store.ttl("k").deadline, TimePoint(65s));
  machine->advance(1min);
  EXPECT_TRUE(wait_until([&] { return store.size() == 0; }));
}

TEST_F(ClockJumpTest, EvictsHiddenKeysBeforeVisibleKeys) {
  for (const Eviction policy : {Eviction::allkeys_lru, Eviction::allkeys_adaptive,
                                Eviction::allkeys_random, Eviction::volatile_lru}) {
    dir = temp_dir.get_path() / std::string(to_string(policy));
    Store store = open_store({.max_keys = 100, .eviction = policy});
    fill_store(store, 50, 10, 1000h);
    for (int index = 0; index < 50; ++index) {
      store.set("hidden:" + std::to_string(index), "v", 30min);
      if (index == 25) store.checkpoint();
    }
    machine->step_wall_clock(8h);
    for (int index = 0; index < 50; ++index) store.set("new:" + std::to_string(index), "v", 1h);
    EXPECT_TRUE(store.stats().time_in_doubt);
    EXPECT_EQ(scan_all(store).size(), 100) << to_string(policy);
  }
}

// A test cannot set the system clock, so the next two tests check the timer's arguments.
TEST_F(ClockJumpTest, ConvertsDeadlineToUnsetWallClockForTimer) {
  machine->reboot_at(TimePoint(5s));
  const UnixMillis trusted = kStartTime.time_since_epoch().count();
  EXPECT_EQ(TrustedTimeSource(machine.get(), {trusted}).to_wall_time(trusted + 1000), 6000);
}

TEST_F(ClockJumpTest, TimerUsesCancelOnSetFlag) {
  Store store = Store::open(dir);
  store.set("k", "v", 1h);
  // proc(5): CLOCK_REALTIME is 0, and TFD_TIMER_ABSTIME with TFD_TIMER_CANCEL_ON_SET is 3.
  EXPECT_TRUE(wait_until([] {
    for (const fs::path& descriptor : fs::directory_iterator("/proc/self/fdinfo")) {
      std::stringstream info;
      info << std::ifstream(descriptor).rdbuf();
      if (info.str().find("clockid: 0\nticks: 0\nsettime flags: 03") != std::string::npos)
        return true;
    }
    return false;
  }));
}

}  // namespace
}  // namespace ttlstore::test
