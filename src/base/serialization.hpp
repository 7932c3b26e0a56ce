// Serializes a structure as a sequence of 64-bit fields. Its `serialize(io)` member defines their
// order for both writing and reading.
#pragma once

#include <cstdint>
#include <string>
#include <type_traits>
#include <vector>

#include "base/coding.hpp"

namespace ttlstore {

// Appends fields to a std::string, or reads them from a ByteReader.
template <class Stream>
class FieldSerializer {
 public:
  explicit FieldSerializer(Stream& stream) : stream_(stream) {}

  template <class... Field>
  void operator()(Field&... field) {
    (serialize_field(field), ...);
  }

  // The item count, then each item. Reading fails if the count exceeds `max_count`.
  template <class Item>
  void serialize_list(std::vector<Item>& items, [[maybe_unused]] std::uint64_t max_count) {
    std::uint64_t count = items.size();
    serialize_field(count);
    if constexpr (kIsReading) {
      if (count > max_count) return stream_.fail();
      items.resize(count);
    }
    for (Item& item : items) serialize_field(item);
  }

 private:
  static constexpr bool kIsReading = std::is_same_v<Stream, ByteReader>;

  template <class Field>
  void serialize_field(Field& field) {
    if constexpr (std::is_class_v<Field>) {
      field.serialize(*this);
    } else if constexpr (kIsReading) {
      field = static_cast<Field>(stream_.template read_fixed<std::uint64_t>());
    } else {
      append_fixed(stream_, static_cast<std::uint64_t>(field));
    }
  }

  Stream& stream_;
};

template <class Structure>
void append_fields(std::string& out, Structure structure) {
  FieldSerializer{out}(structure);
}

// The caller checks `in.is_ok()`.
template <class Structure>
[[nodiscard]] Structure read_fields(ByteReader& in) {
  Structure structure;
  FieldSerializer{in}(structure);
  return structure;
}

// The same two for the fields of a `serialize_extension(io)` member.
template <class Structure>
void append_extension(std::string& out, Structure structure) {
  FieldSerializer serializer{out};
  structure.serialize_extension(serializer);
}

template <class Structure>
void read_extension(ByteReader& in, Structure& structure) {
  FieldSerializer serializer{in};
  structure.serialize_extension(serializer);
}

}  // namespace ttlstore
