#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <utility>

namespace ttlstore::formats {

// The type of a Redis key. Only strings can be loaded.
enum class RedisType : std::uint8_t {
  string,
  list,
  set,
  sorted_set,
  hash,
  stream,
  array,
  module,
  path_hash
};

[[nodiscard]] constexpr std::string_view get_type_name(RedisType type) {
  constexpr std::array kNames{"string", "list",  "set",    "sorted set", "hash",
                              "stream", "array", "module", "path hash"};
  return kNames.at(std::to_underlying(type));
}

// Redis defaults to 16. This limit bounds the memory of per-database counters.
inline constexpr std::uint64_t kMaxDatabases = 65536;

}  // namespace ttlstore::formats
