#include "codec/json_text.hpp"

#include <modp_b64.h>

#include <algorithm>
#include <format>

#include "codec/unicode.hpp"

namespace ttlstore::formats {
namespace {

void append_character(std::string& json, const Character& character) {
  constexpr std::string_view kWithShortEscape = "\"\\\n\r\t\b\f";
  constexpr std::string_view kShortEscapes = "\"\\nrtbf";
  if (const std::size_t index = kWithShortEscape.find(character.bytes[0]);
      index != std::string::npos) {
    json += '\\';
    json += kShortEscapes[index];
  } else if (character.is_control()) {
    json += std::format("\\u{:04x}", character.code_point & 0xffffU);
  } else {
    json += character.bytes;
  }
}

void append_escaped(std::string& json, std::string_view rest) {
  const auto is_plain = [](char byte) {
    return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
  };
  while (!rest.empty()) {
    const auto plain_size = std::ranges::find_if_not(rest, is_plain) - rest.begin();
    json.append(rest.data(), plain_size);
    rest.remove_prefix(plain_size);
    if (rest.starts_with('"')) {  // Values are often JSON themselves.
      json += '\\';
      json += '"';
      rest.remove_prefix(1);
    } else if (!rest.empty()) {
      append_character(json, take_character(rest));
    }
  }
}

void append_json_string(std::string& json, std::string_view text) {
  json += '"';
  append_escaped(json, text);
  json += '"';
}

void begin_member(std::string& json, std::string_view name) {
  if (json.back() != '{') json += ',';
  append_json_string(json, name);
  json += ':';
}

}  // namespace

void append_json_member(std::string& json, std::string_view name, std::string_view text) {
  begin_member(json, name);
  json += text;
}

void append_json_bytes(std::string& json, std::string_view name, std::string_view bytes,
                       const std::function<void()>& flush) {
  constexpr std::size_t kPieceBytes = 192_KiB;  // A multiple of 3, so base64 pads only the last.
  const bool is_text = is_utf8(bytes);
  begin_member(json, is_text ? name : std::string(name) + "_base64");
  json += '"';
  while (!bytes.empty()) {
    std::size_t size = std::min(bytes.size(), kPieceBytes);
    if (is_text) {
      // A piece includes the continuation bytes of its last character.
      while (size < bytes.size() && (bytes[size] & 0xc0) == 0x80) ++size;
      append_escaped(json, bytes.substr(0, size));
    } else {
      json += modp::b64_encode(bytes.data(), size);
    }
    bytes.remove_prefix(size);
    if (flush && !bytes.empty()) flush();
  }
  json += '"';
}

void append_json_properties(std::string& json, const Entry& entry) {
  append_json_deadline(json, entry.deadline);
  if (entry.stale_for.count() != 0)
    append_json_member(json, "stale_for_ms", std::to_string(entry.stale_for.count()));
  if (!entry.metadata.empty()) append_json_bytes(json, "metadata", entry.metadata);
  if (entry.tags.empty()) return;
  const bool is_text = std::ranges::all_of(entry.tags, is_utf8);
  append_json_member(json, is_text ? "tags" : "tags_base64", "[");
  for (const std::string& tag : entry.tags) {
    append_json_string(json, is_text ? tag : modp::b64_encode(tag.data(), tag.size()));
    json += ',';
  }
  json.back() = ']';
}

std::string quote_name(std::string_view name) {
  constexpr std::size_t kMaxQuotedBytes = 64;
  std::string quoted;
  append_json_string(quoted, name.substr(0, kMaxQuotedBytes));
  return name.size() > kMaxQuotedBytes ? quoted + "..." : quoted;
}

}  // namespace ttlstore::formats
