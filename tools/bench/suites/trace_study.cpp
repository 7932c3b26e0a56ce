#include "suites/trace_study.hpp"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <set>

#include "harness/report.hpp"
#include "harness/trials.hpp"
#include "suites/replay.hpp"
#include "suites/suites.hpp"

namespace ttlstore::bench {
namespace {

constexpr std::uint64_t min_entries = 100;

std::optional<std::filesystem::path> find_traces() {
  const char* data = std::getenv("TTLSTORE_TEST_DATA");
  if (data == nullptr) return std::nullopt;
  const std::filesystem::path directory = std::filesystem::path(data) / "traces";
  return is_directory(directory) ? std::optional(directory) : std::nullopt;
}

// In a short trace, several percentages give the same size.
std::set<std::uint32_t> get_cache_sizes(const Trace& trace,
                                        const std::vector<std::uint32_t>& percents) {
  std::set<std::uint32_t> sizes;
  for (const std::uint64_t percent : percents) {
    sizes.insert(
        static_cast<std::uint32_t>(std::max(min_entries, trace.distinct_keys * percent / 100)));
  }
  return sizes;
}

std::string get_trial_name(const TraceStudy::Case& bench_case, const Policy& policy) {
  return bench_case.get_name() + ", " + policy.name;
}

}  // namespace

std::string TraceStudy::Case::get_name() const {
  return trace->name + " at " + format_number(entries);
}

std::optional<TraceStudy> TraceStudy::run(const Plan& plan, const Settings& settings) {
  if (skip_without_ttlstore(settings)) return std::nullopt;
  const std::optional<std::filesystem::path> directory = find_traces();
  if (!directory) {
    print_paragraph("Skipped: set TTLSTORE_TEST_DATA to the directory that contains traces/.");
    return std::nullopt;
  }
  TraceStudy study;
  for (const Policy& policy : plan.policies) {
    if (is_selected(policy.name, settings.policies)) study.policies_.push_back(policy);
  }
  if (study.policies_.empty()) {
    print_paragraph("Skipped: this suite has none of those policies.");
    return std::nullopt;
  }
  for (const std::string& name : settings.traces.empty() ? plan.traces : settings.traces) {
    study.traces_.push_back(read_trace(*directory, name));
  }

  std::vector<Trial> trials;
  for (const Trace& trace : study.traces_) {
    for (const std::uint32_t entries : get_cache_sizes(trace, plan.percents)) {
      study.cases_.push_back({&trace, entries});
      for (const Policy& policy : study.policies_) {
        trials.push_back({get_trial_name(study.cases_.back(), policy),
                          std::bind_front(replay_trace, std::cref(trace), entries, policy)});
      }
    }
  }
  study.results_ = run_trials(trials, settings, StorageType::any);
  return study;
}

std::optional<SampleSummary> TraceStudy::get_summary(const Case& bench_case, const Policy& policy,
                                                     const char* metric) const {
  return results_.get_summary(get_trial_name(bench_case, policy), metric);
}

std::optional<double> TraceStudy::get_hit_ratio(const Case& bench_case,
                                                const Policy& policy) const {
  return results_.get_value(get_trial_name(bench_case, policy), hit_ratio_metric);
}

}  // namespace ttlstore::bench
