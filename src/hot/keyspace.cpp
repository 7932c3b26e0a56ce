#include "hot/keyspace.hpp"

#include <cassert>
#include <new>

namespace ttlstore::hot {

void Keyspace::prefetch_entry(Hash hash, std::size_t bytes) const {
  std::ignore = table_.find(hash, [&](Ref ref) {
    prefetch(&arena_[ref], bytes);
    return true;
  });
}

inline void Keyspace::update_stats(std::size_t sign, const Entry& header, std::size_t size) {
  if (header.kind != Entry::resident) return;
  assert(sign == 1 || (resident_count_ > 0 && resident_bytes_ >= size));
  resident_count_ += sign;
  value_count_ += header.has_value() ? sign : 0;
  resident_bytes_ += sign * size;
}

void Keyspace::put(const HashedKey& key, Slot* slot, const Entry& header, std::string_view value,
                   blob::ReferenceView blob, Attributes attributes) {
  if (header.kind != Entry::resident) value = {};
  assert(blob || header.kind != Entry::resident || value.size() == header.value_size);
  const std::size_t size =
      Entry::compute_size(key.bytes.size() + value.size() + blob.get_bytes().size() +
                          Entry::compute_attribute_size(attributes));
  const auto store_header = [&](Entry& entry) {
    entry = header;
    entry.key_size = key.bytes.size() & 0x1ffff;
    entry.is_blob = static_cast<bool>(blob);
    entry.has_attributes = static_cast<bool>(attributes);
    if (blob) entry.value_size = static_cast<std::uint32_t>(value.size());
    update_stats(1, entry, size);
  };
  if (slot != nullptr) {
    Entry& old = arena_[slot->ref];
    const std::size_t old_size = old.size();
    update_stats(-1, old, old_size);
    if (!old.has_attributes && old_size == size && !blob && !attributes) {
      copy_bytes(old.data() + key.bytes.size(), value);
      return store_header(old);
    }
  }
  const Ref ref = arena_.allocate(size);
  Entry& entry = *new (&arena_[ref]) Entry;
  store_header(entry);
  char* const end =
      copy_bytes(copy_bytes(copy_bytes(entry.data(), key.bytes), value), blob.get_bytes());
  if (attributes) {
    encode_fixed(end, static_cast<std::uint32_t>(attributes.get_bytes().size()));
    copy_bytes(end + sizeof(std::uint32_t), attributes.get_bytes());
  }
  if (slot != nullptr) {
    arena_.free(std::exchange(slot->ref, ref));
  } else {
    table_.insert({key.hash, ref});
  }
}

void Keyspace::erase(Slot* slot) {
  update_stats(-1, arena_[slot->ref], arena_[slot->ref].size());
  arena_.free(slot->ref);
  table_.erase(slot);
  table_.shrink_if_sparse();
}

void Keyspace::compact(std::size_t bytes) {
  slots_to_move_.clear();
  arena_.drain_page(bytes, [&](Ref ref) {
    slots_to_move_.push_back({compute_hash(arena_[ref]), ref});
    table_.prefetch_slot(slots_to_move_.back().hash);
  });
  for (const Slot& old : slots_to_move_) {
    const std::size_t size = arena_[old.ref].size();
    const Ref moved = arena_.allocate(size);
    std::memcpy(&arena_[moved], &arena_[old.ref], size);
    table_.find(old.hash, [&](Ref ref) { return ref == old.ref; })->ref = moved;
    arena_.free(old.ref);
  }
}

}  // namespace ttlstore::hot
