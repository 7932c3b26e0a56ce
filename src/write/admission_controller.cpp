#include "write/admission_controller.hpp"

#include <algorithm>

#include "eviction/policy_factory.hpp"

namespace ttlstore::store {
namespace {

using Mode = QuotaTracker::AdmissionMode;
using Result = QuotaTracker::AdmissionResult;

bool is_removal(const log::Record& change) {
  return change.op != Op::set && change.op != Op::expire;
}

}  // namespace

void check_write_size(std::uint64_t value_bytes, const PersistentLimits& limits) {
  if (value_bytes <= std::min(limits.max_disk / 2, max_streamed_value_size)) return;
  const std::string limit =
      value_bytes > max_streamed_value_size
          ? "68719476736 (64 GiB)"
          : "half of max_disk (" + std::to_string(limits.max_disk) + " bytes); raise the limit";
  throw Error(Errc::too_large, "this write has " + std::to_string(value_bytes) +
                                   " bytes of values, and the limit is " + limit);
}

void AdmissionController::set_limits(const PersistentLimits& limits) {
  write_lock_.mutex.assert_held();
  limits_ = limits;
  write_lock_.set_enabled(limits.has_quota());
  quota_.set_limits(limits, partitions_.get_usage());
  evictor_.set_policy(limits.eviction);
}

void AdmissionController::admit_write(OperationContext& context,
                                      std::span<const log::Record> changes,
                                      const RunUnlocked& run_unlocked) {
  write_lock_.mutex.assert_held();
  Admission admission{changes, may_remove_ ? Mode::all_limits : Mode::keys_and_files};
  // A delete never causes an eviction.
  if (std::ranges::all_of(changes, is_removal)) admission.mode = Mode::files_only;
  reclaim_until_admitted(context, admission, std::nullopt, run_unlocked);
}

void AdmissionController::admit_blob_file(OperationContext& context, std::uint64_t bytes,
                                          std::uint64_t pending_bytes,
                                          std::span<const log::Record> batch,
                                          const RunUnlocked& run_unlocked) {
  write_lock_.mutex.assert_held();
  Admission admission{.changes = batch, .blob_bytes = bytes + pending_bytes};
  admission.mode = may_remove_ ? Mode::all_limits : Mode::keys_and_files;
  reclaim_until_admitted(context, admission, bytes, run_unlocked);
}

// Admits a blob file's growth by `blob_file_bytes`, or else `admission.changes`.
void AdmissionController::reclaim_until_admitted(OperationContext& context, Admission& admission,
                                                 std::optional<std::uint64_t> blob_file_bytes,
                                                 const RunUnlocked& run_unlocked) {
  while (true) {
    const Result result = blob_file_bytes ? quota_.check_blob_file(*blob_file_bytes, admission.mode)
                                          : quota_.admit_changes(admission.changes, admission.mode);
    if (result == Result::admitted) return;
    run_unlocked([&] {
      write_lock_.mutex.assert_held();
      reclaim_for_write(context, admission, result);
    });
  }
}

bool AdmissionController::commit_collection_step(OperationContext& context,
                                                 const PinnedKeys& pinned) {
  write_lock_.mutex.assert_held();
  if (!collector_.has_pass()) return false;
  if (write_lock_.is_enabled()) reserve_space_for_deletes();
  return collector_.commit_step(context, may_remove_ ? limits_.eviction : Eviction::noeviction,
                                pinned);
}

// Completes the pass that any thread has planned. Returns false if there was none.
bool AdmissionController::finish_collection(OperationContext& context, const PinnedKeys& pinned) {
  bool has_committed = false;
  while (commit_collection_step(context, pinned)) has_committed = true;
  return collector_.delete_obsolete_files() || has_committed;
}

bool AdmissionController::remove_keys_before_blobs(OperationContext& context) {
  write_lock_.mutex.assert_held();
  constexpr int kMaxStepCount = 32;
  int step = 0;
  while (step < kMaxStepCount &&
         (remove_expired_keys(context) || evict_stale_before_blobs(context, {}) ||
          (collector_.take_inline_eviction() && evict_one(context, {}, true))))
    ++step;
  return step > 0;
}

// Takes one step. Returns false if no blob file can be freed.
bool AdmissionController::reclaim_blob_space(OperationContext& context, BlobCollector::Goal goal,
                                             bool may_evict, const PinnedKeys& pinned) {
  if (quota_.get_directory().get_blob_bytes() == 0) return false;
  if (finish_collection(context, pinned) || remove_expired_keys(context) ||
      evict_stale_before_blobs(context, pinned))
    return true;
  if (may_evict && collector_.take_inline_eviction() && evict_one(context, pinned, true))
    return true;
  if (!collector_.plan_pass(goal, may_evict ? limits_.eviction : Eviction::noeviction, pinned))
    return false;
  // The sample may have had only pinned keys.
  if (may_evict && collector_.take_inline_eviction() && !evict_one(context, pinned, true))
    return finish_collection(context, pinned);
  finish_collection(context, pinned);
  return true;
}

// Takes one step towards admitting the write, or throws Errc::full if none is left.
void AdmissionController::reclaim_for_write(OperationContext& context, Admission& admission,
                                            Result result) {
  if (!std::exchange(admission.has_reclaimed, true)) evictor_.restore_stale_entries(context);
  const std::span<const log::Record> changes = admission.changes;
  if (result != Result::too_many_keys && remeasure_periodically()) return;
  if ((result == Result::too_much_data || result == Result::needs_collection) &&
      compress_one_partition()) {
    return;
  }
  if (result == Result::needs_reclaiming) {
    // A write that can never fit must evict nothing.
    const bool may_evict = admission.mode == Mode::all_limits && quota_.is_cache_full() &&
                           fits_with_all_evicted(admission);
    if ((may_evict && remove_expired_keys(context)) || checkpointer_.reclaim_for_quota(may_evict))
      return;
    if (admission.blob_bytes == 0 && std::ranges::count(changes, Op::set, &log::Record::op) == 0) {
      if (std::exchange(admission.mode, Mode::use_reserve) != Mode::use_reserve) return;
      throw Error(Errc::full, "max_disk (" + std::to_string(limits_.max_disk) +
                                  " bytes) leaves no space to log this batch; split the batch");
    }
  }
  if (!admission.may_evict) {
    admission.may_evict = fits_with_all_evicted(admission);
    for (const log::Record& change : changes) admission.pinned.insert(change.key);
  }
  using enum BlobCollector::Goal;
  if (result != Result::too_many_keys &&
      reclaim_blob_space(context, result == Result::too_much_data ? free_values : free_space,
                         *admission.may_evict, admission.pinned)) {
    return;
  }
  // If nothing is left to reclaim, values have compressed worse than estimated. Each round of
  // evictions then costs a merge, so it evicts 1/64 of the keys.
  const std::uint64_t target_count = result == Result::needs_reclaiming
                                         ? sum_stats(quota_.get_usage()).keys / 64 + 1
                                         : count_required_removals(changes, result);
  std::uint64_t removed = 0;
  while (removed < target_count &&
         (remove_expired_keys(context) || evict_stale(context, admission.pinned) ||
          (*admission.may_evict && evict_one(context, admission.pinned)))) {
    ++removed;
  }
  if (removed > 0 || quota_.get_directory().remeasure_foreign_files()) return;
  // The background may have deleted a blob file since the quota was checked.
  const std::uint64_t deleted_count = collector_.get_deleted_count();
  if (std::exchange(admission.deleted_file_count, deleted_count) != deleted_count) return;
  // A replica's files have other gaps than its source's, so it may need the log's allowance too.
  if (result == Result::needs_collection && !may_remove_) {
    admission.mode = Mode::files_only;
    return;
  }
  if (result == Result::needs_reclaiming || result == Result::needs_collection) throw_full(result);
  // A store that is already over a quota rejects only growth.
  if (const Result growth = check_growth(changes); growth != Result::admitted) throw_full(growth);
  admission.mode = Mode::files_only;
}

// Checking a batch takes time in proportion to its size, so it is not repeated for each removal.
std::uint64_t AdmissionController::count_required_removals(std::span<const log::Record> changes,
                                                           Result result) const {
  if (changes.size() <= 1 || result != Result::too_many_keys) return changes.size() / 64 + 1;
  StoreUsage usage = quota_.get_usage();
  const std::uint64_t limit = std::max(sum_stats(usage).keys, limits_.max_keys);
  quota_.apply_changes(usage, changes);
  return std::max(sum_stats(usage).keys, limit + 1) - limit;
}

// A full cache frees space for every write, which is too often to list the directory.
bool AdmissionController::remeasure_periodically() {
  if (!quota_.get_directory().has_foreign_files()) return false;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_remeasure_) return false;
  next_remeasure_ = now + std::chrono::milliseconds(100);
  return quota_.get_directory().remeasure_foreign_files();
}

