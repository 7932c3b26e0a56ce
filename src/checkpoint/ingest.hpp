#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>

#include "manifest/version_set.hpp"
#include "partition/partitions.hpp"

namespace ttlstore::store {

// Replacement contents for a store, built outside it: at most one table for each partition.
struct IngestBatch {
  struct ExternalTable {
    std::shared_ptr<File> file;  // Anonymous. Null if the partition is empty.
    cold::TableMetadata metadata;
    KeyspaceStats stats;
  };

  std::array<ExternalTable, kPartitionCount> tables;
  // Anonymous, by numbers that the target has never used. They may have dead records.
  std::map<std::uint64_t, std::shared_ptr<File>> blob_files;

  [[nodiscard]] std::uint64_t get_key_count() const {
    std::uint64_t count = 0;
    for (const ExternalTable& table : tables) count += table.stats.keys;
    return count;
  }
};

// How the role and the log continue after an IngestBatch is installed.
struct IngestOptions {
  RoleState role_state{};
  // Converts the old log's end state into the new log's start state.
  std::function<void(log::LogEndState&)> update_log_end{};
  bool only_if_empty = false;
};

// Atomically replaces the store's contents with `batch`: links its tables, restarts the log and
// commits a manifest. Returns false, having changed no key, if `options.only_if_empty` fails.
bool ingest_tables(Directory& directory, Partitions& partitions, log::Writer& log,
                   VersionSet& versions, const IngestBatch& batch, const IngestOptions& options);

}  // namespace ttlstore::store
