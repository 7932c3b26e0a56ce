#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>

#include "engine/blob_stream.hpp"
#include "replication/chunk.hpp"

namespace ttlstore::replication {

// Writes the pieces of large values to a replica's blob files, and keeps each value until the batch
// that refers to it is applied.
class ValueStager {
 public:
  explicit ValueStager(store::Engine& engine) : engine_(engine) {}

  // Skips the bytes that it already has. May be repeated after an error.
  void add_piece(const Chunk& chunk) {
    const ValuePiece& piece = chunk.piece.value();
    store::check_write_size(piece.value.size, engine_.quota.get_limits());
    const std::string_view key = chunk.bytes.substr(0, piece.key_size);
    const std::string_view bytes = chunk.bytes.substr(piece.key_size);
    auto found = values_.find(piece.sequence);
    if (piece.offset == 0 &&
        (found == values_.end() || found->second.id != piece.value || found->second.key != key)) {
      found = values_
                  .insert_or_assign(piece.sequence,
                                    Value{piece.value, std::string(key),
                                          std::make_unique<store::BlobStream>(engine_, key)})
                  .first;
    }
    if (found == values_.end() || found->second.id != piece.value)
      throw_missing_piece(piece.sequence);
    Value& value = found->second;
    if (value.blob) return;
    if (piece.offset > value.stream->size()) throw_missing_piece(piece.sequence);
    value.stream->write(bytes.substr(std::min(bytes.size(), value.stream->size() - piece.offset)));
    if (value.stream->size() < value.id.size) return;
    value.blob = value.stream->finish();
    value.stream.reset();
    if (value.blob && value.blob->reference.value_checksum == value.id.checksum) return;
    values_.erase(found);
    throw make_chunk_error("completes a value that does not match its checksum");
  }

  // Points each record that was sent without its value to the staged blob.
  void bind_blobs(std::span<log::Record> records) const {
    for (log::Record& record : records) {
      if (!record.blob) continue;
      const auto found = values_.find(record.sequence);
      if (found == values_.end()) throw_missing_piece(record.sequence);
      const Value& value = found->second;
      if (!value.blob || value.key != record.key || value.id != get_value_id(*record.blob))
        throw_missing_piece(record.sequence);
      record.blob = blob::ReferenceView(value.blob->reference);
    }
  }

  void discard_through(std::uint64_t sequence) {
    values_.erase(values_.begin(), values_.upper_bound(sequence));
  }
  void discard_all() { values_.clear(); }

 private:
  struct Value {
    ValueId id;
    std::string key;
    std::unique_ptr<store::BlobStream> stream;  // Null once `blob` is set.
    std::optional<blob::PendingBlob> blob{};
  };

  [[noreturn]] static void throw_missing_piece(std::uint64_t sequence) {
    throw Error(Errc::out_of_order, "the replica lacks a piece of the value of sequence " +
                                        std::to_string(sequence) +
                                        "; send the chunks again from its position");
  }

  store::Engine& engine_;
  std::map<std::uint64_t, Value> values_;  // By sequence number.
};

}  // namespace ttlstore::replication
