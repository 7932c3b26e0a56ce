#include "blob/reader.hpp"

#include <algorithm>

#include <ttlstore/options.hpp>

#include "base/error.hpp"
#include "base/prefetch.hpp"

namespace ttlstore::blob {
namespace {

// A pass over a longer value drops the pages behind it from the process's resident set.
constexpr std::uint64_t kMaxResidentValueBytes = 64_MiB;
constexpr std::uint64_t kChunksPerRelease = 4_MiB / kChunkBytes;
constexpr std::uint64_t kFaultAroundBytes = 64_KiB;

std::uint64_t get_chunk_start(std::string_view index, std::uint64_t chunk_index) {
  if (chunk_index == 0) return 0;
  return decode_fixed<std::uint64_t>(&index[(chunk_index - 1) * kIndexEntryBytes]);
}

}  // namespace

void Reader::throw_corruption(const char* problem) const {
  throw make_corruption_error(file_->path, std::string(problem) + " in the record at offset " +
                                               std::to_string(reference_.offset));
}

Reader::Layout Reader::read_layout() const {
  const std::string_view file = file_->mapping.view();
  // The header and the index are far apart, and their cache misses can overlap.
  if (const std::uint64_t end = reference_.offset + reference_.record_size;
      end - 1 < file.size() && reference_.offset < end) {
    prefetch(&file[reference_.offset], 16 * kCacheLineBytes);
    prefetch(&file[end - 1]);
  }
  const auto header = decode_header(file, reference_.file_number, reference_.offset);
  if (!header || header->reference != reference_) throw_corruption("header checksum mismatch");
  const std::string_view body = file.substr(reference_.offset, reference_.record_size)
                                    .substr(kHeaderBytes + header->key.size());
  const std::size_t index_offset = body.size() - get_index_size(size());
  return {header->key, body.substr(0, index_offset), body.substr(index_offset),
          compute_checksum(header->key)};
}

bool Reader::is_compressed() const { return has_compressed_chunk(read_layout()); }

bool Reader::has_compressed_chunk(const Layout& layout) const {
  return get_chunk_start(layout.index, ceil_div(size(), kChunkBytes)) != size();
}

std::string_view Reader::find_chunk(const Layout& layout, std::uint64_t index) const {
  const std::uint64_t start = get_chunk_start(layout.index, index);
  const std::uint64_t end = get_chunk_start(layout.index, index + 1);
  if (start >= end || end > layout.chunks.size() || end - start > kChunkBytes) {
    throw_corruption("malformed chunk index");
  }
  if (size() > kMaxResidentValueBytes && index % kChunksPerRelease == 0) {
    ttlstore::release_pages(layout.chunks.substr(0, start).substr(start - std::min(start, 8_MiB)));
  }
  return layout.chunks.substr(start, end - start);
}

void Reader::verify_chunk(const Layout& layout, std::uint64_t index,
                          std::string_view stored) const {
  const char* expected = &layout.index[(index + 1) * kIndexEntryBytes - kChecksumBytes];
  if (bind_checksum(compute_checksum(stored), layout.key_checksum, index) !=
      decode_fixed<std::uint64_t>(expected)) {
    throw_corruption("chunk checksum mismatch");
  }
}

// Fills `out` from `offset` of chunk number `index`.
void Reader::read_chunk(const Layout& layout, std::uint64_t index, std::uint64_t offset,
                        std::span<char> out) const {
  const std::uint64_t chunk_size = std::min(kChunkBytes, size() - index * kChunkBytes);
  const std::string_view stored = find_chunk(layout, index);
  if (stored.size() == chunk_size) {
    // Copying first is faster, because it loads the bytes with the best access pattern.
    copy_bytes(out.data(), stored.substr(offset, out.size()));
    return verify_chunk(layout, index, stored);
  }
  verify_chunk(layout, index, stored);
  std::string buffer(out.size() < chunk_size ? chunk_size : 0, '\0');
  if (!decompress(stored, buffer.empty() ? out : buffer, nullptr)) {
    throw_corruption("decompression failed");
  }
  if (!buffer.empty()) buffer.copy(out.data(), out.size(), offset);
}

std::size_t Reader::read(std::uint64_t offset, std::span<char> out) const {
  if (offset >= size()) return 0;
  const std::size_t count = std::min<std::uint64_t>(out.size(), size() - offset);
  const Layout layout = read_layout();
  for (out = out.first(count); !out.empty();) {
    const std::size_t step = std::min(out.size(), kChunkBytes - offset % kChunkBytes);
    read_chunk(layout, offset / kChunkBytes, offset % kChunkBytes, out.first(step));
    out = out.subspan(step);
    offset += step;
  }
  return count;
}

void Reader::read_all(std::string& value) const {
  if (size() > max_value_size) {
    throw Error(Errc::too_large,
                "the value has " + std::to_string(size()) +
                    " bytes, and at most 536870912 (512 MiB) are read at once; read it in ranges");
  }
  // The header confirms the size before it is allocated.
  if (size() > value.capacity()) std::ignore = read_layout();
  value.clear();
  value.resize_and_overwrite(size(), [this](char*, std::size_t) { return size(); });
  try {
    read(0, value);
  } catch (...) {
    value.clear();
    throw;
  }
}

std::string_view Reader::get_view(std::string& buffer) const {
  const Layout layout = read_layout();
  if (has_compressed_chunk(layout)) {
    read_all(buffer);
    return buffer;
  }
  verify_chunks(layout);
  return layout.chunks.substr(0, size());
}

void Reader::verify() const { verify_chunks(read_layout()); }

void Reader::verify_value_checksum() const {
  ChecksumStream checksum;
  std::string chunk(kChunkBytes, '\0');
  for (std::uint64_t offset = 0; offset < size(); offset += kChunkBytes)
    checksum.add({chunk.data(), read(offset, chunk)});
  if (checksum.get_checksum() != reference_.value_checksum)
    throw_corruption("value checksum mismatch");
}

void Reader::verify_chunks(const Layout& layout) const {
  for (std::uint64_t index = 0; index < ceil_div(size(), kChunkBytes); ++index) {
    verify_chunk(layout, index, find_chunk(layout, index));
  }
}

// The range is widened, because a page fault also maps the neighbouring pages.
void Reader::release_pages() const {
  const std::uint64_t start = reference_.offset / kFaultAroundBytes * kFaultAroundBytes;
  const std::uint64_t end = round_up(reference_.offset + reference_.record_size, kFaultAroundBytes);
  const std::string_view file = file_->mapping.view();
  if (start < file.size()) ttlstore::release_pages(file.substr(start, end - start));
}

RecordBody Reader::get_body() const {
  const Layout layout = read_layout();
  return {layout.key, reference_, layout.chunks, layout.index};
}

}  // namespace ttlstore::blob
