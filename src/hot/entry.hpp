#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/coding.hpp"
#include "base/time.hpp"
#include "blob/reference.hpp"
#include "log/record.hpp"

namespace ttlstore::hot {

// A key's state in memory. The same allocation continues with the key, the value if it is resident,
// the value's blob reference if it has one, and any attributes after their 32-bit size.
struct Entry {
  enum Kind : std::uint32_t {
    resident,       // For a blob, the entry may have just the reference, and a value_size of 0.
    value_pointer,  // The value is on disk.
    tombstone,      // The key is erased, but the cold tier may still have it.
    freed,          // Free space in the arena.
  };

  UnixMillis deadline = kNever;
  // The SET record with the value. Once a checkpoint covers it, the value is read from a table.
  log::Address value_address = 0;
  std::uint32_t sequence = 0;         // The low bits of the latest change's sequence number.
  std::uint32_t value_size = 0;       // At most log::kMaxLoggedValueSize.
  std::uint32_t access_metadata = 0;  // Owned by the eviction policy.
  std::uint32_t key_size : 17 = 0;
  Kind kind : 2 = resident;
  std::uint32_t dirty : 1 = 0;     // Newer than the cold tier. Only resident entries can be clean.
  std::uint32_t epoch : 1 = 0;     // If dirty: which checkpoint's DirtySet contains it.
  std::uint32_t hot_only : 1 = 0;  // If dirty in the current epoch: the cold tier lacks the key.
  std::uint32_t is_blob : 1 = 0;
  std::uint32_t has_attributes : 1 = 0;

  // A separate byte. Readers write it and access_metadata atomically, under a shared lock.
  struct Access {
    std::uint8_t time : 7 = 0;            // For demotion.
    std::uint8_t metadata_dirty : 1 = 0;  // access_metadata is newer than the cold tier's.
  } access{};

  [[nodiscard]] char* data() { return reinterpret_cast<char*>(this + 1); }
  [[nodiscard]] const char* data() const { return reinterpret_cast<const char*>(this + 1); }
  [[nodiscard]] std::string_view get_key() const { return {data(), key_size}; }
  [[nodiscard]] std::string_view get_value() const { return {data() + key_size, value_size}; }
  [[nodiscard]] bool has_value() const { return kind == resident && (!is_blob || value_size > 0); }

  [[nodiscard]] static constexpr std::size_t compute_size(std::size_t payload) {
    return round_up(sizeof(Entry) + payload, alignof(Entry));
  }
  [[nodiscard]] std::size_t size() const {
    return compute_size(get_attribute_offset() + compute_attribute_size(get_attributes()));
  }

  [[nodiscard]] static std::size_t compute_attribute_size(Attributes attributes) {
    return attributes ? sizeof(std::uint32_t) + attributes.get_bytes().size() : 0;
  }
  [[nodiscard]] std::size_t get_attribute_offset() const {
    return get_blob_offset() + is_blob * sizeof(blob::Reference);
  }
  // Like the other functions that read past the header, not for a copy of it.
  [[nodiscard]] Attributes get_attributes() const {
    if (!has_attributes) return {};
    const char* size = data() + get_attribute_offset();
    return Attributes({size + sizeof(std::uint32_t), decode_fixed<std::uint32_t>(size)});
  }

  [[nodiscard]] UnixMillis get_removal_time() const {
    return get_attributes().get_removal_time(deadline);
  }

  [[nodiscard]] std::size_t get_blob_offset() const {
    return key_size + (kind == resident || kind == freed ? value_size : 0);
  }
  [[nodiscard]] blob::ReferenceView get_blob() const {
    return blob::ReferenceView(is_blob ? data() + get_blob_offset() : nullptr);
  }

  // The log is far shorter than 2^31 records, so the low bits are enough.
  [[nodiscard]] bool is_newer_than(std::uint64_t other) const {
    return static_cast<std::int32_t>(sequence - static_cast<std::uint32_t>(other)) > 0;
  }
};

static_assert(sizeof(Entry) == 32);

}  // namespace ttlstore::hot
