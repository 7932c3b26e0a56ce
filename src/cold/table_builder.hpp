#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/expiry_entry.hpp"
#include "cold/leaf_page_sizer.hpp"
#include "cold/lmdb_file_writer.hpp"
#include "cold/table_format.hpp"
#include "cold/value_compressor.hpp"

namespace ttlstore::cold {

// Writes a new table, using a few megabytes of memory regardless of the record count.
class TableBuilder {
 public:
  // `file` is new and empty. `max_records` sizes the Bloom filter.
  TableBuilder(std::shared_ptr<File> file, std::uint64_t number, std::uint64_t max_records,
               ValueCompressor& compressor);

  // Creates the file make_table_name(number) in `directory`.
  TableBuilder(Directory& directory, std::uint64_t number, std::uint64_t max_records,
               ValueCompressor& compressor);

  // Stores small values uncompressed, for a later compaction to compress.
  void defer_compression() { metadata_.compression_deferred = true; }

  // Recompresses the values that use a dictionary other than the compressor's current one.
  void drop_old_dictionaries() { drops_old_dictionaries_ = true; }

  // Records must be added in hash order. Compressed values are copied without recompression.
  void add(Record record);

  // Syncs the file if this builder created it. Does not sync the directory.
  [[nodiscard]] TableMetadata finish();

 private:
  void write_chunks(Record& record);
  void compress_record(Record& record);
  std::uint32_t add_dictionary(const std::shared_ptr<const Dictionary>& dictionary);
  void add_to_block(const Record& record);
  void flush_block(std::size_t size, Hash last);
  void add_to_filter(Hash hash);
  void flush_filter_before(std::uint64_t page);
  void flush_expiry_entries();
  void flush_index_entries();
  // Returns the first entry of each page, and advances `written_count`.
  std::string write_entry_pages(char section, const auto& entries, std::uint64_t& written_count);

  std::shared_ptr<File> storage_;
  bool sync_on_finish_ = false;
  LmdbFileWriter file_;
  TableMetadata metadata_;
  ValueCompressor& compressor_;
  std::vector<std::shared_ptr<const Dictionary>> dictionaries_;
  bool drops_old_dictionaries_ = false;
  std::string decompressed_;
  std::string block_;
  LeafPageSizer leaf_sizer_;
  Hash last_hash_ = 0;
  std::uint32_t chunk_count_ = 0;
  std::string filter_page_;
  std::uint32_t filter_page_number_ = 0;
  std::vector<ExpiryEntry> expiry_entries_;
  std::vector<IndexEntry> index_entries_;
};

}  // namespace ttlstore::cold
