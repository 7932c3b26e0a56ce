#pragma once

#include "engine/engine.hpp"
#include "support/fixture.hpp"

namespace ttlstore::test {

// Opens a store that keeps large values in its log and tables, as format 1 does, and as a writer
// does until it has written InternalOptions::min_total_blob_bytes.
[[nodiscard]] inline Store open_without_blobs(
    const fs::path& path, std::shared_ptr<Clock> clock, Options options = {},
    std::shared_ptr<Hooks> hooks = std::make_shared<Hooks>()) {
  options.clock = std::move(clock);
  return Store(std::make_unique<store::Engine>(
      wrap_with_hooks(open_directory(path, true), std::move(hooks)), std::move(options),
      store::InternalOptions{
          .hash_seed = kHashSeed, .background_expiry = false, .min_total_blob_bytes = unlimited}));
}

}  // namespace ttlstore::test
