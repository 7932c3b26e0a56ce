// A partition's cold tier: a few tables, in which newer records shadow older ones.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "cold/table.hpp"

namespace ttlstore::cold {

using TableList = std::vector<std::shared_ptr<const Table>>;  // Newest first.

inline void prefetch_filters(const TableList& tables, Hash hash) {
  for (const auto& table : tables) table->prefetch_filter(hash);
}

[[nodiscard]] bool may_contain(const TableList& tables, Hash hash);

// Returns the key's value record, with the newest metadata delta applied.
[[nodiscard]] std::optional<Record> find_record(const TableList& tables, const HashedKey& key);

inline void read_value(const Record& record, std::string& out) {
  record.table->read_value(record, out);
}

// Like read_value(), but copies into `buffer` only if the value is compressed or chunked.
[[nodiscard]] inline std::string_view get_value(const Record& record, std::string& buffer) {
  if (record.table == nullptr || (!record.compressed && !record.is_large())) return record.bytes;
  read_value(record, buffer);
  return buffer;
}

// Yields the newest record of each key in `range`, from `newest` and then `tables`. A metadata
// delta is applied if its value record is among the inputs.
class MergingIterator {
 public:
  MergingIterator(RecordIterator& newest, std::span<const std::shared_ptr<const Table>> tables,
                  const KeyHasher& hasher, HashRange range = {});

  template <class Visitor>
  void for_each(Visitor&& visitor) {
    for (auto group = read_group(); !group.empty(); group = read_group()) {
      for (Record& record : group) visitor(record);
    }
  }

  // Returns all records with the next hash: usually one, and none at the end.
  [[nodiscard]] std::span<Record> read_group();

 private:
  void collect_records(RecordIterator& iterator, Hash hash);

  RecordIterator& newest_;
  std::vector<TableIterator> table_iterators_;
  std::vector<Record> group_;
};

}  // namespace ttlstore::cold
