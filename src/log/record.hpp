// The log's record format. See docs/formats.md.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <ttlstore/change.hpp>

#include "base/attributes.hpp"
#include "base/coding.hpp"
#include "base/hash.hpp"
#include "base/time.hpp"
#include "blob/reference.hpp"

namespace ttlstore::log {

// A byte offset in the log, counted across segments from the store's creation.
using Address = std::uint64_t;

// A boundary between two batches.
struct Position {
  Address segment = 0;  // The base address of the containing segment.
  Address address = 0;
  std::uint64_t sequence = 0;          // Of the preceding record.
  std::uint64_t chained_checksum = 0;  // Of the preceding record.

  void serialize(auto& io) { io(segment, address, sequence, chained_checksum); }
  bool operator==(const Position&) const = default;
};

// The log limits a value's size to this. A blob reference has the exact size.
inline constexpr std::uint32_t kMaxLoggedValueSize = (1U << 30) - 1;

constexpr std::uint32_t to_logged_size(std::uint64_t value_size) {
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(value_size, kMaxLoggedValueSize));
}

// The entry that a change replaced. Lets replay keep exact statistics without reading tables.
struct PreviousEntry {
  bool exists = false;
  bool had_deadline = false;
  std::uint32_t value_size = 0;
  std::uint32_t access_metadata = 0;  // For the eviction policy. It is not logged.
  std::uint32_t attribute_bytes = 0;  // Attributes::get_stored_size().

  bool operator==(const PreviousEntry&) const = default;
};

struct Record {
  Op op = Op::set;
  Cause cause = Cause::user;
  std::string_view key{};
  std::string_view value{};
  UnixMillis deadline = kNever;
  PreviousEntry previous{};

  // Where this store keeps the key's value after and before the change, if in a blob file. Neither
  // is chained or replicated. With `blob`, `value` is not logged, and so is empty once decoded.
  blob::ReferenceView blob{};
  blob::ReferenceView previous_blob{};

  Attributes attributes{};  // All that the key has after any change but a DEL.

  // Set by the log.
  std::uint64_t sequence = 0;
  Address address = 0;
  std::uint64_t value_checksum = 0;  // Not chained, so it is computed outside the log's lock.
  bool batch_continues = false;

  [[nodiscard]] bool has_blob_fields() const { return blob || previous_blob; }
  [[nodiscard]] bool has_attribute_fields() const {
    return attributes || previous.attribute_bytes != 0;
  }

  [[nodiscard]] UnixMillis get_removal_time() const {
    return attributes.get_removal_time(deadline);
  }

  // Whether it leaves a key, a value or metadata obsolete in older files.
  [[nodiscard]] bool replaces_bytes() const {
    return previous.exists && (op < Op::expire || (op == Op::expire && has_attribute_fields()));
  }

  [[nodiscard]] std::uint64_t get_new_value_size() const {
    if (blob) return (*blob).value_size;
    return op == Op::expire ? previous.value_size : value.size();
  }
};

// The last record of a segment. It advances neither the sequence nor the chained checksum, so both
// are independent of segment boundaries.
inline constexpr Op kEndOfSegment{7};

// Starts the first batch of a Term; its value is the term's id. It is checksummed and replicated
// like a change, but shares the sequence number of the change that follows.
inline constexpr Op kTerm{5};

constexpr bool is_change(Op op) { return op <= Op::clear; }

// Garbage collection has moved a key's blob. This is a batch of its own, and local to one store: it
// shares the sequence number of the next change, and leaves the chained checksum as it is.
inline constexpr Op kRelocation{6};

// Whether a record with `op` modifies the entry of its key.
constexpr bool modifies_entry(Op op) { return op < Op::clear || op == kRelocation; }

inline bool is_blob_set(const Record& record) { return record.blob && record.op == Op::set; }

// Whether `record` is the first to refer to its blob's location.
inline bool writes_blob(const Record& record) { return record.blob && record.op != Op::expire; }

// A kTerm record with a key starts no Term. The key is the offset that its batch reaches in an
// external replication stream, such as Redis's.
constexpr bool is_replication_offset(const Record& record) {
  return record.op == kTerm && !record.key.empty();
}

// Whether the first change among `records` is a CLEAR.
inline bool starts_with_clear(std::span<const Record> records) {
  const auto first = std::ranges::find_if(records, is_change, &Record::op);
  return first != records.end() && first->op == Op::clear;
}

inline constexpr std::size_t kRecordHeaderBytes = 28;
inline constexpr std::size_t kRecordOverhead = kRecordHeaderBytes + kChecksumBytes;

// Two references and their checksum.
inline constexpr std::size_t kBlobFieldsBytes = 2 * sizeof(blob::Reference) + kChecksumBytes;

// The sizes of the previous attributes and of those that follow.
inline constexpr std::size_t kAttributeSizesBytes = 2 * sizeof(std::uint32_t);

inline std::uint64_t get_encoded_size(const Record& record) {
  return kRecordOverhead + record.key.size() + (record.blob ? 0 : record.value.size()) +
         (record.has_blob_fields() ? kBlobFieldsBytes : 0) +
         (record.has_attribute_fields()
              ? kAttributeSizesBytes + record.attributes.get_bytes().size()
              : 0);
}

// Returns what Record::value_checksum must be set to.
inline std::uint64_t compute_value_checksum(const Record& record) {
  if (is_blob_set(record)) return (*record.blob).value_checksum;
  return compute_checksum(record.value);
}

// `decoded` must still point into the bytes that it was decoded from.
inline std::uint64_t get_stored_checksum(const Record& decoded) {
  return decode_fixed<std::uint64_t>(decoded.value.data() + decoded.value.size());
}

// The header before a record's key, and the checksum after its value.
struct Frame {
  std::array<char, kRecordHeaderBytes> header;
  std::uint64_t checksum;
};

// It is all that a record without blob or attribute fields has beside its key and value.
[[nodiscard]] Frame make_frame(const Record& record, std::uint64_t chained_checksum);

// Appends any record to `out`, and returns the chained checksum after it.
std::uint64_t encode_record(const Record& record, std::uint64_t chained_checksum, std::string& out);

// Decodes the record at the start of `bytes` if it verifies against `chained_checksum`, which is
// then set to the record's checksum. Another process may be writing `bytes`.
[[nodiscard]] std::optional<Record> decode_record(std::string_view bytes,
                                                  std::uint64_t& chained_checksum);

// Like decode_record(), but does not verify the checksum.
[[nodiscard]] std::optional<Record> peek_record(std::string_view bytes);

// If `bytes` starts with a complete batch that follows `position`, appends it to `records`,
// advances `position` and returns true.
[[nodiscard]] bool decode_batch(std::string_view bytes, Position& position,
                                std::vector<Record>& records);

[[nodiscard]] Change to_change(const Record& record);

}  // namespace ttlstore::log
