#pragma once

#include <atomic>
#include <cassert>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "blob/reader.hpp"
#include "cold/deadline_cursor.hpp"
#include "eviction/demoter.hpp"
#include "eviction/eviction_policy.hpp"
#include "hot/keyspace.hpp"
#include "ipc/access_table.hpp"
#include "ipc/coordinator.hpp"
#include "partition/dirty_set.hpp"
#include "partition/error_handler.hpp"
#include "partition/memory_budget.hpp"
#include "partition/pinned_hashes.hpp"
#include "partition/range_snapshot.hpp"
#include "partition/single_flight.hpp"
#include "partition/value_location.hpp"
#include "quota/store_usage.hpp"
#include "runtime/distributed_shared_mutex.hpp"

namespace ttlstore::store {

// State shared by all partitions of a store.
struct PartitionContext {
  PartitionContext(Directory& directory, std::uint64_t hash_seed, bool is_read_only)
      : hasher(hash_seed), read_only(is_read_only), blob_files(directory) {}

  // Whether every checkpoint that may cover the changes so far is this handle's own. Call after the
  // append of a change: a process that takes over later replays that change before its checkpoint.
  [[nodiscard]] bool is_only_checkpointer() const {
    return coordinator != nullptr && coordinator->control.maintenance_lock.current_owner.fetch_or(
                                         0) == coordinator->participant->get_id();
  }

  // Returns the newest access metadata of a key that has `stored`. Needs some partition's lock.
  [[nodiscard]] eviction::AccessMetadata find_access_metadata(
      std::uint32_t partition, Hash hash, eviction::AccessMetadata stored) const {
    return access_table ? access_table->find_metadata(partition, hash, stored) : stored;
  }

  const KeyHasher hasher;
  const bool read_only;
  hot::PagePools pages;
  log::SegmentIndex segments;
  blob::FileCache blob_files;
  cold::DictionaryCache dictionaries;
  ErrorHandler error_handler;
  ipc::Coordinator* coordinator = nullptr;  // Null in a read-only handle.
  // Null until several processes use a policy. It is set once, with every partition locked.
  std::unique_ptr<ipc::AccessTable> access_table;
  std::uint64_t random_seed = 0;  // Differs for each open, so that eviction samples differ.

  // While set, values stay in the log until they are read, which shortens the replay.
  bool in_long_replay = false;

  // Null unless the policy uses access metadata. Replacing it requires every partition's lock.
  std::unique_ptr<eviction::EvictionPolicy> eviction_policy;
  alignas(kCacheLineBytes) std::atomic<std::uint64_t> policy_key_count = 0;  // Only with a policy.
};

// The stored state of a key, whether or not it has expired.
struct KeyState {
  bool stored = false;
  UnixMillis deadline = kNever;
  std::uint64_t value_size = 0;
  eviction::AccessMetadata access_metadata = 0;
  log::PreviousEntry hidden{};  // An expired key that could not be removed. Commands ignore it.
  Attributes attributes{};      // Points into the entry or the record.

  bool operator==(const KeyState&) const = default;

  [[nodiscard]] static KeyState from_entry(const cold::Record& record) {
    return {true, record.deadline,  record.get_value_size(), record.access_metadata,
            {},   record.attributes};
  }
  [[nodiscard]] static KeyState from_entry(const hot::Entry& entry) {
    return {entry.kind != hot::Entry::tombstone,
            entry.deadline,
            entry.is_blob ? (*entry.get_blob()).value_size : entry.value_size,
            std::atomic_ref(const_cast<std::uint32_t&>(entry.access_metadata))
                .load(std::memory_order_relaxed),
            {},
            entry.get_attributes()};
  }
  [[nodiscard]] UnixMillis get_removal_time() const {
    return attributes.get_removal_time(deadline);
  }
  [[nodiscard]] log::PreviousEntry to_previous_entry() const {
    if (!stored) return hidden;
    return {true, deadline != kNever, log::to_logged_size(value_size), access_metadata,
            attributes.get_stored_size()};
  }
};

// Valid until the partition is modified or unlocked.
struct LookupResult : KeyState {
  hot::Entry* entry = nullptr;
  std::optional<cold::Record> cold{};  // Set only if `entry` is null.

  [[nodiscard]] bool is_in_memory() const { return entry != nullptr && entry->has_value(); }

