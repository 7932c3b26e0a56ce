#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>

#include "base/mutex.hpp"
#include "eviction/policy_factory.hpp"
#include "manifest/manifest.hpp"
#include "quota/quota_directory.hpp"
#include "quota/store_usage.hpp"
#include "quota/write_credit.hpp"

namespace ttlstore::store {

// Returns whether `estimated_bytes` would fit four times without compression.
[[nodiscard]] inline bool has_min_free_space(const Directory& directory,
                                             const PersistentLimits& limits,
                                             std::uint64_t estimated_bytes) {
  return estimated_bytes < std::min(limits.max_disk, directory.get_free_bytes()) / 4;
}

// Whether checkpoints evict the keys that they would otherwise write. In a smaller store the fixed
// sizes of the files would cancel the saving.
[[nodiscard]] inline bool evicts_in_checkpoints(const PersistentLimits& limits) {
  return limits.max_disk != unlimited && limits.max_disk >= 8_MiB &&
         limits.eviction != Eviction::noeviction && !eviction::is_volatile(limits.eviction);
}

// Files grow with the blobs' total, up to a 64th of max_disk.
[[nodiscard]] inline std::uint64_t choose_blob_file_size(std::uint64_t blob_bytes,
                                                         std::uint64_t max_disk) {
  return round_up(std::min({std::max(blob_bytes / 8, 256_KiB), max_disk / 64, 64_MiB}), 4_KiB);
}

// Checks changes against max_keys and max_disk. Callers report each partition's usage under that
// partition's lock, and only while a quota is set. Thread-safe.
//
// Two limits enforce max_disk. The live limit: live keys, plus the space to rewrite the largest
// partition, may use three quarters of it; beyond that, keys are evicted or the write is rejected.
// The file limit: the rest holds the log and obsolete records, and a write waits for those to be
// reclaimed unless every partition could still be compacted after it. So compaction can always
// remove all obsolete data.
//
// Where checkpoints evict, the live limit is seven eighths, and they start at three quarters.
//
// Blob files are collected one at a time, so they need no such proportion of free space. They count
// at their size in both limits, with a few files of headroom.
class QuotaTracker {
 public:
  enum class AdmissionResult : std::uint8_t {
    admitted,
    too_many_keys,
    too_much_data,
    needs_reclaiming,  // Of the log or the tables.
    needs_collection,  // Of blob files.
  };

  enum class AdmissionMode : std::uint8_t {
    all_limits,
    keys_and_files,  // No live limit, because a replica cannot evict.
    files_only,
    use_reserve,  // Like files_only, and may use the space reserved for removals.
  };

  QuotaTracker(QuotaDirectory& directory, const KeyHasher& hasher, ipc::ControlBlock& control)
      : directory_(directory),
        hasher_(hasher),
        reserved_bytes_(control.checkpoint_reserved_bytes) {}

  // `usage` must be current.
  void set_limits(const PersistentLimits& limits, const StoreUsage& usage);
  [[nodiscard]] PersistentLimits get_limits() const;
  [[nodiscard]] bool is_over_quota() const;
  [[nodiscard]] QuotaDirectory& get_directory() const { return directory_; }

  // Adds admitted changes to the usage. The caller must then keep their partitions locked until it
  // has called update_usage() for each, and finish_write().
  [[nodiscard]] AdmissionResult admit_changes(std::span<const log::Record> changes,
                                              AdmissionMode mode);
  void update_usage(std::uint32_t partition, const PartitionUsage& usage);
  void finish_write();
  // Sets aside a part of the headroom, or none if that is less than `min_amount`. The usage of a
  // write that takes from it is reported only before release_credit().
  [[nodiscard]] std::optional<WriteCredit::Amount> allocate_credit(
      const WriteCredit::Amount& min_amount);
  void release_credit();

  [[nodiscard]] StoreUsage get_usage() const;
  [[nodiscard]] UnixMillis get_next_stale_time() const;
  [[nodiscard]] std::optional<std::uint32_t> find_uncompressed_partition() const;
  void apply_changes(StoreUsage& usage, std::span<const log::Record> changes) const;

  // These two check `usage` against max_keys and the live limit.
  [[nodiscard]] AdmissionResult check_live_data(const StoreUsage& usage) const;
  [[nodiscard]] bool fits_limits(const StoreUsage& usage, const PersistentLimits& limits,
                                 Role role) const;

  // Checks the file limit, assuming that the log has only `log_bytes`, and no blob is dead.
  [[nodiscard]] bool fits_file_limit(const StoreUsage& usage, std::uint64_t log_bytes) const;

