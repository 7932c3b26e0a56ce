#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "file/file_name.hpp"

namespace ttlstore::blob {

// No smaller value is stored in a blob file.
inline constexpr std::uint64_t kMinValueBytes = 2048;

inline constexpr std::string_view kFileExtension = ".blob";
// Of a blob file that has no live record, and waits to be overwritten.
inline constexpr std::string_view kRecycledExtension = ".recycled";

inline std::string make_file_name(std::uint64_t number) {
  return format_file_name(number, kFileExtension);
}

// What the log, the hot keyspace and the tables hold in place of a value that is in a blob file.
// Its object representation is its stored format.
struct Reference {
  std::uint64_t file_number = 0;
  std::uint64_t offset = 0;
  std::uint64_t record_size = 0;  // Of the whole blob record. Never 0.
  std::uint64_t value_size = 0;
  std::uint64_t value_checksum = 0;

  bool operator==(const Reference&) const = default;
};

// Points to a Reference at any alignment, or to none.
class ReferenceView {
 public:
  ReferenceView() = default;
  explicit ReferenceView(const char* bytes) : bytes_(bytes) {}
  explicit ReferenceView(const Reference& reference)
      : bytes_(reinterpret_cast<const char*>(&reference)) {}

  explicit operator bool() const { return bytes_ != nullptr; }

  [[nodiscard]] Reference operator*() const {
    Reference reference;
    std::memcpy(&reference, bytes_, sizeof reference);
    return reference;
  }

  // Empty if it points to none.
  [[nodiscard]] std::string_view get_bytes() const {
    return {bytes_, bytes_ != nullptr ? sizeof(Reference) : 0};
  }

 private:
  const char* bytes_ = nullptr;
};

}  // namespace ttlstore::blob
