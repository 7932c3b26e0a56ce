#pragma once

#include "support/deterministic.hpp"

namespace ttlstore::test {

// Returns a small, closed store for seeding the fuzzers. It has two tables, with a dictionary and a
// large value, and one log segment with every change type.
[[nodiscard]] const fs::path& get_sample_store();

// Returns a temporary directory for the files of one input.
[[nodiscard]] const fs::path& get_fuzz_directory();

}  // namespace ttlstore::test
