#pragma once

#include <cstdint>
#include <map>
#include <ranges>
#include <string>
#include <string_view>

#include "commands/command_groups.hpp"

namespace ttlstore::server {

class Session;
using formats::Command, formats::CommandArguments, formats::CommandFailure, formats::ReplyWriter;
using formats::kAllKeys, formats::kOneKey, formats::kTwoKeys;

// The Redis release whose replies the server reproduces.
inline constexpr std::string_view kRedisVersion = "7.0.15";

enum CommandFlag : std::uint16_t {
  reads = 1 << 0,
  writes = 1 << 1,
  only_deletes = 1 << 2,       // Allowed when the store is full.
  scans_keyspace = 1 << 3,     // A transaction with it must track the keys that it writes.
  no_touch = 1 << 4,           // Does not reset the idle time of its keys.
  no_auth = 1 << 5,            // Allowed before AUTH. Its arguments are never logged.
  allowed_in_pubsub = 1 << 6,  // Allowed for a subscribed RESP2 client.
  never_queued = 1 << 7,       // Runs immediately, even after MULTI.
  has_subcommands = 1 << 8,    // Subcommands have names like "client|list".
  needs_stats = 1 << 9,        // Uses Store::stats(), which is unavailable in a batch.
  single_call = 1 << 10,       // Changes a key in one atomic call, and so needs no batch.
};

struct CommandSpec {
  std::string_view name;  // In lower case.
  int arity;              // The argument count, including the name. -N means at least N.
  void (*handler)(Session&, Command);
  unsigned flags = 0;
  formats::KeySpec keys{};
  formats::CommandHandler shared_handler = nullptr;  // Used if `handler` is null.

  [[nodiscard]] bool has_flag(unsigned mask) const { return (flags & mask) != 0; }
  [[nodiscard]] bool matches_arity(std::size_t argument_count) const {
    return arity >= 0 ? argument_count == static_cast<std::size_t>(arity)
                      : argument_count >= static_cast<std::size_t>(-arity);
  }

  // Returns a view of the keys in `command`, which must match the arity.
  [[nodiscard]] auto get_keys(Command command) const {
    const auto end = keys.last + 1 + (keys.last < 0 ? std::ssize(command) : 0);
    return std::views::stride(command.subspan(keys.first, keys.first == 0 ? 0 : end - keys.first),
                              std::max(keys.step, 1));
  }
};

using CommandTable = std::map<std::string, CommandSpec, std::less<>>;

[[nodiscard]] const CommandTable& get_command_table();

// Looks up `name` case-insensitively. Returns null if it is unknown.
[[nodiscard]] const CommandSpec* find_command(std::string_view name);

// Returns the spec of `command`, or of its subcommand if it names one. Null if it is unknown.
[[nodiscard]] const CommandSpec* find_command(Command command);

// Returns Redis's error for an unknown command. For a scripting command, it adds alternatives.
[[nodiscard]] CommandFailure make_unknown_command_error(Command command);

using CommandGroup = std::initializer_list<CommandSpec>;

extern const CommandGroup kStringCommands;
extern const CommandGroup kKeyspaceCommands;
extern const CommandGroup kTransactionCommands;
extern const CommandGroup kSubscriptionCommands;
extern const CommandGroup kConnectionCommands;
extern const CommandGroup kConfigCommands;
extern const CommandGroup kStatusCommands;

}  // namespace ttlstore::server
