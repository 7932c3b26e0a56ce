#include "write/blob_scan.hpp"

#include "write/blob_ranking.hpp"

namespace ttlstore::store {

BlobScan scan_blob_file(Partitions& partitions, const blob::FileState& file,
                        const BlobRanking* ranking) {
  BlobScan scan{file, partitions.blob_files.find_file(
                          {.file_number = file.number, .record_size = file.size})};
  if (!scan.mapping) return scan;
  // The mapping may be from before the file was truncated.
  const std::string_view bytes = scan.mapping->mapping.view().substr(0, file.size);
  blob::for_each_header(bytes, file.number, [&](const blob::Header& header) {
    const HashedKey key = partitions.hasher(header.key);
    Partition& partition = partitions[key.partition];
    const Partition::Lock lock = partition.lock();
    partitions.error_handler.check_not_stale();
    const LookupResult found = partition.find_key(key);
    if (!found.get_blob() || *found.get_blob() != header.reference) return;
    const std::uint64_t size = header.reference.record_size;
    scan.records.push_back(
        {key, header.reference,
         ranking != nullptr ? ranking->get_rank(key, found, size) : std::nullopt});
    scan.live_bytes += size;
  });
  return scan;
}

}  // namespace ttlstore::store
