// The manifest lists the files that make up a store. docs/formats.md has the layout.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <ttlstore/options.hpp>

#include "cold/table_format.hpp"
#include "log/log_metadata.hpp"
#include "manifest/keyspace_stats.hpp"
#include "manifest/replication_info.hpp"
#include "platform/directory.hpp"

namespace ttlstore::store {

// Version 2 adds blob files, attributes and purges.
inline constexpr std::uint32_t kFormatVersion = 2;
using ttlstore::kManifestName;
inline constexpr const char* kStagedManifestName = "ttlstore.manifest.new";
inline constexpr const char* kBackupManifestName = "ttlstore.manifest.spare";
inline constexpr std::string_view kQuarantineExtension = ".damaged";

// `tables` hold exactly the partition's state at log position `position`.
struct Checkpoint {
  log::Position position;
  KeyspaceStats stats;
  std::vector<cold::TableMetadata> tables;  // Newest first.

  void serialize(auto& io) {
    io(position, stats);
    io.serialize_list(tables, 256);
  }

  // Each serialize_extension() has fields that format 1 lacks, and that come after all others.
  void serialize_extension(auto& io) {
    io(stats.removal_count);
    for (cold::TableMetadata& table : tables) io(table.index_entry_count);
  }
};

// Returns whether the counts in each table's metadata are possible for its file size.
[[nodiscard]] bool is_valid_checkpoint(const Checkpoint& checkpoint);

// The limits that are stored in the manifest.
struct PersistentLimits {
  static constexpr std::uint64_t kDefaultLogRetention = 64_MiB;

  std::uint64_t max_disk = unlimited;
  std::uint64_t max_keys = unlimited;
  Eviction eviction = Eviction::noeviction;
  std::uint64_t log_retention = kDefaultLogRetention;
  bool has_set_retention = false;  // Format 1 shows that only by a value other than the default.
  std::uint64_t purge_after = 0;   // In milliseconds, or 0 for the default.

  [[nodiscard]] std::chrono::milliseconds get_purge_after() const {
    return purge_after != 0 ? std::chrono::milliseconds(purge_after) : std::chrono::hours(24);
  }
  [[nodiscard]] bool is_retention_explicit() const {
    return has_set_retention || log_retention != kDefaultLogRetention;
  }
  [[nodiscard]] bool purges_retained_log() const {
    return purge_after != 0 || !is_retention_explicit();
  }

  [[nodiscard]] bool has_quota() const { return max_disk != unlimited || max_keys != unlimited; }
  bool operator==(const PersistentLimits&) const = default;
  void serialize(auto& io) { io(max_disk, max_keys, eviction, log_retention); }
  void serialize_extension(auto& io) { io(has_set_retention, purge_after); }
};

[[nodiscard]] inline Limits get_limits(const Options& options) {
  return {options.max_memory, options.max_disk,      options.max_keys,
          options.eviction,   options.log_retention, options.purge_after};
}

// Whether `name` is that of a segment, a table or a blob file, including a recycled one.
[[nodiscard]] bool is_data_file(std::string_view name);

// Leaves `log_retention` and `purge_after` unset unless they were set explicitly.
[[nodiscard]] Limits get_limits(const PersistentLimits& limits);

// Makes an open with `options` keep the stored limits.
inline void clear_persistent_limits(Options& options) {
  options.max_disk = options.max_keys = options.log_retention = std::nullopt;
  options.eviction = std::nullopt;
  options.purge_after = std::nullopt;
}

// Returns `stored` with the fields that `overrides` sets. Throws if the result has an eviction
// policy but no quota.
[[nodiscard]] PersistentLimits merge_limits(PersistentLimits stored, const Limits& overrides);

// The start of the latest complete purge, or else the creation of the store.
struct PurgeMark {
  UnixMillis time = 0;
  std::array<std::uint64_t, kPartitionCount> removal_counts{};
};

struct Manifest {
  std::uint64_t directory_id = 0;  // Also in each segment. A replica has its own.
  std::uint64_t hash_seed = 0;
  std::uint64_t generation = 0;  // Incremented for each published manifest.
  std::uint64_t next_table_number = 0;
  PersistentLimits limits{};
  std::uint64_t access_clock = 0;  // An upper bound on the access times in all tables.
  RoleState role_state{};
  log::ReplicationHistory history{};  // Up to the newest checkpoint.
  log::LogMetadata log_metadata{};    // Used if the log's copy is torn.
  log::Position close_position{};     // The synced log end at an earlier close.
  std::array<Checkpoint, kPartitionCount> partitions{};
  PurgeMark purge_mark{};
  std::uint32_t format_version = kFormatVersion;  // In the header, before the fields.

  // Returns the oldest checkpoint position.
  [[nodiscard]] const log::Position& get_replay_start() const;

  // Returns the latest position that the log is known to have reached.
  [[nodiscard]] log::Position get_min_log_end() const;

  void serialize(auto& io) {
    io(directory_id, hash_seed, generation, next_table_number, limits, access_clock, role_state,
       history, log_metadata, close_position);
    for (Checkpoint& checkpoint : partitions) io(checkpoint);
  }

  void serialize_extension(auto& io) {
    limits.serialize_extension(io);
    io(purge_mark.time);
    for (std::uint64_t& count : purge_mark.removal_counts) io(count);
    for (Checkpoint& checkpoint : partitions) checkpoint.serialize_extension(io);
  }
};

[[nodiscard]] std::string encode_manifest(const Manifest& manifest);
[[nodiscard]] Manifest decode_manifest(std::string_view contents,
                                       const std::filesystem::path& path);

// Returns nullopt if the file does not exist.
[[nodiscard]] std::optional<Manifest> read_manifest(Directory& directory,
                                                    const char* name = kManifestName);

// The two steps of replacing the manifest. If staging fails, or publishing fails for lack of space,
// the old manifest stays current. After any other failure to publish, either may be current.
void stage_manifest(Directory& directory, const Manifest& manifest);
void publish_staged_manifest(Directory& directory);

// The backup is a copy of a published manifest. It reveals a manifest or log that was rolled back
// to an older version, and lets repair replace a lost manifest. It is never synced, so it may be
// outdated, torn or missing; reading a torn or missing backup returns nullopt.
void write_backup_manifest(Directory& directory, const Manifest& manifest);
[[nodiscard]] std::optional<Manifest> read_backup_manifest(Directory& directory);

// Writes the backup only if it is missing, corrupt or outdated.
void refresh_backup_manifest(Directory& directory, const Manifest& manifest);

[[nodiscard]] std::set<std::uint64_t> get_live_tables(const Manifest& manifest);

// Deletes the tables that `manifest` does not list, and any staged manifest.
void delete_obsolete_tables(Directory& directory, const Manifest& manifest);

}  // namespace ttlstore::store
