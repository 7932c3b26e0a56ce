// The steps of opening a store that precede log replay.
#pragma once

#include <cstdint>
#include <optional>

#include <ttlstore/error.hpp>
#include <ttlstore/options.hpp>

#include "cold/table_list.hpp"
#include "ipc/participant.hpp"
#include "manifest/manifest.hpp"
#include "recovery/mixed_states.hpp"

namespace ttlstore::store {

// Returns the directory id in the newest valid segment header.
[[nodiscard]] std::optional<std::uint64_t> read_log_directory_id(Directory& directory);

// Returns the manifest of the store in `directory`, or nullopt if a new store can be created there.
// Otherwise throws an error that describes the directory's contents.
[[nodiscard]] std::optional<Manifest> try_load_manifest(Directory& directory);

// Like try_load_manifest(), but throws Errc::not_a_store instead of returning nullopt.
[[nodiscard]] Manifest load_manifest(Directory& directory);

// Acquires the directory's exclusive lock. Throws Errc::locked after one second.
void lock_directory(Directory& directory);

// For a writer: creates a store if `directory` is empty and `options` allow it, and joins its other
// writers. A replica, or a handle that `is_exclusive`, excludes them instead. `hash_seed` and
// `role` apply only to a new store. Sets `manifest` if it had to load or create that.
[[nodiscard]] std::unique_ptr<ipc::Participant> join_store(Directory& directory,
                                                           const Options& options,
                                                           std::optional<std::uint64_t> hash_seed,
                                                           Role role, bool is_exclusive,
                                                           std::optional<Manifest>& manifest);

// Releases the directory's lock. The last writer also deletes the files that they shared.
void leave_store(Directory& directory, bool is_shared);

// Runs `open(manifest)`, and retries after a failure if there is a newer manifest. The writer may
// delete a manifest's files before they are opened, but only after replacing that manifest.
auto run_with_latest_manifest(Directory& directory, Manifest manifest, auto open) {
  while (true) {
    try {
      return open(manifest);
    } catch (const Error& error) {
      const std::uint64_t generation = manifest.generation;
      manifest = load_manifest(directory);
      if (manifest.generation != generation) continue;
      const auto* corruption = dynamic_cast<const CorruptionError*>(&error);
      if (corruption != nullptr) throw diagnose_mixed_states(directory, manifest, *corruption);
      throw;
    }
  }
}

// Opens the tables of `checkpoint`, reusing those in `reusable`.
[[nodiscard]] std::shared_ptr<const cold::TableList> open_tables(
    Directory& directory, const Checkpoint& checkpoint, const cold::TableList& reusable,
    cold::DictionaryCache& dictionaries);

// Returns the start of the newest valid segment that begins before sequence number `from`, or else
// of the oldest segment from which the log is contiguous.
[[nodiscard]] log::Position find_log_start(Directory& directory, const Manifest& manifest,
                                           std::uint64_t from);

}  // namespace ttlstore::store
