#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "blob/file_set.hpp"
#include "write/blob_ranking.hpp"
#include "write/committer.hpp"
#include "write/evictor.hpp"

namespace ttlstore::store {

// Garbage collection and eviction of blobs, in one pass over a file: the values that are kept move
// to the file of survivors, the others get a DEL, and the file is deleted. Thread-safe.
//
// A pass has three steps, which any thread may take for another. plan_pass() does the copying,
// commit_step() needs the WriteLock, and delete_obsolete_files() syncs. The caller holds the
// processes' write lock, which its other threads share, and no partition's lock.
class BlobCollector {
 public:
  enum class Goal : std::uint8_t {
    purge,                // Only the files that request_purge() has marked.
    routine,              // Also bound the dead bytes and the number of files.
    background_eviction,  // Space is low.
    free_space,           // A write is waiting, so a small gain is worth its copying.
    free_values,          // Only evictions help.
  };

  BlobCollector(Partitions& partitions, blob::FileSet& files, log::Writer& log, QuotaTracker& quota,
                Committer& committer, TrustedTimeSource& time)
      : partitions_(partitions),
        files_(files),
        log_(log),
        quota_(quota),
        committer_(committer),
        time_(time) {}

  // Returns false if there is nothing to do for `goal`. Evicts by `policy`, where the goal allows.
  bool plan_pass(Goal goal, Eviction policy, const PinnedKeys& pinned = {});

  [[nodiscard]] bool has_pass() const { return has_pass_; }

  // Logs a bounded part of the planned pass. Returns false if there is none.
  bool commit_step(OperationContext& context, Eviction policy, const PinnedKeys& pinned);

  // Deletes the files of the committed passes. Returns false if there were none.
  bool delete_obsolete_files();

  // Decrements the count of pending evictions of keys without a blob. Returns false if it is 0.
  [[nodiscard]] bool take_inline_eviction();

  // Marks the files that were created up to `log_address`, whose dead bytes must not remain.
  // With `keeps_retained`, it leaves out those that are kept for feeds.
  void request_purge(log::Address log_address, bool keeps_retained = false);
  [[nodiscard]] bool has_pending_purge() const;

  // Deletes the files that have no live record, whether or not feeds may still need them. Needs no
  // space and no write lock. Returns false if there were none.
  bool discard_dead_files(bool is_purge);

  // Of the bytes in the files.
  [[nodiscard]] double get_live_share() const;

  [[nodiscard]] std::uint64_t get_deleted_count() const { return deleted_count_; }

  // For when another process has had the write lock, and may have collected the files.
  void discard_pass();
  // For a close, which leaves no recycled file.
  void stop_recycling() { is_recycling_ = false; }
  // Waits for the steps in progress, and allows no more.
  void close();

 private:
  struct Pass {
    BlobScan scan;
    std::vector<std::optional<blob::PendingBlob>> copies{};  // For each record that survives.
    std::vector<eviction::AccessMetadata> samples{};         // For the policy to learn from.
    std::size_t next_index = 0;
  };

  [[nodiscard]] std::optional<BlobScan> scan_file(std::uint64_t number, const BlobRanking* ranking)
      TTLSTORE_REQUIRES(mutex_);
  bool plan_collection(Goal goal) TTLSTORE_REQUIRES(mutex_);
  bool plan_eviction(Eviction policy, const PinnedKeys& pinned) TTLSTORE_REQUIRES(mutex_);
  void start_pass(BlobScan scan, std::optional<std::uint64_t> max_evicted_rank)
      TTLSTORE_REQUIRES(mutex_);
  [[nodiscard]] blob::PendingBlob copy_record(const BlobScan& scan, const LiveBlob& record);
  [[nodiscard]] bool commit_record(OperationContext& context, Eviction policy,
                                   const PinnedKeys& pinned) TTLSTORE_REQUIRES(mutex_);
  void drop_pass() TTLSTORE_REQUIRES(mutex_);
  void mark_obsolete(const blob::FileState& file) TTLSTORE_REQUIRES(mutex_);
  [[nodiscard]] std::uint64_t get_live_bytes(bool requires_deadline = false) const;
  [[nodiscard]] std::uint64_t get_recycling_limit() const;
  [[nodiscard]] std::uint64_t get_retained_bytes(std::uint64_t live_bytes) const;

  Partitions& partitions_;
  blob::FileSet& files_;
  log::Writer& log_;
  QuotaTracker& quota_;
  Committer& committer_;
  TrustedTimeSource& time_;

  Mutex mutex_;  // Acquired after the write lock and the checkpointer's, and before a partition's.
  std::optional<Pass> pass_ TTLSTORE_GUARDED_BY(mutex_);
  std::atomic<bool> has_pass_ = false;
  Random random_ TTLSTORE_GUARDED_BY(mutex_){partitions_.random_seed};
  bool is_merging_ TTLSTORE_GUARDED_BY(mutex_) = false;  // There were too many small files.
  std::atomic<std::uint64_t> inline_eviction_count_ = 0;

  Mutex deletion_mutex_;  // Acquired after mutex_.
  std::atomic<bool> is_closed_ = false;
  std::atomic<bool> is_recycling_ = true;
  std::atomic<std::uint64_t> deleted_count_ = 0;
};

}  // namespace ttlstore::store
