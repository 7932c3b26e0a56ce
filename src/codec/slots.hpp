#pragma once

#include <cstdint>
#include <string_view>

namespace ttlstore::formats {

inline constexpr std::size_t kSlotCount = 16384;

// Returns the Redis Cluster slot of `key`: CRC-16/XMODEM of its {tag}, or else of the entire key.
[[nodiscard]] constexpr std::size_t get_hash_slot(std::string_view key) {
  const std::size_t open = key.find('{');
  const std::size_t close = key.find('}', open);
  if (close != std::string_view::npos && close > open + 1) {
    key = key.substr(open + 1, close - open - 1);
  }
  std::uint32_t crc = 0;
  for (const unsigned char byte : key) {
    crc ^= std::uint32_t{byte} << 8;
    for (int bit = 0; bit < 8; ++bit) crc = crc << 1 ^ ((crc & 0x8000) != 0 ? 0x1021 : 0);
  }
  return crc % kSlotCount;
}

static_assert(get_hash_slot("123456789") == 0x31c3);

}  // namespace ttlstore::formats
