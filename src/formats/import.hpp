// Adds the entries of any format to a Load. Invalid input throws Errc::bad_input or
// Errc::newer_format, after which the Load must not be committed.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include <ttlstore/load.hpp>

#include "codec/rdb_reader.hpp"
#include "formats/format.hpp"

namespace ttlstore::formats {

struct ImportOptions {
  std::optional<Format> format{};  // If empty, detected from the content.
  std::uint64_t database = 0;      // The database to load from an RDB or AOF.
  TimePoint now{};                 // The origin of relative times.

  // A failed producer also leaves empty JSON Lines or RESP, so empty input is rejected unless this
  // is set and `format` or the file extension specifies the format.
  bool allow_empty = false;

  // Accepts deadlines and TTLs that appear to be in the wrong unit.
  bool literal_times = false;

  // Members of JSON Lines to skip. Any other unknown member is an error.
  std::vector<std::string> ignored_members{};

  // The target's quota, which limits the temporary files of a command replay.
  std::uint64_t max_disk = unlimited;

  // Called for each entry that is added, except those of a snapshot, whose keys are distinct.
  std::function<void(const Entry&)> on_entry{};

  Progress on_progress{};  // In bytes. The total of a stream is 0.
};

struct ImportReport : SkippedKeyCounts {
  std::optional<TimePoint> created_at{};        // Set for a snapshot or an RDB.
  std::optional<std::uint64_t> truncated_at{};  // The offset of an AOF's truncated last command.
  bool has_redis_strings = false;               // In the selected database.
  std::uint64_t failed_command_count = 0;
  bool has_unterminated_line = false;       // The last inline command has no newline.
  std::optional<std::string> truncation{};  // See DumpMarkers::diagnose_truncation().
};

ImportReport import_stream(std::istream& in, Load& load, const ImportOptions& options);

// `path` is a file, an `appendonlydir`, or its manifest.
ImportReport import_path(const std::filesystem::path& path, Load& load,
                         const ImportOptions& options);

}  // namespace ttlstore::formats
