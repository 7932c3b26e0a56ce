#define XXH_INLINE_ALL
#include <xxhash.h>

#include <format>

#include "base/text.hpp"
#include "commands/command_groups.hpp"

namespace ttlstore::formats {
namespace {

// IFEQ and IFNE compare the value with the operand, and IFDEQ and IFDNE its digest.
struct Comparison {
  bool expects_equal;
  bool by_digest;
  std::string_view operand;

  [[nodiscard]] bool matches(const std::optional<std::string>& value) const {
    if (!value) return !expects_equal;
    if (!by_digest) return (*value == operand) == expects_equal;
    const std::string digest = std::format("{:016X}", XXH3_64bits(value->data(), value->size()));
    return (digest == to_upper(operand)) == expects_equal;
  }
};

Comparison parse_comparison(std::string_view argument, CommandArguments& arguments) {
  const std::string option = parse_choice(argument, {"IFEQ", "IFNE", "IFDEQ", "IFDNE"});
  return {option.ends_with("EQ"), option.starts_with("IFD"), arguments.take_string()};
}

struct SetArguments {
  Expiry expiry = never;
  When when = When::always;
  bool reads_previous = false;
  std::optional<Comparison> comparison{};

  [[nodiscard]] KeyRequirement get_key_requirement() const {
    if (reads_previous || comparison) return KeyRequirement::string;
    const bool keeps_deadline = expiry.kind() == Expiry::Kind::keep && when != When::present;
    return when == When::absent || keeps_deadline ? KeyRequirement::absence
                                                  : KeyRequirement::any_type;
  }
};

// EX, PX, EXAT or PXAT with its time, or KEEPTTL or PERSIST. As in Redis, the same option may be
// repeated, and the time is validated only after all options are parsed.
struct TimeOption {
  std::string name{};
  std::string_view time{};

  // Returns false if `option` is neither `flag_option` nor a time unit.
  bool parse(const std::string& option, std::string_view flag_option, CommandArguments& arguments) {
    if (option != flag_option && !parse_time_unit(option)) return false;
    if (!name.empty() && name != option) throw_invalid_option();
    name = option;
    if (option != flag_option) time = arguments.take_string();
    return true;
  }

