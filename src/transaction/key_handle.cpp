#include "transaction/key_handle.hpp"

namespace ttlstore::store {

void lock_processes_for_read(EngineContext& engine, OperationContext& context) {
  context.expiry_check = ExpiryCheck::done;
  engine.partitions.error_handler.run_catching([&] { engine.write_lock.lock_processes(context); });
}

void hide_expired(EngineContext& engine, OperationContext& context, const HashedKey& key,
                  LookupResult& found, Stale stale) {
  const UnixMillis removal_time = found.get_removal_time();
  if (stale == Stale::include && !context.has_passed(removal_time)) return;
  const KeyState expired = std::exchange(found, {});
  if (context.type == OperationType::read && context.expiry_check == ExpiryCheck::none &&
      engine.write_path && !engine.coordinator.write_lock.is_current()) {
    context.expiry_check = ExpiryCheck::needed;
  }
  if (engine.write_path && !engine.write_path->is_replica && context.may_remove(removal_time)) {
    engine.write_path->expire_lazily(context, key, expired);
  } else {
    found.hidden = expired.to_previous_entry();
  }
}

// A change that keeps the attributes logs them again, which its credit does not cover yet.
void ExclusiveKeyHandle::keep_attributes(LookupResult& found) {
  attribute_bytes_ = found.attributes.get_bytes();
  found.attributes = Attributes(attribute_bytes_);
  if (!context_.cost || attribute_bytes_.size() <= reserved_attribute_size_) return;
  reserved_attribute_size_ = attribute_bytes_.size();
  context_.add_cost(found.attributes);
  context_.credit_generation = 0;
}

void ExclusiveKeyHandle::repeat_lookup() {
  lock_ = {};
  lock_processes_for_read(engine_, context_);
  lock_ = engine_.write_lock.lock_partition(context_, partition_);
  found_ = find();
}

// Returns false if the lock cannot be taken again, or the key may have changed meanwhile.
bool SharedKeyHandle::find_cold() {
  const std::shared_ptr<const cold::TableList> tables = partition_.get_shared_tables();
  read_lock_.release();
  const std::optional<cold::Record> record = cold::find_record(*tables, key_);
  if (!read_lock_.relock()) return false;
  engine_.partitions.error_handler.check_usable();
  if (record) found_ = {KeyState::from_entry(*record), nullptr, record};
  return tables.get() == &partition_.get_tables() && partition_.find_hot(key_) == nullptr;
}

// Reads into `value`, unless that is null. Returns the reader of a blob.
std::optional<blob::Reader> SharedKeyHandle::read_from_disk(std::string* value) {
  if (found_.entry != nullptr) partition_.record_access(*found_.entry, key_.hash, read_lock_);
  ValueLocation location = partition_.locate_value(found_);
  const bool has_policy = engine_.partitions.eviction_policy != nullptr;
  const bool may_add_entry =
      ((has_policy || location.blob) && found_.entry == nullptr) ||
      (value != nullptr && (location.blob ? partition_.should_cache_blob(key_, *found_.get_blob())
                                          : partition_.can_be_resident(key_, found_.value_size)));
  read_lock_.release();
  if (value != nullptr) location.read_value(key_, *value);
  // Caching is optional, so a read does not wait for it.
  if (const Partition::Lock lock = may_add_entry ? partition_.try_lock() : Partition::Lock();
      lock && !engine_.partitions.error_handler.is_stale()) {
    partition_.record_disk_read(key_, location, value);
    if (has_policy) engine_.write_path->checkpointer.on_read(partition_);
  }
  return std::move(location.blob);
}

}  // namespace ttlstore::store
