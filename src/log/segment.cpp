#include "log/segment.hpp"

#include <algorithm>
#include <exception>
#include <ranges>

#include "base/serialization.hpp"
#include "platform/page_cache_id.hpp"

namespace ttlstore::log {
namespace {

constexpr std::string_view kMagic = "ttlstlog";
constexpr std::size_t kIdentityBytes = 56;

// The mutable fields have their own sector, so a torn write cannot corrupt the identity fields.
constexpr std::size_t kSyncMarkOffset = 512;
constexpr std::size_t kMetadataOffset = 576;
constexpr std::size_t kAppendMarkOffset = 704;
constexpr std::array<std::size_t, 2> kBlobMarkOffsets{768, 784};

struct AppendMark {
  std::uint64_t page_cache_id = 0;
  Address end_record_address = 0;

  void serialize(auto& io) { io(page_cache_id, end_record_address); }
};

template <class Slot>
std::string encode_slot(const Slot& slot, Address base) {
  std::string bytes;
  append_fields(bytes, slot);
  append_checksum(bytes, base);
  return bytes;
}

template <class Slot>
std::optional<Slot> read_slot(std::string_view header, std::size_t offset, Address base) {
  if (header.size() < Segment::kHeaderBytes) return std::nullopt;
  static const std::size_t size = encode_slot(Slot{}, 0).size();
  // Copy and retry, because the writer may be overwriting the slot.
  for (int attempt = 0; attempt < 3; ++attempt) {
    std::array<char, sizeof(Slot) + kChecksumBytes> copy;
    std::memcpy(copy.data(), &header[offset], size);
    if (const auto verified = strip_checksum({copy.data(), size}, base)) {
      ByteReader bytes(*verified);
      return read_fields<Slot>(bytes);
    }
  }
  return std::nullopt;
}

Address read_blob_slot(const Segment& segment, std::size_t index) {
  return read_slot<Address>(segment.get_mapping().view(), kBlobMarkOffsets.at(index),
                            segment.get_base())
      .value_or(0);
}

// Returns a reader for the fields after the magic. It is in the failed state if they are invalid.
ByteReader read_identity(std::string_view header) {
  if (header.size() < Segment::kHeaderBytes) header = {};
  ByteReader reader(strip_checksum(header.substr(0, kIdentityBytes)).value_or(""));
  if (reader.read_bytes(kMagic.size()) != kMagic) reader.fail();
  return reader;
}

}  // namespace

CorruptionError make_missing_segment_error(const Directory& directory, Address base) {
  return make_corruption_error(directory.get_path() / Segment::make_name(base), "file is missing");
}

std::string Segment::make_name(Address base) { return format_file_name(base, kSegmentExtension); }

std::vector<Address> Segment::list_bases(const Directory& directory) {
  return {std::from_range, list_numbered_files(directory, kSegmentExtension) | std::views::keys};
}

std::shared_ptr<Segment> Segment::open(Directory& directory, Address base, Access access) {
  const auto file = directory.open(make_name(base), access);
  return file ? std::make_shared<Segment>(directory, base, *file, access) : nullptr;
}

Segment::Segment(const Directory& directory, Address base, const File& file, Access access)
    : base_(base), path_(directory.get_path() / make_name(base)), mapping_(file.map(access)) {}

Position Segment::write_header(File& file, std::uint64_t store_id, const Position& previous,
                               const LogMetadata& metadata) const {
  std::string header(kMagic);
  for (const std::uint64_t field :
       {store_id, base_, get_end(), previous.sequence, previous.chained_checksum}) {
    append_fixed(header, field);
  }
  append_checksum(header);
  header.resize(kMetadataOffset);
  header += encode_slot(metadata, base_);
  // Like every record, the first is preceded by the checksum that it chains from.
  header.resize(kHeaderBytes - kChecksumBytes);
  append_fixed(header, previous.chained_checksum);
  file.write(0, header);
  return {base_, base_ + kHeaderBytes, previous.sequence, previous.chained_checksum};
}

std::optional<Position> Segment::read_header(std::uint64_t store_id) const {
  ByteReader reader = read_identity(mapping_.view());
  for (const std::uint64_t expected : {store_id, base_, get_end()}) {
    if (reader.read_fixed<std::uint64_t>() != expected || !reader.is_ok()) return std::nullopt;
  }
  return Position{base_, base_ + kHeaderBytes, reader.read_fixed<std::uint64_t>(),
                  reader.read_fixed<std::uint64_t>()};
}

std::optional<std::uint64_t> Segment::read_store_id() const {
  ByteReader reader = read_identity(mapping_.view());
  return reader.is_ok() ? std::optional(reader.read_fixed<std::uint64_t>()) : std::nullopt;
}

bool Segment::has_foreign_header(std::uint64_t store_id) const {
  ByteReader reader = read_identity(mapping_.view());
  return reader.is_ok() && (reader.read_fixed<std::uint64_t>() != store_id ||
                            reader.read_fixed<std::uint64_t>() != base_);
}

void Segment::write_sync_mark(File& file, const Position& synced) const {
  file.write(kSyncMarkOffset, encode_slot(synced, base_));
}

Position Segment::read_sync_mark() const {
  return read_slot<Position>(mapping_.view(), kSyncMarkOffset, base_).value_or(Position{});
}

void Segment::write_blob_mark(File& file, Address synced) const {
  const std::size_t older = read_blob_slot(*this, 0) <= read_blob_slot(*this, 1) ? 0 : 1;
  file.write(kBlobMarkOffsets.at(older), encode_slot(synced, base_));
}

Address Segment::read_blob_mark() const {
  return std::max(read_blob_slot(*this, 0), read_blob_slot(*this, 1));
}

void Segment::write_append_mark(File& file, Address end_record_address) const noexcept {
  try {
    if (const auto id = get_page_cache_id(path_)) {
      file.write(kAppendMarkOffset, encode_slot(AppendMark{*id, end_record_address}, base_));
    }
  } catch (const std::exception&) {
    // Without the mark, recovery attributes a corrupt tail to a power loss.
  }
}

void Segment::clear_append_mark(File& file) noexcept {
  constexpr std::array<char, sizeof(AppendMark) + kChecksumBytes> kZeros{};
  try {
    if (file.get_status().link_count > 1) return;
    file.write(kAppendMarkOffset, {kZeros.data(), kZeros.size()});
  } catch (const std::exception&) {
    // Recovery may now report a torn tail as corruption. Repair keeps all earlier records.
  }
}

std::optional<Address> Segment::read_append_mark() const {
  const auto mark = read_slot<AppendMark>(mapping_.view(), kAppendMarkOffset, base_);
  if (!mark || mark->page_cache_id != get_page_cache_id(path_)) return std::nullopt;
  return mark->end_record_address;
}

void Segment::write_metadata(File& file, const LogMetadata& metadata) const {
  file.write(kMetadataOffset, encode_slot(metadata, base_));
}

std::optional<LogMetadata> Segment::read_metadata() const {
  return read_slot<LogMetadata>(mapping_.view(), kMetadataOffset, base_);
}

Record Segment::read_record(Address address) const {
  std::uint64_t chained_checksum = read_checksum_before(address);
  const std::optional<Record> record = decode_record(get_bytes_from(address), chained_checksum);
  if (!record) throw make_corruption_error_at(address, "record checksum mismatch");
  return *record;
}

CorruptionError Segment::make_corruption_error_at(Address address,
                                                  const std::string& message) const {
  return make_corruption_error(path_, message + " at offset " + std::to_string(address - base_));
}

}  // namespace ttlstore::log
