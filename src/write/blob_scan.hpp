// Which records of a blob file are live.
#pragma once

#include <optional>
#include <vector>

#include "blob/file_set.hpp"
#include "partition/partitions.hpp"

namespace ttlstore::store {

class BlobRanking;

struct LiveBlob {
  HashedKey key;  // Points into BlobScan::mapping.
  blob::Reference reference;
  std::optional<std::uint64_t> rank;
};

struct BlobScan {
  blob::FileState file;
  blob::FilePin mapping{};  // Null if the file is missing.
  std::vector<LiveBlob> records{};
  std::uint64_t live_bytes = 0;
  log::Address log_address = 0;  // Precedes every change that the scan may have missed.

  // Whether the file has anything but its live records, and zeros after them.
  [[nodiscard]] bool has_dead_data() const {
    return !mapping ||
           mapping->mapping.view().substr(0, file.size).find_first_not_of('\0', live_bytes) !=
               std::string_view::npos;
  }
};

// Looks up the key of each record in `file`. Ranks the live ones unless `ranking` is null.
[[nodiscard]] BlobScan scan_blob_file(Partitions& partitions, const blob::FileState& file,
                                      const BlobRanking* ranking);

}  // namespace ttlstore::store
