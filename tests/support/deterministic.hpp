// Utilities for the seeded fault tests.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/random.hpp"
#include "engine/engine.hpp"
#include "support/fixture.hpp"

namespace ttlstore::test {

// Whether TTLSTORE_LONG_TESTS is set, which selects the full iteration counts.
[[nodiscard]] bool are_long_tests_enabled();

// TTLSTORE_SEED: the one seed to run, as a failure printed it.
[[nodiscard]] std::optional<std::uint64_t> get_replay_seed();

class TestRandom {
 public:
  explicit TestRandom(std::uint64_t seed) : random_(mix64(seed)) {}

  std::uint64_t next() { return random_.next(); }
  std::uint64_t next_below(std::uint64_t limit) { return next() % limit; }
  bool one_in(std::uint64_t count) { return next_below(count) == 0; }

  template <class Items>
  const auto& pick(const Items& items) {
    return *std::next(std::begin(items), static_cast<std::ptrdiff_t>(next_below(std::size(items))));
  }

 private:
  Random random_;
};

// Opens an engine with kHashSeed and no threads, so that its I/O depends only on the calls. Its
// clock is fixed at kStartTime unless `options.clock` is set.
[[nodiscard]] std::unique_ptr<store::Engine> open_deterministic(
    std::unique_ptr<Directory> directory, Options options,
    store::InternalOptions internal_options = {});

// Keys in the first `partition_count` partitions, so that each has many tables in a small store.
[[nodiscard]] std::vector<std::string> make_keys_in_partitions(std::size_t count,
                                                               std::uint32_t partition_count);

// Compresses well, better with a dictionary, and is different for each seed.
[[nodiscard]] std::string make_compressible_bytes(std::uint64_t seed, std::size_t size);

using Contents = std::map<std::string, Item>;

// Uses scan() and get_with_deadline(). Throws if the key count differs from size().
[[nodiscard]] Contents scan_contents(Store& store);

// A directory's files by name.
using Files = std::map<std::string, std::string>;

[[nodiscard]] Files read_files(const fs::path& directory);

// Creates `directory`, or replaces it.
void write_files(const fs::path& directory, const Files& files);

}  // namespace ttlstore::test
