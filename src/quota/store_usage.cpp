#include "quota/store_usage.hpp"

#include <algorithm>

#include <ttlstore/options.hpp>

#include "cold/value_compressor.hpp"

namespace ttlstore::store {
namespace {

// LMDB's meta, root and leaf pages, and the last page of each section.
constexpr std::uint64_t kTableOverheadBytes = 6 * cold::kItemPageBytes;

// A TableBuilder preallocates 64 KiB, and may add a dictionary.
constexpr std::uint64_t kBuilderOverheadBytes = 64_KiB + cold::ValueCompressor::kMaxDictionaryBytes;

// Blocks may leave an eighth of their pages unused, and LMDB indexes them.
std::uint64_t add_page_overhead(std::uint64_t bytes) { return bytes + bytes / 6; }

// Returns how much a full compaction may add to the partition's tables.
std::uint64_t get_table_growth(const PartitionUsage& partition) {
  const std::uint64_t current = partition.tables.file_bytes;
  // Page overhead averages out over the partitions, so it is added only for new data.
  const std::uint64_t grown =
      std::max(current, kTableOverheadBytes) + add_page_overhead(partition.added_bytes);
  return std::max(current, std::min(partition.get_rewrite_bytes(), grown)) - current;
}

}  // namespace

TableSizes::TableSizes(const cold::TableList& tables) {
  for (const auto& table : tables) add_table(table->get_metadata());
}

void TableSizes::add_table(const cold::TableMetadata& metadata) {
  file_bytes += metadata.file.bytes;
  base_variable_bytes = metadata.file.bytes - std::min(metadata.file.bytes, kTableOverheadBytes);
  base_estimated_bytes = metadata.estimate_bytes();
  variable_bytes += base_variable_bytes;
  estimated_bytes += base_estimated_bytes;
  compression_deferred = compression_deferred || metadata.compression_deferred;
}

std::uint64_t PartitionUsage::get_obsolete_bytes() const {
  const std::uint64_t live_bytes = stats.get_estimated_bytes();
  return std::max(tables.estimated_bytes + added_bytes, live_bytes) - live_bytes;
}

void PartitionUsage::simulate_compaction() {
  tables.estimated_bytes = stats.get_estimated_bytes();
  tables.variable_bytes =
      std::min(tables.estimated_bytes, tables.variable_bytes + std::exchange(added_bytes, 0));
  tables.file_bytes = stats.keys == 0 ? 0 : tables.variable_bytes + kTableOverheadBytes;
}

std::uint64_t get_max_table_bytes(std::uint64_t estimated_bytes) {
  return add_page_overhead(estimated_bytes) + kTableOverheadBytes + kBuilderOverheadBytes;
}

// Compressed values are copied unchanged, so the current file sizes are a second upper bound.
std::uint64_t PartitionUsage::get_rewrite_bytes() const {
  if (stats.keys == 0) return 0;
  return get_max_table_bytes(
      std::min(stats.get_estimated_bytes(), tables.variable_bytes + added_bytes));
}

KeyspaceStats sum_stats(const StoreUsage& usage) {
  KeyspaceStats stats;
  for (const PartitionUsage& partition : usage) stats += partition.stats;
  return stats;
}

std::uint64_t get_peak_table_bytes(const StoreUsage& usage) {
  std::uint64_t merged = 0;
  std::uint64_t temporary = 0;
  for (const PartitionUsage& partition : usage) {
    const std::uint64_t current = partition.tables.file_bytes;
    const std::uint64_t rewrite = partition.get_rewrite_bytes();
    const std::uint64_t larger = current + get_table_growth(partition);
    merged += larger;
    temporary = std::max(temporary, std::max(current + rewrite, larger) - larger);
  }
  return merged + temporary;
}

std::uint64_t get_log_order_savings(const StoreUsage& usage, std::uint64_t log_bytes,
                                    log::Address log_end) {
  std::array<std::pair<log::Address, std::uint64_t>, kPartitionCount> steps;
  std::ranges::transform(usage, steps.begin(), [](const PartitionUsage& partition) {
    return std::pair(partition.first_segment, get_table_growth(partition));
  });
  std::ranges::sort(steps);
  log_bytes = std::min(log_bytes, log_end - steps.front().first);  // Without the retained log.
  std::uint64_t total_growth = 0;
  std::uint64_t peak = 0;
  for (const auto& [first_segment, growth] : steps) {
    total_growth += growth;
    peak = std::max(peak, total_growth + std::min(log_bytes, log_end - first_segment));
  }
  return total_growth + log_bytes - peak;
}

std::uint64_t estimate_compacted_bytes(const StoreUsage& usage) {
  // These initial values bias the ratio towards 1 while there is little data in tables.
  double bytes = 256_KiB;
  double estimated_bytes = 256_KiB;
  std::uint64_t live = 0;
  std::uint64_t largest = 0;
  for (const PartitionUsage& partition : usage) {
    bytes += static_cast<double>(partition.tables.base_variable_bytes);
    estimated_bytes += static_cast<double>(partition.tables.base_estimated_bytes);
    live += partition.stats.get_estimated_bytes();
    largest = std::max(largest, partition.stats.get_estimated_bytes());
  }
  return static_cast<std::uint64_t>(static_cast<double>(live + largest) * bytes / estimated_bytes) +
         kPartitionCount * kTableOverheadBytes + get_max_table_bytes(0);
}

}  // namespace ttlstore::store
