#include "formats/import.hpp"

#include <cerrno>
#include <filesystem>
#include <format>
#include <fstream>
#include <map>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include <ttlstore/options.hpp>

#include "codec/buffered_reader.hpp"
#include "codec/json_text.hpp"
#include "codec/tokenizer.hpp"
#include "codec/unicode.hpp"
#include "formats/aof_replayer.hpp"
#include "formats/jsonl_reader.hpp"
#include "formats/time_units.hpp"

namespace ttlstore::formats {
namespace {

using std::filesystem::path;

std::ifstream open_input_file(const path& file) {
  std::ifstream in(file, std::ios::binary);
  if (in) return in;
  const std::error_code code(errno, std::generic_category());
  throw Error(code, std::format("cannot open {}: {}", file.string(), code.message()));
}

// Returns 0 for a pipe.
std::uint64_t get_size_or_zero(const path& file) {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(file, error);
  return error ? 0 : size;
}

Error make_empty_input_error() {
  return {Errc::bad_input, "the input is empty; check whether its producer failed"};
}

// Returns the manifest in an `appendonlydir`. Throws Errc::bad_input unless there is exactly one.
path find_aof_manifest(const path& directory) {
  std::vector<path> found;
  for (const path& file : std::filesystem::directory_iterator(directory)) {
    if (file.filename() == "ttlstore.manifest") {
      throw Error(Errc::bad_input, "the input is a store; pipe ttlstore-dump into ttlstore-load");
    }
    // Redis writes a new manifest under a temporary name.
    if (file.extension() == ".manifest" && !file.filename().string().starts_with("temp-")) {
      found.push_back(file);
    }
  }
  if (found.size() == 1) return found.front();
  throw Error(Errc::bad_input, found.empty()
                                   ? "the directory has no AOF manifest"
                                   : "the directory has several AOF manifests; specify one");
}

// Returns the base file, if any, then the incremental files. Throws Errc::bad_input if malformed.
std::vector<path> read_aof_manifest(std::istream& text, const path& directory) {
  constexpr std::size_t kMaxLineBytes = 4_KiB;
  BufferedReader input(text);
  std::vector<path> files;
  bool has_base = false;
  for (std::uint64_t line_number = 1; !input.at_end(); ++line_number) {
    const auto make_error = [=](const char* message) {
      return Error(Errc::bad_input,
                   std::format("line {} of the manifest {}", line_number, message));
    };
    std::string line;
    input.append_line_to(line, kMaxLineBytes);
    if (line.size() > kMaxLineBytes) throw make_error("is too long");
    if (line.starts_with('#')) continue;
    const auto tokens = split_arguments(line);
    if (!tokens || tokens->size() % 2 != 0) throw make_error("is not a list of name-value pairs");
    if (tokens->empty()) continue;

    std::map<std::string, std::string> attributes;
    for (const auto pair : std::views::chunk(*tokens, 2)) attributes[pair[0]] = pair[1];
    const std::string& name = attributes["file"];
    const std::string& type = attributes["type"];
    if (name.empty() || name.find_first_of("/\0", 0, 2) != std::string::npos) {
      throw make_error("does not name a file in the same directory");
    }
    if (type == "b") {
      if (std::exchange(has_base, true)) throw make_error("names a second base");
      files.insert(files.begin(), directory / name);
    } else if (type == "i") {
      files.push_back(directory / name);
    } else if (type != "h") {  // A history file is obsoleted by a newer base.
      throw make_error("has an unknown file type");
    }
  }
  if (files.empty()) throw Error(Errc::bad_input, "the manifest names no files");
  return files;
}

class Importer {
 public:
  Importer(Load& load, const ImportOptions& options) : load_(load), options_(options) {}

  ImportReport read_stream(std::istream& in, std::uint64_t size,
                           std::optional<Format> by_extension) {
    BufferedReader input(in, make_progress_callback(0, size));
    const Format format = choose_format(input.peek(kFormatProbeBytes), by_extension);
    if (options_.database != 0 && (format == Format::snapshot || format == Format::jsonl)) {
      throw Error(Errc::bad_input, "the input has no numbered databases; only RDB and AOF do");
    }
    switch (format) {
      case Format::snapshot: read_snapshot(input); break;
      case Format::jsonl: read_json_lines(input); break;
      case Format::rdb: read_plain_rdb(input); break;
      case Format::resp: read_single_aof(input); break;
    }
    return report_;
  }

  ImportReport read_aof_directory(const path& manifest) {
    if (options_.format.value_or(Format::resp) != Format::resp) {
      throw Error(Errc::bad_input, "the input is a multi-part AOF, whose format is resp");
    }
    std::ifstream manifest_stream = open_input_file(manifest);
    const std::vector<path> files = read_aof_manifest(manifest_stream, manifest.parent_path());
    // All are opened first, because a running Redis deletes them after a rewrite.
    std::vector<std::ifstream> streams;
    std::uint64_t total = 0;
    for (const path& file : files) {
      streams.push_back(open_input_file(file));
      total += get_size_or_zero(file);
    }

    is_server_state_ = true;
    AofReplayer replayer = make_replayer();
    std::uint64_t bytes_read = 0;
    for (std::size_t index = 0; index < files.size(); ++index) {
      BufferedReader input(streams[index], make_progress_callback(bytes_read, total));
      try {
        record_file(replayer.replay_file(input));
        if (report_.truncated_at && index + 1 < files.size()) {
          throw UnexpectedEof("the file is truncated, and is not the last file");
        }
      } catch (const Error& error) {
        throw Error(error.code(),
                    quote_name(files[index].filename().string()) + ": " + error.what());
      }
      bytes_read += input.get_position();
    }
    import_replayed_keys(replayer);
    return report_;
  }

