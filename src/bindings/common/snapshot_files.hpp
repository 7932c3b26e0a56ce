// Dumps and loads by path, for the Python and Node packages. Each returns the number of keys.
#pragma once

#include <filesystem>

#include <ttlstore/load.hpp>
#include <ttlstore/store.hpp>

namespace ttlstore::bindings {

// The file appears complete and synced, or not at all.
std::uint64_t dump_to_file(Store& store, const std::filesystem::path& path);

std::uint64_t load_from_file(Store& store, const std::filesystem::path& path, LoadMode mode);

}  // namespace ttlstore::bindings
