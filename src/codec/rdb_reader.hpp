#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string_view>

#include <ttlstore/snapshot.hpp>

#include "codec/buffered_reader.hpp"
#include "codec/redis_type.hpp"

namespace ttlstore::formats {

struct RdbKey {
  std::uint64_t database = 0;
  RedisType type = RedisType::string;
  Entry entry{};  // Only a string has a value.
};

struct SkippedKeyCounts {
  std::map<RedisType, std::uint64_t> skipped_by_type{};          // In the selected database.
  std::map<std::uint64_t, std::uint64_t> skipped_by_database{};  // In all other databases.

  // Counts `key` and returns true, unless it is a string in `database`.
  bool count_if_skipped(const RdbKey& key, std::uint64_t database) {
    if (key.database == database && key.type == RedisType::string) return false;
    ++(key.database == database ? skipped_by_type[key.type] : skipped_by_database[key.database]);
    return true;
  }
};

// Auxiliary fields of an RDB.
struct RdbMetadata {
  std::optional<TimePoint> created_at{};
  std::uint64_t stream_database = 0;  // Selected at the start of the replication stream.
};

// Whether the input prefix `head` starts with an RDB signature.
[[nodiscard]] inline bool has_rdb_magic(std::string_view head) {
  return head.starts_with("REDIS") || head.starts_with("VALKEY");
}

// Whether `head` starts an RDB that is marked as the preamble of an AOF.
[[nodiscard]] inline bool is_aof_preamble(std::string_view head) {
  // The auxiliary field is named aof-base since Redis 7, and aof-preamble before. Its value is 1.
  return has_rdb_magic(head) &&
         (head.contains("aof-base\xc0\x01") || head.contains("aof-preamble\xc0\x01"));
}

// Calls `visitor` for every key of one RDB, including expired keys. The checksum is verified last,
// so the keys are unverified until this returns. Throws Errc::bad_input or Errc::newer_format.
//
// If `database_filter` is set, only the strings of that database have a non-empty `entry`.
RdbMetadata read_rdb(BufferedReader& input, const std::function<void(const RdbKey&)>& visitor,
                     std::optional<std::uint64_t> database_filter = {});

// Call after read_rdb(). Consumes the rest of `input` if it is exactly the 40-digit delimiter of a
// diskless transfer, which `redis-cli --rdb -` cannot remove from a pipe.
void skip_eof_mark(BufferedReader& input);

}  // namespace ttlstore::formats
