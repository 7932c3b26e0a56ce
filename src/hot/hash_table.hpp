#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/hash.hpp"
#include "base/prefetch.hpp"
#include "hot/arena.hpp"
#include "hot/slot_prefetcher.hpp"

namespace ttlstore::hot {

struct Slot {
  Hash hash;
  Ref ref;  // 0 in an empty slot.
};

// Maps hashes to entries by extendible hashing. A hash's top bits select a bucket through the
// directory, and its next bits select a slot, with linear probing. A full bucket splits in two, so
// growth rehashes one bucket at a time and never reads an entry. Slots are almost in hash order,
// which makes range scans cheap.
//
// Inserting or erasing invalidates pointers to slots.
class HashTable {
 public:
  explicit HashTable(PagePool& pool);

  // The first slot with this hash whose ref satisfies `matches`, or null.
  template <class Matches>
  [[nodiscard]] Slot* find(Hash hash, Matches matches) const {
    if (directory_.empty()) return nullptr;
    const Bucket& bucket = get_bucket(hash);
    for (std::size_t index = get_home_index(bucket, hash);; index = (index + 1) & slot_mask_) {
      Slot& slot = bucket.slots[index];
      if (slot.ref == 0) return nullptr;
      if (slot.hash == hash && matches(slot.ref)) return &slot;
    }
  }

  void prefetch_slot(Hash hash) const {
    if (directory_.empty()) return;
    const Bucket& bucket = get_bucket(hash);
    prefetch(&bucket.slots[get_home_index(bucket, hash)]);
  }

  // Thread-safe.
  [[nodiscard]] const SlotPrefetcher& get_prefetcher() const { return prefetcher_; }

  // Calls `visitor` with each slot in the range, in no particular order.
  template <class Visitor>
  void visit(HashRange range, Visitor visitor) const {
    if (directory_.empty()) return;
    for (std::uint64_t next = range.first; next <= range.last;) {
      const auto first = static_cast<Hash>(next);
      const Bucket& bucket = get_bucket(first);
      const Hash last = std::min(range.last, first | (UINT32_MAX >> bucket.depth));
      const std::size_t start = get_home_index(bucket, first);
      // Linear probing can displace a slot of the range as far as the next empty slot.
      for (std::size_t index = start; index <= start + slot_mask_; ++index) {
        const Slot& slot = bucket.slots[index & slot_mask_];
        if (slot.ref == 0 && index >= get_home_index(bucket, last)) break;
        if (slot.ref != 0 && first <= slot.hash && slot.hash <= last) visitor(slot);
      }
      next = std::uint64_t{last} + 1;
    }
  }

  void insert(Slot slot);
  void erase(Slot* slot);

  // Rebuilds the table if most slots are empty, because buckets never merge.
  void shrink_if_sparse();

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t get_memory_usage() const {
    return bucket_sizes_.size() * sizeof(Slot) << slot_bits_;
  }

 private:
  struct Bucket {
    Slot* slots;
    std::uint32_t depth;  // The number of top bits that its hashes share.
    std::uint32_t id;
  };

  [[nodiscard]] const Bucket& get_bucket(Hash hash) const {
    return directory_[std::uint64_t{hash} >> (32 - depth_)];
  }
  [[nodiscard]] std::size_t get_home_index(const Bucket& bucket, Hash hash) const {
    return (hash << bucket.depth) >> (32 - slot_bits_);
  }

  [[nodiscard]] Slot& find_empty_slot(const Bucket& bucket, Hash hash) const;
  Bucket add_bucket(std::uint32_t depth);
  void publish_bucket(Hash hash);
  void split_bucket(Hash hash);
  void store_slot(Slot slot);

  PagePool* pool_;
  unsigned slot_bits_;
  std::size_t slot_mask_;
  std::uint32_t depth_ = 0;
  std::vector<Bucket> directory_;
  std::vector<std::uint32_t> bucket_sizes_;  // By bucket id.
  std::vector<PagePool::Page> pages_;
  std::size_t size_ = 0;
  std::size_t size_at_rebuild_ = SIZE_MAX;  // Reset to SIZE_MAX by a split.
  SlotPrefetcher prefetcher_;
};

}  // namespace ttlstore::hot
