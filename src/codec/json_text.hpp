// Writes JSON that is safe for a terminal. Each `append_` adds members to the object that is open
// at the end of `json`.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include <ttlstore/snapshot.hpp>

namespace ttlstore::formats {

// `text` must be valid JSON.
void append_json_member(std::string& json, std::string_view name, std::string_view text);

// If `bytes` is not UTF-8, encodes it in base64 and appends "_base64" to `name`. Calls `flush`,
// which may empty `json`, between the pieces of a long string.
void append_json_bytes(std::string& json, std::string_view name, std::string_view bytes,
                       const std::function<void()>& flush = {});

// Appends "expires_at_ms" if `deadline` is set.
inline void append_json_deadline(std::string& json, std::optional<TimePoint> deadline) {
  if (!deadline) return;
  append_json_member(json, "expires_at_ms", std::to_string(deadline->time_since_epoch().count()));
}

// Appends the deadline, and "metadata", "tags" and "stale_for_ms" where `entry` has them. If a tag
// is not UTF-8, all are in "tags_base64".
void append_json_properties(std::string& json, const Entry& entry);

inline void append_json_entry(std::string& json, const Entry& entry,
                              const std::function<void()>& flush = {}) {
  append_json_bytes(json, "key", entry.key);
  append_json_bytes(json, "value", entry.value, flush);
  append_json_properties(json, entry);
}

// Returns a prefix of the untrusted `name` as a JSON string, for use in error messages.
[[nodiscard]] std::string quote_name(std::string_view name);

}  // namespace ttlstore::formats
