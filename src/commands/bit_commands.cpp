#include <algorithm>
#include <format>
#include <vector>

#include <ttlstore/options.hpp>

#include "base/text.hpp"
#include "commands/command_groups.hpp"

namespace ttlstore::formats {
namespace {

__extension__ using Int128 = __int128;

enum class Overflow : std::uint8_t { wrap, saturate, fail };

// An integer inside a string. Bit 0 is the top bit of the first byte.
struct BitField {
  bool is_signed = false;
  std::int64_t width = 1;
  std::uint64_t offset = 0;

  [[nodiscard]] Int128 get_modulus() const { return Int128{1} << width; }
  [[nodiscard]] Int128 get_min() const { return is_signed ? -get_modulus() / 2 : 0; }
  [[nodiscard]] Int128 get_max() const { return get_min() + get_modulus() - 1; }

  [[nodiscard]] std::uint64_t get_end_byte() const { return (offset + width + 7) / 8; }

  [[nodiscard]] Int128 wrap(Int128 number) const {
    number &= get_modulus() - 1;
    return number > get_max() ? number - get_modulus() : number;
  }

  // Bits beyond the end of `value` read as zero.
  [[nodiscard]] Int128 read(const std::string& value) const {
    Int128 number = 0;
    for (std::uint64_t bit = offset; bit < offset + width; ++bit) {
      const auto byte = static_cast<unsigned char>(bit / 8 < value.size() ? value[bit / 8] : 0);
      number = number << 1 | ((byte >> (7 - bit % 8)) & 1);
    }
    return wrap(number);
  }

  // Stores the low `width` bits of `number`.
  void write(std::string& value, Int128 number) const {
    for (std::uint64_t bit = offset + width; bit-- > offset; number >>= 1) {
      const int mask = 0x80 >> (bit % 8);
      char& byte = value[bit / 8];
      byte = static_cast<char>((number & 1) != 0 ? byte | mask : byte & ~mask);
    }
  }
};

struct FieldAccess {
  enum Action : std::uint8_t { get, set, add };

  Action action;
  BitField field;
  std::int64_t operand = 0;
  Overflow overflow = Overflow::wrap;