  [[nodiscard]] bool fits_live_limit(const StoreUsage& usage) const;

  // Returns whether files occupy the space reserved for removals.
  [[nodiscard]] bool is_reserve_in_use();

  // Returns whether background compaction should reclaim space before writes have to wait.
  [[nodiscard]] bool is_near_quota() const;

  // Returns whether checkpoints should evict now.
  [[nodiscard]] bool is_cache_full() const;
  // Returns whether files occupy over half of the space reserved for removals.
  [[nodiscard]] bool is_reserve_half_used() const;
  // Returns by how much the live data exceeds the live limit.
  [[nodiscard]] std::uint64_t get_excess_bytes() const;

  // Checks whether a blob file may take `bytes` more.
  [[nodiscard]] AdmissionResult check_blob_file(std::uint64_t bytes,
                                                AdmissionMode mode = AdmissionMode::all_limits);

  // Returns whether the background should free blob files before writes have to wait.
  [[nodiscard]] bool is_low_on_blob_space() const;

  [[nodiscard]] std::uint64_t get_blob_file_size() const;

  // Reserves space for a checkpoint that adds a table instead of merging all tables.
  [[nodiscard]] bool reserve_space(std::uint64_t bytes);
  void release_reservation();

  // Returns the maximum size of the log to replay, and also of the retained log: a fraction of
  // max_disk, or of the file system space available to the log if that is smaller.
  [[nodiscard]] std::uint64_t get_log_budget() const;
  [[nodiscard]] std::uint64_t get_segment_size() const;

 private:
  // `has_bulk_eviction` selects the live limit of a store whose checkpoints evict.
  [[nodiscard]] std::uint64_t get_table_demand(const StoreUsage& usage, std::uint64_t blob_bytes,
                                               std::uint64_t max_disk,
                                               bool has_bulk_eviction) const;
  [[nodiscard]] std::uint64_t get_live_demand(const StoreUsage& usage, std::uint64_t max_disk,
                                              bool has_bulk_eviction) const;
  [[nodiscard]] std::uint64_t get_live_demand(const StoreUsage& usage) const
      TTLSTORE_REQUIRES(mutex_) {
    return get_live_demand(usage, limits_.max_disk, evicts_in_checkpoints_);
  }
  [[nodiscard]] bool fits_blob_limit(const StoreUsage& usage, std::uint64_t added_bytes,
                                     AdmissionMode mode = AdmissionMode::all_limits) const
      TTLSTORE_REQUIRES(mutex_);
  [[nodiscard]] std::uint64_t get_table_share(std::uint64_t bytes) const;
  [[nodiscard]] std::uint64_t get_max_segment_size() const;
  [[nodiscard]] std::uint64_t get_file_demand(const StoreUsage& usage) const
      TTLSTORE_REQUIRES(mutex_);
  [[nodiscard]] std::uint64_t get_file_demand(const StoreUsage& usage, std::uint64_t log_bytes,
                                              std::uint64_t blob_bytes) const
      TTLSTORE_REQUIRES(mutex_);
  [[nodiscard]] std::uint64_t get_file_limit() const TTLSTORE_REQUIRES(mutex_);
  [[nodiscard]] bool has_free_bytes(std::uint64_t bytes) const TTLSTORE_REQUIRES(mutex_);
  void enforce_quota_if_met() TTLSTORE_REQUIRES(mutex_);

  QuotaDirectory& directory_;
  const KeyHasher& hasher_;
  std::atomic<std::uint64_t>& reserved_bytes_;  // By the holder of the maintenance lock.

  std::atomic<std::uint64_t> max_disk_ = unlimited;  // For callers without the mutex.
  // Checkpoints evict. Free space then costs hits and saves few writes, so the margins are smaller.
  std::atomic<bool> evicts_in_checkpoints_ = false;

  mutable Mutex mutex_;
  PersistentLimits limits_ TTLSTORE_GUARDED_BY(mutex_);
  std::uint64_t usable_bytes_ TTLSTORE_GUARDED_BY(mutex_) = unlimited;

  StoreUsage usage_ TTLSTORE_GUARDED_BY(mutex_){};

  std::uint64_t pending_log_bytes_ TTLSTORE_GUARDED_BY(mutex_) = 0;
  std::uint64_t credit_bytes_ TTLSTORE_GUARDED_BY(mutex_) = 0;

  // max_disk was set below the current usage, and shrinking temporarily needs additional space.
  bool is_over_quota_ TTLSTORE_GUARDED_BY(mutex_) = false;
};

}  // namespace ttlstore::store
