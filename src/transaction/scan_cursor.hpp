// A scan cursor is a partition index and a hash within it, and a step is a range of hashes. A key's
// hash never changes, so exactly one step visits it, whichever tier it is in by then.
#pragma once

#include <algorithm>

#include "partition/partition.hpp"

namespace ttlstore::store {

inline constexpr std::uint64_t kScanCursorEnd = kPartitionCount << 32;

// Returns the range of about `count` keys from `cursor` in its partition, whose lock the caller
// holds.
[[nodiscard]] inline HashRange get_scan_range(const Partition& partition, std::uint64_t cursor,
                                              std::size_t count) {
  constexpr std::size_t kMaxKeysPerStep = 1024;
  // The key count comes from log records, so it is bounded in case they are wrong.
  std::uint64_t max_keys = partition.get_keyspace().size();
  for (const auto& table : partition.get_tables()) max_keys += table->get_metadata().file.bytes;
  return make_range_from(static_cast<Hash>(cursor), std::min(count, kMaxKeysPerStep),
                         std::min(partition.get_stats().keys, max_keys));
}

[[nodiscard]] inline std::uint64_t advance_cursor(std::uint64_t cursor, HashRange range) {
  return cursor + range.last - range.first + 1;
}

}  // namespace ttlstore::store
