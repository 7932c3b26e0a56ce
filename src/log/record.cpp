#include "log/record.hpp"

#include <ttlstore/options.hpp>

namespace ttlstore {

std::string_view to_string(Op op) {
  constexpr std::array<std::string_view, 4> kNames = {"SET", "DEL", "EXPIRE", "CLEAR"};
  return kNames.at(static_cast<std::size_t>(op) - 1);
}

std::string_view to_string(Cause cause) {
  constexpr std::array<std::string_view, 4> kNames = {"user", "expired-lazy", "expired-active",
                                                      "evicted"};
  return kNames.at(static_cast<std::size_t>(cause));
}

namespace log {
namespace {

using Header = std::array<char, kRecordHeaderBytes>;

constexpr std::size_t kSequenceOffset = 0;
constexpr std::size_t kDeadlineOffset = 8;
constexpr std::size_t kValueSizeOffset = 16;
constexpr std::size_t kPreviousEntryOffset = 20;
constexpr std::size_t kKindOffset = 24;  // 23 bits of key size, then the fields below.

constexpr std::uint32_t kHasAttributeFields = 1U << 23;
constexpr unsigned kOpShift = 24;
constexpr unsigned kCauseShift = 28;
constexpr std::uint32_t kHasBlobFields = 1U << 30;  // Not chained.
constexpr unsigned kContinuesShift = 31;

std::uint64_t compute_chained_checksum(const Header& header, const Record& record,
                                       std::uint64_t chained_checksum) {
  if (record.has_attribute_fields()) {
    chained_checksum = compute_checksum(record.attributes.get_bytes(),
                                        chained_checksum + record.previous.attribute_bytes);
  }
  return compute_checksum(
      record.key,
      compute_checksum({header.data(), header.size()}, chained_checksum) ^ record.value_checksum);
}

blob::ReferenceView parse_reference(std::string_view bytes) {
  const bool is_present = bytes.find_first_not_of('\0') != std::string_view::npos;
  return blob::ReferenceView(is_present ? bytes.data() : nullptr);
}

// Fills `record`, which has its default values. Leaves in `header` the bytes that are chained.
bool parse_record(std::string_view bytes, Header& header, Record& record) {
  if (bytes.size() < kRecordOverhead) return false;
  std::memcpy(header.data(), bytes.data(), header.size());
  const auto kind = decode_fixed<std::uint32_t>(&header[kKindOffset]);
  const auto op = static_cast<Op>(kind >> kOpShift & 0xf);
  if (op < Op::set || op > kEndOfSegment) return false;

  const auto previous = decode_fixed<std::uint32_t>(&header[kPreviousEntryOffset]);
  ByteReader rest(bytes.substr(header.size()));
  record.op = op;
  record.cause = static_cast<Cause>(kind >> kCauseShift & 3);
  record.key = rest.read_bytes(kind & (kHasAttributeFields - 1));
  record.deadline = decode_fixed<UnixMillis>(&header[kDeadlineOffset]);
  record.previous = {(previous & 1) != 0, (previous & 2) != 0, previous >> 2};
  record.sequence = decode_fixed<std::uint64_t>(&header[kSequenceOffset]);
  record.batch_continues = kind >> kContinuesShift != 0;
  if ((kind & kHasAttributeFields) != 0) {
    record.previous.attribute_bytes = rest.read_fixed<std::uint32_t>();
    record.attributes = Attributes(rest.read_bytes(rest.read_fixed<std::uint32_t>()));
    if (!record.has_attribute_fields() || !modifies_entry(op) ||
        (record.attributes && op == Op::del) ||
        record.attributes.get_bytes().size() > Attributes::kMaxBytes)
      return false;
  }
  if ((kind & kHasBlobFields) != 0) {
    encode_fixed(&header[kKindOffset], kind & ~kHasBlobFields);
    record.blob = parse_reference(rest.read_bytes(sizeof(blob::Reference)));
    record.previous_blob = parse_reference(rest.read_bytes(sizeof(blob::Reference)));
    rest.read_bytes(kChecksumBytes);
    if (!record.has_blob_fields() || !modifies_entry(op) || (record.blob && op == Op::del))
      return false;
  }
  if (op == kRelocation && (!record.blob || record.batch_continues)) return false;
  record.value =
      rest.read_bytes(record.blob ? 0 : decode_fixed<std::uint32_t>(&header[kValueSizeOffset]));
  rest.read_bytes(kChecksumBytes);
  return rest.is_ok() && record.key.size() <= max_key_size && record.value.size() <= max_value_size;
}

// Decodes in place, because a copy of the record would cause a store-forwarding stall.
bool decode_record_into(std::string_view bytes, std::uint64_t& chained_checksum, Record& record) {
  // Copy the header, so that a concurrent write cannot change it after verification.
  Header header;
  if (!parse_record(bytes, header, record)) return false;
  const std::uint64_t stored = get_stored_checksum(record);
  // The checksum is written last, so 0 means that the record is incomplete.
  if (stored == 0) return false;
  record.value_checksum = compute_value_checksum(record);
  const std::uint64_t checksum = compute_chained_checksum(header, record, chained_checksum);
  if (stored != (record.op == kRelocation ? chained_checksum : checksum)) return false;
  if (record.has_blob_fields() &&
      !strip_checksum({record.value.data() - kBlobFieldsBytes, kBlobFieldsBytes}, checksum)) {
    return false;
  }
  chained_checksum = stored;
  return true;
}

}  // namespace

Frame make_frame(const Record& record, std::uint64_t chained_checksum) {
  const PreviousEntry& previous = record.previous;
  const std::uint32_t previous_bits =
      previous.value_size << 2 | previous.had_deadline << 1 | previous.exists;
  const auto kind = static_cast<std::uint32_t>(record.key.size()) |
                    (record.has_attribute_fields() ? kHasAttributeFields : 0) |
                    static_cast<std::uint32_t>(record.op) << kOpShift |
                    static_cast<std::uint32_t>(record.cause) << kCauseShift |
                    std::uint32_t{record.batch_continues} << kContinuesShift;
  Frame result;
  char* header = result.header.data();
  encode_fixed(header + kSequenceOffset, record.sequence);
  encode_fixed(header + kDeadlineOffset, record.deadline);
  encode_fixed(
      header + kValueSizeOffset,
      to_logged_size(record.op == Op::set ? record.get_new_value_size() : record.value.size()));
  encode_fixed(header + kPreviousEntryOffset, previous_bits);
  encode_fixed(header + kKindOffset, kind);
  result.checksum = compute_chained_checksum(result.header, record, chained_checksum);
  return result;
}

std::uint64_t encode_record(const Record& record, std::uint64_t chained_checksum,
                            std::string& out) {
  Frame frame = make_frame(record, chained_checksum);
  if (record.has_blob_fields()) {
    char* kind = &frame.header[kKindOffset];
    encode_fixed(kind, decode_fixed<std::uint32_t>(kind) | kHasBlobFields);
  }
  out.append(frame.header.data(), frame.header.size()).append(record.key);
  if (record.has_attribute_fields()) {
    append_fixed(out, record.previous.attribute_bytes);
    append_fixed(out, static_cast<std::uint32_t>(record.attributes.get_bytes().size()));
    out += record.attributes.get_bytes();
  }
  if (record.has_blob_fields()) {
    const std::size_t start = out.size();
    for (const blob::ReferenceView reference : {record.blob, record.previous_blob}) {
      out.append(reference.get_bytes()).append(reference ? 0 : sizeof(blob::Reference), '\0');
    }
    append_fixed(out, compute_checksum(std::string_view(out).substr(start), frame.checksum));
  }
  if (!record.blob) out += record.value;
  if (record.op != kRelocation) chained_checksum = frame.checksum;
  append_fixed(out, chained_checksum);
  return chained_checksum;
}

std::optional<Record> decode_record(std::string_view bytes, std::uint64_t& chained_checksum) {
  std::optional<Record> record(std::in_place);
  if (!decode_record_into(bytes, chained_checksum, *record)) record.reset();
  return record;
}

std::optional<Record> peek_record(std::string_view bytes) {
  Header header;
  std::optional<Record> record(std::in_place);
  if (!parse_record(bytes, header, *record)) record.reset();
  return record;
}

bool decode_batch(std::string_view bytes, Position& position, std::vector<Record>& records) {
  const std::size_t initial_size = records.size();
  std::uint64_t offset = 0;
  std::uint64_t sequence = position.sequence;
  std::uint64_t chained_checksum = position.chained_checksum;
  while (true) {
    Record& record = records.emplace_back();
    if (!decode_record_into(bytes.substr(offset), chained_checksum, record) ||
        record.op == kEndOfSegment || record.sequence != sequence + 1)
      break;
    record.address = position.address + offset;
    offset += get_encoded_size(record);
    if (is_change(record.op)) ++sequence;
    if (record.op == kTerm || record.batch_continues) continue;
    position = {position.segment, position.address + offset, sequence, chained_checksum};
    return true;
  }
  records.resize(initial_size);
  return false;
}

Change to_change(const Record& record) {
  return add_properties(Change{record.sequence,
                               record.op,
                               record.cause,
                               record.key,
                               record.value,
                               {},
                               record.batch_continues},
                        {record.deadline, record.attributes});
}

}  // namespace log
}  // namespace ttlstore
