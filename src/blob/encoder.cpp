#include "blob/encoder.hpp"

#include <algorithm>
#include <array>
#include <cassert>

#include <ttlstore/options.hpp>

namespace ttlstore::blob {
namespace {

// 256 random bytes have about 162 distinct values, and 256 bytes of text fewer than 100. This is
// far cheaper than a failed compression.
bool is_high_entropy(std::string_view chunk) {
  constexpr std::size_t kRunCount = 8;
  constexpr std::size_t kRunBytes = 32;
  if (chunk.size() < kRunCount * kRunBytes) return true;
  std::array<std::uint8_t, 256> is_seen{};
  for (std::size_t run = 0; run < kRunCount; ++run) {
    for (const char byte : chunk.substr(chunk.size() / kRunCount * run, kRunBytes)) {
      is_seen[static_cast<std::uint8_t>(byte)] = 1;
    }
  }
  return std::ranges::count(is_seen, 1) > 136;
}

}  // namespace

bool ChunkCompressor::try_compress(std::string_view chunk, std::string& out) {
  const bool is_random = is_high_entropy(chunk);
  if (const std::uint64_t skipped = random_bytes_to_skip_.load(std::memory_order_relaxed);
      is_random && skipped > 0) {
    random_bytes_to_skip_.store(skipped - std::min<std::uint64_t>(skipped, chunk.size()),
                                std::memory_order_relaxed);
    return false;
  }

  std::unique_ptr<Compressor> compressor;
  ScopedLock lock(mutex_);
  if (!idle_compressors_.empty()) {
    compressor = std::move(idle_compressors_.back());
    idle_compressors_.pop_back();
  }
  lock.unlock();
  if (!compressor) compressor = std::make_unique<Compressor>();

  const std::string_view compressed = compressor->compress(chunk);
  const bool is_smaller = has_max_disk ? has_min_savings(compressed.size(), chunk.size())
                                       : 3 * compressed.size() <= 2 * chunk.size();
  if (is_smaller) out += compressed;
  if (is_random && !is_smaller) random_bytes_to_skip_ = 128 * chunk.size();
  lock.lock();
  idle_compressors_.push_back(std::move(compressor));
  return is_smaller;
}

std::string_view Encoder::encode_chunks(std::string_view bytes, ChunkCompressor& compressor) {
  assert(value_size_ % kChunkBytes == 0 || bytes.empty());
  // `buffer_` stays empty until a chunk is compressed, so an incompressible value is never copied.
  buffer_.clear();
  for (std::size_t offset = 0; offset < bytes.size(); offset += kChunkBytes) {
    const std::string_view chunk = bytes.substr(offset, kChunkBytes);
    const std::size_t start = buffer_.size();
    std::string_view stored = chunk;
    if (compressor.try_compress(chunk, buffer_)) {
      const std::size_t size = buffer_.size() - start;
      if (start == 0) buffer_.insert(0, bytes.substr(0, offset));
      stored = std::string_view(buffer_).substr(buffer_.size() - size);
    } else if (start > 0) {
      buffer_ += chunk;
    }
    last_checksum_ = compute_checksum(stored);
    append_fixed(index_, stored_size_ += stored.size());
    append_fixed(index_, bind_checksum(last_checksum_, key_checksum_, value_size_ / kChunkBytes));
    value_size_ += chunk.size();
  }
  return buffer_.empty() ? bytes : buffer_;
}

std::optional<std::uint64_t> Encoder::find_value_checksum() const {
  if (value_size_ > kChunkBytes || stored_size_ != value_size_) return std::nullopt;
  return last_checksum_;
}

std::string Encoder::take_trailer() {
  index_.insert(0, round_up(get_next_offset(), kRecordAlignment) - get_next_offset(), '\0');
  return std::move(index_);
}

Reference RecordBody::write(File& file, std::uint64_t file_number, std::uint64_t offset) const {
  Reference written = reference;
  written.file_number = file_number;
  written.offset = offset;
  file.write_pieces(offset, {encode_header(written, key), chunks, trailer});
  return written;
}

EncodedValue::EncodedValue(std::string_view key, std::string_view value,
                           ChunkCompressor& compressor)
    : encoder_(key), body_{key, {}, encoder_.encode_chunks(value, compressor)} {
  body_.trailer = trailer_ = encoder_.take_trailer();
  const std::optional<std::uint64_t> checksum = encoder_.find_value_checksum();
  body_.reference = {.record_size = encoder_.get_next_offset() + trailer_.size(),
                     .value_size = value.size(),
                     .value_checksum = checksum ? *checksum : compute_checksum(value)};
}

}  // namespace ttlstore::blob
