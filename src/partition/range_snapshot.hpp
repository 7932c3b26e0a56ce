#pragma once

#include <cassert>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "cold/table_list.hpp"
#include "hot/entry.hpp"
#include "ipc/access_table.hpp"
#include "log/segment_index.hpp"

namespace ttlstore::store {

// A hash range of a partition at one instant: a copy of its dirty entries, without their values,
// merged with its tables. It is filled under the partition's lock and iterated once, which needs no
// lock. Used by checkpoints, scans, expiry and eviction.
class RangeSnapshot final : private cold::RecordIterator {
 public:
  explicit RangeSnapshot(const KeyHasher& hasher) : hasher_(&hasher) {}

  // Clears the snapshot, but keeps its allocated capacity.
  void reset(std::shared_ptr<const cold::TableList> tables = nullptr, HashRange range = {});
  // Unless `table` is null, its metadata replaces that of the records of `partition`.
  void set_access_table(const ipc::AccessTable* table, std::uint32_t partition) {
    access_table_ = table;
    partition_ = partition;
  }

  void reserve(std::size_t entry_count, std::size_t key_bytes);
  void add_entry(Hash hash, const hot::Entry& entry, bool value_is_cold);

  [[nodiscard]] const std::shared_ptr<const cold::TableList>& get_shared_tables() const {
    return tables_;
  }
  [[nodiscard]] const cold::TableList& get_tables() const { return *tables_; }
  [[nodiscard]] std::uint64_t get_change_count() const { return changes_.size(); }
  [[nodiscard]] std::uint64_t get_change_bytes() const { return change_bytes_; }

  // Calls `visitor` with the record of each stored key. A record may omit its value.
  void for_each_key(auto visitor) {
    for_each_record(tables_->size(), {}, [&](const cold::Record& record) {
      if (record.kind == cold::Record::Kind::value) visitor(record);
    });
  }

  // Calls `visitor` with the newest record of each key among the dirty entries and the newest
  // `table_count` tables, in hash order. The values of dirty entries are read from `segments`.
  void for_each_record(std::size_t table_count, log::SegmentList segments, auto visitor) {
    assert(table_count <= tables_->size());
    segments_ = std::move(segments);
    rewind();
    cold::MergingIterator(*this, std::span(*tables_).first(table_count), *hasher_, range_)
        .for_each([&](cold::Record& record) {
          if (access_table_ != nullptr && record.kind != cold::Record::Kind::tombstone)
            record.access_metadata =
                access_table_->find_metadata(partition_, record.hash, record.access_metadata);
          visitor(std::as_const(record));
        });
  }

 private:
  struct Change {
    Hash hash;
    std::uint32_t access_metadata;
    UnixMillis deadline;
    log::Address value_address;
    std::uint32_t key_offset;
    std::uint32_t attribute_size;  // They precede the key.
    std::uint32_t value_size;
    std::uint32_t key_size : 23;
    bool is_blob : 1;  // The reference follows the key.
    cold::Record::Kind kind : 8;
  };

  struct SortKey {
    Hash hash;
    std::uint32_t index;
  };

  void rewind();
  void prefetch_groups() const;
  [[nodiscard]] const cold::Record* get_record() const override {
    return next_ <= changes_.size() ? &current_ : nullptr;
  }
  void advance() override;

  std::shared_ptr<const cold::TableList> tables_;
  const KeyHasher* hasher_;
  HashRange range_;
  const ipc::AccessTable* access_table_ = nullptr;
  std::uint32_t partition_ = 0;
  std::vector<Change> changes_;
  std::vector<SortKey> order_;
  std::string keys_;
  std::uint64_t change_bytes_ = 0;
  log::SegmentList segments_;
  std::size_t next_ = 0;
  cold::Record current_;
};

}  // namespace ttlstore::store
