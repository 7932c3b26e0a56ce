#include "snapshot/snapshot_scanner.hpp"

#include <algorithm>

#include "base/scope_exit.hpp"

namespace ttlstore::snapshot {

[[gnu::cold]] SnapshotScanner::SnapshotScanner(std::shared_ptr<store::DiskSnapshot> disk_snapshot,
                                               const Directory* directory, SnapshotOptions options)
    : options_(std::move(options)),
      glob_(options_.match),
      directory_(directory != nullptr ? directory->reopen() : nullptr),
      max_disk_(disk_snapshot->manifest.limits.max_disk),
      time_(options_.clock.get(), disk_snapshot->get_log_metadata().clock),
      header_{time_.get_time(), options_.for_replica, disk_snapshot->get_stats().keys,
              disk_snapshot->get_replication_info(), disk_snapshot->manifest.limits},
      expiry_cutoff_(header_.taken_at),
      snapshot_(std::move(disk_snapshot)) {
  if (options_.for_replica && options_.match != "*") {
    throw Error(Errc::invalid_argument, "for_replica cannot be combined with a match pattern");
  }
  const store::KeyspaceStats stats = snapshot_->get_stats();
  fills_blocks_ =
      stats.get_estimated_bytes() > BlockBuilder::kReservedBytes || stats.blobs.count > 0;
  snapshot_->reader.reset();
  if (!directory_) return;
  for (const auto& segment : snapshot_->segments) {
    mapped_files_.push_back({segment->get_path().filename(), segment->get_mapping().size()});
  }
  for (const auto& [number, file] : snapshot_->blob_files)
    mapped_files_.push_back({blob::make_file_name(number), file->mapping.size()});
  for (const auto& state : snapshot_->partitions) {
    for (const auto& table : state.tables) {
      mapped_files_.push_back(
          {cold::make_table_name(table->get_metadata().number), table->get_metadata().file.bytes});
    }
  }
  watcher_.emplace(*directory_, [this] {
    try {
      release_files_if_disk_low();
    } catch (const std::exception&) {
      // If the directory cannot be listed, no writer needs its disk space.
    }
  });
}

// A writer that gets ENOSPC deletes the incomplete file, which triggers this before its retry.
void SnapshotScanner::release_files_if_disk_low() {
  const std::vector<FileEntry> files = directory_->list_files();
  std::uint64_t used_bytes = 0;
  std::uint64_t pinned_bytes = 0;
  for (const FileEntry& file : files) used_bytes += file.allocated_bytes;
  for (const FileEntry& file : mapped_files_) {
    if (!std::ranges::contains(files, file.name, &FileEntry::name)) pinned_bytes += file.size;
  }
  const std::uint64_t required_bytes =
      std::min(max_disk_ - std::min(max_disk_, used_bytes), 64_MiB + used_bytes / 4);
  if (directory_->get_free_bytes() >= std::min(required_bytes, 2 * pinned_bytes)) return;
  release_files(std::make_exception_ptr(Error(
      Errc::yielded, "the snapshot was aborted: it pinned deleted files of " +
                         directory_->get_path().string() +
                         " on a disk that is nearly full; read it faster, or free disk space")));
}

void SnapshotScanner::release_files(std::exception_ptr error) {
  jobs_.fail(error);
  const ScopedLock lock(mutex_);
  if (snapshot_) release_error_ = std::move(error);
  snapshot_.reset();
}

void SnapshotScanner::read_partition(std::size_t index, BlockBuilder& block, bool compress) {
  ScopedLock lock(mutex_);
  const std::shared_ptr<store::DiskSnapshot> disk_snapshot = snapshot_;
  lock.unlock();
  if (!disk_snapshot) return;

  const bool matches_all = options_.match == "*";
  std::optional<Compressor> compressor;
  if (compress) compressor.emplace();
  DumpResult counts;
  const auto flush = [&] {
    if (!block.is_empty()) {
      std::string bytes = block.finish(buffers_.take_buffer());
      if (compress)
        buffers_.return_buffer(
            std::exchange(bytes, compress_block(bytes, *compressor, buffers_.take_buffer())));
      jobs_.push_result(std::move(bytes));
    }
    dumped_ += counts.dumped;
    expired_ += counts.expired;
    unmatched_ += counts.unmatched;
    counts = {};
  };

  std::string value;
  consume_partition(*disk_snapshot, index, [&](const cold::Record& record) {
    if (!matches_all && !glob_.matches(record.key)) {
      ++counts.unmatched;
    } else if (!options_.for_replica &&
               is_expired(stale_ == Stale::include ? record.get_removal_time() : record.deadline,
                          expiry_cutoff_)) {
      ++counts.expired;
    } else if (record.is_blob && record.get_value_size() > kMaxUnsplitValueBytes) {
      ++counts.dumped;
      ScopedLock queue_lock(mutex_);
      large_entries_.push_back({std::string(record.key), record.deadline,
                                std::string(record.attributes.get_bytes()), *record.get_blob()});
      queue_lock.unlock();
      jobs_.push_result({});
    } else {
      ++counts.dumped;
      block.add(record.key, disk_snapshot->get_value(record, value), record.get_properties());
      if (block.is_full()) flush();
    }
  });
  flush();
}

void SnapshotScanner::mark_consumed() {
  if (!std::exchange(is_consumed_, true)) return;
  throw Error(Errc::invalid_argument, "a snapshot can be read only once; take another");
}

void SnapshotScanner::report_progress() const {
  if (options_.on_progress)
    options_.on_progress(dumped_ + expired_ + unmatched_, header_.max_entry_count);
}

// The blob file is pinned only while a piece is copied, so that release_files() frees it.
void SnapshotScanner::visit_large_entry(const StreamVisitor& visitor) {
  ScopedLock lock(mutex_);
  const LargeEntry entry = std::move(large_entries_.front());
  large_entries_.pop_front();
  lock.unlock();
  cold::Record record;
  record.set_value({}, blob::ReferenceView(entry.reference));
  std::string buffer;
  ValueStream value(entry.reference.value_size, [&](std::uint64_t offset, std::size_t size) {
    report_progress();
    ScopedLock snapshot_lock(mutex_);
    if (!snapshot_) std::rethrow_exception(release_error_);
    const blob::Reader reader = snapshot_->open_blob(record);
    snapshot_lock.unlock();
    return read_blob_piece(reader, offset, size, buffer);
  });
  visitor(entry.key, value, {entry.deadline, Attributes(entry.attribute_bytes)});
}

DumpResult SnapshotScanner::scan(bool compress,
                                 const std::function<void(std::string_view)>& consume,
                                 const StreamVisitor& stream_visitor) {
  const ScopeExit cleanup([&] { release_files(std::make_exception_ptr(std::exception())); });
  const std::size_t thread_count = ParallelJobQueue::get_thread_count();
  while (builders_.size() < thread_count) builders_.emplace_back(header_.taken_at);
  if (fills_blocks_) {
    for (BlockBuilder& builder : builders_) builder.reserve();
    buffers_.add_buffers(kMaxQueuedBlockCount + 2 * thread_count + 1, BlockBuilder::kReservedBytes);
  }
  jobs_.start(kPartitionCount, [this, compress](std::size_t index, std::size_t thread_index) {
    read_partition(index, builders_[thread_index], compress);
  });
  while (std::optional<std::string> block = jobs_.pop_result()) {
    if (block->empty()) {
      visit_large_entry(stream_visitor);
    } else {
      consume(*block);
      buffers_.return_buffer(std::move(*block));
    }
    report_progress();
  }
  report_progress();
  // Checksums cover each block; the key count detects missing ones.
  if (dumped_ + expired_ + unmatched_ != header_.max_entry_count) {
    const std::filesystem::path path =
        directory_ ? directory_->get_path() : std::filesystem::path();
    throw make_corruption_error(path / store::kManifestName,
                                "key count does not match the stored keys");
  }
  return {dumped_, expired_, unmatched_};
}

DumpResult SnapshotScanner::for_each(Stale stale, const EntryVisitor& visitor,
                                     const StreamVisitor& stream_visitor) {
  mark_consumed();
  stale_ = stale;
  return scan(
      false, [&](std::string_view block) { read_block(block, header_.taken_at, visitor); },
      stream_visitor ? stream_visitor : make_copying_visitor(visitor));
}

DumpResult SnapshotScanner::write(std::ostream& out) {
  mark_consumed();
  // A backup keeps the keys that only a suspected clock jump hides. A load checks them again.
  expiry_cutoff_ = std::min(expiry_cutoff_, time_.get_trusted_time());
  FrameWriter frames(out, header_);
  const DumpResult result = scan(true, std::bind_front(&FrameWriter::write_block, &frames),
                                 std::bind_front(&FrameWriter::write_large_entry, &frames));
  frames.finish(result.dumped);
  return result;
}

}  // namespace ttlstore::snapshot
