#include "replication/log_tailer.hpp"

#include <cassert>
#include <ranges>

#include "base/coding.hpp"
#include "log/writer.hpp"
#include "recovery/open_store.hpp"

namespace ttlstore::replication {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

Error make_trimmed_error(std::uint64_t requested, std::uint64_t oldest) {
  return {Errc::log_trimmed, "the log no longer contains sequence " + std::to_string(requested) +
                                 "; its oldest sequence is " + std::to_string(oldest)};
}

Error make_replacement_error(const std::string& directory_name) {
  return {Errc::diverged, directory_name + " has been replaced by another store or an older copy"};
}

LogTailer open_tailer(Directory& directory, std::uint64_t from) {
  // Retained segments are deleted without a new manifest, so retry until one start fails twice.
  for (std::optional<log::Address> failed_address;;) {
    const store::Manifest manifest = store::load_manifest(directory);
    const log::Position start = store::find_log_start(directory, manifest, from);
    try {
      return {directory, manifest, log::Reader(directory, manifest.directory_id, start)};
    } catch (const Error&) {
      if (std::exchange(failed_address, start.address) == start.address) throw;
    }
  }
}

// The log can reach further back than the blob files. Returns the sequence number after the last
// SET whose blob is gone, or 0.
std::uint64_t find_first_readable_sequence(Directory& directory, log::Reader reader) {
  std::map<std::uint64_t, bool> is_present;
  std::uint64_t first = 0;
  reader.pin_segments();
  const log::Address end = reader.get_pinned_end();
  try {
    for (auto batch = reader.read_batch(); !batch.empty() && reader.get_position().address <= end;
         batch = reader.read_batch()) {
      for (const log::Record& record : batch) {
        if (!is_blob_set(record)) continue;
        const auto [file, is_new] = is_present.try_emplace((*record.blob).file_number);
        if (is_new)
          file->second = directory.find_status(blob::make_file_name(file->first)).has_value();
        if (!file->second) first = batch.back().sequence + 1;
      }
    }
  } catch (const Error&) {
    // The tailer reports the error when it reaches this position.
  }
  return first;
}

bool has_large_blob(const log::Record& record) {
  return is_blob_set(record) && record.get_new_value_size() > snapshot::kMaxBufferedValueBytes;
}

std::uint64_t get_transfer_size(std::span<const log::Record> batch) {
  std::uint64_t size = 0;
  for (const log::Record& record : batch) {
    size += log::kRecordOverhead + record.key.size() + record.attributes.get_stored_size() +
            (record.op == Op::set ? record.get_new_value_size() : record.value.size());
  }
  return size;
}

std::optional<LogTailer> open_at_hint(Directory& directory, const log::Position& hint) {
  const store::Manifest manifest = store::load_manifest(directory);
  try {
    log::Reader reader(directory, manifest.directory_id, hint);
    const char* stored_checksum = reader.get_segment()->get_pointer(hint.address) - kChecksumBytes;
    if (decode_fixed<std::uint64_t>(stored_checksum) == hint.chained_checksum)
      return LogTailer(directory, manifest, reader);
  } catch (const CorruptionError&) {
    // The hint's segment was deleted. The caller falls back to a search.
  }
  return std::nullopt;
}

}  // namespace

LogTailer LogTailer::open_at(Directory& directory, std::optional<std::uint64_t> from) {
  LogTailer tailer = open_tailer(directory, from.value_or(0));
  if (!from) {
    if (const std::uint64_t first = find_first_readable_sequence(directory, tailer.reader_)) {
      while (!tailer.peek_batch().empty() && tailer.batch_.back().sequence < first)
        tailer.pop_batch();
    }
  }
  const std::uint64_t oldest = tailer.position_.sequence + 1;
  if (from && std::max<std::uint64_t>(*from, 1) < oldest) throw make_trimmed_error(*from, oldest);
  while (from && !tailer.peek_batch().empty() && tailer.batch_.back().sequence < *from)
    tailer.pop_batch();
  return tailer;
}

LogTailer LogTailer::open_after(Directory& directory, const Position& position,
                                const log::Position& hint) {
  const bool has_hint = hint.address != 0 && hint.sequence <= position.sequence;
  std::optional<LogTailer> hinted = has_hint ? open_at_hint(directory, hint) : std::nullopt;
  LogTailer tailer = hinted ? std::move(*hinted) : open_tailer(directory, position.sequence + 1);
  const std::string name = directory.get_path().string();
  if (tailer.get_position().store_id != position.store_id) {
    throw Error(Errc::diverged, name + " is another store: the position's store_id does not match");
  }
  if (tailer.position_.sequence > position.sequence) {
    throw make_trimmed_error(position.sequence + 1, tailer.position_.sequence + 1);
  }
  while (tailer.position_.sequence < position.sequence && !tailer.peek_batch().empty())
    tailer.pop_batch();
  if (tailer.get_position() != position) {
    throw Error(
        Errc::diverged,
        name + " does not contain the position at sequence " + std::to_string(position.sequence) +
            "; it may have lost changes in a power loss, or been restored from an older copy");
  }
  return tailer;
}

