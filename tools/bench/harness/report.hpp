// Markdown, on standard output.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/results.hpp"

namespace ttlstore::bench {

using Row = std::vector<std::string>;
using Table = std::vector<Row>;  // The first row holds the headings.

struct Column {
  std::string metric;
  int decimals;
};

enum class Bound { at_least, at_most, under };

struct Target {
  std::string name;
  std::optional<double> measured;  // Empty if a required trial did not run.
  Bound bound;
  double limit;
  int decimals;
};

// Uses thousands separators. Returns "-" for std::nullopt.
[[nodiscard]] std::string format_number(std::optional<double> value, int decimals = 0);

// The median, and the range if the runs differ.
[[nodiscard]] std::string format_summary(const std::optional<SampleSummary>& summary, int decimals);

// Like the overload above, with about three significant digits.
[[nodiscard]] std::string format_summary(const std::optional<SampleSummary>& summary);

// A row for each trial, and a SampleSummary in each cell.
[[nodiscard]] Table make_table(const std::string& corner, const Results& results,
                               const std::vector<Column>& columns);

void print_paragraph(const std::string& text);
void print_table(const Table& table);

// Prints a table that take_summary() omits.
void print_details(const Table& table);

// Returns the output since the last call, except that of print_details().
[[nodiscard]] std::string take_summary();

// Prints each target as met or missed. Unless `at_intended_size`, adds that the targets assume the
// default of `size_option`.
void print_targets(const std::vector<Target>& targets, bool at_intended_size,
                   const std::string& size_option = "--keys");

}  // namespace ttlstore::bench
