// Partition: finding expired keys.
#include <algorithm>

#include "partition/partition.hpp"

namespace ttlstore::store {

namespace {

// Returns the expiry heap of the first of the two sets that has an entry due at `now`, or null.
auto* find_due_heap(auto& dirty, auto& frozen, UnixMillis now) {
  const auto is_due = [now](const DirtySet& set) {
    return is_expired(set.expiry_entries.get_earliest().deadline, now);
  };
  return is_due(dirty) ? &dirty.expiry_entries : is_due(frozen) ? &frozen.expiry_entries : nullptr;
}

}  // namespace

UnixMillis Partition::get_next_deadline() const {
  assert_held();
  return std::min({dirty_.expiry_entries.get_earliest().deadline,
                   frozen_.expiry_entries.get_earliest().deadline,
                   cold_expiry_cursor_.get_next_deadline()});
}

std::optional<Hash> Partition::peek_expired_entry(UnixMillis now) {
  assert_held();
  if (const auto* heap = find_due_heap(dirty_, frozen_, now)) return heap->get_earliest().hash;
  return cold_expiry_cursor_.peek_expired(now);
}

// A dirty key is always in memory. A table's entry may instead belong to another key with the hash
// of a clean one. That key is still found, by the clean key's own entry, if both are in one table.
bool Partition::is_expiry_entry_hot(Hash hash, UnixMillis now) const {
  assert_held();
  if (find_due_heap(dirty_, frozen_, now) != nullptr) return true;
  const auto is_clean_and_due =
      [time = cold_expiry_cursor_.get_next_deadline()](const hot::Entry& entry) {
        return !entry.dirty && entry.get_removal_time() == time;
      };
  const auto may_contain = [hash](const auto& table) { return table->may_contain(hash); };
  return hot_.find_if(hash, is_clean_and_due) != nullptr &&
         std::ranges::count_if(*tables_, may_contain) == 1;
}

const hot::Entry* Partition::find_expired_entry(Hash hash, UnixMillis now) const {
  assert_held();
  const hot::Slot* slot = hot_.find_if(hash, [now](const hot::Entry& entry) {
    return entry.kind != hot::Entry::tombstone && is_expired(entry.get_removal_time(), now);
  });
  return slot != nullptr ? &hot_[*slot] : nullptr;
}

bool Partition::heapify_expiry_entries(UnixMillis now) {
  assert_held();
  constexpr std::size_t kEntriesPerStep = 1024;
  for (DirtySet* dirty_set : {&dirty_, &frozen_}) {
    hot::ExpiryHeap& heap = dirty_set->expiry_entries;
    if (is_expired(heap.get_earliest().deadline, now) && heap.heapify_entries(kEntriesPerStep))
      return true;
  }
  return false;
}

// Also prefetches for the entries that are likely to follow.
void Partition::pop_expiry_entry(UnixMillis now) {
  assert_held();
  if (hot::ExpiryHeap* const due_heap = find_due_heap(dirty_, frozen_, now)) {
    hot::ExpiryHeap& heap = *due_heap;
    ExpiryEntry requeued{kNever, heap.get_earliest().hash};
    hot_.visit({requeued.hash, requeued.hash}, [&](const hot::Slot& slot) {
      assert_held();
      requeued.deadline = std::min(requeued.deadline, hot_[slot].get_removal_time());
    });
    heap.replace_earliest(requeued);
    for (std::size_t index = 1; index < std::min<std::size_t>(heap.size(), 3); ++index)
      hot_.prefetch_slot(heap[index].hash);
    return;
  }
  cold_expiry_cursor_.pop();
  if (const std::optional<Hash> hash = cold_expiry_cursor_.find_later_hash(4))
    prepare_lookup(*hash, false);
}

}  // namespace ttlstore::store
