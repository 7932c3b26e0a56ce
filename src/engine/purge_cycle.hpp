#pragma once

#include <atomic>
#include <chrono>
#include <optional>

#include "engine/active_expire_cycle.hpp"
#include "engine/blob_collection_cycle.hpp"

namespace ttlstore::store {

// Deletes the bytes of removed and overwritten entries from every file, once in each purge_after in
// which there were any. One process purges for all. Thread-safe.
//
// A purge starts a log segment and new blob files, and leaves feeds a moment to read the old ones.
// It then collects the old blob files, rewrites the partitions that have obsolete records, deletes
// the old segments, and only then records itself in the manifest.
class PurgeCycle {
 public:
  PurgeCycle(EngineContext& engine, OperationRunner& runner, ActiveExpireCycle& expire_cycle,
             BlobCollectionCycle& collection_cycle)
      : engine_(engine),
        runner_(runner),
        expire_cycle_(expire_cycle),
        collection_cycle_(collection_cycle) {}

  // For an open, which holds the write lock.
  void adopt_mark(const PurgeMark& mark);

  // Takes the next step if it is due, and schedules the collection worker for the one after it.
  void run_in_background();

  // Takes the steps of a purge that is due, without the pause for feeds.
  void run_due_purge(std::chrono::steady_clock::duration max_duration);

  // A short-lived writer would otherwise never purge.
  void prepare_close();

 private:
  struct Run {
    PurgeMark mark;
    log::Address segment;  // The first one that it leaves.
    std::chrono::steady_clock::time_point resume_time;
    bool has_marked_blobs = false;
    Checkpointer::TablePurge tables{};
  };

  [[nodiscard]] std::chrono::milliseconds get_period() const;
  [[nodiscard]] std::chrono::milliseconds get_time_since_purge() const;
  [[nodiscard]] std::optional<std::chrono::milliseconds> get_time_until_due() const;
  [[nodiscard]] bool is_due() const;
  [[nodiscard]] PurgeMark make_mark() const;
  [[nodiscard]] bool try_start() TTLSTORE_REQUIRES(mutex_);
  void take_step(Run& run) TTLSTORE_REQUIRES(mutex_);
  [[nodiscard]] std::optional<std::chrono::nanoseconds> run_if_due();

  EngineContext& engine_;
  OperationRunner& runner_;
  ActiveExpireCycle& expire_cycle_;
  BlobCollectionCycle& collection_cycle_;
  std::atomic<bool> is_closing_ = false;
  Mutex mutex_;  // Acquired before every other lock.
  std::optional<Run> run_ TTLSTORE_GUARDED_BY(mutex_);
};

}  // namespace ttlstore::store
