// Hit ratios on recorded traces, against exact LRU and Redis's policies.
#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "harness/report.hpp"
#include "suites/redis_reference.hpp"
#include "suites/replay.hpp"
#include "suites/suites.hpp"
#include "suites/trace_study.hpp"
#include "workloads/exact_lru.hpp"

namespace ttlstore::bench {
namespace {

using Number = std::optional<double>;

// One number per case. A result that depends on a missing number is also missing.
using Series = std::vector<Number>;

template <class GetNumber>
Series map_cases(const TraceStudy& study, GetNumber get_number) {
  Series series;
  for (const TraceStudy::Case& bench_case : study.get_cases())
    series.push_back(get_number(bench_case));
  return series;
}

template <class Combine>
Series combine_pairwise(const Series& left, const Series& right, Combine combine) {
  Series series(left.size());
  for (std::size_t row = 0; row < series.size(); ++row) {
    if (left[row] && right[row]) series[row] = combine(*left[row], *right[row]);
  }
  return series;
}

bool is_complete(const Series& series) { return std::ranges::count(series, Number()) == 0; }

Number compute_mean(const Series& series) {
  if (!is_complete(series)) return std::nullopt;
  const auto add = [](double sum, Number number) { return sum + *number; };
  return std::accumulate(series.begin(), series.end(), 0.0, add) /
         static_cast<double>(series.size());
}

Number get_mean_difference(const Series& measured, const Series& baseline) {
  return compute_mean(combine_pairwise(measured, baseline, std::minus()));
}

Number get_mean_distance(const Series& measured, const Series& baseline) {
  const Number difference = get_mean_difference(measured, baseline);
  return difference ? Number(std::abs(*difference)) : std::nullopt;
}

// std::nullopt compares below every number, so a missing input gives a missing result.
Number get_min_difference(const Series& measured, const Series& baseline) {
  return std::ranges::min(combine_pairwise(measured, baseline, std::minus()));
}

// The mean over the cases of the relative drop in misses, in percent.
Number get_miss_reduction(const Series& measured, const Series& baseline) {
  return compute_mean(
      combine_pairwise(measured, baseline, [](double measured_hits, double baseline_hits) {
        return 100 * (measured_hits - baseline_hits) / (100 - baseline_hits);
      }));
}

Series get_hit_ratios(const TraceStudy& study, const Policy& policy) {
  return map_cases(study, [&](const TraceStudy::Case& bench_case) {
    return study.get_hit_ratio(bench_case, policy);
  });
}

Series get_redis_hit_ratios(const TraceStudy& study, double RedisReference::* policy) {
  return map_cases(study, [&](const TraceStudy::Case& bench_case) -> Number {
    for (const RedisReference& row : redis_references) {
      if (row.trace == bench_case.trace->name && row.entries == bench_case.entries)
        return row.*policy;
    }
    return std::nullopt;
  });
}

Number get_peak_hot_share(const TraceStudy& study) {
  return std::ranges::max(map_cases(study, [&](const TraceStudy::Case& bench_case) {
    const auto fraction =
        study.get_summary(bench_case, cold_adaptive_policy, peak_hot_share_metric);
    return fraction ? Number(fraction->max) : std::nullopt;
  }));
}

// The reference hit ratios.
struct Baselines {
  explicit Baselines(const TraceStudy& study)
      : exact_lru(map_cases(study,
                            [](const TraceStudy::Case& bench_case) {
                              return simulate_exact_lru(*bench_case.trace, bench_case.entries);
                            })),
        redis_lru(get_redis_hit_ratios(study, &RedisReference::lru)),
        redis_lfu(get_redis_hit_ratios(study, &RedisReference::lfu)) {}

  Series exact_lru;
  Series redis_lru;
  Series redis_lfu;
};

void print_hit_ratios(const TraceStudy& study, const Baselines& baselines) {
  Table table{Row{hit_ratio_metric}};
  for (const TraceStudy::Case& bench_case : study.get_cases())
    table.push_back({bench_case.get_name()});
  for (const char* summary :
       {"Mean", "Fewer misses than Redis LRU, %", "Worst against exact LRU, points"}) {
    table.push_back({summary});
  }
  const auto add_column = [&](const char* heading, Series column) {
    column.insert(column.end(),
                  {compute_mean(column), get_miss_reduction(column, baselines.redis_lru),
                   get_min_difference(column, baselines.exact_lru)});
    table.front().emplace_back(heading);
    for (std::size_t row = 0; row < column.size(); ++row) {
      table[row + 1].push_back(format_number(column[row], 2));
    }
  };
  add_column("Exact LRU", baselines.exact_lru);
  add_column("Redis LRU", baselines.redis_lru);
  add_column("Redis LFU", baselines.redis_lfu);
  for (const Policy& policy : study.get_policies())
    add_column(policy.name, get_hit_ratios(study, policy));
  print_table(table);
}

void print_hot_shares(const TraceStudy& study, const Policy& policy) {
  Table table{{policy.name, mean_hot_share_metric, peak_hot_share_metric}};
  for (const TraceStudy::Case& bench_case : study.get_cases()) {
    table.push_back(
        {bench_case.get_name(),
         format_summary(study.get_summary(bench_case, policy, mean_hot_share_metric), 1),
         format_summary(study.get_summary(bench_case, policy, peak_hot_share_metric), 1)});
  }
  print_table(table);
}

std::vector<Target> make_targets(const TraceStudy& study, const Baselines& baselines) {
  const Series adaptive = get_hit_ratios(study, adaptive_policy);
  return {
      {"lru: mean's distance from Redis LRU, points",
       get_mean_distance(get_hit_ratios(study, lru_policy), baselines.redis_lru), Bound::at_most, 1,
       2},
      {"lfu: mean's distance from Redis LFU, points",
       get_mean_distance(get_hit_ratios(study, lfu_policy), baselines.redis_lfu), Bound::at_most, 1,
       2},
      {"adaptive: fewer misses than Redis LRU, %",
       get_miss_reduction(adaptive, baselines.redis_lru), Bound::at_least, 10, 2},
      {"adaptive: worst against exact LRU, points",
       get_min_difference(adaptive, baselines.exact_lru), Bound::at_least, 0, 2},
      {"adaptive-cold: fall in the mean, points",
       get_mean_difference(adaptive, get_hit_ratios(study, cold_adaptive_policy)), Bound::at_most,
       1, 2},
      {"adaptive-cold: peak hot share, %", get_peak_hot_share(study), Bound::at_most, 10, 2},
  };
}

}  // namespace

void run_traces_suite(const Settings& settings) {
  const std::optional<TraceStudy> study = TraceStudy::run(
      {.traces = {"web07", "scarab-recs", "orm-busy", "oltp", "cloudphysics", "multi3"},
       .policies = {all_policies.begin(), all_policies.end()},
       .percents = {1, 10}},
      settings);
  if (!study) return;

  const Baselines baselines(*study);
  print_paragraph(
      "Each row is a trace at a `max_keys`. Exact LRU is simulated here, the Redis columns are "
      "published results from a simulator, and the rest are the store's.");
  print_hit_ratios(*study, baselines);
  for (const Policy& policy : study->get_policies()) {
    if (policy.is_mostly_cold) print_hot_shares(*study, policy);
  }
  print_targets(make_targets(*study, baselines), settings.traces.empty(), "--traces");
}

}  // namespace ttlstore::bench
