#pragma once

#include <ttlstore/load.hpp>

#include "platform/entropy.hpp"
#include "snapshot/bounded_sorter.hpp"

namespace ttlstore::snapshot {

// Writes the sorter's entries to `target`, which must have the same hash seed, and syncs it.
// Applies `overrides` too: a replace that lowers a quota does so last, so that no old key is
// evicted first.
[[nodiscard]] LoadResult commit_load(BoundedSorter& sorter, Store& target, const Limits& overrides,
                                     const LoadOptions& options);

// Advances `log_end` for an ingestion, as if `change_count` changes had been logged in a new term.
inline void advance_log_end(log::LogEndState& log_end, std::uint64_t change_count) {
  log_end.history.add_term({log_end.end.sequence + 1, generate_random_id()});
  log_end.end.sequence += change_count;
  log_end.end.chained_checksum = generate_random_id();
}

}  // namespace ttlstore::snapshot
