// A description of a program's arguments, for its manual page and its shell completion.
#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "common/program.hpp"

namespace ttlstore::tools {

struct OperandUsage {
  std::string name;
  std::string help;
  bool is_required = false;
};

struct OptionUsage {
  std::vector<std::string> names;  // Such as "-o" and "--output".
  std::string value_name;          // Empty for a flag.
  std::string help;
};

struct Usage {
  std::string name;  // The name of the program or of the command.
  std::string summary{};
  std::vector<OperandUsage> operands{};
  std::vector<OptionUsage> options{};
  std::vector<Usage> commands{};  // In a HelpWithUsage, only their names are set.
};

struct HelpWithUsage : HelpRequest {
  HelpWithUsage(const std::string& text, Usage program_usage)
      : HelpRequest(text), usage(std::move(program_usage)) {}

  Usage usage;
};

// Runs `program` and each of its commands with --help.
[[nodiscard]] Usage collect_usage(const std::function<ExitStatus(Arguments)>& program);

// Returns roff source for man(1).
[[nodiscard]] std::string format_manual_page(const Usage& program);

// Throws UsageError unless `shell` is bash, zsh or fish.
[[nodiscard]] std::string format_completion_script(const Usage& program, const std::string& shell);

}  // namespace ttlstore::tools
