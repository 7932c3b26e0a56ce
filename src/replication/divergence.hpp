// Checks whether a target may follow a source. Divergence throws Errc::diverged with the cause.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <ttlstore/error.hpp>

#include "log/log_metadata.hpp"
#include "manifest/replication_info.hpp"

namespace ttlstore::replication {

[[noreturn]] inline void throw_diverged(const std::string& cause) {
  throw Error(Errc::diverged, cause + "; to discard the target's data, reseed it");
}

// A store without changes loses no data in a full resync.
[[nodiscard]] inline bool has_no_changes(const store::ReplicationInfo& target) {
  return target.end.sequence == 0;
}

// Throws Errc::invalid_argument if `source` is a replica that needs a full resync itself.
inline void check_source_complete(const store::ReplicationInfo& source) {
  if (!source.role_state.needs_full_resync) return;
  throw Error(Errc::invalid_argument,
              "the source is a replica that has lost data in a repair; resync or promote it first");
}

// Compares origins, roles and repairs, but not terms.
inline void check_same_history(const store::ReplicationInfo& source,
                               const store::ReplicationInfo& target) {
  if (source.history.origin_id != target.history.origin_id) {
    throw_diverged(has_no_changes(source)
                       ? "the source is empty, and the target holds data from another store: the "
                         "source may have been recreated, or the arguments swapped"
                       : "the target holds data from another store, or the source was recreated");
  }
  if (target.role_state.role == Role::primary &&
      source.role_state.promotion_count <= target.role_state.promotion_count) {
    throw_diverged(target.role_state.promotion_count > source.role_state.promotion_count
                       ? "the target has been promoted, and is a primary now: the arguments may "
                         "be swapped"
                       : "the target is a primary, and the source was not promoted to replace it: "
                         "the arguments may be swapped");
  }
  if (source.history.repair_id != target.history.repair_id || source.role_state.needs_full_resync) {
    throw_diverged("the source has lost data in a repair, or is a copy from before one");
  }
}

// Returns the reason for a full resync, or throws if it would lose data that only `target` has.
// `last_source` is the target's record of its previous source.
[[nodiscard]] inline std::string_view check_full_resync(const store::ReplicationInfo& source,
                                                        const store::ReplicationInfo& target,
                                                        const log::SourceState& last_source) {
  if (has_no_changes(target)) return "the target is new";
  check_same_history(source, target);
  const std::optional<std::uint64_t> common_sequence = log::find_common_sequence(
      source.history, source.end.sequence, target.history, target.end.sequence);
  // Having no common term is normal only after a long disconnection from the same source.
  if (!common_sequence && source.directory_id != last_source.directory_id) {
    throw_diverged("the target is too far behind: it shares no term with the source's history");
  }
  const std::uint64_t common_end = common_sequence.value_or(target.end.sequence);
  if (common_end >= target.end.sequence) {
    return target.role_state.needs_full_resync
               ? "the target has lost data in a repair"
               : "the source's log no longer contains the target's position";
  }
  const std::uint64_t extra_count = target.end.sequence - common_end;
  const std::string extra_changes =
      std::to_string(extra_count) + (extra_count == 1 ? " change" : " changes");
  if (target.role_state.role == Role::primary) {
    throw_diverged("the target is a former primary with " + extra_changes +
                   " that the source lacks");
  }
  if (source.directory_id != last_source.directory_id) {
    throw_diverged("the target is ahead, with " + extra_changes +
                   " that the source never had: the arguments may be swapped");
  }
  if (common_end < last_source.synced_sequence) {
    throw_diverged("the source lacks " + extra_changes +
                   " that the target has, though it had synced some: it may have been restored "
                   "from an older copy");
  }
  return "the target has unsynced changes that the source lost in a power loss";
}

}  // namespace ttlstore::replication