bool AdmissionController::fits_with_all_evicted(const Admission& admission) const {
  const std::span<const log::Record> changes = admission.changes;
  if (limits_.eviction == Eviction::noeviction || !may_remove_) return false;
  const bool is_volatile = eviction::is_volatile(limits_.eviction);
  // Counts the keys that cannot be evicted: those that the policy protects, and the write's own.
  StoreUsage remaining_usage = quota_.get_usage();
  for (PartitionUsage& partition : remaining_usage) {
    KeyspaceStats& stats = partition.stats;
    stats.keys = is_volatile ? stats.keys - stats.expires : 0;
    stats.data_bytes = is_volatile ? stats.data_bytes - stats.expiring_bytes : 0;
    stats.blobs.stored_bytes -= is_volatile ? stats.blobs.expiring_bytes : stats.blobs.stored_bytes;
  }
  std::unordered_set<std::string_view> seen;
  for (const log::Record& change : changes) {
    const log::PreviousEntry& previous = change.previous;
    const bool first_change = changes.size() == 1 || seen.insert(change.key).second;
    if (first_change && previous.exists && (previous.had_deadline || !is_volatile)) {
      remaining_usage[partitions_.hasher(change.key).partition].stats.add_previous_entry(1, change);
    }
  }
  for (PartitionUsage& partition : remaining_usage) partition.simulate_compaction();

  std::uint64_t log_bytes = 0;
  if (admission.blob_bytes > 0) {
    remaining_usage[0].stats.blobs.stored_bytes += admission.blob_bytes;
  } else {
    for (const log::Record& change : changes) log_bytes += log::get_encoded_size(change);
    quota_.apply_changes(remaining_usage, changes);
  }
  return quota_.check_live_data(remaining_usage) == Result::admitted &&
         quota_.fits_file_limit(remaining_usage, log_bytes);
}