  [[nodiscard]] blob::ReferenceView get_blob() const {
    return entry != nullptr ? entry->get_blob() : cold ? cold->get_blob() : blob::ReferenceView();
  }
};

// One sixteenth of the keys, in both tiers, under one lock. It never reads the clock or appends to
// the log. The caller holds the lock; a read lock is sufficient for const member functions.
//
// A key's state is its hot entry if it has one, and otherwise its newest record in the tables. An
// entry that is newer than the tables is dirty: its value can leave memory, but the entry cannot.
// It is in `dirty_`, or in `frozen_` while a checkpoint is writing it.
class Partition {
 public:
  using Lock = std::unique_lock<DistributedSharedMutex>;
  using ReadLock = DistributedSharedMutex::ReadLock;

  Partition(PartitionContext& context, std::uint32_t index, const MemoryBudget& budget);

  [[nodiscard]] Lock lock() { return Lock(mutex_); }
  [[nodiscard]] ReadLock try_lock_shared() { return ReadLock(mutex_); }

  // Spins briefly, and never blocks.
  [[nodiscard]] Lock try_lock() {
    Lock lock(mutex_, std::defer_lock);
    spin_until([&] { return lock.try_lock(); });
    return lock;
  }

  // For background tasks: spins briefly while `mutex_` has waiters, then locks it.
  [[nodiscard]] Lock lock_for_maintenance() {
    spin_until([this] { return !has_waiters(); });
    return lock();
  }
  [[nodiscard]] bool has_waiters() const { return mutex_.has_waiters(); }

  // Needs no lock.
  void prefetch_slot(Hash hash) const TTLSTORE_NO_LOCK_ANALYSIS {
    hot_.get_prefetcher().prefetch_slot(hash);
  }

  // Prefetches the hash slot and Bloom filter blocks, so that their cache misses overlap.
  void prepare_lookup(Hash hash, bool is_read) const {
    assert_held();
    hot_.prefetch_slot(hash);
    if (!is_read || stats_.keys > hot_.size()) cold::prefetch_filters(*tables_, hash);
  }

  [[nodiscard]] hot::Entry* find_hot(const HashedKey& key) const {
    assert_held();
    const hot::Slot* slot = hot_.find(key);
    return slot != nullptr ? &hot_[*slot] : nullptr;
  }
  // Records a read of `entry` for demotion and eviction, under a read lock.
  void record_access(hot::Entry& entry, Hash hash,
                     const ReadLock& read_lock) TTLSTORE_NO_LOCK_ANALYSIS {
    assert(read_lock);
    if (!context_.eviction_policy) return demoter_.record_access(entry);
    update_access_metadata(entry, hash, reader_states_[read_lock.get_slot_index()].random);
  }

  // If `lock` is not null, find_key() and read_value() release it while they read from disk.

  [[nodiscard]] LookupResult find_key(const HashedKey& key, Lock* lock = nullptr);
  // Records an access, and may promote the value into memory. Invalidates `found`.
  void read_value(const HashedKey& key, const LookupResult& found, std::string& value,
                  Lock* lock = nullptr);
  [[nodiscard]] bool can_be_resident(const HashedKey& key, std::size_t value_size,
                                     Attributes attributes = {}) const;

  // The page cache serves an uncompressed blob about as fast as memory would.
  [[nodiscard]] bool should_cache_blob(const HashedKey& key, const blob::Reference& blob) const {
    assert_held();
    return blob.record_size < blob.value_size && can_be_resident(key, blob.value_size);
  }

  // Like read_value() for a key with a blob, but returns a reader that needs no lock.
  [[nodiscard]] blob::Reader open_blob(const HashedKey& key, const LookupResult& found);

  // The steps of read_value() for a value that is not in memory, with the reading in between. The
  // key may change meanwhile. `value` is null if it was not read.
  [[nodiscard]] ValueLocation locate_value(const LookupResult& found) const;
  void record_disk_read(const HashedKey& key, const ValueLocation& location,
                        const std::string* value);

  void snapshot_range(HashRange range, RangeSnapshot& snapshot) const;
  [[nodiscard]] RangeSnapshot snapshot_range(HashRange range) const;
  // Copies all dirty entries.
  void snapshot_dirty_set(RangeSnapshot& snapshot) const;

  // The only function that modifies a key, for commands, recovery and read-only handles. Skips a
  // change at or before the checkpoint position.
  void apply_change(const log::Record& change, const HashedKey& key);
  // Returns the dropped tables, so that the caller can release them after unlocking.
  [[nodiscard]] std::shared_ptr<const cold::TableList> apply_clear(const log::Record& change);