  [[nodiscard]] Expiry get_expiry(const CommandArguments& arguments, const Keyspace& keys) const {
    if (const auto unit = parse_time_unit(name))
      return arguments.to_future_expiry(time, *unit, keys);
    return name == "KEEPTTL" ? keep : never;
  }
};

SetArguments parse_set_arguments(CommandArguments& arguments, const Keyspace& keys) {
  SetArguments options;
  if (arguments.at_end()) return options;
  TimeOption time;
  while (!arguments.at_end()) {
    const std::string option = arguments.take_option();
    if (time.parse(option, "KEEPTTL", arguments)) continue;
    if (option == "NX" || option == "XX") {
      const When when = option == "NX" ? When::absent : When::present;
      if (options.when != When::always && options.when != when) throw_invalid_option();
      options.when = when;
    } else if (option == "GET") {
      options.reads_previous = true;
    } else {
      if (options.comparison) throw_invalid_option();
      options.comparison = parse_comparison(option, arguments);
    }
  }
  if (options.comparison && options.when != When::always) throw_invalid_option();
  options.expiry = time.get_expiry(arguments, keys);
  return options;
}

SetResult set_key(Keyspace& keys, std::string_view name, std::string_view value,
                  const SetArguments& options) {
  const std::string key = keys.resolve_key(name, options.get_key_requirement());
  Commands& store = keys.get_store();
  SetResult result = options.comparison ? SetResult{.previous = store.get(key)}
                                        : store.set(key, value, options.expiry,
                                                    {options.when, options.reads_previous});
  // The server runs a comparison in a batch, so no other process writes between the get and the
  // set.
  if (options.comparison && options.comparison->matches(result.previous))
    result.applied = store.set(key, value, options.expiry).applied;
  if (result.applied) keys.on_key_changed(name);
  return result;
}

// Sets all of `pairs`, or none if the condition fails.
bool set_pairs(Keyspace& keys, Command pairs, const SetArguments& options) {
  const KeyRequirement requirement = options.get_key_requirement();
  for (std::size_t index = 0; index < pairs.size() && options.when != When::always; index += 2) {
    const bool is_present = keys.get_store().contains(keys.resolve_key(pairs[index], requirement));
    if (is_present != (options.when == When::present)) return false;
  }
  for (std::size_t index = 0; index < pairs.size(); index += 2) {
    keys.get_store().set(keys.resolve_key(pairs[index], requirement), pairs[index + 1],
                         options.expiry);
    keys.on_key_changed(pairs[index]);
  }
  return true;
}

void run_set(Keyspace& keys, Command command) {
  CommandArguments arguments(command);
  const Command pair = arguments.take_strings(2);
  const SetArguments options = parse_set_arguments(arguments, keys);
  const SetResult result = set_key(keys, pair[0], pair[1], options);
  if (options.reads_previous) return keys.get_reply().write_bulk_or_null(result.previous);
  result.applied ? keys.get_reply().write_ok() : keys.get_reply().write_null();
}

void run_setnx(Keyspace& keys, Command command) {
  const auto [name, value] = unpack_arguments<2>(command);
  keys.get_reply().write_boolean(set_key(keys, name, value, {.when = When::absent}).applied);
}

void run_getset(Keyspace& keys, Command command) {
  const auto [name, value] = unpack_arguments<2>(command);
  const SetResult result = set_key(keys, name, value, {.reads_previous = true});
  keys.get_reply().write_bulk_or_null(result.previous);
}

template <TimeUnit Unit>
void run_setex(Keyspace& keys, Command command) {
  const auto [name, ttl, value] = unpack_arguments<3>(command);
  const Expiry expiry = CommandArguments(command).to_future_expiry(ttl, Unit, keys);
  set_key(keys, name, value, {.expiry = expiry});
  keys.get_reply().write_ok();
}

template <When Condition>
void run_mset(Keyspace& keys, Command command) {
  const Command pairs = CommandArguments(command).take_remaining();
  if (pairs.size() % 2 != 0) {
    throw SyntaxError("the last key has no value", format_arity_error(command.front()));
  }
  const bool applied = set_pairs(keys, pairs, {.when = Condition});
  Condition == When::always ? keys.get_reply().write_ok() : keys.get_reply().write_boolean(applied);
}

void run_msetex(Keyspace& keys, Command command) {
  CommandArguments arguments(command);
  const std::int64_t count = arguments.take_integer();
  if (count <= 0) throw SyntaxError("the key count is not positive");
  const Command pairs = arguments.take_strings(2 * static_cast<std::uint64_t>(count));
  const SetArguments options = parse_set_arguments(arguments, keys);
  if (options.reads_previous || options.comparison) throw_invalid_option();
  keys.get_reply().write_boolean(set_pairs(keys, pairs, options));
}

void run_getex(Keyspace& keys, Command command) {
  CommandArguments arguments(command);
  const std::string_view name = arguments.take_string();
  TimeOption time;
  while (!arguments.at_end()) {
    if (!time.parse(arguments.take_option(), "PERSIST", arguments)) throw_invalid_option();
  }
  const std::string key = keys.resolve_key(name, KeyRequirement::string);
  const std::optional<std::string> value = keys.get_store().get(key);
  if (value && !time.name.empty()) {
    const ExpireOptions conditions{.xx = time.name == "PERSIST"};
    if (keys.get_store().expire(key, time.get_expiry(arguments, keys), conditions)) {
      keys.on_key_changed(name);
    }
  }
  keys.get_reply().write_bulk_or_null(value);
}

void run_getdel(Keyspace& keys, Command command) {
  const auto [name] = unpack_arguments<1>(command);
  const auto value = keys.get_store().get_and_erase(keys.resolve_key(name, KeyRequirement::string));
  if (value) keys.on_key_changed(name);
  keys.get_reply().write_bulk_or_null(value);
}

void erase_if_matches(Keyspace& keys, std::string_view name, std::optional<Comparison> comparison) {
  const std::string key =
      keys.resolve_key(name, comparison ? KeyRequirement::string : KeyRequirement::any_type);
  const bool is_match = !comparison || comparison->matches(keys.get_store().get(key));
  reply_with_change_flag(keys, name, is_match && keys.get_store().erase(key));
}

void run_delex(Keyspace& keys, Command command) {
  CommandArguments arguments(command);
  const std::string_view name = arguments.take_string();
  std::optional<Comparison> comparison;
  if (!arguments.at_end()) comparison = parse_comparison(arguments.take_string(), arguments);
  arguments.require_end();
  erase_if_matches(keys, name, comparison);
}

void run_delifeq(Keyspace& keys, Command command) {
  const auto [name, operand] = unpack_arguments<2>(command);
  erase_if_matches(keys, name,
                   Comparison{.expects_equal = true, .by_digest = false, .operand = operand});
}

}  // namespace

constexpr CommandGroup kSetCommands = {
    {"SET", -3, run_set},
    {"SETNX", 3, run_setnx},
    {"GETSET", 3, run_getset},
    {"SETEX", 4, run_setex<TimeUnit{1000, false}>},
    {"PSETEX", 4, run_setex<TimeUnit{1, false}>},
    {"MSET", -3, run_mset<When::always>, {1, -1, 2}},
    {"MSETNX", -3, run_mset<When::absent>, {1, -1, 2}},
    {"MSETEX", 0, run_msetex, {}},
    {"GETEX", -2, run_getex},
    {"GETDEL", 2, run_getdel, kOneKey, SharedCommand::only_deletes},
    {"DELEX", -2, run_delex, kOneKey, SharedCommand::only_deletes},
    {"DELIFEQ", 3, run_delifeq, kOneKey, SharedCommand::only_deletes},
};

}  // namespace ttlstore::formats
