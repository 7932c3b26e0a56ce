#include "bindings/common/names.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/option_names.hpp"

namespace ttlstore::bindings {
namespace {

[[noreturn]] void throw_unknown_name(const std::string& option, const std::string& valid_names) {
  throw Error(Errc::invalid_argument, option + " must be one of: " + valid_names);
}

}  // namespace

std::string_view get_error_name(const Error& error) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"invalid_argument", "too_large",      "overflow",    "not_an_integer",
       "not_a_store",      "newer_format",   "locked",      "network_file_system",
       "read_only",        "closed",         "forked",      "damaged",
       "sync_failed",      "directory_gone", "log_trimmed", "full",
       "bad_input",        "yielded",        "replica",     "diverged",
       "out_of_order",     "lock_timeout"});
  static_assert(kNames.size() == static_cast<std::size_t>(Errc::lock_timeout));
  if (error.code().category() == error_category()) return kNames.at(error.code().value() - 1);
  const char* name = strerrorname_np(error.code().value());
  return name != nullptr ? name : "EUNKNOWN";
}

Eviction to_eviction(std::string_view name) {
  std::string hyphenated(name);
  std::ranges::replace(hyphenated, '_', '-');
  const auto policy = parse_policy(hyphenated);
  if (!policy) throw_unknown_name("eviction", policy.error());
  return *policy;
}

Sync to_sync(std::string_view name) {
  const auto mode = parse_sync_mode(name);
  if (!mode) throw_unknown_name("sync", mode.error());
  return *mode;
}

When to_when(std::string_view name) {
  if (name == "always") return When::always;
  if (name == "absent") return When::absent;
  if (name == "present") return When::present;
  throw_unknown_name("when", "always, absent, present");
}

LoadMode to_load_mode(std::string_view name) {
  if (name == "merge") return LoadMode::merge;
  if (name == "keep-existing") return LoadMode::keep_existing;
  if (name == "replace") return LoadMode::replace;
  throw_unknown_name("mode", "merge, keep-existing, replace");
}

Options make_options(const Limits& limits) {
  return {.max_memory = limits.max_memory.value_or(Options().max_memory),
          .max_disk = limits.max_disk,
          .max_keys = limits.max_keys,
          .eviction = limits.eviction,
          .log_retention = limits.log_retention,
          .purge_after = limits.purge_after};
}

}  // namespace ttlstore::bindings
