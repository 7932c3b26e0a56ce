#pragma once

#include <isa-l/crc64.h>

#include <cstdint>
#include <string_view>

namespace ttlstore::formats {

// Extends the Redis CRC-64 `previous_crc` with `bytes`. Redis omits ISA-L's bit inversions.
[[nodiscard]] inline std::uint64_t compute_crc64(std::string_view bytes,
                                                 std::uint64_t previous_crc = 0) {
  const auto* data = reinterpret_cast<const unsigned char*>(bytes.data());
  return bytes.empty() ? previous_crc : ~crc64_jones_refl(~previous_crc, data, bytes.size());
}

}  // namespace ttlstore::formats
