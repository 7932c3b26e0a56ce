#pragma once

#include <memory>
#include <optional>

#include "cold/value_compressor.hpp"
#include "manifest/version_set.hpp"
#include "partition/partitions.hpp"
#include "quota/quota_tracker.hpp"

namespace ttlstore::store {

// Which of a partition's tables a checkpoint merges with its dirty entries.
enum class CompactionMode : std::uint8_t {
  tiered,               // The newest ones, until the next is much larger than the result.
  tiered_uncompressed,  // The same, but small values may be left for a later merge to compress.
  full,
  full_recompress,  // All, and no dictionary is kept but the current one.
};

// Flushes a partition's dirty entries to a new table. The Checkpointer decides when. One thread at
// a time, which holds no partition's lock.
class CheckpointJob {
 public:
  CheckpointJob(Partitions& partitions, log::Writer& log, QuotaTracker& quota, VersionSet& versions)
      : directory_(quota.get_directory()),
        partitions_(partitions),
        log_(log),
        quota_(quota),
        versions_(versions),
        snapshot_(partitions.hasher) {}

  void run(std::uint32_t index, CompactionMode mode);

  // A dictionary contains fragments of the values that it was trained on. This replaces the current
  // one with one that is trained on live values alone.
  void retrain_dictionary();
  // The one for new values, or null.
  [[nodiscard]] std::shared_ptr<const Dictionary> get_dictionary() {
    return get_compressor().get_dictionary();
  }

  // Frees the buffers and forgets the dictionary.
  void reset();

  // Releases the segments, memory and files that the manifest no longer needs.
  void release_obsolete_resources();

 private:
  using TablesPointer = std::shared_ptr<const cold::TableList>;

  void queue_access_metadata(Partition& partition, CompactionMode mode);
  [[nodiscard]] std::optional<Checkpoint> try_capture(Partition& partition);
  [[nodiscard]] TablesPointer write_tables(CompactionMode mode, const KeyspaceStats& stats);
  [[nodiscard]] TablesPointer write_table(std::size_t merged, const KeyspaceStats& stats,
                                          CompactionMode mode);
  [[nodiscard]] bool reserve_space(std::uint64_t bytes);
  [[nodiscard]] cold::ValueCompressor& get_compressor();
  void commit_checkpoint(std::uint32_t index, const Checkpoint& checkpoint);
  void mark_clean(std::uint32_t index);
  void delete_obsolete_files() { versions_.delete_obsolete_files(quota_.get_log_budget()); }

  Directory& directory_;
  Partitions& partitions_;
  log::Writer& log_;
  QuotaTracker& quota_;
  VersionSet& versions_;
  // These two are reused, because malloc would keep a copy for each thread that checkpoints.
  RangeSnapshot snapshot_;
  std::vector<Hash> hashes_;
  std::optional<cold::ValueCompressor> compressor_;
  std::uint64_t last_clear_sequence_ = 0;  // The compressor has seen no value from before it.
};

}  // namespace ttlstore::store
