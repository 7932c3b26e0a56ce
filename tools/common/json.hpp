#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <ttlstore/snapshot.hpp>

namespace ttlstore::tools {

// One line of JSON Lines. Members keep the order in which they were added.
class JsonObject {
 public:
  // Writes null for std::nullopt.
  JsonObject& add_number(std::string_view name, std::optional<std::uint64_t> number);
  JsonObject& add_double(std::string_view name, double number);
  JsonObject& add_boolean(std::string_view name, bool value);
  JsonObject& add_array(std::string_view name, std::span<const JsonObject> elements);

  // Invalid UTF-8 is encoded in base64, in a member called NAME_base64.
  JsonObject& add_bytes(std::string_view name, std::string_view bytes);

  // Adds "expires_at_ms" if there is a deadline.
  JsonObject& add_deadline(std::optional<TimePoint> deadline);

  // Adds the members that every program uses for a stored entry.
  JsonObject& add_entry(const Entry& entry);

  // Adds the deadline and the attributes of `entry`, under the names that dumps use.
  JsonObject& add_properties(const Entry& entry);

  // The result has no control characters and no trailing newline.
  [[nodiscard]] std::string to_string() const;

 private:
  std::string prefix_ = "{";
};

}  // namespace ttlstore::tools
