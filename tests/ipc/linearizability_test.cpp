// Real processes call the store concurrently and are killed at random. The log gives the order of
// their writes, and the history of their calls must agree with that order and with real time.
#include <ranges>
#include <thread>

#include <ttlstore/feed.hpp>

#include "ipc/ipc_fixture.hpp"

namespace ttlstore::test {
namespace {

constexpr std::uint64_t kRegisterCount = 3;
constexpr std::size_t kCallCount = kSanitized ? 4000 : 40'000;

// A write's value starts with the index of its call, and 0 is the initial value.
struct Call {
  std::uint64_t key;
  bool is_write;
  std::optional<std::size_t> observed;    // What a read returned, or a write replaced.
  std::atomic<std::uint64_t> start_tick;  // 0 if its process was killed before the call.
  std::atomic<std::uint64_t> end_tick;    // 0 if it was killed in the call.
};

struct History {
  std::atomic<std::uint64_t> tick;
  std::atomic<std::size_t> call_count;
  std::atomic<std::size_t> call_limit;  // Keeps the workers from finishing between two kills.
  std::array<Call, kCallCount> calls;
};

class LinearizabilityTest : public IpcTest, public ::testing::WithParamInterface<int> {
 protected:
  void run_worker(std::uint64_t seed) {
    TestRandom random(seed);
    Store store = open_live({}, 60s);
    for (std::size_t index = 0; (index = ++history->call_count) < kCallCount;) {
      while (index > history->call_limit) std::this_thread::yield();
      Call& call = history->calls.at(index);
      call.key = random.next_below(kRegisterCount);
      call.is_write = random.one_in(2);
      const std::string key = make_key(call.key);
      const std::string value =
          std::to_string(index) + std::string(random.one_in(20) ? 3000 : 1, ' ');
      call.start_tick = ++history->tick;
      if (!call.is_write) {
        call.observed = std::stoul(store.get(key).value());
      } else if (random.one_in(3)) {
        store.set(key, value);
      } else if (random.one_in(2)) {
        call.observed =
            std::stoul(store.set(key, value, 1h, {.return_previous = true}).previous.value());
      } else {
        store.batch([&](Batch& batch) {
          call.observed = std::stoul(batch.get(key).value());
          batch.set(key, value);
        });
      }
      call.end_tick = ++history->tick;
      if (random.one_in(2000)) store.checkpoint();
    }
  }

  // Returns the version that each logged write created, by the index of its call.
  [[nodiscard]] std::map<std::size_t, std::uint64_t> read_versions() const {
    std::map<std::size_t, std::uint64_t> versions{{0, 0}};
    std::map<std::string, std::uint64_t> latest_versions;
    Feed feed = Feed::open(dir, kRegisterCount + 1);
    while (const std::optional<Change> change = feed.next()) {
      const std::size_t index = std::stoul(std::string(change->value));
      EXPECT_EQ(change->key, make_key(history->calls.at(index).key));
      EXPECT_TRUE(versions.emplace(index, ++latest_versions[std::string(change->key)]).second);
    }
    return versions;
  }

  // Linearizability is local, so each key is checked alone. A write of version N has rank 2N, and a
  // read of it 2N + 1. No call may start after one of a higher rank has ended.
  void verify_key(std::uint64_t key, const std::map<std::size_t, std::uint64_t>& versions) const {
    std::multimap<std::uint64_t, const Call*> calls_by_rank;
    for (const auto& [index, call] : history->calls | std::views::enumerate) {
      if (call.start_tick == 0 || call.key != key) continue;
      if (call.end_tick == 0 && !versions.contains(index)) continue;
      const auto version = versions.find(call.is_write ? index : call.observed.value());
      ASSERT_TRUE(version != versions.end()) << "the log lacks the value of call " << index;
      calls_by_rank.emplace(2 * version->second + (call.is_write ? 0 : 1), &call);
      if (call.is_write && call.end_tick != 0 && call.observed) {
        ASSERT_EQ(versions.at(*call.observed) + 1, version->second) << index;
      }
    }
    std::uint64_t earlier_ranks_start = 0;
    std::uint64_t latest_start = 0;
    std::uint64_t previous_rank = 0;
    for (const auto& [rank, call] : calls_by_rank) {
      if (std::exchange(previous_rank, rank) != rank) earlier_ranks_start = latest_start;
      ASSERT_TRUE(call->end_tick == 0 || call->end_tick > earlier_ranks_start) << rank;
      latest_start = std::max(latest_start, call->start_tick.load());
    }
    EXPECT_GT(calls_by_rank.size(), kCallCount / kRegisterCount / 2);
  }

  std::shared_ptr<History> history = make_shared_with_children<History>();
};

TEST_P(LinearizabilityTest, HistoryAgreesWithLogOrder) {
  {
    Store store = open_live();
    for (std::uint64_t key = 0; key < kRegisterCount; ++key) store.set(make_key(key), "0");
  }
  TestRandom random(GetParam());
  std::array<std::optional<ChildProcess>, 4> workers;
  const auto restart_worker = [&](std::optional<ChildProcess>& worker) {
    worker.reset();
    worker.emplace([&, seed = random.next()] { run_worker(seed); });
  };
  std::ranges::for_each(workers, restart_worker);
  while (history->call_count < kCallCount && !HasFailure()) {
    const std::size_t target_count =
        std::min(kCallCount, history->call_count + random.next_below(kCallCount / 50));
    history->call_limit = target_count + kCallCount / 50;
    ASSERT_TRUE(wait_until([&] {
      for (int count = 0; count < 10'000 && history->call_count < target_count; ++count)
        std::this_thread::yield();
      return history->call_count >= target_count;
    }));
    restart_worker(workers.at(random.next_below(workers.size())));
  }
  for (std::optional<ChildProcess>& worker : workers) worker.reset();

  const std::map<std::size_t, std::uint64_t> versions = read_versions();
  for (std::uint64_t key = 0; key < kRegisterCount; ++key) verify_key(key, versions);
}

INSTANTIATE_TEST_SUITE_P(Seed, LinearizabilityTest, ::testing::Range(0, 3 * get_seed_multiplier()));

}  // namespace
}  // namespace ttlstore::test
