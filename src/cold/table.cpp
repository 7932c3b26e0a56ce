#include "cold/table.hpp"

#include <algorithm>
#include <ranges>

#include <ttlstore/options.hpp>

#include "base/error.hpp"

namespace ttlstore::cold {
namespace {

IndexEntry decode_index_entry(std::string_view entries, std::size_t index) {
  const auto [term, hash] = decode_expiry_entry(entries.substr(index * kExpiryEntryBytes));
  return {term, hash};
}

// Returns how many of the encoded, sorted `entries` are less than `first`.
std::size_t count_entries_before(std::string_view entries, IndexEntry first) {
  const auto indexes =
      std::views::iota(0U, static_cast<unsigned>(entries.size() / kExpiryEntryBytes));
  const auto is_before = [&](unsigned index) { return decode_index_entry(entries, index) < first; };
  return std::ranges::partition_point(indexes, is_before) - indexes.begin();
}

LmdbFile open_file(Directory& directory, const TableMetadata& metadata, Table::Mode mode) {
  const std::filesystem::path path = directory.get_path() / make_table_name(metadata.number);
  const auto file = directory.open(make_table_name(metadata.number), Access::read);
  LmdbFile opened(file ? file->map(Access::read) : MemoryMapping(), path, metadata.file);
  if (mode == Table::Mode::salvage) {
    opened.salvage();
  } else if (!file) {
    throw make_corruption_error(path, "file is missing");
  } else if (opened.get_mapping().size() != metadata.file.bytes) {
    throw make_corruption_error(
        path, "file size is " + std::to_string(opened.get_mapping().size()) + " bytes, expected " +
                  std::to_string(metadata.file.bytes));
  }
  return opened;
}

}  // namespace

Table::Table(Directory& directory, const TableMetadata& metadata, DictionaryCache& cache, Mode mode)
    : metadata_(metadata),
      mode_(mode),
      file_(open_file(directory, metadata, mode)),
      // Limit both allocations by the file size, in case the manifest's counts are corrupt.
      filter_pages_(
          std::min(metadata.filter_page_count, file_.get_mapping().size() / kItemPageBytes)),
      cache_(cache),
      dictionaries_(std::min(metadata.dictionary_count, file_.get_mapping().size() / 256) + 1) {}

void Table::throw_corruption(const char* problem, const char* field, std::uint64_t value) const {
  throw make_corruption_error(file_.get_path(),
                              std::string(problem) + ": " + field + " " + std::to_string(value));
}

void Table::verify(const KeyHasher& hasher) const {
  for (std::uint32_t page = 0; page < metadata_.filter_page_count; ++page) {
    std::ignore = file_.get({kFilterSection, page});
  }
  for (std::uint64_t index = 0; index < metadata_.expiry_entry_count;
       index += kExpiryEntriesPerPage) {
    std::ignore = read_expiry_entries(index);
  }
  visit_index({}, [](IndexEntry) { return true; });
  for (std::uint64_t number = 1; number <= metadata_.dictionary_count; ++number) {
    std::ignore = get_dictionary(number);
  }
  std::uint64_t count = 0;
  std::string value;
  for (TableIterator iterator(*this, hasher, {}); const Record* record = iterator.get_record();
       iterator.advance(), ++count) {
    if (!may_contain(record->hash)) throw_corruption("key missing from filter", "record", count);
    read_value(*record, value);
  }
  if (count != metadata_.record_count) throw_corruption("record count mismatch", "found", count);
  file_.get_mapping().release_pages();
}

bool Table::may_have_lost(Hash hash) const {
  if (mode_ == Mode::strict || !find_block(hash).is_lost) return false;
  try {
    return may_contain(hash);
  } catch (const CorruptionError&) {
    return true;
  }
}

const char* Table::load_filter_page(std::uint32_t number) const {
  if (number >= filter_pages_.size()) throw_corruption("filter page not found", "number", number);
  const std::string_view words = file_.get({kFilterSection, number});
  if (words.size() != kFilterWordsPerPage * sizeof(std::uint64_t)) {
    throw_corruption("filter page size mismatch", "number", number);
  }
  filter_pages_[number].store(words.data(), std::memory_order_relaxed);
  return words.data();
}

Table::Block Table::seek_block(Hash hash) const {
  const LmdbFile::Item item = file_.seek({kBlockSection, hash});
  ByteReader payload(item.payload);
  const HashRange range{payload.read_fixed<Hash>(), item.number};
  return {range, payload.get_remaining()};
}

Table::Block Table::find_block(Hash hash) const {
  if (mode_ == Mode::salvage) {
    try {
      const Block block = seek_block(hash);
      return block.range.first <= hash ? block : Block{{hash, block.range.first - 1}, {}, true};
    } catch (const CorruptionError&) {
      return {{hash, UINT32_MAX}, {}, true};
    }
  }
  const Block block = seek_block(hash);
  if (hash < block.range.first || hash > block.range.last) {
    throw_corruption("block not found", "hash", hash);
  }
  return block;
}

Record Table::read_record(ByteReader& records) const {
  Record record = decode_record(records);
  if (!records.is_ok() || record.kind > Record::Kind::metadata_delta ||
      record.key.size() > max_key_size || record.value_size > max_value_size ||
      record.attributes.get_bytes().size() > Attributes::kMaxBytes) {
    throw_corruption("malformed or truncated record", "value size", record.value_size);
  }
  record.table = this;
  return record;
}

std::optional<Record> Table::find(const HashedKey& key) const {
  if (!may_contain(key.hash)) return std::nullopt;
  for (ByteReader records(find_block(key.hash).records); !records.is_at_end();) {
    // Decode the match a second time, so that the other records stay in registers.
    ByteReader start = records;
    if (decode_record(records).key == key.bytes || !records.is_ok()) return read_record(start);
  }
  return std::nullopt;
}

const std::shared_ptr<const Dictionary>& Table::get_dictionary(std::uint64_t number) const {
  const ScopedLock lock(dictionaries_mutex_);
  if (number >= dictionaries_.size()) throw_corruption("dictionary not found", "number", number);
  if (number != 0 && !dictionaries_[number]) {
    const auto bytes = file_.get({kDictionarySection, static_cast<std::uint32_t>(number)});
    if (!Dictionary::is_valid(bytes)) throw_corruption("malformed dictionary", "number", number);
    dictionaries_[number] = cache_.intern(bytes);
  }
  return dictionaries_[number];
}

void Table::read_value(const Record& record, std::string& out) const {
  out.clear();
  // Verify that the last chunk exists before allocating for a size that may be corrupt.
  if (record.value_size > 4_MiB) {
    std::ignore =
        read_chunk(record.first_chunk + (record.value_size - 1) / std::uint32_t{kChunkBytes});
  }
  out.reserve(record.value_size);
  for (std::uint32_t next = record.first_chunk; out.size() < record.value_size; ++next) {
    const std::string_view chunk = record.is_large() ? read_chunk(next) : record.bytes;
    const std::size_t size = std::min(record.value_size - out.size(), kChunkBytes);
    if (chunk.size() == size) {
      out += chunk;
      continue;
    }
    out.resize(out.size() + size);
    if (!decompress(chunk, std::span(out).last(size), get_dictionary(record.dictionary).get())) {
      throw_corruption("decompression failed", "value size", record.value_size);
    }
  }
}

std::string_view Table::read_entries(char section, std::uint64_t count, std::uint64_t index) const {
  const auto number = static_cast<std::uint32_t>(index / kExpiryEntriesPerPage);
  const std::string_view page = file_.get({section, number});
  const std::uint64_t remaining = count - number * kExpiryEntriesPerPage;
  if (page.size() != std::min(kExpiryEntriesPerPage, remaining) * kExpiryEntryBytes) {
    throw_corruption("index page size mismatch", "number", number);
  }
  return page.substr(index % kExpiryEntriesPerPage * kExpiryEntryBytes);
}

void Table::visit_index(IndexEntry first, const std::function<bool(IndexEntry)>& visitor) const {
  const std::uint64_t count = metadata_.index_entry_count;
  for (std::uint32_t run = 0; run * kIndexEntriesPerRun < count; ++run) {
    const std::size_t page_count = count_entries_before(file_.get({kFenceSection, run}), first);
    std::uint64_t start =
        run * kIndexEntriesPerRun + (std::max(page_count, 1UL) - 1) * kExpiryEntriesPerPage;
    const std::uint64_t end = std::min((run + 1) * kIndexEntriesPerRun, count);
    for (bool has_more = true; has_more && start < end; start += kExpiryEntriesPerPage) {
      const std::string_view page = read_entries(kIndexSection, count, start);
      for (std::size_t index = count_entries_before(page, first);
           has_more && index < page.size() / kExpiryEntryBytes; ++index)
        has_more = visitor(decode_index_entry(page, index));
    }
  }
}

TableIterator::TableIterator(const Table& table, const KeyHasher& hasher, HashRange range)
    : table_(table), hasher_(hasher), range_(range) {
  enter_block(range.first);
  TableIterator::advance();
}

void TableIterator::enter_block(Hash hash) {
  const Table::Block block = table_.find_block(hash);
  block_last_hash_ = block.range.last;
  records_ = ByteReader(block.records);
  // Blocks are written in order, so the next ones follow this one in the file.
  constexpr std::uint64_t kBytesAhead = 256_KiB;
  bytes_read_ += block.records.size();
  if (bytes_read_ >= read_ahead_threshold_) {
    read_ahead_threshold_ = bytes_read_ + kBytesAhead;
    read_ahead(block.records.data(), 2 * kBytesAhead);
  }
}

void TableIterator::advance() {
  do {
    while (records_.is_at_end()) {
      done_ = block_last_hash_ >= range_.last;
      if (done_) return;
      enter_block(block_last_hash_ + 1);
    }
    current_ = table_.read_record(records_);
    current_.hash = hasher_(current_.key).hash;
  } while (current_.hash < range_.first);
  done_ = current_.hash > range_.last;
}

}  // namespace ttlstore::cold