// Returns the quota that `changes` would exceed further, if any.
Result AdmissionController::check_growth(std::span<const log::Record> changes) const {
  StoreUsage usage = quota_.get_usage();
  const KeyspaceStats before = sum_stats(usage);
  quota_.apply_changes(usage, changes);
  const KeyspaceStats after = sum_stats(usage);
  if (after.keys > std::max(before.keys, limits_.max_keys)) return Result::too_many_keys;
  const bool grows = after.get_bytes_with_blobs() > before.get_bytes_with_blobs() &&
                     !quota_.fits_live_limit(usage);
  return grows ? Result::too_much_data : Result::admitted;
}

void AdmissionController::throw_full(Result result) const {
  const std::string quota = result == Result::too_many_keys
                                ? "max_keys (" + std::to_string(limits_.max_keys) + ")"
                                : "max_disk (" + std::to_string(limits_.max_disk) + " bytes)";
  if (!may_remove_) {
    throw Error(Errc::full, "the replica has reached " + quota +
                                ", and removes no key by itself; raise the limit");
  }
  const char* reason =
      eviction::is_volatile(limits_.eviction)
          ? " deletes only keys with a deadline, and those would not free enough space"
          : " cannot free space for this write";
  throw Error(Errc::full, "the store has reached " + quota + ", and the policy " +
                              std::string(to_string(limits_.eviction)) + reason +
                              "; erase keys, raise the limit or change the policy");
}

// Uncompressed tables overstate the space that keys need, which must not cause an eviction or a
// rejection.
bool AdmissionController::compress_one_partition() {
  const std::optional<std::uint32_t> index = quota_.find_uncompressed_partition();
  if (index) checkpointer_.compact_partition(*index);
  return index.has_value();
}

// Expired keys are removed before any live key is evicted.
bool AdmissionController::remove_expired_keys(OperationContext& context) {
  const StoreUsage usage = quota_.get_usage();
  for (std::uint32_t index = 0; index < kPartitionCount; ++index) {
    if (!may_remove_ || !context.may_remove(usage[index].next_deadline)) continue;
    for (Expirer::RoundResult round{.has_more = true}; round.has_more;) {
      reserve_space_for_deletes();
      round = expirer_.run_round(context, index, context.get_trusted_time());
      if (round.removed_count > 0) return true;
    }
  }
  return false;
}

bool AdmissionController::evict_one(OperationContext& context, const PinnedKeys& pinned,
                                    bool skips_blobs) {
  if (!may_remove_) return false;
  reserve_space_for_deletes();
  return evictor_.evict_one(context, quota_.get_usage(), pinned, skips_blobs);
}

bool AdmissionController::has_stale_keys(OperationContext& context) const {
  const UnixMillis earliest = quota_.get_next_stale_time();
  return may_remove_ && earliest < IndexEntry::kFirstTagTerm && context.may_remove(earliest);
}

bool AdmissionController::evict_stale(OperationContext& context, const PinnedKeys& pinned) {
  if (!has_stale_keys(context)) return false;
  reserve_space_for_deletes();
  return evictor_.evict_stale(context, quota_.get_usage(), pinned);
}

// Once a third of the blobs' bytes are dead, a collection frees space without evicting.
bool AdmissionController::evict_stale_before_blobs(OperationContext& context,
                                                   const PinnedKeys& pinned) {
  if (!has_stale_keys(context)) return false;
  return (quota_.get_excess_bytes() > 0 || collector_.get_live_share() > 2.0 / 3) &&
         evict_stale(context, pinned);
}

void AdmissionController::reserve_space_for_deletes() {
  while (quota_.is_reserve_in_use() && checkpointer_.reclaim_for_quota()) continue;
}

bool AdmissionController::evict_to_quota(OperationContext& context) {
  write_lock_.mutex.assert_held();
  constexpr int kMaxStepCount = 1000;
  for (int step = 0; step < kMaxStepCount; ++step) {
    const Result result = quota_.check_live_data(quota_.get_usage());
    if (result == Result::too_much_data && compress_one_partition()) return true;
    if (result == Result::too_much_data &&
        reclaim_blob_space(context, BlobCollector::Goal::free_values, may_remove_, {})) {
      return true;
    }
    if (result != Result::admitted &&
        (remove_expired_keys(context) || evict_stale(context, {}) || evict_one(context, {})))
      continue;
    if (quota_.check_blob_file(0) == Result::needs_collection &&
        reclaim_blob_space(context, BlobCollector::Goal::free_space, false, {})) {
      return true;
    }
    reserve_space_for_deletes();
    return false;
  }
  return true;
}

}  // namespace ttlstore::store
