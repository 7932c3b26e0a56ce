#include "snapshot/bounded_sorter.hpp"

#include <algorithm>
#include <cassert>

#include "engine/engine.hpp"
#include "platform/entropy.hpp"
#include "snapshot/scratch_store.hpp"

namespace ttlstore::snapshot {
namespace {

// Estimated bytes added between two reads of the target's limits.
constexpr std::uint64_t kQuotaCheckIntervalBytes = 64_KiB;

// Below this estimated size, exceeding max_keys causes no overflow.
constexpr std::uint64_t kMinKeyOverflowBytes = 16_MiB;

}  // namespace

BoundedSorter::BoundedSorter(store::Engine& replica)
    : BoundedSorter(Target{.temp_directory = replica.directory,
                           .hash_seed = replica.initial_manifest.hash_seed,
                           .max_memory = replica.options.max_memory,
                           .get_limits = [&replica] { return replica.role.get_limits(); },
                           .role = Role::replica}) {}

void BoundedSorter::add(std::string_view key, std::string_view value,
                        const KeyProperties& properties) {
  if (target_.dry_run) value = {};
  if (value.size() > kMaxUnsplitValueBytes) {
    ValueStream stream = ValueStream::read_memory(value);
    return add_stream(key, stream, properties);
  }
  count_entry(key.size() + properties.attributes.get_stored_size(), value.size());
  sorter_ ? sorter_->add(key, value, properties) : add_to_overflow(key, value, properties);
}

void BoundedSorter::add_stream(std::string_view key, ValueStream& value,
                               const KeyProperties& properties) {
  if (target_.dry_run) return add(key, {}, properties);
  count_entry(key.size() + properties.attributes.get_stored_size(), value.size());
  sorter_ ? sorter_->add_stream(key, value, properties) : add_to_overflow(key, value, properties);
}

// Starts the overflow if the entry requires it.
void BoundedSorter::count_entry(std::uint64_t header_size, std::uint64_t value_size) {
  ++entry_count_;
  estimated_bytes_ += cold::estimate_table_bytes(1, header_size + value_size);
  max_value_size_ = std::max<std::uint64_t>(max_value_size_, value_size);
  if (sorter_ && estimated_bytes_ >= next_check_bytes_) {
    next_check_bytes_ = estimated_bytes_ + kQuotaCheckIntervalBytes;
    // The spill file and the tables built from it, with their overhead, must fit in max_disk
    // together.
    const store::PersistentLimits limits = target_.get_limits();
    if (estimated_bytes_ > limits.max_disk / 3 ||
        (entry_count_ > limits.max_keys && estimated_bytes_ > kMinKeyOverflowBytes))
      start_overflow(target_.open_store ? target_.open_store() : nullptr);
  }
}

void BoundedSorter::start_overflow(Store* store) {
  assert(!has_overflowed());
  store_ = store;
  store::PersistentLimits limits = target_.get_limits();
  if (target_.role == Role::replica) limits.eviction = Eviction::noeviction;
  if (target_.dry_run) limits.eviction = Eviction::allkeys_random;
  // With the target's hash seed, a merge would fill the target's partitions one by one, and
  // eviction during the merge would unbalance them.
  can_build_ = target_.mode == LoadMode::replace || store == nullptr || store->size() == 0;
  overflow_.emplace(
      target_.temp_directory,
      OverflowStore::Settings{.hash_seed = can_build_ ? target_.hash_seed : generate_random_id(),
                              .max_memory = target_.max_memory,
                              .limits = limits,
                              .defers_eviction = is_restoring_});
  sorter_->for_each(
      [&](const cold::Record& entry) {
        add_to_overflow(entry.key, entry.bytes, entry.get_properties());
      },
      [&](std::string_view key, ValueStream& value, const KeyProperties& properties) {
        add_to_overflow(key, value, properties);
      });
  sorter_.reset();
}

UnixMillis BoundedSorter::read_target_time(Store* store) const {
  return store ? store::get_engine(*store).time->get_trusted_time() : read_clock(target_.clock);
}

void BoundedSorter::add_to_overflow(std::string_view key, auto& value,
                                    const KeyProperties& properties) {
  if (exceeds_quota_) return;
  if (target_keys_) target_keys_->erase(key);
  const auto is_in_target = [this](std::string_view name) {
    return store_ && store_->contains(name);
  };
  if (properties.deadline != kNever && target_.role != Role::replica &&
      is_expired(properties.get_removal_time(), read_target_time(store_))) {
    ++expired_count_;
    overflow_->erase(key);
  } else if (target_.mode == LoadMode::keep_existing && is_in_target(key)) {
    record_target_key(key);
    overflow_->erase(key);
  } else if (!overflow_->try_set(key, value, properties)) {
    exceeds_quota_ = true;
    overflow_.reset();
    target_keys_.reset();
    return;
  }
  for (const std::string& evicted_key : overflow_->take_evicted_keys()) {
    ++evicted_count_;
    if (target_.mode == LoadMode::merge && !target_.dry_run && is_in_target(evicted_key)) {
      record_target_key(evicted_key);
    }
  }
}

void BoundedSorter::record_target_key(std::string_view key) {
  if (!target_keys_) {
    // Here max_disk only tunes the log and compaction: twice the target's quota is never reached.
    const std::uint64_t max_disk = store::get_engine(*store_).role.get_limits().max_disk;
    target_keys_ = open_scratch_store(
        target_.temp_directory, {.max_memory = std::min(target_.max_memory, 16_MiB),
                                 .max_disk = max_disk > unlimited / 2 ? unlimited : 2 * max_disk});
  }
  target_keys_->set(key, {});
}

void BoundedSorter::add_discarded_counts(LoadResult& result) {
  result.expired += expired_count_;
  result.loaded += evicted_count_;
  if (!target_.dry_run) result.evicted += evicted_count_;
  if (target_keys_ && target_.mode == LoadMode::keep_existing) {
    result.existing += target_keys_->size();
  }
}

BuildResult BoundedSorter::build(store::Engine& target, const store::PersistentLimits& limits,
                                 Role role, const Progress& on_progress) {
  if (sorter_) return sorter_->build(target, limits, role, on_progress);
  if (exceeds_quota_) return {.fits_quota = false};
  const IngestInput input = overflow_.value().make_ingest_input();
  // A merge falls back to the log if another writer adds a key first.
  if (target_.mode == LoadMode::replace) overflow_.reset();
  return build_ingest_batch(input, target_.temp_directory, target, limits, role, on_progress);
}

}  // namespace ttlstore::snapshot
