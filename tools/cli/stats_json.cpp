#include "cli/stats_formats.hpp"
#include "common/json.hpp"

namespace ttlstore::tools::cli {
namespace {

std::vector<JsonObject> buckets_to_json(const Histogram& histogram, std::string_view bound_name) {
  std::vector<JsonObject> buckets;
  buckets.reserve(histogram.buckets.size());
  for (const auto& [upper_bound, keys] : histogram.buckets) {
    buckets.emplace_back().add_number(bound_name, upper_bound).add_number("keys", keys);
  }
  return buckets;
}

std::vector<JsonObject> big_keys_to_json(const std::vector<BigKey>& big_keys) {
  std::vector<JsonObject> entries;
  entries.reserve(big_keys.size());
  for (const auto& [key, value_size, deadline] : big_keys) {
    entries.emplace_back()
        .add_bytes("key", key)
        .add_number("value_bytes", value_size)
        .add_deadline(deadline);
  }
  return entries;
}

std::vector<JsonObject> processes_to_json(const std::vector<ProcessInfo>& processes) {
  std::vector<JsonObject> entries;
  entries.reserve(processes.size());
  for (const auto& [process_id, host_name] : processes) {
    entries.emplace_back()
        .add_number("pid", static_cast<std::uint64_t>(process_id))
        .add_bytes("host", host_name);
  }
  return entries;
}

std::optional<std::uint64_t> to_unix_milliseconds(std::optional<TimePoint> time) {
  if (!time) return std::nullopt;
  return time->time_since_epoch().count();
}

}  // namespace

std::string format_json(const StatsReport& report) {
  const auto& [directory, stats, profile, processes] = report;
  JsonObject json;
  for (const Metric& metric : kMetrics) json.add_number(metric.name, metric.get_value(stats));
  json.add_bytes("eviction", to_string(stats.eviction))
      .add_double("compression_ratio", stats.compression_ratio)
      .add_bytes("role", get_role_name(stats))
      .add_number("lag_records", stats.lag_records)
      .add_double("lag_seconds", to_seconds(stats.lag))
      .add_number("last_contact_ms", to_unix_milliseconds(stats.last_contact));
  for (const ClockFlag& flag : kClockFlags) json.add_boolean(flag.name, stats.*flag.field);
  json.add_number("used_memory", stats.used_memory)
      .add_double("purge_after_seconds", to_seconds(stats.purge_after))
      .add_array("processes", processes_to_json(processes))
      .add_boolean("sampled", profile.is_sampled)
      .add_number("inspected_keys", profile.inspected_keys)
      .add_array("value_sizes", buckets_to_json(profile.value_sizes, "max_bytes"))
      .add_array("time_left", buckets_to_json(profile.ttls, "max_ms"));
  if (profile.big_keys) json.add_array("bigkeys", big_keys_to_json(*profile.big_keys));
  return json.to_string() + '\n';
}

}  // namespace ttlstore::tools::cli
