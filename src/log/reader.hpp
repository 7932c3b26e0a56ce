#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "log/segment_index.hpp"

namespace ttlstore::log {

// Reads the log in complete batches, possibly while another process appends to it.
//
// An invalid record is the end of the log if it is past the sync mark, and corruption otherwise.
// Reaching a segment that was deleted as obsolete throws Errc::log_trimmed.
// Past the sync mark, a record whose blob a power loss has torn is invalid too.
class Reader {
 public:
  // Adds each later segment that it enters to `index`, unless that is null.
  Reader(Directory& directory, std::uint64_t store_id, const Position& from,
         SegmentIndex* index = nullptr);

  // Returns the next batch, or an empty span at the current end. Adds further batches of the same
  // segment until there are `min_records` records. The records point into get_segment().
  std::span<const Record> read_batch(std::size_t min_records = 1);

  // Moves to another `position` in the current segment.
  void seek(const Position& position) {
    assert(position.segment == position_.segment);
    position_ = position;
  }

  // Whether reading stopped at an end-of-segment record, as it does after Writer::restart().
  [[nodiscard]] bool is_next_segment_missing() const { return is_next_segment_missing_; }

  // Maps up to `max_bytes` of later segments, which then stay readable if the writer deletes them.
  void pin_segments(std::uint64_t max_bytes = UINT64_MAX);
  [[nodiscard]] Address get_pinned_end() const {
    return (pinned_.empty() ? segment_ : pinned_.back())->get_end();
  }

  // The highest sync mark of the segments read so far.
  [[nodiscard]] Position get_synced_position() const;

  // Throws CorruptionError if the reader's position is before `known`.
  void verify_reached(const Position& known) const;

  // Call before treating the end as final. Throws CorruptionError if the log once continued past it
  // and a power loss cannot explain the missing records.
  void verify_end() const;

  // Whether the segment is unwritten from this position on. If the log is known to continue, the
  // file is then an older copy.
  [[nodiscard]] bool is_at_unused_space() const;

  [[nodiscard]] const Position& get_position() const { return position_; }
  [[nodiscard]] const std::shared_ptr<Segment>& get_segment() const { return segment_; }

 private:
  enum class ParseResult : std::uint8_t { batch, end_of_segment, no_record };

  ParseResult parse_next();
  bool read_next_batch();
  [[nodiscard]] bool has_torn_blob(std::span<const Record> batch, Address end);
  bool enter_next_segment();
  [[nodiscard]] CorruptionError make_early_end_error(const std::string& evidence) const;
  [[nodiscard]] std::optional<std::string> find_continuation_evidence() const;

  Directory& directory_;
  std::uint64_t store_id_;
  SegmentIndex* index_;
  Position position_;
  std::shared_ptr<Segment> segment_;
  SegmentList pinned_;
  std::vector<Record> batch_;
  Position previous_sync_mark_;
  std::optional<Address> marked_segment_;  // Has an append mark from the current page cache.
  bool is_next_segment_missing_ = false;
};

}  // namespace ttlstore::log
