#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ttlstore::bench {

// The command-line options. For an empty field, each suite uses its own default.
struct Settings {
  std::filesystem::path directory{};
  std::uint64_t seed = 0;
  unsigned runs = 1;
  std::optional<std::uint32_t> keys{};
  std::optional<double> phase_seconds{};
  std::vector<std::string> engines{};
  std::vector<std::string> phases{};
  std::vector<std::string> traces{};
  std::vector<std::string> policies{};
  std::filesystem::path plot{};
  std::vector<std::string> cases{};
  std::filesystem::path page{};
  std::optional<std::uint64_t> value_size{};
  std::optional<std::uint64_t> max_disk{};
  double scale = 1;
  double size_factor = 1;  // Randomized around 1, so that no engine can be tuned to one key count.

  [[nodiscard]] std::uint32_t scale_count(std::uint32_t count) const {
    return static_cast<std::uint32_t>(count * size_factor);
  }

  [[nodiscard]] std::uint64_t scale_bytes(std::uint64_t bytes) const {
    return static_cast<std::uint64_t>(static_cast<double>(bytes) * scale * size_factor);
  }

  [[nodiscard]] std::uint32_t get_keys_or(std::uint32_t default_count) const {
    return keys.value_or(scale_count(default_count));
  }
};

// An empty `selection` selects every name.
inline bool is_selected(std::string_view name, const std::vector<std::string>& selection) {
  return selection.empty() || std::ranges::contains(selection, name);
}

}  // namespace ttlstore::bench
