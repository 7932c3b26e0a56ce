#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <optional>
#include <span>

#include <ttlstore/options.hpp>

#include "base/mutex.hpp"
#include "ipc/coordinator.hpp"
#include "log/group_commit.hpp"
#include "log/replication_history.hpp"
#include "log/segment_index.hpp"
#include "platform/clock.hpp"
#include "runtime/adaptive_mutex.hpp"

namespace ttlstore::log {

// Mapped writes raise no inotify event. So a writer touches its segment after an append, unless it
// has done so in the current tick of this clock. A tick lasts from 1 to about 10 ms.
[[nodiscard]] inline std::chrono::milliseconds read_touch_clock() {
  return std::chrono::floor<std::chrono::milliseconds>(read_monotonic_clock(true));
}

// The end position of a log, with the history and metadata at that position.
struct LogEndState {
  Position end{};
  ReplicationHistory history{};
  LogMetadata metadata{};
};

// Appends to the log and syncs it. Thread-safe. The caller of a function that appends or starts a
// segment holds the processes' write lock. Any participant may sync, for all of them.
class Writer {
 public:
  // May be called with the writer's lock held.
  struct Callbacks {
    using Request = std::move_only_function<void() const>;  // Schedules background work.

    Request request_sync;            // On the first append since a sync began, or for a retry.
    Request request_backup_sync;     // On an append that sets LogState::is_sync_watched.
    Request request_immediate_sync;  // From start_async_sync().
    Request request_preallocation;   // When appends are fast enough to need preallocate_segment().
    Request request_writeback;       // When start_writeback() has work.

    std::move_only_function<ClockState() const> get_clock_state;  // Before writing metadata.
    // Called by each sync, without that lock. Makes the blobs of all appended records durable.
    std::move_only_function<void() const> sync_blobs;
  };

  static constexpr std::uint64_t kMinSegmentBytes = 64_KiB;
  static constexpr std::uint64_t kMaxSegmentBytes = 16_MiB;

  // Creates a segment at `state.end.segment` that continues the sequence and checksum of `state`.
  // Syncs the file but not the directory. Returns the position of its first record, at which it
  // writes the encoded `records`.
  static Position create_log(Directory& directory, std::uint64_t store_id, const LogEndState& state,
                             std::string_view records = {});

  // Continues a recovered log, whose end is in the last of `segments`.
  Writer(Directory& directory, std::uint64_t store_id, SegmentIndex& segments, LogEndState state,
         ipc::Coordinator& coordinator, Callbacks callbacks);

  // Moves the end past what other participants have appended, which replay has added to the
  // SegmentIndex. `history` replaces the current one unless it is null.
  void adopt_end(const Position& end, const ReplicationHistory* history);
  void adopt_terms(std::span<const Record> records);

  // Opens the segments that they have created or replaced, and closes those that they have synced.
  void reopen_segments();

  // Erases what a participant that died had begun to append.
  void erase_partial_append();

  // Appends all of `batch`, or throws and appends nothing. Sets each record's sequence and address,
  // and returns the end address. The first change starts a new Term. `now` is the system's time,
  // which the caller may have read already.
  Address append(std::span<Record> batch, UnixMillis now = read_clock(nullptr));

  // Like append(), for complete batches decoded from one contiguous range of another log.
  Address append_encoded(std::span<Record> batches);

  // Switches to a new log that readers of this one cannot reach. `next` edits the new log's initial
  // state, and `publish` must commit it to the manifest. If `publish` throws without calling
  // fail(), nothing changes. No append may run concurrently.
  void restart(const std::function<void(LogEndState&)>& next,
               const std::function<void(const LogEndState&)>& publish);

  // Takes effect on disk with the next manifest.
  void set_repair_id(std::uint64_t id);

  // The update is durable after the next sync.
  void update_metadata(const std::function<void(LogMetadata&)>& update = {});

  // Blocks until the log is durable up to `address`. Concurrent callers share one sync.
  void sync(Address address, bool with_metadata = false);

  // Syncs even if no record is unsynced.
  void force_sync();

