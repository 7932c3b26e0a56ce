#pragma once

#include <span>
#include <string>
#include <string_view>

#include "blob/encoder.hpp"
#include "blob/file_cache.hpp"

namespace ttlstore::blob {

// Reads one value from a blob file, which it pins. It verifies the chunks that it returns, and
// throws CorruptionError for a mismatch. Thread-safe.
class Reader {
 public:
  // Touches no page of `file`, so it may be called under a lock.
  Reader(FilePin file, const Reference& reference)
      : file_(std::move(file)), reference_(reference) {}

  [[nodiscard]] const Reference& get_reference() const { return reference_; }
  [[nodiscard]] std::uint64_t size() const { return reference_.value_size; }
  [[nodiscard]] bool is_compressed() const;

  // Copies up to `out.size()` bytes from `offset`, and returns their count.
  std::size_t read(std::uint64_t offset, std::span<char> out) const;

  // Replaces `value` with the entire value. Throws Errc::too_large above max_value_size.
  void read_all(std::string& value) const;

  // Returns the entire value: a view of the file if it is stored raw, or else as read_all() leaves
  // it in `buffer`.
  [[nodiscard]] std::string_view get_view(std::string& buffer) const;

  // Verifies every chunk, without decompressing it.
  void verify() const;
  // Also detects chunks that an earlier value of the same key left in a recycled file.
  void verify_value_checksum() const;

  // Drops the record's pages from the process's resident set, after a scan has read it.
  void release_pages() const;

  // Returns the record for a copy, unverified except for its header.
  [[nodiscard]] RecordBody get_body() const;

 private:
  struct Layout {
    std::string_view key;
    std::string_view chunks;
    std::string_view index;
    std::uint64_t key_checksum;
  };

  [[nodiscard]] Layout read_layout() const;
  [[nodiscard]] bool has_compressed_chunk(const Layout& layout) const;
  [[nodiscard]] std::string_view find_chunk(const Layout& layout, std::uint64_t index) const;
  void verify_chunk(const Layout& layout, std::uint64_t index, std::string_view stored) const;
  void read_chunk(const Layout& layout, std::uint64_t index, std::uint64_t offset,
                  std::span<char> out) const;
  void verify_chunks(const Layout& layout) const;
  [[noreturn]] void throw_corruption(const char* problem) const;

  FilePin file_;
  Reference reference_;
};

}  // namespace ttlstore::blob
