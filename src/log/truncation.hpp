// Truncation at both ends of the log. The caller holds the write lock to change its end, and the
// maintenance lock to delete its oldest segments.
#pragma once

#include <map>
#include <vector>

#include "log/segment_index.hpp"

namespace ttlstore::log {

// Prepares a replayed log for appends at `end`: syncs everything before it and erases everything
// after it. Returns the number of torn bytes erased. A log that ends at `durable_address` needs no
// sync.
std::uint64_t truncate_torn_tail(Directory& directory, const SegmentList& replayed,
                                 const Position& end, Address durable_address);

// Deletes segments before `min_required`, except a contiguous run of at most `retention` bytes that
// ends there. Returns the retained bytes.
std::uint64_t delete_obsolete_segments(Directory& directory, const Position& min_required,
                                       std::uint64_t retention);

// Returns the first address of the newest segment that starts with a CLEAR and has older segments
// before it, or 0. The older segments contain only cleared values.
[[nodiscard]] Address find_unpurged_clear(Directory& directory);

using BlobReferences = std::map<std::uint64_t, std::vector<blob::Reference>>;  // By file number.

// Returns the blobs that the valid records from `from` to `to` have written.
[[nodiscard]] BlobReferences find_blobs(const Segment& segment, Address from, Address to);

// Zeroes the segment from `from` on. Returns the length up to and including the last nonzero byte.
std::uint64_t zero_tail(File& file, const Segment& segment, Address from);

}  // namespace ttlstore::log
