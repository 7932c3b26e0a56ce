#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace ttlstore::tools::demo {

struct SourceFiles {
  std::vector<std::string> paths;
  std::uint64_t total_size = 0;
};

// Lists readable regular files under `root`, up to a total of `size_limit` bytes.
[[nodiscard]] SourceFiles find_source_files(const std::filesystem::path& root,
                                            std::uint64_t size_limit);

[[nodiscard]] std::string read_file(const std::string& path);

}  // namespace ttlstore::tools::demo
