#include "codec/buffered_reader.hpp"

#include <algorithm>
#include <cassert>
#include <cstring>
#include <format>
#include <utility>

#include <ttlstore/options.hpp>

#include "codec/crc64.hpp"

namespace ttlstore::formats {

BufferedReader::BufferedReader(std::istream& source, std::function<void(std::uint64_t)> on_read)
    : source_(source.rdbuf()), on_read_(std::move(on_read)), buffer_(128_KiB, '\0') {
  setg(buffer_.data(), buffer_.data(), buffer_.data());
}

BufferedReader::BufferedReader(std::string bytes) : buffer_(std::move(bytes)) {
  setg(buffer_.data(), buffer_.data(), buffer_.data() + buffer_.size());
}

std::uint64_t BufferedReader::end_checksum() {
  assert(checksum_start_ != nullptr);
  return compute_crc64({std::exchange(checksum_start_, nullptr), gptr()}, checksum_);
}

void BufferedReader::throw_bad_input(const std::string& message) const {
  throw Error(Errc::bad_input, std::format("at byte {}: {}", get_position(), message));
}

bool BufferedReader::refill() {
  if (source_ == nullptr) return false;
  if (checksum_start_ != nullptr) {
    checksum_ = compute_crc64({std::exchange(checksum_start_, eback()), gptr()}, checksum_);
  }
  buffer_offset_ = get_position();
  const std::size_t kept = get_buffered().size();
  std::memmove(eback(), gptr(), kept);
  setg(eback(), eback(), eback() + kept);
  const std::size_t added = read_source(egptr(), buffer_.size() - kept);
  if (added == 0) source_ = nullptr;  // Another read would block on a terminal.
  setg(eback(), eback(), egptr() + added);
  if (on_read_) on_read_(buffer_offset_ + kept + added);
  return added > 0;
}

std::size_t BufferedReader::read_source(char* to, std::size_t capacity) {
  try {
    if (source_->in_avail() <= 0 && source_->sgetc() == traits_type::eof()) return 0;
    const auto max_count = static_cast<std::streamsize>(capacity);
    return source_->sgetn(to, std::clamp<std::streamsize>(source_->in_avail(), 1, max_count));
  } catch (const std::ios::failure& failure) {
    throw Error(failure.code(), "cannot read the input: " + failure.code().message());
  }
}

void BufferedReader::throw_unexpected_eof() const {
  const std::uint64_t size = get_position() + get_buffered().size();
  throw UnexpectedEof(
      std::format("the input is truncated or corrupt: it ends after {} bytes", size));
}

}  // namespace ttlstore::formats
