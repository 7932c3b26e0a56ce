#pragma once

#include <atomic>
#include <deque>
#include <span>

#include "blob/file_set.hpp"
#include "write/admission_controller.hpp"
#include "write/wal_manager.hpp"

namespace ttlstore::store {

// Writes large values to blob files, ahead of the log records that refer to them. Thread-safe.
class BlobStager {
 public:
  using RunUnlocked = AdmissionController::RunUnlocked;

  // `min_total_bytes` is for is_blob_sized().
  BlobStager(blob::FileSet& files, WalManager& wal, QuotaTracker& quota, WriteLock& write_lock,
             AdmissionController& admission, BackgroundWorker& collection_worker,
             const std::atomic<bool>& has_current_format, std::uint64_t min_total_bytes)
      : files_(files),
        wal_(wal),
        quota_(quota),
        write_lock_(write_lock),
        admission_(admission),
        collection_worker_(collection_worker),
        has_current_format_(has_current_format),
        min_total_bytes_(min_total_bytes) {}

  // Returns whether a value belongs in a blob file. A writer's first values go to the log until
  // they have `min_total_bytes`, so that short-lived writers do not each leave a tiny file.
  [[nodiscard]] bool is_blob_sized(std::uint64_t value_size) const {
    return value_size >= blob::kMinValueBytes && has_current_format_ &&
           total_bytes_.load(std::memory_order_relaxed) + value_size >= min_total_bytes_;
  }

  // Counts a value towards `min_total_bytes`. Call once for each SET, after is_blob_sized().
  void count_value(std::uint64_t value_size) {
    if (value_size >= blob::kMinValueBytes && has_current_format_ &&
        total_bytes_.load(std::memory_order_relaxed) < min_total_bytes_)
      total_bytes_ += value_size;
  }

  // Writes the value of `change`. `batch` has the keys that must not be evicted for it, and
  // `run_unlocked` releases the caller's partitions. The rest of `batch` has staged `staged_bytes`.
  [[nodiscard]] blob::PendingBlob write_value(OperationContext& context, const log::Record& change,
                                              std::span<const log::Record> batch = {},
                                              std::uint64_t staged_bytes = 0,
                                              const RunUnlocked& run_unlocked = {});

  // For a set that does not read its key. The old value is protected while the new one has at most
  // a quarter of max_disk. Beyond that, the two may not fit together.
  [[nodiscard]] std::span<const log::Record> choose_pinned(const log::Record& change,
                                                           std::uint64_t size) const {
    return {&change, size <= 1_MiB || size <= quota_.get_limits().max_disk / 4 ? 1UL : 0UL};
  }

  // Changes the space that a stream's unlinked file counts for, from `old_size` to `new_size`.
  // Growth may evict keys. The caller holds no partition's lock.
  void grow_stream(OperationContext& context, std::string_view key, std::uint64_t old_size,
                   std::uint64_t new_size);
  void finish_stream(std::uint64_t size) noexcept;

  // Whether this handle has needed space for a blob. Until then it evicts nothing ahead of writes.
  [[nodiscard]] bool has_allocated_space() const { return has_allocated_space_; }

 private:
  [[nodiscard]] blob::Group choose_group(OperationContext& context, UnixMillis deadline) const;
  void allocate_space(OperationContext& context, std::uint64_t size,
                      std::span<const log::Record> batch, std::uint64_t staged_bytes,
                      const RunUnlocked& run_unlocked, const std::function<void()>& allocate);

  blob::FileSet& files_;
  WalManager& wal_;
  QuotaTracker& quota_;
  WriteLock& write_lock_;
  AdmissionController& admission_;
  BackgroundWorker& collection_worker_;
  const std::atomic<bool>& has_current_format_;
  const std::uint64_t min_total_bytes_;
  std::atomic<std::uint64_t> total_bytes_ = 0;
  std::atomic<std::uint64_t> written_bytes_ = 0;
  std::atomic<std::uint64_t> stream_bytes_ = 0;
  std::atomic<bool> has_allocated_space_ = false;
};

}  // namespace ttlstore::store
