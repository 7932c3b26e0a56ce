#pragma once

#include <algorithm>
#include <optional>
#include <string_view>

#include <ttlstore/options.hpp>

#include "base/coding.hpp"
#include "log/segment.hpp"

namespace ttlstore::log {

// A longer run of zeros is treated as the segment's unused space.
inline constexpr std::size_t kMaxZeroRunBytes = 64_KiB;

// Only a segment with a single batch is larger.
inline constexpr std::size_t kMaxScanBytes = 16_MiB;

// A record's checksum is written last. A kill can interrupt that write only at a page boundary.
inline bool is_checksum_written(std::string_view record_bytes, std::uint64_t end_offset) {
  const std::size_t after_boundary = end_offset % 4_KiB;
  const std::size_t byte_count =
      after_boundary == 0 ? kChecksumBytes : std::min(after_boundary, kChecksumBytes);
  return record_bytes.find_first_not_of('\0', record_bytes.size() - byte_count) !=
         std::string_view::npos;
}

// Follows the record headers from `end`, without verifying checksums.
inline bool is_next_batch_written(const Segment& segment, Position end) {
  while (const std::optional<Record> record = peek_record(segment.get_bytes_from(end.address))) {
    if (record->sequence != end.sequence + 1 || record->op == kEndOfSegment) break;
    const std::string_view bytes =
        segment.get_bytes_from(end.address).substr(0, get_encoded_size(*record));
    end.address += bytes.size();
    const std::uint64_t end_offset = end.address - segment.get_base();
    if (!record->batch_continues) return is_checksum_written(bytes, end_offset);
    if (is_change(record->op)) ++end.sequence;
  }
  return false;
}

// Tries every offset, because the record size in a corrupt header is unreliable.
inline bool has_verified_batch_end(const Segment& segment, const Position& end) {
  const std::string_view bytes = segment.get_bytes_from(end.address).substr(0, kMaxScanBytes);
  // Usually `run` is all zeros, which a comparison with itself at an offset of 1 detects quickly.
  const std::string_view run = bytes.substr(0, kMaxZeroRunBytes + kRecordOverhead);
  if (run.starts_with('\0') && run.starts_with(run.substr(1))) return false;
  std::size_t last_nonzero = 0;
  for (std::size_t offset = 1;
       offset + kRecordOverhead <= bytes.size() && offset - last_nonzero < kMaxZeroRunBytes;
       ++offset) {
    const auto sequence = decode_fixed<std::uint64_t>(&bytes[offset]);
    if (sequence != 0) last_nonzero = offset;
    if (sequence - end.sequence - 1 > offset / kRecordOverhead) continue;
    std::uint64_t chained_checksum = segment.read_checksum_before(end.address + offset);
    const std::optional<Record> record = decode_record(bytes.substr(offset), chained_checksum);
    if (record && !record->batch_continues) return true;
  }
  return false;
}

// Whether the bytes of `segment` after `end`, where no batch verifies, include the last record of a
// batch. A killed writer leaves only a prefix of one batch there.
[[nodiscard]] inline bool has_completed_batch(const Segment& segment, const Position& end) {
  return is_next_batch_written(segment, end) || has_verified_batch_end(segment, end);
}

}  // namespace ttlstore::log
