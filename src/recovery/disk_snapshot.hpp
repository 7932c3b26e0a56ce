#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <span>

#include "blob/reader.hpp"
#include "cold/table_list.hpp"
#include "log/reader.hpp"
#include "manifest/manifest.hpp"
#include "recovery/wal_index.hpp"

namespace ttlstore::store {

// A store's contents at one log position, read directly from its files: the manifest's tables, and
// an index of the log after them. That data is immutable, so this needs no lock and no cooperation
// from the writer. Used by snapshots, check and repair.
class DiskSnapshot {
 public:
  struct PartitionState {
    cold::TableList tables;
    KeyspaceStats stats;
    WalIndex wal_index;
  };

  // Includes every change that was logged before the call. Throws at the first corruption.
  [[nodiscard]] static std::unique_ptr<DiskSnapshot> open(Directory& directory);

  // For incremental construction: the caller opens the tables, and then reads the log.
  explicit DiskSnapshot(const Manifest& base_manifest);
  void read_log(Directory& directory);
  void add_batch(std::span<const log::Record> batch, const std::shared_ptr<log::Segment>& segment,
                 bool is_corrupt = false);

  // Calls `visitor` with the newest record of each key among the logged changes and the newest
  // `table_count` tables, in hash order. Different partitions can be iterated concurrently.
  void for_each_record(std::size_t partition, std::size_t table_count, auto visitor) {
    PartitionState& state = partitions[partition];
    state.wal_index.finish(segments);
    WalIndex::Iterator changes(state.wal_index, segments);
    cold::MergingIterator(changes, std::span(state.tables).first(table_count), hasher)
        .for_each(visitor);
  }

  // Calls `visitor` with the value record of each stored key.
  void for_each_key(std::size_t partition, auto visitor) {
    for_each_record(partition, partitions[partition].tables.size(),
                    [&](const cold::Record& record) {
                      if (record.kind == cold::Record::Kind::value) visitor(record);
                    });
  }

  // These throw CorruptionError if the file of `record`'s blob is missing. Thread-safe.
  [[nodiscard]] blob::Reader open_blob(const cold::Record& record) const;
  // Copies into `buffer` only if the value is compressed, or is in chunks of a table.
  [[nodiscard]] std::string_view get_value(const cold::Record& record, std::string& buffer) const;

  // Maps the directory's blob files, so that they outlive their deletion. read_log() calls it.
  void pin_blob_files(Directory& directory);

  [[nodiscard]] KeyspaceStats get_stats() const;
  [[nodiscard]] log::Position get_position() const;
  [[nodiscard]] log::LogMetadata get_log_metadata() const;

  // Call after read_log().
  [[nodiscard]] ReplicationInfo get_replication_info() const;

  const Manifest manifest;
  const KeyHasher hasher;
  cold::DictionaryCache dictionaries;
  std::array<PartitionState, kPartitionCount> partitions;
  log::SegmentList segments;
  std::map<std::uint64_t, blob::FilePin> blob_files;  // By number.
  log::ReplicationHistory history;
  std::optional<log::Reader> reader;  // Positioned after the last included change.

 private:
  [[nodiscard]] bool pin_blob_file(Directory& directory, const blob::Reference& reference);

  std::filesystem::path path_;
};

}  // namespace ttlstore::store
