#pragma once

#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

namespace ttlstore::tools {

enum class ExitStatus {
  success = 0,
  condition_failed = 1,  // The key was absent, a condition did not hold, or corruption was found.
  error = 2,
};

// An invalid command line.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Exits the program successfully, after printing what() to standard output.
struct HelpRequest : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The arguments after the program's name.
using Arguments = std::span<const std::string>;

// Implements main(): handles --version, --manual and --completion, or runs `body`, and flushes
// standard output. On an exception it logs the message, with credentials redacted, and returns
// ExitStatus::error.
[[nodiscard]] int run_program(std::string_view name, int argc, char** argv,
                              const std::function<ExitStatus(Arguments)>& body);

// Writes `message` to standard error as one escaped line, prefixed with the program's name.
void log_message(std::string_view message);

}  // namespace ttlstore::tools
