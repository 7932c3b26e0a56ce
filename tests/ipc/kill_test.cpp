// Real processes share a store, and are killed at chosen steps and at random.
#include <gmock/gmock.h>
#include <sys/ptrace.h>

#include <sstream>
#include <thread>

#include <ttlstore/check.hpp>
#include <ttlstore/snapshot.hpp>

#include "ipc/ipc_fixture.hpp"

namespace ttlstore::test {
namespace {

using ::testing::AnyOf;
using ::testing::IsEmpty;

// The two keys always add up to zero.
void transfer(Store& store) {
  store.batch([](Batch& batch) {
    batch.increment("credit", 1);
    batch.increment("debit", -1);
  });
}

// Stops the calling child, so that its parent can single-step it.
void stop_for_tracing() {
  if (::ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0) ::_exit(0);
  ::raise(SIGSTOP);
}

class SharedKillTest : public IpcTest {
 protected:
  struct KillScenario {
    std::function<void(Store&)> run_child;  // Calls stop_for_tracing() before the steps to test.
    std::function<void()> prepare;          // Runs while the child is stopped there.
    std::function<void()> verify;           // Runs after the kill.
  };

  void kill_after_each_shared_store(bool is_contended);
  void kill_after_each_control_store(Store& survivor, const KillScenario& scenario);

