#include <format>
#include <ostream>

#include <ttlstore/snapshot.hpp>

#include "common/command_line.hpp"
#include "common/format_option.hpp"
#include "common/progress_bar.hpp"
#include "common/quantities.hpp"
#include "formats/export.hpp"
#include "platform/atomic_file.hpp"
#include "platform/signals.hpp"

namespace ttlstore::tools::dump {
namespace {

using formats::Format;
using std::filesystem::path;

struct Request {
  path directory;
  path file = "-";  // Standard output by default.
  Format format = Format::snapshot;
  SnapshotOptions snapshot;
};

// A dump in the store's directory would count against max_disk, and could replace one of its files.
void throw_if_file_in_store(const Request& request) {
  if (request.file == "-") return;
  std::error_code ignored;
  const path parent = weakly_canonical(absolute(request.file), ignored).parent_path();
  if (equivalent(parent, request.directory, ignored)) {
    throw UsageError("-o: the file would be inside the store; choose another directory");
  }
}

Request parse_request(Arguments arguments) {
  Request request;
  std::optional<Format> format;
  CommandLine line("ttlstore-dump",
                   "Dump a point-in-time snapshot of a store, even while it is open", arguments);
  line.add_required("DIR", "The store's directory", make_path_parser(request.directory));
  line.add_option("-o,--output", "FILE", "Written atomically (default: standard output)",
                  make_path_parser(request.file));
  add_format_option(line, format, "by FILE's extension, or snapshot");
  line.add_option("--match", "PATTERN", "Only the keys that match this Redis glob",
                  [&](const std::string& text) { request.snapshot.match = text; });
  line.add_flag("--for-replica", "Include expired keys, to initialize a replica",
                request.snapshot.for_replica);
  line.add_option("--max-memory", "SIZE", "Has no effect, since a dump caches nothing",
                  [](const std::string& text) { static_cast<void>(parse_size(text)); });
  line.make_exclusive({"--match", "--for-replica"});
  line.parse();

  if (!format) format = formats::detect_format_by_extension(request.file);
  request.format = format.value_or(Format::snapshot);
  if (request.snapshot.for_replica && request.format != Format::snapshot) {
    throw UsageError("--for-replica needs the snapshot format, which records the log's position");
  }
  throw_if_file_in_store(request);
  return request;
}

formats::ExportResult write_dump(Request request, AtomicFile& output) {
  ProgressBar bar("Dumping");
  if (!output.is_terminal()) {
    request.snapshot.on_progress = std::bind_front(&ProgressBar::update, &bar);
  }
  Snapshot snapshot = Snapshot::take(request.directory, request.snapshot);
  std::ostream stream(&output);
  stream.exceptions(std::ios::badbit);  // Propagates AtomicFile's error, which has the cause.
  return formats::export_snapshot(snapshot, request.format, stream);
}

ExitStatus run_dump(Arguments arguments) {
  const Request request = parse_request(arguments);
  ignore_broken_pipes();  // A closed pipe must produce an error message.
  const auto output = AtomicFile::open(request.file);
  if (output->is_terminal() && request.format != Format::jsonl) {
    throw UsageError("will not write binary to a terminal; use -o FILE, a pipe or --format jsonl");
  }
  const formats::ExportResult result = write_dump(request, *output);
  output->commit();
  log_message(std::format("{} dumped, {} already expired, {} skipped", format_count(result.dumped),
                          format_count(result.expired), format_count(result.unmatched)));
  if (result.stripped_count + result.stale_count > 0) {
    log_message(std::format(
        "this format cannot carry metadata, tags or stale_for, so the dump omits "
        "them from {}, and omits {} that had become stale; jsonl and snapshot carry them",
        format_keys(result.stripped_count), format_keys(result.stale_count)));
  }
  return ExitStatus::success;
}

}  // namespace
}  // namespace ttlstore::tools::dump

int main(int argc, char** argv) {
  return ttlstore::tools::run_program("ttlstore-dump", argc, argv, ttlstore::tools::dump::run_dump);
}