  // Makes a blob mark at or after `address`, which is synced, durable. Recovery then needs no blob
  // of an earlier record, so such blobs may be deleted. One thread at a time.
  void persist_blob_mark(Address address);

  // Starts a sync on the background thread, for a caller that will soon call sync().
  void start_async_sync() const { callbacks_.request_immediate_sync(); }

  [[nodiscard]] std::uint64_t get_unsynced_bytes() const {
    const Address synced = shared_.synced_address;
    return std::max(get_end().address, synced) - synced;
  }

  // Syncs all records and the metadata.
  void flush() { sync(get_end().address, true); }

  // Like flush(), but throws after a failed sync or a deleted directory even if nothing is
  // unsynced.
  void sync_all();

  // Creates the next segment.
  void preallocate_segment();

  // If appends are fast, takes the write faults of the huge page that they will reach next.
  void prefault_next_page();

  // Starts writeback of the finished segments and huge pages, which shortens the next sync.
  void start_writeback();

  // Syncs the files of the finished segments, which shortens the next sync. Unlike that, it does
  // not write the unused part of a folio, and it advances no mark.
  void sync_finished_segments();

  // The segments of all processes stay at or below this size, unless one batch needs more.
  void set_max_segment_size(std::uint64_t size) { shared_.max_segment_size = size; }

  // Starts a segment of kMinSegmentBytes, so that the current one can be deleted, and resets
  // segment growth. Returns false if the current segment is already empty and of that size.
  bool start_small_segment();

  // Like start_small_segment(), but returns false on Error, and true if the log is at the start of
  // a segment. Syncs first if many segments are unsynced.
  bool try_start_small_segment();

  // Makes every later append and sync throw, because the state on disk is unknown.
  void fail(const Error& cause);

  [[nodiscard]] bool has_failed() const;
  [[nodiscard]] Position get_end() const;
  [[nodiscard]] LogEndState get_end_state() const;
  [[nodiscard]] LogMetadata get_metadata() const;

  // The end address of the last segment, including a preallocated one.
  [[nodiscard]] Address get_allocated_end();

  // Releases the files, without syncing.
  void close();

 private:
  // A mapped write dirties a whole page-cache folio of up to a megabyte, all of which the next sync
  // writes. So the first kUnmappedAppends appends after a sync use pwrite, unless that sync covered
  // at least kHighRateAppends.
  static constexpr std::uint64_t kUnmappedAppends = 64;
  static constexpr std::uint64_t kHighRateAppends = 8192;

  struct OpenSegment {
    std::shared_ptr<Segment> segment;
    std::shared_ptr<File> file;
  };

  [[nodiscard]] std::uint64_t get_next_segment_size() const TTLSTORE_REQUIRES(allocation_mutex_);
  void delete_preallocated_segment();
  std::optional<OpenSegment> try_open_segment(Address base);
  OpenSegment open_segment(Address base);
  OpenSegment create_segment(Address base, std::uint64_t size);
  [[nodiscard]] bool is_only_link(const File& file, Address base) const;
  void start_next_segment(std::uint64_t batch_bytes) TTLSTORE_REQUIRES(mutex_);
  void reserve_space(std::uint64_t bytes, UnixMillis now) TTLSTORE_REQUIRES(mutex_);
  void finish_mapped_append() TTLSTORE_REQUIRES(mutex_);
  [[nodiscard]] Address get_finished_end() const TTLSTORE_REQUIRES(mutex_);
  Address finish_append(std::uint64_t bytes) TTLSTORE_REQUIRES(mutex_);
  Position write_records(Position next, std::span<Record> records, bool mapped)
      TTLSTORE_REQUIRES(mutex_);
  void write_end_of_segment() TTLSTORE_REQUIRES(mutex_);
  void break_hard_links() TTLSTORE_REQUIRES(mutex_);
  void remap_indexed_segment() TTLSTORE_REQUIRES(mutex_);
  void check_sharing(UnixMillis now) TTLSTORE_REQUIRES(mutex_);
  static void write_sync_mark(const OpenSegment& open, const Position& synced);
  void open_new_segments() TTLSTORE_REQUIRES(mutex_);
  void sync_now(bool is_forced);
  // Fails the log with the current exception, which a sync has thrown.
  [[noreturn]] void rethrow_as_sync_failure();
  void sync_foreign_blobs(std::size_t count, Address end);
  void sync_segments(std::size_t count, const Position& end, std::uint64_t replacement_count)
      TTLSTORE_REQUIRES(sync_mutex_);
  [[nodiscard]] OpenSegment get_unsynced_segment(std::size_t index) const;
  void write_metadata(LogMetadata metadata) TTLSTORE_REQUIRES(mutex_);
  void verify_not_deleted(const OpenSegment& open, std::uint64_t replacement_count) const;
  void throw_if_failed() const TTLSTORE_REQUIRES(mutex_);

