#include "partition/range_snapshot.hpp"

#include <algorithm>
#include <array>

#include "base/radix_sort.hpp"

namespace ttlstore::store {

using Kind = cold::Record::Kind;

void RangeSnapshot::reset(std::shared_ptr<const cold::TableList> tables, HashRange range) {
  tables_ = std::move(tables);
  range_ = range;
  changes_.clear();
  keys_.clear();
  change_bytes_ = 0;
  segments_.clear();
}

void RangeSnapshot::reserve(std::size_t entry_count, std::size_t key_bytes) {
  changes_.reserve(entry_count);
  keys_.reserve(key_bytes);
}

void RangeSnapshot::add_entry(Hash hash, const hot::Entry& entry, bool value_is_cold) {
  Kind kind = value_is_cold ? Kind::metadata_delta : Kind::value;
  if (entry.kind == hot::Entry::tombstone) kind = Kind::tombstone;
  std::uint32_t value_size = kind == Kind::value ? entry.value_size : 0;
  if (entry.is_blob) value_size = sizeof(blob::Reference);
  const Attributes attributes = entry.get_attributes();
  if (attributes) keys_ += attributes.get_bytes();
  changes_.push_back({hash, entry.access_metadata, entry.deadline, entry.value_address,
                      static_cast<std::uint32_t>(keys_.size()),
                      static_cast<std::uint32_t>(attributes.get_bytes().size()), value_size,
                      entry.key_size, entry.is_blob != 0, kind});
  keys_ += entry.get_key();
  if (entry.is_blob) keys_ += entry.get_blob().get_bytes();
  change_bytes_ +=
      cold::estimate_table_bytes(1, entry.key_size + value_size + attributes.get_stored_size());
}

void RangeSnapshot::rewind() {
  order_.clear();
  for (std::uint32_t index = 0; index < changes_.size(); ++index) {
    order_.push_back({changes_[index].hash, index});
  }
  // A capture adds its entries in order, unless a write has intervened.
  if (!std::ranges::is_sorted(order_, {}, &SortKey::hash))
    radix_sort(order_, [](const SortKey& sort_key) { return sort_key.hash; });
  next_ = 0;
  advance();
}

// Hash order is random access into `changes_` and the log. Prefetches overlap only if batched.
void RangeSnapshot::prefetch_groups() const {
  const auto get_batch = [&](std::size_t ahead) {
    const std::span rest = std::span(order_).subspan(std::min(next_ + ahead, order_.size()));
    return rest.first(std::min(kPrefetchBatchSize, rest.size()));
  };
  for (const SortKey& sort_key : get_batch(2 * kPrefetchBatchSize))
    prefetch(&changes_[sort_key.index]);
  std::array<const char*, kPrefetchBatchSize> records{};
  std::size_t count = 0;
  for (const SortKey& sort_key : get_batch(kPrefetchBatchSize)) {
    const Change& change = changes_[sort_key.index];
    prefetch(keys_.data() + change.key_offset);
    if (change.kind != Kind::value || change.is_blob) continue;
    records[count++] =
        log::find_segment(segments_, change.value_address)->get_pointer(change.value_address);
  }
  for (const char* record : std::span(records).first(count)) {
    prefetch(record - kChecksumBytes, 4 * kCacheLineBytes);
  }
}

void RangeSnapshot::advance() {
  if (++next_ > changes_.size()) return;
  const Change& change = changes_[order_[next_ - 1].index];
  current_ = {.kind = change.kind,
              .key = {keys_.data() + change.key_offset, change.key_size},
              .deadline = change.deadline,
              .access_metadata = change.access_metadata,
              .value_size = change.value_size,
              .attributes = Attributes({keys_.data() + change.key_offset - change.attribute_size,
                                        change.attribute_size}),
              .hash = change.hash};
  if (change.is_blob)
    current_.set_value({}, blob::ReferenceView(current_.key.data() + change.key_size));
  if (segments_.empty()) return;

  if (next_ % kPrefetchBatchSize == 1) prefetch_groups();
  if (change.kind == Kind::value && !change.is_blob) {
    current_.bytes =
        log::find_segment(segments_, change.value_address)->read_record(change.value_address).value;
  }
}

}  // namespace ttlstore::store