LogTailer::LogTailer(Directory& directory, store::Manifest manifest, log::Reader reader)
    : directory_(directory),
      manifest_(std::move(manifest)),
      reader_(std::move(reader)),
      position_(reader_.get_position()) {
  lease_.renew(directory_, reader_);
}

std::span<const log::Record> LogTailer::read_batch() {
  using enum log::MappingLease::Result;
  const log::MappingLease::Result result = lease_.renew(directory_, reader_);
  if (result == diverged || result == moved_to_copy) {
    const std::string name = directory_.get_path().string();
    lease_.expire();  // So that the next call fails too.
    if (result == diverged) throw make_replacement_error(name);
    throw Error(Errc::log_trimmed, "the log of " + name + " no longer contains the changes after " +
                                       std::to_string(position_.sequence));
  }
  std::span<const log::Record> batch = reader_.read_batch();
  while (!batch.empty() && batch.back().op == log::kRelocation) batch = reader_.read_batch();
  return batch;
}

std::span<const log::Record> LogTailer::peek_batch() {
  if (!batch_.empty()) return batch_;
  batch_ = read_batch();
  if (!batch_.empty()) return batch_;
  position_ = reader_.get_position();
  // An idle tailer must not keep deleted files on the disk.
  blob_files_.clear();
  pin_reader_.reset();
  value_file_.reset();
  value_copy_.reset();
  if (reader_.is_next_segment_missing() || steady_clock::now() - source_checked_at_ > 100ms)
    check_source();
  return batch_;
}

void LogTailer::pop_batch() {
  assert(!batch_.empty());
  batch_ = {};
  has_pinned_batch_ = false;
  piece_record_index_ = piece_offset_ = 0;
  position_ = reader_.get_position();
}

bool LogTailer::pin_blob_file(const blob::Reference& reference) {
  blob::FilePin& file = blob_files_[reference.file_number];
  if (!file) file = blob::map_file(directory_, reference.file_number);
  if (!file) blob_files_.erase(reference.file_number);
  return blob_files_.contains(reference.file_number);
}

// All at once, so that a batch is read completely or not at all.
void LogTailer::pin_batch_blobs() {
  constexpr std::size_t kMaxRecentFiles = 8;
  if (has_pinned_batch_) return;
  if (pin_reader_ && pin_reader_->get_position().address <= position_.address) pin_reader_.reset();
  if (!pin_reader_ && blob_files_.size() >= kMaxRecentFiles) blob_files_.clear();
  for (const log::Record& record : batch_) {
    if (!is_blob_set(record) || pin_blob_file(*record.blob)) continue;
    throw Error(Errc::log_trimmed, "the log of " + directory_.get_path().string() +
                                       " no longer contains the value of sequence " +
                                       std::to_string(record.sequence));
  }
  has_pinned_batch_ = true;
}

blob::Reader LogTailer::open_blob(const log::Record& record) {
  pin_batch_blobs();
  return {blob_files_.at((*record.blob).file_number), *record.blob};
}

std::string_view LogTailer::read_value(const log::Record& record) {
  pin_batch_blobs();
  value_copy_.reset();
  if (!is_blob_set(record)) return record.value;
  const blob::Reader reader = open_blob(record);
  if (has_large_blob(record) && reader.is_compressed()) {
    snapshot::ValueStream value(reader.size(), [&](std::uint64_t offset, std::size_t size) {
      return snapshot::read_blob_piece(reader, offset, size, value_buffer_);
    });
    return value_copy_.emplace(value).view();
  }
  value_file_ = blob_files_.at((*record.blob).file_number);
  return reader.get_view(value_buffer_);
}

// At the end of the log, verifies that the store was not deleted, replaced or given a new log.
void LogTailer::check_source() {
  source_checked_at_ = steady_clock::now();
  directory_.verify_location();
  const std::string name = directory_.get_path().string();
  if (!directory_.open(store::kManifestName, Access::read)) {
    throw Error(Errc::directory_gone, name + " is being deleted, or has lost its manifest");
  }
  const store::Manifest newest = store::load_manifest(directory_);
  if (newest.directory_id != manifest_.directory_id || newest.generation < manifest_.generation) {
    throw make_replacement_error(name);
  }
  batch_ = read_batch();
  if (batch_.empty() && newest.get_replay_start().address > reader_.get_position().address) {
    was_log_reset_ = true;
    throw Error(Errc::log_trimmed, "the log of " + name + " ends at sequence " +
                                       std::to_string(position_.sequence) +
                                       ": a load, a full resync or a repair has reset it");
  }
  if (batch_.empty()) reader_.verify_reached(newest.get_min_log_end());
  manifest_.generation = newest.generation;
  manifest_.role_state = newest.role_state;
}

