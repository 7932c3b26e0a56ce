// Partition: looking up keys and reading values from memory, the log, the tables or blob files.
#include "partition/partition.hpp"

namespace ttlstore::store {
namespace {

using hot::Entry;

// Runs `work` with `lock` released, unless `lock` is null.
void run_unlocked(Partition::Lock* lock, const ErrorHandler& error_handler, auto work) {
  if (lock == nullptr) return work();
  lock->unlock();
  work();
  lock->lock();
  error_handler.check_usable();
}

Entry make_value_pointer(const cold::Record& record) {
  return {.deadline = record.deadline,
          .value_size = log::to_logged_size(record.get_value_size()),
          .access_metadata = record.access_metadata,
          .kind = Entry::value_pointer,
          .is_blob = record.is_blob};
}

}  // namespace

LookupResult Partition::find_key(const HashedKey& key, Lock* lock) {
  assert_held();
  if (Entry* entry = find_hot(key)) return {KeyState::from_entry(*entry), entry};
  if (!cold::may_contain(*tables_, key.hash)) return {};
  return find_cold(key, lock);
}

LookupResult Partition::find_cold(const HashedKey& key, Lock* lock) {
  const std::shared_ptr<const cold::TableList> tables = tables_;
  demoter_.prefetch_admission_filter(key.hash);
  std::optional<cold::Record> record;
  run_unlocked(lock, context_.error_handler, [&] { record = cold::find_record(*tables, key); });
  // A concurrent change has left a hot entry or, if it is already checkpointed, different tables.
  if (lock != nullptr && (tables != tables_ || hot_.find(key) != nullptr)) return find_key(key);
  if (!record) return {};
  return {KeyState::from_entry(*record), nullptr, record};
}

void Partition::record_access(Entry& entry, Hash hash) {
  if (!context_.eviction_policy) return demoter_.record_access(entry);
  update_access_metadata(entry, hash, random_);
}

// Of two concurrent reads of one key, one may go unrecorded.
void Partition::update_access_metadata(Entry& entry, Hash hash, Random& random) {
  const std::atomic_ref stored(entry.access_metadata);
  const eviction::AccessMetadata previous =
      context_.find_access_metadata(index_, hash, stored.load(std::memory_order_relaxed));
  const eviction::AccessMetadata metadata = context_.eviction_policy->on_access(previous, random);
  demoter_.record_access(entry, metadata != previous);
  if (metadata == previous) return;
  stored.store(metadata, std::memory_order_relaxed);
  if (context_.access_table) context_.access_table->store_metadata(index_, hash, metadata, true);
  if (!was_accessed_in_pass_ || !has_unsaved_metadata_)
    has_unsaved_metadata_ = was_accessed_in_pass_ = true;
}

void Partition::read_value(const HashedKey& key, const LookupResult& found, std::string& value,
                           Lock* lock) {
  assert_held();
  if (found.entry != nullptr) record_access(*found.entry, key.hash);
  if (found.is_in_memory()) {
    value.assign(found.entry->get_value());
    return;
  }
  const ValueLocation location = locate_value(found);
  run_unlocked(lock, context_.error_handler, [&] { location.read_value(key, value); });
  record_disk_read(key, location, &value);
}

blob::Reader Partition::open_blob(const HashedKey& key, const LookupResult& found) {
  assert_held();
  if (found.entry != nullptr) record_access(*found.entry, key.hash);
  ValueLocation location = locate_value(found);
  record_disk_read(key, location, nullptr);
  return std::move(location.blob).value();
}

// Pinning a blob file under the lock is what keeps a collection from deleting it first.
ValueLocation Partition::locate_value(const LookupResult& found) const {
  assert_held();
  ValueLocation location{.record = found.cold};
  if (const blob::ReferenceView blob = found.get_blob())
    location.blob.emplace(context_.blob_files.get_file(*blob), *blob);
  if (found.entry == nullptr || is_value_cold(*found.entry)) location.tables = tables_;
  if (found.entry == nullptr || location.blob) return location;
  location.address = found.entry->value_address;
  location.value_size = found.entry->value_size;
  if (!location.tables) {
    location.segment = context_.segments.find(location.address);
  } else if (tables_->empty()) {
    location.segment = context_.segments.get_segments().back();
  }
  return location;
}

void Partition::record_disk_read(const HashedKey& key, const ValueLocation& location,
                                 const std::string* value) {
  assert_held();
  if (location.tables && location.tables != tables_) return;
  const blob::ReferenceView blob =
      location.blob ? blob::ReferenceView(location.blob->get_reference()) : blob::ReferenceView();
  const bool has_value = value != nullptr && (!blob || should_cache_blob(key, *blob));
  const std::string_view cached = has_value ? *value : std::string_view();
  Entry* entry = find_hot(key);
  if (entry == nullptr && location.record) {
    Entry added = make_value_pointer(*location.record);
    record_access(added, key.hash);
    const Attributes attributes = location.record->attributes;
    if (!(has_value || blob) || !promote_value(key, added, cached, blob, attributes))
      keep_access_metadata(key, added, blob, attributes);
  } else if (entry != nullptr && !location.record && entry->kind != Entry::tombstone &&
             !entry->has_value() && entry->get_blob().get_bytes() == blob.get_bytes() &&
             (blob || entry->value_address == location.address)) {
    if (entry->kind == Entry::value_pointer && entry->access.metadata_dirty)
      mark_metadata_dirty(*entry, key.hash, entry->key_size, entry->get_attributes());
    if (has_value) promote_value(key, *entry, cached, blob, entry->get_attributes());
  }
}

// For a key with no hot entry: a value pointer keeps its new metadata until the next checkpoint.
void Partition::keep_access_metadata(const HashedKey& key, Entry entry, blob::ReferenceView blob,
                                     Attributes attributes) {
  if (!entry.access.metadata_dirty ||
      !mark_metadata_dirty(entry, key.hash, key.bytes.size(), attributes))
    return;
  context_.error_handler.change_memory([&] {
    assert_held();
    put_entry(key, nullptr, entry, {}, blob, attributes);
  });
}

void Partition::prepare_snapshot(RangeSnapshot& snapshot, HashRange range) const {
  snapshot.reset(tables_, range);
  snapshot.set_access_table(context_.access_table.get(), index_);
}

void Partition::snapshot_range(HashRange range, RangeSnapshot& snapshot) const {
  assert_held();
  prepare_snapshot(snapshot, range);
  hot_.visit(range, [&](const hot::Slot& slot) {
    assert_held();
    prefetch(&hot_[slot], 2 * kCacheLineBytes);
  });
  hot_.visit(range, [&](const hot::Slot& slot) {
    assert_held();
    const Entry& entry = hot_[slot];
    if (entry.dirty || entry.access.metadata_dirty)
      snapshot.add_entry(slot.hash, entry, is_value_cold(entry));
  });
}

RangeSnapshot Partition::snapshot_range(HashRange range) const {
  RangeSnapshot result(context_.hasher);
  snapshot_range(range, result);
  return result;
}

}  // namespace ttlstore::store
