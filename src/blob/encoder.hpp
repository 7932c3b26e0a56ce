#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/mutex.hpp"
#include "blob/record.hpp"
#include "compression/compression.hpp"
#include "platform/directory.hpp"

namespace ttlstore::blob {

// Compresses chunks for all of a store's writers, and learns when not to try. Thread-safe.
class ChunkCompressor {
 public:
  // Appends the compressed `chunk` to `out` and returns true, unless that saves too little.
  bool try_compress(std::string_view chunk, std::string& out);

  // Without a max_disk, a chunk must shrink by a third. Less, as for base64, is not worth
  // decompressing on every read.
  std::atomic<bool> has_max_disk = true;

 private:
  // Chunks that look random may still repeat themselves, so some of them are tried.
  std::atomic<std::uint64_t> random_bytes_to_skip_ = 0;
  Mutex mutex_;
  std::vector<std::unique_ptr<Compressor>> idle_compressors_ TTLSTORE_GUARDED_BY(mutex_);
};

// Encodes the chunks of one value, and builds their index.
class Encoder {
 public:
  explicit Encoder(std::string_view key)
      : key_size_(key.size()), key_checksum_(compute_checksum(key)) {}

  // Returns the stored form of `bytes`: `bytes` itself or a buffer that the next call reuses. Only
  // the last call may pass a size that is not a multiple of kChunkBytes.
  [[nodiscard]] std::string_view encode_chunks(std::string_view bytes, ChunkCompressor& compressor);

  // Returns the checksum of the value, if encoding it has computed that.
  [[nodiscard]] std::optional<std::uint64_t> find_value_checksum() const;

  // Returns the offset in the record at which the next chunk, or the trailer, is stored.
  [[nodiscard]] std::uint64_t get_next_offset() const {
    return kHeaderBytes + key_size_ + stored_size_;
  }

  // Returns the rest of the record: padding and the index. Call once, after the last chunk.
  [[nodiscard]] std::string take_trailer();

 private:
  std::uint64_t key_size_;
  std::uint64_t key_checksum_;
  std::uint64_t value_size_ = 0;
  std::uint64_t stored_size_ = 0;
  std::uint64_t last_checksum_ = 0;
  std::string index_;
  std::string buffer_;
};

// A record without its header, which depends on where it is written.
struct RecordBody {
  std::string_view key;
  Reference reference;  // Without file_number and offset.
  std::string_view chunks;
  std::string_view trailer{};

  // Writes the record at `offset` of `file`, and returns its reference.
  Reference write(File& file, std::uint64_t file_number, std::uint64_t offset) const;
};

// The record of a value that is in memory. `key` and `value` must outlive it.
class EncodedValue {
 public:
  EncodedValue(std::string_view key, std::string_view value, ChunkCompressor& compressor);
  EncodedValue(const EncodedValue&) = delete;

  [[nodiscard]] const RecordBody& get_body() const { return body_; }

 private:
  Encoder encoder_;
  std::string trailer_;
  RecordBody body_;
};

}  // namespace ttlstore::blob
