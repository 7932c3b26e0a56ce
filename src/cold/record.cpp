#include "cold/record.hpp"

namespace ttlstore::cold {

void encode_record(const Record& record, std::string& out) {
  const std::size_t start = out.size();
  const std::string_view attributes = record.attributes.get_bytes();
  out.resize(start + 5 * kMaxVarintBytes + record.key.size() + record.bytes.size() +
             attributes.size());
  char* const flags_pointer = &out[start];
  char* next = copy_bytes(encode_varint(flags_pointer + 1, record.key.size()), record.key);
  const auto put = [&](auto field) {
    encode_fixed(next, field);
    next += sizeof field;
  };

  auto record_flags = static_cast<std::uint8_t>(record.kind);
  if (record.deadline != kNever) {
    record_flags |= flags::kHasDeadline;
    put(record.deadline);
  }
  if (record.access_metadata != 0) {
    record_flags |= flags::kHasAccessMetadata;
    put(record.access_metadata);
  }
  if (!attributes.empty()) {
    record_flags |= flags::kHasAttributes;
    next = copy_bytes(encode_varint(next, attributes.size()), attributes);
  }
  if (record.kind == Record::Kind::value) {
    if (record.is_blob) record_flags |= flags::kIsBlob;
    next = encode_varint(next, record.value_size);
    if (record.is_large()) {
      put(record.first_chunk);
    } else {
      if (record.compressed) {
        record_flags |= flags::kCompressed;
        next = encode_varint(encode_varint(next, record.dictionary), record.bytes.size());
      }
      next = copy_bytes(next, record.bytes);
    }
  }
  encode_fixed(flags_pointer, record_flags);
  out.resize(next - out.data());
}

}  // namespace ttlstore::cold