  // A transfer that was killed takes effect wholly or not at all, and then stays that way.
  static std::int64_t expect_atomic_transfer(Store& survivor, std::int64_t previous) {
    const std::int64_t seen = std::stoll(survivor.get("credit").value());
    EXPECT_THAT(seen, AnyOf(previous, previous + 1));
    transfer(survivor);
    EXPECT_THAT(survivor.get_many({"credit", "debit"}),
                ::testing::ElementsAre(std::to_string(seen + 1), std::to_string(-seen - 1)));
    return seen + 1;
  }
};

// A kill between two stores to shared memory equals one just after the first. So the child runs one
// instruction at a time, and each round kills it after one more change of the control block or the
// log. If `is_contended`, the lock is held until the child has flagged itself as starving.
void SharedKillTest::kill_after_each_shared_store(bool is_contended) {
#ifndef NDEBUG
  GTEST_SKIP() << "single-stepping a debug build takes too long";
#endif
  Store survivor = open_blobs();
  transfer(survivor);
  std::int64_t credit = 1;
  store::Engine& engine = store::get_engine(survivor);
  int change_limit = 1;
  for (bool has_finished = false; !has_finished && !HasFailure(); ++change_limit) {
    ChildProcess child([&] {
      Store store = open_blobs();
      for (int count = 0; count < 70; ++count) store.set("mapped appends", "v");
      stop_for_tracing();
      transfer(store);
      ::_exit(0);
    });
    if (!WIFSTOPPED(child.wait())) GTEST_SKIP() << "ptrace is not permitted";
    survivor.set("takes the lock", "v");
    const log::Position end = engine.get_log_end();
    const std::string_view log =
        engine.partitions.segments.find(end.address)->get_bytes_from(end.address).substr(0, 256);
    const auto read_shared_state = [&] {
      return std::string(reinterpret_cast<const char*>(&engine.coordinator.control),
                         offsetof(ipc::ControlBlock, file_changes))
          .append(log);
    };
    ipc::ProcessLock::Guard held = is_contended ? engine.coordinator.write_lock.lock() : nullptr;
    std::string state = read_shared_state();
    for (int change_count = 0; change_count < change_limit && !has_finished;) {
      ::ptrace(PTRACE_SINGLESTEP, child.get_id(), nullptr, nullptr);
      has_finished = !WIFSTOPPED(child.wait());
      if (const std::string current = read_shared_state(); std::exchange(state, current) != current)
        ++change_count;
      if (!held || change_count < std::min(change_limit, 2)) continue;
      held.reset();
      state = read_shared_state();
    }
    child.kill();
    credit = expect_atomic_transfer(survivor, credit);
  }
  EXPECT_GT(change_limit, 10);
  survivor.close();
  EXPECT_THAT(check(dir).damage, IsEmpty());
}

TEST_F(SharedKillTest, KillAfterEachSharedStoreOfWrite) { kill_after_each_shared_store(false); }

TEST_F(SharedKillTest, KillAfterEachSharedStoreOfWaiter) { kill_after_each_shared_store(true); }

// Each round kills the child after one more change of the control block.
void SharedKillTest::kill_after_each_control_store(Store& survivor, const KillScenario& scenario) {
#ifndef NDEBUG
  GTEST_SKIP() << "single-stepping a debug build takes too long";
#endif
  const ipc::ControlBlock& control = store::get_engine(survivor).coordinator.control;
  const std::string_view control_bytes(reinterpret_cast<const char*>(&control), sizeof control);
  int change_limit = 1;
  for (bool has_finished = false; !has_finished && !HasFailure(); ++change_limit) {
    SCOPED_TRACE(change_limit);
    ChildProcess child([&] {
      Store store = open_blobs();
      scenario.run_child(store);
      ::_exit(0);
    });
    if (!WIFSTOPPED(child.wait())) GTEST_SKIP() << "ptrace is not permitted";
    scenario.prepare();
    std::string previous(control_bytes);
    for (int change_count = 0; change_count < change_limit && !has_finished;) {
      ::ptrace(PTRACE_SINGLESTEP, child.get_id(), nullptr, nullptr);
      has_finished = !WIFSTOPPED(child.wait());
      if (previous == control_bytes) continue;
      previous = control_bytes;
      ++change_count;
    }
    child.kill();
    scenario.verify();
  }
  EXPECT_GT(change_limit, 4);
  survivor.close();
  EXPECT_THAT(check(dir).damage, IsEmpty());
}

// The child's handoff handler only records the death, because the real one has too many
// instructions to single-step in each round.
TEST_F(SharedKillTest, KillAfterEachSharedStoreOfTakeover) {
  Store survivor = open_blobs();
  transfer(survivor);
  std::int64_t credit = 1;
  const auto is_death_handled = make_shared_with_children<std::atomic<bool>>();
  const auto run_child = [&](Store& own) {
    ipc::ProcessLock& lock = store::get_engine(own).coordinator.write_lock;
    lock.on_handoff = [&](bool has_owner_died) { *is_death_handled = has_owner_died; };
    stop_for_tracing();
    std::ignore = lock.lock();
  };
  const auto kill_owner = [&] {
    *is_death_handled = false;
    ChildProcess owner([&] { open_blobs().batch([](Batch&) { ::raise(SIGKILL); }); });
    owner.wait();
  };
  const auto verify = [&] {
    // A handoff from a dead owner increments it.
    const auto& count = store::get_engine(survivor).coordinator.control.log.replacement_count;
    const std::uint64_t previous_count = count;
    credit = expect_atomic_transfer(survivor, credit);
    EXPECT_TRUE(is_death_handled->load() || count > previous_count);
  };
  kill_after_each_control_store(survivor, {run_child, kill_owner, verify});
}

TEST_F(SharedKillTest, KillAfterEachSharedStoreOfMaintenanceLock) {
  Store survivor = open_blobs();
  const auto run_child = [](Store& own) {
    ipc::ProcessLock& lock = store::get_engine(own).coordinator.maintenance_lock;
    stop_for_tracing();
    std::ignore = lock.lock();
  };
  const auto run_checkpoint = [&] {
    const std::string expected = std::to_string(survivor.increment("count"));
    survivor.checkpoint();
    EXPECT_EQ(open_blobs({.read_only = true}).get("count"), expected);
  };
  kill_after_each_control_store(survivor, {run_child, run_checkpoint, run_checkpoint});
}

TEST_F(SharedKillTest, KillAfterEachSharedStoreOfLoad) {
  Store survivor = open_blobs();
  std::uint64_t key_number = 0;
  const auto run_child = [&](Store& own) {
    const std::string key = make_key(key_number);
    stop_for_tracing();
    own.get_or_compute(key, [] { return std::nullopt; });
  };
  const auto verify = [&] {
    const std::string key = make_key(key_number++);
    EXPECT_EQ(survivor.get_or_compute(key, [] { return "survivor"; }), "survivor");
    EXPECT_EQ(survivor.get(key), "survivor");
  };
  kill_after_each_control_store(survivor, {run_child, [] {}, verify});
}

TEST_F(SharedKillTest, KillAtEachStepOfIo) {
  Store survivor = open_blobs({.max_disk = 8_MiB, .eviction = Eviction::volatile_lru});
  transfer(survivor);
  std::int64_t credit = 1;
  int step_limit = 1;
  for (bool has_finished = false; !has_finished && !HasFailure(); ++step_limit) {
    survivor.set("blob", make_random_bytes(0, 50_KiB));
    ChildProcess child([&] {
      hooks->set([step = 0, step_limit](const std::string&) mutable {
        if (++step == step_limit) ::raise(SIGKILL);
      });
      Store store = open_blobs();
      transfer(store);
      store.set("blob", make_random_bytes(1, 50_KiB));
      stream_value(store, "stream", make_random_bytes(2, 600_KiB));
      store.set_limits({.max_keys = 1000 + step_limit});
      store.compact();
      store.close();
    });
    const int status = child.wait();
    has_finished = status == 0;
    ASSERT_TRUE(has_finished || WTERMSIG(status) == SIGKILL) << step_limit;
    credit = expect_atomic_transfer(survivor, credit);
    const std::string blob = survivor.get("blob").value();
    EXPECT_TRUE(blob == make_random_bytes(0, 50_KiB) || blob == make_random_bytes(1, 50_KiB));
    survivor.compact();
    EXPECT_EQ(survivor.stats().max_keys, open({.read_only = true}).stats().max_keys);
    EXPECT_THAT(check(dir).damage, IsEmpty()) << step_limit;
    EXPECT_LT(survivor.stats().used_disk, 2_MiB) << step_limit;
  }
  EXPECT_GT(step_limit, 50);
}

class RandomKillTest : public IpcTest, public ::testing::WithParamInterface<Eviction> {
 protected:
  static constexpr std::uint64_t kMaxDisk = 24_MiB;
  static constexpr std::size_t kWorkerCount = 8;

