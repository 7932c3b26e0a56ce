#include "formats/jsonl_reader.hpp"

#include <modp_b64.h>
#include <simdjson.h>

#include <algorithm>
#include <cmath>
#include <format>

#include <ttlstore/options.hpp>

#include "base/attributes.hpp"
#include "base/text.hpp"
#include "codec/json_line_scanner.hpp"
#include "codec/json_text.hpp"
#include "codec/unicode.hpp"
#include "formats/time_units.hpp"

namespace ttlstore::formats {
namespace {

namespace json = simdjson::ondemand;

// A line is read in chunks of this size. A line of one chunk is scanned only if it is invalid.
constexpr std::size_t kLineChunkSize = 1_MiB;
constexpr int kMaxNestingDepth = 500;
constexpr std::string_view kJsonSpace = " \t\r\n";

// simdjson checks only what is visited.
void validate_json(json::value value, int depth = 0) {
  if (depth > kMaxNestingDepth) throw InvalidLine("the JSON is nested too deeply");
  switch (json::json_type(value.type())) {
    case json::json_type::object:
      for (json::field member : value.get_object()) {
        static_cast<void>(member.unescaped_key().value());
        validate_json(member.value(), depth + 1);
      }
      break;
    case json::json_type::array:
      for (json::value element : value.get_array()) validate_json(element, depth + 1);
      break;
    case json::json_type::string: static_cast<void>(value.get_string().value()); break;
    case json::json_type::number: static_cast<void>(value.get_double().value()); break;
    case json::json_type::boolean: static_cast<void>(value.get_bool().value()); break;
    default:
      if (!value.is_null()) throw simdjson::simdjson_error(simdjson::N_ATOM_ERROR);
  }
}

std::string_view parse_string(std::string_view name, json::value value) {
  if (value.type() == json::json_type::string) return value.get_string();
  throw InvalidLine(quote_name(name) + " is not a string");
}

std::string_view parse_base64(std::string_view name, json::value value, std::string& bytes) {
  const std::string_view text = parse_string(name, value);
  // The decoder accesses 4 bytes at a time, so both buffers need padding.
  std::string padded(text);
  padded.resize((text.size() + 3) / 4 * 4, '=');
  const std::size_t size = padded.size();
  padded.resize(size + 4);
  bytes.resize(size + 4);
  const std::size_t decoded = modp_b64_decode(bytes.data(), padded.data(), size);
  if (decoded > size) throw InvalidLine(quote_name(name) + " is not base64");
  return {bytes.data(), decoded};
}

std::vector<std::string> parse_tags(std::string_view name, json::value value, bool is_base64) {
  const auto require = [&](bool is_valid) {
    if (!is_valid) throw InvalidLine(quote_name(name) + " is not an array of strings");
  };
  require(value.type() == json::json_type::array);
  std::vector<std::string> tags;
  std::string decoded;
  for (json::value element : value.get_array()) {
    require(element.type() == json::json_type::string);
    tags.emplace_back(is_base64 ? parse_base64(name, element, decoded)
                                : parse_string(name, element));
  }
  return tags;
}

// Programs that keep numbers as doubles write 1000.0 or 1e3. A fraction rounds up.
std::int64_t parse_rounded_integer(std::string_view name, json::value value) {
  std::int64_t count = 0;
  if (value.get_int64().get(count) == simdjson::SUCCESS) return count;
  const double real = std::ceil(value.get_double().value());
  if (std::abs(real) >= 0x1p63) throw InvalidLine(quote_name(name) + " overflows 64 bits");
  return static_cast<std::int64_t>(real);
}

// Some programs write 64-bit integers as strings, to avoid losing precision.
std::optional<std::int64_t> parse_milliseconds(std::string_view name, json::value value) {
  std::optional<std::int64_t> count;
  switch (json::json_type(value.type())) {
    case json::json_type::null: validate_json(value); return std::nullopt;
    case json::json_type::number: count = parse_rounded_integer(name, value); break;
    case json::json_type::string: count = parse_int64(value.get_string()); break;
    default: break;
  }
  if (!count) throw InvalidLine(quote_name(name) + " is not a number of milliseconds");
  // In Redis, -1 means no deadline, so treating it as expired would lose the key.
  if (*count < 0)
    throw InvalidLine(quote_name(name) + " is negative; omit it for no " +
                      (name == "stale_for_ms" ? "stale period" : "deadline"));
  return count;
}

template <class T>
void set_once(std::optional<T>& slot, const T& value, const char* what) {
  if (slot) throw InvalidLine(std::format("the {} is given twice", what));
  slot = value;
}

class LineParser {
 public:
  LineParser(TimePoint now, const JsonlOptions& options) : now_(now), options_(options) {}

