#include "write/blob_stager.hpp"

#include "base/scope_exit.hpp"

namespace ttlstore::store {

// Each group has an active file, which would be too large a share of a small store.
blob::Group BlobStager::choose_group(OperationContext& context, UnixMillis deadline) const {
  constexpr UnixMillis kShortTtl = UnixMillis{15} * 60 * 1000;
  if (deadline == kNever || quota_.get_blob_file_size() < 1_MiB) return blob::Group::no_ttl;
  return deadline < context.get_time() + kShortTtl ? blob::Group::short_ttl : blob::Group::long_ttl;
}

// Calls `allocate` once the quotas have `size` bytes for it. The write lock is not kept for the
// copying that follows, unless the operation already holds it or `size` is a large share of
// max_disk: a concurrent write could not evict those bytes, and would evict every key instead.
void BlobStager::allocate_space(OperationContext& context, std::uint64_t size,
                                std::span<const log::Record> batch, std::uint64_t staged_bytes,
                                const RunUnlocked& run_unlocked,
                                const std::function<void()>& allocate) {
  // Each unsynced file holds a descriptor.
  constexpr std::size_t kMaxUnsyncedFiles = 64;
  if (const std::size_t count = files_.get_open_count(); count >= kMaxUnsyncedFiles) {
    wal_.force_sync();
  } else if (count >= kMaxUnsyncedFiles / 2) {
    wal_.start_async_sync();
  }

  const bool acquires_lock = write_lock_.is_needed(context);
  if (acquires_lock) write_lock_.acquire(context);
  const bool keeps_lock =
      size > std::max(quota_.get_limits().max_disk / 64, quota_.get_blob_file_size());
  const ScopeExit release([&] {
    if (acquires_lock && !keeps_lock) context.write_lock = {};
  });
  if (context.write_lock && write_lock_.is_enabled()) {
    const auto run_directly = [](const std::function<void()>& work) { work(); };
    admission_.admit_blob_file(
        context, size,
        staged_bytes + stream_bytes_ + quota_.get_directory().get_foreign_stream_bytes(), batch,
        run_unlocked ? run_unlocked : run_directly);
  }
  allocate();
  has_allocated_space_ = true;
  // Space may be low, or rejected writes may have left dead records, which no log record reports.
  collection_worker_.schedule();
}

blob::PendingBlob BlobStager::write_value(OperationContext& context, const log::Record& change,
                                          std::span<const log::Record> batch,
                                          std::uint64_t staged_bytes,
                                          const RunUnlocked& run_unlocked) {
  const blob::EncodedValue encoded(change.key, change.value, files_.get_compressor());
  const blob::RecordBody& body = encoded.get_body();
  const std::uint64_t size = body.reference.record_size;
  const blob::Group group = choose_group(context, change.get_removal_time());
  std::optional<blob::PendingBlob> pending;
  while (!pending) {
    // A large record gets its own file, which is evicted without any copying.
    const std::uint64_t file_size = quota_.get_blob_file_size();
    const bool has_own_file = size > file_size / 2;
    if (!has_own_file) pending = files_.try_append(group, body);
    if (pending) break;
    allocate_space(context, has_own_file ? size : file_size, batch, staged_bytes, run_unlocked,
                   [&] {
                     if (!has_own_file)
                       return files_.start_file(group, file_size, size, wal_.get_end().address);
                     pending = files_.create_own_file(body, wal_.get_end().address);
                   });
    if (pending) files_.write_reserved(*pending, body);
  }

  constexpr std::uint64_t kWritebackBytes = 2_MiB;
  const std::uint64_t written = written_bytes_ += size;
  if (written / kWritebackBytes != (written - size) / kWritebackBytes) wal_.start_blob_writeback();
  return std::move(*pending);
}

void BlobStager::grow_stream(OperationContext& context, std::string_view key,
                             std::uint64_t old_size, std::uint64_t new_size) {
  const log::Record change{.key = key};
  allocate_space(context, new_size - old_size, choose_pinned(change, new_size), 0, {}, [&] {
    quota_.get_directory().resize_anonymous_file(old_size, new_size);
    stream_bytes_ += new_size - old_size;
  });
}

void BlobStager::finish_stream(std::uint64_t size) noexcept {
  quota_.get_directory().resize_anonymous_file(size, 0);
  stream_bytes_ -= size;
}

}  // namespace ttlstore::store
