// Other key sizes and values, other operation mixes, and a store in steady state.
#include "suites/comparison.hpp"
#include "suites/suites.hpp"

namespace ttlstore::bench {

void run_shapes_suite(const Settings& settings) {
  constexpr std::uint32_t keys = 100'000;
  const std::vector<Phase> basics{fill_phase, overwrite_phase, get_phase};
  // Twitter's cluster 52, from Yang, Yue and Rashmi, OSDI 2020.
  constexpr DataProfile cluster_52{.key_size = 20,
                                   .value_size = 273,
                                   .ttls = TtlDistribution::cluster_52,
                                   .zipf_exponent = 1.21};
  const auto make_value_case = [&](const char* name, std::size_t size, bool is_compressible) {
    return Case{.name = name,
                .keys = static_cast<std::uint32_t>(std::min<std::size_t>(keys, 128_MiB / size)),
                .profile = {.value_size = size, .is_compressible = is_compressible},
                .phases = basics};
  };
  Comparison("shapes",
             {{.name = "tiny", .keys = 1'000, .phases = basics},
              {.name = "long-keys", .keys = keys, .profile = {.key_size = 200}, .phases = basics},
              {.name = "twitter",
               .keys = keys,
               .profile = cluster_52,
               .phases = {fill_phase, read_mostly_phase}},
              {.name = "steady",
               .keys = keys / 2,
               .phases = {fill_phase, steady_phase.with_duration(0.5), get_phase}},
              make_value_case("16B-random", 16, false),
              make_value_case("100B-random", 100, false),
              make_value_case("4KiB-json", 4_KiB, true),
              make_value_case("100KiB-json", 100_KiB, true),
              make_value_case("4MiB-json", 4_MiB, true)},
             settings)
      .print();
}

}  // namespace ttlstore::bench
