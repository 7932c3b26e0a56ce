// The wire protocol between a replica and its source server. See docs/formats.md.
#pragma once

#include <cstdint>
#include <format>
#include <iterator>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <ttlstore/error.hpp>
#include <ttlstore/options.hpp>

#include "base/serialization.hpp"
#include "log/log_metadata.hpp"
#include "manifest/replication_info.hpp"
#include "platform/entropy.hpp"

namespace ttlstore::remote_replication {

inline constexpr std::string_view kProtocolVersion = "1";

inline constexpr std::string_view kSyncCommand = "ttlsync";

// Snapshots and chunks are split into fragments of at most this size, so that a message needs
// little memory and does not delay heartbeats.
inline constexpr std::size_t kMaxFragmentBytes = 512_KiB;
inline constexpr std::size_t kMaxMessageBytes = 2 * kMaxFragmentBytes;

enum class RequestType : std::uint8_t { source_info, resume, full_resync };

// A replica sends one request per connection.
struct Request {
  RequestType type = RequestType::source_info;
  std::uint64_t heartbeat_ms = 0;
  std::uint64_t process_token = 0;  // The replica's get_process_token().
  store::ReplicationInfo target{};  // Only for `resume`, like `source_state`. Omits the terms.
  log::SourceState source_state{};

  void serialize(auto& io) { io(type, heartbeat_ms, process_token, target, source_state); }
};

// Returns a random per-process id, with which a server detects that it is replicating itself.
[[nodiscard]] inline std::uint64_t get_process_token() {
  static const std::uint64_t id = generate_random_id();
  return id;
}

// Convert to and from a command's arguments. Decoding throws Errc::newer_format or Errc::bad_input.
[[nodiscard]] inline std::vector<std::string> encode_request(const Request& request) {
  std::string encoded;
  append_fields(encoded, request);
  append_checksum(encoded);
  return {std::string(kSyncCommand), std::string(kProtocolVersion), encoded};
}

[[nodiscard]] inline Request decode_request(std::span<const std::string> arguments) {
  if (arguments.size() > 1 && arguments[1] != kProtocolVersion) {
    throw Error(Errc::newer_format, std::format("the source supports only replication protocol "
                                                "version {}; upgrade ttlstore on the source",
                                                kProtocolVersion));
  }
  ByteReader encoded(arguments.size() == 3 ? strip_checksum(arguments[2]).value_or("") : "");
  auto request = read_fields<Request>(encoded);
  if (!encoded.is_ok() || !encoded.is_at_end() || request.type > RequestType::full_resync) {
    throw Error(Errc::bad_input, "invalid replication request");
  }
  return request;
}

// A message from the source to the replica.
struct Message {
  enum class Kind : char {
    heartbeat = 'H',
    source_info = 'V',
    cannot_resume = 'N',
    snapshot_fragment = 'S',
    snapshot_end = 'T',
    log_start = 'L',
    chunk_fragment = 'P',
    chunk_end = 'C',  // Carries the last fragment.
    log_end = 'E',    // The replica has caught up; more chunks may follow.
    failure = 'F',
  };

  Kind kind = Kind::heartbeat;
  std::string_view payload{};
};

struct LogStart {
  std::uint64_t latest_sequence = 0;

  void serialize(auto& io) { io(latest_sequence); }
};

// In the payload, the error text follows these fields.
struct Failure {
  std::uint32_t code = 0;  // An Errc.
  bool was_log_reset = false;

  void serialize(auto& io) { io(code, was_log_reset); }
};

// Appends `message` to `out` as a RESP bulk string.
// The kind is the checksum's seed, so the checksum covers it without a copy of the payload.
inline void append_message(std::string& out, const Message& message) {
  const char kind = static_cast<char>(message.kind);
  std::format_to(std::back_inserter(out), "${}\r\n", 1 + message.payload.size() + kChecksumBytes);
  out.append(1, kind).append(message.payload);
  append_fixed(out, compute_checksum(message.payload, static_cast<std::uint8_t>(kind)));
  out += "\r\n";
}

// Decodes the contents of that bulk string. Returns nullopt if `bytes` is corrupt.
[[nodiscard]] inline std::optional<Message> decode_message(std::string_view bytes) {
  if (bytes.empty()) return std::nullopt;
  const auto payload = strip_checksum(bytes.substr(1), static_cast<std::uint8_t>(bytes.front()));
  if (!payload) return std::nullopt;
  return Message{static_cast<Message::Kind>(bytes.front()), *payload};
}

}  // namespace ttlstore::remote_replication
