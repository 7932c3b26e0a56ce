#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace ttlstore::bench {

struct Trace {
  std::string name;
  std::vector<std::uint32_t> requests{};  // Keys, numbered from 0 in order of first use.
  std::uint32_t distinct_keys = 0;
};

// Reads NAME.txt.zst, which has a key on each line, or else NAME.csv.zst, which has a header line
// and then keys in its second column. Throws if there is neither, or it has no requests.
[[nodiscard]] Trace read_trace(const std::filesystem::path& directory, const std::string& name);

}  // namespace ttlstore::bench
