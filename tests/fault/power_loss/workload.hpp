#pragma once

#include <optional>

#include "fault/power_loss/crash_checker.hpp"
#include "fault/power_loss/random_writes.hpp"

namespace ttlstore::test {

// Runs one store on a simulated disk from creation to close, and checks crashes at its I/O steps.
class Workload {
 public:
  // Checks one I/O step in `stride`, and the end of each activity. The operations do not depend on
  // `stride`, so a stride of 1 reproduces every crash of any other stride.
  Workload(std::uint64_t resync_replica, Sync mode, std::uint64_t stride, CrashStats& stats);

  // Returns the first failure, or an empty string.
  [[nodiscard]] std::string run();

 private:
  struct Activity {
    const char* name;
    void (Workload::*function)();
    bool syncs;  // Whether all earlier writes are durable when `function` returns.
  };

  [[nodiscard]] Activity choose_activity();
  void run_activity(const Activity& activity);
  void check_step(const std::string& step, std::uint64_t stride);
  [[nodiscard]] Store& get_store() { return replica_ ? replica_->store() : *primary_; }
  void open_as(Role role);
  void acknowledge_write();

  void open_store() { open_as(history_.get_latest().role); }
  void close_store();
  void append_writes();
  void append_many_writes();
  void expire_key() { writes_.expire_key(get_store(), *clock_); }
  void sync_store();
  void run_background_task();
  void checkpoint_store() { get_store().checkpoint(); }
  void compact_store() { get_store().compact(); }
  void change_limits();
  void load_entries();
  void corrupt_and_repair();

  void advance_source();
  void expect_source_states();
  void resync_replica();
  void apply_chunks();
  void follow_source();
  void promote_replica();

  const std::uint64_t seed_;
  const Sync mode_;
  const std::uint64_t stride_;
  TestRandom random_;
  StateHistory history_;
  RandomWrites writes_{random_, history_};
  CrashChecker checker_;
  SimulatedDisk disk_;
  std::shared_ptr<ManualClock> clock_ = std::make_shared<ManualClock>();
  const char* activity_ = "";
  std::uint64_t step_count_ = 0;

  // The source is on a disk that never fails. Its history starts at the replica's position.
  TempDirectory source_directory_;
  Store source_;
  StateHistory source_history_{{}};
  RandomWrites source_writes_{random_, source_history_};
  bool needs_full_resync_ = false;

  std::optional<Store> primary_;
  std::optional<Replica> replica_;
};

}  // namespace ttlstore::test
