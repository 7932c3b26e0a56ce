// Several times more data than memory.
#include <algorithm>
#include <tuple>

#include "harness/units.hpp"
#include "suites/comparison.hpp"
#include "suites/suites.hpp"

namespace ttlstore::bench {

void run_large_suite(const Settings& settings) {
  // The other TTL baselines take too long to fill. Bare LMDB does less than the indexed one.
  const Case mostly_cold{.name = "large",
                         .keys = 10'000'000,
                         .phases = {fill_phase.with_duration(4), overwrite_phase.with_duration(3),
                                    mixed_phase.with_duration(1), get_phase.with_duration(1),
                                    zipf_get_phase.with_duration(1), miss_phase, get_many_phase,
                                    uncached_get_phase.with_duration(0.5)},
                         .baselines = {"rocksdb", "lmdb-bare"}};
  Comparison comparison("large", {mostly_cold}, settings);
  CaseResults& large = *comparison.find("large");
  for (const auto& [phase, over_rocksdb, over_lmdb] :
       {std::tuple(fill_phase, 4, 1.5), {overwrite_phase, 4, 1.25}, {get_phase, 5, 1.25}}) {
    large.require_speedup(phase, over_rocksdb, "rocksdb");
    large.require_speedup(phase, over_lmdb, "lmdb-bare");
  }
  const auto worst = [&](const char* metric) {
    return large.get_results().get_value(ttlstore_engine, metric, &SampleSummary::max);
  };
  large.add_target({amplification_metric, worst(amplification_metric), Bound::at_most, 5, 2});
  large.add_target({peak_memory_metric, worst(peak_memory_metric), Bound::at_most,
                    to_mib(memory_budget + 4_MiB), 1});
  large.add_target({"Disk after fill or at end, MB",
                    std::max(worst(disk_after_fill_metric), worst(disk_at_end_metric)),
                    Bound::at_most, to_mb(RecordGenerator::get_data_bytes(large.get_case().keys)),
                    1});
  large.add_target({disk_at_end_metric + std::string(" / rocksdb"),
                    large.get_results().get_ratio(ttlstore_engine, "rocksdb", disk_at_end_metric),
                    Bound::at_most, 1, 2});
  comparison.print();
}

}  // namespace ttlstore::bench
