#include <algorithm>
#include <array>
#include <format>

#include "cli/commands.hpp"
#include "common/usage.hpp"

namespace ttlstore::tools::cli {
namespace {

struct Command {
  const char* name;
  const char* operands;
  const char* summary;
  ExitStatus (*run)(CommandLine&);
};

constexpr std::array kCommands{
    Command{"set", "DIR KEY [VALUE]", "Store a value, creating the store if necessary", run_set},
    Command{"get", "DIR KEY", "Print a value", run_get},
    Command{"del", "DIR KEY", "Erase a key, or many by --match or --tag", run_del},
    Command{"ttl", "DIR KEY", "Print a key's remaining TTL in seconds", run_ttl},
    Command{"expire", "DIR KEY [TTL]", "Set a key's deadline", run_expire},
    Command{"persist", "DIR KEY", "Remove a key's deadline", run_persist},
    Command{"info", "DIR KEY", "Print a key's size, deadline, metadata and tags", run_info},
    Command{"metadata", "DIR KEY METADATA", "Replace a key's metadata, and renew it", run_metadata},
    Command{"keys", "DIR [PATTERN]", "List keys", run_keys},
    Command{"stats", "DIR", "Print counts, sizes, limits and histograms", run_stats},
    Command{"log", "DIR", "Print the changes in the log", run_log},
    Command{"compact", "DIR", "Return unused space to the file system", run_compact},
    Command{"check", "DIR", "Verify every stored byte", run_check},
    Command{"repair", "DIR", "Recover the valid data of a corrupt store", run_repair},
    Command{"replicate", "SOURCE TARGET", "Replicate SOURCE to TARGET", run_replicate},
    Command{"promote", "DIR", "Promote a replica to primary", run_promote},
};

HelpWithUsage make_overview() {
  Usage usage{"ttlstore", "Read and write a ttlstore directory: a durable cache with deadlines"};
  std::string text = usage.summary +
                     ".\n"
                     "Usage: ttlstore COMMAND DIR ...\n"
                     "       ttlstore help COMMAND\n"
                     "       ttlstore --version\n\n"
                     "Commands:\n";
  for (const Command& command : kCommands) {
    text += std::format("  {:11}{:17}{}\n", command.name, command.operands, command.summary);
    usage.commands.push_back({command.name});
  }
  text +=
      "\nExit status: 0 success; 1 key absent, condition failed or corruption found; 2 error.\n";
  return {text, usage};
}

bool is_help_argument(const std::string& argument) {
  return argument == "--help" || argument == "-h" || argument == "help";
}

ExitStatus run_command(const std::string& name, Arguments arguments) {
  const auto* command = std::ranges::find(kCommands, name, &Command::name);
  if (command == kCommands.end()) {
    throw UsageError("unknown command '" + name + "'; see 'ttlstore --help'");
  }
  CommandLine line("ttlstore " + name, command->summary, arguments);
  return command->run(line);
}

ExitStatus dispatch_command(Arguments arguments) {
  if (arguments.empty()) throw UsageError("a command is required; see 'ttlstore --help'");
  const std::string& name = arguments.front();
  if (!is_help_argument(name)) return run_command(name, arguments.subspan(1));
  if (arguments.size() == 1 || is_help_argument(arguments[1])) throw make_overview();
  return run_command(arguments[1], std::array{std::string("--help")});
}

}  // namespace
}  // namespace ttlstore::tools::cli

int main(int argc, char** argv) {
  return ttlstore::tools::run_program("ttlstore", argc, argv,
                                      ttlstore::tools::cli::dispatch_command);
}
