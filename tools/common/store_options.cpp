#include "common/store_options.hpp"

#include <algorithm>

#include "base/option_names.hpp"
#include "common/quantities.hpp"

namespace ttlstore::tools {
namespace {

Sync parse_sync(const std::string& text) {
  if (const auto mode = parse_sync_mode(text)) return *mode;
  throw UsageError("'" + text + "' is not one of everysec, always and no");
}

std::uint64_t parse_quota(const std::string& text,
                          std::uint64_t (*parse_amount)(std::string_view)) {
  if (text == "unlimited") return unlimited;
  const std::uint64_t quota = parse_amount(text);
  // In Redis, a limit of 0 means unlimited.
  if (quota == 0)
    throw UsageError("a quota of 0 would allow no data; for no quota, write 'unlimited'");
  return quota;
}

std::uint64_t parse_disk_quota(const std::string& text) {
  const std::uint64_t quota = parse_quota(text, parse_size);
  if (is_bare_number(text) && quota < 1_MiB) {
    throw UsageError("'" + text + "' has no unit, so it means " + format_size(quota) +
                     ", which is too small; write " + text + "mb or " + text + "gb");
  }
  return quota;
}

Eviction parse_eviction(const std::string& text) {
  std::string name = text;
  std::ranges::replace(name, '_', '-');
  const auto policy = parse_policy(name);
  if (!policy) throw UsageError("'" + text + "' is not one of " + policy.error());
  return *policy;
}

}  // namespace

void add_reader_options(CommandLine& line, Options& options) {
  line.add_option("--max-memory", "SIZE",
                  "Memory for keys and values (default " + format_size(options.max_memory) + ")",
                  [&options](const std::string& text) { options.max_memory = parse_size(text); });
}

void add_writer_options(CommandLine& line, Options& options) {
  add_reader_options(line, options);
  line.add_option("--sync", "MODE", "When writes are synced to disk: everysec, always or no",
                  [&options](const std::string& text) { options.sync = parse_sync(text); });
}

void add_limit_options(CommandLine& line, Limits& limits) {
  line.add_option("--max-disk", "SIZE", "Persistent quota on the directory's size, or 'unlimited'",
                  [&limits](const std::string& text) { limits.max_disk = parse_disk_quota(text); });
  line.add_option(
      "--max-keys", "COUNT", "Persistent quota on the number of keys, or 'unlimited'",
      [&limits](const std::string& text) { limits.max_keys = parse_quota(text, parse_count); });
  line.add_option("--eviction", "POLICY",
                  "Persistent eviction policy, such as allkeys-adaptive or noeviction",
                  [&limits](const std::string& text) { limits.eviction = parse_eviction(text); });
  line.add_option("--log-retention", "SIZE", "Persistent limit on the log retained for replicas",
                  [&limits](const std::string& text) { limits.log_retention = parse_size(text); });
  line.add_option(
      "--purge-after", "DURATION", "Persistent limit on how long removed data stays in the files",
      [&limits](const std::string& text) { limits.purge_after = parse_duration(text); });
}

Options apply_limits(Options options, const Limits& limits) {
  options.max_disk = limits.max_disk;
  options.max_keys = limits.max_keys;
  options.eviction = limits.eviction;
  options.log_retention = limits.log_retention;
  options.purge_after = limits.purge_after;
  return options;
}

}  // namespace ttlstore::tools
