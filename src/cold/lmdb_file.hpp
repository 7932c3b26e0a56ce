// Read access to a write-once LMDB file of checksummed items.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string_view>

#include "platform/memory_mapping.hpp"

namespace ttlstore::cold {

// Items sort by section, then by number.
struct ItemId {
  char section;
  std::uint32_t number;

  [[nodiscard]] std::uint64_t to_key() const {
    return std::uint64_t{static_cast<unsigned char>(section)} << 32 | number;
  }
};

inline constexpr std::size_t kItemKeyBytes = 5;  // to_key(), big-endian.

// LMDB stores a large item in overflow pages. The overhead is its page header and our checksum.
inline constexpr std::size_t kItemPageBytes = 4096;
inline constexpr std::size_t kItemOverhead = 16 + 8;

// Stored outside the file, so that a reader does not depend on LMDB's meta pages.
struct LmdbFileMetadata {
  std::uint64_t bytes = 0;
  std::uint64_t page_bytes = 0;
  std::uint64_t root_page = 0;
  std::uint64_t salt = 0;  // Seeds every checksum, so an item from another file is rejected.

  void serialize(auto& io) { io(bytes, page_bytes, root_page, salt); }
};

// LMDB has no checksums and does not validate pages, so one flipped bit can crash it. This class
// traverses the B-tree itself, with bounds checks. An item's checksum covers its id, so a corrupt
// page leads either to the correct item or to an error.
//
// Thread-safe. Payloads are verified, and stay valid for the lifetime of this object.
class LmdbFile {
 public:
  struct Item {
    std::uint32_t number;
    std::string_view payload;
  };

  LmdbFile(MemoryMapping mapping, std::filesystem::path path, const LmdbFileMetadata& metadata)
      : mapping_(std::move(mapping)), path_(std::move(path)), metadata_(metadata) {
    mapping_.advise_random_access();
  }

  // Returns the root page number from the newer of a finished file's two meta pages.
  [[nodiscard]] static std::uint64_t find_root(std::string_view contents, std::uint64_t page_bytes);

  // get() returns the item with `id`, and seek() the first one at or after `id` in its section.
  // Both throw CorruptionError if there is none.
  [[nodiscard]] std::string_view get(ItemId id) const;
  [[nodiscard]] Item seek(ItemId id) const;

  // Replaces the B-tree with an in-memory index of all items that verify. Not thread-safe.
  void salvage();

  [[nodiscard]] const MemoryMapping& get_mapping() const { return mapping_; }
  [[nodiscard]] const std::filesystem::path& get_path() const { return path_; }

 private:
  class Page;
  struct Node;

  [[nodiscard]] std::optional<Node> seek_node(std::uint64_t key) const;
  [[nodiscard]] std::optional<std::string_view> read_payload(const Node& node) const;

  [[nodiscard]] std::string_view get_bytes_at(std::uint64_t page, std::uint64_t size) const {
    std::uint64_t offset = 0;
    const bool overflows = __builtin_mul_overflow(page, metadata_.page_bytes, &offset);
    return overflows || offset > mapping_.size() ? "" : mapping_.view().substr(offset, size);
  }

  MemoryMapping mapping_;
  std::filesystem::path path_;
  LmdbFileMetadata metadata_;
  std::optional<std::map<std::uint64_t, std::string_view>> salvaged_items_;
};

}  // namespace ttlstore::cold
