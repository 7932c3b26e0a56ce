// The human-readable format of `ttlstore stats`, in ASCII and 80 columns.
#include <cmath>
#include <format>
#include <ostream>
#include <sstream>

#include "cli/stats_formats.hpp"
#include "common/escape.hpp"
#include "common/quantities.hpp"
#include "common/timestamps.hpp"

namespace ttlstore::tools::cli {
namespace {

constexpr double kMaxBarWidth = 30;

void write_row(std::ostream& out, const std::string& name, const std::string& value,
               const std::string& help) {
  std::println(out, "  {:18}{:>17}  {}", name, value, help);
}

std::string format_metric(const Metric& metric, const Stats& stats) {
  const std::optional<std::uint64_t> value = metric.get_value(stats);
  if (!value) return "unlimited";
  return metric.kind == Metric::Kind::bytes ? format_size(*value) : format_count(*value);
}

void write_metrics(std::ostream& out, const Stats& stats) {
  for (const Metric& metric : kMetrics) {
    if (metric.field == &Stats::data_bytes) out << "\nSpace\n";
    if (metric.field == &Stats::max_disk) {
      write_row(out, "compression_ratio", std::format("{:.2f}", stats.compression_ratio),
                kCompressionHelp);
      out << "\nLimits\n";
    }
    write_row(out, metric.name, format_metric(metric, stats), metric.help);
  }
  write_row(out, "eviction", std::string(to_string(stats.eviction)), kEvictionHelp);
}

void write_replication(std::ostream& out, const Stats& stats) {
  out << "\nReplication\n";
  write_row(out, "role", get_role_name(stats), kRoleHelp);
  if (stats.role != Role::replica) return;
  write_row(out, "lag_records", format_count(stats.lag_records), kLagRecordsHelp);
  write_row(out, "lag_seconds", std::format("{:.3f}", to_seconds(stats.lag)), kLagSecondsHelp);
  if (stats.last_contact) {
    const auto age =
        std::chrono::floor<std::chrono::seconds>(get_system_time() - *stats.last_contact);
    write_row(out, "last_contact", age.count() > 0 ? format_duration(age) + " ago" : "just now",
              format_timestamp(*stats.last_contact));
  } else {
    write_row(out, "last_contact", "never", "No contact with a source yet");
  }
}

void write_processes(std::ostream& out, const std::vector<ProcessInfo>& processes) {
  if (!processes.empty()) out << "\nProcesses\n";
  for (const ProcessInfo& process : processes)
    write_row(out, "pid", std::to_string(process.process_id), quote_key(process.host_name));
}

void write_clock(std::ostream& out, const Stats& stats) {
  out << "\nClock\n";
  write_row(out, "purge_after", format_duration(stats.purge_after), kPurgeAfterHelp);
  for (const ClockFlag& flag : kClockFlags) {
    write_row(out, flag.name, stats.*flag.field ? "yes" : "no", flag.help);
  }
}

void write_bar(std::ostream& out, const std::string& name, std::uint64_t keys,
               std::uint64_t total_keys) {
  const double fraction = static_cast<double>(keys) / static_cast<double>(total_keys);
  std::string bar = std::format("{:5.1f}%", 100 * fraction);
  if (keys > 0) bar += ' ' + std::string(std::lround(std::ceil(fraction * kMaxBarWidth)), '#');
  write_row(out, name, format_count(keys), bar);
}

// Omits leading and trailing empty buckets.
void write_bars(std::ostream& out, const Histogram& histogram, std::uint64_t total_keys,
                std::string (*format_bound)(std::uint64_t)) {
  const std::uint64_t total = histogram.count_keys();
  std::uint64_t cumulative_count = 0;
  for (auto bucket = histogram.buckets.begin(); cumulative_count < total; ++bucket) {
    cumulative_count += bucket->key_count;
    if (cumulative_count == 0) continue;
    const std::string name = bucket->upper_bound
                                 ? "up to " + format_bound(*bucket->upper_bound)
                                 : "over " + format_bound(*std::prev(bucket)->upper_bound);
    write_bar(out, name, bucket->key_count, total_keys);
  }
}

void write_histograms(std::ostream& out, const KeyspaceProfile& profile) {
  const std::uint64_t total_keys = profile.value_sizes.count_keys();
  if (total_keys == 0) return;
  const std::string sample_note =
      profile.is_sampled ? ", estimated from a sample of " + format_keys(profile.inspected_keys)
                         : "";

  out << "\nValue sizes" << sample_note << '\n';
  write_bars(out, profile.value_sizes, total_keys, format_size);
  out << "\nTime left" << sample_note << '\n';
  write_bars(out, profile.ttls, total_keys,
             [](std::uint64_t bound) { return format_duration(std::chrono::milliseconds(bound)); });
  write_bar(out, "no deadline", profile.keys_without_deadline, total_keys);
}

// The key is the last column, so that its length does not affect the alignment.
void write_big_keys(std::ostream& out, const std::vector<BigKey>& big_keys) {
  if (big_keys.empty()) return;
  out << "\nLargest keys, by key size plus value size\n";
  for (const BigKey& big_key : big_keys) {
    std::println(out, "{:>12}  {}", format_size(big_key.key.size() + big_key.value_size),
                 quote_key(big_key.key));
  }
}

}  // namespace

std::string format_table(const StatsReport& report) {
  std::ostringstream out;
  out << "Keys in " << quote_key(report.directory) << '\n';
  write_metrics(out, report.stats);
  write_processes(out, report.processes);
  write_replication(out, report.stats);
  write_clock(out, report.stats);
  write_histograms(out, report.profile);
  if (report.profile.big_keys) write_big_keys(out, *report.profile.big_keys);
  return out.str();
}

}  // namespace ttlstore::tools::cli
