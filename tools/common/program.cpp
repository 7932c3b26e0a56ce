#include "common/program.hpp"

#include <algorithm>
#include <cstdio>
#include <vector>

#include <ttlstore/store.hpp>

#include "common/credentials.hpp"
#include "common/escape.hpp"
#include "common/progress_bar.hpp"
#include "common/streams.hpp"
#include "common/usage.hpp"
#include "platform/signals.hpp"
#include "platform/terminal.hpp"

namespace ttlstore::tools {
namespace {

std::string program_name;

ExitStatus handle_arguments(Arguments arguments, const std::function<ExitStatus(Arguments)>& body) {
  const std::string first = arguments.empty() ? "" : arguments.front();
  if (first == "--version") {
    print_line(program_name + " " + std::string(version()));
  } else if (first == "--manual") {
    write_output(format_manual_page(collect_usage(body)));
  } else if (first == "--completion") {
    write_output(format_completion_script(collect_usage(body), arguments.back()));
  } else {
    try {
      return body(arguments);
    } catch (const HelpRequest& help) {
      write_output(help.what());
    }
  }
  return ExitStatus::success;
}

}  // namespace

int run_program(std::string_view name, int argc, char** argv,
                const std::function<ExitStatus(Arguments)>& body) {
  program_name = name;
  initialize_signals();
  std::vector<std::string> arguments;
  try {
    reserve_standard_streams();
    arguments.assign(argv + std::min(argc, 1), argv + argc);
    const ExitStatus status = handle_arguments(arguments, body);
    flush_output();
    return static_cast<int>(status);
  } catch (const std::bad_alloc&) {
    log_message(
        "out of memory; lower --max-memory, or raise the limit on address space (ulimit -v)");
    return static_cast<int>(ExitStatus::error);
  } catch (const std::exception& error) {
    log_message(redact_credentials(error.what(), arguments));
    return static_cast<int>(ExitStatus::error);
  }
}

void log_message(std::string_view message) {
  std::fflush(stdout);  // Preserves the order of stdout and stderr if they share a file.
  ProgressBar::clear_line();
  std::fprintf(stderr, "%s: %s\n", program_name.c_str(), escape_line(message).c_str());
}

}  // namespace ttlstore::tools
