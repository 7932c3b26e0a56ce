// The output formats of `ttlstore stats`. Each is safe for a terminal and ends with a newline.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include <ttlstore/stats.hpp>

#include "cli/keyspace_profile.hpp"

namespace ttlstore::tools::cli {

struct StatsReport {
  std::string directory;
  Stats stats;
  KeyspaceProfile profile;
  std::vector<ProcessInfo> processes;
};

[[nodiscard]] std::string format_table(const StatsReport& report);
[[nodiscard]] std::string format_json(const StatsReport& report);
[[nodiscard]] std::string format_prometheus(const StatsReport& report);

struct Metric {
  enum class Kind { gauge, bytes, counter };

  const char* name;
  std::uint64_t Stats::* field;
  Kind kind;
  const char* help;

  // Returns std::nullopt for an unlimited quota.
  [[nodiscard]] std::optional<std::uint64_t> get_value(const Stats& stats) const {
    return stats.*field == unlimited ? std::nullopt : std::optional(stats.*field);
  }
};

// Omits per-handle figures, which would describe only this process.
inline constexpr auto kMetrics = [] {
  using enum Metric::Kind;
  return std::to_array<Metric>({
      {"keys", &Stats::keys, gauge, "Keys stored, overdue ones included"},
      {"expires", &Stats::expires, gauge, "Keys that have a deadline"},
      {"overdue_keys", &Stats::overdue_keys, gauge, "Keys expired and not yet removed"},
      {"expired_keys", &Stats::expired_keys, counter, "Keys ever removed by expiry"},
      {"evicted_keys", &Stats::evicted_keys, counter, "Keys ever removed by eviction"},
      {"sequence", &Stats::sequence, counter, "Changes ever made"},
      {"keyspace_hits", &Stats::keyspace_hits, counter, "Hits since the writers opened it"},
      {"keyspace_misses", &Stats::keyspace_misses, counter, "Misses since then"},
      {"data_bytes", &Stats::data_bytes, bytes, "Keys and values, uncompressed"},
      {"used_disk", &Stats::used_disk, bytes, "Size of the directory"},
      {"log_bytes", &Stats::log_bytes, bytes, "Size of the log"},
      {"retained_log_bytes", &Stats::retained_log_bytes, bytes, "Log retained only for feeds"},
      {"cold_bytes", &Stats::cold_bytes, bytes, "Size of the cold tier"},
      {"max_disk", &Stats::max_disk, bytes, "Quota on the directory's size"},
      {"max_keys", &Stats::max_keys, gauge, "Quota on the key count"},
      {"log_retention", &Stats::log_retention, bytes, "Limit on the log retained for feeds"},
  });
}();

inline constexpr const char* kEvictionHelp = "The eviction policy";
inline constexpr const char* kCompressionHelp = "Cold values, uncompressed over stored";
inline constexpr const char* kProcessesHelp = "Writable handles that are open";
inline constexpr const char* kRoleHelp = "Only a primary accepts writes";
inline constexpr const char* kLagRecordsHelp = "Source's changes not yet applied";
inline constexpr const char* kLagSecondsHelp = "Time lagging or disconnected";
inline constexpr const char* kPurgeAfterHelp = "Limit on how long removed data stays";

struct ClockFlag {
  const char* name;
  bool Stats::* field;
  const char* help;
};

inline constexpr std::array kClockFlags{
    ClockFlag{"time_in_doubt", &Stats::time_in_doubt, "Removal is paused after a clock jump"},
    ClockFlag{"clock_unset", &Stats::clock_unset, "The clock reads before 2020"},
};

[[nodiscard]] inline const char* get_role_name(const Stats& stats) {
  return stats.role == Role::replica ? "replica" : "primary";
}

[[nodiscard]] inline double to_seconds(std::chrono::duration<double> time) { return time.count(); }

}  // namespace ttlstore::tools::cli
