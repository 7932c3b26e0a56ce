#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <ttlstore/expiry.hpp>

namespace ttlstore {

// The values of both enums are stored in the log.
enum class Op : std::uint8_t { set = 1, del, expire, clear };
enum class Cause : std::uint8_t { user, expired_lazy, expired_active, evicted };

// "SET", "DEL", "EXPIRE" or "CLEAR".
[[nodiscard]] std::string_view to_string(Op op);
// "user", "expired-lazy", "expired-active" or "evicted".
[[nodiscard]] std::string_view to_string(Cause cause);

// One record of the log. It states a result, never arithmetic or a relative time.
struct Change {
  std::uint64_t sequence = 0;  // The first change to a store is 1.
  Op op = Op::set;
  Cause cause = Cause::user;  // For a DEL.
  std::string_view key{};
  std::string_view value{};             // For a SET.
  std::optional<TimePoint> deadline{};  // For a SET or an EXPIRE.
  bool batch_continues = false;         // The next change belongs to the same atomic batch.

  // For a SET or an EXPIRE: all the attributes that the key then has.
  std::string_view metadata{};
  std::vector<std::string> tags{};
  std::chrono::milliseconds stale_for{};
};

// A position in a store's history, between two batches. A replica has the same ones as its source.
struct Position {
  std::uint64_t store_id = 0;
  std::uint64_t sequence = 0;  // The sequence number of the latest change.
  std::uint64_t checksum = 0;  // The chained checksum of all changes up to `sequence`.

  bool operator==(const Position&) const = default;
};

}  // namespace ttlstore
