#include "load/summary.hpp"

#include <format>

#include "common/program.hpp"
#include "common/quantities.hpp"
#include "common/timestamps.hpp"

namespace ttlstore::tools::load {
namespace {

constexpr std::chrono::seconds kMaxClockSkew{1};

void log_warnings(const formats::ImportReport& input) {
  const TimePoint now = get_system_time();
  if (input.created_at && *input.created_at > now + kMaxClockSkew) {
    const auto skew = std::chrono::floor<std::chrono::seconds>(*input.created_at - now);
    log_message(std::format(
        "warning: the dump was created at {}, {} in the future by this machine's clock, so its "
        "keys will expire that much later than intended; check both clocks",
        format_timestamp(*input.created_at), format_duration(skew)));
  }
  if (input.truncated_at) {
    log_message(
        std::format("warning: the last command or transaction is truncated; loaded up to byte {}",
                    *input.truncated_at));
  }
  if (input.failed_command_count > 0) {
    log_message("warning: " + format_count(input.failed_command_count) +
                " of the commands failed and changed nothing, as they would in Redis");
  }
  if (input.truncation) log_message("warning: " + *input.truncation);
}

// Returns the total number of skipped keys.
std::uint64_t log_skipped_keys(const formats::ImportReport& input, const LoadResult& result) {
  std::uint64_t total = 0;
  const auto log_skipped = [&](std::uint64_t count, const std::string& reason) {
    if (count > 0) log_message("skipped " + format_keys(count) + " " + reason);
    total += count;
  };
  for (const auto& [type, count] : input.skipped_by_type) {
    log_skipped(count, "of type " + std::string(get_type_name(type)));
  }
  for (const auto& [database, count] : input.skipped_by_database) {
    log_skipped(count, std::format("in database {}; see --db", database));
  }
  log_skipped(result.unmatched, "that did not match");
  log_skipped(result.existing, "that the store already had");
  return total;
}

}  // namespace

void log_load_summary(const formats::ImportReport& input, const LoadResult& result,
                      bool is_dry_run) {
  log_warnings(input);
  const std::uint64_t skipped = log_skipped_keys(input, result);
  log_message(std::format("{}{} loaded, {} already expired, {} skipped, {} evicted",
                          is_dry_run ? "dry run, nothing changed: " : "",
                          format_count(result.loaded), format_count(result.expired),
                          format_count(skipped), format_count(result.evicted)));
}

}  // namespace ttlstore::tools::load
