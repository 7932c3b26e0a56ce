// RDB format constants shared by the reader and the writer.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ttlstore::formats::rdb {

// The first byte of a record that is not a key.
enum Opcode : std::uint8_t {
  hash_template = 242,            // Redis only, from version 15.
  metadata_or_slot_import = 243,  // The first in Redis, the second in Valkey.
  slot_sizes = 244,
  function_library = 245,
  prerelease_function_library = 246,  // Written by Redis 7.0 release candidates.
  module_data = 247,
  idle_time = 248,
  frequency = 249,
  auxiliary = 250,
  size_hints = 251,
  deadline_milliseconds = 252,
  deadline_seconds = 253,
  select_database = 254,
  end_of_file = 255,
};

inline constexpr std::uint8_t kStringType = 0;
inline constexpr std::uint16_t kPortableVersion = 9;  // Every current Redis and Valkey loads it.

// The size of the hexadecimal delimiter that ends a diskless transfer.
inline constexpr std::size_t kEofMarkBytes = 40;

// The first byte of a length or a string. A smaller byte is itself the length.
enum Prefix : std::uint8_t {
  length_14_bits = 0x40,
  length_32_bits = 0x80,
  length_64_bits = 0x81,
  integer_8_bits = 0xc0,
  integer_16_bits = 0xc1,
  integer_32_bits = 0xc2,
  compressed = 0xc3,
};

}  // namespace ttlstore::formats::rdb
