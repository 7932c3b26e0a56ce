// The three sync modes, against baselines with equal durability.
#include "suites/comparison.hpp"
#include "suites/suites.hpp"

namespace ttlstore::bench {

void run_sync_suite(const Settings& settings) {
  constexpr std::uint32_t keys = 100'000;
  Comparison comparison(
      "sync",
      {{.name = "no", .keys = keys, .sync = Sync::no, .phases = {fill_phase, overwrite_phase}},
       {.name = "everysec",
        .keys = keys,
        .baselines_sync_each_second = true,
        .phases = {fill_phase, overwrite_phase.with_duration(1.1)}},
       {.name = "always",
        .keys = keys,
        .sync = Sync::always,
        .phases = {fill_phase, overwrite_phase.with_duration(0.5),
                   overwrite_8_phase.with_duration(0.5)}}},
      settings);
  if (CaseResults* always = comparison.find("always")) {
    always->require_scaling(overwrite_8_phase, 4, ttlstore_engine, overwrite_phase);
  }
  comparison.print();
}

}  // namespace ttlstore::bench
