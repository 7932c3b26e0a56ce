// Tail latency during background work.
#include "suites/comparison.hpp"
#include "suites/suites.hpp"

namespace ttlstore::bench {

void run_latency_suite(const Settings& settings) {
  const Case busy{.name = "latency",
                  .phases = {growth_phase.with_duration(1), checkpoints_phase.with_duration(1.5),
                             mass_expiry_phase, churn_phase.with_duration(0.7)}};
  Comparison comparison("latency", {busy}, settings);
  CaseResults& latency = *comparison.find("latency");
  for (const Phase& phase : {growth_phase, checkpoints_phase, mass_expiry_phase}) {
    for (const char* calls : timed_calls) {
      const std::string metric = get_latency_metric(phase, calls, p999);
      latency.add_target({metric + " / best baseline",
                          latency.get_ratio_to_best(metric, /*lower_is_better=*/true),
                          Bound::at_most, 0.5, 2});
    }
  }
  comparison.print();
}

}  // namespace ttlstore::bench
