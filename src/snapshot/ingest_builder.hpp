#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>

#include <ttlstore/snapshot.hpp>

#include "checkpoint/ingest.hpp"
#include "cold/record.hpp"
#include "quota/store_usage.hpp"
#include "snapshot/value_stream.hpp"

namespace ttlstore::store {
class Engine;
}

namespace ttlstore::snapshot {

using RecordVisitor = std::function<void(const cold::Record&)>;

// Records that are partitioned and sorted by the target's hash. The `bytes` of a record are part of
// a file mapping if they exceed kMaxUnsplitValueBytes, and its `value_size` is saturated.
struct IngestInput {
  using ProgressCounter = std::function<void(std::uint64_t record_count)>;

  std::array<std::uint64_t, kPartitionCount> record_counts{};  // Upper bounds.
  std::uint64_t estimated_bytes = 0;
  std::map<std::uint64_t, std::shared_ptr<File>> blob_files{};  // That the records refer to.

  // Called once for each partition, on several threads. What it passes to `add_progress` sums to
  // the partition's entry in `record_counts`.
  std::function<void(std::size_t partition, const RecordVisitor& visitor,
                     const ProgressCounter& add_progress)>
      read_partition{};
};

struct BuildResult {
  store::IngestBatch batch{};
  store::StoreUsage usage{};
  std::uint64_t expired_count = 0;  // Records omitted as expired by the target's trusted time.
  bool fits_quota = false;
};

// Writes one anonymous table file for each partition of `target` in `temp_directory`. Omits expired
// keys unless `role` is Role::replica.
[[nodiscard]] BuildResult build_ingest_batch(const IngestInput& input, Directory& temp_directory,
                                             store::Engine& target,
                                             const store::PersistentLimits& limits, Role role,
                                             const Progress& on_progress);

}  // namespace ttlstore::snapshot
