// Consecutive log records sent from a source to a replica. docs/formats.md has the encoding.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <ttlstore/error.hpp>
#include <ttlstore/options.hpp>

#include "base/serialization.hpp"
#include "manifest/replication_info.hpp"

namespace ttlstore::replication {

inline constexpr std::string_view kChunkMagic = "\x89ttlfeed";

// A chunk has the lowest version that can express it, so older releases read all that they can.
inline constexpr std::uint32_t kPlainChunkVersion = 1;
inline constexpr std::uint32_t kReferringChunkVersion = 2;  // A SET refers to earlier pieces.
inline constexpr std::uint32_t kPieceChunkVersion = 3;

inline Error make_chunk_error(const char* message) {
  return {Errc::bad_input, std::string("the chunk ") + message + "; fetch it again"};
}

struct ValueId {
  std::uint64_t size = 0;
  std::uint64_t checksum = 0;

  void serialize(auto& io) { io(size, checksum); }
  bool operator==(const ValueId&) const = default;
};

inline ValueId get_value_id(const blob::Reference& reference) {
  return {reference.value_size, reference.value_checksum};
}

// Describes part of a large value. All its pieces precede the batch that sets it.
struct ValuePiece {
  std::uint64_t sequence = 0;  // Of the SET.
  ValueId value{};
  std::uint64_t offset = 0;
  std::uint64_t key_size = 0;  // Only the piece at offset 0 has the key.
  std::uint64_t checksum = 0;  // Of Chunk::bytes.

  void serialize(auto& io) { io(sequence, value, offset, key_size, checksum); }
};

struct Chunk {
  store::ReplicationInfo source{};  // As of the last record, without the terms.
  log::Position start{};
  std::uint64_t latest_sequence = 0;  // The source's latest known sequence number.

  // Complete batches in the log's encoding, or with `piece` the key and that part of the value.
  std::string_view bytes{};
  std::vector<log::Record> records{};  // One with a blob has only the fields of its ValueId.
  std::optional<ValuePiece> piece{};

  [[nodiscard]] std::uint32_t get_version() const {
    if (piece) return kPieceChunkVersion;
    return std::ranges::any_of(records, &log::Record::has_blob_fields) ? kReferringChunkVersion
                                                                       : kPlainChunkVersion;
  }

  void serialize(auto& io) { io(source, start, latest_sequence); }
};

// Leaves out `chunk.bytes` after the first `max_bytes`.
inline void encode_chunk(const Chunk& chunk, std::string& out, std::size_t max_bytes = SIZE_MAX) {
  out = kChunkMagic;
  append_fixed(out, chunk.get_version());
  append_fields(out, Chunk{chunk.source, chunk.start, chunk.latest_sequence});
  if (chunk.piece) append_fields(out, *chunk.piece);
  append_checksum(out);
  out += chunk.bytes.substr(0, max_bytes);
}

// Returns the number of bytes that encode_chunk() writes before `chunk.bytes`.
[[nodiscard]] inline std::size_t get_chunk_header_size(const Chunk& chunk = {}) {
  std::string header;
  encode_chunk(chunk, header, 0);
  return header.size();
}

[[nodiscard]] inline bool is_valid_piece(const ValuePiece& piece, std::string_view bytes) {
  return piece.checksum == compute_checksum(bytes) &&
         piece.key_size <= std::min(bytes.size(), max_key_size) &&
         piece.value.size <= max_streamed_value_size && piece.offset < piece.value.size &&
         bytes.size() - piece.key_size <= piece.value.size - piece.offset;
}

// Verifies every checksum, and throws Errc::bad_input on a mismatch. The result points into
// `bytes`.
[[nodiscard]] inline Chunk decode_chunk(std::string_view bytes) {
  ByteReader reader(bytes);
  if (reader.read_bytes(kChunkMagic.size()) != kChunkMagic)
    throw make_chunk_error("has an invalid magic number");
  const auto version = reader.read_fixed<std::uint32_t>();
  auto chunk = read_fields<Chunk>(reader);
  if (version == kPieceChunkVersion) chunk.piece = read_fields<ValuePiece>(reader);
  reader.read_bytes(kChecksumBytes);
  const std::string_view header = bytes.substr(0, bytes.size() - reader.get_remaining().size());
  if (!reader.is_ok() || !strip_checksum(header) || version > kPieceChunkVersion) {
    throw make_chunk_error(version > kPieceChunkVersion ? "is corrupt, or from a newer release"
                                                        : "is truncated or corrupt");
  }
  chunk.bytes = reader.get_remaining();
  const std::string_view batches = chunk.piece ? std::string_view() : chunk.bytes;
  log::Position position = chunk.start;
  for (position.address = 0; position.address < batches.size();) {
    if (!log::decode_batch(batches.substr(position.address), position, chunk.records)) break;
  }
  const auto has_local_fields = [](const log::Record& record) {
    return record.previous_blob || (record.blob && record.op != Op::set);
  };
  if (version != chunk.get_version() || std::ranges::any_of(chunk.records, has_local_fields) ||
      (chunk.piece && !is_valid_piece(*chunk.piece, chunk.bytes)) ||
      position.address != batches.size() || position.sequence != chunk.source.end.sequence ||
      position.chained_checksum != chunk.source.end.chained_checksum) {
    throw make_chunk_error("is truncated or corrupt");
  }
  return chunk;
}

}  // namespace ttlstore::replication
