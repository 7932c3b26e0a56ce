#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <span>

#include "blob/reader.hpp"
#include "log/mapping_lease.hpp"
#include "log/reader.hpp"
#include "manifest/manifest.hpp"
#include "platform/directory_watcher.hpp"
#include "replication/chunk.hpp"
#include "snapshot/value_stream.hpp"

namespace ttlstore::replication {

// Follows a store's log for a feed or a replica. `directory` must outlive this object.
class LogTailer {
 public:
  // Starts at the batch that contains sequence number `from`, or by default at the oldest batch.
  [[nodiscard]] static LogTailer open_at(Directory& directory, std::optional<std::uint64_t> from);

  // Starts after `position`. `hint` is an optional log position to search from, and is verified.
  [[nodiscard]] static LogTailer open_after(Directory& directory, const Position& position,
                                            const log::Position& hint = {});

  LogTailer(Directory& directory, store::Manifest manifest, log::Reader reader);

  // Returns the next batch, or an empty span at the end of the log. Valid until pop_batch(). It
  // skips relocations.
  [[nodiscard]] std::span<const log::Record> peek_batch();
  void pop_batch();

  // Returns the value of a record of the current batch, valid until the next call. Throws
  // Errc::log_trimmed if a blob of the batch has been deleted.
  [[nodiscard]] std::string_view read_value(const log::Record& record);

  // How a chunk carries a value above snapshot::kMaxBufferedValueBytes.
  enum class LargeValues : std::uint8_t {
    in_pieces,
    in_records,  // For Redis. Throws Errc::too_large above max_value_size.
  };

  // Pops complete batches, or returns the next piece of a large value in the current batch. The
  // chunk may have no records, and is valid until the next call.
  [[nodiscard]] Chunk read_chunk(std::size_t max_bytes,
                                 LargeValues large_values = LargeValues::in_pieces);

  // Returns the synced sequence number that the previous chunk reported.
  [[nodiscard]] std::optional<std::uint64_t> get_reported_synced() const {
    return reported_synced_;
  }

  // Whether there is an unread batch, or a sync that the previous chunk did not report.
  [[nodiscard]] bool has_pending_data();
  bool wait(const CancellationEvent& interrupt, std::chrono::milliseconds timeout);

  // Maps the unread segments and their blob files so that they survive deletion, each up to a
  // quarter of the free space.
  void pin_segments();

  [[nodiscard]] Position get_position() const {
    return {manifest_.history.origin_id, position_.sequence, position_.chained_checksum};
  }
  [[nodiscard]] const log::Position& get_log_position() const { return position_; }

  // Returns the sequence number of the source's latest change.
  [[nodiscard]] std::uint64_t find_latest_sequence();

  // Whether a load or a repair, rather than replication lag, caused an Errc::log_trimmed.
  [[nodiscard]] bool was_log_reset() const { return was_log_reset_; }

 private:
  using Instant = std::chrono::steady_clock::time_point;

  [[nodiscard]] std::span<const log::Record> read_batch();
  void check_source();
  void pin_batch_blobs();
  [[nodiscard]] bool pin_blob_file(const blob::Reference& reference);
  [[nodiscard]] blob::Reader open_blob(const log::Record& record);
  [[nodiscard]] const log::Record* find_unsent_value();
  void add_piece(Chunk& chunk, const log::Record& record, std::size_t max_bytes);
  void add_batch(Chunk& chunk, LargeValues large_values);
  [[nodiscard]] std::uint64_t get_synced_sequence() const;

  Directory& directory_;
  store::Manifest manifest_;
  log::Reader reader_;
  log::MappingLease lease_;
  log::Position position_;  // The start of `batch_`.
  std::span<const log::Record> batch_;
  std::shared_ptr<log::Segment> chunk_segment_;
  std::string chunk_bytes_;  // Of a chunk that differs from the log, because it has blobs.

  // Of the latest records, and of those up to `pin_reader_`.
  std::map<std::uint64_t, blob::FilePin> blob_files_;
  std::optional<log::Reader> pin_reader_;
  bool has_pinned_batch_ = false;
  blob::FilePin value_file_;
  std::string value_buffer_;
  std::optional<snapshot::ContiguousValue> value_copy_;

  // Where the next piece starts: an index into `batch_`, and an offset in that record's value.
  std::size_t piece_record_index_ = 0;
  std::uint64_t piece_offset_ = 0;

  std::optional<std::uint64_t> reported_synced_;
  std::uint64_t latest_sequence_ = 0;
  Instant latest_found_at_;
  Instant source_checked_at_ = std::chrono::steady_clock::now();
  Instant poll_until_;
  std::chrono::milliseconds event_tick_{};  // log::read_touch_clock() after the latest event.
  std::unique_ptr<DirectoryWatcher> watcher_;
  bool was_log_reset_ = false;
};

}  // namespace ttlstore::replication
