// Partition: applying changes.
#include "partition/partition.hpp"

#include <algorithm>

namespace ttlstore::store {

using hot::Entry;

Partition::Partition(PartitionContext& context, std::uint32_t index, const MemoryBudget& budget)
    : index_(index),
      context_(context),
      hot_(context.pages.get_pool(budget.page_size), context.hasher),
      tables_(std::make_shared<cold::TableList>()),
      budget_(budget),
      random_(index),
      dirty_(context.pages.get_pool(budget.page_size)),
      frozen_(context.pages.get_pool(budget.page_size)),
      demoter_(index) {}

void Partition::apply_change(const log::Record& change, const HashedKey& key) {
  assert_held();
  if (change.sequence <= checkpoint_position_.sequence) return;
  context_.error_handler.change_memory([&] {
    assert_held();
    record_change(change);
    hot::Slot* slot = hot_.find(key);
    Entry* old = slot != nullptr ? &hot_[*slot] : nullptr;
    if (change.cause == Cause::evicted) record_foreign_eviction(key, old);
    if (old != nullptr) capture_before_change(*old, key.hash);
    const bool was_dirty = old != nullptr && is_in_dirty_set(*old);
    if (change.op == Op::del && was_dirty && old->hot_only && context_.is_only_checkpointer()) {
      // No table will ever have this value, so it must not count as a reason to merge them.
      const std::uint64_t value_size = old->is_blob ? sizeof(blob::Reference) : old->value_size;
      dirty_.added_bytes -= std::min(
          dirty_.added_bytes, cold::estimate_table_bytes(
                                  1, old->key_size + value_size + change.previous.attribute_bytes));
      return hot_.erase(slot);
    }

    Entry entry = old != nullptr ? *old : Entry{.kind = Entry::value_pointer};
    entry.access_metadata = get_next_metadata(change, key, old);
    // An EXPIRE or a relocation keeps the entry's value size, even if the record has another.
    if (change.op == Op::set || change.op == Op::del || old == nullptr)
      entry.value_size = log::to_logged_size(change.get_new_value_size());
    entry.is_blob = static_cast<bool>(change.blob);

    // If the deadline moves later, pop_expiry_entry() requeues the key at its old deadline.
    const UnixMillis old_deadline = std::exchange(entry.deadline, change.deadline);
    const bool has_same_attributes =
        change.attributes == (old != nullptr ? old->get_attributes() : Attributes());
    // A key that may become stale is indexed by its deadline.
    const bool is_indexed =
        has_same_attributes &&
        (change.deadline == old_deadline ||
         (change.deadline > old_deadline && change.get_removal_time() == change.deadline));
    if (!was_dirty || !is_indexed) mark_dirty(entry, key.hash, key.bytes.size(), change.attributes);
    entry.sequence = static_cast<std::uint32_t>(change.sequence);
    // A read-only handle must assume that the writer can put the key in a table at any time.
    if (old == nullptr) entry.hot_only = !change.previous.exists && !context_.read_only;

    std::string_view value = change.value;
    if (change.op == Op::set) {
      entry.value_address = change.address;
      // A replayed record does not have its blob's value.
      if (change.blob && (value.empty() || !should_cache_blob(key, *change.blob))) value = {};
      const bool resident =
          !context_.in_long_replay && can_be_resident(key, value.size(), change.attributes);
      entry.kind = resident ? Entry::resident : Entry::value_pointer;
    } else if (change.op == Op::del) {
      entry.kind = Entry::tombstone;
    } else if (old != nullptr && old->is_blob == entry.is_blob) {
      // The value stays in the entry, if it is there.
      if (change.op == Op::expire) demoter_.record_access(entry);
      if (has_same_attributes) {
        *old = entry;
        copy_bytes(old->data() + old->get_blob_offset(), change.blob.get_bytes());
        return enforce_budget();
      }
      if (old->kind == Entry::resident) value = old->get_value();
    } else {
      entry.kind = Entry::value_pointer;
    }
    put_entry(key, slot, entry, value, change.blob, change.attributes);
  });
}

std::shared_ptr<const cold::TableList> Partition::apply_clear(const log::Record& change) {
  assert_held();
  if (change.sequence <= checkpoint_position_.sequence) return nullptr;
  std::shared_ptr<const cold::TableList> tables;
  context_.error_handler.change_memory([&] {
    assert_held();
    record_change(change);
    last_clear_sequence_ = change.sequence;
    clear_entries();
    single_flight_.invalidate_matching("*");
    tables = std::make_shared<cold::TableList>();
    swap_tables(tables);
  });
  return tables;
}

void Partition::record_change(const log::Record& change) {
  const std::uint64_t keys_before = stats_.keys;
  stats_.apply_change(change);
  peak_estimated_bytes_ = std::max(peak_estimated_bytes_, stats_.get_estimated_bytes());
  dirty_.added_bytes += estimate_added_bytes(change);
  last_change_address_ = change.address;
  if (context_.eviction_policy && stats_.keys != keys_before)
    context_.eviction_policy->set_key_count(context_.policy_key_count += stats_.keys - keys_before);
}

// The policy learns from other processes' evictions too, where it knows the key's metadata.
void Partition::record_foreign_eviction(const HashedKey& key, const Entry* old) {
  if (!context_.eviction_policy || !context_.eviction_policy->is_replaying()) return;
  context_.eviction_policy->on_evict(
      key,
      context_.find_access_metadata(index_, key.hash, old != nullptr ? old->access_metadata : 0));
}

eviction::AccessMetadata Partition::get_next_metadata(const log::Record& change,
                                                      const HashedKey& key, const Entry* old) {
  eviction::EvictionPolicy* policy = context_.eviction_policy.get();
  if (policy == nullptr || change.op == Op::del) return 0;
  const eviction::AccessMetadata previous = context_.find_access_metadata(
      index_, key.hash, old != nullptr ? old->access_metadata : change.previous.access_metadata);
  // A relocation is no access. In a replay its key's metadata may be unknown.
  if (change.op == log::kRelocation && previous != 0) return previous;
  const eviction::AccessMetadata metadata = change.previous.exists
                                                ? policy->on_access(previous, random_)
                                                : policy->on_insert(key, random_);
  if (context_.access_table && !policy->is_replaying())
    context_.access_table->store_metadata(index_, key.hash, metadata, change.previous.exists);
  return metadata;
}

// Adds `entry` to the current dirty set.
void Partition::mark_dirty(Entry& entry, Hash hash, std::size_t key_size, Attributes attributes) {
  dirty_.add_key({attributes.get_removal_time(entry.deadline), hash},
                 key_size + entry.is_blob * sizeof(blob::Reference));
  if (attributes) index_attributes(entry, hash, attributes);
  if (!is_in_dirty_set(entry)) entry.hot_only = false;
  entry.dirty = true;
  entry.epoch = epoch_;
}

// For an entry whose only change is its access metadata. Returns false, dropping the update, if
// dirty bytes are 25% above the stall threshold.
bool Partition::mark_metadata_dirty(Entry& entry, Hash hash, std::size_t key_size,
                                    Attributes attributes) {
  if (is_in_dirty_set(entry)) return true;
  if (get_dirty_bytes() >= budget_.stall_threshold) has_metadata_overflow_ = true;
  if (get_dirty_bytes() >= budget_.stall_threshold / 4 * 5) return false;
  capture_before_change(entry, hash);
  if (!entry.dirty) entry.sequence = static_cast<std::uint32_t>(checkpoint_position_.sequence);
  mark_dirty(entry, hash, key_size, attributes);
  return true;
}

[[gnu::cold]] void Partition::clear_entries() {
  hot::PagePool& pool = context_.pages.get_pool(budget_.page_size);
  hot_ = hot::Keyspace(pool, context_.hasher);
  dirty_ = DirtySet(pool);
  frozen_ = DirtySet(pool);
  capture_ = nullptr;
  stale_cursor_ = {};
}

// Leaves the old list in `tables`.
void Partition::swap_tables(std::shared_ptr<const cold::TableList>& tables) {
  cold_expiry_cursor_.set_tables(*tables);
  tables_.swap(tables);
}

}  // namespace ttlstore::store
