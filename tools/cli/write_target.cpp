#include "cli/write_target.hpp"

#include <format>

#include <ttlstore/error.hpp>

#include "common/quantities.hpp"
#include "common/store_options.hpp"

namespace ttlstore::tools::cli {
namespace {

void log_evictions(const Stats& before, const Stats& after) {
  const std::uint64_t evicted = after.evicted_keys - before.evicted_keys;
  if (evicted > 0) log_message("the new limits evicted " + format_keys(evicted));
}

void log_if_over_quota(const Stats& stats) {
  if (stats.keys <= stats.max_keys && stats.used_disk <= stats.max_disk) return;
  log_message(std::format("the store is over its quota, with {} in {}; the eviction policy is {}",
                          format_keys(stats.keys), format_size(stats.used_disk),
                          to_string(stats.eviction)));
}

// The store enforces the same bound, but only after new limits have taken effect.
void check_value_size(const WritePreconditions& preconditions, std::uint64_t max_disk,
                      std::string_view limit_name) {
  if (preconditions.value_size <= max_disk / 2) return;
  throw UsageError(
      std::format("{}: the value takes {}{}, which is over half of {}; raise the quota", limit_name,
                  preconditions.is_value_size_exact ? "" : "at least ",
                  format_size(preconditions.value_size), format_size(max_disk)));
}

}  // namespace

WriteTarget::WriteTarget(CommandLine& line) : directory_(line) {
  add_writer_options(line, options_);
  add_limit_options(line, limits_);
}

void WriteTarget::write(const std::function<void(Store&)>& change,
                        const WritePreconditions& preconditions) const {
  check_preconditions(preconditions);
  Store store = open(preconditions.may_create);
  check_preconditions(preconditions);  // Opening may have waited for the lock.
  if (limits_.max_disk || limits_.max_keys || limits_.eviction || limits_.log_retention ||
      limits_.purge_after) {
    write_with_limits(store, change, preconditions);
  } else {
    change(store);
  }
  store.close();  // A destructor could not report a failed sync.
}

Stats WriteTarget::read_stats() const {
  return Store::open(directory_.get_path(), {.max_memory = options_.max_memory, .read_only = true})
      .stats();
}

void WriteTarget::check_preconditions(const WritePreconditions& preconditions) const {
  if (preconditions.expiry != nullptr) preconditions.expiry->require_future_deadline();
  if (limits_.max_disk) check_value_size(preconditions, *limits_.max_disk, "--max-disk");
}

// An existing store opens with its old limits, so that evictions by the new ones can be counted. A
// new store opens with the new limits, so that invalid ones do not create it.
Store WriteTarget::open(bool may_create) const {
  try {
    return Store::open(directory_.get_path(), options_);
  } catch (const Error& error) {
    if (!may_create || error.code() != Errc::not_a_store) throw;
  }
  Options options = apply_limits(options_, limits_);
  options.create_if_missing = true;
  return Store::open(directory_.get_path(), options);
}

void WriteTarget::write_with_limits(Store& store, const std::function<void(Store&)>& change,
                                    const WritePreconditions& preconditions) const {
  const Stats before = store.stats();
  const bool has_new_quota = limits_.max_disk.value_or(before.max_disk) != before.max_disk ||
                             limits_.max_keys.value_or(before.max_keys) != before.max_keys ||
                             limits_.eviction.value_or(before.eviction) != before.eviction;
  if (!limits_.max_disk) check_value_size(preconditions, before.max_disk, "max_disk");
  store.set_limits(limits_);
  try {
    change(store);
  } catch (const std::exception&) {
    if (has_new_quota) log_evictions(before, store.stats());
    Limits previous{
        .max_disk = before.max_disk, .max_keys = before.max_keys, .eviction = before.eviction};
    // Setting one of these two marks it as explicit.
    if (limits_.log_retention) previous.log_retention = before.log_retention;
    if (limits_.purge_after) previous.purge_after = before.purge_after;
    store.set_limits(previous);
    throw;
  }
  if (!has_new_quota) return;
  const Stats after = store.stats();
  log_evictions(before, after);
  log_if_over_quota(after);
}

}  // namespace ttlstore::tools::cli
