#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>

#include "workloads/random.hpp"

namespace ttlstore::bench {

// Derives keys, values and TTLs from a key's index and version, in a few nanoseconds and with no
// table. A returned view is valid until the next call of the same function.
class RecordGenerator {
 public:
  static constexpr std::size_t key_size = 24;
  static constexpr std::size_t value_size = 100;
  static constexpr std::chrono::hours min_ttl{1};
  static constexpr std::chrono::hours max_ttl{2};

  // The total size of `keys` keys and their values.
  static constexpr std::uint64_t get_data_bytes(std::uint64_t keys) {
    return keys * (key_size + value_size);
  }

  explicit RecordGenerator(std::uint64_t seed) : salt_(Random(seed).next()) {
    key_pattern.copy(key_.data(), key_size);
    value_pattern.copy(value_.data(), value_size);
  }

  std::string_view make_key(std::uint32_t index) {
    write_hex(&key_[key_digits_offset], hash_version(index, 0));
    return {key_.data(), key_size};
  }

  // Versions start at 1.
  std::string_view make_value(std::uint32_t index, std::uint32_t version) {
    const std::uint64_t bits = hash_version(index, version);
    write_hex(&value_[value_digits_offset], bits);
    write_hex(&value_[value_digits_offset + 16], mix64(bits));
    return {value_.data(), value_size};
  }

  [[nodiscard]] std::chrono::milliseconds get_ttl(std::uint32_t index,
                                                  std::uint32_t version) const {
    constexpr std::chrono::milliseconds range = max_ttl - min_ttl;
    return min_ttl + std::chrono::milliseconds(hash_version(index, version) % range.count());
  }

  // Distinct for each index and version.
  [[nodiscard]] std::uint64_t hash_version(std::uint32_t index, std::uint32_t version) const {
    return mix64(salt_ + (std::uint64_t{version} << 32 | index));
  }

 private:
  static constexpr std::string_view key_pattern = "session:################";
  static constexpr std::string_view value_pattern =
      R"({"token":"################################",)"
      R"("role":"member","locale":"en-GB","theme":"dark","mfa":1})";
  static constexpr std::size_t key_digits_offset = key_pattern.find('#');
  static constexpr std::size_t value_digits_offset = value_pattern.find('#');
  static_assert(key_pattern.size() == key_size && value_pattern.size() == value_size);

  // Sixteen digits, eight at a time: the low nibble of every byte, then the high one.
  static void write_hex(char* out, std::uint64_t bits) {
    constexpr std::uint64_t each_byte = 0x0101010101010101;
    for (std::size_t half = 0; half < 2; ++half) {
      const std::uint64_t nibbles = (bits >> (4 * half)) & (0xf * each_byte);
      const std::uint64_t is_letter = ((nibbles + 6 * each_byte) >> 4) & each_byte;
      const std::uint64_t digits = nibbles + '0' * each_byte + is_letter * ('a' - '0' - 10);
      std::memcpy(out + half * sizeof digits, &digits, sizeof digits);
    }
  }

  std::uint64_t salt_;
  std::array<char, key_size> key_{};
  std::array<char, value_size> value_{};
};

inline void verify_value(std::string_view key, std::string_view read, std::string_view expected) {
  if (read != expected) throw std::runtime_error("wrong value for " + std::string(key));
}

}  // namespace ttlstore::bench
