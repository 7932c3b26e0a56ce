#pragma once

#include <iosfwd>

#include <ttlstore/snapshot.hpp>

#include "formats/format.hpp"

namespace ttlstore::formats {

// RDB and RESP carry no attributes, and so no stale key. `expired` includes those keys.
struct ExportResult : DumpResult {
  std::uint64_t stripped_count = 0;  // Keys that were dumped without their attributes.
  std::uint64_t stale_count = 0;
};

// Consumes `snapshot`. Flushes `out`, and throws if a write fails.
ExportResult export_snapshot(Snapshot& snapshot, Format format, std::ostream& out);

}  // namespace ttlstore::formats
