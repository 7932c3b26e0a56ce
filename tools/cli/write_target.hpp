#pragma once

#include <cstdint>
#include <functional>

#include "cli/arguments.hpp"

namespace ttlstore::tools::cli {

// Checked before the write, because creating a store or evicting keys cannot be undone if the write
// is then rejected.
struct WritePreconditions {
  bool may_create = false;
  std::uint64_t value_size = 0;
  bool is_value_size_exact = true;  // Otherwise `value_size` is a lower bound.
  const ExpiryArgument* expiry = nullptr;
};

// DIR, and the options for writing to it, including the quotas and the eviction policy.
class WriteTarget : Argument {
 public:
  explicit WriteTarget(CommandLine& line);

  // Opens the store, applies the limits from the command line, runs `change` and closes the store.
  // Logs evictions by new limits. Restores the old limits if `change` throws.
  void write(const std::function<void(Store&)>& change,
             const WritePreconditions& preconditions = {}) const;

  // Call before write().
  void set_removal_listener(decltype(Options::on_removal) listener) {
    options_.on_removal = std::move(listener);
  }

  // Opens the store read-only.
  [[nodiscard]] Stats read_stats() const;

 private:
  void check_preconditions(const WritePreconditions& preconditions) const;
  [[nodiscard]] Store open(bool may_create) const;
  void write_with_limits(Store& store, const std::function<void(Store&)>& change,
                         const WritePreconditions& preconditions) const;

  DirectoryArgument directory_;
  Options options_{.create_if_missing = false};
  Limits limits_;
};

}  // namespace ttlstore::tools::cli
