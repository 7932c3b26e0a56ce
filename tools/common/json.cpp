#include "common/json.hpp"

#include <cmath>
#include <format>

#include "codec/json_text.hpp"

namespace ttlstore::tools {

JsonObject& JsonObject::add_number(std::string_view name, std::optional<std::uint64_t> number) {
  formats::append_json_member(prefix_, name, number ? std::to_string(*number) : "null");
  return *this;
}

JsonObject& JsonObject::add_double(std::string_view name, double number) {
  std::string text = std::format("{}", number);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";  // So that parsers read a float.
  formats::append_json_member(prefix_, name, std::isfinite(number) ? text : "null");
  return *this;
}

JsonObject& JsonObject::add_boolean(std::string_view name, bool value) {
  formats::append_json_member(prefix_, name, value ? "true" : "false");
  return *this;
}

JsonObject& JsonObject::add_array(std::string_view name, std::span<const JsonObject> elements) {
  std::string list;
  for (const JsonObject& element : elements)
    list += (list.empty() ? "" : ",") + element.to_string();
  formats::append_json_member(prefix_, name, "[" + list + "]");
  return *this;
}

JsonObject& JsonObject::add_bytes(std::string_view name, std::string_view bytes) {
  formats::append_json_bytes(prefix_, name, bytes);
  return *this;
}

JsonObject& JsonObject::add_deadline(std::optional<TimePoint> deadline) {
  formats::append_json_deadline(prefix_, deadline);
  return *this;
}

JsonObject& JsonObject::add_entry(const Entry& entry) {
  formats::append_json_entry(prefix_, entry);
  return *this;
}

JsonObject& JsonObject::add_properties(const Entry& entry) {
  formats::append_json_properties(prefix_, entry);
  return *this;
}

std::string JsonObject::to_string() const { return prefix_ + "}"; }

}  // namespace ttlstore::tools
