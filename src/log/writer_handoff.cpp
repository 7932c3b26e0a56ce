// Continuing the log after other processes have appended to it.
#include <algorithm>

#include "log/truncation.hpp"
#include "log/writer.hpp"

namespace ttlstore::log {

void Writer::adopt_end(const Position& end, const ReplicationHistory* history) {
  const ScopedLock lock(mutex_);
  if (history != nullptr) history_ = *history;
  if (end.address <= end_.address) return;
  end_ = end;
  foreign_end_.store(end.address, std::memory_order_release);
}

void Writer::adopt_terms(std::span<const Record> records) {
  if (!std::ranges::contains(records, kTerm, &Record::op)) return;
  const ScopedLock lock(mutex_);
  history_.add_terms_from(records);
}

void Writer::reopen_segments() {
  const ScopedLock lock(mutex_);
  if (failure_) return;
  open_new_segments();
  if (unsynced_.size() == 1 || !sync_mutex_.try_lock()) return;
  const ScopedLock sync_lock(sync_mutex_, std::adopt_lock);
  while (unsynced_.size() > 1 && unsynced_.front().segment->get_end() <= shared_.synced_address)
    unsynced_.erase(unsynced_.begin());
}

// Without the write lock, the segment of `end_` may already be synced and deleted.
void Writer::open_new_segments() {
  if (const std::uint64_t count = shared_.replacement_count; count != replacement_count_) {
    for (OpenSegment& open : unsynced_)
      open = try_open_segment(open.segment->get_base()).value_or(open);
    if (unsynced_.back().segment->get_base() == end_.segment) remap_indexed_segment();
    marked_segment_.reset();
    replacement_count_ = count;
  }
  if (!unsynced_.empty() && unsynced_.back().segment->get_base() == end_.segment) return;
  for (const std::shared_ptr<Segment>& segment : segments_.get_segments()) {
    const Address base = segment->get_base();
    const auto is_synced = [&] { return segment->get_end() <= shared_.synced_address; };
    if (base > end_.segment || (base < end_.segment && is_synced()) ||
        (!unsynced_.empty() && base <= unsynced_.back().segment->get_base())) {
      continue;
    }
    std::optional<OpenSegment> opened = try_open_segment(base);
    if (!opened && is_synced()) continue;
    if (!opened) throw make_missing_segment_error(directory_, base);
    unsynced_.push_back(std::move(*opened));
    const ScopedLock allocation_lock(allocation_mutex_);
    preallocated_ = {};
    next_base_ = segment->get_end();
    sharing_check_time_.reset();
  }
}

void Writer::erase_partial_append() {
  const ScopedLock lock(mutex_);
  if (failure_) throw Error(*failure_);
  // The dead participant may have replaced the segment before it changed replacement_count.
  ++shared_.replacement_count;
  open_new_segments();
  break_hard_links();
  zero_tail(*unsynced_.back().file, *unsynced_.back().segment, end_.address);
  shared_.append_start = end_.address - 1;
}

// This participant's own blobs are synced through their open files. An error in finding or opening
// the others' files does not fail the log, because no sync has failed.
void Writer::sync_foreign_blobs(std::size_t count, Address end) {
  const Address synced = shared_.synced_address;
  if (foreign_end_ <= synced || shared_.last_blob_address < synced) return;
  bool has_blobs = false;
  for (std::size_t index = 0; index < count; ++index) {
    const std::shared_ptr<Segment> segment = get_unsynced_segment(index).segment;
    const Address start = std::max(synced, segment->get_base() + Segment::kHeaderBytes);
    const BlobReferences references =
        find_blobs(*segment, start, std::min(end, segment->get_end()));
    for (const auto& entry : references) {
      has_blobs = true;
      const auto file = directory_.open(blob::make_file_name(entry.first), Access::read);
      try {
        if (file) file->sync();  // Otherwise it was collected, or a read reports it.
      } catch (...) {
        rethrow_as_sync_failure();
      }
    }
  }
  try {
    if (has_blobs) directory_.sync();
  } catch (...) {
    rethrow_as_sync_failure();
  }
}

}  // namespace ttlstore::log
