// Factories for the errors that several components throw.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include <ttlstore/check.hpp>
#include <ttlstore/error.hpp>

namespace ttlstore {

// The message is "cannot <action> <path>: <strerror>", followed by a remedy if one is known.
[[nodiscard]] Error make_system_error(int error_number, std::string_view action,
                                      const std::filesystem::path& path = {});

// Converts `cause` to Errc::sync_failed: the contents of the disk are unknown.
[[nodiscard]] Error make_sync_error(const Error& cause) noexcept;
// The same code, for a sync that could not start and will be retried.
[[nodiscard]] Error make_unsynced_write_error(const Error& cause) noexcept;

// Does not allocate.
[[nodiscard]] Error make_out_of_memory_error() noexcept;

// Whether `error` is ENOSPC or EDQUOT.
[[nodiscard]] bool is_disk_full(const Error& error) noexcept;

// Whether `error` is from max_disk or max_keys, including a value that max_disk makes too large.
[[nodiscard]] inline bool is_quota_error(const Error& error) noexcept {
  return error.code() == Errc::full || error.code() == Errc::too_large;
}

// Whether the disk or max_disk has no space.
[[nodiscard]] inline bool is_out_of_space(const Error& error) noexcept {
  return is_disk_full(error) || error.code() == Errc::full;
}

// For a handle whose `directory` now contains a different store.
[[nodiscard]] Error make_replaced_store_error(const std::filesystem::path& directory);

class CorruptionError final : public Error {
 public:
  explicit CorruptionError(Damage damage);

  [[nodiscard]] const Damage& get_damage() const { return *damage_; }

 private:
  std::shared_ptr<const Damage> damage_;  // Shared, so that copying cannot throw.
};

[[nodiscard]] CorruptionError make_corruption_error(const std::filesystem::path& file,
                                                    const std::string& message);

}  // namespace ttlstore
