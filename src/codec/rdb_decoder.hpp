#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>

#include "codec/buffered_reader.hpp"
#include "codec/redis_type.hpp"

namespace ttlstore::formats {

// Decodes the values in RDB files and DUMP payloads. Throws Errc::bad_input.
class RdbDecoder {
 public:
  // Throws Errc::newer_format unless `version` is one that Redis or Valkey is known to write.
  RdbDecoder(BufferedReader& input, std::uint64_t version);

  [[nodiscard]] bool is_valkey() const;

  std::uint64_t read_length() { return decode_length(input_.take_byte()); }

  // Throws if the declared size exceeds `limit`. `what` names the string in the error message.
  void read_string(std::string& to, std::size_t limit, const char* what);

  [[nodiscard]] RedisType get_redis_type(std::uint8_t type) const {
    return get_type_info(type).type;
  }

  void skip_value(std::uint8_t type) {
    const std::string_view layout = get_type_info(type).layout;
    if (layout.empty()) throw_unknown_type(type);
    skip(layout);
  }

  // Reads the payload of rdb::hash_template, which later hashes refer to by id.
  void read_hash_template();

  // Skips one field for each character of `layout`: L is a length, S a string, F a score as text, M
  // a module body, A an array, T the values of a hash with a template, a digit that many bytes, and
  // [...] a count followed by that many repetitions of the contents.
  void skip(std::string_view layout);

 private:
  struct TypeInfo {
    RedisType type;
    std::string_view layout;
  };

  [[nodiscard]] TypeInfo get_type_info(std::uint8_t type) const;
  std::uint64_t decode_length(std::uint8_t prefix);
  void skip_string();
  void skip_module_body();
  void skip_array();
  [[nodiscard]] bool has_hash_templates() const;
  [[noreturn]] void throw_unknown_type(std::uint8_t type) const;

  BufferedReader& input_;
  std::uint64_t version_;
  std::unordered_map<std::uint64_t, std::uint64_t> field_counts_;  // By hash template id.
  std::string compressed_;
};

struct DumpedValue {
  RedisType type = RedisType::string;
  std::string value{};  // Empty unless `type` is string.
};

// Returns an upper bound on the size of the string in a DUMP `payload`, without decompressing it.
[[nodiscard]] std::uint64_t get_max_decoded_size(std::string_view payload);

// Decodes a DUMP or RESTORE `payload`.
[[nodiscard]] DumpedValue decode_dump_payload(std::string_view payload);

}  // namespace ttlstore::formats
