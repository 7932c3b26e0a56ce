#include "snapshot/value_stream.hpp"

#include <algorithm>

#include "engine/blob_stream.hpp"

namespace ttlstore::snapshot {
namespace {

std::string read_remaining_pieces(ValueStream& value) {
  std::string bytes;
  bytes.reserve(value.size());
  value.for_each_piece([&](std::string_view piece) { bytes += piece; });
  return bytes;
}

}  // namespace

ValueStream ValueStream::read_memory(std::string_view bytes) {
  return {bytes.size(),
          [bytes](std::uint64_t offset, std::size_t size) { return bytes.substr(offset, size); }};
}

ValueStream ValueStream::read_mapping(std::string_view bytes) {
  return {bytes.size(), [bytes](std::uint64_t offset, std::size_t size) {
            // A page fault can map a whole folio, and so pages that were already released.
            const std::uint64_t released_bytes = std::min(offset, 4_MiB);
            release_pages(bytes.substr(offset - released_bytes, released_bytes));
            return bytes.substr(offset, size);
          }};
}

void ValueStream::for_each_piece(const std::function<void(std::string_view)>& visitor) {
  while (offset_ < size_) {
    const std::size_t size = std::min(size_ - offset_, kValuePieceBytes);
    visitor(read_piece_(std::exchange(offset_, offset_ + size), size));
  }
}

ContiguousValue::ContiguousValue(ValueStream& value) {
  if (value.size() <= max_value_size) {
    bytes_ = read_remaining_pieces(value);
    return;
  }
  std::error_code error;
  const std::filesystem::path path = std::filesystem::temp_directory_path(error);
  if (error) throw Error(error, "a value above 512 MiB needs a temporary directory; set TMPDIR");
  const std::unique_ptr<File> file = open_directory(path, false)->create_anonymous();
  std::uint64_t end = 0;
  value.for_each_piece(
      [&](std::string_view piece) { file->write(std::exchange(end, end + piece.size()), piece); });
  mapping_ = file->map(Access::read);
}

StreamVisitor make_copying_visitor(const EntryVisitor& visitor) {
  return [&visitor](std::string_view key, ValueStream& value, const KeyProperties& properties) {
    visitor(key, ContiguousValue(value).view(), properties);
  };
}

std::string_view read_blob_piece(const blob::Reader& reader, std::uint64_t offset, std::size_t size,
                                 std::string& buffer) {
  buffer.resize(size);
  reader.read(offset, buffer);
  // A release takes time in proportion to the value's size. Above 64 MiB, where the interval grows,
  // the reader releases chunks by itself.
  const std::uint64_t interval = std::max(4_MiB, reader.size() / 16);
  const std::uint64_t end = offset + size;
  if (end == reader.size() || offset / interval != end / interval) reader.release_pages();
  return buffer;
}

void check_exportable_size(std::uint64_t size, std::string_view destination) {
  if (size <= max_value_size) return;
  throw Error(Errc::too_large,
              "a value has " + std::to_string(size) + " bytes, and " + std::string(destination) +
                  " cannot carry more than 536870912 (512 MiB); the snapshot format can");
}

StagedValue stage_value(store::Engine& engine, std::string_view key, ValueStream& value,
                        const std::function<bool(const Error&)>& may_retry) {
  if (value.size() <= kMaxBufferedValueBytes) return {.bytes = read_remaining_pieces(value)};
  store::check_write_size(value.size(), engine.quota.get_limits());
  const auto run_with_retry = [&](const auto& step) {
    while (true) {
      try {
        return step();
      } catch (const Error& error) {
        if (!may_retry || !may_retry(error)) throw;
      }
    }
  };
  store::BlobStream stream(engine, key);
  value.for_each_piece([&](std::string_view piece) {
    const std::uint64_t offset = stream.size();
    run_with_retry([&] { stream.write(piece.substr(stream.size() - offset)); });
  });
  return {.blob = run_with_retry([&] { return stream.finish(); })};
}

}  // namespace ttlstore::snapshot
