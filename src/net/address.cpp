#include "net/address.hpp"

#include <asio/ip/address.hpp>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <format>

#include <ttlstore/error.hpp>

#include "base/text.hpp"
#include "platform/socket_options.hpp"

namespace ttlstore::net {
namespace {

constexpr std::string_view kSchemeSeparator = "://";
constexpr std::size_t kNotFound = std::string_view::npos;

[[noreturn]] void throw_invalid_address(const std::string& cause) {
  throw Error(Errc::invalid_argument, cause);
}

template <class Number>
std::optional<Number> parse_unsigned(std::string_view text, int base = 10) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, base);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

std::string decode_percent_escapes(std::string_view text) {
  std::string bytes;
  for (std::size_t index = 0; index < text.size(); ++index) {
    if (text[index] != '%') {
      bytes += text[index];
      continue;
    }
    const auto byte = parse_unsigned<std::uint8_t>(text.substr(index + 1, 2), 16);
    index += 2;
    if (!byte || index >= text.size())
      throw_invalid_address("invalid escape in the credentials; write a literal % as %25");
    bytes += static_cast<char>(*byte);
  }
  return bytes;
}

// Returns whether `scheme` denotes a Unix socket.
bool parse_scheme(const std::string& scheme, Address& address) {
  for (const std::string name : {"ttlstore", "redis", "valkey"}) {
    address.server_type =
        name == "ttlstore" ? Address::ServerType::ttlstore : Address::ServerType::redis;
    address.uses_tls = scheme == name + "s";
    if (scheme == name || address.uses_tls) return false;
    if (scheme == name + "+unix") return true;
  }
  throw_invalid_address(
      "invalid scheme; expected ttlstore:// or redis://, ttlstores:// or rediss:// for TLS, "
      "or ttlstore+unix:// or redis+unix:// for a Unix socket");
}

void parse_host_and_port(std::string_view text, Address& address) {
  const bool is_bracketed = text.starts_with('[');
  const std::size_t end = text.find(is_bracketed ? ']' : ':');
  if (is_bracketed ? end == kNotFound : std::ranges::count(text, ':') > 1) {
    throw_invalid_address("an IPv6 address must be in brackets, as in [::1]:6379");
  }
  address.host = is_bracketed ? text.substr(1, end - 1) : text.substr(0, end);
  const auto is_host_character = [](unsigned char byte) {
    return std::isalnum(byte) != 0 || std::string_view("-._:%").contains(static_cast<char>(byte));
  };
  if (address.host.empty() || !std::ranges::all_of(address.host, is_host_character)) {
    throw_invalid_address("the host is missing or invalid");
  }
  text.remove_prefix(address.host.size() + (is_bracketed ? 2 : 0));
  if (text.empty()) return;
  address.port = parse_unsigned<std::uint16_t>(text.substr(1)).value_or(0);
  if (text.front() != ':' || address.port == 0)
    throw_invalid_address("the port must be a number from 1 to 65535");
}

}  // namespace

std::string Address::get_name() const {
  const std::string scheme = server_type == ServerType::ttlstore ? "ttlstore" : "redis";
  if (!socket_path.empty()) return scheme + "+unix://" + socket_path;
  return std::format("{}{}://{}:{}{}", scheme, uses_tls ? "s" : "",
                     host.contains(':') ? "[" + host + "]" : host, port,
                     database == 0 ? "" : std::format("/{}", database));
}

bool Address::exposes_password() const {
  std::error_code error;
  const asio::ip::address ip = asio::ip::make_address(host, error);
  const bool is_loopback = error ? host == "localhost" : ip.is_loopback();
  return password && !uses_tls && socket_path.empty() && !is_loopback;
}

bool is_address(std::string_view text) { return text.contains(kSchemeSeparator); }

Address parse_address(std::string_view text) {
  Address address;
  const std::size_t scheme_end = text.find(kSchemeSeparator);
  const std::string_view scheme = text.substr(0, scheme_end == kNotFound ? 0 : scheme_end);
  const bool is_unix = parse_scheme(to_lower(scheme), address);
  text.remove_prefix(scheme_end + kSchemeSeparator.size());

  // Split at the last @, so that no part of a password is parsed as a host and printed.
  if (const std::size_t at = text.rfind('@'); at != kNotFound && !text.starts_with('/')) {
    const std::string_view credentials = text.substr(0, at);
    const std::size_t colon = credentials.find(':');
    address.user = decode_percent_escapes(credentials.substr(0, colon));
    if (colon != kNotFound && colon + 1 < credentials.size())
      address.password = decode_percent_escapes(credentials.substr(colon + 1));
    text.remove_prefix(at + 1);
  }
  if (text.contains('?')) throw_invalid_address("query options (?) are not supported");
  if (is_unix) {
    if (!text.starts_with('/'))
      throw_invalid_address("the socket path must be absolute, as in redis+unix:///run/redis.sock");
    if (text.contains('@') && text.find(':') < text.rfind('@')) {
      throw_invalid_address(
          "credentials must precede the socket path, as in redis+unix://:PASSWORD@/redis.sock");
    }
    if (text.size() > get_max_socket_path_size())
      throw_invalid_address("the socket path is too long");
    address.socket_path = text;
    return address;
  }
  const std::size_t slash = text.find('/');
  parse_host_and_port(text.substr(0, slash), address);
  if (slash == kNotFound || slash + 1 == text.size()) return address;
  const auto database = parse_unsigned<std::uint32_t>(text.substr(slash + 1));
  if (!database) throw_invalid_address("only a database number may follow the port");
  if (*database != 0 && address.server_type == Address::ServerType::ttlstore) {
    throw_invalid_address("a ttlstore server has only database 0");
  }
  address.database = *database;
  return address;
}

}  // namespace ttlstore::net
