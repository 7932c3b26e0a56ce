#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include <ttlstore/store.hpp>

#include "engine/engine.hpp"
#include "file/scratch_directory.hpp"

namespace ttlstore::snapshot {

// Opens an empty store in anonymous files on the file system of `temp_directory`.
[[nodiscard]] inline Store open_scratch_store(const Directory& temp_directory, Options options,
                                              std::optional<std::uint64_t> hash_seed = {},
                                              Role role = Role::primary) {
  options.sync = Sync::no;
  options.log_retention = 0;
  options.purge_after = std::chrono::milliseconds::max();
  return Store(std::make_unique<store::Engine>(
      open_scratch_directory(temp_directory.reopen()), std::move(options),
      store::InternalOptions{
          .hash_seed = hash_seed, .background_expiry = false, .role = role, .is_temporary = true}));
}

// The clock always returns 0, so that no key expires.
[[nodiscard]] inline std::shared_ptr<const Clock> make_stopped_clock() {
  struct StoppedClock final : Clock {
    [[nodiscard]] TimePoint now() const noexcept override { return {}; }
  };
  return std::make_shared<StoppedClock>();
}

}  // namespace ttlstore::snapshot
