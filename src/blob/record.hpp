// The record format of blob files: a header, the key, the value's chunks, and an index of those
// chunks. See docs/formats.md.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/coding.hpp"
#include "base/hash.hpp"
#include "base/random.hpp"
#include "blob/reference.hpp"

namespace ttlstore::blob {

inline constexpr std::uint64_t kHeaderBytes = 40;
inline constexpr std::uint64_t kRecordAlignment = 8;

// The unit of compression and verification, and so the least that a range read touches.
inline constexpr std::uint64_t kChunkBytes = std::uint64_t{32} << 10;

// The end of a chunk's stored bytes, counted from the first chunk, and their checksum.
inline constexpr std::uint64_t kIndexEntryBytes = 16;

inline std::uint64_t get_index_size(std::uint64_t value_size) {
  return ceil_div(value_size, kChunkBytes) * kIndexEntryBytes;
}

// Binds the `checksum` of a chunk's stored bytes to its key and index. The location is left out, so
// that garbage collection can copy chunks without reading them.
inline std::uint64_t bind_checksum(std::uint64_t checksum, std::uint64_t key_checksum,
                                   std::uint64_t chunk_index) {
  return checksum ^ mix64(key_checksum + chunk_index);
}

// Returns the header of the record at `reference`, followed by `key`.
[[nodiscard]] std::string encode_header(const Reference& reference, std::string_view key);

struct Header {
  std::string_view key;
  Reference reference;
};

// Returns nullopt unless a valid header is at `offset` of `file`, and its record fits in `file`.
[[nodiscard]] std::optional<Header> decode_header(std::string_view file, std::uint64_t file_number,
                                                  std::uint64_t offset);

// Calls `visitor` with each valid header. A failed or interrupted write can leave a gap between two
// records, so this searches past invalid bytes.
void for_each_header(std::string_view file, std::uint64_t file_number, auto visitor) {
  for (std::uint64_t offset = 0; offset + kHeaderBytes <= file.size();) {
    const std::optional<Header> header = decode_header(file, file_number, offset);
    if (header) visitor(*header);
    offset += header ? header->reference.record_size : kRecordAlignment;
  }
}

}  // namespace ttlstore::blob
