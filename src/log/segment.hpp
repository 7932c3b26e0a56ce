#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "file/file_name.hpp"
#include "log/log_metadata.hpp"
#include "platform/directory.hpp"

namespace ttlstore::log {

inline constexpr std::string_view kSegmentExtension = ".log";

// Appended to a corruption message when the files are intact but inconsistent with each other.
inline constexpr const char* kMixedStatesCause =
    ": the directory mixes two states of the store, because it was copied while a writer was "
    "running or an older copy was extracted over newer files; restore a backup into an empty "
    "directory";

[[nodiscard]] CorruptionError make_missing_segment_error(const Directory& directory, Address base);

// One preallocated, memory-mapped log file, named after its base address. The next segment starts
// at get_end().
class Segment {
 public:
  static constexpr std::uint64_t kHeaderBytes = 1024;

  [[nodiscard]] static std::string make_name(Address base);

  // Returns the base address of each segment in `directory`, in ascending order.
  [[nodiscard]] static std::vector<Address> list_bases(const Directory& directory);

  // Returns null if the file is missing.
  [[nodiscard]] static std::shared_ptr<Segment> open(Directory& directory, Address base,
                                                     Access access);

  Segment(const Directory& directory, Address base, const File& file, Access access);

  [[nodiscard]] Address get_base() const { return base_; }
  [[nodiscard]] Address get_end() const { return base_ + mapping_.size(); }
  [[nodiscard]] const std::filesystem::path& get_path() const { return path_; }
  [[nodiscard]] const MemoryMapping& get_mapping() const { return mapping_; }
  [[nodiscard]] char* get_pointer(Address address) const {
    return mapping_.data() + (address - base_);
  }
  [[nodiscard]] std::string_view get_bytes_from(Address address) const {
    return {get_pointer(address), get_end() - address};
  }
  [[nodiscard]] std::uint64_t read_checksum_before(Address address) const {
    return decode_fixed<std::uint64_t>(get_pointer(address) - kChecksumBytes);
  }

  // Records that the segment belongs to `store_id` and continues from `previous`. Returns the
  // position of its first record.
  Position write_header(File& file, std::uint64_t store_id, const Position& previous,
                        const LogMetadata& metadata) const;

  // Returns the first record's position, or nullopt if the header is invalid or from another file.
  [[nodiscard]] std::optional<Position> read_header(std::uint64_t store_id) const;

  // The sync mark is a lower bound on the synced position: it is written after a sync, and is not
  // itself synced. It reads as zeros if it is absent or torn.
  void write_sync_mark(File& file, const Position& synced) const;
  [[nodiscard]] Position read_sync_mark() const;

  // The blob mark is a synced position too, but is itself made durable. It has two slots, so that a
  // torn write leaves the previous one. It reads as 0 if it is absent.
  void write_blob_mark(File& file, Address synced) const;
  [[nodiscard]] Address read_blob_mark() const;

  // The append mark identifies the page cache that received this segment's appends: while that page
  // cache exists, none is lost. `end_record_address` is set once the next segment exists. Failures
  // to write or clear the mark are ignored.
  void write_append_mark(File& file, Address end_record_address = 0) const noexcept;
  static void clear_append_mark(File& file) noexcept;

  // Returns `end_record_address`, or nullopt if the mark is absent or from another page cache.
  [[nodiscard]] std::optional<Address> read_append_mark() const;

  void write_metadata(File& file, const LogMetadata& metadata) const;
  [[nodiscard]] std::optional<LogMetadata> read_metadata() const;

  // Returns nullopt if the header is invalid.
  [[nodiscard]] std::optional<std::uint64_t> read_store_id() const;

  // Whether the header is valid but has a different store_id or base address.
  [[nodiscard]] bool has_foreign_header(std::uint64_t store_id) const;

  // A record must start at `address`. Throws CorruptionError if it fails its checksum.
  [[nodiscard]] Record read_record(Address address) const;

  [[nodiscard]] CorruptionError make_corruption_error_at(Address address,
                                                         const std::string& message) const;

 private:
  Address base_;
  std::filesystem::path path_;
  MemoryMapping mapping_;
};

}  // namespace ttlstore::log
