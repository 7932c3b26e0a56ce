#include "fault/power_loss/crash_checker.hpp"

#include "recovery/integrity_check.hpp"
#include "recovery/open_store.hpp"

namespace ttlstore::test {
namespace {

constexpr std::size_t kMaxNestedCrashes = 3;

void throw_if_corrupt(Directory& directory) {
  if (!store::try_load_manifest(directory)) return;
  for (const Damage& damage : store::check(directory).damage) throw CorruptionError(damage);
}

}  // namespace

void CrashChecker::check_crashes(SimulatedDisk& disk, const StateHistory& history,
                                 const std::string& activity, const std::string& step,
                                 std::uint64_t seed) {
  TestRandom random(seed);
  const std::string description = activity + ", before " + step;
  ++stats_.power_losses_by_activity[activity];
  simulate_crash(disk, Crash::power_loss, history, description, random.next());
  // A kill just before a sync leaves the most unsynced state for recovery to handle.
  if (random.one_in(step.starts_with("sync") ? 8 : 32)) {
    simulate_crash(disk, Crash::kill, history, description, random.next());
  }
}

void CrashChecker::simulate_crash(SimulatedDisk& disk, Crash kind, const StateHistory& history,
                                  const std::string& description, std::uint64_t seed) {
  if (!failure_.empty()) return;
  ++(kind == Crash::kill ? stats_.kill_count : stats_.power_loss_count);
  crash_stack_.push_back((kind == Crash::kill ? "a kill in " : "a power loss in ") + description);
  try {
    TestRandom random(seed);
    SimulatedDisk crashed_disk(disk, kind, random.next());
    verify_recovery(crashed_disk, kind, history, random);
  } catch (const std::exception& error) {
    if (failure_.empty()) {
      for (const std::string& crash : crash_stack_) failure_ += "after " + crash + "\n";
      failure_ += error.what();
    }
  }
  crash_stack_.pop_back();
}

void CrashChecker::verify_recovery(SimulatedDisk& disk, Crash kind, StateHistory history,
                                   TestRandom& random) {
  const bool has_nested_crashes =
      kind == Crash::kill || (crash_stack_.size() < kMaxNestedCrashes && random.one_in(24));
  const std::string activity =
      kind == Crash::kill ? "recovery from a kill" : "recovery from a power loss";
  const auto simulate_power_loss = [&](const std::string& step) {
    ++stats_.power_losses_by_activity[activity];
    simulate_crash(disk, Crash::power_loss, history, "the recovered store, before " + step,
                   random.next());
  };
  if (has_nested_crashes) {
    disk.on_step = [&](const std::string& step) {
      if (random.one_in(4)) simulate_power_loss(step);
    };
  }

  if (history.needs_repair) {
    store::repair(*disk.open());
  } else if (random.one_in(8)) {
    throw_if_corrupt(*disk.open());
  }
  Store store(open_deterministic(disk.open(), {.max_memory = 1_MiB, .sync = Sync::no},
                                 {.role = role_, .is_temporary = true}));
  StoreState state = StoreState::read_from(store);
  if (!(kind == Crash::kill ? history.allows_after_kill(state)
                            : history.allows_after_power_loss(state))) {
    throw std::logic_error("the recovered " + std::to_string(state.values.size()) +
                           " keys match none of the " +
                           std::to_string(history.get_states().size()) + " allowed states");
  }
  if (!has_nested_crashes) return;

  // Recovered state must survive the next crash, and a truncated log tail must never reappear.
  history = StateHistory(state);
  simulate_power_loss("the first write");
  state.role = Role::primary;
  history.expect_state(state);
  store.promote();
  const std::string value = make_random_bytes(random.next(), random.one_in(4) ? 64_KiB : 600);
  state.values["after"] = {compute_checksum(value)};
  history.expect_state(state);
  store.set("after", value);
  store.sync();
  history.mark_synced();
  simulate_power_loss("the close");
}

}  // namespace ttlstore::test
