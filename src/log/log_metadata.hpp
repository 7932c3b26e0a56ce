#pragma once

#include <cstdint>

#include "log/record.hpp"
#include "runtime/trusted_time_source.hpp"

namespace ttlstore::log {

// The source's state as last reported to a replica. All zero in a primary. A replica of Redis
// stores its replication offset in these fields; see docs/formats.md.
struct SourceState {
  std::uint64_t directory_id = 0;
  std::uint64_t sequence = 0;         // The source's highest known sequence.
  std::uint64_t synced_sequence = 0;  // The source's highest known synced sequence.
  Position position{};                // In the source's log, at or before the replica's position.
  UnixMillis lagging_since = 0;       // This and last_contact use the replica's clock.
  UnixMillis last_contact = 0;

  void serialize(auto& io) {
    io(directory_id, sequence, synced_sequence, position, lagging_since, last_contact);
  }
  bool operator==(const SourceState&) const = default;
};

// Unreplicated state that changes too often for the manifest. It is stored in the newest segment's
// header, so it needs no allocation and no sync of its own.
struct LogMetadata {
  ClockState clock{};
  bool corruption_detected = false;
  SourceState source{};

  // The sequence that a store synced up to `synced` may report as durable. A replica reports no
  // more than its source has synced, because the source can still lose the rest.
  [[nodiscard]] std::uint64_t get_durable_sequence(std::uint64_t synced) const {
    return source.directory_id == 0 ? synced : std::min(synced, source.synced_sequence);
  }

  void serialize(auto& io) { io(clock, corruption_detected, source); }
  bool operator==(const LogMetadata&) const = default;
};

}  // namespace ttlstore::log
