// The commands that read keys.
#include <algorithm>
#include <format>

#include "cli/arguments.hpp"
#include "cli/commands.hpp"
#include "common/escape.hpp"
#include "common/json.hpp"
#include "common/quantities.hpp"
#include "common/streams.hpp"
#include "common/timestamps.hpp"
#include "platform/terminal.hpp"

namespace ttlstore::tools::cli {
namespace {

std::string format_ttl_json(const std::string& key, const Ttl& ttl) {
  JsonObject json;
  json.add_bytes("key", key);
  if (ttl.state == Ttl::State::expires) {
    json.add_number("ttl_ms", ttl.left.count()).add_deadline(ttl.deadline);
  }
  return json.to_string();
}

std::string format_ttl_text(const Ttl& ttl) {
  if (ttl.state == Ttl::State::no_deadline) return "none";
  // Rounded up, so that a live key never shows 0.
  std::string seconds = std::to_string((ttl.left.count() - 1) / 1000 + 1);
  if (!is_terminal(StandardStream::output)) return seconds;
  return std::format("{} ({}, until {})", seconds, format_duration(ttl.left),
                     format_timestamp(ttl.deadline));
}

struct ByteRange {
  std::uint64_t offset = 0;
  std::uint64_t length = UINT64_MAX;
};

// Parses OFFSET or OFFSET:LENGTH.
ByteRange parse_byte_range(std::string_view text) {
  const std::size_t colon = text.find(':');
  ByteRange range{.offset = parse_size(text.substr(0, colon))};
  if (colon != std::string_view::npos) range.length = parse_size(text.substr(colon + 1));
  return range;
}

// Removes a final UTF-8 sequence that may be incomplete, which would be escaped as invalid.
std::string_view trim_partial_character(std::string_view bytes) {
  for (std::size_t count = 1; count <= 3 && count < bytes.size(); ++count) {
    const std::size_t index = bytes.size() - count;
    if (static_cast<unsigned char>(bytes[index]) >= 0xc0) return bytes.substr(0, index);
  }
  return bytes;
}

void print_range(const ValueReader& reader, ByteRange range) {
  const bool escapes = is_terminal(StandardStream::output);
  std::uint64_t offset = std::min(range.offset, reader.size());
  const std::uint64_t end = offset + std::min(range.length, reader.size() - offset);
  std::string buffer;
  while (offset < end) {
    buffer.resize(std::min<std::uint64_t>(end - offset, 1_MiB));
    std::string_view chunk(buffer.data(), reader.read(offset, buffer));
    if (escapes) {
      if (offset + chunk.size() < end) chunk = trim_partial_character(chunk);
      write_output(escape_text(chunk));
    } else {
      write_output(chunk);
    }
    offset += chunk.size();
  }
  if (escapes) print_line("");
}

}  // namespace

ExitStatus run_get(CommandLine& line) {
  ReadSource source(line);
  KeyArgument key(line);
  StaleArgument stale(line);
  ByteRange range;
  line.add_option("--range", "RANGE",
                  "Print only OFFSET:LENGTH, such as 1mb:4096, or from OFFSET to the end",
                  [&](const std::string& text) { range = parse_byte_range(text); });
  line.parse();

  const std::optional<ValueReader> reader =
      source.open().open_reader(key.get_bytes(), stale.get_mode());
  if (!reader) return key.log_absent();
  print_range(*reader, range);
  return ExitStatus::success;
}

ExitStatus run_ttl(CommandLine& line) {
  ReadSource source(line);
  KeyArgument key(line);
  bool as_json = false;
  line.add_flag("--json", "Print milliseconds and the deadline, as JSON", as_json);
  line.parse();

  const Ttl ttl = source.open().ttl(key.get_bytes());
  if (ttl.state == Ttl::State::absent) return key.log_absent();
  print_line(as_json ? format_ttl_json(key.get_bytes(), ttl) : format_ttl_text(ttl));
  return ExitStatus::success;
}

ExitStatus run_keys(CommandLine& line) {
  ReadSource source(line);
  std::string pattern = "*";
  bool as_json = false;
  line.add_optional("PATTERN", "A glob, such as 'user:*'; quote it for the shell",
                    [&](const std::string& text) { pattern = text; });
  line.add_flag("--json", "Print JSON Lines", as_json);
  line.parse();

  Store store = source.open();
  ScanPage page;
  do {
    page = store.scan(page.cursor, pattern);
    // Keys are quoted in a pipe too: its output often reaches a terminal, and a key may contain a
    // newline.
    for (const std::string& key : page.keys) {
      print_line(as_json ? JsonObject().add_bytes("key", key).to_string() : quote_key(key));
    }
  } while (page.cursor != 0);
  return ExitStatus::success;
}

}  // namespace ttlstore::tools::cli
