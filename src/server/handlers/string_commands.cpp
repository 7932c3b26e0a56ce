// The commands that read strings. The handlers that write them are in src/commands.
#include <algorithm>
#include <bit>
#include <vector>

#include "server/server_context.hpp"
#include "server/session.hpp"

namespace ttlstore::server {
namespace {

void run_get(Session& session, Command command) {
  session.reply.write_bulk_or_null(session.find_value(command[1]));
}

void run_mget(Session& session, Command command) {
  session.reply.begin_array(command.size() - 1);
  for (const std::string_view key : command.subspan(1)) {
    if (!session.reply.has_overflowed()) session.reply.write_bulk_or_null(session.find_value(key));
  }
}

void run_strlen(Session& session, Command command) {
  const auto metadata = session.get_store().get_metadata(command[1]);
  session.reply.write_integer(metadata ? metadata->value_size : 0);
}

// An inclusive range. A negative index counts from the end.
struct Range {
  std::int64_t first = 0;
  std::int64_t last = -1;

  [[nodiscard]] bool is_reversed() const { return last < first && first < 0; }
  [[nodiscard]] std::int64_t size() const { return last < first ? 0 : last - first + 1; }

  // Resolves negative indexes, and clamps the range to a sequence of `length` elements.
  [[nodiscard]] Range clamp_to(std::int64_t length) const {
    const auto resolve_index = [&](std::int64_t index) {
      return index < 0 ? std::max<std::int64_t>(length + index, 0) : index;
    };
    return {std::min(resolve_index(first), length), std::min(resolve_index(last), length - 1)};
  }

  [[nodiscard]] Range to_bit_range(const std::string& value, bool counts_bits) const {
    if (counts_bits) return clamp_to(8 * std::ssize(value));
    const Range bytes = clamp_to(std::ssize(value));
    return {8 * bytes.first, 8 * bytes.last + 7};
  }

  // Returns the mask of the bits of byte number `byte` that lie in this bit range.
  [[nodiscard]] std::uint8_t get_byte_mask(std::int64_t byte) const {
    const int from_first = byte == first / 8 ? 0xff >> first % 8 : 0xff;
    return static_cast<std::uint8_t>(byte == last / 8 ? from_first & 0xff80 >> last % 8
                                                      : from_first);
  }
};

// Returns the part of a value of `value_size` bytes to reply with. Throws if it is too large.
Range resolve_reply_range(Session& session, const Range& requested, std::uint64_t value_size) {
  if (requested.is_reversed()) return {};
  const Range range = requested.clamp_to(static_cast<std::int64_t>(value_size));
  formats::check_string_size(static_cast<std::uint64_t>(range.size()));
  session.require_memory(static_cast<std::uint64_t>(range.size()));
  return range;
}

// The size and the bytes must come from the same value, so outside a batch this uses a ValueReader.
void run_getrange(Session& session, Command command) {
  const Range requested{formats::require_integer(command[2]), formats::require_integer(command[3])};
  const std::string_view key = command[1];
  if (store::KeyspaceAccessor& keyspace = session.get_store(); keyspace.is_in_batch()) {
    const auto metadata = keyspace.get_metadata(key);
    const Range range =
        resolve_reply_range(session, requested, metadata ? metadata->value_size : 0);
    const auto bytes = keyspace.get_range(key, static_cast<std::uint64_t>(range.first),
                                          static_cast<std::uint64_t>(range.size()));
    return session.reply.write_bulk(bytes ? std::string_view(*bytes) : "");
  }
  const std::optional<ValueReader> reader = session.context.store.open_reader(key);
  if (!reader) return session.reply.write_bulk("");
  const Range range = resolve_reply_range(session, requested, reader->size());
  std::string& bytes = session.context.value_buffer;
  bytes.resize(static_cast<std::size_t>(range.size()));
  reader->read(static_cast<std::uint64_t>(range.first), bytes);
  session.reply.write_bulk(bytes);
}

bool is_bit_unit(std::string_view argument) {
  return formats::parse_choice(argument, {"BIT", "BYTE"}) == "BIT";
}

void run_bitcount(Session& session, Command command) {
  const std::string* value = session.find_value(command[1]);
  if (value == nullptr) return session.reply.write_integer(0);
  if (command.size() == 3 || command.size() > 5) formats::throw_invalid_option();
  Range requested;
  if (command.size() > 2) {
    requested = {formats::require_integer(command[2]), formats::require_integer(command[3])};
  }
  if (requested.is_reversed()) return session.reply.write_integer(0);
  const Range bits = requested.to_bit_range(*value, command.size() == 5 && is_bit_unit(command[4]));
  std::int64_t count = 0;
  for (std::int64_t index = bits.first / 8; bits.size() > 0 && index <= bits.last / 8; ++index) {
    count += std::popcount(static_cast<std::uint8_t>((*value)[index] & bits.get_byte_mask(index)));
  }
  session.reply.write_integer(count);
}

void run_bitpos(Session& session, Command command) {
  const std::int64_t bit = formats::require_integer(command[2]);
  if (bit != 0 && bit != 1) throw CommandFailure("The bit argument must be 1 or 0.");
  const std::string* value = session.find_value(command[1]);
  if (value == nullptr) return session.reply.write_integer(-bit);
  if (command.size() > 6) formats::throw_invalid_option();
  Range requested;
  if (command.size() > 3) requested.first = formats::require_integer(command[3]);
  const bool counts_bits = command.size() == 6 && is_bit_unit(command[5]);
  const bool has_end = command.size() > 4;
  if (has_end) requested.last = formats::require_integer(command[4]);

  const Range bits = requested.to_bit_range(*value, counts_bits);
  if (bits.size() == 0) return session.reply.write_integer(-1);
  for (std::int64_t index = bits.first / 8; index <= bits.last / 8; ++index) {
    const int byte = bit == 1 ? (*value)[index] : ~(*value)[index];
    const auto matching_bits = static_cast<std::uint8_t>(byte & bits.get_byte_mask(index));
    if (matching_bits != 0)
      return session.reply.write_integer(8 * index + std::countl_zero(matching_bits));
  }
  // Without an explicit end, the string is treated as padded with zero bits.
  session.reply.write_integer(bit == 0 && !has_end ? bits.last + 1 : -1);
}

struct CommonSubsequence {
  // A run of bytes that is contiguous in both strings.
  struct Match {
    std::int64_t first_offset;
    std::int64_t second_offset;
    std::int64_t length;
  };