  struct SharedState {
    std::atomic<std::int64_t> started_count;
    std::atomic<std::int64_t> returned_count;
    std::atomic<std::int64_t> highest_returned;
    std::array<std::atomic<std::uint64_t>, kWorkerCount> acknowledged_streams;
  };

  // Under allkeys policies any key may be evicted, so only values and the cap can be checked.
  [[nodiscard]] static bool keeps_counters() { return eviction::is_volatile(GetParam()); }

  // In real-time order: a call sees every increment that returned before it began.
  void increment_counter(Store& store) {
    const std::int64_t floor = shared->highest_returned;
    const std::int64_t seen = std::stoll(store.get("counter").value_or("0"));
    ++shared->started_count;
    const std::int64_t result = store.increment("counter");
    ++shared->returned_count;
    std::int64_t highest = shared->highest_returned;
    while (highest < result && !shared->highest_returned.compare_exchange_weak(highest, result))
      continue;
    EXPECT_TRUE(!keeps_counters() || (seen >= floor && result > seen))
        << floor << ' ' << seen << ' ' << result;
  }

  void verify_stream(Store& store, std::size_t worker) const {
    const std::uint64_t version = shared->acknowledged_streams.at(worker);
    const std::optional<std::string> value = store.get("stream" + std::to_string(worker));
    if (!value) {
      EXPECT_TRUE(version == 0 || !keeps_counters());
      return;
    }
    EXPECT_TRUE(*value == make_random_bytes(version, 530_KiB) ||
                *value == make_random_bytes(version + 1, 530_KiB));
  }

