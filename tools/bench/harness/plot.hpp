// Charts, as SVG.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace ttlstore::bench {

// Small charts of percentages over a logarithmic x axis, with one legend.
struct Plot {
  struct Sample {
    double x = 1;
    std::vector<double> percents{};  // One for each line.
  };

  struct Panel {
    std::string title;
    std::vector<Sample> samples{};  // At least one, in ascending order of x.
  };

  std::string caption;                    // Under the panels. It names both axes.
  std::vector<std::string> line_names{};  // Up to three.
  std::vector<Panel> panels{};
};

// Rows of marks along one logarithmic axis, so that equal distances are equal ratios.
struct DotPlot {
  struct ResultRow {
    std::string label;
    std::vector<std::optional<double>> values{};  // One for each mark, and positive.
  };

  std::string caption;                    // Under the axis. It names the unit.
  std::vector<std::string> mark_names{};  // Up to seven.
  std::vector<ResultRow> lines{};         // With at least one value among them.
};

// The SVG is self-contained, and is legible on light and dark pages.
void write_svg(const Plot& plot, const std::filesystem::path& file);
void write_svg(const DotPlot& plot, const std::filesystem::path& file);

}  // namespace ttlstore::bench
