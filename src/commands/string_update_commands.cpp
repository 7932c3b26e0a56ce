#include <cctype>
#include <cerrno>
#include <cmath>
#include <cstdlib>
#include <format>
#include <utility>

#include <ttlstore/error.hpp>

#include "commands/command_groups.hpp"

namespace ttlstore::formats {
namespace {

template <int Sign, bool TakesAmount>
void run_increment(Keyspace& keys, Command command) {
  CommandArguments arguments(command);
  const std::string_view name = arguments.take_string();
  const std::int64_t amount = TakesAmount ? arguments.take_integer() : 1;
  arguments.require_end();
  if (Sign < 0 && amount == INT64_MIN) throw CommandFailure("decrement would overflow");
  try {
    keys.get_reply().write_integer(
        keys.get_store().increment(keys.resolve_key(name, KeyRequirement::string), Sign * amount));
  } catch (const Error& error) {
    if (error.code() == Errc::not_an_integer) throw CommandFailure(kNotAnInteger);
    if (error.code() == Errc::overflow)
      throw CommandFailure("increment or decrement would overflow");
    throw;
  }
  keys.on_key_changed(name);
}

long double parse_long_double(std::string_view argument) {
  constexpr std::size_t kMaxFloatLength = 5119;  // As in Redis.
  const std::string text(argument.substr(0, kMaxFloatLength));
  char* end = nullptr;
  errno = 0;
  const long double number = std::strtold(text.c_str(), &end);
  const bool is_out_of_range = errno == ERANGE && (std::isinf(number) || number == 0);
  if (text.empty() || std::isspace(static_cast<unsigned char>(text.front())) != 0 ||
      std::cmp_not_equal(end - text.data(), argument.size()) || is_out_of_range ||
      std::isnan(number)) {
    throw CommandFailure("value is not a valid float");
  }
  return number;
}

void run_incrbyfloat(Keyspace& keys, Command command) {
  const auto [name, increment] = unpack_arguments<2>(command);
  const std::string key = keys.resolve_key(name, KeyRequirement::string);
  const std::string current = keys.get_store().get(key).value_or("0");
  const long double sum = parse_long_double(current) + parse_long_double(increment);
  if (!std::isfinite(sum)) throw CommandFailure("increment would produce NaN or Infinity");
  // Redis prints 17 decimal digits and strips trailing zeros.
  std::string text = std::format("{:.17f}", sum);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  if (text == "-0") text = "0";
  keys.get_store().set(key, text, keep);
  keys.on_key_changed(name);
  keys.get_reply().write_bulk(text);
}

// Writes `bytes` at `offset`, which defaults to the end, and replies with the new length.
void write_bytes(Keyspace& keys, std::string_view name, std::string_view bytes,
                 std::optional<std::uint64_t> offset) {
  keys.update_string(name, [&](std::string& value) {
    const std::uint64_t start = offset.value_or(value.size());
    check_string_size(start + bytes.size());
    keys.require_memory(start + bytes.size());
    value.reserve(start + bytes.size());  // One allocation for both the padding and `bytes`.
    if (value.size() < start) value.resize(start);
    value.replace(start, bytes.size(), bytes);
    keys.get_reply().write_integer(std::ssize(value));
  });
  keys.on_key_changed(name);
}

void run_append(Keyspace& keys, Command command) {
  const auto [name, suffix] = unpack_arguments<2>(command);
  write_bytes(keys, name, suffix, std::nullopt);
}

void run_setrange(Keyspace& keys, Command command) {
  const auto [name, offset_text, bytes] = unpack_arguments<3>(command);
  const std::int64_t offset = require_integer(offset_text);
  if (offset < 0) throw CommandFailure("offset is out of range");
  if (!bytes.empty()) return write_bytes(keys, name, bytes, offset);
  keys.get_reply().write_integer(std::ssize(read_string_or_empty(keys, name)));
}

}  // namespace

constexpr CommandGroup kStringUpdateCommands = {
    {"INCR", 2, run_increment<1, false>},  {"DECR", 2, run_increment<-1, false>},
    {"INCRBY", 3, run_increment<1, true>}, {"DECRBY", 3, run_increment<-1, true>},
    {"INCRBYFLOAT", 3, run_incrbyfloat},   {"APPEND", 3, run_append},
    {"SETRANGE", 4, run_setrange},
};

}  // namespace ttlstore::formats
