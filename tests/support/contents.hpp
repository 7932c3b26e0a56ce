// The contents of a store as a map, for the tests of dumps and loads.
#pragma once

#include <fstream>
#include <map>
#include <string>

#include "base/random.hpp"
#include "support/fixture.hpp"

namespace ttlstore::test::transfer {

using Contents = std::map<std::string, Item>;

// Uses scan(), so that the result is independent of Snapshot.
[[nodiscard]] Contents scan_contents(Store& store);

void set_all(Store& store, const Contents& contents);

// make_key(n) for `count` numbers from `first`. The values depend on `seed`.
[[nodiscard]] Contents make_numbered_entries(std::uint64_t first, std::uint64_t count,
                                             std::size_t value_size, std::uint64_t seed);

// About `count` entries that include the boundary cases of keys, values and deadlines. The earliest
// deadline is `min_deadline`.
[[nodiscard]] Contents make_edge_case_entries(std::uint64_t seed, int count,
                                              TimePoint min_deadline);

// The union of both maps. For a key in both, `upper` takes precedence.
[[nodiscard]] Contents merge_contents(Contents upper, const Contents& lower);

// Reports only the first difference, with truncated values.
[[nodiscard]] ::testing::AssertionResult are_equal(const Contents& actual,
                                                   const Contents& expected);

inline void write_file(const fs::path& path, std::string_view bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

}  // namespace ttlstore::test::transfer
