#include "recovery/wal_index.hpp"

#include <algorithm>

#include "base/prefetch.hpp"

namespace ttlstore::store {

log::Record WalIndex::peek_record(const Entry& change, const log::SegmentList& segments) {
  const log::Segment& segment = *log::find_segment(segments, change.address);
  std::optional<log::Record> record = log::peek_record(segment.get_bytes_from(change.address));
  if (!record)
    throw segment.make_corruption_error_at(change.address,
                                           "record was modified after it was indexed");
  if (change.is_corrupt) record->op = Op::del;
  return *record;
}

void WalIndex::add_record(Hash hash, log::Address address, bool is_corrupt,
                          const log::SegmentList& segments) {
  // Deduplicates, so that memory is proportional to the number of keys instead of changes.
  if (entries_.size() == entries_.capacity() && entries_.size() >= 65536) {
    finish(segments);
    entries_.reserve(entries_.size() + entries_.size() / 2);
  }
  entries_.push_back({hash, is_corrupt, address});
}

// Sorts by hash. Keeps each key's latest change and, if that is an EXPIRE, the preceding SET or
// DEL.
void WalIndex::finish(const log::SegmentList& segments) {
  std::ranges::sort(entries_, [](const Entry& left, const Entry& right) {
    return left.hash != right.hash ? left.hash < right.hash : left.address > right.address;
  });
  std::size_t kept_count = 0;
  std::size_t group_start = 0;
  for (const Entry change : entries_) {
    if (kept_count == 0 || entries_[kept_count - 1].hash != change.hash) group_start = kept_count;
    bool superseded = false;
    for (std::size_t index = group_start; index < kept_count && !superseded; ++index) {
      const log::Record older = peek_record(change, segments);
      const log::Record newer = peek_record(entries_[index], segments);
      superseded = newer.key == older.key && (newer.op != Op::expire || older.op == Op::expire);
    }
    if (!superseded) entries_[kept_count++] = change;
  }
  entries_.resize(kept_count);
}

WalIndex::Iterator::Iterator(const WalIndex& index, const log::SegmentList& segments)
    : entries_(index.entries_), segments_(segments) {
  Iterator::advance();
}

void WalIndex::Iterator::advance() {
  if (++next_ > entries_.size()) return;
  // Hash order is random access into the log.
  if (const std::size_t ahead = next_ + 8; ahead < entries_.size()) {
    const log::Address later = entries_[ahead].address;
    prefetch(log::find_segment(segments_, later)->get_pointer(later), 3 * kCacheLineBytes);
  }
  using enum cold::Record::Kind;
  const Entry& change = entries_[next_ - 1];
  const log::Record record = peek_record(change, segments_);
  current_ = {.kind = tombstone, .key = record.key, .hash = change.hash};
  if (record.op == Op::del) return;
  current_.kind = metadata_delta;
  current_.deadline = record.deadline;
  current_.attributes = record.attributes;
  if (record.op == Op::set || record.blob) current_.set_value(record.value, record.blob);
}

}  // namespace ttlstore::store
