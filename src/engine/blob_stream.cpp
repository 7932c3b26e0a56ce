#include "engine/blob_stream.hpp"

#include "base/scope_exit.hpp"

namespace ttlstore::store {
namespace {

constexpr std::size_t kStreamBufferBytes = 16 * blob::kChunkBytes;

// The commit is a later operation, so other processes must not collect the file until then.
struct StreamPin {
  ~StreamPin() {
    if (const auto alive = engine.lock())
      alive->coordinator.participant->set_blob_file_pending(file_number, false);
  }

  std::weak_ptr<Engine> engine;
  std::uint64_t file_number;
  std::shared_ptr<const void> file_pin{};
};

}  // namespace

BlobStream::~BlobStream() {
  if (lifetime_.expired() || !file_ || engine_.partitions.error_handler.is_closed()) return;
  engine_.write_path->stager.finish_stream(reserved_bytes_);
  engine_.write_path->collection_worker.schedule();  // The file is dead if the commit failed.
}

void BlobStream::write(std::string_view bytes) {
  engine_.runner.check_caller();
  engine_.partitions.error_handler.check_open();
  if (buffer_.size() + bytes.size() >= kStreamBufferBytes)
    check_write_size(size_ + bytes.size(), engine_.quota.get_limits());
  retry_failed_write();
  while (!bytes.empty()) {
    const std::string_view piece = bytes.substr(0, kStreamBufferBytes - buffer_.size());
    bytes.remove_prefix(piece.size());
    size_ += piece.size();
    if (piece.size() == kStreamBufferBytes) {
      write_chunks(piece);
    } else {
      buffer_ += piece;
      if (buffer_.size() == kStreamBufferBytes) write_chunks(buffer_);
    }
  }
}

void BlobStream::write_chunks(std::string_view bytes) {
  const ScopeExit clear_buffer([this] { buffer_.clear(); });
  checksum_.add(bytes);
  const std::uint64_t offset = encoder_.get_next_offset();
  write_encoded(offset,
                encoder_.encode_chunks(bytes, engine_.write_path->blob_files.get_compressor()));
}

// The encoder cannot produce `bytes` again, so they are kept if the write fails.
void BlobStream::write_encoded(std::uint64_t offset, std::string_view bytes) {
  try {
    write_at(offset, bytes);
  } catch (const Error&) {
    unwritten_ = bytes;
    unwritten_offset_ = offset;
    throw;
  }
}

void BlobStream::retry_failed_write() {
  if (unwritten_.empty()) return;
  write_at(unwritten_offset_, unwritten_);
  unwritten_.clear();
}

void BlobStream::write_at(std::uint64_t offset, std::string_view bytes) {
  WritePath& path = *engine_.write_path;
  engine_.runner.run({OperationType::maintenance}, [&](OperationContext& context) {
    if (!file_) {
      path.checkpointer.upgrade_format();
      file_number_ = path.blob_files.allocate_number();
      file_ = engine_.directory.create_anonymous();
    }
    if (const std::uint64_t end = offset + bytes.size(); end > reserved_bytes_) {
      engine_.write_lock.lock_processes(context);
      const ScopeExit unlock([&] { context.process_lock.reset(); });
      path.stager.grow_stream(context, key_, reserved_bytes_, end);
      reserved_bytes_ = end;
    }
    file_->write(offset, bytes);
  });
  // Dirty pages would otherwise pile up until the sync in finish().
  if (offset / 4_MiB != (offset + bytes.size()) / 4_MiB) file_->start_writeback(File::kEndOfFile);
}

std::optional<blob::PendingBlob> BlobStream::finish() {
  retry_failed_write();
  if (!file_) return std::nullopt;
  if (record_size_ == 0) {
    write_chunks(buffer_);
    const std::uint64_t trailer_offset = encoder_.get_next_offset();
    const std::string trailer = encoder_.take_trailer();
    record_size_ = trailer_offset + trailer.size();
    write_encoded(trailer_offset, trailer);
  }
  const blob::Reference reference{.file_number = file_number_,
                                  .record_size = record_size_,
                                  .value_size = size_,
                                  .value_checksum = checksum_.get_checksum()};
  write_at(0, blob::encode_header(reference, key_));

  WritePath& path = *engine_.write_path;
  file_->sync();  // Leaves the link little to sync under the lock.
  return engine_.runner.run({OperationType::maintenance}, [&](OperationContext& context) {
    // No other writer may take the space between the two counts.
    engine_.write_lock.acquire(context);
    auto pin = std::make_shared<StreamPin>(lifetime_, file_number_);
    engine_.coordinator.participant->set_blob_file_pending(file_number_, true);
    path.stager.finish_stream(std::exchange(reserved_bytes_, 0));
    pin->file_pin = path.blob_files.link_file(*file_, file_number_, path.wal.get_end().address);
    return blob::PendingBlob{reference, std::move(pin)};
  });
}

}  // namespace ttlstore::store
