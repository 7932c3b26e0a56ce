#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace ttlstore::bench {

struct SampleSummary {
  double min;
  double median;
  double max;
};

inline double compute_median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

// The metrics of each trial, over all runs. The getters return std::nullopt for an unmeasured one.
class Results {
 public:
  explicit Results(std::vector<std::string> trials) : trials_(std::move(trials)) {}

  [[nodiscard]] const std::vector<std::string>& get_trials() const { return trials_; }

  // Sorted by name.
  [[nodiscard]] std::vector<std::string> get_metric_names(const std::string& trial) const {
    std::vector<std::string> names;
    for (const auto& [key, values] : values_) {
      if (key.first == trial) names.push_back(key.second);
    }
    return names;
  }

  void add(const std::string& trial, const std::string& metric, double value) {
    std::vector<double>& sorted = values_[{trial, metric}];
    sorted.insert(std::upper_bound(sorted.begin(), sorted.end(), value), value);
  }

  [[nodiscard]] std::optional<SampleSummary> get_summary(const std::string& trial,
                                                         const std::string& metric) const {
    const auto found = values_.find({trial, metric});
    if (found == values_.end()) return std::nullopt;
    const std::vector<double>& sorted = found->second;
    return SampleSummary{
        .min = sorted.front(), .median = compute_median(sorted), .max = sorted.back()};
  }

  // Returns the minimum, median or maximum.
  [[nodiscard]] std::optional<double> get_value(
      const std::string& trial, const std::string& metric,
      double SampleSummary::* statistic = &SampleSummary::median) const {
    const std::optional<SampleSummary> summary = get_summary(trial, metric);
    return summary ? std::optional((*summary).*statistic) : std::nullopt;
  }

  // Returns the median of `trial` divided by that of `other`.
  [[nodiscard]] std::optional<double> get_ratio(const std::string& trial, const std::string& other,
                                                const std::string& metric) const {
    const std::optional<double> dividend = get_value(trial, metric);
    const std::optional<double> divisor = get_value(other, metric);
    return dividend && divisor ? std::optional(*dividend / *divisor) : std::nullopt;
  }

 private:
  std::vector<std::string> trials_;
  std::map<std::pair<std::string, std::string>, std::vector<double>> values_;
};

}  // namespace ttlstore::bench
