#pragma once

#include <initializer_list>
#include <unordered_map>

#include "commands/command_arguments.hpp"

namespace ttlstore::formats {

// The indexes of the arguments that are keys. A negative `last` counts from the end.
struct KeySpec {
  int first = 0;
  int last = 0;
  int step = 0;
};

inline constexpr KeySpec kOneKey{1, 1, 1};
inline constexpr KeySpec kTwoKeys{1, 2, 1};
inline constexpr KeySpec kAllKeys{1, -1, 1};

// A command that the server, AOF replay and Redis replication share.
struct SharedCommand {
  enum Access : std::uint8_t { reads, writes, only_deletes };

  std::string_view name;  // In upper case.
  int arity;              // As in server::CommandSpec, or 0 if the server omits the command.
  CommandHandler handler;
  KeySpec keys = kOneKey;
  Access access = writes;
};

using CommandGroup = std::initializer_list<SharedCommand>;

extern const CommandGroup kSetCommands;           // SET, GETDEL and their variants.
extern const CommandGroup kStringUpdateCommands;  // INCR, APPEND, SETRANGE and variants.
extern const CommandGroup kBitCommands;
extern const CommandGroup kKeyCommands;  // Delete, expire and move keys of any type.

// Returns the commands of all groups, by name.
[[nodiscard]] inline const std::unordered_map<std::string_view, SharedCommand>&
get_shared_commands() {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, SharedCommand> all;
    for (const auto group : {kSetCommands, kStringUpdateCommands, kBitCommands, kKeyCommands}) {
      for (const SharedCommand& command : group) all.emplace(command.name, command);
    }
    return all;
  }();
  return by_name;
}

// Returns the handler for the upper-case `name`, or null. Covers commands that modify strings or
// keys of any type, and bit field reads.
[[nodiscard]] inline CommandHandler find_string_command(std::string_view name) {
  const auto found = get_shared_commands().find(name);
  return found == get_shared_commands().end() ? nullptr : found->second.handler;
}

// Returns the value of the string `name`, or an empty string if it is absent.
[[nodiscard]] inline std::string read_string_or_empty(Keyspace& keys, std::string_view name) {
  return keys.get_store().get(keys.resolve_key(name, KeyRequirement::string)).value_or("");
}

// Replies with `has_changed`, and reports the change of `name` if there was one.
inline void reply_with_change_flag(Keyspace& keys, std::string_view name, bool has_changed) {
  if (has_changed) keys.on_key_changed(name);
  keys.get_reply().write_boolean(has_changed);
}

}  // namespace ttlstore::formats
