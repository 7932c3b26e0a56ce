#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace ttlstore {

// Identifies the page cache that holds the unsynced writes to `file`. The id differs after any
// event that can discard them (a reboot or a remount), and for a copy or a snapshot of the file.
// Returns nullopt if the system does not provide it.
[[nodiscard]] std::optional<std::uint64_t> get_page_cache_id(const std::filesystem::path& file);

}  // namespace ttlstore
