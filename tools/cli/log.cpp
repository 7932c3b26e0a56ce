#include <format>
#include <optional>

#include <ttlstore/feed.hpp>

#include "cli/arguments.hpp"
#include "cli/commands.hpp"
#include "common/escape.hpp"
#include "common/json.hpp"
#include "common/quantities.hpp"
#include "common/streams.hpp"
#include "common/timestamps.hpp"
#include "platform/signals.hpp"

namespace ttlstore::tools::cli {
namespace {

std::string format_change_json(const Change& change) {
  JsonObject json;
  json.add_number("seq", change.sequence).add_bytes("op", to_string(change.op));
  const Entry entry{change.key,      change.value, change.deadline,
                    change.metadata, change.tags,  change.stale_for};
  switch (change.op) {
    case Op::set: json.add_entry(entry); break;
    case Op::del:
      json.add_bytes("key", change.key).add_bytes("cause", to_string(change.cause));
      break;
    case Op::expire: json.add_bytes("key", change.key).add_properties(entry); break;
    case Op::clear: break;
  }
  return json.to_string();
}

std::string format_change_text(const Change& change) {
  std::string text = std::format("{} {}", change.sequence, to_string(change.op));
  if (change.op == Op::clear) return text;

  text.append(" ").append(quote_key(change.key)).append(" (");
  if (change.op == Op::set) text.append(format_size(change.value.size())).append(", ");
  if (change.op == Op::del) {
    text.append(to_string(change.cause));
  } else {
    text.append(change.deadline ? "until " + format_timestamp(*change.deadline) : "no deadline");
  }
  return text + ")";
}

// A polling script passes the next sequence number. A later one is a mistake, or means that the
// script was following a different store.
void require_within_log(const std::filesystem::path& directory, std::uint64_t from) {
  const std::uint64_t latest = Store::open(directory, {.read_only = true}).stats().sequence;
  if (from <= latest + 1) return;
  throw UsageError(std::format(
      "--from: {} is past the end of the log, where the next change will be {}", from, latest + 1));
}

// Returns whether it printed any change.
bool print_changes(Feed& feed, bool as_json) {
  bool found_any = false;
  while (const std::optional<Change> change = feed.next()) {
    print_line(as_json ? format_change_json(*change) : format_change_text(*change));
    found_any = true;
  }
  flush_output();
  return found_any;
}

}  // namespace

ExitStatus run_log(CommandLine& line) {
  DirectoryArgument directory(line);
  std::optional<std::uint64_t> from;
  bool as_json = false;
  bool follows = false;
  line.add_option("--from", "SEQ", "Start at this sequence number, not at the oldest",
                  [&](const std::string& text) { from = parse_count(text); });
  line.add_flag("--json", "Print JSON Lines, with values", as_json);
  line.add_flag("--follow", "Keep printing new changes", follows);
  line.parse();

  Feed feed = Feed::open(directory.get_path(), from);
  if (!print_changes(feed, as_json) && from) require_within_log(directory.get_path(), *from);
  if (follows) {
    exit_when_output_closes(static_cast<int>(ExitStatus::error));
    while (feed.wait()) print_changes(feed, as_json);
  }
  return ExitStatus::success;
}

}  // namespace ttlstore::tools::cli
