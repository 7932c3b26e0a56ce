#include "harness/report.hpp"

#include <algorithm>
#include <iomanip>
#include <iostream>
#include <locale>
#include <sstream>
#include <utility>

namespace ttlstore::bench {
namespace {

class ThousandsWithCommas final : public std::numpunct<char> {
  [[nodiscard]] std::string do_grouping() const override { return "\3"; }
};

Row evaluate_target(const Target& target) {
  const double measured = target.measured.value_or(0);
  std::string relation;
  bool is_met = false;
  switch (target.bound) {
    case Bound::at_least:
      relation = "at least ";
      is_met = measured >= target.limit;
      break;
    case Bound::at_most:
      relation = "at most ";
      is_met = measured <= target.limit;
      break;
    case Bound::under:
      relation = "under ";
      is_met = measured < target.limit;
      break;
  }
  const char* status = is_met ? "met" : "**missed**";
  return {target.name, relation + format_number(target.limit, target.decimals),
          format_number(target.measured, target.decimals),
          target.measured ? status : "not measured"};
}

std::string to_markdown(const Table& table) {
  std::ostringstream text;
  // Padded, so that it is also aligned in a terminal.
  std::vector<int> widths(table.front().size(), 1);
  for (const Row& row : table) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], static_cast<int>(row[column].size()));
    }
  }
  for (const Row& row : table) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      text << "| " << (column == 0 ? std::left : std::right) << std::setw(widths[column])
           << row[column] << ' ';
    }
    text << "|\n";
    if (&row != &table.front()) continue;
    for (std::size_t column = 0; column < row.size(); ++column) {
      text << '|' << std::string(widths[column] + 1, '-') << (column == 0 ? '-' : ':');
    }
    text << "|\n";
  }
  return text.str() + '\n';
}

std::string summary_buffer;

void print_and_record(const std::string& markdown) {
  std::cout << markdown << std::flush;
  summary_buffer += markdown;
}

}  // namespace

std::string format_number(std::optional<double> value, int decimals) {
  if (!value) return "-";
  static const std::locale with_commas(std::locale::classic(), new ThousandsWithCommas);
  std::ostringstream text;
  text.imbue(with_commas);
  text << std::fixed << std::setprecision(decimals) << *value;
  return text.str();
}

std::string format_summary(const std::optional<SampleSummary>& summary, int decimals) {
  if (!summary) return format_number(std::nullopt);
  std::string text = format_number(summary->median, decimals);
  const std::string lowest = format_number(summary->min, decimals);
  const std::string highest = format_number(summary->max, decimals);
  if (lowest != highest) text += " (" + lowest + "-" + highest + ")";
  return text;
}

std::string format_summary(const std::optional<SampleSummary>& summary) {
  const double median = summary ? summary->median : 0;
  return format_summary(summary, median > 0 && median < 1 ? 3
                                 : median < 10            ? 2
                                 : median < 100           ? 1
                                                          : 0);
}

Table make_table(const std::string& corner, const Results& results,
                 const std::vector<Column>& columns) {
  Table table{Row{corner}};
  for (const Column& column : columns) table.front().push_back(column.metric);
  for (const std::string& trial : results.get_trials()) {
    Row& row = table.emplace_back(Row{trial});
    for (const Column& column : columns) {
      row.push_back(format_summary(results.get_summary(trial, column.metric), column.decimals));
    }
  }
  return table;
}

void print_paragraph(const std::string& text) { print_and_record(text + "\n\n"); }
void print_table(const Table& table) { print_and_record(to_markdown(table)); }
void print_details(const Table& table) { std::cout << to_markdown(table) << std::flush; }

std::string take_summary() { return std::exchange(summary_buffer, {}); }

void print_targets(const std::vector<Target>& targets, bool at_intended_size,
                   const std::string& size_option) {
  Table table{{"Target", "Needed", "Measured", "Result"}};
  for (const Target& target : targets) table.push_back(evaluate_target(target));
  print_table(table);
  if (!at_intended_size)
    print_paragraph("These targets are meant for the default `" + size_option + "`.");
}

}  // namespace ttlstore::bench
