// Appending records.
#include "log/writer.hpp"

#include <algorithm>
#include <cassert>
#include <utility>

#include "base/coding.hpp"
#include "base/prefetch.hpp"
#include "platform/entropy.hpp"

namespace ttlstore::log {
namespace {

constexpr std::uint64_t kTermBytes = kRecordOverhead + sizeof(Term::id);

// Bytes that `batch` must leave free in its segment, so that a CLEAR succeeds on a full disk.
std::uint64_t get_reserve_after(std::span<const Record> batch) {
  return batch.back().op == Op::clear ? 0 : kTermBytes + kRecordOverhead;
}

std::string_view get_header_bytes(const Frame& frame) {
  return {frame.header.data(), frame.header.size()};
}

// Recovery assumes that a kill never leaves a checksum without the rest of its record.
std::uint64_t write_checksum_last(char* to, std::uint64_t checksum) {
  std::atomic_signal_fence(std::memory_order_release);
  encode_fixed(to, checksum);
  return checksum;
}

// These two return the chained checksum after `record`.
std::uint64_t write_mapped(char* to, const Record& record, std::uint64_t chained_checksum) {
  if (record.has_blob_fields() || record.has_attribute_fields()) {
    std::string bytes;
    chained_checksum = encode_record(record, chained_checksum, bytes);
    bytes.resize(bytes.size() - kChecksumBytes);
    return write_checksum_last(copy_bytes(to, bytes), chained_checksum);
  }
  const Frame frame = make_frame(record, chained_checksum);
  to = copy_bytes(copy_bytes(copy_bytes(to, get_header_bytes(frame)), record.key), record.value);
  return write_checksum_last(to, frame.checksum);
}

std::uint64_t write_unmapped(File& file, std::uint64_t offset, const Record& record,
                             std::uint64_t chained_checksum) {
  std::string bytes;
  chained_checksum = encode_record(record, chained_checksum, bytes);
  file.write(offset, bytes);
  return chained_checksum;
}

}  // namespace

Writer::Writer(Directory& directory, std::uint64_t store_id, SegmentIndex& segments,
               LogEndState state, ipc::Coordinator& coordinator, Callbacks callbacks)
    : directory_(directory),
      store_id_(store_id),
      mapping_access_(directory.get_file_system() == FileSystem::in_place ? Access::write
                                                                          : Access::read),
      segments_(segments),
      coordinator_(coordinator),
      shared_(coordinator.control.log),
      callbacks_(std::move(callbacks)),
      synced_address_(std::min(shared_.synced_address.load(), state.end.address)),
      end_(state.end),
      history_(std::move(state.history)),
      metadata_(state.metadata),
      foreign_end_(end_.address),
      replacement_count_(shared_.replacement_count) {
  const ScopedLock lock(mutex_);
  open_new_segments();
  remap_indexed_segment();
  if (shared_.max_segment_size != 0) return;
  shared_.max_segment_size = kMaxSegmentBytes;
  // The next segment gets the size of the last one.
  const Segment& last = *unsynced_.back().segment;
  shared_.growth_base =
      last.get_end() - std::min<Address>(last.get_end(), 3 * last.get_mapping().size());
}

Address Writer::append(std::span<Record> batch, UnixMillis now) {
  const bool is_relocation = batch.back().op == kRelocation;
  assert(is_relocation ? batch.size() == 1 : is_change(batch.back().op));
  std::uint64_t bytes = 0;
  for (Record& record : batch) {
    bytes += get_encoded_size(record);
    record.value_checksum = compute_value_checksum(record);
    record.batch_continues = &record != &batch.back();
  }
  const ScopedLock lock(mutex_);
  reserve_space(bytes + (shared_.has_started_term ? 0 : kTermBytes) + get_reserve_after(batch),
                now);
  if (std::exchange(marked_segment_, end_.segment) != end_.segment) {
    unsynced_.back().segment->write_append_mark(*unsynced_.back().file);
  }
  const bool mapped = is_mapped_write_safe_ &&
                      (had_many_appends_ || appends_since_sync_ + batch.size() > kUnmappedAppends);
  if (shared_.has_started_term || is_relocation) {
    end_ = write_records(end_, batch, mapped);
  } else {
    std::string id;
    append_fixed(id, generate_random_id());
    Record term{
        .op = kTerm, .value = id, .value_checksum = compute_checksum(id), .batch_continues = true};
    history_.terms.reserve(ReplicationHistory::kMaxTerms);  // Nothing may fail after the append.
    end_ = write_records(write_records(end_, {&term, 1}, mapped), batch, mapped);
    history_.add_terms_from({&term, 1});
    shared_.has_started_term = true;
  }
  assert(end_.sequence + (is_relocation ? 1 : 0) == batch.back().sequence);
  if (mapped) finish_mapped_append();
  return finish_append(bytes);
}

// Uses pwrite, which is cheaper than page faults for a long run of already encoded bytes.
Address Writer::append_encoded(std::span<Record> batches) {
  const char* const first = batches.front().key.data() - kRecordHeaderBytes;
  const char* const last_checksum = batches.back().value.data() + batches.back().value.size();
  std::string_view bytes(first, last_checksum + kChecksumBytes);
  std::string local_bytes;
  if (std::ranges::any_of(batches, &Record::has_blob_fields)) {
    std::uint64_t chained_checksum = get_end().chained_checksum;
    for (const Record& record : batches)
      chained_checksum = encode_record(record, chained_checksum, local_bytes);
    assert(chained_checksum == get_stored_checksum(batches.back()));
    bytes = local_bytes;
  }

  const ScopedLock lock(mutex_);
  reserve_space(bytes.size() + get_reserve_after(batches), read_clock(nullptr));
  assert(batches.front().sequence == end_.sequence + 1);  // The caller ran decode_batch().
  history_.terms.reserve(ReplicationHistory::kMaxTerms);
  // Write the first header last, so that readers see none of the batches if a write fails.
  File& file = *unsynced_.back().file;
  has_partial_append_ = true;
  file.write(end_.address - end_.segment + kRecordHeaderBytes, bytes.substr(kRecordHeaderBytes));
  file.write(end_.address - end_.segment, bytes.substr(0, kRecordHeaderBytes));
  has_partial_append_ = false;

  for (Record& record : batches) {
    record.address = std::exchange(end_.address, end_.address + get_encoded_size(record));
  }
  end_.sequence = batches.back().sequence;
  end_.chained_checksum = get_stored_checksum(batches.back());
  history_.add_terms_from(batches);
  shared_.has_started_term = false;
  return finish_append(bytes.size());
}

// A batch never spans segments, and always leaves space for the end-of-segment record.
void Writer::reserve_space(std::uint64_t bytes, UnixMillis now) {
  throw_if_failed();
  if (has_partial_append_ ||
      end_.address + bytes + kRecordOverhead > unsynced_.back().segment->get_end()) {
    start_next_segment(bytes);
    has_partial_append_ = false;
  }
  check_sharing(now);
}

// The clock is read after the append, which a preemption could delay until a later tick.
void Writer::finish_mapped_append() {
  used_mapping_ = true;
  if (const auto tick = read_touch_clock(); std::exchange(touch_time_, tick) == tick) return;
  unsynced_.back().file->touch();
  sharing_check_time_.reset();  // In case the wall clock is stopped.
  if (get_finished_end() > writeback_end_) callbacks_.request_writeback();
}

Address Writer::finish_append(std::uint64_t bytes) {
  if (appends_since_sync_++ == 0) callbacks_.request_sync();
  if (!shared_.is_sync_watched && !shared_.is_sync_watched.exchange(true))
    callbacks_.request_backup_sync();
  const Address end = end_.address;
  // Leave a segment that was sized for one large batch, so that it can be deleted.
  if (bytes > shared_.max_segment_size) {
    try {
      start_next_segment(0);
    } catch (const std::exception&) {
      // The batch is already logged. The next append retries and reports the error.
    }
  }
  return end;
}

Position Writer::write_records(Position next, std::span<Record> records, bool mapped) {
  const auto& [segment, file] = unsynced_.back();
  shared_.append_start = next.address;
  for (Record& record : records) {
    assert(!mapped || next.address + get_encoded_size(record) <= segment->get_end());
    record.sequence = next.sequence + 1;
    record.address = next.address;
    if (writes_blob(record)) shared_.last_blob_address = next.address;
    try {
      next.chained_checksum =
          mapped ? write_mapped(segment->get_pointer(next.address), record, next.chained_checksum)
                 : write_unmapped(*file, next.address - segment->get_base(), record,
                                  next.chained_checksum);
    } catch (...) {
      Segment::clear_append_mark(*file);  // A partial batch is not corruption.
      throw;
    }
    // Unlocking waits for pending stores, so prefetch the cache lines of later appends.
    if (mapped) prefetch(segment->get_pointer(next.address) + 1_KiB, 4 * kCacheLineBytes);
    if (is_change(record.op)) ++next.sequence;
    next.address += get_encoded_size(record);
  }
  return next;
}

void Writer::set_repair_id(std::uint64_t id) {
  const ScopedLock lock(mutex_);
  history_.repair_id = id;
}

void Writer::throw_if_failed() const {
  if (failure_) throw Error(*failure_);
  if (shared_.has_sync_failed) {
    throw Error(Errc::sync_failed,
                "a sync has failed in another process; no write is accepted until "
                "all of them have closed the store");
  }
}

bool Writer::has_failed() const {
  const ScopedLock lock(mutex_);
  return failure_ || shared_.has_sync_failed;
}

Position Writer::get_end() const {
  const ScopedLock lock(mutex_);
  return end_;
}

LogEndState Writer::get_end_state() const {
  const ScopedLock lock(mutex_);
  return {end_, history_, metadata_};
}

LogMetadata Writer::get_metadata() const {
  const ScopedLock lock(mutex_);
  return metadata_;
}

void Writer::close() {
  const ScopedLock sync_lock(sync_mutex_);
  const ScopedLock lock(mutex_);
  if (!failure_) failure_.emplace(Errc::closed, "the store is closed");
  unsynced_.clear();
  // Another participant may have given its name to a segment that is in use.
  if (const auto held = coordinator_.write_lock.try_lock()) delete_preallocated_segment();
  const ScopedLock allocation_lock(allocation_mutex_);
  preallocated_ = {};
}

}  // namespace ttlstore::log
