#pragma once

#include "write/committer.hpp"

namespace ttlstore::store {

// Deletes expired keys in deadline order. Thread-safe.
class Expirer {
 public:
  static constexpr int kEntriesPerRound = 20;

  struct RoundResult {
    std::uint64_t removed_count = 0;
    bool has_more = false;
  };

  Expirer(Partitions& partitions, WriteLock& write_lock, Committer& committer)
      : partitions_(partitions), write_lock_(write_lock), committer_(committer) {}

  // Processes up to kEntriesPerRound of the expiry entries of partition `index` that are due at
  // `now`.
  RoundResult run_round(OperationContext& context, std::uint32_t index, UnixMillis now) {
    Partition& partition = partitions_[index];
    const Partition::Lock lock = write_lock_.lock_partition(context, partition);
    if (partition.heapify_expiry_entries(now)) return {.has_more = true};
    RoundResult result;
    RangeSnapshot snapshot(partitions_.hasher);
    std::string key_copy;  // The removal frees the entry.
    for (int step = 0; step < kEntriesPerRound; ++step) {
      const std::optional<Hash> hash = partition.peek_expired_entry(now);
      result.has_more = hash.has_value();
      if (!hash) break;
      const auto remove_key = [&](std::string_view key, const KeyState& state) {
        committer_.commit_removal(context, {key, index, *hash}, state, Cause::expired_active);
        ++result.removed_count;
      };
      if (partition.is_expiry_entry_hot(*hash, now)) {
        while (const hot::Entry* entry = partition.find_expired_entry(*hash, now))
          remove_key(key_copy = entry->get_key(), KeyState::from_entry(*entry));
      } else {
        partition.snapshot_range({*hash, *hash}, snapshot);
        snapshot.for_each_key([&](const cold::Record& record) {
          if (is_expired(record.get_removal_time(), now))
            remove_key(record.key, KeyState::from_entry(record));
        });
      }
      partition.pop_expiry_entry(now);
      if (partition.has_waiters()) break;
    }
    committer_.update_usage(index);
    return result;
  }

 private:
  Partitions& partitions_;
  WriteLock& write_lock_;
  Committer& committer_;
};

}  // namespace ttlstore::store
