#include "snapshot/ingest_builder.hpp"

#include <algorithm>
#include <atomic>
#include <optional>
#include <ranges>
#include <vector>

#include "cold/table_builder.hpp"
#include "engine/engine.hpp"
#include "runtime/parallel_job_queue.hpp"

namespace ttlstore::snapshot {

namespace {

// Appends large values to the anonymous blob files of an IngestBatch. Thread-safe.
class ExternalBlobWriter {
 public:
  ExternalBlobWriter(Directory& directory, blob::FileSet& target_files, std::uint64_t file_size,
                     store::IngestBatch& batch)
      : directory_(directory), target_files_(target_files), file_size_(file_size), batch_(batch) {}

  blob::Reference write_value(std::string_view key, std::string_view value) {
    if (value.size() > kMaxBufferedValueBytes) return write_mapped_value(key, value);
    const blob::EncodedValue encoded(key, value, target_files_.get_compressor());
    const std::uint64_t size = encoded.get_body().reference.record_size;
    const ScopedLock lock(mutex_);
    select_file(size);
    return encoded.get_body().write(*file_, number_,
                                    std::exchange(used_bytes_, used_bytes_ + size));
  }

 private:
  void select_file(std::uint64_t record_size) TTLSTORE_REQUIRES(mutex_) {
    if (file_ && (used_bytes_ == 0 || used_bytes_ + record_size <= file_size_)) return;
    if (file_) file_->start_writeback(File::kEndOfFile);
    number_ = target_files_.allocate_number();
    file_ = batch_.blob_files[number_] = directory_.create_anonymous();
    used_bytes_ = 0;
  }

  // The record's size is known only at its end, so this holds the lock throughout.
  blob::Reference write_mapped_value(std::string_view key, std::string_view value) {
    const ScopedLock lock(mutex_);
    select_file(value.size());
    File& file = *file_;
    const std::uint64_t start = used_bytes_;
    blob::Encoder encoder(key);
    ChecksumStream checksum;
    ValueStream::read_mapping(value).for_each_piece([&](std::string_view piece) {
      checksum.add(piece);
      const std::uint64_t offset = start + encoder.get_next_offset();
      file.write(offset, encoder.encode_chunks(piece, target_files_.get_compressor()));
    });
    release_pages(value);
    const std::uint64_t trailer_offset = encoder.get_next_offset();
    const std::string trailer = encoder.take_trailer();
    const blob::Reference reference{number_, start, trailer_offset + trailer.size(), value.size(),
                                    checksum.get_checksum()};
    file.write(start + trailer_offset, trailer);
    file.write(start, blob::encode_header(reference, key));
    used_bytes_ += reference.record_size;
    return reference;
  }

  Directory& directory_;
  blob::FileSet& target_files_;
  const std::uint64_t file_size_;
  Mutex mutex_;
  store::IngestBatch& batch_ TTLSTORE_GUARDED_BY(mutex_);
  std::shared_ptr<File> file_ TTLSTORE_GUARDED_BY(mutex_);
  std::uint64_t number_ TTLSTORE_GUARDED_BY(mutex_) = 0;
  std::uint64_t used_bytes_ TTLSTORE_GUARDED_BY(mutex_) = 0;
};

}  // namespace

BuildResult build_ingest_batch(const IngestInput& input, Directory& temp_directory,
                               store::Engine& target, const store::PersistentLimits& limits,
                               Role role, const Progress& on_progress) {
  const UnixMillis now = target.time->get_trusted_time();
  // Compressing small values would dominate the build time, so with ample disk space it is deferred
  // to a later compaction.
  const bool defers_compression =
      store::has_min_free_space(temp_directory, limits, input.estimated_bytes);
  cold::DictionaryCache dictionaries;
  std::vector<std::optional<cold::ValueCompressor>> compressors(
      ParallelJobQueue::get_thread_count());
  BuildResult built;
  built.batch.blob_files = input.blob_files;
  // Each file holds a descriptor until it is linked, so a large input has larger files.
  const std::uint64_t file_size =
      std::max(store::choose_blob_file_size(input.estimated_bytes, limits.max_disk),
               std::min(input.estimated_bytes, limits.max_disk) / 256);
  ExternalBlobWriter blob_writer(temp_directory, target.write_path->blob_files, file_size,
                                 built.batch);
  std::atomic<std::uint64_t> expired_count = 0;
  std::atomic<std::uint64_t> done_count = 0;

  ParallelJobQueue jobs;
  jobs.start(kPartitionCount, [&](std::size_t partition, std::size_t thread) {
    auto& table = built.batch.tables[partition];
    if (!compressors[thread]) compressors[thread].emplace(dictionaries, nullptr);
    std::optional<cold::TableBuilder> builder;
    const auto write_record = [&](cold::Record record) {
      if (role == Role::primary && is_expired(record.get_removal_time(), now)) {
        return static_cast<void>(++expired_count);
      }
      if (!builder) {
        builder.emplace(table.file = temp_directory.create_anonymous(), 0,
                        input.record_counts[partition], *compressors[thread]);
        if (defers_compression) builder->defer_compression();
      }
      blob::Reference reference;
      if (record.table == nullptr && record.value_size >= blob::kMinValueBytes) {
        reference = blob_writer.write_value(record.key, record.bytes);
        record.set_value({}, blob::ReferenceView(reference));
      }
      builder->add(record);
      table.stats.add_record(record);
    };
    input.read_partition(partition, write_record, [&](std::uint64_t record_count) {
      done_count += record_count;
      jobs.push_result({});
    });
    if (!builder) return;
    table.metadata = builder->finish();
    table.file->start_writeback(File::kEndOfFile);
    jobs.push_result(std::string(1, static_cast<char>(partition)));
  });
  // An empty result reports progress; any other holds the index of a finished partition. Syncing
  // here overlaps with the build, which shortens the mandatory sync when the files are linked.
  const std::uint64_t total = std::ranges::fold_left(input.record_counts, 0UL, std::plus());
  while (const std::optional<std::string> finished = jobs.pop_result()) {
    if (!finished->empty()) built.batch.tables[finished->front()].file->sync();
    if (on_progress) on_progress(done_count, total);
  }

  for (auto [usage, table] : std::views::zip(built.usage, built.batch.tables)) {
    usage.stats = table.stats;
    usage.tables.add_table(table.metadata);
  }
  built.expired_count = expired_count;
  built.fits_quota = target.quota.fits_limits(built.usage, limits, role);
  return built;
}

}  // namespace ttlstore::snapshot
