// The snapshot format. docs/formats.md has the layout.
#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>

#include <ttlstore/snapshot.hpp>

#include "base/time.hpp"
#include "compression/compression.hpp"
#include "manifest/manifest.hpp"
#include "manifest/replication_info.hpp"
#include "snapshot/value_stream.hpp"

namespace ttlstore::snapshot {

inline constexpr std::uint32_t kSnapshotVersion = 4;

struct Header {
  UnixMillis taken_at = 0;
  bool for_replica = false;
  std::uint64_t max_entry_count = 0;
  store::ReplicationInfo replication{};
  std::optional<store::PersistentLimits> limits{};  // Serialized last. Absent in version 1.

  [[nodiscard]] SnapshotInfo get_info() const {
    return {replication.get_position(), *to_time_point(taken_at)};
  }
  void serialize(auto& io) { io(taken_at, for_replica, max_entry_count, replication); }
};

// Stores entries by column (sizes and deadlines, keys, values), which compresses better.
class BlockBuilder {
 public:
  // The size of a full block is at most this, unless its last entry is above 128 KiB.
  static constexpr std::size_t kReservedBytes = 640_KiB;

  explicit BlockBuilder(UnixMillis taken_at) : taken_at_(taken_at) {}

  // Allocates the memory for a full block.
  void reserve();

  void add(std::string_view key, std::string_view value, const KeyProperties& properties);
  [[nodiscard]] bool is_empty() const { return entry_count_ == 0; }
  [[nodiscard]] bool is_full() const;

  // Returns the encoded block, in the memory of `buffer`, and resets the builder.
  [[nodiscard]] std::string finish(std::string buffer = {});

 private:
  UnixMillis taken_at_;
  std::uint64_t entry_count_ = 0;
  std::string varints_;
  std::string keys_;
  std::string values_;
};

// Visits the entries of `block` and returns their count. Throws Errc::bad_input if it is malformed.
std::uint64_t read_block(std::string_view block, UnixMillis taken_at, const EntryVisitor& visitor);

// Returns the frame payload for `block`, in the memory of `buffer`. Thread-safe if each thread has
// its own `compressor`.
[[nodiscard]] std::string compress_block(std::string_view block, Compressor& compressor,
                                         std::string buffer = {});

class FrameWriter {
 public:
  FrameWriter(std::ostream& out, const Header& header);

  void write_block(std::string_view compressed);
  void write_large_entry(std::string_view key, ValueStream& value, const KeyProperties& properties);
  void finish(std::uint64_t entry_count);

 private:
  void write_frame(char type, std::string_view payload);
  void write(std::string_view bytes);

  std::ostream& out_;
  std::uint64_t chained_checksum_ = 0;
};

// Invalid input throws Errc::bad_input or Errc::newer_format.
class FrameReader {
 public:
  explicit FrameReader(std::istream& in);

  [[nodiscard]] const Header& get_header() const { return header_; }

  // Reads to the end of the stream. `visitor` runs on another thread while the next block is
  // decompressed. If this throws, the caller must discard the entries visited so far.
  // `stream_visitor` gets the values that span frames, on this thread but never concurrently with
  // `visitor`. If it is null, `visitor` gets a copy of them.
  void read_entries(const EntryVisitor& visitor, const StreamVisitor& stream_visitor = {});

 private:
  char read_frame();
  void decompress_payload(std::string& bytes) const;
  void read_large_entry(const StreamVisitor& visitor);
  void read_exactly(std::uint64_t size, std::string& bytes);
  void verify(bool is_valid, const char* message) const {
    if (!is_valid) throw_corruption(message);
  }
  [[noreturn]] void throw_corruption(const std::string& message) const;

  std::istream& in_;
  std::uint64_t offset_ = 0;
  std::uint64_t chained_checksum_ = 0;
  std::string payload_;
  Header header_;
};

}  // namespace ttlstore::snapshot
