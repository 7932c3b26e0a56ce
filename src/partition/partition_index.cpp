// Partition: the attribute index, which finds keys by tag and stale keys by deadline. Each dirty
// set and each table has the entries of its own keys. None is ever removed, so callers check the
// key.
#include "partition/partition.hpp"

namespace ttlstore::store {

void Partition::index_attributes(const hot::Entry& entry, Hash hash, Attributes attributes) {
  dirty_.min_memory_bytes += hot::Entry::compute_attribute_size(attributes);
  attributes.for_each_term(entry.deadline, [&](std::uint64_t term) {
    assert_held();
    if (dirty_.index_entries.emplace(term, hash).second)
      dirty_.min_memory_bytes += DirtySet::kIndexNodeBytes;
    stale_cursor_ = std::min(stale_cursor_, {term, hash});
  });
}

void Partition::find_dirty_hashes(std::uint64_t term, std::vector<Hash>& hashes) const {
  assert_held();
  for (const DirtySet* dirty_set : {&dirty_, &frozen_}) {
    const std::set<IndexEntry>& entries = dirty_set->index_entries;
    for (auto entry = entries.lower_bound({term}); entry != entries.end() && entry->term == term;
         ++entry)
      hashes.push_back(entry->hash);
  }
}

std::optional<IndexEntry> Partition::pop_stale_entry(UnixMillis now) {
  assert_held();
  IndexEntry next{IndexEntry::kFirstTagTerm};
  for (const DirtySet* dirty_set : {&dirty_, &frozen_}) {
    const auto entry = dirty_set->index_entries.lower_bound(stale_cursor_);
    if (entry != dirty_set->index_entries.end()) next = std::min(next, *entry);
  }
  for (const auto& table : *tables_) {
    table->visit_index(stale_cursor_, [&](IndexEntry entry) {
      next = std::min(next, entry);
      return false;
    });
  }
  stale_cursor_ = next;
  if (!is_expired(next.term, now)) return std::nullopt;
  if (++stale_cursor_.hash == 0) ++stale_cursor_.term;
  return next;
}

void Partition::restore_stale_entry(IndexEntry entry) {
  assert_held();
  stale_cursor_ = std::min(stale_cursor_, entry);
}

}  // namespace ttlstore::store
