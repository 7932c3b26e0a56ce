#include "codec/rdb_decoder.hpp"

#include <liblzf/lzf.h>

#include <algorithm>
#include <format>

#include <ttlstore/options.hpp>

#include "base/coding.hpp"
#include "codec/crc64.hpp"
#include "codec/rdb_codes.hpp"

namespace ttlstore::formats {
namespace {

constexpr std::uint64_t kMaxRedisVersion = 15;
constexpr std::uint64_t kMinValkeyVersion = 80;
constexpr std::uint64_t kMaxValkeyVersion = 81;
constexpr std::uint64_t kFirstHashTemplateVersion = 15;
constexpr std::uint64_t kFirstPathHashVersion = 81;

// From this type code on, Valkey and Redis assign different meanings.
constexpr std::uint8_t kFirstDivergentType = 22;

// The longest LZF back-reference expands 3 bytes to 264.
constexpr std::uint64_t kMaxLzfRatio = 88;

template <std::signed_integral T>
void append_integer_as_text(BufferedReader& input, std::string& to) {
  const auto bits = decode_fixed<std::make_unsigned_t<T>>(input.take(sizeof(T)).data());
  to += std::to_string(static_cast<T>(bits));
}

std::size_t find_closing_bracket(std::string_view layout, std::size_t index) {
  for (int depth = 1; depth > 0;) {
    ++index;
    depth += static_cast<int>(layout[index] == '[') - static_cast<int>(layout[index] == ']');
  }
  return index;
}

}  // namespace

RdbDecoder::RdbDecoder(BufferedReader& input, std::uint64_t version)
    : input_(input), version_(version) {
  if (version >= 1 && version <= (is_valkey() ? kMaxValkeyVersion : kMaxRedisVersion)) return;
  throw Error(Errc::newer_format,
              std::format("RDB version {} is unknown; this release reads Redis's 1 to {} and "
                          "Valkey's {} to {}",
                          version, kMaxRedisVersion, kMinValkeyVersion, kMaxValkeyVersion));
}

bool RdbDecoder::is_valkey() const { return version_ >= kMinValkeyVersion; }

bool RdbDecoder::has_hash_templates() const {
  return !is_valkey() && version_ >= kFirstHashTemplateVersion;
}

std::uint64_t RdbDecoder::decode_length(std::uint8_t prefix) {
  if (prefix < rdb::length_14_bits) return prefix;
  if (prefix < rdb::length_32_bits) return (prefix - rdb::length_14_bits) << 8 | input_.take_byte();
  if (prefix > rdb::length_64_bits) input_.throw_bad_input("invalid length encoding");
  std::uint64_t number = 0;
  for (const char byte : input_.take(prefix == rdb::length_32_bits ? 4 : 8)) {
    number = number << 8 | static_cast<std::uint8_t>(byte);
  }
  return number;
}

void RdbDecoder::read_string(std::string& to, std::size_t limit, const char* what) {
  const auto check_size = [&](std::uint64_t size) {
    if (size <= limit) return size;
    input_.throw_bad_input(
        std::format("{} size {} exceeds the limit of {} bytes", what, size, limit));
  };
  to.clear();
  switch (const std::uint8_t prefix = input_.take_byte()) {
    case rdb::integer_8_bits: return append_integer_as_text<std::int8_t>(input_, to);
    case rdb::integer_16_bits: return append_integer_as_text<std::int16_t>(input_, to);
    case rdb::integer_32_bits: return append_integer_as_text<std::int32_t>(input_, to);
    case rdb::compressed: break;
    default: return input_.append_to(to, check_size(decode_length(prefix)));
  }
  const std::uint64_t compressed_size = read_length();
  const std::uint64_t size = check_size(read_length());
  if (size == 0 || compressed_size > 2 * size || size > compressed_size * kMaxLzfRatio) {
    input_.throw_bad_input("invalid sizes of a compressed string");
  }
  compressed_.clear();
  input_.append_to(compressed_, compressed_size);
  to.resize(size);
  if (lzf_decompress(compressed_.data(), static_cast<unsigned>(compressed_size), to.data(),
                     static_cast<unsigned>(size)) != size) {
    input_.throw_bad_input("corrupt compressed string");
  }
}

RdbDecoder::TypeInfo RdbDecoder::get_type_info(std::uint8_t type) const {
  if (is_valkey() && type >= kFirstDivergentType) {
    if (type == 22) return {RedisType::hash, "[SS8]"};
    if (type == 23 && version_ >= kFirstPathHashVersion) return {RedisType::path_hash, "[S[SS]]"};
    throw_unknown_type(type);
  }
  switch (type) {
    case rdb::kStringType: return {RedisType::string, "S"};
    case 1:
    case 14: return {RedisType::list, "[S]"};
    case 10: return {RedisType::list, "S"};
    case 18: return {RedisType::list, "[LS]"};
    case 2: return {RedisType::set, "[S]"};
    case 11:
    case 20: return {RedisType::set, "S"};
    case 3: return {RedisType::sorted_set, "[SF]"};
    case 5: return {RedisType::sorted_set, "[S8]"};
    case 12:
    case 17: return {RedisType::sorted_set, "S"};
    case 4: return {RedisType::hash, "[SS]"};
    case 9:
    case 13:
    case 16:
    case 23: return {RedisType::hash, "S"};
    case 22: return {RedisType::hash, "[LSS]"};
    case 24: return {RedisType::hash, "8[LSS]"};
    case 25: return {RedisType::hash, "8S"};
    case 7: return {RedisType::module, "LM"};
    // Entries, counters, groups with their pending entries and consumers, then producers.
    case 15: return {RedisType::stream, "[SS]LLL[SLL[888L][S8[88]]]"};
    case 19: return {RedisType::stream, "[SS]LLLLLLLL[SLLL[888L][S8[88]]]"};
    case 21: return {RedisType::stream, "[SS]LLLLLLLL[SLLL[888L][S88[88]]]"};
    case 26: return {RedisType::stream, "[SS]LLLLLLLL[SLLL[888L][S88[88]]]LL[S[SLL]]LL"};
    case 27: return {RedisType::stream, "[SS]LLLLLLLL[SLLL[888L][S88[88]][88]]LL[S[SLL]]LL"};
    case 28: return {RedisType::array, "A"};
    // Hashes with a template. 29 and 31 occur only in DUMP payloads, whose values are not skipped.
    case 29:
    case 30:
    case 31:
    case 32:
      if (has_hash_templates()) return {RedisType::hash, type == 30 ? "S" : type == 32 ? "T" : ""};
      [[fallthrough]];
    default: throw_unknown_type(type);
  }
}

void RdbDecoder::throw_unknown_type(std::uint8_t type) const {
  input_.throw_bad_input(std::format(
      "unknown type {}; the file is corrupt or from an unsupported Redis version", type));
}

void RdbDecoder::read_hash_template() {
  if (!has_hash_templates()) throw_unknown_type(rdb::hash_template);
  const std::uint64_t template_id = read_length();
  const std::uint64_t field_count = read_length();
  for (std::uint64_t index = 0; index < field_count; ++index) skip_string();
  field_counts_[template_id] = field_count;
}

void RdbDecoder::skip(std::string_view layout) {
  constexpr std::uint8_t kFirstScoreWithoutText = 253;  // NaN and the infinities.
  for (std::size_t index = 0; index < layout.size(); ++index) {
    switch (layout[index]) {
      case 'L': read_length(); break;
      case 'S': skip_string(); break;
      case 'M': skip_module_body(); break;
      case 'A': skip_array(); break;
      case 'T': {
        const auto entry = field_counts_.find(read_length());
        if (entry == field_counts_.end())
          input_.throw_bad_input("a hash has an undefined template");
        for (auto remaining = entry->second; remaining > 0; --remaining) skip_string();
        break;
      }
      case 'F':
        if (const auto size = input_.take_byte(); size < kFirstScoreWithoutText) input_.skip(size);
        break;
      case '[': {
        const std::size_t end = find_closing_bracket(layout, index);
        const std::string_view element = layout.substr(index + 1, end - index - 1);
        for (auto remaining = read_length(); remaining > 0; --remaining) skip(element);
        index = end;
        break;
      }
      default: input_.skip(layout[index] - '0');
    }
  }
}

void RdbDecoder::skip_string() {
  const std::uint8_t prefix = input_.take_byte();
  if (prefix == rdb::compressed) {
    const std::uint64_t compressed_size = read_length();
    read_length();
    input_.skip(compressed_size);
  } else if (prefix >= rdb::integer_8_bits && prefix <= rdb::integer_32_bits) {
    input_.skip(1U << (prefix - rdb::integer_8_bits));
  } else {
    input_.skip(decode_length(prefix));
  }
}

void RdbDecoder::skip_module_body() {
  constexpr std::string_view kFieldByTag = " LL48S";
  while (const std::uint64_t tag = read_length()) {
    if (tag >= kFieldByTag.size()) input_.throw_bad_input("corrupt module data");
    skip(kFieldByTag.substr(tag, 1));
  }
}

void RdbDecoder::skip_array() {
  constexpr std::string_view kElementByTag = "S88S";
  std::uint64_t remaining = read_length();
  if (const bool has_cursor = read_length() != 0; has_cursor) read_length();
  for (; remaining > 0; --remaining) {
    read_length();  // The index.
    const std::uint64_t tag = read_length();
    if (tag >= kElementByTag.size()) input_.throw_bad_input("corrupt array");
    skip(kElementByTag.substr(tag, 1));
  }
}

std::uint64_t get_max_decoded_size(std::string_view payload) {
  constexpr std::string_view kCompressedPrefix("\0\xc3", 2);
  constexpr std::size_t kMaxLengthBytes = 9;
  if (payload.starts_with(static_cast<char>(rdb::metadata_or_slot_import))) {
    return std::min<std::uint64_t>(kMaxLzfRatio * payload.size(), max_value_size);
  }
  if (!payload.starts_with(kCompressedPrefix)) return payload.size();
  BufferedReader input{std::string(payload.substr(kCompressedPrefix.size(), 2 * kMaxLengthBytes))};
  RdbDecoder decoder(input, rdb::kPortableVersion);
  decoder.read_length();  // The compressed size.
  return std::min<std::uint64_t>(decoder.read_length(), max_value_size);
}

DumpedValue decode_dump_payload(std::string_view payload) {
  constexpr std::size_t kFooterBytes = sizeof(std::uint16_t) + sizeof(std::uint64_t);
  if (payload.size() <= kFooterBytes) throw Error(Errc::bad_input, "the payload is too short");
  const std::string_view body = payload.substr(0, payload.size() - kFooterBytes);
  ByteReader footer(payload.substr(body.size()));
  const auto version = footer.read_fixed<std::uint16_t>();
  const auto checksum = footer.read_fixed<std::uint64_t>();
  if (checksum != 0 && checksum != compute_crc64(payload.substr(0, body.size() + sizeof version))) {
    throw Error(Errc::bad_input, "payload checksum mismatch");
  }

  BufferedReader input{std::string(body)};
  RdbDecoder decoder(input, version);
  std::uint8_t type = input.take_byte();
  if (type == rdb::metadata_or_slot_import) {
    decoder.skip("[4M]");
    type = input.take_byte();
  }
  DumpedValue dumped{decoder.get_redis_type(type)};
  if (dumped.type == RedisType::string) decoder.read_string(dumped.value, max_value_size, "value");
  return dumped;
}

}  // namespace ttlstore::formats
