// Prometheus's text exposition format, version 0.0.4.
#include <iomanip>
#include <sstream>

#include "cli/stats_formats.hpp"
#include "common/escape.hpp"

namespace ttlstore::tools::cli {
namespace {

// The format allows only UTF-8, and can escape no control character but the newline, so the label
// value is the result of quote_key().
std::string format_label(std::string_view name, std::string_view bytes) {
  std::ostringstream text;
  text << name << '=' << std::quoted(quote_key(bytes));
  return text.str();
}

std::string get_family_name(const Metric& metric) {
  std::string name = metric.name;
  if (metric.kind == Metric::Kind::counter) return name + "_total";
  if (metric.kind == Metric::Kind::bytes && !name.ends_with("_bytes")) return name + "_bytes";
  return name;
}

// Every sample has the label `dir`, so that several stores can be collected together.
class Exposition {
 public:
  explicit Exposition(std::string_view directory)
      : directory_label_(format_label("dir", directory)) {
    text_.precision(15);
  }

  void add_metric(const Metric& metric, std::optional<std::uint64_t> value) {
    begin_family(get_family_name(metric),
                 metric.kind == Metric::Kind::counter ? "counter" : "gauge", metric.help);
    add_sample("", value ? std::to_string(*value) : "+Inf");
  }

  template <class Number>
  void add_gauge(const std::string& name, const char* help, Number value,
                 const std::string& extra_label = "") {
    begin_family(name, "gauge", help);
    add_sample("", value, extra_label);
  }

  // Dividing a value of `histogram` by `unit` gives the unit in `name`.
  void add_histogram(const std::string& name, const char* help, const Histogram& histogram,
                     std::uint64_t unit) {
    begin_family(name, "histogram", help);
    std::uint64_t cumulative_count = 0;
    for (const auto& [upper_bound, keys] : histogram.buckets) {
      cumulative_count += keys;
      add_sample("_bucket", cumulative_count,
                 format_label("le", upper_bound ? std::to_string(*upper_bound / unit) : "+Inf"));
    }
    add_sample("_sum", histogram.sum / static_cast<double>(unit));
    add_sample("_count", cumulative_count);
  }

  [[nodiscard]] std::string to_string() const { return text_.str(); }

 private:
  void begin_family(const std::string& name, const char* type, const char* help) {
    family_ = "ttlstore_" + name;
    text_ << "# HELP " << family_ << ' ' << help << ".\n# TYPE " << family_ << ' ' << type << '\n';
  }

  template <class Value>
  void add_sample(const char* suffix, const Value& value, const std::string& extra_label = "") {
    text_ << family_ << suffix << '{' << directory_label_ << (extra_label.empty() ? "" : ",")
          << extra_label << "} " << value << '\n';
  }

  std::string directory_label_;
  std::string family_;
  std::ostringstream text_;
};

void add_replication(Exposition& page, const Stats& stats) {
  page.add_gauge("role_info", kRoleHelp, 1, format_label("role", get_role_name(stats)));
  page.add_gauge("lag_records", kLagRecordsHelp, stats.lag_records);
  page.add_gauge("lag_seconds", kLagSecondsHelp, to_seconds(stats.lag));
  if (!stats.last_contact) return;
  page.add_gauge("last_contact_timestamp_seconds", "Time of the last contact with the source",
                 to_seconds(stats.last_contact->time_since_epoch()));
}

}  // namespace

std::string format_prometheus(const StatsReport& report) {
  const auto& [directory, stats, profile, processes] = report;
  Exposition page(directory);
  for (const Metric& metric : kMetrics) page.add_metric(metric, metric.get_value(stats));
  page.add_gauge("eviction_info", kEvictionHelp, 1,
                 format_label("policy", to_string(stats.eviction)));
  page.add_gauge("compression_ratio", kCompressionHelp, stats.compression_ratio);
  page.add_gauge("processes", kProcessesHelp, processes.size());
  add_replication(page, stats);
  page.add_gauge("purge_after_seconds", kPurgeAfterHelp, to_seconds(stats.purge_after));
  for (const ClockFlag& flag : kClockFlags) page.add_gauge(flag.name, flag.help, stats.*flag.field);
  page.add_gauge("sampled", "1 if the histograms are estimated from a sample", profile.is_sampled);
  page.add_histogram("value_size_bytes", "Live keys by the size of their values",
                     profile.value_sizes, 1);
  page.add_histogram("time_left_seconds", "Live keys that have a deadline, by remaining TTL",
                     profile.ttls, 1000);
  return page.to_string();
}

}  // namespace ttlstore::tools::cli
