// Access to one key under its partition's lock.
#pragma once

#include <string>
#include <string_view>

#include <ttlstore/commands.hpp>

#include "engine/engine_context.hpp"

namespace ttlstore::store {

using ExpiryCheck = OperationContext::ExpiryCheck;

// Takes the processes' write lock for a read, which holds no partition's lock. If its owner is
// stopped, the read proceeds without it.
void lock_processes_for_read(EngineContext& engine, OperationContext& context);

// The rest of find_live(), for a key that is past its deadline.
void hide_expired(EngineContext& engine, OperationContext& context, const HashedKey& key,
                  LookupResult& found, Stale stale);

// Looks up `key`, and treats an expired one as absent, deleting it if that is allowed. Given
// `lock`, this and read_found_value() release it during disk I/O.
[[nodiscard]] inline LookupResult find_live(EngineContext& engine, OperationContext& context,
                                            const HashedKey& key, Partition::Lock* lock = nullptr,
                                            Stale stale = Stale::exclude) {
  LookupResult found = engine.partitions[key.partition].find_key(key, lock);
  if (found.stored && context.has_passed(found.deadline))
    hide_expired(engine, context, key, found, stale);
  return found;
}

inline void read_found_value(EngineContext& engine, const HashedKey& key, const LookupResult& found,
                             std::string& value, Partition::Lock* lock = nullptr) {
  Partition& partition = engine.partitions[key.partition];
  partition.read_value(key, found, value, lock);
  if (engine.partitions.eviction_policy) engine.write_path->checkpointer.on_read(partition);
}

// Returns nullopt unless the value is only in a blob file.
[[nodiscard]] inline std::optional<blob::Reader> open_found_blob(EngineContext& engine,
                                                                 const HashedKey& key,
                                                                 const LookupResult& found) {
  if (!found.get_blob() || found.is_in_memory()) return std::nullopt;
  Partition& partition = engine.partitions[key.partition];
  blob::Reader reader = partition.open_blob(key, found);
  if (engine.partitions.eviction_policy) engine.write_path->checkpointer.on_read(partition);
  return reader;
}

// A key outside a batch, with its partition locked for the handle's lifetime. BatchKeyHandle has
// the same interface.
class ExclusiveKeyHandle {
 public:
  ExclusiveKeyHandle(EngineContext& engine, OperationContext& context, const HashedKey& key,
                     Stale stale = Stale::exclude)
      : engine_(engine),
        context_(context),
        key_(key),
        stale_(stale),
        partition_(engine.partitions[key.partition]),
        lock_(engine.write_lock.lock_partition(context, partition_)),
        found_(find()) {
    if (context.expiry_check == ExpiryCheck::needed) [[unlikely]]
      repeat_lookup();
  }

  [[nodiscard]] OperationContext& get_context() const { return context_; }
  [[nodiscard]] const KeyState& get_state() const { return found_; }
  [[nodiscard]] Partition& get_partition() const { return partition_; }

  void count_read() const {
    engine_.read_counters.count_read(found_.stored, found_.is_in_memory());
  }

  // Call at most once, and only if the key is stored. A read releases the lock during disk I/O.
  void read_value(std::string& value) {
    read_found_value(engine_, key_, found_, value,
                     context_.type == OperationType::read ? &lock_ : nullptr);
  }

  // Call instead of read_value(), unless this returns nullopt.
  [[nodiscard]] std::optional<blob::Reader> open_blob() {
    return open_found_blob(engine_, key_, found_);
  }

  // Call at most once. The handle's state is invalid afterwards.
  void commit_change(Op op, const KeyProperties& properties = {}, std::string_view value = {}) {
    log::Record change{.op = op,
                       .key = key_.bytes,
                       .value = value,
                       .deadline = properties.deadline,
                       .previous = found_.to_previous_entry(),
                       .blob = op == Op::set ? staged_blob_ : blob::ReferenceView(),
                       .attributes = properties.attributes};
    engine_.write_path->commit(context_, key_, change, lock_);
  }

