// Partition: enforcing its part of max_memory.
#include <algorithm>

#include "partition/partition.hpp"

namespace ttlstore::store {

using hot::Entry;

// A handle that cannot checkpoint may have filled its memory with value pointers. Values then stay
// on disk, because sampling would take long to find the few resident ones to demote.
bool Partition::can_be_resident(const HashedKey& key, std::size_t value_size,
                                Attributes attributes) const {
  assert_held();
  return Entry::compute_size(key.bytes.size() + value_size +
                             Entry::compute_attribute_size(attributes)) <=
             budget_.max_entry_bytes &&
         get_live_memory() - hot_.get_resident_bytes() < budget_.max_live_bytes / 4 * 3;
}

void Partition::put_entry(const HashedKey& key, hot::Slot* slot, Entry& header,
                          std::string_view value, blob::ReferenceView blob, Attributes attributes) {
  const bool was_resident = slot != nullptr && hot_[*slot].kind == Entry::resident;
  if (header.kind == Entry::resident && !was_resident) demoter_.record_insert(hot_);
  demoter_.record_access(header);
  hot_.put(key, slot, header, value, blob, attributes);
  enforce_budget(Entry::compute_size(key.bytes.size() + attributes.get_bytes().size() +
                                     (header.kind == Entry::resident ? value.size() : 0)));
}

bool Partition::promote_value(const HashedKey& key, Entry header, std::string_view value,
                              blob::ReferenceView blob, Attributes attributes) {
  if (!can_be_resident(key, value.size(), attributes)) return false;
  const std::size_t size = Entry::compute_size(key.bytes.size() + value.size());
  const bool full = get_live_memory() + size > budget_.max_live_bytes;
  if (full && !demoter_.record_cold_read(key.hash, hot_)) return false;
  header.kind = Entry::resident;
  context_.error_handler.change_memory([&] {
    assert_held();
    put_entry(key, hot_.find(key), header, value, blob, attributes);
  });
  return true;
}

void Partition::demote_to_limit() {
  while (get_live_memory() > budget_.max_live_bytes && hot_.get_resident_count() > 0)
    demote_entry();
}

void Partition::enforce_budget(std::size_t added_bytes) {
  const std::uint64_t used_bytes = get_used_memory();
  if (used_bytes > budget_.max_live_bytes || hot_.get_fragmented_bytes() > used_bytes / 8)
    reclaim_memory(added_bytes);
}

[[gnu::noinline]] void Partition::reclaim_memory(std::size_t added_bytes) {
  demote_to_limit();
  // Compacts near the budget, or when it is cheap. Incremental, so no operation moves a whole page.
  const bool near_budget = get_used_memory() + budget_.page_size > budget_.max_bytes;
  if (hot_.get_fragmented_bytes() >
      std::max(get_used_memory() / (near_budget ? 8 : 2), 2 * budget_.page_size)) {
    hot_.compact(std::max<std::size_t>(2_KiB, 8 * added_bytes));
  }

  while (get_used_memory() > budget_.max_bytes &&
         hot_.get_fragmented_bytes() > get_used_memory() / 8) {
    const std::uint64_t previous_bytes = get_used_memory();
    hot_.compact();
    if (get_used_memory() < previous_bytes) continue;
    // The remaining free space is at the ends of pages, and too small for these entries.
    if (hot_.get_resident_count() == 0) return;
    demote_entry();
  }
}

void Partition::demote_entry() {
  hot::Slot* slot = demoter_.select_victim(hot_, context_.eviction_policy.get());
  Entry victim = hot_[*slot];
  assert(victim.kind == Entry::resident);
  ++demotion_count_;
  const Attributes attributes = hot_[*slot].get_attributes();
  if (victim.access.metadata_dirty)
    mark_metadata_dirty(victim, slot->hash, victim.key_size, attributes);
  if (!victim.dirty) return hot_.erase(slot);
  victim.kind = Entry::value_pointer;
  hot_.put({.bytes = hot_[*slot].get_key(), .hash = slot->hash}, slot, victim, {},
           hot_[*slot].get_blob(), attributes);
}

[[gnu::cold]] void Partition::set_budget(const MemoryBudget& budget) {
  context_.error_handler.change_memory([&] {
    assert_held();
    if (std::exchange(budget_, budget).page_size == budget.page_size) return enforce_budget();
    demote_to_limit();
    // Moves all entries to pages of the new size.
    hot::PagePool& pool = context_.pages.get_pool(budget.page_size);
    hot::Keyspace moved(pool, context_.hasher);
    hot_.visit({}, [&](const hot::Slot& slot) {
      assert_held();
      const Entry& entry = hot_[slot];
      moved.put({.bytes = entry.get_key(), .hash = slot.hash}, nullptr, entry, entry.get_value(),
                entry.get_blob(), entry.get_attributes());
    });
    hot_ = std::move(moved);
    for (DirtySet* dirty_set : {&dirty_, &frozen_}) {
      hot::ExpiryHeap heap(pool);
      while (dirty_set->expiry_entries.size() > 0) heap.push(dirty_set->expiry_entries.pop_back());
      dirty_set->expiry_entries = std::move(heap);
    }
  });
}

}  // namespace ttlstore::store
