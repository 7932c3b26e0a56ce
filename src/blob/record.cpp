#include "blob/record.hpp"

#include <ttlstore/options.hpp>

namespace ttlstore::blob {
namespace {

constexpr std::string_view kRecordMagic = "blob";

// The location is included, because a value may itself contain blob records.
std::uint64_t compute_header_checksum(std::string_view header, std::string_view key,
                                      const Reference& reference) {
  const std::uint64_t location = mix64(reference.file_number) + reference.offset;
  return compute_checksum(
      key, compute_checksum(header.substr(0, kHeaderBytes - kChecksumBytes), location));
}

}  // namespace

std::string encode_header(const Reference& reference, std::string_view key) {
  std::string bytes;
  bytes.reserve(kHeaderBytes + key.size());
  bytes += kRecordMagic;
  append_fixed(bytes, static_cast<std::uint32_t>(key.size()));
  append_fixed(bytes, reference.record_size);
  append_fixed(bytes, reference.value_size);
  append_fixed(bytes, reference.value_checksum);
  append_fixed(bytes, compute_header_checksum(bytes, key, reference));
  bytes += key;
  return bytes;
}

std::optional<Header> decode_header(std::string_view file, std::uint64_t file_number,
                                    std::uint64_t offset) {
  if (offset >= file.size()) return std::nullopt;
  const std::string_view bytes = file.substr(offset);
  ByteReader reader(bytes);
  if (reader.read_bytes(kRecordMagic.size()) != kRecordMagic) return std::nullopt;
  const auto key_size = reader.read_fixed<std::uint32_t>();
  const Reference reference{file_number, offset, reader.read_fixed<std::uint64_t>(),
                            reader.read_fixed<std::uint64_t>(), reader.read_fixed<std::uint64_t>()};
  const auto checksum = reader.read_fixed<std::uint64_t>();
  const std::string_view key = reader.read_bytes(key_size);
  if (!reader.is_ok() || key_size > max_key_size || reference.value_size < kMinValueBytes ||
      reference.value_size > max_streamed_value_size || reference.record_size > bytes.size() ||
      reference.record_size < kHeaderBytes + key_size + get_index_size(reference.value_size) ||
      checksum != compute_header_checksum(bytes, key, reference)) {
    return std::nullopt;
  }
  return Header{key, reference};
}

}  // namespace ttlstore::blob
