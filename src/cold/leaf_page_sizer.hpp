#pragma once

#include <cstddef>

#include "base/coding.hpp"
#include "base/hash.hpp"
#include "cold/lmdb_file.hpp"

namespace ttlstore::cold {

// Chooses item sizes so that four appended items fill an LMDB leaf page. It only predicts LMDB's
// layout; a wrong prediction wastes space in one leaf.
class LeafPageSizer {
 public:
  // The maximum shortfall of an item from its target size, and so the maximum waste per leaf.
  static constexpr std::size_t kToleranceBytes = 256;

  [[nodiscard]] std::size_t get_next_payload_size() const {
    const std::size_t available =
        free_bytes_ <= kToleranceBytes + 2 * kNodeOverhead ? kLeafBytes : free_bytes_;
    return (available > kMaxNodeBytes * 7 / 8 ? kLeafBytes / 4 : available) - kNodeOverhead;
  }

  void record_item(std::size_t payload) {
    std::size_t node = round_up(payload + kNodeOverhead - 1, 2);
    if (node > kMaxNodeBytes) node = kNodeOverhead;  // Stored in overflow pages.
    free_bytes_ = (node > free_bytes_ ? kLeafBytes : free_bytes_) - node;
  }

 private:
  static constexpr std::size_t kLeafBytes = kItemPageBytes - 16;
  static constexpr std::size_t kMaxNodeBytes = kLeafBytes / 2;
  // The node's offset, header, key and checksum, and one byte of padding.
  static constexpr std::size_t kNodeOverhead = 2 + 8 + kItemKeyBytes + kChecksumBytes + 1;

  std::size_t free_bytes_ = kLeafBytes;
};

}  // namespace ttlstore::cold
