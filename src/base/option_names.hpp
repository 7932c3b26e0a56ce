// Parses the names of option values. Each error is the list of valid names.
#pragma once

#include <expected>
#include <string>
#include <string_view>

#include <ttlstore/options.hpp>

namespace ttlstore {

// The inverse of to_string().
[[nodiscard]] inline std::expected<Eviction, std::string> parse_policy(std::string_view name) {
  std::string valid_names;
  for (int number = 0; number <= static_cast<int>(Eviction::allkeys_adaptive); ++number) {
    const auto policy = static_cast<Eviction>(number);
    if (name == to_string(policy)) return policy;
    valid_names.append(valid_names.empty() ? "" : ", ").append(to_string(policy));
  }
  return std::unexpected(valid_names);
}

[[nodiscard]] inline std::expected<Sync, std::string> parse_sync_mode(std::string_view name) {
  if (name == "everysec") return Sync::everysec;
  if (name == "always") return Sync::always;
  if (name == "no") return Sync::no;
  return std::unexpected("always, everysec, no");
}

}  // namespace ttlstore
