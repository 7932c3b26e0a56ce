// Hit ratio against cache size, as a table and a plot.
#include "harness/plot.hpp"
#include "harness/report.hpp"
#include "suites/replay.hpp"
#include "suites/suites.hpp"
#include "suites/trace_study.hpp"

namespace ttlstore::bench {
namespace {

Table make_curve_table(const TraceStudy& study) {
  Table table{Row{hit_ratio_metric}};
  for (const Policy& policy : study.get_policies()) table.front().emplace_back(policy.name);
  for (const TraceStudy::Case& bench_case : study.get_cases()) {
    Row& row = table.emplace_back(Row{bench_case.get_name()});
    for (const Policy& policy : study.get_policies()) {
      row.push_back(format_summary(study.get_summary(bench_case, policy, hit_ratio_metric), 2));
    }
  }
  return table;
}

Plot make_curve_plot(const TraceStudy& study) {
  Plot plot{.caption = "Hit ratio against max_keys (on a logarithmic scale)"};
  for (const Policy& policy : study.get_policies()) {
    plot.line_names.emplace_back(to_string(policy.eviction));
  }
  const Trace* plotted = nullptr;
  for (const TraceStudy::Case& bench_case : study.get_cases()) {
    if (bench_case.trace != plotted) {
      plotted = bench_case.trace;
      plot.panels.push_back(
          {plotted->name + ", " + format_number(plotted->distinct_keys) + " keys"});
    }
    Plot::Sample& sample = plot.panels.back().samples.emplace_back();
    sample.x = bench_case.entries;
    for (const Policy& policy : study.get_policies()) {
      sample.percents.push_back(study.get_hit_ratio(bench_case, policy).value());
    }
  }
  return plot;
}

}  // namespace

void run_curves_suite(const Settings& settings) {
  // Web pages; then traces that favor frequency, that favor recency, and that scan and loop.
  const std::optional<TraceStudy> study =
      TraceStudy::run({.traces = {"web07", "scarab-recs", "orm-busy", "multi3"},
                       .policies = {lru_policy, lfu_policy, adaptive_policy},
                       .percents = {1, 2, 5, 10, 20}},
                      settings);
  if (!study) return;

  print_paragraph("Each row is a trace at a `max_keys`.");
  print_table(make_curve_table(*study));
  if (settings.plot.empty()) return print_paragraph("`--plot FILE` draws these as an SVG.");
  write_svg(make_curve_plot(*study), settings.plot);
  print_paragraph("The plot is in `" + settings.plot.string() + "`.");
}

}  // namespace ttlstore::bench
