// Passes values that are too large to copy, one piece at a time.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include <ttlstore/error.hpp>
#include <ttlstore/options.hpp>

#include "base/attributes.hpp"
#include "base/time.hpp"
#include "blob/file_set.hpp"
#include "blob/reader.hpp"

namespace ttlstore::store {
class Engine;
}

namespace ttlstore::snapshot {

// A larger value is passed as a ValueStream, and spans frames in a snapshot.
inline constexpr std::uint64_t kMaxUnsplitValueBytes = 1_MiB;

// A larger value is written to a store in pieces too, which costs a file and a sync of its own.
inline constexpr std::uint64_t kMaxBufferedValueBytes = 4_MiB;

inline constexpr std::uint64_t kValuePieceBytes = 16 * blob::kChunkBytes;

// A value that can be read once, from start to end.
class ValueStream {
 public:
  // Returns the `size` bytes at `offset`, valid until the next call.
  using ReadPiece = std::function<std::string_view(std::uint64_t offset, std::size_t size)>;

  ValueStream(std::uint64_t size, ReadPiece read_piece)
      : size_(size), read_piece_(std::move(read_piece)) {}

  // These two return a stream of `bytes`, which must outlive it. The second requires part of a file
  // mapping, and releases the pages that it has read.
  [[nodiscard]] static ValueStream read_memory(std::string_view bytes);
  [[nodiscard]] static ValueStream read_mapping(std::string_view bytes);

  [[nodiscard]] std::uint64_t size() const { return size_; }

  // Visits the unread pieces. All but the last have kValuePieceBytes.
  void for_each_piece(const std::function<void(std::string_view)>& visitor);

 private:
  std::uint64_t size_;
  std::uint64_t offset_ = 0;
  ReadPiece read_piece_;
};

using EntryVisitor = std::function<void(std::string_view key, std::string_view value,
                                        const KeyProperties& properties)>;
using StreamVisitor =
    std::function<void(std::string_view key, ValueStream& value, const KeyProperties& properties)>;

// One contiguous copy of a stream: in memory up to max_value_size, and otherwise a mapping of an
// anonymous file in the temporary directory.
class ContiguousValue {
 public:
  explicit ContiguousValue(ValueStream& value);

  [[nodiscard]] std::string_view view() const { return bytes_.empty() ? mapping_.view() : bytes_; }

 private:
  std::string bytes_;
  MemoryMapping mapping_;
};

// Returns a visitor that passes a ContiguousValue to `visitor`, which must outlive it.
[[nodiscard]] StreamVisitor make_copying_visitor(const EntryVisitor& visitor);

// Reads `size` bytes at `offset` into `buffer`. For a sequential pass, which leaves few of the
// blob's pages resident.
std::string_view read_blob_piece(const blob::Reader& reader, std::uint64_t offset, std::size_t size,
                                 std::string& buffer);

// Throws Errc::too_large if `size` is above max_value_size, the limit of `destination`.
void check_exportable_size(std::uint64_t size, std::string_view destination);

// A value that is ready for a SET: `blob` if that is set, and otherwise `bytes`.
struct StagedValue {
  std::string bytes{};
  std::optional<blob::PendingBlob> blob{};
};

// After an error from `engine`, continues if `may_retry` is set and returns true.
[[nodiscard]] StagedValue stage_value(store::Engine& engine, std::string_view key,
                                      ValueStream& value,
                                      const std::function<bool(const Error&)>& may_retry = {});

}  // namespace ttlstore::snapshot