  // Active expiry. peek_expired_entry() returns the same entry until it is popped. A pop first has
  // to heapify the entries that were added since the last one. heapify_expiry_entries() does a
  // bounded part of that work for the entries that are due at `now`, and returns whether more is
  // left.
  [[nodiscard]] UnixMillis get_next_deadline() const;
  [[nodiscard]] std::optional<Hash> peek_expired_entry(UnixMillis now);
  // Whether the keys of the entry that was peeked can be found without reading the tables.
  [[nodiscard]] bool is_expiry_entry_hot(Hash hash, UnixMillis now) const;
  [[nodiscard]] const hot::Entry* find_expired_entry(Hash hash, UnixMillis now) const;
  [[nodiscard]] bool heapify_expiry_entries(UnixMillis now);
  void pop_expiry_entry(UnixMillis now);

  // Appends the hashes of the dirty keys that may have the IndexEntry term `term`.
  void find_dirty_hashes(std::uint64_t term, std::vector<Hash>& hashes) const;
  // Returns the entry of the next key that may be stale at `now`, in deadline order. No later call
  // returns it again, unless it or an earlier one is restored.
  [[nodiscard]] std::optional<IndexEntry> pop_stale_entry(UnixMillis now);
  void restore_stale_entry(IndexEntry entry);

  // A checkpoint freezes the dirty set, writes it, and installs the new tables if it succeeds. It
  // then always calls mark_clean() until that returns false; mark_clean() returns early when the
  // lock has waiters. install_tables() leaves in `tables` the list that the caller should release.
  void freeze_dirty_set();
  void install_tables(std::shared_ptr<const cold::TableList>& tables,
                      const log::Position& position);
  bool mark_clean(bool is_foreign_checkpoint = false);

  // A capture copies the frozen entries to `snapshot` in steps, between which the lock is released.
  // An entry that changes before its step is copied first. start_capture() needs the same lock as
  // the freeze, and fills `hashes`. The caller passes all of those to capture_entries(), in
  // ascending order. That returns how many it has taken, which is fewer if the lock has waiters.
  // stop_capture() returns false if the entries have been discarded meanwhile.
  void start_capture(RangeSnapshot& snapshot, std::vector<Hash>& hashes);
  [[nodiscard]] std::size_t capture_entries(std::span<const Hash> hashes);
  bool stop_capture() noexcept {
    assert_held();
    return std::exchange(capture_, nullptr) != nullptr;
  }

  // Scans about `count` entries and marks those with unsaved access metadata as dirty. Returns
  // false at the end of a full pass.
  bool queue_access_metadata(std::uint64_t count);

  // Returns whether access metadata has outpaced checkpoints since the previous call.
  [[nodiscard]] bool take_metadata_overflow() {
    assert_held();
    return has_metadata_overflow_ && std::exchange(has_metadata_overflow_, false);
  }

  // Discards all entries and sets the partition to the given checkpoint.
  void reset(std::shared_ptr<const cold::TableList> tables, const log::Position& position,
             const KeyspaceStats& stats);

  void reseed_random() {
    assert_held();
    random_ = Random(mix64(context_.random_seed) + random_.next());
    for (ReaderState& reader : reader_states_) reader.random = Random(random_.next());
  }
  void set_budget(const MemoryBudget& budget);

  // The analysis rejects a reference to a guarded member even after assert_held().
  [[nodiscard]] const MemoryBudget& get_budget() const TTLSTORE_NO_LOCK_ANALYSIS {
    assert_held();
    return budget_;
  }
  [[nodiscard]] const hot::Keyspace& get_keyspace() const TTLSTORE_NO_LOCK_ANALYSIS {
    assert_held();
    return hot_;
  }
  [[nodiscard]] const cold::TableList& get_tables() const {
    assert_held();
    return *tables_;
  }
  [[nodiscard]] std::shared_ptr<const cold::TableList> get_shared_tables() const {
    assert_held();
    return tables_;
  }

  [[nodiscard]] const KeyspaceStats& get_stats() const TTLSTORE_NO_LOCK_ANALYSIS {
    assert_held();
    return stats_;
  }
  [[nodiscard]] const log::Position& get_checkpoint_position() const TTLSTORE_NO_LOCK_ANALYSIS {
    assert_held();
    return checkpoint_position_;
  }
  [[nodiscard]] std::uint64_t get_last_clear_sequence() const {
    assert_held();
    return last_clear_sequence_;
  }
  [[nodiscard]] std::uint64_t get_demotion_count() const {
    assert_held();
    return demotion_count_;
  }

