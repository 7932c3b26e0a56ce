#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "log/reader.hpp"

namespace ttlstore::log {

// Remaps a Reader's segment when the writer replaces the file with a copy. renew() checks the file
// at most once per kMappingLeaseTime.
class MappingLease {
 public:
  enum class Result : std::uint8_t {
    unchanged,
    remapped,
    deleted,
    moved_to_copy,  // Deleted, but a hard-linked copy of the store may append to the mapped file.
    diverged,       // The current file lacks records that were already read.
  };

  // Call before each read. The mapping's address does not change.
  Result renew(Directory& directory, const Reader& reader) {
    const auto now = std::chrono::steady_clock::now();
    if (now < expiry_time_) return Result::unchanged;
    const Result result = update_mapping(directory, reader);
    expiry_time_ = now + kMappingLeaseTime;
    return result;
  }

  void expire() { expiry_time_ = {}; }

 private:
  Result update_mapping(Directory& directory, const Reader& reader) {
    const Segment& segment = *reader.get_segment();
    const std::string name = Segment::make_name(segment.get_base());
    const bool is_same_segment = segment_.lock() == reader.get_segment();
    std::optional<FileStatus> status;
    try {
      status = directory.find_status(name);
    } catch (const Error& error) {
      // A process that has dropped its access to the directory can still read what it has mapped.
      if (error.code() != std::errc::permission_denied) throw;
      return Result::unchanged;
    }
    if (status && is_same_segment && status->identity == status_.identity) {
      status_ = *status;
      return Result::unchanged;
    }

    // `status` is read before mapping, so the next call detects a replacement between the two.
    const std::unique_ptr<File> file = status ? directory.open(name, Access::read) : nullptr;
    if (!file)
      return is_same_segment && status_.link_count > 1 ? Result::moved_to_copy : Result::deleted;
    MemoryMapping mapping = file->map(Access::read);
    // The chained checksum covers every record before the reader's position.
    const std::uint64_t checksum_offset =
        reader.get_position().address - segment.get_base() - kChecksumBytes;
    if (mapping.size() != segment.get_mapping().size() ||
        mapping.view().substr(checksum_offset, kChecksumBytes) !=
            segment.get_mapping().view().substr(checksum_offset, kChecksumBytes)) {
      return Result::diverged;
    }
    segment.get_mapping().replace_pages(std::move(mapping));
    segment_ = reader.get_segment();
    status_ = *status;
    return Result::remapped;
  }

  std::chrono::steady_clock::time_point expiry_time_;
  std::weak_ptr<const Segment> segment_;
  FileStatus status_;  // Of the file that segment_ maps.
};

}  // namespace ttlstore::log
