#include <ttlstore/error.hpp>

#include "base/text.hpp"
#include "codec/rdb_decoder.hpp"
#include "commands/command_groups.hpp"

namespace ttlstore::formats {
namespace {

void run_del(Keyspace& keys, Command command) {
  std::int64_t erased = 0;
  for (const std::string_view name : CommandArguments(command).take_remaining()) {
    if (!keys.get_store().erase(keys.resolve_key(name))) continue;
    keys.on_key_changed(name);
    ++erased;
  }
  keys.get_reply().write_integer(erased);
}

ExpireOptions parse_expire_options(CommandArguments& arguments) {
  ExpireOptions conditions;
  while (!arguments.at_end()) {
    const std::string_view argument = arguments.take_string();
    const std::string option = to_upper(argument);
    if (option != "NX" && option != "XX" && option != "GT" && option != "LT") {
      throw_invalid_option(std::string("ERR Unsupported option ").append(argument));
    }
    (option == "NX"   ? conditions.nx
     : option == "XX" ? conditions.xx
     : option == "GT" ? conditions.gt
                      : conditions.lt) = true;
  }
  if (conditions.nx && (conditions.xx || conditions.gt || conditions.lt)) {
    throw_invalid_option("ERR NX and XX, GT or LT options at the same time are not compatible");
  }
  if (conditions.gt && conditions.lt) {
    throw_invalid_option("ERR GT and LT options at the same time are not compatible");
  }
  return conditions;
}

template <TimeUnit Unit>
void run_expire(Keyspace& keys, Command command) {
  CommandArguments arguments(command);
  const std::string_view name = arguments.take_string();
  const std::string_view count = arguments.take_string();
  const ExpireOptions conditions = parse_expire_options(arguments);
  const Expiry expiry = arguments.to_expiry(require_integer(count), Unit, keys);
  const bool is_applied = keys.get_store().expire(keys.resolve_key(name), expiry, conditions);
  reply_with_change_flag(keys, name, is_applied);
}

void run_persist(Keyspace& keys, Command command) {
  const auto [name] = unpack_arguments<1>(command);
  reply_with_change_flag(keys, name, keys.get_store().persist(keys.resolve_key(name)));
}

struct CopyTarget {
  std::string_view name;
  bool replaces = false;
  std::optional<std::uint64_t> database{};
};

void require_distinct(Keyspace& keys, const std::string& source, const CopyTarget& to) {
  if (keys.resolve_key(to.name, KeyRequirement::any_type, to.database) != source) return;
  throw CommandFailure("source and destination objects are the same");
}

// Copies the value, the deadline and the attributes. Returns whether the target was written.
bool copy_key(Keyspace& keys, const std::string& source, const CopyTarget& to) {
  keys.require_memory_for_value(source);
  const std::optional<Item> item = keys.get_store().get_with_deadline(source);
  if (!item) return false;
  const std::string target = keys.resolve_key(
      to.name, to.replaces ? KeyRequirement::any_type : KeyRequirement::absence, to.database);
  const ItemInfo info = keys.get_store().get_info(source).value_or(ItemInfo{});
  return target != source &&
         keys.get_store().set(target, item->value, item->deadline ? Expiry(*item->deadline) : never,
                              {.when = to.replaces ? When::always : When::absent,
                               .metadata = info.metadata,
                               .tags = info.tags,
                               .stale_for = info.stale_for});
}

template <bool Replaces>
void run_rename(Keyspace& keys, Command command) {
  const auto names = unpack_arguments<2>(command);
  const std::string source = keys.resolve_key(names[0]);
  if (!keys.get_store().contains(source)) throw CommandFailure("no such key");
  const bool has_moved = copy_key(keys, source, {names[1], Replaces});
  if (has_moved) {
    keys.get_store().erase(source);
    for (const std::string_view name : names) keys.on_key_changed(name);
  }
  Replaces ? keys.get_reply().write_ok() : keys.get_reply().write_boolean(has_moved);
}

void run_move(Keyspace& keys, Command command) {
  CommandArguments arguments(command);
  const CopyTarget to{.name = arguments.take_string(), .database = arguments.take_database()};
  arguments.require_end();
  const std::string source = keys.resolve_key(to.name, KeyRequirement::any_type);
  require_distinct(keys, source, to);
  reply_with_change_flag(keys, to.name,
                         copy_key(keys, source, to) && keys.get_store().erase(source));
}

void run_copy(Keyspace& keys, Command command) {
  CommandArguments arguments(command);
  const std::string source = keys.resolve_key(arguments.take_string());
  CopyTarget to{arguments.take_string()};
  while (!arguments.at_end()) {
    if (arguments.take_choice({"DB", "REPLACE"}) == "REPLACE") {
      to.replaces = true;
    } else {
      to.database = arguments.take_database();
      // Throws if the database does not exist.
      std::ignore = keys.resolve_key(to.name, KeyRequirement::any_type, to.database);
    }
  }
  require_distinct(keys, source, to);
  reply_with_change_flag(keys, to.name, copy_key(keys, source, to));
}

DumpedValue parse_payload(Keyspace& keys, std::string_view payload) {
  try {
    keys.require_memory(get_max_decoded_size(payload));
    return decode_dump_payload(payload);
  } catch (const UnexpectedEof& error) {
    throw SyntaxError(error.what(), "ERR Bad data format");
  } catch (const Error& error) {
    throw SyntaxError(error.what(), "ERR DUMP payload version or checksum are wrong");
  }
}

void run_restore(Keyspace& keys, Command command) {
  CommandArguments arguments(command);
  const Command operands = arguments.take_strings(3);
  bool replaces = false;
  bool is_absolute = false;
  std::int64_t idle_seconds = 0;
  // IDLETIME and FREQ are mutually exclusive. FREQ is validated, then ignored.
  for (std::string eviction_option; !arguments.at_end();) {
    const std::string option = arguments.take_option();
    if (option == "REPLACE") {
      replaces = true;
    } else if (option == "ABSTTL") {
      is_absolute = true;
    } else if (option == "IDLETIME" && eviction_option != "FREQ") {
      eviction_option = option;
      idle_seconds = arguments.take_integer();
      if (idle_seconds < 0) throw CommandFailure("Invalid IDLETIME value, must be >= 0");
    } else if (option == "FREQ" && eviction_option != "IDLETIME") {
      eviction_option = option;
      if (static_cast<std::uint64_t>(arguments.take_integer()) > 255) {
        throw CommandFailure("Invalid FREQ value, must be >= 0 and <= 255");
      }
    } else {
      throw_invalid_option();
    }
  }
  const std::string key =
      keys.resolve_key(operands[0], replaces ? KeyRequirement::any_type : KeyRequirement::absence);
  if (!replaces && keys.get_store().contains(key)) {
    throw CommandFailure("Target key name already exists.", "BUSYKEY");
  }
  const std::int64_t time = require_integer(operands[1]);
  if (time < 0) throw CommandFailure("Invalid TTL value, must be >= 0");
  DumpedValue dumped = parse_payload(keys, operands[2]);
  if (dumped.type != RedisType::string) dumped.value = keys.make_placeholder(dumped.type);
  keys.get_store().set(key, dumped.value,
                       time == 0 ? never : arguments.to_expiry(time, {1, is_absolute}, keys));
  keys.on_key_changed(operands[0]);
  keys.set_idle_time(operands[0], std::chrono::seconds(idle_seconds));
  keys.get_reply().write_ok();
}

}  // namespace

constexpr CommandGroup kKeyCommands = {
    {"DEL", -2, run_del, kAllKeys, SharedCommand::only_deletes},
    {"UNLINK", -2, run_del, kAllKeys, SharedCommand::only_deletes},
    {"EXPIRE", -3, run_expire<TimeUnit{1000, false}>},
    {"PEXPIRE", -3, run_expire<TimeUnit{1, false}>},
    {"EXPIREAT", -3, run_expire<TimeUnit{1000, true}>},
    {"PEXPIREAT", -3, run_expire<TimeUnit{1, true}>},
    {"PERSIST", 2, run_persist},
    {"RENAME", 3, run_rename<true>, kTwoKeys},
    {"RENAMENX", 3, run_rename<false>, kTwoKeys},
    {"MOVE", 3, run_move},
    {"COPY", -3, run_copy, kTwoKeys},
    {"RESTORE", -4, run_restore},
    {"RESTORE-ASKING", 0, run_restore},
};

}  // namespace ttlstore::formats
