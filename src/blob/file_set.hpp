#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "base/mutex.hpp"
#include "blob/encoder.hpp"
#include "ipc/coordinator.hpp"

namespace ttlstore::blob {

// Which of the active files takes a record. Values with similar removal times share a
// file, so that less of it has to be copied when it is collected.
enum class Group : std::uint8_t { no_ttl, short_ttl, long_ttl, survivors };
inline constexpr std::size_t kGroupCount = 4;
static_assert(kGroupCount == std::tuple_size_v<decltype(ipc::ControlBlock::active_blob_files)>);

// A file that is replaced as the active one keeps an unused end of up to its size divided by this.
inline constexpr std::uint64_t kKeptEndDivisor = 128;

// What garbage collection knows about a file. None of it is stored.
struct FileState {
  std::uint64_t number = 0;
  std::uint64_t size = 0;
  std::uint64_t used_bytes = 0;  // Less than `size` only while it is active.
  // An estimate, which selects files. Only a scan decides which records are live.
  std::uint64_t live_bytes = 0;
  std::uint64_t created_at = 0;      // A log address, like the next. 0 if it may have older bytes.
  std::uint64_t last_reference = 0;  // The end of the last log record that refers to it.
  std::uint64_t queue_order = 0;     // The lowest is examined first for eviction.
  bool is_active = false;
  bool is_inherited = false;     // From another writer, and not scanned yet.
  bool is_on_probation = false;  // Written by callers, and not yet examined for eviction.
  bool must_purge = false;       // None of its dead bytes may remain.
  bool is_obsolete = false;      // It has no live record, and is deleted after the next sync.

  [[nodiscard]] std::uint64_t get_dead_bytes() const {
    return used_bytes - std::min(used_bytes, live_bytes);
  }
  [[nodiscard]] std::uint64_t get_unused_bytes() const { return size - used_bytes; }
};

// A record that is written but not logged yet. Its file is not collected while this exists.
struct PendingBlob {
  Reference reference;
  std::shared_ptr<const void> pin;
};

// Renames a recycled file to `name` and resizes it, or returns null if there is none near `size`.
using FileRecycler =
    std::function<std::unique_ptr<File>(const std::string& name, std::uint64_t size)>;

// The blob files of a writer: appends to them, syncs them, and counts their live bytes. All
// processes append to the same active files, so a caller that changes a file holds their write
// lock, and keeps it until its PendingBlob is gone. Thread-safe.
class FileSet {
 public:
  // `log_end` is the log's end address, which no earlier file number has reached.
  FileSet(Directory& directory, std::uint64_t log_end, ipc::Coordinator& coordinator,
          FileRecycler recycler);

  // Call when the write lock has passed from another process. Lists the directory if it has
  // changed. With `has_skipped_log`, no estimate of live bytes holds any more.
  void adopt_shared_state(std::uint64_t log_end, bool has_skipped_log);

  [[nodiscard]] ChunkCompressor& get_compressor() { return compressor_; }

  // Returns nullopt, and writes nothing, if no active file of `group` has space for `body`.
  [[nodiscard]] std::optional<PendingBlob> try_append(Group group, const RecordBody& body);

  // Adds an active file of `size` bytes to `group`, unless its newest one has `required_bytes`
  // unused. `log_end` becomes its `created_at`, and must precede the removal of any of its values.
  void start_file(Group group, std::uint64_t size, std::uint64_t required_bytes,
                  std::uint64_t log_end);

  // Creates a file for one record, which write_reserved() then writes.
  [[nodiscard]] PendingBlob create_own_file(const RecordBody& body, std::uint64_t log_end);
  void write_reserved(const PendingBlob& blob, const RecordBody& body);

  // For an anonymous file that is written outside this set: returns its number, and then links it
  // and returns a pin.
  [[nodiscard]] std::uint64_t allocate_number();
  [[nodiscard]] std::shared_ptr<const void> link_file(File& file, std::uint64_t number,
                                                      std::uint64_t log_end);

  // Allocates no number below `number` from now on.
  void skip_numbers(std::uint64_t number);

  // Call once a log record that ends at `log_end` has replaced `previous` with `current`. Returns
  // true if the dead bytes have reached the threshold for a collection.
  bool record_change(ReferenceView previous, ReferenceView current, std::uint64_t log_end) noexcept;

  // Call once every key is gone. It seals the active files, unless another process has cleared. No
  // file is reused until request_purge() reaches `purge_address`, unless that is 0.
  void record_clear(std::uint64_t purge_address, bool is_replay = false) noexcept;

