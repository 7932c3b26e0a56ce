#include "recovery/replayer.hpp"

#include "base/scope_exit.hpp"
#include "recovery/open_store.hpp"

namespace ttlstore::store {
namespace {

// The number of changes that a reader applies before it checks for a newer checkpoint.
constexpr std::uint64_t kChangesPerReload = 4096;

constexpr std::uint64_t kMaxReplayBytesBeforeAdoption = 4_MiB;
constexpr std::uint64_t kLongReplayChanges = 32'768;

}  // namespace

void rebuild_partitions(Directory& directory, Partitions& partitions, const Manifest& manifest,
                        const log::Position& end) {
  for (std::size_t index = 0; index < kPartitionCount; ++index) {
    const Checkpoint& checkpoint = manifest.partitions[index];
    Partition& partition = partitions[index];
    partition.reset(
        open_tables(directory, checkpoint, partition.get_tables(), partitions.dictionaries),
        checkpoint.position, checkpoint.stats);
  }
  partitions.refresh_eviction_policy();
  log::Reader reader(directory, manifest.directory_id, manifest.get_replay_start());
  while (reader.get_position().address < end.address) {
    const std::span<const log::Record> batch = reader.read_batch();
    if (batch.empty()) reader.verify_reached(end);
    partitions.apply_batch(batch);
  }
}

Replayer::Replayer(Directory& directory, Partitions& partitions, Manifest manifest)
    : directory_(directory), partitions_(partitions) {
  {
    const ScopedLock lock(mutex_);
    const Partitions::Locks locks = partitions_.lock();
    adopt_manifest(std::move(manifest));
  }
  catch_up();
  reader_->verify_end();
}

void Replayer::catch_up(bool adopt_first) {
  const ScopedLock lock(mutex_);
  ErrorHandler& error_handler = partitions_.error_handler;
  error_handler.check_open();
  LazyLocks locks;
  try {
    if (!error_handler.is_stale()) return replay_log(adopt_first, locks);
    locks = partitions_.lock();
    needs_reset_ = true;
    error_handler.rebuild_memory([&] {
      mutex_.assert_held();
      replay_log(true, locks);
    });
  } catch (const std::bad_alloc&) {
    error_handler.mark_stale();  // Records may have been read and not applied.
    throw;
  }
}

void Replayer::follow_writers(ReplayListener& listener, bool adopt_first, bool may_rebuild) {
  const ScopedLock lock(mutex_);
  ErrorHandler& error_handler = partitions_.error_handler;
  LazyLocks locks = partitions_.lock();
  listener_ = &listener;
  has_restarted_ = false;
  const auto replay = [&] {
    mutex_.assert_held();
    if (!needs_reset_) seek(listener.get_applied_position());
    if (needs_reset_) reload_manifest(locks);
    partitions_.set_replaying(true);
    const ScopeExit finish([&] { partitions_.set_replaying(false); });
    // A checkpoint that is ahead would replace its partition's hot keys, so a short log goes first.
    if (adopt_first && !has_restarted_) {
      const log::Address limit = reader_->get_position().address + kMaxReplayBytesBeforeAdoption;
      renew_lease(locks);
      while (reader_->get_position().address < limit && apply_next_batch(locks)) continue;
    }
    replay_log(adopt_first, locks);
    listener.on_end(reader_->get_position(), has_restarted_ ? &history_ : nullptr);
  };
  needs_reset_ = may_rebuild && error_handler.is_stale();
  needs_reset_ ? error_handler.rebuild_memory(replay) : error_handler.change_memory(replay);
}

// Skips what this handle has appended itself.
void Replayer::seek(const log::Position& position) {
  if (reader_ && reader_->get_position().segment == position.segment)
    return reader_->seek(position);
  try {
    reader_ = std::make_unique<log::Reader>(directory_, manifest_.directory_id, position,
                                            &partitions_.segments);
  } catch (const CorruptionError&) {
    if (!listener_->may_adopt_manifest()) throw;
    needs_reset_ = true;  // A checkpoint has deleted the segment.
    return;
  }
  // Only this mapping follows a copy that replaces the file.
  partitions_.segments.add(reader_->get_segment());
  lease_.expire();
}

void Replayer::replay_log(bool adopt_first, LazyLocks& locks) {
  renew_lease(locks);
  if (adopt_first || reload_failed_) reload_manifest(locks);
  std::optional<log::Address> last_segment;
  const std::uint64_t long_replay_sequence = reader_->get_position().sequence + kLongReplayChanges;
  const ScopeExit finish([&] {
    if (locks) partitions_.in_long_replay = false;
  });
  while (apply_next_batch(locks)) {
    const log::Position position = reader_->get_position();
    partitions_.in_long_replay = position.sequence > long_replay_sequence;
    if (position.segment == reload_segment_ &&
        (listener_ != nullptr || position.sequence < reload_sequence_))
      continue;
    reload_manifest(locks);
    // Bounds the loop, which a faster writer would otherwise keep running indefinitely.
    if (!last_segment) {
      const std::vector<log::Address> bases = log::Segment::list_bases(directory_);
      last_segment = bases.empty() ? 0 : bases.back();
    }
    if (reload_segment_ > *last_segment && has_reached_checkpoints()) break;
  }
  reader_->verify_reached(min_log_end_);
}

bool Replayer::apply_next_batch(LazyLocks& locks) {
  // A newer manifest may give the position at which the log continues.
  const auto try_resume = [&] {
    mutex_.assert_held();
    const log::Address old_address = reader_->get_position().address;
    const log::Address old_min_end = min_log_end_.address;
    reload_manifest(locks);
    return reader_->get_position().address != old_address || min_log_end_.address != old_min_end;
  };
  std::span<const log::Record> batch;
  try {
    batch = reader_->read_batch(32 * kPrefetchBatchSize);
  } catch (const Error& error) {
    if (error.code() != Errc::log_trimmed || !try_resume()) throw;
    return true;
  }
  if (batch.empty()) {
    // A manifest that was read during this call may be newer than the lease.
    if (!has_reached_checkpoints() && renew_lease(locks)) return true;
    return reader_->is_next_segment_missing() && try_resume();
  }
  if (!locks) locks = partitions_.lock();
  partitions_.apply_batch(batch);
  history_.add_terms_from(batch);
  if (listener_ != nullptr) listener_->on_batch(batch, reader_->get_position());
  return true;
}

// Returns true if there may be more records to read.
bool Replayer::renew_lease(LazyLocks& locks) {
  using enum log::MappingLease::Result;
  const log::MappingLease::Result result = lease_.renew(directory_, *reader_);
  if (result == unchanged || result == remapped) return result == remapped;
  if (result == diverged) needs_reset_ = true;
  const log::Address address = reader_->get_position().address;
  reload_manifest(locks);
  return reader_->get_position().address != address;
}

void Replayer::reload_manifest(LazyLocks& locks) {
  if (listener_ != nullptr && !listener_->may_adopt_manifest() && !needs_reset_) {
    reload_segment_ = reader_->get_position().segment;
    return;
  }
  if (!locks) locks = partitions_.lock();
  // Until a reload succeeds, every operation fails instead of reading a deleted store.
  reload_failed_ = true;
  directory_.verify_location();
  adopt_manifest(load_manifest(directory_));
  reload_failed_ = false;
}

void Replayer::adopt_manifest(Manifest manifest) {
  run_with_latest_manifest(directory_, std::move(manifest), [this](const Manifest& latest) {
    mutex_.assert_held();
    if (manifest_.directory_id != 0 && latest.directory_id != manifest_.directory_id)
      throw make_replaced_store_error(directory_.get_path());
    if (needs_reset_ || latest.generation != manifest_.generation) install_manifest(latest);
  });
  reload_segment_ = reader_->get_position().segment;
  reload_sequence_ = reader_->get_position().sequence + kChangesPerReload;
}

void Replayer::install_manifest(const Manifest& manifest) {
  // Opens every file before modifying any partition, since opening can fail.
  std::array<std::shared_ptr<const cold::TableList>, kPartitionCount> table_lists;
  for (std::size_t index = 0; index < kPartitionCount; ++index) {
    table_lists[index] = open_tables(directory_, manifest.partitions[index],
                                     partitions_[index].get_tables(), partitions_.dictionaries);
  }
  const std::uint64_t applied_sequence = reader_ ? reader_->get_position().sequence : 0;
  // Compares addresses, because sequence numbers are not comparable across a log restart.
  const bool must_reset =
      needs_reset_ || reader_->get_position().address < manifest.get_replay_start().address;
  if (must_reset) {
    reader_ = std::make_unique<log::Reader>(directory_, manifest.directory_id,
                                            manifest.get_replay_start(), &partitions_.segments);
    partitions_.segments.remove_before(UINT64_MAX);
    partitions_.segments.add(reader_->get_segment());
    history_ = manifest.history;
    has_restarted_ = true;
  }
  bool has_skipped = must_reset;

  for (std::size_t index = 0; index < kPartitionCount; ++index) {
    const auto& [position, stats, tables] = manifest.partitions[index];
    Partition& partition = partitions_[index];
    const bool is_unchanged =
        position.address == partition.get_checkpoint_position().address ||
        (position.sequence <= applied_sequence && !partition.has_logged_changes());
    if (!must_reset && is_unchanged && *table_lists[index] == partition.get_tables()) {
      continue;
    }
    if (must_reset || position.sequence > applied_sequence) {
      partition.reset(table_lists[index], position, stats);
      has_skipped = true;
    } else {
      partition.freeze_dirty_set();
      partition.install_tables(table_lists[index], position);
      while (partition.mark_clean(true)) continue;
    }
  }
  partitions_.segments.remove_before(manifest.get_replay_start().segment);
  partitions_.pages.trim();
  manifest_ = manifest;
  needs_reset_ = false;
  min_log_end_ = manifest.get_min_log_end();
  if (listener_ != nullptr) listener_->on_manifest(manifest, has_skipped);
}

log::Position Replayer::get_position() const {
  const ScopedLock lock(mutex_);
  partitions_.error_handler.check_usable();
  return reader_->get_position();
}

log::LogMetadata Replayer::get_log_metadata() const {
  const ScopedLock lock(mutex_);
  partitions_.error_handler.check_usable();
  return reader_->get_segment()->read_metadata().value_or(manifest_.log_metadata);
}

log::LogEndState Replayer::get_log_end() const {
  log::LogEndState end_state{get_position(), {}, get_log_metadata()};
  const ScopedLock lock(mutex_);
  end_state.history = history_;
  return end_state;
}

Manifest Replayer::get_manifest() const {
  const ScopedLock lock(mutex_);
  return manifest_;
}

void Replayer::close() {
  const ScopedLock lock(mutex_);
  reader_.reset();
}

}  // namespace ttlstore::store
