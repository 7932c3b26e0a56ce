#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "harness/report.hpp"
#include "harness/results.hpp"
#include "settings.hpp"
#include "suites/case.hpp"

namespace ttlstore::bench {

// One case's results on all its engines, and the targets that depend on them.
class CaseResults {
 public:
  // Runs the engines on the phases of the case that `settings` selects.
  CaseResults(Case base_case, const Settings& settings);

  [[nodiscard]] const Case& get_case() const { return case_; }
  [[nodiscard]] const Results& get_results() const { return results_; }
  [[nodiscard]] const std::vector<Target>& get_targets() const { return targets_; }

  // Returns ttlstore's median divided by the best baseline's, which is the highest unless
  // `lower_is_better`. Returns std::nullopt unless all baselines ran.
  [[nodiscard]] std::optional<double> get_ratio_to_best(const std::string& metric,
                                                        bool lower_is_better = false) const;

  void add_target(Target target);

  // ttlstore's rate must be at least `multiple` times that of the best baseline, or of `baseline`.
  void require_speedup(const Phase& phase, double multiple);
  void require_speedup(const Phase& phase, double multiple, const std::string& baseline);

  // ttlstore's rate in `phase` must be at least `multiple` times that of `engine` in `base`.
  void require_scaling(const Phase& phase, double multiple, const std::string& engine,
                       const Phase& base);

  // In each phase without a speedup target, ttlstore must be at least as fast as the best baseline.
  void require_parity();

 private:
  Case case_;
  Results results_;
  std::vector<Target> targets_;
  std::set<std::string> phases_with_targets_;
};

// Several cases, in tables and a plot that they share.
class Comparison {
 public:
  // Runs the cases that `settings` selects.
  Comparison(std::string name, const std::vector<Case>& cases, const Settings& settings);

  // Returns nullptr if the case was not selected.
  [[nodiscard]] CaseResults* find(const std::string& name);

  // Calls require_parity() on each case, and prints the results.
  void print();

 private:
  struct ResultRow {
    const CaseResults* case_results;
    std::string label;
    std::string metric;
  };

  enum class Ratio { none, higher_is_better, lower_is_better };

  template <class ListMetrics>
  [[nodiscard]] std::vector<ResultRow> collect_rows(ListMetrics list_metrics) const;
  [[nodiscard]] std::vector<std::string> get_engines() const;
  [[nodiscard]] Table make_ratio_table(const std::string& unit, const std::vector<ResultRow>& lines,
                                       Ratio ratio) const;
  void write_plot(const std::string& caption, const std::vector<ResultRow>& lines) const;

  std::string name_;
  const Settings& settings_;
  std::vector<CaseResults> cases_;
};

}  // namespace ttlstore::bench
