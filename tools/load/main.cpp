#include <format>
#include <iostream>
#include <ranges>

#include <ttlstore/error.hpp>
#include <ttlstore/load.hpp>

#include "common/command_line.hpp"
#include "common/format_option.hpp"
#include "common/progress_bar.hpp"
#include "common/quantities.hpp"
#include "common/store_options.hpp"
#include "common/timestamps.hpp"
#include "formats/import.hpp"
#include "load/live_key_sample.hpp"
#include "load/summary.hpp"
#include "platform/terminal.hpp"
#include "recovery/open_store.hpp"
#include "runtime/trusted_time_source.hpp"

namespace ttlstore::tools::load {
namespace {

struct Request {
  std::filesystem::path directory;
  std::filesystem::path file;  // Empty for standard input.
  formats::ImportOptions input;
  LoadOptions load;
  Options store;
  bool allows_partial = false;
  bool allows_empty = false;
};

Request parse_request(Arguments arguments) {
  Request request;
  Limits limits;
  bool replaces = false;
  bool keeps_existing = false;
  CommandLine line(
      "ttlstore-load",
      "Merge a dump, JSON Lines or Redis's files into a store, creating it if necessary",
      arguments);
  line.add_required("DIR", "The store's directory", make_path_parser(request.directory));
  line.add_optional("FILE", "A file or an appendonlydir (default: standard input)",
                    make_path_parser(request.file));
  add_format_option(line, request.input.format, "detected from the content");
  line.add_option("--match", "PATTERN", "Only the keys that match this Redis glob",
                  [&](const std::string& text) { request.load.match = text; });
  line.add_option("--db", "NUMBER", "The Redis database to load (default 0)",
                  [&](const std::string& text) { request.input.database = parse_count(text); });
  line.add_flag("--replace", "Atomically replace the store's contents", replaces);
  line.add_flag("--keep-existing", "Skip keys that exist in the store", keeps_existing);
  line.add_flag("--allow-partial", "Let --replace load truncated input, or failed commands",
                request.allows_partial);
  line.add_flag("--allow-empty", "Let --replace load no key", request.allows_empty);
  line.add_flag("--literal-times", "Accept deadlines and TTLs that appear to be in the wrong unit",
                request.input.literal_times);
  line.add_option("--ignore-members", "NAME,...", "Members of JSON Lines to skip",
                  [&](const std::string& text) {
                    for (const auto name : std::views::split(text, ',')) {
                      request.input.ignored_members.emplace_back(name.begin(), name.end());
                    }
                  });
  line.add_flag("--dry-run", "Validate the input and count its keys, but change nothing",
                request.load.dry_run);
  add_writer_options(line, request.store);
  add_limit_options(line, limits);
  line.make_exclusive({"--replace", "--keep-existing"});
  line.parse();

  if (request.file.empty() && is_terminal(StandardStream::input)) {
    throw UsageError("expected a FILE or a pipe; to read from the terminal, pass - as FILE");
  }
  if (request.file == "-") request.file.clear();
  if (replaces) request.load.mode = LoadMode::replace;
  if (keeps_existing) request.load.mode = LoadMode::keep_existing;
  request.input.allow_empty = !replaces || request.allows_empty;
  request.store = apply_limits(request.store, limits);
  return request;
}

// While the system clock is unset, a store's time continues from its last trusted time.
TimePoint get_store_time(const std::filesystem::path& directory) {
  constexpr TimePoint kMinValidTime{std::chrono::milliseconds(TrustedTimeSource::kMinValidTime)};
  const TimePoint now = get_system_time();
  std::error_code error;
  if (now >= kMinValidTime || is_empty(directory, error) || error) return now;
  return Snapshot::take(directory).info().taken_at;
}

// Throws if `bulk_load` would load no key.
void require_live_key(const Load& bulk_load, const formats::ImportReport& input,
                      const LiveKeySample& sample, const Request& request) {
  const std::optional<TimePoint> latest_deadline = bulk_load.get_latest_deadline();
  if (latest_deadline > get_store_time(request.directory) && !sample.is_overridden()) return;
  const bool has_skipped_keys =
      !input.skipped_by_database.empty() || !input.skipped_by_type.empty();
  std::string cause = "the input has no keys";
  if (sample.is_overridden()) {
    cause = "later entries expire or delete the live keys";
  } else if (latest_deadline) {
    cause = "every key had expired by " + format_timestamp(*latest_deadline);
  } else if (has_skipped_keys && !input.has_redis_strings) {
    cause = "every key of the input is of another type or in another database (see --db)";
  } else if (request.load.match != "*") {
    cause = "no key of the input matches --match";
  }
  throw UsageError("--replace: nothing was loaded, because " + cause +
                   "; to empty the store, pass --allow-empty");
}

// Throws if entries of `input` are known or likely to be missing.
void require_complete_input(const formats::ImportReport& input) {
  std::string problem;
  if (input.truncation) {
    problem = *input.truncation;
  } else if (input.truncated_at) {
    problem = std::format("the input is truncated in the command or transaction at byte {}",
                          *input.truncated_at);
  } else if (input.has_unterminated_line) {
    problem = "the last line has no line end, so it may be truncated";
  } else if (input.failed_command_count > 0) {
    problem = format_count(input.failed_command_count) + " of the commands failed";
  } else {
    return;
  }
  throw UsageError("--replace: nothing was loaded, because " + problem +
                   "; to replace the store with the rest, pass --allow-partial");
}

// Returns the max_disk that will apply after the load.
std::uint64_t get_max_disk(const Request& request) {
  if (request.store.max_disk) return *request.store.max_disk;
  if (std::error_code ignored; !exists(request.directory, ignored)) return unlimited;
  const auto manifest = store::try_load_manifest(*open_directory(request.directory, false));
  return manifest ? manifest->limits.max_disk : unlimited;
}

formats::ImportReport read_input_into(Load& bulk_load, const Request& request) {
  ProgressBar bar("Reading", ProgressBar::Unit::bytes);
  formats::ImportOptions options = request.input;
  options.now = get_store_time(request.directory);
  options.max_disk = get_max_disk(request);
  options.on_progress = std::bind_front(&ProgressBar::update, &bar);
  try {
    return request.file.empty() ? formats::import_stream(std::cin, bulk_load, options)
                                : formats::import_path(request.file, bulk_load, options);
  } catch (const Error& error) {
    // A system error already names its file.
    if (error.code().category() != error_category()) throw;
    const std::string source = request.file.empty() ? "standard input" : request.file.string();
    throw Error(error.code(), "nothing was loaded from " + source + ": " + error.what());
  }
}

ExitStatus run_load(Arguments arguments) {
  Request request = parse_request(arguments);
  std::ios::sync_with_stdio(false);  // Otherwise std::cin reads one byte at a time.

  std::optional<ProgressBar> bar(std::in_place, "Loading");
  request.load.on_progress = std::bind_front(&ProgressBar::update, &*bar);
  Load bulk_load(request.directory, request.store, request.load);
  LiveKeySample sample(request.load.match, get_store_time(request.directory));
  if (request.load.mode == LoadMode::replace) {
    request.input.on_entry = std::bind_front(&LiveKeySample::add_entry, &sample);
  }
  const formats::ImportReport input = read_input_into(bulk_load, request);
  if (request.load.mode == LoadMode::replace) {
    if (!request.allows_partial) require_complete_input(input);
    if (!request.allows_empty) require_live_key(bulk_load, input, sample, request);
  }
  const LoadResult result = bulk_load.commit();
  bar.reset();
  log_load_summary(input, result, request.load.dry_run);
  return ExitStatus::success;
}

}  // namespace
}  // namespace ttlstore::tools::load

int main(int argc, char** argv) {
  return ttlstore::tools::run_program("ttlstore-load", argc, argv, ttlstore::tools::load::run_load);
}
