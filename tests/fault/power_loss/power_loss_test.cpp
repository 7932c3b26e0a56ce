#include "fault/power_loss/workload.hpp"
#include "support/mounted_disk.hpp"

namespace ttlstore::test {
namespace {

// Each sync mode has its own range of seeds, so a seed identifies its mode.
void run_power_loss_trials(Sync mode) {
  constexpr std::uint64_t kSeedsPerMode = 1'000'000;
  const std::uint64_t first_seed = static_cast<std::uint64_t>(mode) * kSeedsPerMode;
  const std::optional<std::uint64_t> replay_seed = get_replay_seed();
  if (replay_seed && *replay_seed - first_seed >= kSeedsPerMode)
    GTEST_SKIP() << "the seed belongs to another sync mode";

  CrashStats stats;
  const std::uint64_t min_power_losses = replay_seed ? 1 : are_long_tests_enabled() ? 33'334 : 600;
  const std::uint64_t stride = replay_seed || are_long_tests_enabled() ? 1 : 6;
  for (std::uint64_t seed = replay_seed.value_or(first_seed);
       stats.power_loss_count < min_power_losses; ++seed) {
    const std::string failure = Workload(seed, mode, stride, stats).run();
    ASSERT_TRUE(failure.empty()) << failure << "\nreplay it with TTLSTORE_SEED=" << seed;
  }
  std::cout << stats.power_loss_count << " power losses and " << stats.kill_count
            << " kills. Power losses by activity:\n";
  for (const auto& [activity, count] : stats.power_losses_by_activity) {
    std::cout << "  " << activity << ": " << count << '\n';
  }
}

TEST(PowerLossTest, KeepsSyncedPrefixWithSyncEverysec) { run_power_loss_trials(Sync::everysec); }
TEST(PowerLossTest, KeepsEveryWriteWithSyncAlways) { run_power_loss_trials(Sync::always); }
TEST(PowerLossTest, KeepsSyncedPrefixWithSyncNo) { run_power_loss_trials(Sync::no); }

// The simulation runs background tasks itself, so this test covers the real sync thread.
TEST(PowerLossTest, EverysecSyncsInBackground) {
  SimulatedDisk disk(FileSystem::in_place);
  std::atomic<bool> has_synced = false;
  disk.on_step = [&](const std::string& step) {
    if (step.starts_with("sync") && step.ends_with(".log")) has_synced = true;
  };
  Store store(std::make_unique<store::Engine>(disk.open(), Options{}));
  has_synced = false;
  store.set("key", "value");
  EXPECT_TRUE(wait_until([&] { return has_synced.load(); }));
  store.close();
}

TEST(PowerLossTest, KeepsDirectoryCreatedByApplication) {
  SimulatedDisk disk(FileSystem::in_place);
  fs::create_directory(disk.get_path());
  Store store(open_deterministic(disk.open(), {.sync = Sync::always}));
  store.set("key", "value");
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    SimulatedDisk crashed_disk(disk, SimulatedDisk::Crash::power_loss, seed);
    EXPECT_EQ(Store(open_deterministic(crashed_disk.open(), {})).get("key"), "value");
  }
}

// The randomized trials rarely reach this case.
TEST(PowerLossTest, CreationSurvivesTwoInterruptions) {
  const auto create_store = [](SimulatedDisk& disk) {
    EXPECT_NO_THROW(std::ignore = open_deterministic(disk.open(), {.max_memory = 1_MiB},
                                                     {.is_temporary = true}));
  };
  TestRandom random(1);
  SimulatedDisk disk(FileSystem::in_place);
  disk.on_step = [&](const std::string& step) {
    if (!step.starts_with("allocate")) return;
    SimulatedDisk killed(disk, SimulatedDisk::Crash::kill, 0);
    killed.mark_all_synced();
    killed.on_step = [&](const std::string&) {
      for (int count = 0; count < 40; ++count) {
        SimulatedDisk crashed_disk(killed, SimulatedDisk::Crash::power_loss, random.next());
        create_store(crashed_disk);
      }
    };
    create_store(killed);
  };
  create_store(disk);
}

// Uses real writeback and file system journal recovery. Half of the power losses are at an I/O
// step.
TEST(RealPowerLossTest, KeepsSyncedPrefixOnExt4) {
  if (const auto reason = MountedDisk::get_skip_reason("ext4")) GTEST_SKIP() << *reason;
  const int count_per_mode = are_long_tests_enabled() ? 34 : 2;
  int count = 0;
  int lossy_count = 0;
  for (const Sync mode : {Sync::everysec, Sync::always, Sync::no}) {
    const MountedDisk disk("ext4", 24_MiB);
    const auto hooks = std::make_shared<Hooks>();
    Store store(
        open_deterministic(wrap_with_hooks(open_directory(disk.get_path() / "store", true), hooks),
                           {.max_memory = 1_MiB, .sync = mode, .log_retention = 0}));
    TestRandom random(static_cast<std::uint64_t>(mode));
    StateHistory history({});
    RandomWrites writes(random, history);
    const auto simulate_power_loss = [&] {
      const MountedDisk crashed_disk(MountedDisk::AfterPowerLoss{disk});
      EXPECT_THAT(check(crashed_disk.get_path() / "store").damage, ::testing::IsEmpty())
          << "power loss " << count;
      Store recovered(
          open_deterministic(open_directory(crashed_disk.get_path() / "store", false), {}));
      const StoreState state = StoreState::read_from(recovered);
      EXPECT_TRUE(history.allows_after_power_loss(state)) << "power loss " << count;
      lossy_count += state == history.get_latest() ? 0 : 1;
      ++count;
    };
    const auto run_operation = [&] {
      switch (random.next_below(12)) {
        case 0: store.checkpoint(); break;
        case 1: store.compact(); break;
        case 2: writes.run_replacing_load(store, true); break;
        case 3:
          store::run_background_task(store::get_engine(store), store::BackgroundTask::sync);
          break;
        default:
          writes.run_write(store);
          if (mode != Sync::always) return;
      }
      history.mark_synced();
    };
    for (int round = 0; round < count_per_mode / 2; ++round) {
      std::int64_t remaining_steps = 1 + static_cast<std::int64_t>(random.next_below(60));
      hooks->set([&](const std::string&) {
        if (--remaining_steps == 0) simulate_power_loss();
      });
      while (remaining_steps > 0) run_operation();
      hooks->set({});
      writes.run_write(store);
      if (mode == Sync::always) history.mark_synced();
      simulate_power_loss();
    }
  }
  std::cout << count << " power losses, of which " << lossy_count << " lost unsynced writes\n";
}

}  // namespace
}  // namespace ttlstore::test