std::uint64_t LogTailer::get_synced_sequence() const {
  const log::LogMetadata metadata =
      reader_.get_segment()->read_metadata().value_or(manifest_.log_metadata);
  return metadata.get_durable_sequence(
      std::max(reader_.get_synced_position().sequence, manifest_.get_min_log_end().sequence));
}

// Returns the next record of the current batch whose value has unsent pieces, or null.
const log::Record* LogTailer::find_unsent_value() {
  while (piece_record_index_ < batch_.size() && !has_large_blob(batch_[piece_record_index_]))
    ++piece_record_index_;
  return piece_record_index_ < batch_.size() ? &batch_[piece_record_index_] : nullptr;
}

void LogTailer::add_piece(Chunk& chunk, const log::Record& record, std::size_t max_bytes) {
  const blob::Reader reader = open_blob(record);
  const std::string_view key = piece_offset_ == 0 ? record.key : std::string_view();
  ValuePiece& piece =
      chunk.piece.emplace(record.sequence, get_value_id(*record.blob), piece_offset_, key.size());
  const std::size_t overhead = get_chunk_header_size(chunk) - get_chunk_header_size() + key.size();
  // Whole blob chunks, so that none is decompressed twice.
  const std::size_t max_size = std::clamp(
      (max_bytes - std::min(max_bytes, overhead)) / blob::kChunkBytes * blob::kChunkBytes,
      blob::kChunkBytes, snapshot::kValuePieceBytes);
  const std::size_t size = std::min(max_size, reader.size() - piece_offset_);
  chunk.bytes = chunk_bytes_.assign(key).append(
      snapshot::read_blob_piece(reader, piece_offset_, size, value_buffer_));
  piece.checksum = compute_checksum(chunk.bytes);
  piece_offset_ += size;
  if (piece_offset_ < reader.size()) return;
  piece_offset_ = 0;
  ++piece_record_index_;
}

// A chunk is a range of the log until a record has blob fields or a relocation leaves a gap. From
// then on it is built in `chunk_bytes_`, with each value in its record unless it was sent in
// pieces.
void LogTailer::add_batch(Chunk& chunk, LargeValues large_values) {
  const char* const start = chunk_segment_->get_pointer(batch_.front().address);
  const bool is_adjacent = chunk.bytes.empty() || chunk.bytes.data() + chunk.bytes.size() == start;
  if (chunk_bytes_.empty() && is_adjacent &&
      std::ranges::none_of(batch_, &log::Record::has_blob_fields)) {
    chunk.records.append_range(batch_);
    chunk.bytes = {start - chunk.bytes.size(),
                   chunk_segment_->get_pointer(reader_.get_position().address)};
    return;
  }
  if (chunk_bytes_.empty()) chunk_bytes_ = chunk.bytes;
  std::uint64_t chained_checksum = position_.chained_checksum;
  for (log::Record record : batch_) {
    blob::Reference reference;
    if (has_large_blob(record) && large_values == LargeValues::in_pieces) {
      reference = {.value_size = record.get_new_value_size(),
                   .value_checksum = record.value_checksum};
      record.blob = blob::ReferenceView(reference);
    } else {
      if (has_large_blob(record))
        snapshot::check_exportable_size(record.get_new_value_size(), "Redis");
      record.value = read_value(record);
      record.blob = {};
    }
    record.previous_blob = {};
    chained_checksum = log::encode_record(record, chained_checksum, chunk_bytes_);
  }
  chunk.bytes = chunk_bytes_;
}

