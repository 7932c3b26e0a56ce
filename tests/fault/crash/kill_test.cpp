// Repeatedly kills a writing process. Each operation is a function of its number, so the expected
// contents can be computed from the last acknowledged number.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <thread>

#include "base/random.hpp"
#include "support/fixture.hpp"

namespace ttlstore::test {
namespace {

using Map = std::map<std::string, Item>;

struct Progress {
  std::atomic<std::uint64_t> acknowledged;  // Operations below this number have returned.
  std::atomic<bool> recovered;
  std::atomic<bool> checkpointing;
};

TimePoint get_operation_time(std::uint64_t operation) { return kStartTime + 1ms * operation; }

// Applies operation `number` to `store` or `map`. Exactly one of them is non-null.
void run_operation(std::uint64_t number, Store* store, Map* map) {
  Random random(mix64(number));
  const TimePoint now = get_operation_time(number);
  const auto is_live = [&](const Map::value_type& entry) { return entry.second.deadline > now; };
  const auto run_change = [&](Commands* target) {
    const std::string key = make_key(random.next() % 1000);
    const TimePoint deadline = now + 1ms * (1 + random.next() % 8000);
    const std::size_t size = random.next() % (random.next() % 200 == 0  ? 100'000
                                              : random.next() % 20 == 0 ? 8000
                                                                        : 400);
    if (map != nullptr && map->contains(key) && !is_live(*map->find(key))) map->erase(key);
    switch (random.next() % 8) {
      case 0: map != nullptr ? map->erase(key) : target->erase(key); break;
      case 1: std::ignore = target != nullptr && target->get(key); break;
      case 2:
        if (target != nullptr) target->expire(key, deadline);
        if (map != nullptr && map->contains(key)) (*map)[key].deadline = deadline;
        break;
      default:
        if (target != nullptr) target->set(key, make_random_bytes(number, size), deadline);
        if (map != nullptr) (*map)[key] = {make_random_bytes(number, size), deadline};
    }
  };
  const auto run_changes = [&](Commands* target) {
    for (int step = 0; step < 5; ++step) run_change(target);
  };

  const std::uint64_t choice = random.next() % 10'000;
  if (choice == 0) {
    store != nullptr ? store->clear() : map->clear();
  } else if (choice < 30) {
    store != nullptr ? store->remove_expired() : std::erase_if(*map, std::not_fn(is_live));
  } else if (choice < 1000) {
    store != nullptr ? store->batch([&](Batch& batch) { run_changes(&batch); })
                     : run_changes(nullptr);
  } else {
    run_change(store);
  }
}

class KillTest : public StoreTest {
 protected:
  ~KillTest() override { ::munmap(progress_, sizeof(Progress)); }

  // Sends itself SIGKILL before file operation `fatal_step`, unless the parent kills it first.
  [[noreturn]] void write_until_killed(int fatal_step, Sync mode) {
    std::atomic<int> steps = 0;
    hooks->set([&](const std::string& step) {
      if (step.starts_with("create") && step.ends_with(".mdb")) progress_->checkpointing = true;
      if (step.starts_with("rename")) progress_->checkpointing = false;
      const bool is_append = progress_->recovered && step.starts_with("write");
      if (!is_append && ++steps == fatal_step) ::kill(::getpid(), SIGKILL);
    });
    background_expiry = true;
    try {
      clock->set(get_operation_time(progress_->acknowledged));
      Store store = open({.max_memory = 256_KiB, .sync = mode, .hz = 500, .log_retention = 0});
      progress_->recovered = true;
      for (;; ++progress_->acknowledged) {
        clock->set(get_operation_time(progress_->acknowledged));
        run_operation(progress_->acknowledged, &store, nullptr);
      }
    } catch (const std::exception& error) {
      std::cerr << error.what() << '\n';
      ::_exit(1);
    }
  }

  // Reads at kStartTime, so that expired keys are visible: they may still be stored, but keys that
  // the model has removed may not.
  Map read_store() {
    clock->set(kStartTime);
    Store store = open({.read_only = true});
    Map stored;
    for (const std::string& key : scan_all(store)) stored[key] = *store.get_with_deadline(key);
    EXPECT_EQ(store.size(), stored.size());
    return stored;
  }

  static bool matches_model(const Map& stored, Map expected, TimePoint now) {
    std::erase_if(expected, [&](const auto& entry) {
      return entry.second.deadline <= now && !stored.contains(entry.first);
    });
    return stored == expected;
  }

  Progress* progress_ = static_cast<Progress*>(
      ::mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
};

TEST_F(KillTest, RepeatedKillsLoseNoWriteAndRestoreNoDeletedKey) {
  const TempDirectory disk(true);
  dir = disk.get_path();
  open().close();
  Random random(1);
  Map expected;
  int in_recovery = 0;
  int in_checkpoint = 0;
  for (int round = 0; round < 200; ++round) {
    const std::uint64_t first = progress_->acknowledged;
    progress_->recovered = progress_->checkpointing = false;
    // Even rounds are killed after a random delay, and odd rounds at a random file operation.
    const bool timed = round % 2 == 0;
    const auto fatal_step = static_cast<int>(1 + random.next() % (round % 4 == 1 ? 5 : 300));
    const pid_t child = ::fork();
    if (child == 0) write_until_killed(timed ? 0 : fatal_step, static_cast<Sync>(round % 3));
    if (timed) {
      std::this_thread::sleep_for(1us * (random.next() % 100'000));
      ::kill(child, SIGKILL);
    }
    int status = 0;
    ::waitpid(child, &status, 0);
    ASSERT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) << "round " << round;
    in_recovery += progress_->recovered ? 0 : 1;
    in_checkpoint += progress_->checkpointing ? 1 : 0;

    const std::uint64_t in_flight = progress_->acknowledged++;
    for (std::uint64_t number = first; number < in_flight; ++number) {
      run_operation(number, nullptr, &expected);
    }
    const Map stored = read_store();
    if (!matches_model(stored, expected, get_operation_time(in_flight)))
      run_operation(in_flight, nullptr, &expected);
    ASSERT_TRUE(matches_model(stored, expected, get_operation_time(in_flight)))
        << "round " << round;
    expected = stored;
  }
  EXPECT_GE(in_recovery, 20);
  EXPECT_GE(in_checkpoint, 20);
  std::cout << progress_->acknowledged << " operations; " << in_recovery << " kills in recovery, "
            << in_checkpoint << " in a checkpoint\n";
}

}  // namespace
}  // namespace ttlstore::test
