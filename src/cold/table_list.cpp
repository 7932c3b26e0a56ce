#include "cold/table_list.hpp"

#include <algorithm>

namespace ttlstore::cold {

bool may_contain(const TableList& tables, Hash hash) {
  prefetch_filters(tables, hash);
  return std::ranges::any_of(tables, [&](const auto& table) { return table->may_contain(hash); });
}

std::optional<Record> find_record(const TableList& tables, const HashedKey& key) {
  std::optional<Record> newest;
  for (const auto& table : tables) {
    const std::optional<Record> record = table->find(key);
    if (!record) continue;
    if (newest) {
      newest->merge_with_older(*record);
    } else {
      newest = record;
    }
    if (newest->kind == Record::Kind::value) return newest;
    if (newest->kind == Record::Kind::tombstone) break;
  }
  return std::nullopt;
}

MergingIterator::MergingIterator(RecordIterator& newest,
                                 std::span<const std::shared_ptr<const Table>> tables,
                                 const KeyHasher& hasher, HashRange range)
    : newest_(newest) {
  table_iterators_.reserve(tables.size());
  for (const auto& table : tables) {
    if (range.first == range.last && !table->may_contain(range.first)) continue;
    table_iterators_.emplace_back(*table, hasher, range);
  }
}

std::span<Record> MergingIterator::read_group() {
  Hash min_hash = UINT32_MAX;
  if (const Record* record = newest_.get_record()) min_hash = record->hash;
  for (const TableIterator& table : table_iterators_) {
    if (const Record* record = table.get_record()) min_hash = std::min(min_hash, record->hash);
  }
  group_.clear();
  collect_records(newest_, min_hash);
  for (TableIterator& table : table_iterators_) collect_records(table, min_hash);
  return group_;
}

void MergingIterator::collect_records(RecordIterator& iterator, Hash hash) {
  for (; const Record* record = iterator.get_record(); iterator.advance()) {
    if (record->hash != hash) return;
    const auto newer = std::ranges::find(group_, record->key, &Record::key);
    if (newer == group_.end()) {
      group_.push_back(*record);
    } else {
      newer->merge_with_older(*record);
    }
  }
}

}  // namespace ttlstore::cold
