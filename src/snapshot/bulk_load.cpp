// Entries reach a store through the log, where feeds and replicas see each one, or by ingestion,
// which is several times faster and atomic at any size but resets the log.
#include "snapshot/bulk_load.hpp"

#include <functional>

#include "engine/engine.hpp"
#include "transaction/key_handle.hpp"
#include "transaction/key_operations.hpp"

namespace ttlstore::snapshot {
namespace {

using store::OperationContext;
using store::OperationType;
using store::PersistentLimits;

// One batch of this size fits under the minimum max_disk.
constexpr std::uint64_t kMaxLoggedReplaceBytes = 1_MiB;

LoadResult merge_through_log(BoundedSorter& sorter, store::Engine& engine,
                             const LoadOptions& options) {
  LoadResult result;
  // Returns the counter for the entry, and calls `write` if it is to be loaded.
  const auto merge = [&](std::string_view key_bytes, const KeyProperties& properties,
                         const auto& write) {
    const HashedKey key = engine.partitions.hasher(key_bytes);
    return engine.runner.run({OperationType::write}, [&](OperationContext& context) {
      if (context.may_remove(properties.get_removal_time())) return &result.expired;
      store::ExclusiveKeyHandle handle(engine, context, key);
      if (options.mode == LoadMode::keep_existing && handle.get_state().stored)
        return &result.existing;
      write(handle);
      context.written_address = 0;  // commit_load() syncs.
      return &result.loaded;
    });
  };
  const auto merge_record = [&](const cold::Record& entry) {
    ++*merge(entry.key, entry.get_properties(), [&](store::ExclusiveKeyHandle& handle) {
      put_value(handle, entry.bytes, entry.get_properties());
    });
  };
  const auto merge_stream = [&](std::string_view key, ValueStream& value,
                                const KeyProperties& properties) {
    // Staging may evict keys, which a skipped entry must not.
    std::uint64_t* counter = merge(key, properties, [](store::ExclusiveKeyHandle&) {});
    if (counter == &result.loaded) {
      const StagedValue staged = stage_value(engine, key, value);
      counter = merge(key, properties, [&](store::ExclusiveKeyHandle& handle) {
        if (staged.blob) handle.set_staged_blob(*staged.blob);
        put_value(handle, staged.bytes, properties);
      });
    }
    ++*counter;
  };
  sorter.for_each(merge_record, merge_stream, options.on_progress);
  return result;
}

// Writes a CLEAR and all entries as one batch. Returns nullopt if the batch exceeds the quotas.
std::optional<LoadResult> try_replace_through_log(BoundedSorter& sorter, store::Engine& engine,
                                                  const PersistentLimits& limits,
                                                  const LoadOptions& options) {
  LoadResult result;
  const UnixMillis now = engine.time->get_trusted_time();
  std::vector<log::Record> batch{{.op = Op::clear}};
  const auto add = [&](const cold::Record& entry) {
    if (is_expired(entry.get_removal_time(), now)) return static_cast<void>(++result.expired);
    batch.push_back({.key = entry.key,
                     .value = entry.bytes,
                     .deadline = entry.deadline,
                     .attributes = entry.attributes});
    ++result.loaded;
  };
  static_assert(kMaxLoggedReplaceBytes <= kMaxUnsplitValueBytes);  // So no value is a stream.
  // `batch` points into the sorter: an input this small cannot have overflowed.
  sorter.for_each(add, {}, options.on_progress);
  if (result.loaded > limits.max_keys) return std::nullopt;
  try {
    engine.runner.run({OperationType::write}, [&](OperationContext& context) {
      store::Partitions::Locks locks = engine.write_lock.lock_partitions(context);
      return engine.write_path->commit_batch(context, batch, locks);
    });
  } catch (const Error& error) {
    if (error.code() == Errc::full) return std::nullopt;
    throw;
  }
  return result;
}

[[noreturn]] void throw_quota_exceeded(std::uint64_t entry_count, const PersistentLimits& limits) {
  throw Error(Errc::full, "the " + std::to_string(entry_count) +
                              " entries do not fit under max_disk or max_keys, and the policy is " +
                              std::string(to_string(limits.eviction)) +
                              "; raise the quota or change the eviction policy");
}

// Returns nullopt if the entries fit only with eviction, or a merge's target is no longer empty.
std::optional<LoadResult> try_ingest(BoundedSorter& sorter, store::Engine& engine,
                                     const PersistentLimits& limits, bool replaces,
                                     const Progress& on_progress) {
  const BuildResult built = sorter.build(engine, limits, Role::primary, on_progress);
  const LoadResult result{.loaded = built.batch.get_key_count(), .expired = built.expired_count};
  if (!replaces && result.loaded == 0) return result;
  const bool evicts = limits.eviction != Eviction::noeviction;
  const bool fits =
      built.fits_quota || (evicts && sorter.has_overflowed()) ||
      (sorter.is_restoring() && engine.quota.fits_limits(built.usage, limits, Role::replica));
  if (!fits && !evicts) throw_quota_exceeded(result.loaded, limits);
  if (!fits) return std::nullopt;
  // A replace counts its CLEAR as one more change.
  const auto advance = std::bind_back(advance_log_end, result.loaded + (replaces ? 1 : 0));
  const store::IngestOptions options{engine.role.get_state(), advance, !replaces};
  if (!engine.role.ingest_batch(OperationType::write, built.batch, options)) return std::nullopt;
  return result;
}

LoadResult write_entries(BoundedSorter& sorter, Store& target, const PersistentLimits& limits,
                         const LoadOptions& options) {
  store::Engine& engine = store::get_engine(target);
  const bool replaces = options.mode == LoadMode::replace;
  const bool is_large = sorter.get_estimated_bytes() > kMaxLoggedReplaceBytes;
  sorter.for_each_superseded_key([&](std::string_view key_bytes) {
    const HashedKey key = engine.partitions.hasher(key_bytes);
    engine.runner.run({OperationType::user_delete}, [&](OperationContext& context) {
      store::ExclusiveKeyHandle handle(engine, context, key);
      erase_if_stored(handle);
      context.written_address = 0;  // commit_load() syncs.
    });
  });
  if (!replaces && (!is_large || !sorter.can_build() || target.size() > 0)) {
    return merge_through_log(sorter, engine, options);
  }
  if (!is_large) {
    if (auto result = try_replace_through_log(sorter, engine, limits, options)) return *result;
  }
  if (const auto result = try_ingest(sorter, engine, limits, replaces, options.on_progress)) {
    return *result;
  }
  if (!replaces) return merge_through_log(sorter, engine, options);
  // The policy evicts in the overflow store, so that the target still changes atomically.
  sorter.start_overflow(&target);
  if (sorter.exceeds_quota()) throw_quota_exceeded(sorter.get_entry_count(), limits);
  return try_ingest(sorter, engine, limits, replaces, {}).value();
}

}  // namespace

LoadResult commit_load(BoundedSorter& sorter, Store& target, const Limits& overrides,
                       const LoadOptions& options) {
  store::Engine& engine = store::get_engine(target);
  engine.runner.require_writable();
  const PersistentLimits old_limits = engine.role.get_limits();
  const PersistentLimits limits = store::merge_limits(old_limits, overrides);
  store::check_write_size(sorter.get_max_value_size(), limits);
  if (sorter.exceeds_quota()) throw_quota_exceeded(sorter.get_entry_count(), limits);
  const std::uint64_t evicted_before = target.stats().evicted_keys;

  const bool lowers_quota =
      limits.max_disk < old_limits.max_disk || limits.max_keys < old_limits.max_keys;
  if (options.mode != LoadMode::replace || !lowers_quota) target.set_limits(overrides);
  const std::uint64_t sequence = engine.get_log_end().sequence;
  LoadResult result;
  try {
    result = write_entries(sorter, target, limits, options);
  } catch (const Error& error) {
    if (error.code() == Errc::full && engine.get_log_end().sequence == sequence)
      engine.limits.restore_limits(old_limits);
    throw;
  }
  target.set_limits(overrides);
  // The overflow store evicted by its own estimate, under the quotas at the time of the overflow.
  if (sorter.has_overflowed() && !sorter.is_restoring()) engine.limits.evict_to_quota();
  target.sync();
  sorter.add_discarded_counts(result);
  result.evicted += target.stats().evicted_keys - evicted_before;
  return result;
}

}  // namespace ttlstore::snapshot
