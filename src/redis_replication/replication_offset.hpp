// A replica's position in the Redis replication stream. docs/formats.md specifies the encodings.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "log/log_metadata.hpp"

namespace ttlstore::store {
class Engine;
}

namespace ttlstore::redis_replication {

struct ReplicationOffset {
  std::string replication_id{};
  std::uint64_t offset = 0;             // Bytes of the stream that the replica has applied.
  std::uint16_t database = 0;           // The replicated database.
  std::uint16_t selected_database = 0;  // The database of the stream's next command.
  std::uint8_t skipped_key_types = 0;   // A bit mask of SkippedKeyType.
  bool needs_full_resync = false;

  bool operator==(const ReplicationOffset&) const = default;
};

// Whether `text` is 40 lower-case hex digits.
[[nodiscard]] bool is_replication_id(std::string_view text);

// Encodes `offset` for the log, where it is written atomically with its batch.
[[nodiscard]] std::string encode_offset(const ReplicationOffset& offset);

// Encodes `offset` for the log metadata, which survives log truncation and is updated separately.
// That update is not atomic with the log, so the result records the log `end` that it applies to.
[[nodiscard]] log::SourceState to_source_state(const ReplicationOffset& offset,
                                               const log::Position& end, UnixMillis now);

// Returns the offset logged with the last change, unless that was an RDB load or has been trimmed.
[[nodiscard]] std::optional<ReplicationOffset> find_logged_offset(store::Engine& engine);

// These return std::nullopt unless the store is a replica of Redis. The first may be stale.
[[nodiscard]] std::optional<ReplicationOffset> from_source_state(const log::SourceState& state);
[[nodiscard]] std::optional<ReplicationOffset> recover_offset(store::Engine& engine);

}  // namespace ttlstore::redis_replication
