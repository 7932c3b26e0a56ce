#include "snapshot/overflow_store.hpp"

#include "engine/engine.hpp"
#include "platform/entropy.hpp"
#include "snapshot/scratch_store.hpp"
#include "snapshot/snapshot_scanner.hpp"
#include "transaction/key_handle.hpp"

namespace ttlstore::snapshot {
namespace {

// A replica removes no key, and may fill more of max_disk than a primary.
Store open_overflow_store(const Directory& temp_directory, const OverflowStore::Settings& settings,
                          RemovalListener on_removal) {
  const store::PersistentLimits& limits = settings.limits;
  const bool evicts = limits.eviction != Eviction::noeviction && !settings.defers_eviction;
  return open_scratch_store(temp_directory,
                            {.max_memory = settings.max_memory,
                             .max_disk = limits.max_disk,
                             .max_keys = limits.max_keys,
                             .eviction = limits.eviction,
                             .on_removal = std::move(on_removal),
                             .clock = make_stopped_clock()},
                            settings.hash_seed, evicts ? Role::primary : Role::replica);
}

}  // namespace

OverflowStore::OverflowStore(const Directory& temp_directory, const Settings& settings)
    : has_deferred_eviction_(settings.defers_eviction &&
                             settings.limits.eviction != Eviction::noeviction),
      store_(open_overflow_store(temp_directory, settings, [this](Store&, const Change& removal) {
        evicted_keys_.emplace_back(removal.key);
      })) {
  // The target takes over the blob files, so their numbers must differ from all of its own.
  store::get_engine(store_).write_path->blob_files.skip_numbers(generate_random_id() >> 2 |
                                                                1ULL << 61);
}

void OverflowStore::write_change(Op op, std::string_view key, std::string_view value,
                                 const KeyProperties& properties,
                                 const std::optional<blob::PendingBlob>& blob) {
  store::Engine& engine = store::get_engine(store_);
  const HashedKey hashed = engine.partitions.hasher(key);
  engine.runner.run({store::OperationType::apply_commands}, [&](store::OperationContext& context) {
    store::ExclusiveKeyHandle handle(engine, context, hashed);
    if (blob) handle.set_staged_blob(*blob);
    if (op == Op::set || handle.get_state().stored) handle.commit_change(op, properties, value);
  });
}

bool OverflowStore::try_start_eviction() {
  if (!std::exchange(has_deferred_eviction_, false)) return false;
  store_.promote();
  return true;
}

bool OverflowStore::try_write(std::string_view key, std::string_view value,
                              const KeyProperties& properties,
                              const std::optional<blob::PendingBlob>& blob) {
  try {
    write_change(Op::set, key, value, properties, blob);
    return true;
  } catch (const Error& error) {
    if (!is_quota_error(error)) throw;
  }
  return try_start_eviction() && try_write(key, value, properties, blob);
}

bool OverflowStore::try_set(std::string_view key, std::string_view value,
                            const KeyProperties& properties) {
  return try_write(key, value, properties, {});
}

bool OverflowStore::try_set(std::string_view key, ValueStream& value,
                            const KeyProperties& properties) {
  const auto may_retry = [this](const Error& error) {
    return is_quota_error(error) && try_start_eviction();
  };
  try {
    const StagedValue staged = stage_value(store::get_engine(store_), key, value, may_retry);
    return try_write(key, staged.bytes, properties, staged.blob);
  } catch (const Error& error) {
    if (!is_quota_error(error)) throw;
    return false;
  }
}

void OverflowStore::erase(std::string_view key) { write_change(Op::del, key, {}, {}); }

void OverflowStore::for_each(const RecordVisitor& visitor, const StreamVisitor& stream_visitor,
                             const Progress& on_progress) {
  Directory& directory = store::get_engine(store_).directory;
  SnapshotScanner(store::DiskSnapshot::open(directory), nullptr,
                  {.for_replica = true, .on_progress = on_progress})
      .for_each(
          Stale::include,
          [&](std::string_view key, std::string_view value, const KeyProperties& properties) {
            visitor({.key = key,
                     .deadline = properties.deadline,
                     .value_size = static_cast<std::uint32_t>(value.size()),
                     .bytes = value,
                     .attributes = properties.attributes});
          },
          stream_visitor);
}

IngestInput OverflowStore::make_ingest_input() {
  store::Engine& engine = store::get_engine(store_);
  engine.write_path->collection_worker.stop();
  engine.write_path->blob_files.seal_files([](const blob::FileState&) { return true; });
  const std::shared_ptr<store::DiskSnapshot> disk_snapshot =
      store::DiskSnapshot::open(engine.directory);
  disk_snapshot->reader.reset();
  IngestInput input{.estimated_bytes = disk_snapshot->get_stats().get_bytes_with_blobs()};
  for (const auto& [number, pin] : disk_snapshot->blob_files)
    input.blob_files[number] = engine.directory.open(blob::make_file_name(number), Access::read);
  for (std::size_t index = 0; index < kPartitionCount; ++index) {
    input.record_counts[index] = disk_snapshot->partitions[index].stats.keys;
  }
  input.read_partition = [disk_snapshot](std::size_t partition, const RecordVisitor& visitor,
                                         const IngestInput::ProgressCounter& add_progress) {
    std::uint64_t record_count = 0;
    const auto visit_record = [&](cold::Record record) {
      record.access_metadata = 0;  // It is relative to the scratch store's access clock.
      visitor(record);
      if (++record_count == 16'384) add_progress(std::exchange(record_count, 0));
    };
    consume_partition(*disk_snapshot, partition, visit_record);
    add_progress(record_count);
  };
  return input;
}

}  // namespace ttlstore::snapshot
