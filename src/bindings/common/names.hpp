// The names that the Python and Node packages give to errors, option values and statistics.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <ttlstore/error.hpp>
#include <ttlstore/load.hpp>
#include <ttlstore/store.hpp>

namespace ttlstore::bindings {

// Returns the name of the Errc, such as "lock_timeout", or of the errno, such as "ENOSPC".
[[nodiscard]] std::string_view get_error_name(const Error& error);

// Each throws Errc::invalid_argument with the valid names.
[[nodiscard]] Eviction to_eviction(std::string_view name);
[[nodiscard]] Sync to_sync(std::string_view name);
[[nodiscard]] When to_when(std::string_view name);
[[nodiscard]] LoadMode to_load_mode(std::string_view name);

[[nodiscard]] Options make_options(const Limits& limits);

// Calls `visitor(name, value)` for each statistic. An unset quota is an empty optional.
void visit_stats(const Stats& stats, auto visitor) {
  const auto to_quota = [](std::uint64_t limit) {
    return limit == unlimited ? std::nullopt : std::optional(limit);
  };
  visitor("keys", stats.keys);
  visitor("expires", stats.expires);
  visitor("overdue_keys", stats.overdue_keys);
  visitor("data_bytes", stats.data_bytes);
  visitor("expired_keys", stats.expired_keys);
  visitor("evicted_keys", stats.evicted_keys);
  visitor("sequence", stats.sequence);
  visitor("used_disk", stats.used_disk);
  visitor("used_memory", stats.used_memory);
  visitor("max_memory", stats.max_memory);
  visitor("max_disk", to_quota(stats.max_disk));
  visitor("max_keys", to_quota(stats.max_keys));
  visitor("eviction", to_string(stats.eviction));
  visitor("log_retention", stats.log_retention);
  visitor("purge_after", stats.purge_after);
  visitor("keyspace_hits", stats.keyspace_hits);
  visitor("keyspace_misses", stats.keyspace_misses);
  visitor("time_in_doubt", stats.time_in_doubt);
  visitor("background_error", std::string_view(stats.background_error));
}

}  // namespace ttlstore::bindings
