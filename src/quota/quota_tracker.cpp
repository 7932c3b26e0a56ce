#include "quota/quota_tracker.hpp"

#include <algorithm>
#include <bit>
#include <cassert>

#include "log/writer.hpp"

namespace ttlstore::store {
namespace {

// Space for the manifests and for the file system's metadata blocks.
std::uint64_t get_quota_margin(std::uint64_t max_disk) { return max_disk / 256 + 64_KiB; }

}  // namespace

void QuotaTracker::set_limits(const PersistentLimits& limits, const StoreUsage& usage) {
  const ScopedLock lock(mutex_);
  limits_ = limits;
  usage_ = usage;
  usable_bytes_ = limits.max_disk - get_quota_margin(limits.max_disk);
  max_disk_ = limits.max_disk;
  evicts_in_checkpoints_ = evicts_in_checkpoints(limits);
  is_over_quota_ = true;
  directory_.set_limit(unlimited);
  directory_.delete_recycled_files();
  enforce_quota_if_met();
}

// The quota counts as met even if removals have used their two reserved segments.
void QuotaTracker::enforce_quota_if_met() {
  if (!is_over_quota_ || get_file_demand(usage_) - 2 * get_max_segment_size() > usable_bytes_)
    return;
  is_over_quota_ = false;
  directory_.set_limit(limits_.max_disk - get_quota_margin(limits_.max_disk) / 2);
}

PersistentLimits QuotaTracker::get_limits() const {
  const ScopedLock lock(mutex_);
  return limits_;
}

bool QuotaTracker::is_over_quota() const {
  const ScopedLock lock(mutex_);
  return is_over_quota_;
}

// Returns the part of `bytes` that blob files leave, by which the log is sized.
std::uint64_t QuotaTracker::get_table_share(std::uint64_t bytes) const {
  return std::max(bytes - std::min(bytes, directory_.get_blob_bytes()), bytes / 8);
}

std::uint64_t QuotaTracker::get_max_segment_size() const {
  return std::clamp(
      std::bit_floor(get_table_share(max_disk_) / (evicts_in_checkpoints_ ? 256 : 128)),
      log::Writer::kMinSegmentBytes, log::Writer::kMaxSegmentBytes);
}

// Beside many blobs the tables are small, and their spare quarter is too little for the log.
std::uint64_t QuotaTracker::get_table_demand(const StoreUsage& usage, std::uint64_t blob_bytes,
                                             std::uint64_t max_disk, bool has_bulk_eviction) const {
  const std::uint64_t bytes = estimate_compacted_bytes(usage) + directory_.get_fixed_bytes();
  // The more blobs there are, the more of the evicting is left to their collector.
  const std::uint64_t headroom_bytes =
      has_bulk_eviction ? std::min(bytes / 3, bytes / 7 + blob_bytes) : bytes / 3;
  if (blob_bytes == 0) return bytes + headroom_bytes;
  const std::uint64_t log_bytes = std::max(max_disk / 50, 512_KiB);
  return bytes + std::max(headroom_bytes, std::min(bytes / 6, blob_bytes) + log_bytes);
}

// The three files are the active one, that of the survivors, and the next of either.
std::uint64_t QuotaTracker::get_live_demand(const StoreUsage& usage, std::uint64_t max_disk,
                                            bool has_bulk_eviction) const {
  std::uint64_t blob_bytes = 0;
  for (const PartitionUsage& partition : usage) blob_bytes += partition.stats.blobs.stored_bytes;
  if (blob_bytes > 0) blob_bytes += 3 * choose_blob_file_size(blob_bytes, max_disk);
  return get_table_demand(usage, blob_bytes, max_disk, has_bulk_eviction) + blob_bytes;
}

// One file's space stays free for the survivors of a collection. A replica starts its files at
// other times than its source, so it may take the space of one more from the log's allowance.
bool QuotaTracker::fits_blob_limit(const StoreUsage& usage, std::uint64_t added_bytes,
                                   AdmissionMode mode) const {
  if (limits_.max_disk == unlimited) return true;
  const bool is_replica = mode != AdmissionMode::all_limits;
  const std::uint64_t blob_bytes =
      directory_.get_blob_bytes() + added_bytes + (is_replica ? 0 : get_blob_file_size());

  return get_table_demand(usage, blob_bytes, max_disk_, is_replica || evicts_in_checkpoints_) +
             blob_bytes <=
         get_file_limit();
}

std::uint64_t QuotaTracker::get_blob_file_size() const {
  return choose_blob_file_size(directory_.get_blob_bytes(), max_disk_);
}

QuotaTracker::AdmissionResult QuotaTracker::check_blob_file(std::uint64_t bytes,
                                                            AdmissionMode mode) {
  const ScopedLock lock(mutex_);
  enforce_quota_if_met();
  if (mode == AdmissionMode::files_only) {
    bytes += get_blob_file_size();  // For the survivors of a collection.
  } else if (!fits_blob_limit(usage_, bytes, mode)) {
    return AdmissionResult::needs_collection;
  }
  return has_free_bytes(bytes) ? AdmissionResult::admitted : AdmissionResult::needs_reclaiming;
}

std::uint64_t QuotaTracker::get_excess_bytes() const {
  const ScopedLock lock(mutex_);
  return std::max(get_live_demand(usage_), usable_bytes_) - usable_bytes_;
}

bool QuotaTracker::is_low_on_blob_space() const {
  const ScopedLock lock(mutex_);
  return directory_.get_blob_bytes() > 0 && !fits_blob_limit(usage_, 2 * get_blob_file_size());
}

// Two segments are for the next and the preallocated one, and two are reserved for removals.
std::uint64_t QuotaTracker::get_file_demand(const StoreUsage& usage, std::uint64_t log_bytes,
                                            std::uint64_t blob_bytes) const {
  return get_peak_table_bytes(usage) + log_bytes + blob_bytes + 4 * get_max_segment_size() +
         directory_.get_fixed_bytes();
}

std::uint64_t QuotaTracker::get_file_demand(const StoreUsage& usage) const {
  const std::uint64_t log_bytes = directory_.get_log_bytes();
  // Should another order of compactions run out of space, such a store can evict.
  const std::uint64_t savings =
      evicts_in_checkpoints_ ? get_log_order_savings(usage, log_bytes, directory_.get_log_end())
                             : 0;
  return get_file_demand(usage, log_bytes + pending_log_bytes_, directory_.get_blob_bytes()) +
         reserved_bytes_ + credit_bytes_ - savings;
}

std::uint64_t QuotaTracker::get_file_limit() const {
  return is_over_quota_ ? std::max(usable_bytes_, get_live_demand(usage_)) : usable_bytes_;
}

bool QuotaTracker::has_free_bytes(std::uint64_t bytes) const {
  return limits_.max_disk == unlimited || get_file_demand(usage_) + bytes <= get_file_limit();
}

void QuotaTracker::apply_changes(StoreUsage& usage, std::span<const log::Record> changes) const {
  for (const log::Record& change : changes) {
    if (change.op == Op::clear) {
      // The tables stay on disk until the next checkpoints.
      for (PartitionUsage& partition : usage) partition.stats.apply_change(change);
    } else if (log::is_change(change.op)) {
      PartitionUsage& partition = usage[hasher_(change.key).partition];
      partition.stats.apply_change(change);
      partition.added_bytes += estimate_added_bytes(change);
    }
  }
}

QuotaTracker::AdmissionResult QuotaTracker::check_live_data(const StoreUsage& usage) const {
  if (sum_stats(usage).keys > get_limits().max_keys) return AdmissionResult::too_many_keys;
  return fits_live_limit(usage) ? AdmissionResult::admitted : AdmissionResult::too_much_data;
}

// A replica must be able to hold everything that a source with the same quota can.
bool QuotaTracker::fits_limits(const StoreUsage& usage, const PersistentLimits& limits,
                               Role role) const {
  const std::uint64_t demand = get_live_demand(
      usage, limits.max_disk, role == Role::replica || evicts_in_checkpoints(limits));
  return sum_stats(usage).keys <= limits.max_keys &&
         demand - (role == Role::replica ? demand / 10 : 0) <=
             limits.max_disk - get_quota_margin(limits.max_disk);
}

QuotaTracker::AdmissionResult QuotaTracker::admit_changes(std::span<const log::Record> changes,
                                                          AdmissionMode mode) {
  using enum AdmissionResult;
  using enum AdmissionMode;
  std::uint64_t log_bytes = 0;
  for (const log::Record& change : changes) log_bytes += log::get_encoded_size(change);

  const ScopedLock lock(mutex_);
  enforce_quota_if_met();
  StoreUsage new_usage = usage_;
  apply_changes(new_usage, changes);
  const KeyspaceStats old_stats = sum_stats(usage_);
  const KeyspaceStats new_stats = sum_stats(new_usage);
  if (mode <= keys_and_files && new_stats.keys > std::max(old_stats.keys, limits_.max_keys))
    return too_many_keys;
  if (limits_.max_disk != unlimited) {
    // The estimate fluctuates, which must not evict keys from a store that is not growing.
    const std::uint64_t tolerance =
        new_stats.get_bytes_with_blobs() > old_stats.get_bytes_with_blobs() ? 0
                                                                            : usable_bytes_ / 12;
    if (mode == all_limits && get_live_demand(new_usage) > usable_bytes_ + tolerance)
      return too_much_data;
    if (mode <= keys_and_files && tolerance == 0 && directory_.get_blob_bytes() > 0 &&
        !fits_blob_limit(new_usage, 0, mode)) {
      return needs_collection;
    }
    const std::uint64_t reserve = mode == use_reserve ? 2 * get_max_segment_size() : 0;
    if (get_file_demand(new_usage) + log_bytes > get_file_limit() + reserve)
      return needs_reclaiming;
  }
  usage_ = new_usage;
  pending_log_bytes_ = log_bytes;
  return admitted;
}

void QuotaTracker::update_usage(std::uint32_t partition, const PartitionUsage& usage) {
  const ScopedLock lock(mutex_);
  usage_[partition] = usage;
}

void QuotaTracker::finish_write() {
  const ScopedLock lock(mutex_);
  pending_log_bytes_ = 0;
}

std::optional<WriteCredit::Amount> QuotaTracker::allocate_credit(
    const WriteCredit::Amount& min_amount) {
  constexpr std::uint64_t kMaxKeyCount = 1 << 20;
  const ScopedLock lock(mutex_);
  const std::uint64_t key_count = sum_stats(usage_).keys;
  // The first key of a partition costs a table's fixed overhead.
  const auto is_empty = [](const PartitionUsage& partition) { return partition.stats.keys == 0; };
  if (key_count + kPartitionCount > limits_.max_keys || is_over_quota_ ||
      std::ranges::any_of(usage_, is_empty)) {
    return std::nullopt;
  }
  // Small enough that the writes start at most one segment, and delay no compaction much.
  const std::uint64_t file_bytes = get_max_segment_size();
  const std::uint64_t live_bytes = get_live_demand(usage_) + file_bytes;
  if (limits_.max_disk != unlimited &&
      (live_bytes > usable_bytes_ || !has_free_bytes(file_bytes) ||
       (directory_.get_blob_bytes() > 0 && !fits_blob_limit(usage_, file_bytes)))) {
    return std::nullopt;
  }

  const bool has_blobs = sum_stats(usage_).blobs.count > 0;
  const WriteCredit::Amount amount{
      static_cast<std::int64_t>(std::min(limits_.max_keys - key_count, kMaxKeyCount)),
      static_cast<std::int64_t>(file_bytes),
      static_cast<std::int64_t>(has_blobs ? std::min(usable_bytes_ - live_bytes, 64_MiB) : 0)};
  if (amount.file_bytes < min_amount.file_bytes || amount.blob_bytes < min_amount.blob_bytes)
    return std::nullopt;
  credit_bytes_ = file_bytes;
  return amount;
}

void QuotaTracker::release_credit() {
  const ScopedLock lock(mutex_);
  credit_bytes_ = 0;
}

StoreUsage QuotaTracker::get_usage() const {
  const ScopedLock lock(mutex_);
  return usage_;
}

UnixMillis QuotaTracker::get_next_stale_time() const {
  const ScopedLock lock(mutex_);
  return std::ranges::min_element(usage_, {}, &PartitionUsage::next_stale_time)->next_stale_time;
}

std::optional<std::uint32_t> QuotaTracker::find_uncompressed_partition() const {
  const ScopedLock lock(mutex_);
  for (std::uint32_t index = 0; index < kPartitionCount; ++index) {
    if (usage_[index].tables.compression_deferred) return index;
  }
  return std::nullopt;
}

bool QuotaTracker::fits_live_limit(const StoreUsage& usage) const {
  const ScopedLock lock(mutex_);
  return get_live_demand(usage) <= usable_bytes_;
}

bool QuotaTracker::fits_file_limit(const StoreUsage& usage, std::uint64_t log_bytes) const {
  const ScopedLock lock(mutex_);
  return get_file_demand(usage, log::Writer::kMinSegmentBytes + log_bytes,
                         sum_stats(usage).blobs.stored_bytes) <= get_file_limit();
}

bool QuotaTracker::is_reserve_in_use() {
  const ScopedLock lock(mutex_);
  enforce_quota_if_met();
  return !has_free_bytes(0);
}

bool QuotaTracker::is_reserve_half_used() const {
  const ScopedLock lock(mutex_);
  return get_file_demand(usage_) > get_file_limit() + get_max_segment_size();
}

bool QuotaTracker::is_cache_full() const {
  const ScopedLock lock(mutex_);
  return evicts_in_checkpoints_ && get_live_demand(usage_, max_disk_, false) > usable_bytes_;
}

bool QuotaTracker::is_near_quota() const {
  const ScopedLock lock(mutex_);
  return !has_free_bytes(get_table_share(usable_bytes_) / (evicts_in_checkpoints_ ? 128 : 32));
}

bool QuotaTracker::reserve_space(std::uint64_t bytes) {
  const ScopedLock lock(mutex_);
  assert(reserved_bytes_ == 0);
  if (!has_free_bytes(bytes)) return false;
  reserved_bytes_ = bytes;
  return true;
}

void QuotaTracker::release_reservation() { reserved_bytes_ = 0; }

std::uint64_t QuotaTracker::get_log_budget() const {
  const std::uint64_t available = directory_.get_free_bytes() + directory_.get_log_bytes();
  const ScopedLock lock(mutex_);
  return std::max(std::min(get_table_share(std::max(limits_.max_disk, get_file_limit())) /
                               (evicts_in_checkpoints_ ? 18 : 16),
                           available / 8),
                  256_KiB);
}

std::uint64_t QuotaTracker::get_segment_size() const {
  const std::uint64_t budget = get_log_budget();
  return std::min(get_max_segment_size(), std::bit_floor(budget / 4));
}

}  // namespace ttlstore::store
