#pragma once

#include <optional>

#include "engine/synchronizer.hpp"
#include "ipc/load_table.hpp"
#include "platform/fork.hpp"
#include "recovery/replayer.hpp"
#include "write/write_path.hpp"

namespace ttlstore::store {

// Settings for the library itself and its tests.
struct InternalOptions {
  std::optional<std::uint64_t> hash_seed{};  // For a new store.
  bool background_expiry = true;             // If false, no background thread removes a key.

  // If false, the caller runs the background tasks, so that a run can be repeated exactly.
  bool has_threads = true;

  Role role =
      Role::primary;  // If `replica`, the engine makes no change of its own, even to a primary.
  bool is_temporary = false;                    // Closing saves nothing.
  bool is_exclusive = false;                    // No other handle may write.
  std::uint64_t min_total_blob_bytes = 64_KiB;  // See BlobStager::is_blob_sized().
  std::chrono::milliseconds lock_timeout = ipc::Coordinator::kDefaultLockTimeout;
  // Unless 0, the open fails for another store, and keeps the limits that the store has.
  std::uint64_t expected_directory_id = 0;
};

// The data of an open store, which the classes in this directory operate on.
struct EngineContext {
  // `manifest` only passes a value from one member's initializer to the next.
  EngineContext(std::unique_ptr<Directory> store_directory, Options user_options,
                const InternalOptions& internal, std::optional<Manifest> manifest = {});

  const ForkDetector fork_detector;
  const Options options;
  const InternalOptions internal_options;
  QuotaDirectory directory;
  ipc::Coordinator coordinator;  // That of a read-only handle shares nothing.
  ipc::LoadTable loads{coordinator};
  const Manifest initial_manifest;  // As of the open.
  Partitions partitions;
  QuotaTracker quota{directory, partitions.hasher, coordinator.control};
  WriteLock write_lock{partitions, quota};
  std::optional<TrustedTimeSource> time;  // Set once the log is replayed.
  std::uint64_t torn_log_bytes = 0;
  ipc::ReadCounters& read_counters = coordinator.participant->get_read_counters();

  // A read-only handle has the first, and a writer the other two.
  std::optional<Replayer> replayer;
  std::optional<WritePath> write_path;
  std::optional<Synchronizer> synchronizer;

  // For a primary. Needs the write lock.
  void allow_removals() {
    write_path->admission.allow_removals();
    if (internal_options.background_expiry) write_path->bulk_evictor.enable_eviction();
  }

  [[nodiscard]] log::Position get_log_end() const {
    return replayer ? replayer->get_position() : write_path->wal.get_end();
  }
  [[nodiscard]] log::LogMetadata get_log_metadata() const {
    return replayer ? replayer->get_log_metadata() : write_path->wal.get_metadata();
  }
};

}  // namespace ttlstore::store
