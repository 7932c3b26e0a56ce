// The cold tier's record format. See docs/formats.md.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "base/attributes.hpp"
#include "base/coding.hpp"
#include "base/hash.hpp"
#include "base/time.hpp"
#include "blob/reference.hpp"

namespace ttlstore::cold {

class Table;

// Larger values are stored in separate chunks, so that a key lookup never reads them.
inline constexpr std::uint32_t kMaxInlineValueBytes = 32 * 1024;

struct Record {
  enum class Kind : std::uint8_t {
    value,
    tombstone,       // Hides the key in older tables.
    metadata_delta,  // Overrides all but the value of an older table's record.
  };

  Kind kind = Kind::value;
  std::string_view key{};
  UnixMillis deadline = kNever;
  std::uint32_t access_metadata = 0;
  std::uint32_t value_size = 0;
  // If set, the table's value is a blob reference, and only get_value_size() is the user's size.
  bool is_blob = false;

  // The value is `bytes`, unless it is_large() and in `table`: then it starts at `first_chunk`.
  std::string_view bytes{};
  bool compressed = false;       // Applies to `bytes`. A chunk's size shows if it is compressed.
  std::uint32_t dictionary = 0;  // The 1-based dictionary number in `table`, or 0.
  std::uint32_t first_chunk = 0;
  const Table* table = nullptr;

  Attributes attributes{};

  Hash hash = 0;  // Not stored. Set only by a RecordIterator.

  [[nodiscard]] KeyProperties get_properties() const { return {deadline, attributes}; }
  [[nodiscard]] UnixMillis get_removal_time() const {
    return attributes.get_removal_time(deadline);
  }

  // Returns the size of the key, the value or its blob reference, and the attributes.
  [[nodiscard]] std::uint64_t get_data_bytes() const {
    return key.size() + value_size + attributes.get_stored_size();
  }

  [[nodiscard]] bool is_large() const { return value_size > kMaxInlineValueBytes; }

  [[nodiscard]] blob::ReferenceView get_blob() const {
    return blob::ReferenceView(is_blob ? bytes.data() : nullptr);
  }
  [[nodiscard]] std::uint64_t get_value_size() const {
    return is_blob ? (*get_blob()).value_size : value_size;
  }

  // Makes this the record of `value`, or of `blob` if that is set. Copies neither.
  void set_value(std::string_view value, blob::ReferenceView blob = {}) {
    kind = Kind::value;
    is_blob = static_cast<bool>(blob);
    bytes = is_blob ? blob.get_bytes() : value;
    value_size = static_cast<std::uint32_t>(bytes.size());
    compressed = false;
    dictionary = 0;
    table = nullptr;
  }

  // If this is a metadata delta, applies it to `older`, a record of the same key.
  void merge_with_older(const Record& older) {
    if (kind != Kind::metadata_delta) return;
    const Record delta = std::exchange(*this, older);
    deadline = delta.deadline;
    access_metadata = delta.access_metadata;
    attributes = delta.attributes;
  }
};

// An upper bound on the table bytes for these records, with index entries but not page padding.
constexpr std::uint64_t estimate_table_bytes(std::uint64_t keys, std::uint64_t data_bytes) {
  return keys * 32 + data_bytes;
}

void encode_record(const Record& record, std::string& out);

// Iterates over records in hash order. For equal keys, the newer record comes first.
class RecordIterator {
 public:
  virtual ~RecordIterator() = default;

  // Returns null at the end. A record's bytes stay valid for the lifetime of the iterator.
  [[nodiscard]] virtual const Record* get_record() const = 0;
  virtual void advance() = 0;
};

namespace flags {
inline constexpr std::uint8_t kKind = 3;
inline constexpr std::uint8_t kHasDeadline = 4;
inline constexpr std::uint8_t kHasAccessMetadata = 8;
inline constexpr std::uint8_t kCompressed = 16;
inline constexpr std::uint8_t kIsBlob = 32;
inline constexpr std::uint8_t kHasAttributes = 64;
}  // namespace flags

// The caller checks `bytes.is_ok()`. Inline, because every lookup decodes half a block on average.
[[gnu::always_inline]] inline Record decode_record(ByteReader& bytes) {
  Record record;
  const auto record_flags = bytes.read_fixed<std::uint8_t>();
  record.kind = static_cast<Record::Kind>(record_flags & flags::kKind);
  record.key = bytes.read_bytes(bytes.read_varint());
  if ((record_flags & flags::kHasDeadline) != 0) record.deadline = bytes.read_fixed<UnixMillis>();
  if ((record_flags & flags::kHasAccessMetadata) != 0) {
    record.access_metadata = bytes.read_fixed<std::uint32_t>();
  }
  if ((record_flags & flags::kHasAttributes) != 0)
    record.attributes = Attributes(bytes.read_bytes(bytes.read_varint()));
  if (record.kind != Record::Kind::value) return record;
  record.value_size = static_cast<std::uint32_t>(bytes.read_varint());
  if (record.is_large()) {
    record.first_chunk = bytes.read_fixed<std::uint32_t>();
  } else if ((record_flags & flags::kCompressed) != 0) {
    record.compressed = true;
    record.dictionary = static_cast<std::uint32_t>(bytes.read_varint());
    record.bytes = bytes.read_bytes(bytes.read_varint());
  } else {
    record.bytes = bytes.read_bytes(record.value_size);
    record.is_blob =
        (record_flags & flags::kIsBlob) != 0 && record.bytes.size() == sizeof(blob::Reference);
  }
  return record;
}

}  // namespace ttlstore::cold
