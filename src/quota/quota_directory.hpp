#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include <ttlstore/options.hpp>

#include "base/mutex.hpp"
#include "file/directory_wrapper.hpp"
#include "ipc/participant.hpp"

namespace ttlstore::store {

// Counts the directory's bytes before they are allocated, and throws Errc::full instead of
// exceeding the limit. QuotaTracker normally rejects a write first; this class enforces max_disk
// even if the tracker's estimate is wrong. Thread-safe.
//
// It also keeps recycled blob files. Overwriting one is about twice as fast as deleting it and
// writing another. They occupy only free space, since any allocation deletes them as needed.
class QuotaDirectory final : public DirectoryWrapper {
 public:
  using DirectoryWrapper::DirectoryWrapper;

  // Initializes the counts from the existing files, which must not change during the call.
  void measure_files();

  // From then on, the counts include the files that other processes create, and theirs these.
  void share_counts(ipc::Participant& participant);

  // Measures the files that other processes have changed.
  void refresh_counts();

  // Makes the next refresh_counts() of every process measure all files.
  void invalidate_counts() { participant_->get_control().file_changes.add_unknown_change(); }

  void set_limit(std::uint64_t bytes) { limit_ = bytes; }
  [[nodiscard]] std::uint64_t get_log_bytes() const { return log_bytes_; }
  // The highest log address that a segment has had.
  [[nodiscard]] std::uint64_t get_log_end() const { return log_end_; }
  [[nodiscard]] std::uint64_t get_blob_bytes() const {
    return blob_bytes_ + unsynced_recycled_bytes_;
  }

  // Returns the bytes of the files that the store cannot shrink: those that are not its own, and
  // those that its processes share as memory.
  [[nodiscard]] std::uint64_t get_fixed_bytes() const {
    if (participant_ == nullptr) return foreign_bytes_;
    return foreign_bytes_ + participant_->get_file_size() +
           participant_->get_control().access_file_bytes;
  }

  [[nodiscard]] bool has_foreign_files() const { return foreign_bytes_ > 0; }
  // Of the anonymous files of other processes. They are a part of get_blob_bytes().
  [[nodiscard]] std::uint64_t get_foreign_stream_bytes() const { return foreign_stream_bytes_; }

  // Returns true if foreign files have shrunk or been deleted. Not safe to call concurrently.
  bool remeasure_foreign_files();

  // Changes what an anonymous blob file counts for. Set it to 0 just before link().
  void resize_anonymous_file(std::uint64_t old_size, std::uint64_t new_size);

  // Removes the blob files with these `numbers`, and keeps up to `max_recycled_bytes` for reuse.
  void recycle_files(std::span<const std::uint64_t> numbers, std::uint64_t max_recycled_bytes);
  // See blob::FileRecycler.
  [[nodiscard]] std::unique_ptr<File> reuse_file(const std::string& name, std::uint64_t size);
  // Deletes recycled files until at most `max_bytes` are left. Returns false if it deleted none.
  bool delete_recycled_files(std::uint64_t max_bytes = 0);

  std::unique_ptr<File> open_in_place(const std::string& name) override;
  std::unique_ptr<File> create(const std::string& name) override;
  void link(const File& file, const std::string& name) override;
  void remove(const std::string& name) override;
  void rename(const std::string& from, const std::string& to) override;

 private:
  class QuotaFile;

  void record_size(const std::string& name, std::uint64_t size, bool is_allocated = true);
  void reserve_bytes(std::uint64_t bytes) TTLSTORE_REQUIRES(mutex_);
  void set_size(const std::string& name, std::uint64_t size) TTLSTORE_REQUIRES(mutex_);
  void refresh_if_changed() TTLSTORE_REQUIRES(mutex_);
  void measure_shared_files() TTLSTORE_REQUIRES(mutex_);
  void publish_change(std::string_view name) TTLSTORE_REQUIRES(mutex_);
  void add_bytes(const std::string& name, std::uint64_t bytes) TTLSTORE_REQUIRES(mutex_);
  void delete_recycled_file() TTLSTORE_REQUIRES(mutex_);

  std::atomic<std::uint64_t> limit_ = unlimited;
  std::atomic<std::uint64_t> log_bytes_ = 0;
  std::atomic<std::uint64_t> log_end_ = 0;
  std::atomic<std::uint64_t> blob_bytes_ = 0;
  std::atomic<std::uint64_t> foreign_bytes_ = 0;
  std::vector<FileEntry> foreign_files_;
  ipc::Participant* participant_ = nullptr;
  std::atomic<std::uint64_t> foreign_stream_bytes_ = 0;
  std::atomic<std::uint64_t> seen_change_count_ = 0;
  Mutex mutex_;
  std::uint64_t total_bytes_ TTLSTORE_GUARDED_BY(mutex_) = 0;
  std::map<std::string, std::uint64_t> sizes_ TTLSTORE_GUARDED_BY(mutex_);
  // The names of the recycled files, by size.
  std::multimap<std::uint64_t, std::string> recycled_ TTLSTORE_GUARDED_BY(mutex_);
  std::uint64_t recycled_bytes_ TTLSTORE_GUARDED_BY(mutex_) = 0;
  // Renamed and not yet in the pool, so their space is not available.
  std::atomic<std::uint64_t> unsynced_recycled_bytes_ = 0;
};

}  // namespace ttlstore::store
