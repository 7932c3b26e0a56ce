#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <vector>

#include "engines/engine.hpp"
#include "harness/latency_histogram.hpp"
#include "harness/shared_array.hpp"
#include "harness/units.hpp"
#include "workloads/data_profile.hpp"
#include "workloads/phases.hpp"
#include "workloads/random.hpp"

namespace ttlstore::bench {

struct Operation {
  std::uint32_t key;
  std::uint32_t version;  // To write, or to expect. Zero expects a miss.
  bool is_set;
};

struct PhaseResult {
  std::size_t operations = 0;
  LatencyHistogram sets{};  // Both are empty unless the phase times each call.
  LatencyHistogram gets{};
};

// Runs phases on an engine and tracks the expected value of each key. A read of any other value
// throws.
class Workload {
 public:
  // Leaves 32-bit indexes for as many absent keys, and for short-lived keys.
  static constexpr std::uint32_t max_keys = 1'000'000'000;

  Workload(const DataProfile& profile, std::uint32_t keys, std::uint64_t seed);

  // Call these three in order for each phase. Time only run(), which executes the plan.
  void plan_phase(const Phase& phase, Engine& engine);
  PhaseResult run(Seconds time_limit);
  void cancel_pending();

  // These three use bulk writes. complete_fill() returns whether any key was missing.
  bool complete_fill(Engine& engine);
  void overwrite_all(Engine& engine);
  void add_keys_due_at(Engine& engine, std::uint32_t count, TimePoint deadline);

  void verify_sample(Engine& engine);

 private:
  [[nodiscard]] std::size_t get_operations_per_thread() const;
  Operation next_operation(std::size_t position, unsigned thread);
  std::uint32_t choose_key(unsigned thread);
  void set_in_key_order(Engine& engine, std::uint32_t first_key);
  void set_next_version(Engine& engine, std::uint32_t key);

  DataProfile profile_;
  std::uint32_t keys_;
  ValueCorpus text_;
  ProfileGenerator records_;
  Random random_;
  Zipf zipf_;
  SharedArray<std::uint32_t> versions_;
  std::uint32_t filled_ = 0;
  std::uint32_t next_short_lived_;

  Phase phase_ = fill_phase;
  SharedArray<Operation> plan_;
  std::vector<Engine*> handles_;                     // For each thread.
  std::vector<std::span<const Operation>> pending_;  // Each thread's remaining operations.
};

}  // namespace ttlstore::bench
