#pragma once

#include <functional>
#include <span>
#include <string>

#include <ttlstore/snapshot.hpp>

#include "codec/buffered_reader.hpp"
#include "formats/dump_markers.hpp"

namespace ttlstore::formats {

struct JsonlOptions {
  std::span<const std::string> ignored_members{};  // Any other unknown member is an error.
  bool literal_times = false;                      // Disables the checks of time_units.hpp.
};

// Calls `visitor` with the entry of each line that is not blank. A `ttl_ms` counts from `now`.
// Throws Errc::bad_input with the line number.
DumpMarkers read_jsonl(BufferedReader& input, TimePoint now,
                       const std::function<void(const Entry&)>& visitor,
                       const JsonlOptions& options = {});

}  // namespace ttlstore::formats
