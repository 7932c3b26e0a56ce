#include "codec/rdb_writer.hpp"

#include <liblzf/lzf.h>

#include <algorithm>
#include <bit>

#include "base/coding.hpp"
#include "codec/crc64.hpp"
#include "codec/rdb_codes.hpp"

namespace ttlstore::formats {
namespace {

// Shorter strings rarely compress enough to justify the CPU time.
constexpr std::size_t kMinCompressedBytes = 256;

void append_rdb_byte(std::string& out, std::uint64_t byte) { out += static_cast<char>(byte); }

void append_rdb_length(std::string& out, std::uint32_t length) {
  if (length < 1 << 6) {
    append_rdb_byte(out, length);
  } else if (length < 1 << 14) {
    append_rdb_byte(out, rdb::length_14_bits | length >> 8);
    append_rdb_byte(out, length);
  } else {
    append_rdb_byte(out, rdb::length_32_bits);
    append_fixed(out, std::byteswap(length));
  }
}

void append_rdb_string(std::string& out, std::string_view bytes) {
  const auto size = static_cast<std::uint32_t>(bytes.size());
  if (size >= kMinCompressedBytes) {
    const std::uint32_t capacity = size - size / 16;
    std::string compressed(capacity, '\0');
    if (const unsigned compressed_size =
            lzf_compress(bytes.data(), size, compressed.data(), capacity)) {
      append_rdb_byte(out, rdb::compressed);
      append_rdb_length(out, compressed_size);
      append_rdb_length(out, size);
      out.append(compressed, 0, compressed_size);
      return;
    }
  }
  append_rdb_length(out, size);
  out += bytes;
}

void append_rdb_key(std::string& out, const Entry& entry) {
  if (entry.deadline) {
    append_rdb_byte(out, rdb::deadline_milliseconds);
    append_fixed<std::uint64_t>(out, entry.deadline->time_since_epoch().count());
  }
  append_rdb_byte(out, rdb::kStringType);
  append_rdb_string(out, entry.key);
}

}  // namespace

void append_rdb_header(std::string& out, TimePoint created_at, std::uint64_t expected_keys) {
  out += "REDIS0009";
  append_rdb_byte(out, rdb::auxiliary);
  append_rdb_string(out, "ctime");
  append_rdb_string(out, std::to_string(created_at.time_since_epoch().count() / 1000));
  append_rdb_byte(out, rdb::select_database);
  append_rdb_length(out, 0);
  append_rdb_byte(out, rdb::size_hints);
  append_rdb_length(out,
                    static_cast<std::uint32_t>(std::min<std::uint64_t>(expected_keys, UINT32_MAX)));
  append_rdb_length(out, 0);  // The count of expiring keys is not known yet.
}

void append_rdb_entry(std::string& out, const Entry& entry) {
  append_rdb_key(out, entry);
  append_rdb_string(out, entry.value);
}

void append_rdb_entry_start(std::string& out, const Entry& entry, std::uint32_t value_size) {
  append_rdb_key(out, entry);
  append_rdb_length(out, value_size);
}

void append_rdb_end(std::string& out, std::uint64_t earlier_checksum) {
  append_rdb_byte(out, rdb::end_of_file);
  append_fixed(out, compute_crc64(out, earlier_checksum));
}

std::string encode_dump_payload(std::string_view value) {
  std::string payload;
  append_rdb_byte(payload, rdb::kStringType);
  append_rdb_string(payload, value);
  append_fixed(payload, rdb::kPortableVersion);
  append_fixed(payload, compute_crc64(payload));
  return payload;
}

}  // namespace ttlstore::formats