  void run_worker(std::size_t worker, std::uint64_t seed) {
    TestRandom random(seed);
    Store store = open_live({.max_memory = 1_MiB}, 60s);
    verify_stream(store, worker);
    while (!HasFailure()) {
      const std::uint64_t key = random.next_below(random.one_in(2) ? 100 : 20'000);
      const std::string value = make_random_bytes(key, key % 16 == 0 ? 40_KiB : key % 2000);
      const std::optional<std::string> found = store.get(make_key(key));
      EXPECT_TRUE(found.value_or(value) == value) << key;
      if (!found) store.set(make_key(key), value, random.one_in(20) ? 300ms : 1h);
      if (random.one_in(4)) increment_counter(store);
      if (random.one_in(16)) transfer(store);
      if (!random.one_in(400)) continue;
      std::atomic<std::uint64_t>& version = shared->acknowledged_streams.at(worker);
      stream_value(store, "stream" + std::to_string(worker),
                   make_random_bytes(version + 1, 530_KiB));
      ++version;
      EXPECT_EQ(store.stats().background_error, "");
    }
  }

  void dump_repeatedly() {
    while (!HasFailure()) {
      std::stringstream snapshot;
      Store source = Store::open(dir, {.read_only = true});
      try {
        dump(source, snapshot);
      } catch (const Error& error) {
        ASSERT_EQ(error.code(), Errc::yielded) << error.what();
        continue;
      }
      Store copy = Store::open(sibling);
      load(copy, snapshot, {.mode = LoadMode::replace});
      if (keeps_counters()) {
        EXPECT_EQ(std::stoll(copy.get("credit").value()), -std::stoll(copy.get("debit").value()));
      }
      std::this_thread::sleep_for(300ms);
    }
  }

  // A file may be counted under two names, or replace one, during a listing. So it lists twice.
  [[nodiscard]] std::uint64_t measure_directory() const {
    const auto directory = open_directory(dir, false);
    const std::vector<FileEntry> files = directory->list_files();
    std::uint64_t bytes = 0;
    for (const FileEntry& file : files)
      bytes += directory->find_status(file.name) ? file.allocated_bytes : 0;
    return bytes;
  }

  std::shared_ptr<SharedState> shared = make_shared_with_children<SharedState>();
};

TEST_P(RandomKillTest, LosesNoAcknowledgedWrite) {
  {
    Store store = open_live({.max_disk = kMaxDisk, .eviction = GetParam()});
    transfer(store);
  }
  TestRandom random(1);
  std::array<std::optional<ChildProcess>, kWorkerCount> workers;
  const auto restart_worker = [&](std::size_t worker) {
    workers.at(worker).reset();
    workers.at(worker).emplace([&, seed = random.next()] { run_worker(worker, seed); });
  };
  for (std::size_t worker = 0; worker < kWorkerCount; ++worker) restart_worker(worker);
  ChildProcess dumper([&] { dump_repeatedly(); });
  ChildProcess follower([&] { Replica::open(target).follow(dir); });
  const int kill_count = are_long_tests_enabled() ? 1000 : 100;
  for (int count = 0; count < kill_count && !HasFailure(); ++count) {
    const std::int64_t target_count =
        shared->returned_count + 1 + static_cast<std::int64_t>(random.next_below(200));
    ASSERT_TRUE(wait_until([&] {
      EXPECT_LE(measure_directory(), kMaxDisk);
      return shared->returned_count >= target_count;
    }));
    restart_worker(random.next_below(kWorkerCount));
  }
  for (std::optional<ChildProcess>& worker : workers) worker.reset();
  dumper.kill();
  follower.kill();

  EXPECT_THAT(check(dir).damage, IsEmpty());
  Store store = open_blobs();
  EXPECT_GT(store.stats().evicted_keys, 1000);
  for (std::size_t worker = 0; worker < kWorkerCount; ++worker) verify_stream(store, worker);
  if (keeps_counters()) {
    const std::int64_t counter = std::stoll(store.get("counter").value());
    EXPECT_GE(counter, shared->returned_count);
    EXPECT_LE(counter, shared->started_count);
  }
  Replica replica = Replica::open(target);
  std::ignore = catch_up(replica, dir);
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));
}

INSTANTIATE_TEST_SUITE_P(Policy, RandomKillTest,
                         ::testing::Values(Eviction::volatile_lru, Eviction::allkeys_adaptive));

}  // namespace
}  // namespace ttlstore::test
