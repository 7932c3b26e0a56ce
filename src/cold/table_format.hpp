// The table file format. See docs/formats.md.
#pragma once

#include <cstdint>
#include <string>

#include "base/random.hpp"
#include "cold/lmdb_file.hpp"
#include "cold/record.hpp"
#include "file/file_name.hpp"
#include "platform/directory.hpp"

namespace ttlstore::cold {

// Stored in the manifest, so that opening a table reads none of its pages.
struct TableMetadata {
  std::uint64_t number = 0;
  LmdbFileMetadata file{};
  std::uint64_t record_count = 0;
  std::uint64_t data_bytes = 0;  // Keys, values and attributes.
  std::uint64_t value_bytes = 0;
  std::uint64_t compressed_bytes = 0;  // The stored size of those values.
  std::uint64_t dictionary_count = 0;
  std::uint64_t latest_dictionary = 0;  // The number of the dictionary used for new values.
  std::uint64_t filter_page_count = 0;
  std::uint64_t expiry_entry_count = 0;
  UnixMillis earliest_deadline = kNever;
  bool compression_deferred = false;    // Small values were left uncompressed to save time.
  std::uint64_t index_entry_count = 0;  // Serialized separately, because format 1 lacks it.

  [[nodiscard]] std::uint64_t estimate_bytes() const {
    return estimate_table_bytes(record_count, data_bytes);
  }

  void serialize(auto& io) {
    io(number, file, record_count, data_bytes, value_bytes, compressed_bytes, dictionary_count,
       latest_dictionary, filter_page_count, expiry_entry_count, earliest_deadline,
       compression_deferred);
  }
};

inline constexpr std::string_view kTableExtension = ".mdb";

inline std::string make_table_name(std::uint64_t number) {
  return format_file_name(number, kTableExtension);
}

inline constexpr std::size_t kPagePayloadBytes = kItemPageBytes - kItemOverhead;

// Records, grouped by hash range. A block's number is the last hash of its range, and its payload
// starts with the first. The ranges have no gaps, so a miss is verified like a hit. This section
// sorts last, so that blocks can be appended.
inline constexpr char kBlockSection = 'r';

// Large values, split into chunks to bound the builder's memory.
inline constexpr char kChunkSection = 'c';
inline constexpr std::size_t kChunkBytes = 64 * kItemPageBytes - kItemOverhead;

// zstd dictionaries, numbered from 1.
inline constexpr char kDictionarySection = 'b';

// The expiry index: (removal time, hash) entries, sorted within runs to bound the builder's memory.
inline constexpr char kExpirySection = 'd';
inline constexpr std::size_t kExpiryEntryBytes = sizeof(UnixMillis) + sizeof(Hash);
inline constexpr std::uint64_t kExpiryEntriesPerPage = kPagePayloadBytes / kExpiryEntryBytes;
inline constexpr std::uint64_t kExpiryEntriesPerRun = 192 * kExpiryEntriesPerPage;

// The attribute index has IndexEntry pages of the same layout. Each run also has a fence item, with
// the first entry of each of its pages.
inline constexpr char kIndexSection = 'g';
inline constexpr char kFenceSection = 'h';
inline constexpr std::uint64_t kIndexPagesPerRun = 320;
inline constexpr std::uint64_t kIndexEntriesPerRun = kIndexPagesPerRun * kExpiryEntriesPerPage;
static_assert(IndexEntry::kEncodedBytes == kExpiryEntryBytes);

// A blocked Bloom filter: each key sets bits in one word. Words are in hash order, so the builder
// writes one page at a time.
inline constexpr char kFilterSection = 'f';
inline constexpr std::uint64_t kFilterWordsPerPage = kPagePayloadBytes / sizeof(std::uint64_t);
inline constexpr std::uint64_t kFilterKeysPerPage = kFilterWordsPerPage * 64 / 12;

struct FilterProbe {
  FilterProbe(Hash hash, std::uint64_t pages) {
    const std::uint64_t word = hash * (pages * kFilterWordsPerPage) >> 32;
    page = static_cast<std::uint32_t>(word / kFilterWordsPerPage);
    offset = word % kFilterWordsPerPage * sizeof(std::uint64_t);
    const std::uint64_t choices = mix64(hash);
    for (int bit = 0; bit < 6; ++bit) bits |= std::uint64_t{1} << (choices >> (6 * bit) & 63);
  }

  std::uint32_t page;
  std::size_t offset;
  std::uint64_t bits = 0;
};

}  // namespace ttlstore::cold
