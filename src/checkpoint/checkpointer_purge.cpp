// Deleting removed data from the tables and the log: after a CLEAR, and for a PurgeCycle.
#include <algorithm>
#include <functional>

#include "checkpoint/checkpointer.hpp"

namespace ttlstore::store {
namespace {

bool has_obsolete_records(const Checkpoint& checkpoint) {
  std::uint64_t record_count = 0;
  for (const cold::TableMetadata& table : checkpoint.tables) record_count += table.record_count;
  return record_count != checkpoint.stats.keys;
}

}  // namespace

void Checkpointer::checkpoint_until(log::Address segment) {
  while (versions_.get_manifest().get_replay_start().segment < segment &&
         checkpoint_oldest_partition())
    continue;
}

void Checkpointer::schedule_clear_purge(log::Address address) {
  latest_clear_time_ = time_.get_time_since_boot();
  latest_clear_address_ = address;
  has_cleared_ = true;
  schedule_checkpoint();
}

// A later CLEAR waits behind the pending one, so that it neither postpones nor shares its delay.
bool Checkpointer::is_clear_purge_due() {
  constexpr UnixMillis kPurgeDelay = 5000;
  if (purge_before_ == 0) {
    purge_before_ = latest_clear_address_.exchange(0);
    purge_requested_at_ = latest_clear_time_;
  }
  if (purge_before_ == 0) return false;
  // Unsigned, so a clock that has gone back does not postpone it.
  if (time_.get_time_since_boot() - purge_requested_at_ >= kPurgeDelay) return true;
  worker_.schedule_after(std::chrono::milliseconds(500));
  return false;
}

// Returns false if it has to be repeated later.
bool Checkpointer::purge_cleared_log() {
  if (purge_before_ == 0) return true;
  if (const ipc::ProcessLock::Guard held = coordinator_.lock_writes_in_maintenance()) {
    on_clear_purge(purge_before_);
    if (log_.get_end().segment < purge_before_) log_.start_small_segment();
  } else {
    return false;
  }
  checkpoint_until(purge_before_);
  versions_.drop_retained_log(std::exchange(purge_before_, 0));
  return true;
}

void Checkpointer::purge_all_cleared_log() {
  purge_before_ = std::max(purge_before_, latest_clear_address_.load());
  purge_cleared_log();
}

void Checkpointer::complete_clear_purge() {
  if (!has_cleared_) return;
  const ScopedLock lock = lock_foreground();
  purge_all_cleared_log();
}

std::vector<std::shared_ptr<const Dictionary>> Checkpointer::list_dictionaries(
    std::uint32_t index) {
  const auto tables = query_partition(index, std::mem_fn(&Partition::get_shared_tables));
  std::vector<std::shared_ptr<const Dictionary>> dictionaries;
  for (const auto& table : *tables) {
    for (std::uint64_t number = 1; number <= table->get_metadata().dictionary_count; ++number)
      dictionaries.push_back(table->get_dictionary(number));
  }
  return dictionaries;
}

// Any dictionary may have fragments of a removed value, unless training on the live values gives it
// again. Other processes may checkpoint between the steps, so each step looks at the tables anew.
bool Checkpointer::purge_next_partition(TablePurge& purge, const PurgeMark& mark,
                                        log::Address segment) {
  const ScopedLock lock = lock_foreground();
  rebuild_if_stale();
  const Manifest& manifest = versions_.get_manifest();
  if (!purge.unmerged) {
    job_.reset();  // Its samples for the next dictionary may have been removed.
    PartitionSet unmerged;
    for (std::uint32_t index = 0; index < kPartitionCount; ++index) {
      unmerged[index] = mark.removal_counts[index] != manifest.purge_mark.removal_counts[index];
      purge.old_dictionaries.append_range(list_dictionaries(index));
    }
    purge.unmerged = unmerged;
  }
  const auto is_old = [&](const std::shared_ptr<const Dictionary>& dictionary) {
    return std::ranges::contains(purge.old_dictionaries, dictionary);
  };
  if (is_old(job_.get_dictionary())) {
    job_.retrain_dictionary();
    std::erase(purge.old_dictionaries, job_.get_dictionary());
  }
  for (const std::uint32_t index : list_oldest_first()) {
    if (std::ranges::any_of(list_dictionaries(index), is_old)) {
      run_checkpoint(index, CompactionMode::full_recompress);
    } else if ((*purge.unmerged)[index]) {
      if (query_partition(index, std::mem_fn(&Partition::has_logged_changes)))
        run_checkpoint(index, CompactionMode::tiered);
      if (has_obsolete_records(manifest.partitions[index]))
        run_checkpoint(index, CompactionMode::full);
    } else {
      continue;
    }
    purge.unmerged->reset(index);
    return true;
  }
  checkpoint_until(segment);
  versions_.delete_obsolete_files(quota_.get_log_budget());
  if (manifest.limits.purges_retained_log()) versions_.drop_retained_log(segment);
  // The commit syncs the directory first, so no deleted file outlives the mark.
  Manifest next = manifest;
  next.purge_mark = mark;
  versions_.commit(std::move(next));
  return false;
}

}  // namespace ttlstore::store
