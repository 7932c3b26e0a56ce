#pragma once

#include <cstddef>
#include <string_view>

#include "base/hash.hpp"
#include "hot/arena.hpp"
#include "hot/hash_table.hpp"

namespace ttlstore::hot {

// One partition's entries. A hit costs two cache misses: the slot, then the entry.
//
// put, erase and compact invalidate pointers to slots, and to the entries that they touch.
class Keyspace {
 public:
  Keyspace(PagePool& pool, const KeyHasher& hasher)
      : hasher_(&hasher), table_(pool), arena_(pool) {}

  [[nodiscard]] Slot* find(const HashedKey& key) const {
    return table_.find(key.hash, [&](Ref ref) {
      const Entry& entry = arena_[ref];
      // The caller usually reads the value next, so overlap its cache misses with the key's.
      prefetch(entry.data() + 32, 2 * kCacheLineBytes);
      return entry.get_key() == key.bytes;
    });
  }

  template <class Matches>
  [[nodiscard]] Slot* find_if(Hash hash, Matches matches) const {
    return table_.find(hash, [&](Ref ref) { return matches(arena_[ref]); });
  }

  [[nodiscard]] Entry& operator[](const Slot& slot) const { return arena_[slot.ref]; }

  // Calls `visitor` with each slot in the range. It must not add or remove entries.
  template <class Visitor>
  void visit(HashRange range, Visitor visitor) const {
    table_.visit(range, visitor);
  }

  // Calls `visitor` with each entry, live or freed, that starts within `bytes` after `slot`'s.
  template <class Visitor>
  void visit_neighbors(const Slot& slot, std::size_t bytes, Visitor visitor) const {
    prefetch(&arena_[slot.ref], bytes);
    arena_.visit_entries(slot.ref, bytes, [&](Ref ref) {
      if (ref != slot.ref) visitor(arena_[ref]);
    });
  }

  [[nodiscard]] Hash compute_hash(const Entry& entry) const {
    return (*hasher_)(entry.get_key()).hash;
  }

  // Prefetch the two cache misses of a lookup, for callers that have other work to overlap.
  void prefetch_slot(Hash hash) const { table_.prefetch_slot(hash); }
  void prefetch_entry(Hash hash, std::size_t bytes) const;
  [[nodiscard]] const SlotPrefetcher& get_prefetcher() const { return table_.get_prefetcher(); }

  // Inserts or replaces the entry for `key`. `value` is stored only if `header` is resident. `slot`
  // is the result of find(key). `key`, `blob` and `attributes` may point into the replaced entry,
  // and so may `value` if the attributes differ.
  void put(const HashedKey& key, Slot* slot, const Entry& header, std::string_view value,
           blob::ReferenceView blob = {}, Attributes attributes = {});
  void erase(Slot* slot);

  // Moves the live entries in the next `bytes` of a fragmented page. Frees the page at its end.
  void compact(std::size_t bytes = SIZE_MAX);

  [[nodiscard]] std::size_t size() const { return table_.size(); }
  [[nodiscard]] std::size_t get_resident_count() const { return resident_count_; }
  [[nodiscard]] std::size_t get_value_count() const { return value_count_; }
  [[nodiscard]] std::size_t get_resident_bytes() const { return resident_bytes_; }
  [[nodiscard]] std::size_t get_fragmented_bytes() const { return arena_.get_fragmented_bytes(); }
  [[nodiscard]] std::size_t get_memory_usage() const {
    return table_.get_memory_usage() + arena_.get_memory_usage();
  }

 private:
  // With a `sign` of 1, adds an entry of `size` bytes. With -1, subtracts it.
  void update_stats(std::size_t sign, const Entry& header, std::size_t size);

  const KeyHasher* hasher_;
  HashTable table_;
  Arena arena_;
  std::vector<Slot> slots_to_move_;
  std::size_t resident_count_ = 0;
  std::size_t value_count_ = 0;  // Without the resident entries that have only a blob reference.
  std::size_t resident_bytes_ = 0;
};

}  // namespace ttlstore::hot
