// The command table, and the COMMAND and HELP commands that describe it.
#include "server/handlers/command_table.hpp"

#include <algorithm>
#include <format>
#include <unordered_map>
#include <vector>

#include "base/text.hpp"
#include "server/session.hpp"

namespace ttlstore::server {
namespace {

constexpr std::size_t kMaxQuotedBytes = 128;

// Redis quotes an argument only up to its first NUL byte.
std::string truncate_for_error(std::string_view argument, std::size_t max_size = kMaxQuotedBytes) {
  argument = argument.substr(0, max_size);
  return std::string(argument.substr(0, argument.find('\0')));
}

// Returns the top-level commands if `parent` is empty.
std::vector<const CommandSpec*> get_subcommands(std::string_view parent) {
  std::vector<const CommandSpec*> found;
  for (const auto& [name, spec] : get_command_table()) {
    const std::size_t bar = name.find('|');
    if (name.substr(0, bar == std::string::npos ? 0 : bar) == parent) found.push_back(&spec);
  }
  return found;
}

void write_command_info(ReplyWriter& reply, const CommandSpec& spec) {
  reply.begin_array(10);
  reply.write_values(spec.name, spec.arity);
  constexpr std::pair<CommandFlag, const char*> kFlags[] = {
      {writes, "write"}, {reads, "readonly"}, {no_auth, "no_auth"}};
  reply.begin_set(
      std::ranges::count_if(kFlags, [&](const auto& flag) { return spec.has_flag(flag.first); }));
  for (const auto& [flag, name] : kFlags) {
    if (spec.has_flag(flag)) reply.write_status(name);
  }
  reply.write_values(spec.keys.first, spec.keys.last, spec.keys.step);
  for (int list = 0; list < 3; ++list) reply.begin_set(0);  // ACL categories, tips, key specs.
  const std::vector<const CommandSpec*> subcommands = get_subcommands(spec.name);
  reply.begin_array(subcommands.size());
  for (const CommandSpec* subcommand : subcommands) write_command_info(reply, *subcommand);
}

void run_command_info(Session& session, Command command) {
  std::vector<const CommandSpec*> specs;
  for (const std::string_view name : std::views::drop(command, 2))
    specs.push_back(find_command(name));
  if (specs.empty()) specs = get_subcommands("");
  session.reply.begin_array(specs.size());
  for (const CommandSpec* spec : specs) {
    spec != nullptr ? write_command_info(session.reply, *spec) : session.reply.write_null();
  }
}

void run_command_count(Session& session, Command) {
  session.reply.write_integer(std::ssize(get_subcommands("")));
}

void run_command_list(Session& session, Command) {
  session.reply.write_array(std::views::keys(get_command_table()));
}

void run_command_docs(Session& session, Command) { session.reply.begin_map(0); }

void run_command_getkeys(Session& session, Command command) {
  const Command requested = command.subspan(2);
  const CommandSpec* spec = find_command(requested);
  if (spec == nullptr) throw CommandFailure("Invalid command specified");
  if (spec->keys.first == 0) throw CommandFailure("The command has no key arguments");
  if (!spec->matches_arity(requested.size())) {
    throw CommandFailure("Invalid number of arguments specified for command");
  }
  session.reply.write_array(spec->get_keys(requested));
}

void run_help(Session& session, Command command) {
  const std::vector<const CommandSpec*> subcommands = get_subcommands(to_lower(command.front()));
  session.reply.begin_array(subcommands.size() + 1);
  session.reply.write_status(to_upper(command.front()) +
                             " <subcommand> [<arg> ...]. Subcommands are:");
  for (const CommandSpec* spec : subcommands) {
    session.reply.write_status(to_upper(spec->name.substr(command.front().size() + 1)));
  }
}

constexpr CommandGroup kIntrospectionCommands = {
    {"command", -1, run_command_info, has_subcommands},
    {"command|count", 2, run_command_count},
    {"command|docs", -2, run_command_docs},
    {"command|getkeys", -4, run_command_getkeys},
    {"command|info", -2, run_command_info},
    {"command|list", 2, run_command_list},
};

}  // namespace

const CommandTable& get_command_table() {
  static const CommandTable commands = [] {
    CommandTable table;
    const auto add = [&](std::string name, const CommandSpec& spec) {
      auto& [key, added] = *table.emplace(std::move(name), spec).first;
      added.name = key;
    };
    for (const auto& [name, shared] : formats::get_shared_commands()) {
      if (shared.arity == 0) continue;
      constexpr unsigned kFlagsByAccess[] = {reads, writes, writes | only_deletes};
      add(to_lower(name),
          {{}, shared.arity, nullptr, kFlagsByAccess[shared.access], shared.keys, shared.handler});
    }
    for (const char* name :
         {"set", "setnx", "getset", "setex", "psetex", "getdel", "del", "unlink", "incr", "decr",
          "incrby", "decrby", "expire", "pexpire", "expireat", "pexpireat", "persist"}) {
      table.at(name).flags |= single_call;
    }
    for (const CommandGroup group :
         {kStringCommands, kKeyspaceCommands, kTransactionCommands, kSubscriptionCommands,
          kConnectionCommands, kConfigCommands, kStatusCommands, kIntrospectionCommands}) {
      for (const CommandSpec& spec : group) {
        add(std::string(spec.name), spec);
        if (spec.has_flag(has_subcommands))
          add(std::string(spec.name) + "|help", {{}, 2, run_help});
      }
    }
    return table;
  }();
  return commands;
}

const CommandSpec* find_command(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const CommandSpec*> index;
    for (const auto& [key, spec] : get_command_table()) index.emplace(key, &spec);
    return index;
  }();
  const auto found = by_name.find(to_lower(name.substr(0, kMaxQuotedBytes)));
  return found == by_name.end() ? nullptr : found->second;
}

const CommandSpec* find_command(Command command) {
  const CommandSpec* spec = find_command(command.front());
  if (spec == nullptr || spec->name.contains('|')) return nullptr;
  if (!spec->has_flag(has_subcommands) || command.size() == 1) return spec;
  return find_command(std::string(spec->name).append("|").append(command[1], 0, kMaxQuotedBytes));
}

CommandFailure make_unknown_command_error(Command command) {
  const CommandSpec* parent = find_command(command.front());
  const bool is_subcommand = parent != nullptr && parent->has_flag(has_subcommands);
  const std::string prefix = std::format("unknown {}command '{}'", is_subcommand ? "sub" : "",
                                         truncate_for_error(command[is_subcommand ? 1 : 0]));
  constexpr std::string_view kScripting[] = {"eval",  "eval_ro",  "evalsha", "evalsha_ro",
                                             "fcall", "fcall_ro", "script",  "function"};
  if (std::ranges::contains(kScripting, to_lower(command[0].substr(0, kMaxQuotedBytes)))) {
    // Clients detect a missing feature by the prefix of Redis's error.
    return CommandFailure(
        prefix +
        ": ttlstore has no scripting; use WATCH, MULTI and EXEC, or for a lock 'DELEX key IFEQ "
        "token' to release it and 'SET key token IFEQ token PX ms' to extend it");
  }
  if (is_subcommand) {
    return CommandFailure(std::format("{}. Try {} HELP.", prefix, to_upper(parent->name)));
  }
  std::string quoted;
  for (const std::string_view argument : command.subspan(1)) {
    if (quoted.size() >= kMaxQuotedBytes) break;
    quoted += std::format("'{}' ", truncate_for_error(argument, kMaxQuotedBytes - quoted.size()));
  }
  return CommandFailure(std::format("{}, with args beginning with: {}", prefix, quoted));
}

}  // namespace ttlstore::server
