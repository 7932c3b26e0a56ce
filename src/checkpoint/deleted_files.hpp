// Detects files of an open store that another process, such as a cache cleaner, has deleted.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "log/segment_index.hpp"
#include "manifest/manifest.hpp"

namespace ttlstore::store {

struct DeletedFiles {
  std::string name{};                       // One deleted file, or empty if there is none.
  std::vector<std::uint32_t> partitions{};  // Those with a deleted table.
  std::optional<log::Address> segment{};    // The base of the newest deleted segment.
};

// Checks the manifest file, the tables that `manifest` names, and those of `segments` that a replay
// needs. Throws Errc::damaged if the size of one has changed, since its mapping is then unsafe to
// read.
[[nodiscard]] inline DeletedFiles find_deleted_files(Directory& directory, const Manifest& manifest,
                                                     const log::SegmentList& segments) {
  std::vector<FileEntry> files;
  try {
    files = directory.list_files();
  } catch (const Error& error) {
    // The caller's own work may need no descriptor.
    if (error.code() == std::errc::too_many_files_open ||
        error.code() == std::errc::too_many_files_open_in_system) {
      return {};
    }
    throw;
  }
  DeletedFiles deleted;
  const auto check_deleted = [&](const std::string& name, std::optional<std::uint64_t> size) {
    const auto file = std::ranges::find(files, name, &FileEntry::name);
    if (file == files.end()) {
      // A listing can miss a file that a concurrent rename replaces.
      if (directory.find_status(name)) return false;
    } else if (!size || file->size == *size) {
      return false;
    } else if (const std::unique_ptr<File> target = directory.open(name, Access::read)) {
      // For a symbolic link, a listing gives the size of the link instead of its target.
      if (target->size() == *size) return false;
      throw make_corruption_error(directory.get_path() / name,
                                  "its size changed from " + std::to_string(*size) + " to " +
                                      std::to_string(target->size()) +
                                      " bytes while the store was open");
    }
    deleted.name = name;
    return true;
  };
  check_deleted(kManifestName, std::nullopt);
  for (const auto& segment : segments) {
    if (segment->get_base() >= manifest.get_replay_start().segment &&
        check_deleted(log::Segment::make_name(segment->get_base()),
                      segment->get_mapping().size())) {
      deleted.segment = segment->get_base();
    }
  }
  for (std::uint32_t index = 0; index < kPartitionCount; ++index) {
    bool has_deleted_table = false;
    for (const cold::TableMetadata& table : manifest.partitions[index].tables) {
      has_deleted_table |= check_deleted(cold::make_table_name(table.number), table.file.bytes);
    }
    if (has_deleted_table) deleted.partitions.push_back(index);
  }
  return deleted;
}

}  // namespace ttlstore::store
