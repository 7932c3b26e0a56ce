// The main case: data that fits in memory, on one thread and on several.
#include "suites/comparison.hpp"
#include "suites/suites.hpp"

namespace ttlstore::bench {

void run_hot_suite(const Settings& settings) {
  // Checkpoints come in cycles of over a million sets, which the overwrites have to span.
  const Case hot_case{
      .name = "hot",
      .phases = {fill_phase.with_duration(1), overwrite_phase.with_duration(3),
                 mixed_phase.with_duration(0.7), get_phase.with_duration(0.5), get_many_phase,
                 miss_phase, zipf_get_phase.with_duration(0.5), zipf_get_2_phase.with_duration(0.5),
                 zipf_get_8_phase, overwrite_2_phase, overwrite_8_phase, mixed_2_phase,
                 mixed_8_phase},
      .reference_engines = {"tkrzw"}};
  Comparison comparison("hot", {hot_case}, settings);
  CaseResults& hot = *comparison.find("hot");
  for (const Phase& phase : core_phases) hot.require_speedup(phase, phase.set_ratio > 0 ? 6 : 2.5);
  for (const Phase& phase : core_phases)
    hot.require_speedup(phase, phase.set_ratio > 0 ? 1.25 : 2, "tkrzw");
  hot.require_scaling(get_many_phase, 2, "tkrzw", get_phase);
  hot.require_scaling(zipf_get_2_phase, 1.8, ttlstore_engine, zipf_get_phase);
  hot.add_target({key_overhead_metric,
                  hot.get_results().get_value(ttlstore_engine, key_overhead_metric), Bound::at_most,
                  39, 1});
  comparison.print();
}

}  // namespace ttlstore::bench
