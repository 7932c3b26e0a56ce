#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace ttlstore {

struct Damage {
  std::filesystem::path file;
  std::string finding;  // Describes the first corruption in `file`.
};

struct CheckReport {
  std::vector<Damage> damage;  // Empty if no corruption was found.
  std::uint64_t keys = 0;      // According to the manifest and the log.
  std::uint64_t sequence = 0;
};

struct RepairReport {
  std::vector<Damage> damage;  // Empty if no repair was needed.
  std::uint64_t kept_keys = 0;

  // Lower bounds, because corruption can destroy the counts too.
  std::uint64_t lost_keys = 0;
  std::uint64_t lost_changes = 0;  // Log records.

  // True if it is unknown which keys the lost bytes changed, so that an overwritten or erased value
  // may be visible again. An application that cannot accept that should clear the store.
  bool older_values_may_have_returned = false;

  std::vector<std::filesystem::path> set_aside;  // The new paths of the corrupt files.
};

// Verifies every byte that the store depends on, and its retained log. Writes nothing, and can run
// concurrently with a writer.
[[nodiscard]] CheckReport check(const std::filesystem::path& directory);

// If check() finds corruption, keeps all data that can be verified. Throws Errc::locked if a writer
// has the store open. A crash or a power loss leaves the store either unchanged or repaired. If a
// change or a key other than a blob's was lost, the store's replicas need a full resync (`reseed`).
RepairReport repair(const std::filesystem::path& directory);

using RepairListener = std::function<void(const RepairReport&)>;

}  // namespace ttlstore
