// Finds every corrupt file in a directory, for check and repair.
#pragma once

#include <memory>
#include <vector>

#include <ttlstore/check.hpp>

#include "recovery/disk_snapshot.hpp"

namespace ttlstore::store {

struct IntegrityReport {
  std::vector<Damage> corruptions;

  // Corrupt tables are open in salvage mode, and the log is read up to its first corruption.
  std::unique_ptr<DiskSnapshot> snapshot;
  bool is_log_complete = true;

  bool uses_backup_manifest = false;
  bool is_manifest_lost = false;  // The backup too, so `snapshot` has only the log.

  // The manifest, its tables and the log are a complete older copy, and later segments are newer.
  bool is_older_copy = false;
};

[[nodiscard]] IntegrityReport check_integrity(Directory& directory);

// Uses `manifest` instead of the directory's own. The caller holds the writer's lock.
[[nodiscard]] IntegrityReport check_integrity(Directory& directory, const Manifest& manifest);

// Overloads of the public functions, for tests that inject a Directory.
[[nodiscard]] CheckReport check(Directory& directory);
RepairReport repair(Directory& directory);

}  // namespace ttlstore::store
