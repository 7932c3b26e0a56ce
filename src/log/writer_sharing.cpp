// Writing a segment that a hard-linked or reflinked copy of the store shares.
#include "log/writer.hpp"

namespace ttlstore::log {

// A fast writer checks once per millisecond, so a new copy may receive appends for that long.
void Writer::check_sharing(UnixMillis now) {
  const bool is_check_due = now != sharing_check_time_;
  if (is_check_due || (!had_many_appends_ && appends_since_sync_ < kUnmappedAppends))
    break_hard_links();
  if (!is_check_due) return;
  is_mapped_write_safe_ =
      mapping_access_ == Access::write && unsynced_.back().file->is_mapped_write_safe();
  sharing_check_time_ = now;
}

void Writer::break_hard_links() {
  const auto& [segment, file] = unsynced_.back();
  bool is_replaced = false;
  try {
    is_replaced = file->break_hard_links();
    if (!is_replaced) return;
    replacement_count_ = ++shared_.replacement_count;
    marked_segment_.reset();  // The append mark identifies the inode that was replaced.
    segment->get_mapping().replace_pages(file->map(mapping_access_));
    remap_indexed_segment();
  } catch (const Error& error) {
    if (!is_replaced && error.code() != Errc::sync_failed) throw;
    failure_ = make_sync_error(error);
    shared_.has_sync_failed = true;
    throw_if_failed();
  }
}

// Recovery has its own mapping of the last segment, whose file may since have been replaced.
void Writer::remap_indexed_segment() {
  const auto& [segment, file] = unsynced_.back();
  const std::shared_ptr<Segment> indexed = segments_.find(segment->get_base());
  if (indexed != segment) indexed->get_mapping().replace_pages(file->map(Access::read));
}

// The mark is only a lower bound, so it is skipped if the file is hard-linked or the disk is full.
void Writer::write_sync_mark(const OpenSegment& open, const Position& synced) {
  try {
    if (open.file->get_status().link_count <= 1) open.segment->write_sync_mark(*open.file, synced);
  } catch (const Error& error) {
    if (!is_disk_full(error)) throw;
  }
}

}  // namespace ttlstore::log
