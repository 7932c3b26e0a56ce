#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/expiry_entry.hpp"
#include "base/mutex.hpp"
#include "base/prefetch.hpp"
#include "cold/dictionary_cache.hpp"
#include "cold/table_format.hpp"

namespace ttlstore::cold {

// One immutable LMDB file of a partition. Thread-safe. Returned bytes are verified against their
// checksums, and point into the file's mapping.
class Table {
 public:
  struct Block {
    HashRange range;
    std::string_view records;
    bool is_lost = false;
  };

  enum class Mode : std::uint8_t {
    strict,
    salvage,  // Accepts a missing or corrupt file. A lost block reads as empty.
  };

  Table(Directory& directory, const TableMetadata& metadata, DictionaryCache& cache,
        Mode mode = Mode::strict);

  [[nodiscard]] const TableMetadata& get_metadata() const { return metadata_; }

  [[nodiscard]] const LmdbFile& get_file() const { return file_; }

  [[nodiscard]] bool is_salvaged() const { return mode_ == Mode::salvage; }

  // Reads the whole table. Throws CorruptionError at the first inconsistency.
  void verify(const KeyHasher& hasher) const;

  // Whether a lost block may have contained a record with `hash`.
  [[nodiscard]] bool may_have_lost(Hash hash) const;

  // False means that no record has this hash.
  [[nodiscard]] bool may_contain(Hash hash) const {
    const FilterProbe probe(hash, metadata_.filter_page_count);
    const char* page = get_cached_filter_page(probe.page);
    if (page == nullptr) page = load_filter_page(probe.page);
    return (decode_fixed<std::uint64_t>(page + probe.offset) & probe.bits) == probe.bits;
  }
  void prefetch_filter(Hash hash) const {
    const FilterProbe probe(hash, metadata_.filter_page_count);
    if (const char* page = get_cached_filter_page(probe.page)) prefetch(page + probe.offset);
  }

  [[nodiscard]] std::optional<Record> find(const HashedKey& key) const;

  [[nodiscard]] Block find_block(Hash hash) const;
  [[nodiscard]] Record read_record(ByteReader& records) const;

  // Returns the encoded expiry entries from `index` to the end of its page.
  [[nodiscard]] std::string_view read_expiry_entries(std::uint64_t index) const {
    return read_entries(kExpirySection, metadata_.expiry_entry_count, index);
  }

  // Visits each run of the attribute index in order, from `first` until `visitor` returns false.
  void visit_index(IndexEntry first, const std::function<bool(IndexEntry)>& visitor) const;

  [[nodiscard]] std::string_view read_chunk(std::uint32_t number) const {
    return file_.get({kChunkSection, number});
  }

  // Null for number 0.
  [[nodiscard]] const std::shared_ptr<const Dictionary>& get_dictionary(std::uint64_t number) const;

  // `record` must come from this table.
  void read_value(const Record& record, std::string& out) const;

 private:
  [[nodiscard]] const char* get_cached_filter_page(std::uint32_t number) const {
    return number < filter_pages_.size() ? filter_pages_[number].load(std::memory_order_relaxed)
                                         : nullptr;
  }
  [[nodiscard]] const char* load_filter_page(std::uint32_t number) const;
  [[noreturn]] void throw_corruption(const char* problem, const char* field,
                                     std::uint64_t value) const;
  [[nodiscard]] Block seek_block(Hash hash) const;
  [[nodiscard]] std::string_view read_entries(char section, std::uint64_t count,
                                              std::uint64_t index) const;

  TableMetadata metadata_;
  Mode mode_;
  LmdbFile file_;
  mutable std::vector<std::atomic<const char*>> filter_pages_;  // Loaded on first use.
  DictionaryCache& cache_;
  mutable Mutex dictionaries_mutex_;
  mutable std::vector<std::shared_ptr<const Dictionary>> dictionaries_
      TTLSTORE_GUARDED_BY(dictionaries_mutex_);
};

inline ExpiryEntry decode_expiry_entry(std::string_view bytes) {
  return {decode_fixed<UnixMillis>(bytes.data()),
          decode_fixed<Hash>(bytes.data() + sizeof(UnixMillis))};
}

// Iterates over a table's records within a hash range.
class TableIterator final : public RecordIterator {
 public:
  TableIterator(const Table& table, const KeyHasher& hasher, HashRange range);

  [[nodiscard]] const Record* get_record() const override { return done_ ? nullptr : &current_; }
  void advance() override;

 private:
  void enter_block(Hash hash);

  const Table& table_;
  const KeyHasher& hasher_;
  HashRange range_;
  Hash block_last_hash_ = 0;
  std::uint64_t bytes_read_ = 0;
  std::uint64_t read_ahead_threshold_ = 8 * kItemPageBytes;
  ByteReader records_;
  Record current_;
  bool done_ = false;
};

}  // namespace ttlstore::cold
