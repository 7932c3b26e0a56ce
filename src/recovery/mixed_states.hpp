// Directories whose files do not match their manifest: a copy made while a writer was running, an
// older copy extracted over newer files, or a directory from which tables were deleted.
#pragma once

#include <optional>

#include "base/error.hpp"
#include "manifest/manifest.hpp"

namespace ttlstore::store {

// Returns `error`, with the cause appended if it concerns a table that `manifest` lists. The cause
// is certain only if other files are from an earlier or a later state of the store.
[[nodiscard]] CorruptionError diagnose_mixed_states(Directory& directory, const Manifest& manifest,
                                                    const CorruptionError& error);

// Returns `manifest` with other checkpoints for the partitions whose tables are missing or
// truncated, or for which a newer checkpoint exists. Returns nullopt if it would replace none.
[[nodiscard]] std::optional<Manifest> substitute_checkpoints(Directory& directory,
                                                             const Manifest& manifest);

}  // namespace ttlstore::store
