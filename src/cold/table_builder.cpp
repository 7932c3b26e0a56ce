#include "cold/table_builder.hpp"

#include <algorithm>
#include <cassert>
#include <ranges>

#include "base/radix_sort.hpp"
#include "cold/table_list.hpp"

namespace ttlstore::cold {
namespace {

std::unique_ptr<File> create_table_file(Directory& directory, std::uint64_t number) {
  directory.verify_location();  // LMDB opens the file by path.
  return directory.create(make_table_name(number));
}

}  // namespace

TableBuilder::TableBuilder(Directory& directory, std::uint64_t number, std::uint64_t max_records,
                           ValueCompressor& compressor)
    : TableBuilder(create_table_file(directory, number), number, max_records, compressor) {
  sync_on_finish_ = true;
}

TableBuilder::TableBuilder(std::shared_ptr<File> file, std::uint64_t number,
                           std::uint64_t max_records, ValueCompressor& compressor)
    : storage_(std::move(file)),
      file_(*storage_),
      metadata_{.number = number, .filter_page_count = max_records / kFilterKeysPerPage + 1},
      compressor_(compressor),
      block_(sizeof(Hash), '\0'),
      filter_page_(kFilterWordsPerPage * sizeof(std::uint64_t), '\0') {}

void TableBuilder::add(Record record) {
  // The order of records read from a table depends on file contents, so it is not asserted.
  assert(record.hash >= last_hash_ || record.table != nullptr);
  if (record.is_large()) {
    write_chunks(record);
  } else if (record.is_blob || (metadata_.compression_deferred && !record.compressed &&
                                record.value_size <= ValueCompressor::kMaxSmallValueBytes)) {
    metadata_.compressed_bytes += record.value_size;
  } else {
    compress_record(record);
  }
  add_to_block(record);
  add_to_filter(record.hash);
  if (record.deadline != kNever) {
    expiry_entries_.push_back({record.get_removal_time(), record.hash});
    if (expiry_entries_.size() == kExpiryEntriesPerRun) flush_expiry_entries();
  }
  if (record.attributes) {
    record.attributes.for_each_term(record.deadline, [&](std::uint64_t term) {
      index_entries_.push_back({term, record.hash});
      if (index_entries_.size() == kIndexEntriesPerRun) flush_index_entries();
    });
  }
  ++metadata_.record_count;
  metadata_.data_bytes += record.get_data_bytes();
  metadata_.value_bytes += record.value_size;
}

void TableBuilder::write_chunks(Record& record) {
  std::uint32_t source_chunk = std::exchange(record.first_chunk, chunk_count_);
  for (std::size_t offset = 0; offset < record.value_size; offset += kChunkBytes) {
    std::string_view chunk;
    if (record.table != nullptr) {
      chunk = record.table->read_chunk(source_chunk++);
    } else {
      chunk = record.bytes.substr(offset, kChunkBytes);
      if (const auto compressed = compressor_.compress_without_dictionary(chunk))
        chunk = compressed->bytes;
    }
    file_.put({kChunkSection, chunk_count_++}, chunk, false);
    metadata_.compressed_bytes += chunk.size();
  }
  record.bytes = {};
}

void TableBuilder::compress_record(Record& record) {
  // Retry a value that an older table left uncompressed only if that table had no dictionary.
  bool should_compress =
      record.table == nullptr || record.table->get_metadata().compression_deferred ||
      (record.table->get_metadata().latest_dictionary == 0 && compressor_.get_dictionary());
  if (drops_old_dictionaries_ && record.compressed && record.dictionary != 0 &&
      record.table->get_dictionary(record.dictionary) != compressor_.get_dictionary()) {
    read_value(record, decompressed_);
    record.bytes = decompressed_;
    record.compressed = false;
    record.dictionary = 0;
    should_compress = true;
  }
  if (record.compressed) {
    record.dictionary = add_dictionary(record.table->get_dictionary(record.dictionary));
  } else if (const auto compressed =
                 should_compress ? compressor_.compress_value(record.bytes) : std::nullopt) {
    record.compressed = true;
    record.bytes = compressed->bytes;
    record.dictionary =
        compressed->used_dictionary ? add_dictionary(compressor_.get_dictionary()) : 0;
  }
  metadata_.compressed_bytes += record.bytes.size();
}

// Returns the dictionary's number in this table, and writes the dictionary on first use.
std::uint32_t TableBuilder::add_dictionary(const std::shared_ptr<const Dictionary>& dictionary) {
  if (!dictionary) return 0;
  const auto number = static_cast<std::uint32_t>(std::ranges::find(dictionaries_, dictionary) -
                                                 dictionaries_.begin() + 1);
  if (number > dictionaries_.size()) {
    dictionaries_.push_back(dictionary);
    file_.put({kDictionarySection, number}, dictionary->get_bytes(), false);
    metadata_.dictionary_count = number;
  }
  if (dictionary == compressor_.get_dictionary()) metadata_.latest_dictionary = number;
  return number;
}

// A lookup reads a whole block, so small records go in small blocks that share a leaf. Otherwise a
// block ends where a record would overflow into another page, unless that would waste over an
// eighth of its pages. Records with equal hashes stay in one block.
void TableBuilder::add_to_block(const Record& record) {
  const std::size_t size = block_.size();
  encode_record(record, block_);
  const auto overflows = [&](std::size_t capacity, std::size_t tolerance) {
    return size <= capacity && size + tolerance >= capacity && block_.size() > capacity;
  };
  const std::size_t page_bytes = round_up(size + kItemOverhead, kItemPageBytes);
  const bool ends_block =
      overflows(leaf_sizer_.get_next_payload_size(), LeafPageSizer::kToleranceBytes) ||
      overflows(page_bytes - kItemOverhead, page_bytes / 8);
  if (ends_block && record.hash != last_hash_) flush_block(size, record.hash - 1);
  last_hash_ = record.hash;
}

// Writes the first `size` bytes, and starts the next block with the rest.
void TableBuilder::flush_block(std::size_t size, Hash last) {
  file_.put({kBlockSection, last}, {block_.data(), size}, true);
  leaf_sizer_.record_item(size);
  block_.erase(sizeof(Hash), size - sizeof(Hash));
  encode_fixed(block_.data(), last + 1);
}

void TableBuilder::add_to_filter(Hash hash) {
  const FilterProbe probe(hash, metadata_.filter_page_count);
  flush_filter_before(probe.page);
  char* word = &filter_page_[probe.offset];
  encode_fixed(word, decode_fixed<std::uint64_t>(word) | probe.bits);
}

void TableBuilder::flush_filter_before(std::uint64_t page) {
  for (; filter_page_number_ < page; ++filter_page_number_) {
    file_.put({kFilterSection, filter_page_number_}, filter_page_, false);
    std::ranges::fill(filter_page_, '\0');
  }
}

// Only the last run can end in a partial page.
std::string TableBuilder::write_entry_pages(char section, const auto& entries,
                                            std::uint64_t& written_count) {
  std::string fences;
  std::string page;
  for (const auto page_entries : entries | std::views::chunk(kExpiryEntriesPerPage)) {
    page.clear();
    for (const auto& [sort_key, hash] : page_entries) {
      append_fixed(page, sort_key);
      append_fixed(page, hash);
    }
    file_.put({section, static_cast<std::uint32_t>(written_count / kExpiryEntriesPerPage)}, page,
              false);
    written_count += page_entries.size();
    fences.append(page, 0, kExpiryEntryBytes);
  }
  return fences;
}

void TableBuilder::flush_expiry_entries() {
  if (expiry_entries_.empty()) return;
  radix_sort(expiry_entries_, [](const ExpiryEntry& entry) { return entry.deadline; });
  metadata_.earliest_deadline = std::min(metadata_.earliest_deadline, expiry_entries_[0].deadline);
  write_entry_pages(kExpirySection, expiry_entries_, metadata_.expiry_entry_count);
  expiry_entries_.clear();
}

// The entries arrive in hash order, which the stable sort keeps for each term.
void TableBuilder::flush_index_entries() {
  if (index_entries_.empty()) return;
  radix_sort(index_entries_, [](const IndexEntry& entry) { return entry.term; });
  const auto run = static_cast<std::uint32_t>(metadata_.index_entry_count / kIndexEntriesPerRun);
  file_.put({kFenceSection, run},
            write_entry_pages(kIndexSection, index_entries_, metadata_.index_entry_count), false);
  index_entries_.clear();
}

TableMetadata TableBuilder::finish() {
  flush_block(block_.size(), UINT32_MAX);
  flush_filter_before(metadata_.filter_page_count);
  flush_expiry_entries();
  flush_index_entries();
  metadata_.file = file_.finish();
  if (sync_on_finish_) storage_->sync();
  return metadata_;
}

}  // namespace ttlstore::cold
