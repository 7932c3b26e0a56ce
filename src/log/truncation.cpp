#include "log/truncation.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <vector>

#include <ttlstore/options.hpp>

namespace ttlstore::log {
namespace {

constexpr std::size_t kWriteChunkBytes = 64_KiB;

// After a failed sync, the page cache can hold clean pages that never reached the disk. Only
// rewriting them makes the next sync include them.
void rewrite_range(File& file, std::string_view contents, std::uint64_t from, std::uint64_t to) {
  for (contents = contents.substr(0, to); from < contents.size(); from += kWriteChunkBytes) {
    file.write(from, std::string(contents.substr(from, kWriteChunkBytes)));
  }
}

bool starts_with_clear(const Segment& segment) {
  for (Address address = segment.get_base() + Segment::kHeaderBytes; address < segment.get_end();) {
    const std::optional<Record> record = peek_record(segment.get_bytes_from(address));
    if (!record || record->op != kTerm) return record && record->op == Op::clear;
    address += get_encoded_size(*record);
  }
  return false;
}

void sync_blobs(Directory& directory, const Segment& segment, Address from, Address to,
                bool must_rewrite) {
  for (const auto& [number, references] : find_blobs(segment, from, to)) {
    const std::string name = blob::make_file_name(number);
    std::unique_ptr<File> file = directory.open(name, Access::read);
    if (!file) continue;  // It was collected, or else a read reports it.
    if (must_rewrite && file->get_status().link_count == 1) {
      file = directory.open(name, Access::write);
      const MemoryMapping contents = file->map(Access::read);
      for (const blob::Reference& reference : references) {
        rewrite_range(*file, contents.view(), reference.offset,
                      reference.offset + reference.record_size);
      }
    }
    file->sync();
  }
}

}  // namespace

BlobReferences find_blobs(const Segment& segment, Address from, Address to) {
  BlobReferences references;
  while (const auto record = from < to ? peek_record(segment.get_bytes_from(from)) : std::nullopt) {
    if (record->op == kEndOfSegment) break;
    if (writes_blob(*record)) references[(*record->blob).file_number].push_back(*record->blob);
    from += get_encoded_size(*record);
  }
  return references;
}

std::uint64_t zero_tail(File& file, const Segment& segment, Address from) {
  const std::string zeros(kWriteChunkBytes, '\0');
  std::uint64_t torn_bytes = 0;
  for (Address address = from; address < segment.get_end(); address += kWriteChunkBytes) {
    const std::string_view chunk = segment.get_bytes_from(address).substr(0, kWriteChunkBytes);
    if (zeros.starts_with(chunk)) continue;
    torn_bytes = address - from + chunk.find_last_not_of('\0') + 1;
    file.write(address - segment.get_base(), {zeros.data(), chunk.size()});
  }
  return torn_bytes;
}

std::uint64_t truncate_torn_tail(Directory& directory, const SegmentList& replayed,
                                 const Position& end, Address durable_address) {
  Address synced = 0;
  for (const auto& segment : replayed) synced = std::max(synced, segment->read_sync_mark().address);

  std::uint64_t torn_bytes = 0;
  std::vector<std::pair<const Segment*, std::unique_ptr<File>>> repaired;
  for (const auto& segment : replayed) {
    if (segment->get_end() <= synced) continue;
    auto file = directory.open(Segment::make_name(segment->get_base()), Access::write);
    if (!file) throw make_missing_segment_error(directory, segment->get_base());
    const Address base = segment->get_base();
    // A failed sync clears the append mark.
    sync_blobs(directory, *segment, std::max(synced, base + Segment::kHeaderBytes),
               std::min(end.address, segment->get_end()), !segment->read_append_mark());
    rewrite_range(*file, segment->get_mapping().view(), std::max(synced, base) - base,
                  end.address - base);
    if (segment->get_base() == end.segment) torn_bytes = zero_tail(*file, *segment, end.address);
    if (durable_address == end.address && torn_bytes == 0) continue;
    file->sync();
    repaired.emplace_back(segment.get(), std::move(file));
  }
  for (const Address base : Segment::list_bases(directory)) {
    if (base > end.segment) directory.remove(Segment::make_name(base));
  }
  // Also persists a manifest rename that the previous writer did not sync before it crashed.
  directory.sync();
  for (const auto& [segment, file] : repaired) segment->write_sync_mark(*file, end);
  return torn_bytes;
}

std::uint64_t delete_obsolete_segments(Directory& directory, const Position& min_required,
                                       std::uint64_t retention) {
  std::map<Address, Address> ends;
  const auto parse_base = [](const std::string& name) {
    return parse_file_number(name, kSegmentExtension).value_or(UINT64_MAX);
  };
  const auto is_obsolete = [&](const std::string& name) {
    return parse_base(name) < min_required.segment;
  };
  for (const FileEntry& file : directory.find_files(is_obsolete))
    ends[parse_base(file.name)] = parse_base(file.name) + file.size;
  // Segments before a gap predate a Writer::restart() and are never retained.
  Address first_kept = min_required.segment;
  for (const auto& [base, end] : ends | std::views::reverse) {
    if (end != first_kept || min_required.segment - base > retention) break;
    first_kept = base;
  }
  for (const auto& [base, end] : ends) {
    if (base < first_kept) directory.remove(Segment::make_name(base));
  }
  return min_required.segment - first_kept;
}

Address find_unpurged_clear(Directory& directory) {
  const std::vector<Address> bases = Segment::list_bases(directory);
  for (const Address base : bases | std::views::drop(1) | std::views::reverse) {
    const auto segment = Segment::open(directory, base, Access::read);
    if (!segment) continue;
    segment->get_mapping().advise_random_access();  // One page is read.
    if (starts_with_clear(*segment)) return base;
  }
  return 0;
}

}  // namespace ttlstore::log
