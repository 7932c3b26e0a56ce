// The little-endian integers and varints of every stored format.
#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace ttlstore {

static_assert(std::endian::native == std::endian::little, "big-endian machines are not supported");

template <std::unsigned_integral T>
T decode_fixed(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <std::unsigned_integral T>
void encode_fixed(char* bytes, T value) {
  std::memcpy(bytes, &value, sizeof value);
}

template <std::unsigned_integral T>
void append_fixed(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

// Unlike memcpy, accepts the null pointer of an empty view. Returns the end of the copy.
inline char* copy_bytes(char* to, std::string_view bytes) {
  if (!bytes.empty()) std::memcpy(to, bytes.data(), bytes.size());
  return to + bytes.size();
}

inline constexpr std::size_t kMaxVarintBytes = 10;

inline char* encode_varint(char* to, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) *to++ = static_cast<char>(value | 0x80);
  *to++ = static_cast<char>(value);
  return to;
}

inline void append_varint(std::string& out, std::uint64_t value) {
  char buffer[kMaxVarintBytes];
  out.append(buffer, encode_varint(buffer, value));
}

// Reads fields in order. A read past the end returns zero or an empty view and makes is_ok() false,
// so a parser needs only one check.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes = {}) : remaining_(bytes) {}

  [[nodiscard]] bool is_ok() const { return is_ok_; }
  [[nodiscard]] bool is_at_end() const { return remaining_.empty(); }

  [[nodiscard]] std::string_view get_remaining() const { return remaining_; }

  void fail() {
    is_ok_ = false;
    remaining_ = {};
  }

  std::string_view read_bytes(std::uint64_t count) {
    if (count > remaining_.size()) {
      fail();
      return {};
    }
    const std::string_view bytes(remaining_.data(), count);
    remaining_.remove_prefix(count);
    return bytes;
  }

  template <std::unsigned_integral T>
  T read_fixed() {
    const std::string_view bytes = read_bytes(sizeof(T));
    return bytes.empty() ? 0 : decode_fixed<T>(bytes.data());
  }

  std::uint64_t read_varint() {
    std::uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const auto byte = read_fixed<std::uint8_t>();
      value |= std::uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return value;
    }
    is_ok_ = false;
    return 0;
  }

 private:
  std::string_view remaining_;
  bool is_ok_ = true;
};

constexpr std::uint64_t ceil_div(std::uint64_t value, std::uint64_t unit) {
  return (value + unit - 1) / unit;
}

constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t unit) {
  return ceil_div(value, unit) * unit;
}

}  // namespace ttlstore