Chunk LogTailer::read_chunk(std::size_t max_bytes, LargeValues large_values) {
  Chunk chunk;
  bool has_more = !peek_batch().empty();
  chunk.start = position_;
  chunk_segment_ = reader_.get_segment();
  chunk_bytes_.clear();
  std::uint64_t chunk_size = 0;
  while (has_more && reader_.get_segment() == chunk_segment_ &&
         (chunk_size == 0 || chunk_size + get_transfer_size(batch_) <= max_bytes)) {
    if (const log::Record* record =
            large_values == LargeValues::in_pieces ? find_unsent_value() : nullptr) {
      if (chunk_size == 0) add_piece(chunk, *record, max_bytes);
      break;
    }
    try {
      add_batch(chunk, large_values);
      chunk_size = chunk.bytes.size();
      pop_batch();
      has_more = !peek_batch().empty();
    } catch (const Error&) {
      if (chunk_size == 0) throw;
      break;  // Return the records read so far. The next call throws the error again.
    }
  }
  if (!chunk_bytes_.empty() && !chunk.piece) {
    chunk.bytes = std::string_view(chunk_bytes_).substr(0, chunk_size);
    chunk.records.clear();
    // This also verifies each value against the checksum in the chain.
    log::Position end{0, 0, chunk.start.sequence, chunk.start.chained_checksum};
    while (log::decode_batch(chunk.bytes.substr(end.address), end, chunk.records)) continue;
    if (end.address != chunk_size)
      throw make_corruption_error(chunk_segment_->get_path(), "a record does not match its blob");
  }
  if (has_more && steady_clock::now() - latest_found_at_ > 250ms)
    std::ignore = find_latest_sequence();
  chunk.latest_sequence = std::max(latest_sequence_, position_.sequence + (has_more ? 1 : 0));
  reported_synced_ = get_synced_sequence();
  chunk.source = {manifest_.directory_id,
                  manifest_.role_state,
                  {manifest_.history.origin_id, manifest_.history.repair_id},
                  position_,
                  *reported_synced_};
  return chunk;
}

std::uint64_t LogTailer::find_latest_sequence() {
  // Start at the latest known position, so that at most one unsynced segment is read.
  log::Position start = reader_.get_position();
  for (const log::Address base : log::Segment::list_bases(directory_) | std::views::reverse) {
    if (base < start.segment) break;
    const auto segment = log::Segment::open(directory_, base, Access::read);
    const auto header = segment ? segment->read_header(manifest_.directory_id) : std::nullopt;
    if (!header) continue;
    for (const log::Position& known : {*header, segment->read_sync_mark()}) {
      if (known.address > start.address) start = known;
    }
    break;
  }
  latest_sequence_ = start.sequence;
  try {
    log::Reader reader(directory_, manifest_.directory_id, start);
    while (reader.get_position().segment == start.segment && !reader.read_batch().empty()) {
      latest_sequence_ = reader.get_position().sequence;
    }
  } catch (const Error&) {
    // peek_batch() reports the error when it reaches this position.
  }
  latest_found_at_ = steady_clock::now();
  return latest_sequence_;
}

bool LogTailer::has_pending_data() {
  return !peek_batch().empty() || (reported_synced_ && get_synced_sequence() > *reported_synced_);
}

// Appends through the writer's mapping raise no inotify event, but each occurs in the same tick of
// log::read_touch_clock() as one. So after an event this polls until that tick is over, and then
// blocks.
bool LogTailer::wait(const CancellationEvent& interrupt, std::chrono::milliseconds timeout) {
  constexpr auto kPollInterval = 1ms;
  const Instant start = steady_clock::now();
  const auto start_polling = [&] {
    event_tick_ = log::read_touch_clock();
    poll_until_ = steady_clock::now() + 2 * kPollInterval;
  };
  if (!watcher_) {
    watcher_ = std::make_unique<DirectoryWatcher>(directory_, DirectoryWatcher::Events::changes);
    start_polling();
  }
  while (!interrupt.is_cancelled()) {
    const Instant now = steady_clock::now();
    if (log::read_touch_clock() == event_tick_) poll_until_ = now + 2 * kPollInterval;
    const bool is_idle = now >= poll_until_;
    if (is_idle && source_checked_at_ < poll_until_ && peek_batch().empty()) check_source();
    if (has_pending_data()) return true;
    const auto remaining = timeout - std::chrono::floor<std::chrono::milliseconds>(now - start);
    if (remaining <= 0ms) break;
    if (watcher_->wait(interrupt, is_idle ? remaining : kPollInterval)) start_polling();
  }
  return false;
}

void LogTailer::pin_segments() {
  const std::uint64_t max_bytes = directory_.get_free_bytes() / 4;
  reader_.pin_segments(max_bytes);
  std::uint64_t pinned_bytes = 0;
  for (const auto& [number, file] : blob_files_) pinned_bytes += file->mapping.size();
  if (!pin_reader_) pin_reader_.emplace(reader_);
  const log::Address end = reader_.get_pinned_end();
  while (pinned_bytes < max_bytes && pin_reader_->get_position().address < end) {
    const std::span<const log::Record> batch = pin_reader_->read_batch();
    if (batch.empty()) break;
    for (const log::Record& record : batch) {
      if (is_blob_set(record) && pin_blob_file(*record.blob))
        pinned_bytes += (*record.blob).record_size;
    }
  }
}

}  // namespace ttlstore::replication