  // `line` must be followed by simdjson's padding. The entry is valid until the next call.
  Entry parse(std::string_view line) {
    if (!line.starts_with('{')) throw InvalidLine("the line is not a JSON object");
    key_ = value_ = metadata_ = std::nullopt;
    tags_.reset();
    stale_for_.reset();
    deadline_ = std::nullopt;
    member_name_ = std::nullopt;
    document_ = parser_.iterate(line.data(), line.size(), line.size() + simdjson::SIMDJSON_PADDING);
    for (json::field member : document_.get_object()) {
      member_name_ = member.unescaped_key().value();
      read_member(*member_name_, member.value());
    }
    if (document_.current_location().error() == simdjson::SUCCESS) {
      throw simdjson::simdjson_error(simdjson::TAPE_ERROR);
    }
    if (!key_) throw InvalidLine(R"(missing member "key")");
    if (!value_) throw InvalidLine(R"(missing member "value")");
    if (key_->size() > max_key_size) throw InvalidLine(kKeyTooLargeMessage);
    if (value_->size() > max_value_size) throw InvalidLine(kValueTooLargeMessage);
    if (deadline_ && !options_.literal_times) check_time_unit();
    markers_.count_entry();
    Entry entry{*key_,
                *value_,
                deadline_,
                metadata_.value_or(""),
                std::move(tags_).value_or(std::vector<std::string>()),
                std::chrono::milliseconds(stale_for_.value_or(0))};
    try {
      std::ignore = Attributes::encode(entry);
    } catch (const Error& error) {
      throw InvalidLine(error.what());
    }
    return entry;
  }

  // Throws InvalidLine for `code`, a failure of the latest parse(). `line` starts at column 1.
  [[noreturn]] void throw_parse_error(simdjson::error_code code, std::string_view line) const {
    if (code == simdjson::MEMALLOC) throw std::bad_alloc();
    if (code == simdjson::UTF8_ERROR) {
      throw InvalidLine(
          R"(invalid UTF-8; convert the file, or put bytes in "key_base64" and "value_base64")");
    }
    JsonLineScanner scanner;
    scanner.scan(line);
    scanner.finish();
    if (!member_name_) {
      throw InvalidLine(std::format("{}: expected a member name in double quotes, then a colon",
                                    kInvalidJsonMessage));
    }
    throw InvalidLine(std::format("{}: the error is in or after the member {}", kInvalidJsonMessage,
                                  quote_name(*member_name_)));
  }

  [[nodiscard]] const DumpMarkers& get_markers() const { return markers_; }

 private:
  void read_member(std::string_view name, json::value value) {
    if (name == "key") {
      set_once(key_, parse_string(name, value), "key");
    } else if (name == "value") {
      set_once(value_, parse_value(value), "value");
    } else if (name == "expires_at_ms") {
      set_deadline(std::nullopt, parse_milliseconds(name, value));
    } else if (name == "ttl_ms") {
      set_deadline(now_, parse_milliseconds(name, value));
    } else if (name == "key_base64") {
      set_once(key_, parse_base64(name, value, decoded_key_), "key");
    } else if (name == "value_base64") {
      set_once(value_, parse_base64(name, value, decoded_value_), "value");
    } else if (name == kDumpStartMember) {
      validate_json(value);
      markers_.count_start();
    } else if (name == kDumpEndMember) {
      markers_.count_end(value.get_uint64());
    } else if (std::ranges::contains(options_.ignored_members, name)) {
      validate_json(value);
    } else if (!read_attribute(name, value)) {
      // Any name could mean a TTL, and ignoring that would store the key with no deadline.
      throw InvalidLine(
          quote_name(name) +
          R"( is unknown; the members are "key", "value", "expires_at_ms" or "ttl_ms", )"
          R"("stale_for_ms", "metadata" and "tags"; to skip another, name it in --ignore-members)");
    }
  }