  // The value of a SET is then `blob`, which must outlive the handle.
  void set_staged_blob(const blob::PendingBlob& blob) {
    staged_blob_ = blob::ReferenceView(blob.reference);
  }

  void supersede_loads() { partition_.get_single_flight().invalidate_key(key_.bytes); }

  // For an erase that logs nothing, which other processes therefore do not replay.
  void supersede_foreign_loads() { engine_.loads.record_erase(key_); }

 private:
  void repeat_lookup();
  void keep_attributes(LookupResult& found);

  LookupResult find() {
    partition_.prepare_lookup(key_.hash, context_.type == OperationType::read);
    // Reading the clock here overlaps with the prefetch.
    if (partition_.get_stats().expires > 0) std::ignore = context_.get_time();
    LookupResult found = find_live(engine_, context_, key_, &lock_, stale_);
    if (found.attributes) keep_attributes(found);
    // A quota was set, or the credit was revoked, while the lookup was reading the disk.
    while (engine_.write_lock.is_needed(context_)) {
      lock_.unlock();
      lock_ = engine_.write_lock.lock_partition(context_, partition_);
      found = find_live(engine_, context_, key_, nullptr, stale_);
      if (found.attributes) keep_attributes(found);
    }
    return found;
  }

  EngineContext& engine_;
  OperationContext& context_;
  const HashedKey& key_;
  const Stale stale_;
  Partition& partition_;
  Partition::Lock lock_;
  std::string attribute_bytes_;  // A copy, since reading the value or evicting may move the entry.
  std::size_t reserved_attribute_size_ = 0;
  LookupResult found_;
  blob::ReferenceView staged_blob_;
};

// A key under its partition's read lock, which is released during disk I/O. The handle is false if
// the key has expired, or a writer keeps the lock. The caller then uses an ExclusiveKeyHandle.
class SharedKeyHandle {
 public:
  SharedKeyHandle(EngineContext& engine, OperationContext& context, const HashedKey& key)
      : engine_(engine),
        context_(context),
        key_(key),
        partition_(engine.partitions[key.partition]),
        read_lock_(partition_.try_lock_shared()) {
    if (!read_lock_) return;
    engine.partitions.error_handler.check_usable();
    partition_.prepare_lookup(key.hash, true);
    found_.entry = partition_.find_hot(key);
    if (found_.entry != nullptr) {
      static_cast<KeyState&>(found_) = KeyState::from_entry(*found_.entry);
    } else if (cold::may_contain(partition_.get_tables(), key.hash) && !find_cold()) {
      return;
    }
    is_valid_ = found_.deadline == kNever || engine.time->is_certainly_before(found_.deadline) ||
                !context.has_passed(found_.deadline);
  }

  explicit operator bool() const { return is_valid_; }

  [[nodiscard]] OperationContext& get_context() const { return context_; }
  [[nodiscard]] const KeyState& get_state() const { return found_; }

  void count_read() const {
    engine_.read_counters.count_read(found_.stored, found_.is_in_memory(),
                                     read_lock_.get_slot_index());
  }

  // Call at most once. It invalidates the attributes in the state.
  void read_value(std::string& value) {
    if (!found_.is_in_memory()) return static_cast<void>(read_from_disk(&value));
    partition_.record_access(*found_.entry, key_.hash, read_lock_);
    value.assign(found_.entry->get_value());
  }

  // Releases the lock if it returns a reader.
  [[nodiscard]] std::optional<blob::Reader> open_blob() {
    if (found_.is_in_memory() || !found_.get_blob()) return std::nullopt;
    return read_from_disk(nullptr);
  }

 private:
  [[nodiscard]] bool find_cold();
  std::optional<blob::Reader> read_from_disk(std::string* value);

  EngineContext& engine_;
  OperationContext& context_;
  const HashedKey& key_;
  Partition& partition_;
  Partition::ReadLock read_lock_;
  LookupResult found_;
  bool is_valid_ = false;
};

}  // namespace ttlstore::store
