#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <optional>

#include <ttlstore/snapshot.hpp>

#include "base/glob.hpp"
#include "base/mutex.hpp"
#include "platform/directory_watcher.hpp"
#include "recovery/disk_snapshot.hpp"
#include "runtime/buffer_pool.hpp"
#include "runtime/parallel_job_queue.hpp"
#include "snapshot/format.hpp"

namespace ttlstore::snapshot {

// Visits each key of a partition, keeping few of its mapped pages resident, and then releases its
// tables. The partition cannot be read again.
template <class Visitor>
void consume_partition(store::DiskSnapshot& disk_snapshot, std::size_t partition, Visitor visitor) {
  store::DiskSnapshot::PartitionState& state = disk_snapshot.partitions[partition];
  std::uint64_t mapped_bytes = 0;
  disk_snapshot.for_each_key(partition, [&](const cold::Record& record) {
    visitor(record);
    if (record.is_blob) disk_snapshot.open_blob(record).release_pages();
    mapped_bytes += cold::estimate_table_bytes(1, record.get_data_bytes());
    if (mapped_bytes < 4_MiB) return;
    mapped_bytes = 0;
    for (const auto& table : state.tables) table->get_file().get_mapping().release_pages();
  });
  state = {};
}

// Scans a DiskSnapshot once. Worker threads copy its partitions into blocks and the caller sees
// only the copies, so the files can be released while the caller is stalled.
class SnapshotScanner {
 public:
  // `directory` need not outlive this call. It is null if no writer can delete the snapshot's
  // files.
  SnapshotScanner(std::shared_ptr<store::DiskSnapshot> disk_snapshot, const Directory* directory,
                  SnapshotOptions options);

  [[nodiscard]] const Header& get_header() const { return header_; }

  // `stream_visitor` gets the blobs above kMaxUnsplitValueBytes. If it is null, `visitor` gets a
  // copy of them.
  DumpResult for_each(Stale stale, const EntryVisitor& visitor,
                      const StreamVisitor& stream_visitor = {});
  DumpResult write(std::ostream& out);

 private:
  static constexpr std::size_t kMaxQueuedBlockCount = 4;

  struct LargeEntry {
    std::string key;
    UnixMillis deadline;
    std::string attribute_bytes;
    blob::Reference reference;
  };

  void mark_consumed();
  void report_progress() const;
  void visit_large_entry(const StreamVisitor& visitor);
  DumpResult scan(bool compress, const std::function<void(std::string_view block)>& consume,
                  const StreamVisitor& stream_visitor);
  void read_partition(std::size_t index, BlockBuilder& block, bool compress);
  void release_files_if_disk_low();
  void release_files(std::exception_ptr error);

  const SnapshotOptions options_;
  const Glob glob_;
  const std::unique_ptr<Directory> directory_;
  const std::uint64_t max_disk_;
  TrustedTimeSource time_;
  Header header_;
  UnixMillis expiry_cutoff_;
  Stale stale_ = Stale::include;
  std::vector<FileEntry> mapped_files_;
  bool is_consumed_ = false;
  std::atomic<std::uint64_t> dumped_ = 0;
  std::atomic<std::uint64_t> expired_ = 0;
  std::atomic<std::uint64_t> unmatched_ = 0;
  Mutex mutex_;
  std::shared_ptr<store::DiskSnapshot> snapshot_ TTLSTORE_GUARDED_BY(mutex_);
  std::exception_ptr release_error_ TTLSTORE_GUARDED_BY(mutex_);  // Set once `snapshot_` is null.
  // An empty result in `jobs_` announces each one.
  std::deque<LargeEntry> large_entries_ TTLSTORE_GUARDED_BY(mutex_);
  bool fills_blocks_ = false;           // Otherwise reserving full blocks costs more than the scan.
  std::vector<BlockBuilder> builders_;  // One for each thread of `jobs_`.
  BufferPool buffers_;
  ParallelJobQueue jobs_{kMaxQueuedBlockCount};
  std::optional<FileDeletionWatcher> watcher_;
};

}  // namespace ttlstore::snapshot
