#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include <ttlstore/options.hpp>

namespace ttlstore {

// Redis's patterns, over bytes: `*`, `?`, `[a-c]`, `[^a]` and `\` to escape. fnmatch would stop at
// a zero byte and follow the locale.
//
// Compiling is linear in the pattern. Matching does not depend on the pattern's size: for a text of
// n bytes it takes at most n × (32 + n / 64) steps. Thread-safe.
class Glob {
 public:
  // No text passed to matches() may be longer than `max_text_size`, which bounds the memory used.
  explicit Glob(std::string_view pattern, std::size_t max_text_size = max_key_size);

  [[nodiscard]] bool matches(std::string_view text) const;

 private:
  // The elements between two stars, or between a star and an end of the pattern.
  struct Segment {
    std::size_t first_element = 0;
    std::size_t size = 0;

    // For a Shift-And search: for each byte value, one bit for each element that accepts it.
    std::vector<std::uint64_t> masks{};
  };

  void build_masks(Segment& segment) const;

  // `text` has at least `segment.size` bytes.
  [[nodiscard]] bool matches_prefix(const Segment& segment, std::string_view text) const;

  // The index after the first occurrence of `segment` in `text`, or npos.
  [[nodiscard]] std::size_t find_end(const Segment& segment, std::string_view text) const;

  std::vector<std::bitset<256>> elements_;  // The byte values that each element accepts.
  std::vector<Segment> segments_;
};

// For a pattern that is used once.
[[nodiscard]] inline bool matches_glob(std::string_view pattern, std::string_view text) {
  return pattern == "*" || Glob(pattern, text.size()).matches(text);
}

}  // namespace ttlstore
