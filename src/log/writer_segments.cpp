// Segment creation and rollover.
#include <algorithm>
#include <bit>
#include <cassert>
#include <utility>

#include "base/coding.hpp"
#include "log/writer.hpp"

namespace ttlstore::log {

Position Writer::create_log(Directory& directory, std::uint64_t store_id, const LogEndState& state,
                            std::string_view records) {
  const auto file = directory.create(Segment::make_name(state.end.segment));
  file->allocate(kMinSegmentBytes + round_up(records.size(), 4_KiB));
  const Position start = Segment(directory, state.end.segment, *file, Access::read)
                             .write_header(*file, store_id, state.end, state.metadata);
  if (!records.empty()) file->write(Segment::kHeaderBytes, records);
  file->sync();
  return start;
}

// Hard links are broken later, under the write lock.
std::optional<Writer::OpenSegment> Writer::try_open_segment(Address base) {
  const std::shared_ptr<File> file = directory_.open_in_place(Segment::make_name(base));
  if (!file) return std::nullopt;
  return OpenSegment{std::make_shared<Segment>(directory_, base, *file, mapping_access_), file};
}

Writer::OpenSegment Writer::open_segment(Address base) {
  if (std::optional<OpenSegment> opened = try_open_segment(base)) return std::move(*opened);
  throw make_missing_segment_error(directory_, base);
}

Writer::OpenSegment Writer::create_segment(Address base, std::uint64_t size) {
  const std::shared_ptr<File> file = directory_.create(Segment::make_name(base));
  try {
    file->allocate(size);
    return {std::make_shared<Segment>(directory_, base, *file, mapping_access_), file};
  } catch (...) {
    directory_.remove(Segment::make_name(base));  // A failed allocation can leave blocks allocated.
    throw;
  }
}

// Segments grow with the log, so that a small store stays small.
std::uint64_t Writer::get_next_segment_size() const {
  return std::clamp(std::bit_floor((next_base_ - shared_.growth_base) / 2), kMinSegmentBytes,
                    shared_.max_segment_size.load());
}

// Another process may have replaced the segment, and a copy of the store may have linked it.
bool Writer::is_only_link(const File& file, Address base) const {
  const std::optional<FileStatus> named = directory_.find_status(Segment::make_name(base));
  return named && named->link_count == 1 && named->identity == file.get_status().identity;
}

// Does not sync. A power loss may persist the end-of-segment record without the new segment, or the
// reverse. Recovery treats both as the end of the log.
void Writer::start_next_segment(std::uint64_t batch_bytes) {
  const ScopedLock lock(allocation_mutex_);
  const std::uint64_t size = round_up(Segment::kHeaderBytes + batch_bytes + kRecordOverhead, 4_KiB);
  if (!preallocated_.segment || preallocated_.segment->get_mapping().size() < size ||
      !is_only_link(*preallocated_.file, next_base_)) {
    preallocated_ = {};
    const std::uint64_t preferred_size = std::max(size, get_next_segment_size());
    try {
      preallocated_ = create_segment(next_base_, preferred_size);
    } catch (const Error& error) {
      const std::uint64_t min_size = std::max(size, kMinSegmentBytes);
      if (!is_disk_full(error) || min_size == preferred_size) throw;
      preallocated_ = create_segment(next_base_, min_size);
    }
  }
  metadata_.corruption_detected = metadata_.corruption_detected || shared_.is_corruption_detected;
  const Position start =
      preallocated_.segment->write_header(*preallocated_.file, store_id_, end_, metadata_);
  // Nothing may fail after write_end_of_segment().
  unsynced_.reserve(unsynced_.size() + 1);
  segments_.reserve_one();
  write_end_of_segment();
  unsynced_.back().segment->write_append_mark(*unsynced_.back().file, end_.address);

  assert(start.segment == unsynced_.back().segment->get_end() && start.sequence == end_.sequence);
  end_ = start;
  next_base_ = preallocated_.segment->get_end();
  if (size > shared_.max_segment_size)
    shared_.growth_base += size;  // Exclude an oversized batch from growth.
  unsynced_.push_back(std::exchange(preallocated_, {}));
  segments_.add(unsynced_.back().segment);

  const auto now = std::chrono::steady_clock::now();
  const auto fill_time = now - std::exchange(segment_start_time_, now);
  is_append_rate_high_ = std::exchange(used_mapping_, false) &&
                         fill_time < std::chrono::milliseconds(500) &&
                         get_next_segment_size() >= 256_KiB;
  if (is_append_rate_high_) callbacks_.request_preallocation();
}

void Writer::write_end_of_segment() {
  break_hard_links();
  sharing_check_time_.reset();  // The next append goes to another file.
  Record record{.op = kEndOfSegment, .value_checksum = compute_checksum({})};
  write_records(end_, {&record, 1}, false);
}

bool Writer::start_small_segment() {
  const ScopedLock lock(mutex_);
  throw_if_failed();
  {
    const ScopedLock allocation_lock(allocation_mutex_);
    shared_.growth_base = next_base_;
  }
  delete_preallocated_segment();
  if (end_.address == end_.segment + Segment::kHeaderBytes &&
      unsynced_.back().segment->get_mapping().size() == kMinSegmentBytes) {
    return false;
  }
  start_next_segment(0);
  return true;
}

bool Writer::try_start_small_segment() {
  // Each unsynced segment holds a file descriptor, and a caller can start thousands each second.
  constexpr std::size_t kMaxUnsyncedSegments = 32;
  ScopedLock lock(mutex_);
  const std::size_t unsynced_count = unsynced_.size();
  lock.unlock();
  try {
    if (unsynced_count >= kMaxUnsyncedSegments) {
      flush();
    } else if (unsynced_count >= kMaxUnsyncedSegments / 2) {
      start_async_sync();
    }
    start_small_segment();
    return true;
  } catch (const Error&) {
    return false;
  }
}

void Writer::preallocate_segment() {
  const ipc::ProcessLock::Guard held = coordinator_.write_lock.try_lock();
  const ScopedLock lock(allocation_mutex_);
  if (!held || preallocated_.segment) return;
  preallocated_ = create_segment(next_base_, get_next_segment_size());
  // Each sync writes the log's last folio again, and a store with a small max_disk syncs often.
  const MemoryMapping& mapping = preallocated_.segment->get_mapping();
  if (mapping.size() >= MemoryMapping::kHugePageBytes &&
      shared_.max_segment_size == kMaxSegmentBytes)
    mapping.advise_huge_pages();
}

void Writer::prefault_next_page() {
  ScopedLock lock(mutex_);
  if (!is_append_rate_high_ || !is_mapped_write_safe_ || failure_) return;
  std::shared_ptr<Segment> segment = unsynced_.back().segment;
  const Address start =
      std::min(get_finished_end() + MemoryMapping::kHugePageBytes, segment->get_end());
  lock.unlock();
  if (start == segment->get_end()) {
    const ScopedLock allocation_lock(allocation_mutex_);
    segment = preallocated_.segment;
    if (!segment || segment->get_base() != start) return;
  }
  if (start < std::max(prefault_end_.load(), segment->get_base())) return;
  const std::string_view page = segment->get_mapping().view().substr(start - segment->get_base(),
                                                                     MemoryMapping::kHugePageBytes);
  prefault_end_ = start + page.size();
  prefault_for_writing(page);
}

void Writer::delete_preallocated_segment() {
  const ScopedLock lock(allocation_mutex_);
  if (std::exchange(preallocated_, {}).segment) directory_.remove(Segment::make_name(next_base_));
}

Address Writer::get_allocated_end() {
  const ScopedLock lock(allocation_mutex_);
  return preallocated_.segment ? preallocated_.segment->get_end() : next_base_;
}

void Writer::restart(const std::function<void(LogEndState&)>& next,
                     const std::function<void(const LogEndState&)>& publish) {
  // The old log needs no sync: after a power loss, recovery uses a prefix of it or the new log.
  const ScopedLock sync_lock(sync_mutex_);
  LogEndState new_state = get_end_state();
  next(new_state);
  // Leave a gap, because a reader would enter a segment at the next base address.
  new_state.end.segment = get_allocated_end() + kMinSegmentBytes;
  std::vector<OpenSegment> opened;
  try {
    new_state.end = create_log(directory_, store_id_, new_state);
    opened.push_back(open_segment(new_state.end.segment));
    segments_.reserve_one();
    {
      // Makes readers reload the manifest. If `publish` fails, the next append overwrites it.
      const ScopedLock lock(mutex_);
      throw_if_failed();
      write_end_of_segment();
    }
    publish(new_state);
  } catch (...) {
    const ScopedLock lock(mutex_);
    if (!failure_) directory_.remove(Segment::make_name(new_state.end.segment));
    throw;
  }
  const ScopedLock lock(mutex_);
  const ScopedLock allocation_lock(allocation_mutex_);
  preallocated_ = {};
  unsynced_.swap(opened);
  segments_.add(unsynced_.back().segment);
  shared_.growth_base = next_base_ = unsynced_.back().segment->get_end();
  shared_.synced_address = synced_address_ = new_state.end.address;
  blob_mark_ = new_state.end.address;  // Recovery never reads the old log.
  appends_since_sync_ = 0;             // So that the next append requests a sync.
  end_ = new_state.end;
  history_ = std::move(new_state.history);
  metadata_ = new_state.metadata;
  shared_.has_started_term = false;
}

}  // namespace ttlstore::log
