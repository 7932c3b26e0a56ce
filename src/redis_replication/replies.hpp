// Reply parsing shared by inbound and outbound replication.
#pragma once

#include <algorithm>
#include <array>
#include <format>
#include <string_view>

#include <ttlstore/error.hpp>

#include "codec/json_text.hpp"
#include "net/resp_client.hpp"

namespace ttlstore::redis_replication {

// Consumes and returns the first token of `text`, and skips the space after it.
inline std::string_view take_token(std::string_view& text) {
  const std::string_view token = text.substr(0, text.find(' '));
  text.remove_prefix(std::min(token.size() + 1, text.size()));
  return token;
}

// Throws for the error reply `text` to `request`: net::ConnectionError if the error is transient,
// such as LOADING, and otherwise Errc::invalid_argument.
[[noreturn]] inline void throw_error_reply(const net::Address& server, std::string_view request,
                                           std::string_view text) {
  constexpr std::array kTransientCodes{"LOADING",      "BUSY",     "CLUSTERDOWN", "MASTERDOWN",
                                       "NOMASTERLINK", "READONLY", "OOM",         "NOREPLICAS",
                                       "MISCONF",      "TRYAGAIN"};
  const std::string message =
      std::format("{} rejected {}: {}", server.get_name(), request, formats::quote_name(text));
  if (std::ranges::contains(kTransientCodes, take_token(text))) throw net::ConnectionError(message);
  throw Error(Errc::invalid_argument, message);
}

// Returns the field `name` of the INFO reply `info`, or an empty string if it is missing.
[[nodiscard]] inline std::string_view get_info_field(const net::Reply& info,
                                                     std::string_view name) {
  const std::string label = std::format("\n{}:", name);
  const std::size_t start = info.text.find(label);
  if (start == std::string::npos) return {};
  const std::string_view rest = std::string_view(info.text).substr(start + label.size());
  return rest.substr(0, rest.find('\r'));
}

}  // namespace ttlstore::redis_replication
