#pragma once

#include <array>
#include <chrono>

namespace ttlstore::bench {

// Which keys a phase reads or overwrites.
enum class KeyDistribution { uniform, zipf, absent };

enum class WriteMode {
  overwrite,
  fill,         // Writes each key once. Later phases need the keys, so it always runs.
  short_lived,  // New keys, which expire within the phase.
};

// Untimed setup before a phase.
enum class PhaseSetup { none, ten_overwrites, dropped_cache, mass_deadline };

inline constexpr std::chrono::milliseconds short_ttl{50};

struct Phase {
  const char* name;  // The command-line name, and the name of the rate metric.
  KeyDistribution keys = KeyDistribution::uniform;
  double set_ratio = 0;  // The rest are gets.
  WriteMode sets = WriteMode::overwrite;
  unsigned threads = 1;
  bool gets_many = false;
  bool times_each_call = false;
  PhaseSetup setup = PhaseSetup::none;
  double seconds = 0.3;  // The time limit. It applies to a fill only if EngineType::has_slow_fill.

  [[nodiscard]] constexpr bool is_fill() const { return sets == WriteMode::fill; }

  [[nodiscard]] constexpr bool has_expiry() const {
    return sets == WriteMode::short_lived || setup == PhaseSetup::mass_deadline;
  }

  [[nodiscard]] constexpr Phase with_duration(double limit) const {
    Phase copy = *this;
    copy.seconds = limit;
    return copy;
  }

  [[nodiscard]] constexpr Phase with_threads(unsigned count, const char* new_name) const {
    Phase copy = *this;
    copy.name = new_name;
    copy.threads = count;
    return copy;
  }
};

inline constexpr Phase fill_phase{.name = "fill", .set_ratio = 1, .sets = WriteMode::fill};
inline constexpr Phase overwrite_phase{.name = "overwrite", .set_ratio = 1};
inline constexpr Phase mixed_phase{
    .name = "mixed", .keys = KeyDistribution::zipf, .set_ratio = 0.5};
inline constexpr Phase get_phase{.name = "get"};
inline constexpr Phase zipf_get_phase{.name = "zipf-get", .keys = KeyDistribution::zipf};
inline constexpr Phase miss_phase{.name = "miss", .keys = KeyDistribution::absent};

inline constexpr Phase get_many_phase{.name = "get-many", .gets_many = true};
inline constexpr Phase zipf_get_2_phase = zipf_get_phase.with_threads(2, "zipf-get-2");
inline constexpr Phase zipf_get_8_phase = zipf_get_phase.with_threads(8, "zipf-get-8");
inline constexpr Phase overwrite_2_phase = overwrite_phase.with_threads(2, "overwrite-2");
inline constexpr Phase overwrite_8_phase = overwrite_phase.with_threads(8, "overwrite-8");
inline constexpr Phase mixed_2_phase = mixed_phase.with_threads(2, "mixed-2");
inline constexpr Phase mixed_8_phase = mixed_phase.with_threads(8, "mixed-8");
inline constexpr Phase uncached_get_phase{.name = "uncached-get",
                                          .setup = PhaseSetup::dropped_cache};
inline constexpr Phase steady_phase{
    .name = "steady-overwrite", .set_ratio = 1, .setup = PhaseSetup::ten_overwrites};
inline constexpr Phase churn_phase{
    .name = "churn", .set_ratio = 0.5, .sets = WriteMode::short_lived};
inline constexpr Phase read_mostly_phase{
    .name = "read-mostly", .keys = KeyDistribution::zipf, .set_ratio = 0.06};

inline constexpr Phase growth_phase{
    .name = "growth", .set_ratio = 0.5, .sets = WriteMode::fill, .times_each_call = true};
inline constexpr Phase checkpoints_phase{
    .name = "checkpoints", .set_ratio = 0.5, .times_each_call = true};
inline constexpr Phase mass_expiry_phase{.name = "mass-expiry",
                                         .set_ratio = 0.5,
                                         .times_each_call = true,
                                         .setup = PhaseSetup::mass_deadline};

inline constexpr std::array core_phases{fill_phase, overwrite_phase, mixed_phase,
                                        get_phase,  zipf_get_phase,  miss_phase};

inline constexpr std::array all_phases{
    fill_phase,        overwrite_phase,   mixed_phase,      get_phase,          zipf_get_phase,
    miss_phase,        get_many_phase,    zipf_get_2_phase, zipf_get_8_phase,   overwrite_2_phase,
    overwrite_8_phase, mixed_2_phase,     mixed_8_phase,    uncached_get_phase, steady_phase,
    churn_phase,       read_mostly_phase, growth_phase,     checkpoints_phase,  mass_expiry_phase};

}  // namespace ttlstore::bench
