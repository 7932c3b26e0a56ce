#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <format>
#include <optional>
#include <string>
#include <string_view>

#include <ttlstore/options.hpp>

#include "base/text.hpp"
#include "commands/redis_commands.hpp"

namespace ttlstore::formats {

// The unit of a time argument: EX, PX, EXAT or PXAT.
struct TimeUnit {
  std::int64_t milliseconds;
  bool is_absolute;
};

// Returns std::nullopt unless `option` is EX, PX, EXAT or PXAT.
[[nodiscard]] inline std::optional<TimeUnit> parse_time_unit(std::string_view option) {
  if (option != "PXAT" && option != "PX" && option != "EXAT" && option != "EX") return std::nullopt;
  return TimeUnit{option.starts_with('E') ? 1000 : 1, option.ends_with("AT")};
}

inline constexpr const char* kNotAnInteger = "value is not an integer or out of range";

// Throws SyntaxError with the Redis error text `message` unless `argument` is a 64-bit integer.
[[nodiscard]] inline std::int64_t require_integer(std::string_view argument,
                                                  std::string_view message = kNotAnInteger) {
  if (const std::optional<std::int64_t> number = parse_int64(argument)) return *number;
  throw SyntaxError("an argument is not a 64-bit integer", std::string("ERR ").append(message));
}

// The message omits the option: in an inline command with missing quotes, it is part of a value.
[[noreturn]] inline void throw_invalid_option(const std::string& reply = "ERR syntax error") {
  throw SyntaxError("unknown or conflicting option", reply);
}

using Choices = std::initializer_list<std::string_view>;

// Returns `argument` in upper case. Throws SyntaxError with `reply` unless that is in `choices`.
inline std::string parse_choice(std::string_view argument, Choices choices,
                                const char* reply = "ERR syntax error") {
  std::string choice = to_upper(argument);
  if (!std::ranges::contains(choices, choice)) throw_invalid_option(reply);
  return choice;
}

// Consumes a command's arguments in order. Throws SyntaxError for a missing or malformed one.
class CommandArguments {
 public:
  explicit CommandArguments(Command command)
      : name_(command.front()), remaining_(command.subspan(1)) {}

  [[nodiscard]] bool at_end() const { return remaining_.empty(); }
  [[nodiscard]] std::size_t get_remaining_count() const { return remaining_.size(); }

  void require_end() const {
    if (!at_end()) throw SyntaxError("too many arguments");
  }

  std::string_view take_string() { return take_strings(1).front(); }

  Command take_strings(std::uint64_t count) {
    if (count > remaining_.size()) throw SyntaxError("too few arguments");
    const Command taken = remaining_.first(count);
    remaining_ = remaining_.subspan(count);
    return taken;
  }

  Command take_remaining() { return take_strings(std::max<std::size_t>(remaining_.size(), 1)); }

  std::int64_t take_integer() { return require_integer(take_string()); }

  std::uint64_t take_database() {
    const std::int64_t number = take_integer();
    if (static_cast<std::uint64_t>(number) < kMaxDatabases) return number;
    throw SyntaxError(
        "database index out of range",
        number >= INT32_MIN && number <= INT32_MAX
            ? "ERR DB index is out of range"
            : "ERR value is out of range, value must between -2147483648 and 2147483647");
  }

  // These return the next argument in upper case.
  std::string take_option() { return to_upper(take_string()); }
  std::string take_choice(Choices choices) { return parse_choice(take_string(), choices); }

  // A `count` of zero or less gives an expired deadline. Throws CommandFailure on overflow.
  [[nodiscard]] Expiry to_expiry(std::int64_t count, TimeUnit unit, const Keyspace& keys) const {
    const std::int64_t origin = unit.is_absolute ? 0 : keys.get_time().time_since_epoch().count();
    std::int64_t deadline = 0;
    if (__builtin_mul_overflow(count, unit.milliseconds, &deadline) ||
        __builtin_add_overflow(deadline, origin, &deadline)) {
      throw_invalid_time();
    }
    return TimePoint(std::chrono::milliseconds(count > 0 ? deadline : 0));
  }

  // Like to_expiry(), but throws CommandFailure unless `count` is positive, as SET does.
  [[nodiscard]] Expiry to_future_expiry(std::string_view count, TimeUnit unit,
                                        const Keyspace& keys) const {
    const std::int64_t number = require_integer(count);
    if (number <= 0) throw_invalid_time();
    return to_expiry(number, unit, keys);
  }

 private:
  [[noreturn]] void throw_invalid_time() const {
    throw CommandFailure(std::format("invalid expire time in '{}' command", to_lower(name_)));
  }

  std::string_view name_;
  Command remaining_;
};

// Returns the arguments of `command`. Throws SyntaxError unless there are exactly `Count`.
template <std::size_t Count>
[[nodiscard]] std::array<std::string_view, Count> unpack_arguments(Command command) {
  CommandArguments arguments(command);
  std::array<std::string_view, Count> result;
  for (std::string_view& argument : result) argument = arguments.take_string();
  arguments.require_end();
  return result;
}

// Returns the Redis error reply for a wrong argument count.
[[nodiscard]] inline std::string format_arity_error(std::string_view name) {
  return std::format("ERR wrong number of arguments for '{}' command", to_lower(name));
}

// Throws SyntaxError unless the flush `command` has SYNC, ASYNC or no argument.
inline void check_flush_mode(Command command) {
  CommandArguments arguments(command);
  if (!arguments.at_end()) arguments.take_choice({"SYNC", "ASYNC"});
  arguments.require_end();
}

// Throws CommandFailure if `size` exceeds max_value_size.
inline void check_string_size(std::uint64_t size) {
  if (size <= max_value_size) return;
  throw CommandFailure("string exceeds maximum allowed size (proto-max-bulk-len)");
}

}  // namespace ttlstore::formats
