// Writes RDB version 9, which every current Redis and Valkey loads: header, entries, then trailer.
#pragma once

#include <cstdint>
#include <string>

#include <ttlstore/snapshot.hpp>

namespace ttlstore::formats {

// `expected_keys` is only a sizing hint for Redis's hash tables.
void append_rdb_header(std::string& out, TimePoint created_at, std::uint64_t expected_keys);

void append_rdb_entry(std::string& out, const Entry& entry);

// Like append_rdb_entry(), but the caller appends the value: `value_size` uncompressed bytes.
void append_rdb_entry_start(std::string& out, const Entry& entry, std::uint32_t value_size);

// `earlier_checksum` is the CRC-64 of the file's bytes that precede `out`.
void append_rdb_end(std::string& out, std::uint64_t earlier_checksum);

// Encodes `value` as a DUMP or RESTORE payload.
[[nodiscard]] std::string encode_dump_payload(std::string_view value);

}  // namespace ttlstore::formats
