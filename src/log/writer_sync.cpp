// Syncing the log and its metadata.
#include <algorithm>
#include <cassert>
#include <functional>
#include <utility>

#include "log/writer.hpp"

namespace ttlstore::log {

void Writer::sync(Address address, bool with_metadata) {
  const std::uint64_t version = with_metadata ? metadata_version_.load() : 0;
  const auto is_done = [&] {
    return synced_address_ >= address && synced_metadata_version_ >= version;
  };
  if (!is_done()) group_commit_.run(std::cref(is_done), [this] { sync_now(false); });
}

void Writer::force_sync() {
  group_commit_.run([] { return false; }, [this] { sync_now(true); });
}

void Writer::persist_blob_mark(Address address) {
  if (blob_mark_ >= address) return;
  ScopedLock lock(mutex_);
  throw_if_failed();
  const Address synced = synced_address_;
  assert(synced >= address);
  break_hard_links();
  unsynced_.back().segment->write_blob_mark(*unsynced_.back().file, synced);
  lock.unlock();
  force_sync();
  blob_mark_ = std::max(blob_mark_.load(), synced);
}

// Allocates only for other participants' records, since a waiting write has already taken effect.
void Writer::sync_now(bool is_forced) try {
  coordinator_.participant->prepare_control_writes();
  const ScopedLock sync_lock(sync_mutex_);
  ScopedLock lock(mutex_);
  throw_if_failed();
  open_new_segments();
  const std::size_t segment_count = unsynced_.size();
  const std::uint64_t replacement_count = replacement_count_;
  const Position end = end_;
  assert(end.address >= synced_address_);
  try {
    write_metadata({callbacks_.get_clock_state(), metadata_.corruption_detected, metadata_.source});
  } catch (const std::exception&) {
    // Sync the records anyway. The next sync writes the clock state.
  }
  const std::uint64_t version = metadata_version_;
  had_many_appends_ = std::exchange(appends_since_sync_, 0) >= kHighRateAppends;
  lock.unlock();

  if (is_forced || end.address > shared_.synced_address || version > synced_metadata_version_)
    sync_segments(segment_count, end, replacement_count);
  lock.lock();
  throw_if_failed();
  synced_address_ = end.address;
  // The shared address is only a lower bound, and the disk may have filled during the sync.
  Address shared = shared_.synced_address;
  while (shared < end.address && coordinator_.participant->try_prepare_control_writes() &&
         !shared_.synced_address.compare_exchange_weak(shared, end.address))
    continue;
  synced_metadata_version_ = version;
  lock.unlock();
  // One at a time, so that each is closed and unmapped outside the lock.
  for (std::size_t index = 1; index < segment_count; ++index) {
    const OpenSegment finished = get_unsynced_segment(0);
    const ScopedLock erase_lock(mutex_);
    unsynced_.erase(unsynced_.begin());
  }
} catch (...) {
  // Only the first append since a sync began requests one. The sync thread limits the retry rate.
  if (!has_failed()) callbacks_.request_sync();
  throw;
}

// A retry could succeed without the lost pages ever reaching the disk.
void Writer::rethrow_as_sync_failure() {
  try {
    throw;
  } catch (const Error& error) {
    fail(error);
  } catch (const std::bad_alloc&) {
    fail(make_out_of_memory_error());  // Thrown while constructing an Error.
  }
  const ScopedLock lock(mutex_);
  throw Error(*failure_);
}

Writer::OpenSegment Writer::get_unsynced_segment(std::size_t index) const {
  const ScopedLock lock(mutex_);
  return unsynced_[index];
}

// Syncs the first `count` unsynced segments, and marks them as synced up to `end`.
void Writer::sync_segments(std::size_t count, const Position& end,
                           std::uint64_t replacement_count) {
  sync_foreign_blobs(count, end.address);
  try {
    callbacks_.sync_blobs();
    for (std::size_t index = 0; index < count; ++index) {
      const auto [segment, file] = get_unsynced_segment(index);
      // The prefaulted pages after the log's end are dirty, but have only zeros.
      if (index + 1 == count && segment->get_base() == end.segment && prefault_end_ > end.address) {
        file->sync_mapped_prefix(
            segment->get_mapping().view().substr(0, end.address - end.segment));
      } else {
        file->sync();
      }
    }
    if (count > 1) directory_.sync();

    verify_not_deleted(get_unsynced_segment(count - 1), replacement_count);
    for (std::size_t index = 0; index < count && end.address >= shared_.synced_address; ++index) {
      try {
        write_sync_mark(get_unsynced_segment(index), end);
      } catch (const std::bad_alloc&) {
        return;  // The sync mark is only a lower bound.
      }
    }
  } catch (...) {
    rethrow_as_sync_failure();
  }
}

void Writer::sync_all() {
  flush();
  const ScopedLock lock(mutex_);
  throw_if_failed();
  try {
    verify_not_deleted(unsynced_.back(), replacement_count_);
  } catch (const Error& error) {
    failure_ = error;
    throw;
  }
}

// Syncing a deleted file succeeds. Another participant may have deleted a synced segment, or
// replaced `open` with a synced copy since LogState::replacement_count was `replacement_count`.
void Writer::verify_not_deleted(const OpenSegment& open, std::uint64_t replacement_count) const {
  directory_.verify_location();
  if (open.file->get_status().link_count > 0 || open.segment->get_end() <= shared_.synced_address)
    return;
  // The owner of the write lock counts a replacement only after it has finished.
  const bool may_be_replaced =
      !coordinator_.write_lock.is_current() || replacement_count != shared_.replacement_count;
  if (!may_be_replaced || !directory_.find_status(Segment::make_name(open.segment->get_base())))
    open.file->verify_linked();
}

void Writer::fail(const Error& cause) {
  const ScopedLock lock(mutex_);
  // The kernel may discard the pages that it failed to write, as in a power loss.
  for (const OpenSegment& open : unsynced_) Segment::clear_append_mark(*open.file);
  if (!failure_) failure_ = make_sync_error(cause);
  shared_.has_sync_failed = true;
}

// No append will modify a page-cache folio before this address.
Address Writer::get_finished_end() const {
  return end_.address - (end_.address - end_.segment) % MemoryMapping::kHugePageBytes;
}

void Writer::start_writeback() {
  ScopedLock lock(mutex_);
  const Address end = get_finished_end();
  const Address start = std::exchange(writeback_end_, end);
  if (start == end) return;
  const std::vector<OpenSegment> segments = unsynced_;
  lock.unlock();
  for (const auto& [segment, file] : segments) {
    const Address range_end = std::min(end, segment->get_end());
    if (range_end <= std::max(start, segment->get_base())) continue;
    const std::uint64_t end_offset = range_end - segment->get_base();
    // Otherwise writeback sends a TLB shootdown for each page that it write-protects.
    release_pages(segment->get_mapping().view().substr(0, end_offset));
    file->start_writeback(end_offset);
  }
}

void Writer::sync_finished_segments() {
  coordinator_.participant->prepare_control_writes();
  const ScopedLock sync_lock(sync_mutex_);
  ScopedLock lock(mutex_);
  throw_if_failed();
  const std::size_t finished_count = unsynced_.size() - 1;
  lock.unlock();
  // The kernel reports a write error only once.
  try {
    for (std::size_t index = 0; index < finished_count; ++index) {
      const auto [segment, file] = get_unsynced_segment(index);
      if (segment->get_end() <= file_sync_end_) continue;
      file->sync();
      file_sync_end_ = segment->get_end();
    }
  } catch (...) {
    rethrow_as_sync_failure();
  }
}

void Writer::update_metadata(const std::function<void(LogMetadata&)>& update) {
  const ScopedLock lock(mutex_);
  throw_if_failed();
  LogMetadata metadata = metadata_;
  if (update) update(metadata);
  // A clock change within the same second does not justify a sync.
  const ClockState time = callbacks_.get_clock_state();
  const bool same_second = time.trusted_time / 1000 == metadata.clock.trusted_time / 1000;
  if (!same_second || time.jump_detected_at != metadata.clock.jump_detected_at)
    metadata.clock = time;
  write_metadata(metadata);
  if (metadata_version_ > synced_metadata_version_) callbacks_.request_sync();
}

// While another participant is the writer, this leaves the update to that one's next sync.
void Writer::write_metadata(LogMetadata metadata) {
  if (metadata.corruption_detected) shared_.is_corruption_detected = true;
  metadata.corruption_detected = shared_.is_corruption_detected;
  if (metadata == metadata_) return;
  const ipc::ProcessLock::Guard held = coordinator_.write_lock.try_lock();
  if (!held) return;
  break_hard_links();
  unsynced_.back().segment->write_metadata(*unsynced_.back().file, metadata);
  metadata_ = metadata;
  ++metadata_version_;
}

}  // namespace ttlstore::log
