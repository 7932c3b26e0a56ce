// Deadline encoding for the baseline engines that have no native TTL.
#pragma once

#include <bit>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace ttlstore::bench {

inline constexpr std::size_t deadline_size = sizeof(std::int64_t);

// The number of expired keys that a baseline removes per transaction, which blocks other writes.
inline constexpr int removal_batch_size = 100;

inline std::int64_t get_unix_millis() {
  const auto since_epoch = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::milliseconds>(since_epoch).count();
}

inline std::int64_t compute_deadline(std::chrono::milliseconds ttl) {
  return get_unix_millis() + ttl.count();
}

// Writes the deadline and then `bytes`. Big-endian, so that the results sort by deadline.
inline void write_with_deadline(char* out, std::int64_t deadline, std::string_view bytes) {
  const std::uint64_t big_endian = std::byteswap(deadline);
  std::memcpy(out, &big_endian, deadline_size);
  std::memcpy(out + deadline_size, bytes.data(), bytes.size());
}

// Like write_with_deadline(), but writes to `buffer` and reuses its capacity.
inline std::string_view prepend_deadline(std::string& buffer, std::int64_t deadline,
                                         std::string_view bytes) {
  buffer.resize(deadline_size + bytes.size());
  write_with_deadline(buffer.data(), deadline, bytes);
  return buffer;
}

inline std::int64_t decode_deadline(std::string_view stored) {
  std::uint64_t big_endian = 0;
  std::memcpy(&big_endian, stored.data(), deadline_size);
  return static_cast<std::int64_t>(std::byteswap(big_endian));
}

inline bool copy_if_live(std::string_view stored, std::string& value) {
  if (decode_deadline(stored) <= get_unix_millis()) return false;
  value.assign(stored.substr(deadline_size));
  return true;
}

}  // namespace ttlstore::bench