  // Ends the appends to the active files that satisfy `matches`, and frees their unused space.
  void seal_files(const std::function<bool(const FileState&)>& matches);

  // Makes every record that has been written durable. One thread at a time. Does not allocate.
  void sync();
  // Also frees the unused space of sealed files, which is too slow for a writer's path.
  void start_writeback();
  [[nodiscard]] std::size_t get_open_count() const;
  // Returns the size of the records that have been written since the last sync() began.
  [[nodiscard]] std::uint64_t get_unsynced_bytes() const { return unsynced_bytes_; }

  // Returns the states of the obsolete files, or of the others, in order of number.
  [[nodiscard]] std::vector<FileState> get_states(bool is_obsolete = false) const;
  [[nodiscard]] bool is_empty() const { return file_count_ == 0; }
  void update_state(std::uint64_t number, const std::function<void(FileState&)>& update);
  // Sets `must_purge` for the files that were created up to `log_address`, below `end_number`.
  void request_purge(std::uint64_t log_address, std::uint64_t end_number);
  // Moves a file to the end of the eviction order.
  void requeue_file(std::uint64_t number);

  // Seals the file, and returns its state unless it has a PendingBlob. It then never gains a
  // record.
  [[nodiscard]] std::optional<FileState> claim_file(std::uint64_t number);
  // Removes the entry of a file. Deleting or recycling the file is left to the caller.
  void remove_file(std::uint64_t number) noexcept;

  // Waits for a creation in progress, and allows no more: the next writer may use its number.
  void close() noexcept;

 private:
  struct Entry {
    FileState state;
    std::shared_ptr<File> file{};  // Null once it is sealed and synced.
    bool needs_sync = false;
    bool needs_writeback = false;
    std::optional<std::uint64_t> trimmed_size{};  // If it is sealed and has unused space.
    bool keeps_size = false;                      // That space is zeroed instead of being freed.
    // Each PendingBlob has a copy.
    std::shared_ptr<const void> pin = std::make_shared<char>();
  };

  Entry& add_entry(std::uint64_t number, std::uint64_t size, std::uint64_t log_end)
      TTLSTORE_REQUIRES(mutex_);
  void check_open() const TTLSTORE_REQUIRES(creation_mutex_);
  PendingBlob create_file(std::uint64_t size, std::uint64_t log_end)
      TTLSTORE_REQUIRES(creation_mutex_);
  void seal_file(Entry& entry) TTLSTORE_REQUIRES(mutex_);
  void retire_active_file(Group group) TTLSTORE_REQUIRES(mutex_);
  static void keep_unused_space(Entry& entry);
  void trim_files() noexcept;
  void close_synced_files() TTLSTORE_REQUIRES(mutex_);
  void publish_active_files() TTLSTORE_REQUIRES(mutex_);
  void adopt_listing(std::uint64_t log_end) TTLSTORE_REQUIRES(mutex_);
  void refresh_listing(std::uint64_t log_end) TTLSTORE_REQUIRES(mutex_);
  [[nodiscard]] std::shared_ptr<File> take_next_file(std::uint64_t& cursor, bool Entry::* flag);

  Directory& directory_;
  ipc::Coordinator& coordinator_;
  const FileRecycler recycler_;
  ChunkCompressor compressor_;
  std::atomic<std::size_t> file_count_ = 0;
  std::atomic<bool> has_unsynced_name_ = false;
  std::atomic<std::uint64_t> unsynced_bytes_ = 0;
  std::atomic<std::uint64_t> clear_purge_address_ = 0;  // 0 unless files may have cleared values.
  Mutex creation_mutex_;                                // Acquired before mutex_.
  bool is_closed_ TTLSTORE_GUARDED_BY(creation_mutex_) = false;

  mutable Mutex mutex_;
  std::map<std::uint64_t, Entry> entries_ TTLSTORE_GUARDED_BY(mutex_);
  // The entries that have a descriptor.
  std::map<std::uint64_t, Entry*> open_entries_ TTLSTORE_GUARDED_BY(mutex_);
  // By Group, and then the previous file of each, which takes the records that still fit. Only the
  // first kGroupCount are published in the control block.
  std::array<Entry*, 2 * kGroupCount> active_entries_ TTLSTORE_GUARDED_BY(mutex_){};
  std::uint64_t listed_change_count_ TTLSTORE_GUARDED_BY(mutex_) = 0;
  std::uint64_t next_queue_order_ TTLSTORE_GUARDED_BY(mutex_) = 0;
  std::uint64_t unreported_dead_bytes_ TTLSTORE_GUARDED_BY(mutex_) = 0;
};

}  // namespace ttlstore::blob