  [[nodiscard]] SingleFlight& get_single_flight() TTLSTORE_NO_LOCK_ANALYSIS {
    assert_held();
    return single_flight_;
  }

  [[nodiscard]] PinnedHashes& get_pinned_hashes() TTLSTORE_NO_LOCK_ANALYSIS {
    assert_held();
    return pinned_hashes_;
  }

  [[nodiscard]] PartitionUsage get_usage() const {
    assert_held();
    return {stats_,
            table_sizes_,
            dirty_.added_bytes + frozen_.added_bytes,
            get_next_deadline(),
            checkpoint_position_.segment,
            stale_cursor_.term};
  }
  [[nodiscard]] std::uint64_t get_used_memory() const {
    assert_held();
    return hot_.get_memory_usage() + dirty_.get_memory_usage() + frozen_.get_memory_usage();
  }

  // Inputs to checkpoint scheduling.
  [[nodiscard]] bool has_logged_changes() const {
    assert_held();
    return last_change_address_ > 0 && last_change_address_ >= checkpoint_position_.address;
  }
  [[nodiscard]] bool has_unsaved_metadata() const {
    assert_held();
    return has_unsaved_metadata_;
  }
  [[nodiscard]] std::uint64_t get_dirty_bytes() const {
    assert_held();
    return dirty_.min_memory_bytes + frozen_.min_memory_bytes;
  }
  // Removed data may have been incompressible, so its size is also compared with the file sizes.
  [[nodiscard]] bool has_shrunk() const {
    assert_held();
    const std::uint64_t disk_bytes =
        table_sizes_.file_bytes + dirty_.added_bytes + frozen_.added_bytes;
    return last_clear_sequence_ > checkpoint_position_.sequence ||
           peak_estimated_bytes_ - stats_.get_estimated_bytes() >
               std::min(stats_.get_estimated_bytes(), disk_bytes / 2) + 64_KiB;
  }

 private:
  // Callers own the lock and move it between functions, which the static analysis cannot follow.
  // Debug builds check that some thread holds it: exclusively, or in any mode for a const function.
  void assert_held() TTLSTORE_ASSERT_HELD(mutex_) { mutex_.assert_held(); }
  void assert_held() const TTLSTORE_ASSERT_HELD(mutex_) { mutex_.assert_held_in_any_mode(); }

  [[nodiscard]] bool is_value_cold(const hot::Entry& entry) const TTLSTORE_REQUIRES(mutex_) {
    return !entry.is_blob && entry.value_address < checkpoint_position_.address;
  }
  [[nodiscard]] bool is_in_dirty_set(const hot::Entry& entry) const TTLSTORE_REQUIRES(mutex_) {
    return entry.dirty && entry.epoch == epoch_;
  }
  [[nodiscard]] bool is_frozen(const hot::Entry& entry) const TTLSTORE_REQUIRES(mutex_) {
    return entry.dirty && entry.epoch != epoch_;
  }

  void prepare_snapshot(RangeSnapshot& snapshot, HashRange range) const TTLSTORE_REQUIRES(mutex_);
  void capture_hash(Hash hash) TTLSTORE_REQUIRES(mutex_);
  void capture_before_change(const hot::Entry& entry, Hash hash) TTLSTORE_REQUIRES(mutex_) {
    if (capture_ != nullptr && hash >= capture_cursor_ && is_frozen(entry)) capture_hash(hash);
  }

  [[nodiscard]] LookupResult find_cold(const HashedKey& key, Lock* lock) TTLSTORE_REQUIRES(mutex_);
  void keep_access_metadata(const HashedKey& key, hot::Entry entry, blob::ReferenceView blob,
                            Attributes attributes) TTLSTORE_REQUIRES(mutex_);
  void record_access(hot::Entry& entry, Hash hash) TTLSTORE_REQUIRES(mutex_);
  void update_access_metadata(hot::Entry& entry, Hash hash, Random& random)
      TTLSTORE_REQUIRES(mutex_);
  bool promote_value(const HashedKey& key, hot::Entry header, std::string_view value,
                     blob::ReferenceView blob, Attributes attributes) TTLSTORE_REQUIRES(mutex_);

