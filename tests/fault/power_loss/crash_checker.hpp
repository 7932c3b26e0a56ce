#pragma once

#include <map>
#include <string>

#include "fault/power_loss/history.hpp"
#include "fault/power_loss/simulated_disk.hpp"

namespace ttlstore::test {

struct CrashStats {
  std::uint64_t power_loss_count = 0;
  std::uint64_t kill_count = 0;
  std::map<std::string, std::uint64_t> power_losses_by_activity{};
};

// Crashes copies of a disk, recovers them, and compares their contents with a StateHistory. At
// random, it also crashes the recovery and the writes that follow it.
class CrashChecker {
 public:
  // If a crash interrupts the store's creation, recovery creates it again with `role`.
  CrashChecker(Role role, CrashStats& stats) : role_(role), stats_(stats) {}

  // Deterministic for a given `seed`.
  void check_crashes(SimulatedDisk& disk, const StateHistory& history, const std::string& activity,
                     const std::string& step, std::uint64_t seed);

  // Returns the first failure, or an empty string. No crash is checked after a failure.
  [[nodiscard]] const std::string& get_failure() const { return failure_; }

 private:
  using Crash = SimulatedDisk::Crash;

  void simulate_crash(SimulatedDisk& disk, Crash kind, const StateHistory& history,
                      const std::string& description, std::uint64_t seed);
  void verify_recovery(SimulatedDisk& disk, Crash kind, StateHistory history, TestRandom& random);

  Role role_;
  CrashStats& stats_;
  std::vector<std::string> crash_stack_;  // The nested crashes that produced the current disk.
  std::string failure_;
};

}  // namespace ttlstore::test
