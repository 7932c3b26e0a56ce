#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ttlstore::net {

inline constexpr std::uint16_t kDefaultPort = 6379;

// A parsed server URL:
//
//   ttlstore://[USER[:PASSWORD]@]HOST[:PORT]    ttlstores:// for TLS
//   redis://[USER[:PASSWORD]@]HOST[:PORT][/DB]  rediss:// for TLS; or valkey:// and valkeys://
//   ttlstore+unix://[USER[:PASSWORD]@]/PATH     also redis+unix:// and valkey+unix://
//
// An IPv6 HOST is in brackets. USER and PASSWORD may have %XX escapes.
struct Address {
  enum class ServerType : std::uint8_t { ttlstore, redis };

  ServerType server_type = ServerType::ttlstore;
  bool uses_tls = false;
  std::string host{};  // Without brackets. Empty for a Unix socket.
  std::uint16_t port = kDefaultPort;
  std::string socket_path{};
  std::uint32_t database = 0;
  std::string user{};
  std::optional<std::string> password{};

  // Formats the URL without the user and the password, for use in messages.
  [[nodiscard]] std::string get_name() const;

  // Whether `password` is set and may cross a network unencrypted.
  [[nodiscard]] bool exposes_password() const;
};

// Whether `text` is a URL, valid or not, rather than a path.
[[nodiscard]] bool is_address(std::string_view text);

// Throws Errc::invalid_argument. The message never quotes `text`, which may hold a password.
[[nodiscard]] Address parse_address(std::string_view text);

}  // namespace ttlstore::net