  // Writes the reply and returns whether `value` changed. For a write, `value` must span the field.
  bool apply(std::string& value, ReplyWriter& reply) const {
    const Int128 before = field.read(value);
    Int128 number = before;
    if (action == add) number += operand;
    if (action == set)
      number = field.is_signed ? Int128{operand} : static_cast<std::uint64_t>(operand);
    const Int128 clamped = std::clamp(number, field.get_min(), field.get_max());
    if (clamped != number && overflow == Overflow::fail) {
      reply.write_null();
      return false;
    }
    const Int128 after = overflow == Overflow::saturate ? clamped : field.wrap(number);
    reply.write_integer(static_cast<std::int64_t>(action == add ? after : before));
    if (after != before) field.write(value, after);
    return after != before;
  }
};

// `argument` is in multiples of `unit` bits.
std::uint64_t parse_bit_offset(std::string_view argument, std::int64_t unit = 1) {
  constexpr const char* kMessage = "bit offset is not an integer or out of range";
  const Int128 offset = Int128{require_integer(argument, kMessage)} * unit;
  if (offset < 0 || offset >= Int128{max_value_size} * 8) throw CommandFailure(kMessage);
  return static_cast<std::uint64_t>(offset);
}

// `type` is for example "u8". `offset` is in bits, or in fields if it starts with '#'.
BitField parse_bit_field(std::string_view type, std::string_view offset) {
  const bool is_signed = type.starts_with('i');
  const std::int64_t width =
      is_signed || type.starts_with('u') ? parse_int64(type.substr(1)).value_or(0) : 0;
  if (width < 1 || width > (is_signed ? 64 : 63)) {
    throw SyntaxError("invalid bit field type",
                      "ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not "
                      "supported but i64 is.");
  }
  if (offset.starts_with('#')) return {is_signed, width, parse_bit_offset(offset.substr(1), width)};
  return {is_signed, width, parse_bit_offset(offset)};
}

std::vector<FieldAccess> parse_field_accesses(CommandArguments& arguments) {
  std::vector<FieldAccess> accesses;
  for (Overflow overflow = Overflow::wrap; !arguments.at_end();) {
    const std::string option = arguments.take_choice({"OVERFLOW", "GET", "SET", "INCRBY"});
    if (option == "OVERFLOW") {
      const std::string name = parse_choice(arguments.take_string(), {"WRAP", "SAT", "FAIL"},
                                            "ERR Invalid OVERFLOW type specified");
      overflow = name == "WRAP"  ? Overflow::wrap
                 : name == "SAT" ? Overflow::saturate
                                 : Overflow::fail;
    } else if (option == "GET") {
      const Command operands = arguments.take_strings(2);
      accesses.push_back({FieldAccess::get, parse_bit_field(operands[0], operands[1])});
    } else {
      const Command operands = arguments.take_strings(3);
      accesses.push_back({option == "SET" ? FieldAccess::set : FieldAccess::add,
                          parse_bit_field(operands[0], operands[1]), require_integer(operands[2]),
                          overflow});
    }
  }
  return accesses;
}

// Returns the string length that the writes require, or 0 if there are no writes.
std::uint64_t get_required_size(std::span<const FieldAccess> accesses) {
  std::uint64_t size = 0;
  for (const FieldAccess& access : accesses) {
    if (access.action != FieldAccess::get) size = std::max(size, access.field.get_end_byte());
  }
  return size;
}

void access_fields(Keyspace& keys, std::string_view name, std::span<const FieldAccess> accesses) {
  const std::uint64_t required_size = get_required_size(accesses);
  check_string_size(required_size);
  keys.require_memory(required_size);
  bool has_changed = false;
  const auto apply_all = [&](std::string& value) {
    // Redis extends the string even for a write that then fails.
    has_changed = value.size() < required_size;
    if (has_changed) value.resize(required_size);
    for (const FieldAccess& access : accesses) has_changed |= access.apply(value, keys.get_reply());
  };
  if (required_size > 0) {
    keys.update_string(name, apply_all);
  } else {
    std::string value = read_string_or_empty(keys, name);
    apply_all(value);
  }
  if (has_changed) keys.on_key_changed(name);
}

template <bool MayWrite>
void run_bitfield(Keyspace& keys, Command command) {
  CommandArguments arguments(command);
  const std::string_view name = arguments.take_string();
  const std::vector<FieldAccess> accesses = parse_field_accesses(arguments);
  if (!MayWrite && get_required_size(accesses) > 0) {
    throw CommandFailure("BITFIELD_RO only supports the GET subcommand");
  }
  keys.get_reply().begin_array(accesses.size());
  access_fields(keys, name, accesses);
}

template <FieldAccess::Action Action>
void run_single_bit(Keyspace& keys, Command command) {
  CommandArguments arguments(command);
  const std::string_view name = arguments.take_string();
  FieldAccess access{Action, {.offset = parse_bit_offset(arguments.take_string())}};
  if (Action == FieldAccess::set) {
    constexpr const char* kMessage = "bit is not an integer or out of range";
    access.operand = require_integer(arguments.take_string(), kMessage);
    if (access.operand != 0 && access.operand != 1) throw CommandFailure(kMessage);
  }
  arguments.require_end();
  access_fields(keys, name, {&access, 1});
}

// The state of a BITOP at one byte index, after some of its sources.
struct BitopAccumulator {
  std::uint8_t primary = 0;  // Starts as the first source's byte.
  std::uint8_t secondary = 0;
};

void accumulate_and(BitopAccumulator& bits, std::uint8_t byte) { bits.primary &= byte; }
void accumulate_or(BitopAccumulator& bits, std::uint8_t byte) { bits.secondary |= byte; }

// `secondary` collects the bits that several sources have.
void accumulate_xor(BitopAccumulator& bits, std::uint8_t byte) {
  bits.secondary |= bits.primary & byte;
  bits.primary ^= byte;
}

struct BitOperation {
  std::string_view name;
  std::size_t min_source_count;
  void (*accumulate)(BitopAccumulator&, std::uint8_t);  // For each source but the first.
  int (*get_result)(int primary, int secondary);
};

constexpr BitOperation kBitOperations[] = {
    {"AND", 1, accumulate_and, [](int primary, int) { return primary; }},
    {"OR", 1, accumulate_or, [](int primary, int secondary) { return primary | secondary; }},
    {"XOR", 1, accumulate_xor, [](int primary, int) { return primary; }},
    {"NOT", 1, accumulate_or, [](int primary, int) { return ~primary; }},
    {"DIFF", 2, accumulate_or, [](int primary, int secondary) { return primary & ~secondary; }},
    {"DIFF1", 2, accumulate_or, [](int primary, int secondary) { return ~primary & secondary; }},
    {"ANDOR", 2, accumulate_or, [](int primary, int secondary) { return primary & secondary; }},
    {"ONE", 1, accumulate_xor, [](int primary, int secondary) { return primary & ~secondary; }},
};

// Reads one source at a time, so that memory use is independent of the source count.
std::string combine_sources(Keyspace& keys, const BitOperation& operation, Command names) {
  std::vector<BitopAccumulator> accumulators;
  for (const std::string_view& name : names) {
    const std::string source = read_string_or_empty(keys, name);
    accumulators.resize(std::max(accumulators.size(), source.size()));
    for (std::size_t index = 0; index < accumulators.size(); ++index) {
      const auto byte = static_cast<std::uint8_t>(index < source.size() ? source[index] : 0);
      if (&name == names.data()) {
        accumulators[index].primary = byte;
      } else {
        operation.accumulate(accumulators[index], byte);
      }
    }
  }
  std::string result(accumulators.size(), '\0');
  std::ranges::transform(accumulators, result.begin(), [&](BitopAccumulator bits) {
    return static_cast<char>(operation.get_result(bits.primary, bits.secondary));
  });
  return result;
}

void run_bitop(Keyspace& keys, Command command) {
  CommandArguments arguments(command);
  const auto* operation =
      std::ranges::find(kBitOperations, arguments.take_option(), &BitOperation::name);
  if (operation == std::end(kBitOperations)) throw_invalid_option();
  const std::string_view target = arguments.take_string();
  const Command names = arguments.take_remaining();
  const bool is_unary = operation->name == "NOT";
  if (names.size() < operation->min_source_count || (is_unary && names.size() > 1)) {
    throw SyntaxError("wrong number of source keys",
                      std::format("ERR BITOP {} must be called with {}.", operation->name,
                                  is_unary ? "a single source key" : "at least two source keys"));
  }

  const std::string result = combine_sources(keys, *operation, names);
  const std::string key = keys.resolve_key(target);
  if (result.empty() ? keys.get_store().erase(key) : keys.get_store().set(key, result).applied) {
    keys.on_key_changed(target);
  }
  keys.get_reply().write_integer(std::ssize(result));
}

}  // namespace

constexpr CommandGroup kBitCommands = {
    {"SETBIT", 4, run_single_bit<FieldAccess::set>},
    {"GETBIT", 3, run_single_bit<FieldAccess::get>, kOneKey, SharedCommand::reads},
    {"BITFIELD", -2, run_bitfield<true>},
    {"BITFIELD_RO", -2, run_bitfield<false>, kOneKey, SharedCommand::reads},
    {"BITOP", -4, run_bitop, {2, -1, 1}},
};

}  // namespace ttlstore::formats