  Directory& directory_;
  const std::uint64_t store_id_;
  const Access mapping_access_;
  SegmentIndex& segments_;
  ipc::Coordinator& coordinator_;
  ipc::LogState& shared_;
  const Callbacks callbacks_;

  // Lock order: sync_mutex_, mutex_, allocation_mutex_.
  GroupCommit group_commit_;
  Mutex sync_mutex_;
  Address file_sync_end_ TTLSTORE_GUARDED_BY(sync_mutex_) = 0;  // Of sync_finished_segments().
  std::atomic<Address> synced_address_;
  std::atomic<Address> blob_mark_ = 0;
  std::atomic<std::uint64_t> metadata_version_ = 0;
  std::atomic<std::uint64_t> synced_metadata_version_ = 0;

  mutable AdaptiveMutex mutex_;
  Position end_ TTLSTORE_GUARDED_BY(mutex_);
  ReplicationHistory history_ TTLSTORE_GUARDED_BY(mutex_);
  LogMetadata metadata_ TTLSTORE_GUARDED_BY(mutex_);
  std::optional<Address> marked_segment_ TTLSTORE_GUARDED_BY(mutex_);  // Has the append mark.
  std::atomic<Address> foreign_end_;  // No other participant has appended after it.
  std::uint64_t replacement_count_ TTLSTORE_GUARDED_BY(mutex_);  // That `unsynced_` reflects.
  bool used_mapping_ TTLSTORE_GUARDED_BY(mutex_) = false;        // In the current segment.
  bool has_partial_append_ TTLSTORE_GUARDED_BY(mutex_) = false;  // append_encoded() failed.
  std::chrono::milliseconds touch_time_ TTLSTORE_GUARDED_BY(mutex_){};
  Address writeback_end_ TTLSTORE_GUARDED_BY(mutex_) = 0;
  // Mapped appends filled the previous segment quickly.
  bool is_append_rate_high_ TTLSTORE_GUARDED_BY(mutex_) = false;
  std::atomic<Address> prefault_end_ = 0;  // Of prefault_next_page().
  std::optional<UnixMillis> sharing_check_time_ TTLSTORE_GUARDED_BY(mutex_);
  bool is_mapped_write_safe_ TTLSTORE_GUARDED_BY(mutex_) = false;  // At sharing_check_time_.
  std::vector<OpenSegment> unsynced_ TTLSTORE_GUARDED_BY(mutex_);  // Appends go to the last.
  std::uint64_t appends_since_sync_ TTLSTORE_GUARDED_BY(mutex_) = 0;
  // The last sync covered kHighRateAppends.
  bool had_many_appends_ TTLSTORE_GUARDED_BY(mutex_) = false;
  std::chrono::steady_clock::time_point segment_start_time_ TTLSTORE_GUARDED_BY(mutex_);
  std::optional<Error> failure_ TTLSTORE_GUARDED_BY(mutex_);

  Mutex allocation_mutex_;
  Address next_base_ TTLSTORE_GUARDED_BY(allocation_mutex_);
  OpenSegment preallocated_ TTLSTORE_GUARDED_BY(allocation_mutex_);
};

}  // namespace ttlstore::log
