// Disk usage for max_disk: the current sizes of the partitions, and bounds on their future sizes.
#pragma once

#include <array>
#include <cstdint>

#include "cold/table_list.hpp"
#include "manifest/keyspace_stats.hpp"

namespace ttlstore::store {

// The summed sizes of a partition's tables.
struct TableSizes {
  TableSizes() = default;
  explicit TableSizes(const cold::TableList& tables);

  // Call for the newest table first.
  void add_table(const cold::TableMetadata& metadata);

  std::uint64_t file_bytes = 0;
  std::uint64_t variable_bytes = 0;   // file_bytes minus each file's fixed overhead.
  std::uint64_t estimated_bytes = 0;  // Includes obsolete records.
  bool compression_deferred = false;  // True if set for any table.

  // Sizes of the oldest table. It contains only values, so it gives their compression ratio.
  std::uint64_t base_variable_bytes = 0;
  std::uint64_t base_estimated_bytes = 0;
};

struct PartitionUsage {
  KeyspaceStats stats;
  TableSizes tables;
  std::uint64_t added_bytes = 0;  // Estimated bytes of changes since the last checkpoint.
  UnixMillis next_deadline = kNever;
  log::Address first_segment = 0;       // The oldest that it needs.
  UnixMillis next_stale_time = kNever;  // No key becomes stale earlier.

  // Returns the estimated bytes that a full compaction would drop.
  [[nodiscard]] std::uint64_t get_obsolete_bytes() const;

  // Sets `tables` to the estimated sizes after a full compaction.
  void simulate_compaction();

  // Returns an upper bound on the bytes that a full compaction writes.
  [[nodiscard]] std::uint64_t get_rewrite_bytes() const;
};

using StoreUsage = std::array<PartitionUsage, kPartitionCount>;

// Returns an upper bound on the bytes that `change` adds to its partition's tables.
[[nodiscard]] inline std::uint64_t estimate_added_bytes(const log::Record& change) {
  if (change.op == Op::del || !log::modifies_entry(change.op)) return 0;
  const std::uint64_t attribute_bytes = change.attributes.get_stored_size();
  if (change.op == Op::expire && !change.blob)
    return cold::estimate_table_bytes(1, attribute_bytes);
  const std::uint64_t value_size = change.blob ? sizeof(blob::Reference) : change.value.size();
  return cold::estimate_table_bytes(1, change.key.size() + value_size + attribute_bytes);
}

[[nodiscard]] KeyspaceStats sum_stats(const StoreUsage& usage);

// Returns an upper bound on a table's file size, including while it is being built.
[[nodiscard]] std::uint64_t get_max_table_bytes(std::uint64_t estimated_bytes);

// Returns the peak total size of all tables if each partition is now fully compacted, one at a
// time.
[[nodiscard]] std::uint64_t get_peak_table_bytes(const StoreUsage& usage);

// Returns by how much that peak is lower if the partitions are compacted in log order, and each
// segment is deleted once it is free. The log has `log_bytes`, up to address `log_end`.
[[nodiscard]] std::uint64_t get_log_order_savings(const StoreUsage& usage, std::uint64_t log_bytes,
                                                  log::Address log_end);

// Estimates that peak with no obsolete data, from the compression ratio of the existing tables.
[[nodiscard]] std::uint64_t estimate_compacted_bytes(const StoreUsage& usage);

}  // namespace ttlstore::store
