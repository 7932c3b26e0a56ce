#include "write/bulk_evictor.hpp"

#include <algorithm>

#include "base/scope_exit.hpp"

namespace ttlstore::store {
namespace {

// The share of a partition that its merge frees. A lower one keeps more keys, and rewrites them
// more often.
constexpr double kFreedShare = 0.35;
// A new key is flushed only if it outranks this share of the store.
constexpr double kMinFlushedShare = 0.47;
constexpr double kMinStaleShare = 0.1;

constexpr std::uint64_t kSampledKeyCount = 512;
// A step holds the partition's lock, so it is short.
constexpr std::uint64_t kKeysPerStep = 128;
constexpr std::size_t kKeyBytesPerReserveCheck = 16_KiB;

}  // namespace

void BulkEvictor::evict_before_flush(std::uint32_t index) {
  OperationContext context(OperationType::internal_delete, time_);
  if (!may_evict(context)) return;
  const ScopeExit finish([&] { finish_eviction(context); });
  const Threshold threshold{sample_threshold(context, kAllPartitions, kMinFlushedShare).rank};
  Partition::Lock lock = partitions_[index].lock_for_maintenance();
  partitions_.error_handler.check_not_stale();
  partitions_[index].snapshot_dirty_set(snapshot_);
  lock.unlock();
  snapshot_.for_each_record(0, {}, [&](const cold::Record& record) {
    add_scanned_key(index, record);
    if (scanned_keys_.size() == kKeysPerStep) evict_scanned_keys(context, index, threshold);
  });
  evict_scanned_keys(context, index, threshold);
}

bool BulkEvictor::evict_before_merge(std::uint32_t index, const std::function<void()>& flush) {
  OperationContext context(OperationType::internal_delete, time_);
  if (!may_evict(context)) return false;
  const PartitionUsage usage = quota_.get_usage()[index];
  const auto live_bytes = static_cast<double>(usage.stats.get_estimated_bytes() + 1);
  const auto obsolete_bytes = static_cast<double>(usage.get_obsolete_bytes());
  const double share = (kFreedShare * (live_bytes + obsolete_bytes) - obsolete_bytes) / live_bytes;
  if (share <= 0) return false;

  const ScopeExit finish([&] { finish_eviction(context); });
  const Threshold threshold = sample_threshold(context, PartitionSet().set(index), share);
  Partition& partition = partitions_[index];
  bool has_evicted = false;
  Hash first = 0;
  do {
    const HashRange range = make_range_from(first, kKeysPerStep, usage.stats.keys);
    scan_range(index, range);
    has_evicted = evict_scanned_keys(context, index, threshold) || has_evicted;
    Partition::Lock lock = partition.lock();
    const bool is_full = partition.get_dirty_bytes() >= partition.get_budget().checkpoint_threshold;
    lock.unlock();
    if (is_full) flush();
    first = range.last + 1;
  } while (first != 0 && !is_blocked_);
  return has_evicted;
}

// Expired keys go first, unless active expiry is about to remove them anyway.
bool BulkEvictor::may_evict(OperationContext& context) const {
  constexpr UnixMillis kMaxExpiryLag = 1000;
  if (!is_enabled_ || partitions_.error_handler.is_closed() || !quota_.is_cache_full() ||
      quota_.find_uncompressed_partition())
    return false;
  const UnixMillis earliest =
      std::ranges::min(quota_.get_usage(), {}, &PartitionUsage::next_deadline).next_deadline;
  return earliest == kNever || !context.may_remove(earliest + kMaxExpiryLag);
}

void BulkEvictor::scan_range(std::uint32_t index, HashRange range) {
  Partition::Lock lock = partitions_[index].lock_for_maintenance();
  partitions_.error_handler.check_not_stale();
  partitions_[index].snapshot_range(range, snapshot_);
  lock.unlock();
  snapshot_.for_each_key([&](const cold::Record& record) { add_scanned_key(index, record); });
}

void BulkEvictor::add_scanned_key(std::uint32_t index, const cold::Record& record) {
  if (record.kind != cold::Record::Kind::value || record.is_blob) return;
  scanned_keys_.push_back({{record.key, index, record.hash},
                           KeyState::from_entry(record),
                           cold::estimate_table_bytes(1, record.get_data_bytes()),
                           record.table != nullptr});
}

// Needs some partition's lock.
std::uint64_t BulkEvictor::get_rank(OperationContext& context, const ScannedKey& scanned) const {
  if (context.has_passed(scanned.state.deadline)) return 0;
  const eviction::EvictionPolicy* policy = partitions_.eviction_policy.get();
  return 1 + (policy ? policy->get_rank_per_byte(scanned.state.access_metadata, scanned.bytes) : 0);
}

// Returns the threshold that has `share` of the bytes of the `sampled` partitions below it.
BulkEvictor::Threshold BulkEvictor::sample_threshold(OperationContext& context,
                                                     PartitionSet sampled, double share) {
  const StoreUsage usage = quota_.get_usage();
  std::vector<std::pair<std::uint64_t, double>> ranked_bytes;
  std::vector<eviction::AccessMetadata> samples;
  double remaining_bytes = 0;
  double stale_bytes = 0;
  for (std::uint32_t index = 0; index < kPartitionCount; ++index) {
    if (!sampled[index]) continue;
    scan_range(index, pick_sample_range(random_.next(), kSampledKeyCount / sampled.count(),
                                        usage[index].stats.keys));
    const Partition::Lock lock = partitions_[index].lock();
    for (const ScannedKey& scanned : scanned_keys_) {
      ranked_bytes.emplace_back(get_rank(context, scanned), scanned.bytes);
      if (ranked_bytes.back().first == 0) stale_bytes += static_cast<double>(scanned.bytes);
      samples.push_back(scanned.state.access_metadata);
      remaining_bytes += share * static_cast<double>(scanned.bytes);
    }
    scanned_keys_.clear();
    if (index + 1 == kPartitionCount && sampled.all() && partitions_.eviction_policy)
      partitions_.eviction_policy->on_sample(samples);
  }
  // No live key is evicted while the stale ones alone are worth a merge.
  if (stale_bytes > 0 && stale_bytes <= remaining_bytes &&
      stale_bytes >= remaining_bytes / share * kMinStaleShare)
    return {0, 1};
  std::ranges::sort(ranked_bytes);
  Threshold threshold;
  double tied_bytes = 0;
  for (const auto& [rank, bytes] : ranked_bytes) {
    if (rank != threshold.rank) {
      if (tied_bytes >= remaining_bytes) break;
      remaining_bytes -= std::exchange(tied_bytes, 0);
    }
    tied_bytes += bytes;
    threshold = {rank, remaining_bytes / tied_bytes};
  }
  return threshold;
}

// A key that has changed since the scan has a hot entry, unless it was new and is erased again.
bool BulkEvictor::evict_scanned_keys(OperationContext& context, std::uint32_t index,
                                     Threshold threshold) {
  const ScopeExit clear_keys([this] { scanned_keys_.clear(); });
  const ipc::ProcessLock::Guard held =
      is_blocked_ ? nullptr : partitions_.coordinator->lock_writes_in_maintenance();
  is_blocked_ = !held;
  if (is_blocked_) return false;
  Partition& partition = partitions_[index];
  const Partition::Lock lock = partition.lock_for_maintenance();
  partitions_.error_handler.check_not_stale();
  context.defers_usage = true;
  const ScopeExit update([&] { quota_.update_usage(index, partition.get_usage()); });
  if (!evicts_in_checkpoints(quota_.get_limits()) || quota_.is_reserve_half_used()) return false;
  const bool has_same_tables = &partition.get_tables() == &snapshot_.get_tables();
  std::size_t unchecked_bytes = 0;

  bool has_evicted = false;
  for (const ScannedKey& scanned : scanned_keys_) {
    const std::uint64_t rank = get_rank(context, scanned);
    if (rank > threshold.rank || !has_same_tables ||
        partition.get_pinned_hashes().may_contain(scanned.key.hash) ||
        (rank == threshold.rank &&
         static_cast<double>(random_.next()) >= threshold.tie_share * 0x1p64)) {
      continue;
    }
    const hot::Entry* entry = partition.find_hot(scanned.key);
    if (entry == nullptr && !scanned.is_in_table) continue;
    KeyState state = entry != nullptr ? KeyState::from_entry(*entry) : scanned.state;
    state.access_metadata =
        partitions_.find_access_metadata(index, scanned.key.hash, state.access_metadata);
    if (state != scanned.state || (entry != nullptr && entry->is_blob)) continue;
    committer_.commit_eviction(context, scanned.key, scanned.state);
    has_evicted = true;
    unchecked_bytes += scanned.key.bytes.size();
    if (unchecked_bytes < kKeyBytesPerReserveCheck) continue;
    if (quota_.is_reserve_half_used()) break;
    unchecked_bytes = 0;
  }
  return has_evicted;
}

void BulkEvictor::finish_eviction(OperationContext& context) noexcept {
  scanned_keys_.clear();
  snapshot_.reset();
  is_blocked_ = false;
  if (context.removals.empty()) return;
  const ScopedLock lock(removals_mutex_);
  removals_.splice(removals_.end(), context.removals);
  has_removals_ = true;
  listener_worker_.schedule();
}

void BulkEvictor::splice_removals(std::list<OperationContext::Removal>& removals) noexcept {
  const ScopedLock lock(removals_mutex_);
  removals.splice(removals.begin(), removals_);
  has_removals_ = false;
}

}  // namespace ttlstore::store