  void record_change(const log::Record& change) TTLSTORE_REQUIRES(mutex_);
  void record_foreign_eviction(const HashedKey& key, const hot::Entry* old)
      TTLSTORE_REQUIRES(mutex_);
  [[nodiscard]] eviction::AccessMetadata get_next_metadata(const log::Record& change,
                                                           const HashedKey& key,
                                                           const hot::Entry* old)
      TTLSTORE_REQUIRES(mutex_);
  void mark_dirty(hot::Entry& entry, Hash hash, std::size_t key_size, Attributes attributes)
      TTLSTORE_REQUIRES(mutex_);
  bool mark_metadata_dirty(hot::Entry& entry, Hash hash, std::size_t key_size,
                           Attributes attributes) TTLSTORE_REQUIRES(mutex_);
  void index_attributes(const hot::Entry& entry, Hash hash, Attributes attributes)
      TTLSTORE_REQUIRES(mutex_);
  void swap_tables(std::shared_ptr<const cold::TableList>& tables) TTLSTORE_REQUIRES(mutex_);
  void clear_entries() TTLSTORE_REQUIRES(mutex_);

  void put_entry(const HashedKey& key, hot::Slot* slot, hot::Entry& header, std::string_view value,
                 blob::ReferenceView blob, Attributes attributes) TTLSTORE_REQUIRES(mutex_);
  [[nodiscard]] std::uint64_t get_live_memory() const TTLSTORE_REQUIRES(mutex_) {
    return get_used_memory() - hot_.get_fragmented_bytes();
  }
  void enforce_budget(std::size_t added_bytes = 0) TTLSTORE_REQUIRES(mutex_);
  void reclaim_memory(std::size_t added_bytes) TTLSTORE_REQUIRES(mutex_);
  void demote_to_limit() TTLSTORE_REQUIRES(mutex_);
  void demote_entry() TTLSTORE_REQUIRES(mutex_);

  DistributedSharedMutex mutex_;
  struct alignas(kCacheLineBytes) ReaderState {
    Random random{0};
  };
  std::array<ReaderState, DistributedSharedMutex::kReaderSlotCount> reader_states_{};
  std::uint64_t demotion_count_ TTLSTORE_GUARDED_BY(mutex_) = 0;
  const std::uint32_t index_;
  PartitionContext& context_;
  hot::Keyspace hot_ TTLSTORE_GUARDED_BY(mutex_);
  KeyspaceStats stats_ TTLSTORE_GUARDED_BY(mutex_);
  std::shared_ptr<const cold::TableList> tables_ TTLSTORE_GUARDED_BY(mutex_);
  MemoryBudget budget_ TTLSTORE_GUARDED_BY(mutex_);
  Random random_ TTLSTORE_GUARDED_BY(mutex_);

  DirtySet dirty_ TTLSTORE_GUARDED_BY(mutex_);
  DirtySet frozen_ TTLSTORE_GUARDED_BY(mutex_);
  bool epoch_ TTLSTORE_GUARDED_BY(mutex_) = false;
  bool is_frozen_installed_ TTLSTORE_GUARDED_BY(mutex_) = false;
  RangeSnapshot* capture_ TTLSTORE_GUARDED_BY(mutex_) = nullptr;
  std::uint64_t capture_cursor_ TTLSTORE_GUARDED_BY(mutex_) = 0;  // Lower hashes are captured.
  cold::DeadlineCursor cold_expiry_cursor_ TTLSTORE_GUARDED_BY(mutex_);
  IndexEntry stale_cursor_ TTLSTORE_GUARDED_BY(mutex_);  // pop_stale_entry() is past earlier ones.

  // The tables hold the state at this position.
  log::Position checkpoint_position_ TTLSTORE_GUARDED_BY(mutex_);
  TableSizes table_sizes_ TTLSTORE_GUARDED_BY(mutex_);  // Unlike tables_, unchanged by a CLEAR.
  std::uint64_t peak_estimated_bytes_ TTLSTORE_GUARDED_BY(mutex_) = 0;
  log::Address last_change_address_ TTLSTORE_GUARDED_BY(mutex_) = 0;
  std::uint64_t last_clear_sequence_ TTLSTORE_GUARDED_BY(mutex_) = 0;

  bool has_metadata_overflow_ TTLSTORE_GUARDED_BY(mutex_) = false;
  std::atomic<bool> has_unsaved_metadata_ = false;  // Readers set these two.
  std::atomic<bool> was_accessed_in_pass_ = false;
  Hash metadata_cursor_ TTLSTORE_GUARDED_BY(mutex_) = 0;
  SingleFlight single_flight_ TTLSTORE_GUARDED_BY(mutex_);
  PinnedHashes pinned_hashes_ TTLSTORE_GUARDED_BY(mutex_);
  eviction::Demoter demoter_ TTLSTORE_GUARDED_BY(mutex_);
};

}  // namespace ttlstore::store
