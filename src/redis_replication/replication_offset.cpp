#include "redis_replication/replication_offset.hpp"

#include "base/serialization.hpp"
#include "engine/engine.hpp"
#include "recovery/open_store.hpp"
#include "replication/log_tailer.hpp"

namespace ttlstore::redis_replication {
namespace {

constexpr std::string_view kHexDigits = "0123456789abcdef";
constexpr std::size_t kIdBytes = 20;
constexpr std::uint8_t kFullResyncFlag = 0x80;

// Marks the source as Redis, since no store reaches this sequence number. It also makes everything
// that the replica has synced count as durable.
constexpr std::uint64_t kRedisSyncedSequence = UINT64_MAX;

// Stored in the directory id field, which must be nonzero.
std::uint64_t make_position_tag(const log::Position& end) { return end.chained_checksum | 1; }

ReplicationOffset decode_offset(std::string_view bytes) {
  ByteReader reader(bytes);
  ReplicationOffset offset;
  for (const unsigned char byte : reader.read_bytes(kIdBytes)) {
    offset.replication_id += {kHexDigits[byte >> 4], kHexDigits[byte & 15]};
  }
  offset.database = reader.read_fixed<std::uint16_t>();
  offset.selected_database = reader.read_fixed<std::uint16_t>();
  const auto packed = reader.read_fixed<std::uint64_t>();
  offset.offset = packed >> 8;
  offset.skipped_key_types = static_cast<std::uint8_t>(packed % kFullResyncFlag);
  offset.needs_full_resync = (packed & kFullResyncFlag) != 0;
  return offset;
}

}  // namespace

bool is_replication_id(std::string_view text) {
  return text.size() == 2 * kIdBytes && text.find_first_not_of(kHexDigits) == std::string::npos;
}

std::string encode_offset(const ReplicationOffset& offset) {
  std::string bytes;
  for (std::size_t index = 0; index < offset.replication_id.size(); index += 2) {
    bytes += static_cast<char>(kHexDigits.find(offset.replication_id[index]) << 4 |
                               kHexDigits.find(offset.replication_id[index + 1]));
  }
  append_fixed(bytes, offset.database);
  append_fixed(bytes, offset.selected_database);
  append_fixed<std::uint64_t>(bytes, offset.offset << 8 | offset.skipped_key_types |
                                         (offset.needs_full_resync ? kFullResyncFlag : 0));
  return bytes;
}

log::SourceState to_source_state(const ReplicationOffset& offset, const log::Position& end,
                                 UnixMillis now) {
  const std::string bytes = encode_offset(offset);
  ByteReader reader(bytes);
  const auto position = read_fields<log::Position>(reader);
  return {make_position_tag(end), end.sequence, kRedisSyncedSequence, position, now, now};
}

std::optional<ReplicationOffset> from_source_state(const log::SourceState& state) {
  if (state.synced_sequence != kRedisSyncedSequence) return std::nullopt;
  std::string bytes;
  append_fields(bytes, state.position);
  return decode_offset(bytes);
}

std::optional<ReplicationOffset> find_logged_offset(store::Engine& engine) {
  try {
    auto tailer = replication::LogTailer::open_at(engine.directory, engine.get_log_end().sequence);
    for (const log::Record& record : tailer.peek_batch()) {
      if (log::is_replication_offset(record)) return decode_offset(record.key);
    }
  } catch (const Error& error) {
    if (error.code() != Errc::log_trimmed) throw;
  }
  return std::nullopt;
}

std::optional<ReplicationOffset> recover_offset(store::Engine& engine) {
  const log::SourceState latest = engine.get_log_metadata().source;
  std::optional<ReplicationOffset> offset = from_source_state(latest);
  if (!offset) return std::nullopt;
  const store::ReplicationInfo info = engine.role.get_info();
  if (!info.role_state.needs_full_resync) {
    for (const auto& state : {latest, store::load_manifest(engine.directory).log_metadata.source}) {
      const bool is_current =
          state.sequence == info.end.sequence && state.directory_id == make_position_tag(info.end);
      if (is_current) return from_source_state(state);
    }
    if (auto logged = find_logged_offset(engine)) return logged;
  }
  offset->needs_full_resync = true;
  return offset;
}

}  // namespace ttlstore::redis_replication
