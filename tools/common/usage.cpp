#include "common/usage.hpp"

namespace ttlstore::tools {
namespace {

Usage request_usage(const std::function<ExitStatus(Arguments)>& program,
                    std::vector<std::string> arguments) {
  arguments.emplace_back("--help");
  try {
    program(arguments);
  } catch (const HelpWithUsage& help) {
    return help.usage;
  }
  throw std::logic_error("the program did not handle --help");
}

}  // namespace

Usage collect_usage(const std::function<ExitStatus(Arguments)>& program) {
  Usage usage = request_usage(program, {});
  for (Usage& command : usage.commands) command = request_usage(program, {command.name});
  return usage;
}

}  // namespace ttlstore::tools
