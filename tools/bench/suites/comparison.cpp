#include "suites/comparison.hpp"

#include <algorithm>
#include <functional>
#include <iostream>

#include "harness/plot.hpp"
#include "harness/trials.hpp"
#include "suites/suites.hpp"

namespace ttlstore::bench {
namespace {

constexpr std::uint32_t min_case_keys = 8;  // One for each thread.

Case apply_settings(Case bench_case, const Settings& settings) {
  // Cases with long values have few keys, and --keys must not make those fill the disk.
  const bool has_long_values = bench_case.profile.value_size >= 1_KiB;
  const std::uint32_t requested = settings.get_keys_or(bench_case.keys);
  bench_case.keys = std::max(
      min_case_keys, has_long_values ? std::min(requested, 2 * bench_case.keys) : requested);
  std::erase_if(bench_case.phases, [&](const Phase& phase) {
    return !phase.is_fill() && !is_selected(phase.name, settings.phases);
  });
  for (Phase& phase : bench_case.phases)
    phase.seconds = settings.phase_seconds.value_or(phase.seconds);
  return bench_case;
}

Results run_engines(const Case& bench_case, const Settings& settings) {
  Case core_case = bench_case;
  std::erase_if(core_case.phases, [](const Phase& phase) {
    return !phase.is_fill() && std::ranges::none_of(core_phases, [&](const Phase& other) {
      return std::string_view(other.name) == phase.name;
    });
  });
  std::vector<Trial> trials;
  for (const EngineType& kind : get_engine_types()) {
    const bool is_compared =
        kind.name == ttlstore_engine || std::ranges::contains(bench_case.baselines, kind.name);
    const bool runs =
        settings.engines.empty()
            ? is_compared || std::ranges::contains(bench_case.reference_engines, kind.name)
            : std::ranges::contains(settings.engines, kind.name);
    if (!runs) continue;
    trials.push_back(
        {kind.name, std::bind_front(measure_case, is_compared ? bench_case : core_case, kind)});
  }
  std::cerr << "case " << bench_case.name << '\n';
  return run_trials(trials, settings);
}

std::string format_case(const Case& bench_case) {
  return '`' + bench_case.name + "` has " + format_number(bench_case.keys) + " keys (" +
         format_number(to_mb(bench_case.profile.get_data_bytes(bench_case.keys)), 1) + " MB). ";
}

}  // namespace

CaseResults::CaseResults(Case base_case, const Settings& settings)
    : case_(apply_settings(std::move(base_case), settings)),
      results_(run_engines(case_, settings)) {}

std::optional<double> CaseResults::get_ratio_to_best(const std::string& metric,
                                                     bool lower_is_better) const {
  std::vector<double> ratios;
  for (const std::string& baseline : case_.baselines) {
    const std::optional<double> ratio = results_.get_ratio(ttlstore_engine, baseline, metric);
    if (!ratio) return std::nullopt;
    ratios.push_back(*ratio);
  }
  return lower_is_better ? std::ranges::max(ratios) : std::ranges::min(ratios);
}

void CaseResults::add_target(Target target) { targets_.push_back(std::move(target)); }

void CaseResults::require_speedup(const Phase& phase, double multiple) {
  phases_with_targets_.emplace(phase.name);
  add_target({phase.name + std::string(" / best baseline"), get_ratio_to_best(phase.name),
              Bound::at_least, multiple, 2});
}

void CaseResults::require_speedup(const Phase& phase, double multiple,
                                  const std::string& baseline) {
  phases_with_targets_.emplace(phase.name);
  add_target({phase.name + (" / " + baseline),
              results_.get_ratio(ttlstore_engine, baseline, phase.name), Bound::at_least, multiple,
              2});
}

void CaseResults::require_scaling(const Phase& phase, double multiple, const std::string& engine,
                                  const Phase& base) {
  const std::optional<double> rate = results_.get_value(ttlstore_engine, phase.name);
  const std::optional<double> base_rate = results_.get_value(engine, base.name);
  add_target({phase.name + (" / " + engine) + "'s " + base.name,
              rate && base_rate ? std::optional(*rate / *base_rate) : std::nullopt, Bound::at_least,
              multiple, 2});
}

void CaseResults::require_parity() {
  std::optional<double> min_speedup;
  std::string phase_label;
  for (const Phase& phase : case_.phases) {
    const std::optional<double> speedup = get_ratio_to_best(phase.name);
    if (phases_with_targets_.contains(phase.name) || !speedup ||
        (min_speedup && min_speedup < speedup))
      continue;
    min_speedup = speedup;
    phase_label = std::string(" (") + phase.name + ')';
  }
  add_target(
      {"slowest phase" + phase_label + " / best baseline", min_speedup, Bound::at_least, 1, 2});
}

Comparison::Comparison(std::string name, const std::vector<Case>& cases, const Settings& settings)
    : name_(std::move(name)), settings_(settings) {
  for (const Case& bench_case : cases) {
    if (cases.size() == 1 || is_selected(bench_case.name, settings.cases))
      cases_.emplace_back(bench_case, settings);
  }
  if (!cases_.empty()) return;
  std::string names;
  for (const Case& bench_case : cases) names += " `" + bench_case.name + '`';
  print_paragraph("Skipped: `--cases` names none of" + names + '.');
}

CaseResults* Comparison::find(const std::string& name) {
  const auto found =
      std::ranges::find(cases_, name, [](auto& entry) { return entry.get_case().name; });
  return found == cases_.end() ? nullptr : &*found;
}

// `list_metrics` yields a phase's labels and metrics. Metrics that no engine reported are omitted.
template <class ListMetrics>
std::vector<Comparison::ResultRow> Comparison::collect_rows(ListMetrics list_metrics) const {
  std::vector<ResultRow> all;
  for (const CaseResults& entry : cases_) {
    const std::string prefix = entry.get_case().name == name_ ? "" : entry.get_case().name + ": ";
    for (const Phase& phase : entry.get_case().phases) {
      list_metrics(phase, [&](const std::string& label, const std::string& metric) {
        const auto has_metric = [&](const auto& engine) {
          return entry.get_results().get_value(engine, metric).has_value();
        };
        if (std::ranges::any_of(entry.get_results().get_trials(), has_metric)) {
          all.push_back({&entry, prefix + label, metric});
        }
      });
    }
  }
  return all;
}

// All cases of a suite run the same engines.
std::vector<std::string> Comparison::get_engines() const {
  return cases_.front().get_results().get_trials();
}

Table Comparison::make_ratio_table(const std::string& unit, const std::vector<ResultRow>& lines,
                                   Ratio ratio) const {
  Table table{Row{unit}};
  for (const std::string& engine : get_engines()) table.front().push_back(engine);
  if (ratio != Ratio::none) table.front().emplace_back("ttlstore / best baseline");
  for (const auto& [case_results, label, metric] : lines) {
    Row& row = table.emplace_back(Row{label});
    for (const std::string& engine : get_engines()) {
      row.push_back(format_summary(case_results->get_results().get_summary(engine, metric)));
    }
    if (ratio == Ratio::none) continue;
    row.push_back(
        format_number(case_results->get_ratio_to_best(metric, ratio == Ratio::lower_is_better), 2));
  }
  return table;
}

void Comparison::write_plot(const std::string& caption, const std::vector<ResultRow>& lines) const {
  if (settings_.page.empty() || lines.empty()) return;
  DotPlot dots{.caption = caption, .mark_names = get_engines()};
  for (const auto& [case_results, label, metric] : lines) {
    DotPlot::ResultRow& line = dots.lines.emplace_back(DotPlot::ResultRow{label});
    for (const std::string& engine : get_engines())
      line.values.push_back(case_results->get_results().get_value(engine, metric));
  }
  const std::string file = "plots/" + name_ + ".svg";
  const std::filesystem::path path = settings_.page.parent_path() / file;
  create_directories(path.parent_path());
  write_svg(dots, path);
  print_paragraph("![" + caption + "](" + file + ')');
}

void Comparison::print() {
  if (cases_.empty()) return;
  if (get_engines().empty())
    return print_paragraph("Skipped: `--engines` names no engine of this suite.");
  std::string sizes;
  std::vector<Target> targets;
  for (CaseResults& entry : cases_) {
    sizes += format_case(entry.get_case());
    entry.require_parity();
    for (Target target : entry.get_targets()) {
      target.name = entry.get_case().name + ": " + target.name;
      targets.push_back(std::move(target));
    }
  }
  print_paragraph(sizes + "Memory is " + format_number(to_mib(memory_budget)) + " MiB.");

  const auto rates =
      collect_rows([](const Phase& phase, auto add) { add(phase.name, phase.name); });
  const auto cpu =
      collect_rows([](const Phase& phase, auto add) { add(phase.name, get_cpu_metric(phase)); });
  const auto waits =
      collect_rows([](const Phase& phase, auto add) { add(phase.name, get_wait_metric(phase)); });
  const auto latencies = collect_rows([](const Phase& phase, auto add) {
    for (const char* calls : timed_calls) {
      for (const Quantile& quantile : reported_quantiles) {
        add(get_latency_metric(phase, calls, quantile), get_latency_metric(phase, calls, quantile));
      }
    }
  });
  const auto resources = collect_rows([](const Phase& phase, auto add) {
    if (!phase.is_fill()) return;
    for (const char* metric : {disk_after_fill_metric, disk_at_end_metric, amplification_metric,
                               peak_memory_metric, key_overhead_metric}) {
      add(metric, metric);
    }
  });

  if (latencies.empty()) {
    write_plot("Thousand operations a second (on a logarithmic scale): further right is better",
               rates);
  } else {
    write_plot("Microseconds (on a logarithmic scale): further left is better", latencies);
    print_table(make_ratio_table("Latency, microseconds", latencies, Ratio::lower_is_better));
  }
  print_table(make_ratio_table("Thousand operations/s", rates, Ratio::higher_is_better));
  const auto print_cost = cases_.size() == 1 && latencies.empty() ? print_table : print_details;
  print_cost(make_ratio_table("CPU, microseconds/operation", cpu, Ratio::lower_is_better));
  print_details(make_ratio_table("Wait for deferred work, % of time", waits, Ratio::none));
  print_cost(make_ratio_table("Resources", resources, Ratio::none));
  print_targets(targets, !settings_.keys);
}

}  // namespace ttlstore::bench