 private:
  [[nodiscard]] std::function<void(std::uint64_t)> make_progress_callback(
      std::uint64_t start, std::uint64_t total) const {
    if (!options_.on_progress) return {};
    return [=, this](std::uint64_t read) { options_.on_progress(start + read, total); };
  }

  [[nodiscard]] AofReplayer make_replayer() {
    return {load_.open_scratch(), options_.now, options_.literal_times, options_.max_disk,
            std::bind_front(&Importer::import_key, this)};
  }

  [[nodiscard]] Format choose_format(std::string_view head,
                                     std::optional<Format> by_extension) const {
    reject_encoded_input(head);
    if (options_.format) return *options_.format;
    const std::optional<Format> by_content = detect_format_by_content(head);
    if (by_content == Format::rdb && by_extension == Format::resp) return Format::resp;
    if (by_content) return *by_content;
    if (by_extension) return *by_extension;
    if (head.starts_with(kByteOrderMark)) head.remove_prefix(kByteOrderMark.size());
    if (head.find_first_not_of(" \t\r\n") == std::string_view::npos) throw make_empty_input_error();
    throw Error(Errc::bad_input,
                "unknown format: expected a snapshot, JSON Lines, an RDB or Redis commands");
  }

  void read_snapshot(BufferedReader& input) {
    if (input.at_end()) throw make_empty_input_error();
    std::istream stream(&input);
    stream.exceptions(std::ios::badbit);
    report_.created_at = load_.add_snapshot(stream).taken_at;
  }

  void read_json_lines(BufferedReader& input) {
    bool is_empty = true;
    const auto add_entry = [&](const Entry& entry) {
      is_empty = false;
      add_to_load(entry);
    };
    const JsonlOptions jsonl_options{options_.ignored_members, options_.literal_times};
    report_.truncation =
        read_jsonl(input, options_.now, add_entry, jsonl_options).diagnose_truncation();
    if (is_empty && !options_.allow_empty) throw make_empty_input_error();
  }

  void read_plain_rdb(BufferedReader& input) {
    if (input.at_end()) throw make_empty_input_error();
    is_server_state_ = true;
    report_.created_at =
        read_rdb(input, std::bind_front(&Importer::import_key, this), options_.database).created_at;
    skip_eof_mark(input);
    if (!input.at_end()) {
      input.throw_bad_input("trailing data after the RDB; for an AOF, use the format resp");
    }
  }

  void read_single_aof(BufferedReader& input) {
    AofReplayer replayer = make_replayer();
    const AofFileSummary summary = replayer.replay_file(input);
    if (summary.is_empty && summary.truncated_at)
      throw UnexpectedEof("the first command is truncated");
    if (summary.is_empty && !options_.allow_empty) throw make_empty_input_error();
    record_file(summary);
    import_replayed_keys(replayer);
  }

  void record_file(const AofFileSummary& summary) {
    if (summary.created_at) report_.created_at = summary.created_at;
    report_.truncated_at = summary.truncated_at;
    report_.has_unterminated_line |= summary.has_unterminated_line;
    if (!report_.truncation) report_.truncation = summary.markers.diagnose_truncation();
    is_server_state_ |= summary.has_rdb || summary.markers.has_markers();
  }

  void add_to_load(const Entry& entry) {
    load_.add(entry);
    if (options_.on_entry) options_.on_entry(entry);
  }

  void import_replayed_keys(AofReplayer& replayer) {
    report_.failed_command_count = replayer.get_failed_count();
    replayer.for_each(std::bind_front(&Importer::import_key, this));
    if (late_deadline_problem_ && !is_server_state_) {
      throw Error(Errc::bad_input, *late_deadline_problem_);
    }
  }

  void import_key(const RdbKey& key) {
    if (key.entry.deadline == AofReplayer::kDeletedKeyDeadline) {
      if (key.database == options_.database) add_to_load(key.entry);
    } else if (!report_.count_if_skipped(key, options_.database)) {
      report_.has_redis_strings = true;
      if (key.entry.deadline && !options_.literal_times) check_time_unit(*key.entry.deadline);
      add_to_load(key.entry);
    }
  }

  void check_time_unit(TimePoint deadline) {
    if (const auto problem = diagnose_early_deadline(deadline, options_.now)) {
      throw Error(Errc::bad_input, *problem);
    }
    if (!late_deadline_problem_) late_deadline_problem_ = diagnose_late_deadline(deadline);
  }

  Load& load_;
  const ImportOptions& options_;
  ImportReport report_;

  // Redis or ttlstore-dump wrote the input, so a distant deadline is not a unit error.
  bool is_server_state_ = false;
  std::optional<std::string> late_deadline_problem_;  // An error unless is_server_state_.
};

}  // namespace

ImportReport import_stream(std::istream& in, Load& load, const ImportOptions& options) {
  return Importer(load, options).read_stream(in, 0, std::nullopt);
}

ImportReport import_path(const std::filesystem::path& path, Load& load,
                         const ImportOptions& options) {
  Importer importer(load, options);
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) {
    return importer.read_aof_directory(find_aof_manifest(path));
  }
  if (path.extension() == ".manifest") return importer.read_aof_directory(path);
  std::ifstream in = open_input_file(path);
  return importer.read_stream(in, get_size_or_zero(path), detect_format_by_extension(path));
}

}  // namespace ttlstore::formats