  std::string text;
  std::vector<Match> matches;  // In descending order of offset.
};

// Breaks ties as Redis does. Allocates one bit for each pair of input bytes.
CommonSubsequence compute_lcs(std::string_view first, std::string_view second) {
  if (first.empty() || second.empty()) return {};
  // For each pair of prefixes whose last bytes differ: whether backtracking shortens `first`.
  std::vector<bool> drops_first(first.size() * second.size());
  std::vector<std::uint32_t> previous_lengths(second.size() + 1);
  std::vector<std::uint32_t> lengths(second.size() + 1);
  for (std::size_t row = 0; row < first.size(); ++row) {
    previous_lengths.swap(lengths);
    for (std::size_t column = 0; column < second.size(); ++column) {
      drops_first[row * second.size() + column] = previous_lengths[column + 1] > lengths[column];
      lengths[column + 1] = first[row] == second[column]
                                ? previous_lengths[column] + 1
                                : std::max(previous_lengths[column + 1], lengths[column]);
    }
  }

  CommonSubsequence found;
  bool is_in_match = false;
  for (auto row = std::ssize(first) - 1, column = std::ssize(second) - 1;
       row >= 0 && column >= 0;) {
    const bool is_equal = first[row] == second[column];
    if (is_equal) {
      if (!is_in_match) found.matches.emplace_back();
      found.text += first[row];
      found.matches.back() = {row--, column--, found.matches.back().length + 1};
    } else {
      --(drops_first[row * second.size() + column] ? row : column);
    }
    is_in_match = is_equal;
  }
  std::ranges::reverse(found.text);
  return found;
}

void run_lcs(Session& session, Command command) {
  CommandArguments arguments(command);
  for (const std::string_view key : command.subspan(1, 2)) session.require_memory_for_value(key);
  const std::string first = session.get_store().get(arguments.take_string()).value_or("");
  const std::string second = session.get_store().get(arguments.take_string()).value_or("");
  bool returns_length = false;
  bool returns_matches = false;
  bool returns_match_lengths = false;
  std::int64_t min_match_length = 0;
  while (!arguments.at_end()) {
    const std::string option = arguments.take_choice({"LEN", "IDX", "WITHMATCHLEN", "MINMATCHLEN"});
    returns_length |= option == "LEN";
    returns_matches |= option == "IDX";
    returns_match_lengths |= option == "WITHMATCHLEN";
    if (option == "MINMATCHLEN") min_match_length = arguments.take_integer();
  }
  if (returns_length && returns_matches) {
    throw CommandFailure("If you want both the length and indexes, please just use IDX.");
  }
  // Redis's memory limit, which here bounds the running time.
  if ((first.size() + 1) * (second.size() + 1) > max_value_size / sizeof(std::uint32_t)) {
    throw CommandFailure(
        "Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len");
  }
  // The working memory of compute_lcs().
  const std::size_t column_count = first.empty() ? 0 : second.size();
  session.require_memory(first.size() * column_count / 8 +
                         2 * sizeof(std::uint32_t) * column_count);
  CommonSubsequence found = compute_lcs(first, second);
  ReplyWriter& reply = session.reply;
  if (returns_length) return reply.write_integer(std::ssize(found.text));
  if (!returns_matches) return reply.write_bulk(found.text);

  std::erase_if(found.matches, [&](const auto& match) { return match.length < min_match_length; });
  reply.begin_map(2);
  reply.write_bulk("matches");
  reply.begin_array(found.matches.size());
  for (const CommonSubsequence::Match& match : found.matches) {
    reply.begin_array(returns_match_lengths ? 3 : 2);
    for (const std::int64_t start : {match.first_offset, match.second_offset}) {
      reply.begin_array(2);
      reply.write_values(start, start + match.length - 1);
    }
    if (returns_match_lengths) reply.write_integer(match.length);
  }
  reply.write_values("len", std::ssize(found.text));
}

}  // namespace

constexpr CommandGroup kStringCommands = {
    {"get", 2, run_get, reads, kOneKey},         {"mget", -2, run_mget, reads, kAllKeys},
    {"strlen", 2, run_strlen, reads, kOneKey},   {"getrange", 4, run_getrange, reads, kOneKey},
    {"substr", 4, run_getrange, reads, kOneKey}, {"bitcount", -2, run_bitcount, reads, kOneKey},
    {"bitpos", -3, run_bitpos, reads, kOneKey},  {"lcs", -3, run_lcs, reads, kTwoKeys},
};

}  // namespace ttlstore::server
