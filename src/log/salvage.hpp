#pragma once

#include <functional>
#include <span>

#include "log/segment_index.hpp"

namespace ttlstore::log {

struct SalvageResult {
  std::uint64_t sequence = 0;  // The highest that the log is known to have reached.
  std::uint64_t lost_changes = 0;
};

// Receives a valid batch or, if `is_corrupt`, one record that parses but fails its checksum.
using SalvageVisitor = std::function<void(
    std::span<const Record> batch, const std::shared_ptr<Segment>& segment, bool is_corrupt)>;

// Implements salvage_batches().
class Salvager {
 public:
  Salvager(const Position& from, const SalvageVisitor& visitor)
      : start_sequence_(from.sequence), position_(from), visitor_(visitor) {}

  SalvageResult scan_log(Directory& directory, std::uint64_t store_id, std::uint64_t min_sequence) {
    Address scanned_to = position_.segment;
    const std::vector<Address> bases = Segment::list_bases(directory);
    for (std::size_t index = 0; index < bases.size(); ++index) {
      const Address base = bases[index];
      const auto segment =
          base < scanned_to ? nullptr : Segment::open(directory, base, Access::read);
      if (!segment || segment->has_foreign_header(store_id)) continue;
      const Address end =
          std::min(segment->get_end(), index + 1 < bases.size() ? bases[index + 1] : UINT64_MAX);
      min_sequence = std::max(min_sequence, segment->read_sync_mark().sequence);
      scan_segment(segment, end);
      scan_gap(segment, std::max(position_.address, base + Segment::kHeaderBytes), end);
      scanned_to = std::max(base + 1, position_.address);
    }
    const std::uint64_t last_sequence = std::max(min_sequence, position_.sequence);
    return {last_sequence, last_sequence - start_sequence_ - change_count_};
  }

 private:
  void scan_segment(const std::shared_ptr<Segment>& segment, Address end) {
    Address address = std::max(position_.address, segment->get_base() + Segment::kHeaderBytes);
    for (Address gap = address; address + kRecordOverhead <= end;) {
      const std::optional<Record> first = peek_record(segment->get_bytes_from(address));
      if (!first || !could_follow(*first, address) || !read_batch(*segment, address, *first)) {
        ++address;
        continue;
      }
      scan_gap(segment, gap, address);
      visitor_(batch_, segment, false);
      gap = address = position_.address;
      const std::optional<Record> next = peek_record(segment->get_bytes_from(address));
      if (next && next->op == kEndOfSegment) return;
    }
  }

  // Corrupt records in a gap may still identify their keys. Stops at a stale sequence number.
  void scan_gap(const std::shared_ptr<Segment>& segment, Address from, Address to) {
    while (from < to) {
      std::optional<Record> record =
          peek_record(segment->get_bytes_from(from).substr(0, to - from));
      if (!record || record->sequence <= start_sequence_) return;
      record->address = from;
      visitor_({&*record, 1}, segment, true);
      from += get_encoded_size(*record);
    }
  }

  // Rejects implausible sequence numbers, since a value may itself contain log records.
  [[nodiscard]] bool could_follow(const Record& record, Address address) const {
    return record.sequence > position_.sequence &&
           record.sequence - position_.sequence - 1 <=
               (address - position_.address) / kRecordOverhead;
  }

  bool read_batch(const Segment& segment, Address address, const Record& first) {
    const bool is_next = first.sequence == position_.sequence + 1;
    Position next{segment.get_base(), address, first.sequence - 1,
                  is_next ? position_.chained_checksum : segment.read_checksum_before(address)};
    batch_.clear();
    if (!decode_batch(segment.get_bytes_from(address), next, batch_)) return false;
    change_count_ += next.sequence - (first.sequence - 1);
    position_ = next;
    return true;
  }

  const std::uint64_t start_sequence_;
  Position position_;
  const SalvageVisitor& visitor_;
  std::vector<Record> batch_;
  std::uint64_t change_count_ = 0;
};

// Visits the valid batches after `from`, skipping corrupt bytes and missing segments. Each record
// is preceded by the checksum that it chains from, so it can be verified on its own. The log is
// known to have reached `min_sequence`.
inline SalvageResult salvage_batches(Directory& directory, std::uint64_t store_id,
                                     const Position& from, std::uint64_t min_sequence,
                                     const SalvageVisitor& visitor) {
  return Salvager(from, visitor).scan_log(directory, store_id, min_sequence);
}

}  // namespace ttlstore::log