  // Returns false if `name` is not an attribute. A null `value` counts as absent.
  bool read_attribute(std::string_view name, json::value value) {
    constexpr std::string_view kSuffix = "_base64";
    const bool is_base64 = name.ends_with(kSuffix);
    const std::string_view base_name =
        name.substr(0, name.size() - (is_base64 ? kSuffix.size() : 0));
    if (base_name != "metadata" && base_name != "tags" && name != "stale_for_ms") return false;
    if (value.type() == json::json_type::null) {
      validate_json(value);
    } else if (base_name == "metadata") {
      set_once(metadata_,
               is_base64 ? parse_base64(name, value, decoded_metadata_) : parse_value(value),
               "metadata");
    } else if (base_name == "tags") {
      set_once(tags_, parse_tags(name, value, is_base64), "list of tags");
    } else {
      set_once(stale_for_, parse_milliseconds(name, value).value_or(0), "stale time");
    }
    return true;
  }

  void check_time_unit() const {
    std::optional<std::string> problem = is_deadline_relative_
                                             ? diagnose_ttl(*deadline_ - now_)
                                             : diagnose_early_deadline(*deadline_, now_);
    // A store can hold any future deadline, so a dump can too.
    if (!problem && !markers_.has_markers()) problem = diagnose_late_deadline(*deadline_);
    if (problem) throw InvalidLine(*problem);
  }

  std::string_view parse_value(json::value value) {
    if (value.type() == json::json_type::string) return value.get_string();
    const char* const start = value.raw_json_token().data();
    validate_json(value);
    const std::string_view text(start, document_.current_location().value());
    return text.substr(0, text.find_last_not_of(kJsonSpace) + 1);
  }

  // `count` is relative to `ttl_origin`, or absolute if there is none.
  void set_deadline(std::optional<TimePoint> ttl_origin, std::optional<std::int64_t> count) {
    if (!count) return;
    const TimePoint origin = ttl_origin.value_or(TimePoint());
    const std::chrono::milliseconds duration(*count);
    if (duration > TimePoint::max() - origin) throw InvalidLine("the deadline overflows 64 bits");
    set_once(deadline_, origin + duration, "deadline");
    is_deadline_relative_ = ttl_origin.has_value();
  }

  TimePoint now_;
  JsonlOptions options_;
  DumpMarkers markers_;
  json::parser parser_;
  json::document document_;
  std::optional<std::string_view> key_;
  std::optional<std::string_view> value_;
  std::optional<TimePoint> deadline_;
  bool is_deadline_relative_ = false;
  std::optional<std::string_view> member_name_;  // The last member parsed.
  std::string decoded_key_;
  std::string decoded_value_;
  std::optional<std::string_view> metadata_;
  std::optional<std::vector<std::string>> tags_;
  std::optional<std::int64_t> stale_for_;
  std::string decoded_metadata_;
};

// Replaces `line` with the next line, without the byte-order mark that each of several
// concatenated files may have.
void read_json_line(BufferedReader& input, std::string& line) {
  line.clear();
  input.append_line_to(line, kLineChunkSize);
  if (line.starts_with(kByteOrderMark)) line.erase(0, kByteOrderMark.size());
  JsonLineScanner scanner;
  for (std::size_t scanned_size = 0; !line.ends_with('\n') && !input.at_end();) {
    scanner.scan(std::string_view(line).substr(scanned_size));
    scanned_size = line.size();
    input.append_line_to(line, scanned_size + kLineChunkSize);
  }
}

}  // namespace

DumpMarkers read_jsonl(BufferedReader& input, TimePoint now,
                       const std::function<void(const Entry&)>& visitor,
                       const JsonlOptions& options) {
  LineParser parser(now, options);
  std::string buffer;
  std::uint64_t line_number = 1;
  try {
    for (; !input.at_end(); ++line_number) {
      read_json_line(input, buffer);
      const std::size_t start = buffer.find_first_not_of(kJsonSpace);
      if (start == std::string::npos) continue;
      const std::size_t end = buffer.find_last_not_of(kJsonSpace) + 1;
      buffer.append(simdjson::SIMDJSON_PADDING, ' ');
      try {
        visitor(parser.parse({buffer.data() + start, end - start}));
      } catch (const simdjson::simdjson_error& error) {
        parser.throw_parse_error(error.error(), {buffer.data(), end});
      }
    }
  } catch (const InvalidLine& error) {
    throw Error(Errc::bad_input, std::format("line {}: {}", line_number, error.what()));
  }
  return parser.get_markers();
}

}  // namespace ttlstore::formats
