#pragma once

#include <memory>
#include <optional>
#include <string>

#include "engine/engine.hpp"

namespace ttlstore::store {

// Writes a value of unknown size to a blob file of its own, with about a megabyte of memory. The
// file has no name until finish(), so nothing is left if the process dies first. Not thread-safe,
// and the caller holds no lock. Only the destructor may run after the engine's.
class BlobStream {
 public:
  BlobStream(Engine& engine, std::string_view key)
      : engine_(engine), lifetime_(engine.lifetime), key_(key), encoder_(key) {}
  ~BlobStream();

  [[nodiscard]] std::uint64_t size() const { return size_; }

  // Throws Errc::too_large, before it evicts for these bytes, if they exceed a value's limit. After
  // an Error, the caller may continue with the bytes from size() on.
  void write(std::string_view bytes);

  // Returns nullopt for a value that is small enough to be still in get_buffer(). Call once,
  // or again after an Error.
  [[nodiscard]] std::optional<blob::PendingBlob> finish();
  [[nodiscard]] std::string_view get_buffer() const { return buffer_; }

 private:
  void write_chunks(std::string_view bytes);
  void write_encoded(std::uint64_t offset, std::string_view bytes);
  void retry_failed_write();
  void write_at(std::uint64_t offset, std::string_view bytes);

  Engine& engine_;
  const std::weak_ptr<Engine> lifetime_;
  const std::string key_;
  blob::Encoder encoder_;
  ChecksumStream checksum_;
  std::string buffer_;
  std::uint64_t size_ = 0;
  std::unique_ptr<File> file_;
  std::uint64_t file_number_ = 0;
  std::uint64_t reserved_bytes_ = 0;
  std::string unwritten_;  // Encoded bytes whose write failed.
  std::uint64_t unwritten_offset_ = 0;
  std::uint64_t record_size_ = 0;  // Set once the trailer is encoded.
};

}  // namespace ttlstore::store
