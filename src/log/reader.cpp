#include "log/reader.hpp"

#include <algorithm>
#include <ranges>

#include "base/prefetch.hpp"
#include "blob/reader.hpp"
#include "log/tail_corruption.hpp"

namespace ttlstore::log {

Reader::Reader(Directory& directory, std::uint64_t store_id, const Position& from,
               SegmentIndex* index)
    : directory_(directory),
      store_id_(store_id),
      index_(index),
      position_(from),
      segment_(Segment::open(directory, from.segment, Access::read)) {
  if (!segment_) throw make_missing_segment_error(directory, from.segment);
  if (!segment_->read_header(store_id) || from.address > segment_->get_end() ||
      from.address < segment_->get_base() + Segment::kHeaderBytes) {
    throw make_corruption_error(
        segment_->get_path(),
        "segment is truncated or its header does not match store_id " + std::to_string(store_id));
  }
}

std::span<const Record> Reader::read_batch(std::size_t min_records) {
  is_next_segment_missing_ = false;
  while (true) {
    ParseResult result = parse_next();
    if (result == ParseResult::no_record) {
      if (segment_->read_sync_mark().address <= position_.address) return {};
      // The writer may have appended and synced since the first attempt.
      result = parse_next();
    }
    if (result == ParseResult::no_record) {
      throw segment_->make_corruption_error_at(position_.address,
                                               "synced record checksum mismatch");
    }
    if (result == ParseResult::batch) {
      while (batch_.size() < min_records && read_next_batch()) continue;
      return batch_;
    }
    is_next_segment_missing_ = !enter_next_segment();
    if (is_next_segment_missing_) return {};
  }
}

// Appends a batch to `batch_` and advances, unless there is none.
bool Reader::read_next_batch() {
  const std::size_t start = batch_.size();
  // Field by field, because a wider load would cause a store-forwarding stall.
  Position end{position_.segment, position_.address, position_.sequence,
               position_.chained_checksum};
  prefetch(segment_->get_bytes_from(end.address).data() + 1_KiB, 3 * kCacheLineBytes);
  if (!decode_batch(segment_->get_bytes_from(end.address), end, batch_)) return false;
  const std::span added = std::span(batch_).subspan(start);
  if (std::ranges::any_of(added, writes_blob) && has_torn_blob(added, end.address)) {
    batch_.resize(start);
    return false;
  }
  position_ = {end.segment, end.address, end.sequence, end.chained_checksum};
  return true;
}

// A blob is written before its record, but nothing orders their writeback until a sync.
bool Reader::has_torn_blob(std::span<const Record> batch, Address end) {
  if (marked_segment_ == position_.segment || segment_->read_sync_mark().address >= end)
    return false;
  if (segment_->read_append_mark()) {
    marked_segment_ = position_.segment;
    return false;
  }
  try {
    blob::FileCache files(directory_);
    for (const Record& record : batch | std::views::filter(writes_blob))
      blob::Reader(files.get_file(*record.blob), *record.blob).verify_value_checksum();
    return false;
  } catch (const CorruptionError&) {
    // A synced blob may have been collected. The blob mark can be in a later segment.
    const auto covers_batch = [&](const Segment& segment) {
      return std::max(segment.read_sync_mark().address, segment.read_blob_mark()) >= end;
    };
    if (covers_batch(*segment_)) return false;
    return std::ranges::none_of(Segment::list_bases(directory_), [&](Address base) {
      const auto later =
          base > position_.segment ? Segment::open(directory_, base, Access::read) : nullptr;
      return later && later->read_header(store_id_) && covers_batch(*later);
    });
  }
}

Reader::ParseResult Reader::parse_next() {
  batch_.clear();
  if (read_next_batch()) return ParseResult::batch;
  const std::string_view bytes = segment_->get_bytes_from(position_.address);
  const std::optional<Record> next = peek_record(bytes);
  std::uint64_t chained_checksum = position_.chained_checksum;
  const bool is_end = next && next->op == kEndOfSegment && decode_record(bytes, chained_checksum);
  return is_end ? ParseResult::end_of_segment : ParseResult::no_record;
}

void Reader::pin_segments(std::uint64_t max_bytes) {
  while (get_pinned_end() - segment_->get_end() > max_bytes) pinned_.pop_back();
  while (auto next = Segment::open(directory_, get_pinned_end(), Access::read)) {
    if (!next->read_header(store_id_) || next->get_end() - segment_->get_end() > max_bytes) return;
    pinned_.push_back(std::move(next));
  }
}

Position Reader::get_synced_position() const {
  const Position mark = segment_->read_sync_mark();
  return mark.address > previous_sync_mark_.address ? mark : previous_sync_mark_;
}

bool Reader::is_at_unused_space() const {
  const std::string_view next =
      segment_->get_bytes_from(position_.address).substr(0, kRecordOverhead);
  return next.find_first_not_of('\0') == std::string_view::npos &&
         segment_->read_sync_mark().address <= position_.address;
}

CorruptionError Reader::make_early_end_error(const std::string& evidence) const {
  if (is_next_segment_missing_) {
    return make_corruption_error(directory_.get_path() / Segment::make_name(segment_->get_end()),
                                 "segment is missing or does not continue the log");
  }
  return make_corruption_error(segment_->get_path(),
                               evidence + ", but its valid records end at offset " +
                                   std::to_string(position_.address - segment_->get_base()) +
                                   (is_at_unused_space() ? kMixedStatesCause : ""));
}

void Reader::verify_reached(const Position& known) const {
  if (position_.address >= known.address) return;
  throw make_early_end_error("the log is known to reach sequence " +
                             std::to_string(known.sequence));
}

bool Reader::enter_next_segment() {
  std::shared_ptr<Segment> next = Segment::open(directory_, segment_->get_end(), Access::read);
  if (!next && !pinned_.empty()) next = pinned_.front();
  const std::optional<Position> start = next ? next->read_header(store_id_) : std::nullopt;
  if (start && start->sequence == position_.sequence &&
      start->chained_checksum == position_.chained_checksum) {
    if (index_ != nullptr) index_->add(next);
    if (!pinned_.empty()) pinned_.erase(pinned_.begin());
    previous_sync_mark_ = get_synced_position();
    position_ = *start;
    segment_ = std::move(next);
    return true;
  }
  // After a power loss, the end-of-segment record can exist without the next segment.
  if (segment_->read_sync_mark().address <= position_.address) return false;
  if (next) throw make_corruption_error(next->get_path(), "segment does not continue the log");
  // Obsolete segments are deleted oldest first, so the current one would be deleted too.
  if (directory_.open(Segment::make_name(segment_->get_base()), Access::read)) {
    throw make_missing_segment_error(directory_, segment_->get_end());
  }
  throw Error(Errc::log_trimmed, "the log of " + directory_.get_path().string() +
                                     " no longer holds the changes after " +
                                     std::to_string(position_.sequence));
}

std::optional<std::string> Reader::find_continuation_evidence() const {
  for (const Address base : Segment::list_bases(directory_)) {
    if (base <= segment_->get_base()) continue;
    const auto later = Segment::open(directory_, base, Access::read);
    if (!later) continue;
    if (later->read_sync_mark().address != 0) return "a later segment is synced";
    // After Writer::restart(), later segments do not continue this one.
    if (is_next_segment_missing_) continue;
    if (later->read_append_mark()) return "a later segment has records";
  }
  const std::optional<Address> end_record_address = segment_->read_append_mark();
  if (!end_record_address) return std::nullopt;
  if (is_next_segment_missing_) {
    if (end_record_address != position_.address) return std::nullopt;
    return "the next segment was created";
  }
  // A replica writes a chunk's first header last, so a kill can leave complete batches after it.
  const bool is_replica =
      segment_->read_metadata().value_or(LogMetadata{}).source.directory_id != 0;
  if (is_replica || !has_completed_batch(*segment_, position_)) return std::nullopt;
  return "a later write completed with no reboot since";
}

void Reader::verify_end() const {
  const std::optional<std::string> evidence = find_continuation_evidence();
  if (!evidence) return;
  // A concurrent writer may have appended since the end was found.
  Reader retry(*this);
  retry.index_ = nullptr;
  // It may also have replaced a hard-linked segment with a copy, so map the file again.
  if (auto current = Segment::open(directory_, segment_->get_base(), Access::read);
      current && current->get_end() == segment_->get_end()) {
    retry.segment_ = std::move(current);
  }
  if (!retry.read_batch().empty() || retry.position_.segment != position_.segment ||
      retry.is_next_segment_missing_ != is_next_segment_missing_) {
    return;
  }
  throw make_early_end_error(*evidence);
}

}  // namespace ttlstore::log
