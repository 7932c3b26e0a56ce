#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "harness/results.hpp"
#include "settings.hpp"
#include "workloads/policies.hpp"
#include "workloads/trace.hpp"

namespace ttlstore::bench {

// Several traces, each replayed at several sizes under several policies.
class TraceStudy {
 public:
  struct Plan {
    std::vector<std::string> traces;      // The command line overrides these,
    std::vector<Policy> policies;         // and selects among these.
    std::vector<std::uint32_t> percents;  // Of a trace's distinct keys, in ascending order.
  };

  // One trace at one size.
  struct Case {
    const Trace* trace;
    std::uint32_t entries;

    [[nodiscard]] std::string get_name() const;
  };

  // Runs the replays, or prints why they are skipped and returns std::nullopt.
  [[nodiscard]] static std::optional<TraceStudy> run(const Plan& plan, const Settings& settings);

  TraceStudy(TraceStudy&&) = default;  // A copy's cases would point at the original's traces.

  [[nodiscard]] const std::vector<Policy>& get_policies() const { return policies_; }
  [[nodiscard]] const std::vector<Case>& get_cases() const { return cases_; }

  // Summarizes a metric of replay_trace(). Returns std::nullopt if `policy` did not run.
  [[nodiscard]] std::optional<SampleSummary> get_summary(const Case& bench_case,
                                                         const Policy& policy,
                                                         const char* metric) const;

  // The median, in percent.
  [[nodiscard]] std::optional<double> get_hit_ratio(const Case& bench_case,
                                                    const Policy& policy) const;

 private:
  TraceStudy() = default;

  std::vector<Trace> traces_;
  std::vector<Policy> policies_;
  std::vector<Case> cases_;
  Results results_{{}};
};

}  // namespace ttlstore::bench
