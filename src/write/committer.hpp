#pragma once

#include <span>

#include "blob/file_set.hpp"
#include "checkpoint/checkpointer.hpp"
#include "write/expiry_timer.hpp"
#include "write/write_lock.hpp"

namespace ttlstore::store {

// Appends changes to the log and applies them to memory. No other code appends one. The caller
// holds the lock of each partition involved, so the log has each key's changes in their order.
class Committer {
 public:
  Committer(Partitions& partitions, log::Writer& log, QuotaTracker& quota,
            const WriteLock& write_lock, Checkpointer& checkpointer, ExpiryTimer& expiry_timer,
            blob::FileSet& blob_files, BackgroundWorker& collection_worker, bool has_listener)
      : partitions_(partitions),
        log_(log),
        quota_(quota),
        write_lock_(write_lock),
        checkpointer_(checkpointer),
        expiry_timer_(expiry_timer),
        blob_files_(blob_files),
        collection_worker_(collection_worker),
        has_listener_(has_listener) {}

  // Returns the log address after the change. `now` is as for log::Writer::append().
  log::Address commit(OperationContext& context, const HashedKey& key, log::Record& change,
                      UnixMillis now = read_clock(nullptr));

  // Needs every partition's lock. Returns the tables that a CLEAR dropped.
  Partitions::ObsoleteTables commit_batch(OperationContext& context, std::span<log::Record> batch);

  // Commits the DEL of an expiry or an eviction, and queues it for Options::on_removal.
  void commit_removal(OperationContext& context, const HashedKey& key, const KeyState& state,
                      Cause cause);

  // The same for a victim of the policy, which may have expired meanwhile.
  void commit_eviction(OperationContext& context, const HashedKey& key, const KeyState& state) {
    const bool is_expired = context.may_remove(state.get_removal_time());
    commit_removal(context, key, state, is_expired ? Cause::expired_active : Cause::evicted);
    if (partitions_.eviction_policy && !is_expired)
      partitions_.eviction_policy->on_evict(key, state.access_metadata);
  }

  // Commits the move of a key's blob from `source` to `target`.
  void commit_relocation(OperationContext& context, const HashedKey& key, const KeyState& state,
                         const blob::Reference& source, const blob::Reference& target);

  // Returns the blob that `change` replaces, if the stored key has one.
  [[nodiscard]] std::optional<blob::Reference> find_previous_blob(const log::Record& change,
                                                                  const HashedKey& key);

  // Call after a change to partition `index`, or a failed attempt at one.
  void update_usage(std::uint32_t index) {
    if (!write_lock_.is_enabled()) return;
    quota_.update_usage(index, partitions_[index].get_usage());
    if (quota_.is_near_quota()) checkpointer_.on_low_space();
  }

  // Wakes the PurgeCycle of every process, at the first removal since a purge.
  void request_purge() {
    std::atomic<bool>& is_needed = partitions_.coordinator->control.purge.is_needed;
    if (is_needed.load(std::memory_order_relaxed) || is_needed.exchange(true)) return;
    collection_worker_.schedule();
    partitions_.coordinator->notify_others();
  }

 private:
  void prepare_append(OperationContext& context, const log::Record& change);
  template <class Apply>
  void apply_logged(Apply apply) noexcept;
  void record_blob_change(const log::Record& change, log::Address end) noexcept;

  Partitions& partitions_;
  log::Writer& log_;
  QuotaTracker& quota_;
  const WriteLock& write_lock_;
  Checkpointer& checkpointer_;
  ExpiryTimer& expiry_timer_;
  blob::FileSet& blob_files_;
  BackgroundWorker& collection_worker_;
  const bool has_listener_;
};

}  // namespace ttlstore::store
