#pragma once

#include <cstdint>

#include <ttlstore/stats.hpp>

#include "log/replication_history.hpp"

namespace ttlstore::store {

struct RoleState {
  Role role = Role::primary;
  std::uint64_t promotion_count = 0;  // A primary follows only a source with a higher count.
  bool needs_full_resync = false;     // Set when repair loses data on a replica.

  bool operator==(const RoleState&) const = default;
  void serialize(auto& io) { io(role, promotion_count, needs_full_resync); }
};

// The state that a store compares with its source's to decide whether it can follow that source.
struct ReplicationInfo {
  std::uint64_t directory_id = 0;
  RoleState role_state{};
  log::ReplicationHistory history{};
  log::Position end{};
  std::uint64_t synced_sequence = 0;  // Changes up to this one survive a power loss.

  [[nodiscard]] Position get_position() const {
    return {history.origin_id, end.sequence, end.chained_checksum};
  }
  void serialize(auto& io) { io(directory_id, role_state, history, end, synced_sequence); }
};

}  // namespace ttlstore::store
