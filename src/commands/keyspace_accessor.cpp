#include "commands/keyspace_accessor.hpp"

#include "base/glob.hpp"
#include "transaction/argument_validation.hpp"
#include "transaction/key_handle.hpp"
#include "transaction/transaction.hpp"

namespace ttlstore::store {

void KeyspaceAccessor::run_in_batch(OperationType type,
                                    const std::function<void(KeyspaceAccessor&)>& body) {
  run_transaction(*engine_, type, [&](Transaction& transaction, OperationContext& context) {
    transaction.coalesce_changes();
    KeyspaceAccessor inside(store_, &transaction, *to_time_point(context.get_time()));
    body(inside);
  });
}

TimePoint KeyspaceAccessor::get_time() const {
  return is_in_batch() ? batch_time_ : *to_time_point(engine_->time->get_time());
}

// Calls `visitor` with the hashed key, and its ExclusiveKeyHandle or BatchKeyHandle.
template <class Visitor>
auto KeyspaceAccessor::visit_key(std::string_view key, Visitor visitor) {
  check_key(key);
  const HashedKey hashed = engine_->partitions.hasher(key);
  if (is_in_batch()) return visitor(hashed, BatchKeyHandle(*batch_, hashed));
  return engine_->runner.run(
      {OperationType::read, "describe", key}, [&](OperationContext& context) {
        return visitor(hashed, ExclusiveKeyHandle(*engine_, context, hashed));
      });
}

std::optional<KeyMetadata> KeyspaceAccessor::get_metadata(std::string_view key) {
  return visit_key(key, [&](const HashedKey&, const auto& handle) -> std::optional<KeyMetadata> {
    const KeyState& state = handle.get_state();
    if (!state.stored) return std::nullopt;
    const auto& policy = engine_->partitions.eviction_policy;
    return KeyMetadata{state.value_size,
                       hot::Entry::compute_size(key.size() + state.value_size) + sizeof(hot::Slot),
                       policy ? policy->get_rank(state.access_metadata) : 0};
  });
}

std::uint64_t KeyspaceAccessor::get_version(std::string_view key) {
  return visit_key(key, [](const HashedKey& hashed, const auto& handle) -> std::uint64_t {
    if (!handle.get_state().stored) return 0;
    const auto covered =
        static_cast<std::uint32_t>(handle.get_partition().get_checkpoint_position().sequence);
    const hot::Entry* entry = handle.get_partition().find_key(hashed).entry;
    const std::uint32_t written = entry != nullptr && entry->dirty ? entry->sequence : covered;
    return std::uint64_t{1} << 63 | std::uint64_t{covered} << 32 | written;
  });
}

void KeyspaceAccessor::clear() {
  if (!is_in_batch()) return store_.clear();
  batch_->clear();
  is_cleared_ = true;
}

KeyspaceAccessor::CursorAndKey KeyspaceAccessor::pair_with_cursor(std::string_view key) const {
  const HashedKey hashed = engine_->partitions.hasher(key);
  return {std::uint64_t{hashed.partition} << 32 | hashed.hash, key};
}

KeyCounts KeyspaceAccessor::count_keys() {
  KeyCounts counts;
  if (!is_in_batch()) {
    run_in_batch(OperationType::read,
                 [&](KeyspaceAccessor& batch) { counts = batch.count_keys(); });
    return counts;
  }
  const auto add = [&](const KeyState& state, std::int64_t sign) {
    counts.keys += state.to_previous_entry().exists ? sign : 0;
    counts.expires += state.to_previous_entry().had_deadline ? sign : 0;
  };
  // These come first, since looking up an expired key removes it from the counts.
  for (const CursorAndKey& tracked : tracked_) {
    visit_key(tracked.second, [&](const HashedKey& hashed, const auto& handle) {
      add(handle.get_state(), 1);
      const LookupResult before =
          is_cleared_ ? LookupResult{} : handle.get_partition().find_key(hashed);
      if (before.stored) add(before, -1);
    });
  }
  const KeyspaceStats stats =
      is_cleared_ ? KeyspaceStats{} : sum_stats(engine_->partitions.get_usage());
  return {counts.keys + stats.keys, counts.expires + stats.expires};
}

ScanPage KeyspaceAccessor::scan(std::uint64_t cursor, std::string_view pattern, std::size_t count) {
  if (!is_in_batch()) return store_.scan(cursor, pattern, count);
  const UnixMillis now = batch_time_.time_since_epoch().count();
  const Glob glob(pattern);
  ScanPage page;
  for (std::size_t seen = 0; seen < count && cursor < kScanCursorEnd;) {
    auto tracked = tracked_.lower_bound({cursor, {}});
    cursor = batch_->scan(cursor, count - seen, [&](const cold::Record& record) {
      ++seen;
      if (is_expired(record.deadline, now) || !glob.matches(record.key)) return;
      if (!tracked_.contains(pair_with_cursor(record.key))) page.keys.emplace_back(record.key);
    });
    for (; tracked != tracked_.end() && tracked->first < cursor; ++tracked, ++seen) {
      const std::string_view key = tracked->second;
      if (glob.matches(key) && contains(key)) page.keys.emplace_back(key);
    }
  }
  page.cursor = cursor % kScanCursorEnd;
  return page;
}

std::uint64_t KeyspaceAccessor::get_batch_bytes() const { return batch_->get_changed_bytes(); }

Limits KeyspaceAccessor::get_limits() const {
  const PersistentLimits stored = engine_->quota.get_limits();
  return {{},
          stored.max_disk,
          stored.max_keys,
          stored.eviction,
          stored.log_retention,
          stored.get_purge_after()};
}

void KeyspaceAccessor::prefetch(std::span<const std::string_view> keys) {
  Partitions& partitions = engine_->partitions;
  std::array<HashedKey, 2 * kPrefetchBatchSize> hashed;
  const std::size_t count = std::min(keys.size(), hashed.size());
  PartitionSet involved;
  for (std::size_t index = 0; index < count; ++index) {
    hashed[index] = partitions.hasher(keys[index]);
    involved.set(hashed[index].partition);
  }
  const Partitions::Locks locks = partitions.lock(involved);
  partitions.prefetch_keys(std::span(hashed).first(count));
}

}  // namespace ttlstore::store
