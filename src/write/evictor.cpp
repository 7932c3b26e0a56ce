#include "write/evictor.hpp"

#include "base/scope_exit.hpp"

namespace ttlstore::store {
namespace {

constexpr std::uint64_t kAdaptiveSamples = 16;

// Where keys with a deadline are so rare that sampling them would read more keys than this, the
// deadline indexes supply the samples instead.
constexpr std::uint64_t kMaxKeysRead = 1000;

// Finding a range in the tables costs as much as reading dozens of keys. So a store with many keys
// samples for this many evictions at once.
constexpr std::uint64_t kEvictionsPerBulkSample = 32;
constexpr std::uint64_t kMinKeysForBulkSample = 16'384;
constexpr std::size_t kQueuedCandidatesPerEviction = 2;

// Returns the hash of the key with the earliest deadline, if that is due at `limit`. Discards the
// obsolete expiry entries before it. Needs the partition's lock.
std::optional<Hash> find_earliest_key(Partition& partition, UnixMillis limit) {
  std::optional<Hash> found;
  while (!found && partition.get_stats().expires > 0 &&
         is_expired(partition.get_next_deadline(), limit)) {
    const UnixMillis earliest = partition.get_next_deadline();
    const std::optional<Hash> hash = partition.peek_expired_entry(earliest);
    if (!hash) continue;
    partition.snapshot_range({*hash, *hash}).for_each_key([&](const cold::Record& record) {
      if (is_expired(record.get_removal_time(), earliest)) found = hash;
    });
    if (!found) partition.pop_expiry_entry(earliest);
  }
  return found;
}

}  // namespace

void Evictor::set_policy(Eviction policy) {
  policy_ = policy;
  pool_.clear();
  queued_candidates_.clear();
  warmup_round_count_ = 0;
  newest_.reset();
}

std::uint64_t Evictor::get_rank_input(const cold::Record& record) const {
  return policy_ == Eviction::volatile_ttl ? record.deadline : record.access_metadata;
}

std::uint64_t Evictor::get_rank(std::uint64_t rank_input) {
  if (partitions_.eviction_policy)
    return partitions_.eviction_policy->get_rank(static_cast<eviction::AccessMetadata>(rank_input));
  return policy_ == Eviction::volatile_ttl ? rank_input : random_.next();
}

bool Evictor::is_eligible(const cold::Record& record, const PinnedKeys& pinned) const {
  return is_evictable(policy_, record.deadline) && !(record.is_blob && skips_blobs_) &&
         !pinned.contains(record.key);
}

bool Evictor::evict_one(OperationContext& context, const StoreUsage& usage,
                        const PinnedKeys& pinned, bool skips_blobs) {
  if (policy_ == Eviction::noeviction) return false;
  skips_blobs_ = skips_blobs;
  if (evict_expired_by_wall_clock(context, usage, pinned)) return true;
  const KeyspaceStats stats = sum_stats(usage);
  if ((eviction::is_volatile(policy_) ? stats.expires : stats.keys) == 0) return false;

  pool_.update_ranks([&](std::uint64_t rank_input) { return get_rank(rank_input); });
  if (newest_) sampled_candidates_.push_back(*std::exchange(newest_, std::nullopt));
  insert_samples_into_pool();
  // A short-lived writer evicts only once, so the pool cannot be left to fill over time.
  constexpr int kWarmupRoundCount = 4;
  for (; warmup_round_count_ < kWarmupRoundCount; ++warmup_round_count_) {
    sample_keys(stats, pinned);
    insert_samples_into_pool();
  }
  // The pool may be full of better candidates that all turn out to be obsolete.
  for (int attempt = 0; attempt < 3; ++attempt) {
    sample_keys(stats, pinned);
    insert_samples_into_pool();
    if (evict_best(context, pinned)) return true;
  }
  // Nearly every eligible key is pinned, so fall back to a full scan.
  for (std::uint32_t index = 0; index < kPartitionCount && sampled_candidates_.empty(); ++index) {
    collect_candidates(index, {}, pinned);
  }
  insert_samples_into_pool();
  return evict_best(context, pinned);
}

void Evictor::sample_keys(const KeyspaceStats& stats, const PinnedKeys& pinned) {
  const std::uint64_t eligible = eviction::is_volatile(policy_) ? stats.expires : stats.keys;
  const bool adaptive = policy_ == Eviction::allkeys_adaptive;
  const std::uint64_t sample_count =
      std::min(adaptive ? std::max(sample_count_, kAdaptiveSamples) : sample_count_, eligible);
  if (stats.keys / eligible * sample_count > kMaxKeysRead) return sample_by_deadline(pinned);

  if (queued_candidates_.empty()) {
    const bool is_bulk = eligible >= kMinKeysForBulkSample && stats.keys <= 2 * eligible;
    sample_ranges(sample_count * (is_bulk ? kEvictionsPerBulkSample : 1), eligible, pinned);
    if (!is_bulk) return;
    for (eviction::Candidate& candidate : sampled_candidates_)
      candidate.rank = get_rank(candidate.rank_input);
    const auto count = static_cast<std::ptrdiff_t>(std::min(
        sampled_candidates_.size(), kEvictionsPerBulkSample * kQueuedCandidatesPerEviction));
    std::ranges::partial_sort(sampled_candidates_, sampled_candidates_.begin() + count, {},
                              &eviction::Candidate::rank);
    queued_candidates_.assign(sampled_candidates_.rend() - count, sampled_candidates_.rend());
    sampled_candidates_.clear();
  }
  for (std::size_t count = 0; count < kQueuedCandidatesPerEviction && !queued_candidates_.empty();
       ++count) {
    sampled_candidates_.push_back(queued_candidates_.back());
    queued_candidates_.pop_back();
  }
}

// Ranges of one width, anywhere in any partition, give every key the same chance.
void Evictor::sample_ranges(std::uint64_t sample_count, std::uint64_t eligible_count,
                            const PinnedKeys& pinned) {
  // A range that is nearly large enough would otherwise double a bulk sample.
  const std::uint64_t min_count = sample_count - sample_count / 64 * 16;
  for (std::size_t ranges = 0;
       sampled_candidates_.size() < min_count && ranges < 4 * kPartitionCount; ++ranges) {
    collect_candidates(
        random_.next() % kPartitionCount,
        pick_sample_range(random_.next(), sample_count, eligible_count / kPartitionCount), pinned);
  }
  if (!partitions_.eviction_policy) return;
  sampled_metadata_.clear();
  for (const eviction::Candidate& sampled : sampled_candidates_)
    sampled_metadata_.push_back(static_cast<eviction::AccessMetadata>(sampled.rank_input));
  partitions_.eviction_policy->on_sample(sampled_metadata_);
}

// Takes the key with the earliest deadline from each partition.
void Evictor::sample_by_deadline(const PinnedKeys& pinned) {
  for (std::uint32_t index = 0; index < kPartitionCount; ++index) {
    Partition& partition = partitions_[index];
    Partition::Lock lock = partition.lock();
    partitions_.error_handler.check_not_stale();
    const std::optional<Hash> found = find_earliest_key(partition, kNever - 1);
    lock.unlock();
    if (found) collect_candidates(index, {*found, *found}, pinned);
  }
}

void Evictor::collect_candidates(std::uint32_t index, HashRange range, const PinnedKeys& pinned) {
  Partition::Lock lock = partitions_[index].lock();
  partitions_[index].snapshot_range(range, snapshot_);
  lock.unlock();
  snapshot_.for_each_key([&](const cold::Record& record) {
    if (is_eligible(record, pinned))
      sampled_candidates_.push_back({0, get_rank_input(record), index, record.hash});
  });
  snapshot_.reset();
}

void Evictor::insert_samples_into_pool() {
  for (eviction::Candidate& candidate : sampled_candidates_) {
    candidate.rank = get_rank(candidate.rank_input);
    if (!pool_.contains(candidate.partition, candidate.hash, candidate.rank_input))
      pool_.insert(candidate);
  }
  sampled_candidates_.clear();
}

void Evictor::record_insert(const HashedKey& key) {
  if (policy_ != Eviction::allkeys_adaptive) return;
  const eviction::AccessMetadata metadata =
      partitions_[key.partition].find_key(key).access_metadata;
  newest_ = {0, metadata, key.partition, key.hash};
}

// Evicts the first key with `hash` whose record satisfies `matches`. Needs the partition's lock.
template <class Matches>
bool Evictor::evict_matching(OperationContext& context, std::uint32_t index, Hash hash,
                             Matches matches) {
  bool evicted = false;
  const ScopeExit release_tables([&] { snapshot_.reset(); });
  partitions_[index].snapshot_range({hash, hash}, snapshot_);
  snapshot_.for_each_key([&](const cold::Record& record) {
    if (evicted || !matches(record)) return;
    committer_.commit_eviction(context, {record.key, index, hash}, KeyState::from_entry(record));
    evicted = true;
  });
  return evicted;
}

void Evictor::restore_stale_entries(OperationContext& context) {
  for (std::uint32_t index = 0; index < kPartitionCount; ++index) {
    if (!skipped_stale_entries_[index]) continue;
    const Partition::Lock lock = write_lock_.lock_partition(context, partitions_[index]);
    partitions_[index].restore_stale_entry(*std::exchange(skipped_stale_entries_[index], {}));
    committer_.update_usage(index);
  }
}

bool Evictor::evict_stale(OperationContext& context, const StoreUsage& usage,
                          const PinnedKeys& pinned) {
  std::array<UnixMillis, kPartitionCount> times{};
  std::ranges::transform(usage, times.begin(), &PartitionUsage::next_stale_time);
  bool has_pinned_key = false;
  const auto is_stale = [&](const cold::Record& record) {
    if (!context.may_remove(record.deadline)) return false;
    has_pinned_key = has_pinned_key || pinned.contains(record.key);
    return !pinned.contains(record.key);
  };
  while (true) {
    UnixMillis& earliest = *std::ranges::min_element(times);
    if (earliest >= IndexEntry::kFirstTagTerm || !context.may_remove(earliest)) return false;
    const auto index = static_cast<std::uint32_t>(&earliest - times.data());
    const Partition::Lock lock = write_lock_.lock_partition(context, partitions_[index]);
    // A later entry waits, since another partition may have an earlier one.
    const std::optional<IndexEntry> entry = partitions_[index].pop_stale_entry(earliest);
    committer_.update_usage(index);
    if (entry) {
      std::optional<IndexEntry>& skipped = skipped_stale_entries_[index];
      // It also counts as skipped if the eviction throws.
      const auto previous = std::exchange(skipped, std::min(skipped.value_or(*entry), *entry));
      const bool has_evicted = evict_matching(context, index, entry->hash, is_stale);
      if (!std::exchange(has_pinned_key, false)) skipped = previous;
      if (has_evicted) return true;
    }
    earliest = partitions_[index].get_usage().next_stale_time;
  }
}

// After a clock jump, keys that are due only by the new time cannot be expired yet. They cannot be
// read either, so they are evicted before any visible key, in deadline order.
bool Evictor::evict_expired_by_wall_clock(OperationContext& context, const StoreUsage& usage,
                                          const PinnedKeys& pinned) {
  std::array<UnixMillis, kPartitionCount> deadlines{};
  std::ranges::transform(usage, deadlines.begin(), &PartitionUsage::next_deadline);
  while (true) {
    UnixMillis& earliest = *std::ranges::min_element(deadlines);
    if (!context.has_passed(earliest)) return false;
    const auto index = static_cast<std::uint32_t>(&earliest - deadlines.data());
    const Partition::Lock lock = write_lock_.lock_partition(context, partitions_[index]);
    const std::optional<Hash> hash = find_earliest_key(partitions_[index], earliest);
    committer_.update_usage(index);
    const auto is_expired = [&](const cold::Record& record) {
      return context.has_passed(record.deadline) && is_eligible(record, pinned);
    };
    if (hash && evict_matching(context, index, *hash, is_expired)) return true;
    // Either its expiry entries were obsolete, or its earliest key is pinned.
    const bool is_exhausted = hash || partitions_[index].get_stats().expires == 0;
    earliest = is_exhausted ? kNever : partitions_[index].get_next_deadline();
  }
}

bool Evictor::evict_best(OperationContext& context, const PinnedKeys& pinned) {
  while (const std::optional<eviction::Candidate> best = pool_.pop_best()) {
    const Partition::Lock lock = write_lock_.lock_partition(context, partitions_[best->partition]);
    const auto is_unchanged = [&](const cold::Record& record) {
      return is_eligible(record, pinned) && get_rank_input(record) == best->rank_input;
    };
    if (evict_matching(context, best->partition, best->hash, is_unchanged)) return true;
  }
  return false;
}

}  // namespace ttlstore::store
