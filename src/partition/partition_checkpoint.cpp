// Partition: the steps of a checkpoint.
#include <algorithm>
#include <ranges>

#include "partition/partition.hpp"

namespace ttlstore::store {
namespace {

using hot::Entry;

// Prefetches for a backward iteration over `heap` that has reached `index`.
void prefetch_ahead(const hot::Keyspace& hot, const hot::ExpiryHeap& heap, std::size_t index) {
  if (index % kPrefetchBatchSize != 0 || index < 3 * kPrefetchBatchSize) return;
  for (std::size_t step = 1; step <= kPrefetchBatchSize; ++step) {
    hot.prefetch_slot(heap[index - 2 * kPrefetchBatchSize - step].hash);
  }
  for (std::size_t step = 1; step <= kPrefetchBatchSize; ++step) {
    hot.prefetch_entry(heap[index - kPrefetchBatchSize - step].hash, 2 * kCacheLineBytes);
  }
}

}  // namespace

void Partition::snapshot_dirty_set(RangeSnapshot& snapshot) const {
  assert_held();
  const hot::ExpiryHeap& heap = dirty_.expiry_entries;
  prepare_snapshot(snapshot, {});
  snapshot.reserve(heap.size(), dirty_.get_key_bytes());
  // A key with several expiry entries is added several times, and the merge keeps one copy.
  for (std::size_t index = heap.size(); index-- > 0;) {
    prefetch_ahead(hot_, heap, index);
    hot_.visit({heap[index].hash, heap[index].hash}, [&](const hot::Slot& slot) {
      assert_held();
      const Entry& entry = hot_[slot];
      if (entry.dirty) snapshot.add_entry(slot.hash, entry, is_value_cold(entry));
    });
  }
}

void Partition::freeze_dirty_set() {
  assert_held();
  assert(frozen_.expiry_entries.size() == 0 || context_.error_handler.is_stale());
  std::swap(dirty_, frozen_);
  epoch_ = !epoch_;
  is_frozen_installed_ = false;
}

// The hashes are copied because active expiry reorders the heap.
void Partition::start_capture(RangeSnapshot& snapshot, std::vector<Hash>& hashes) {
  assert_held();
  const hot::ExpiryHeap& heap = frozen_.expiry_entries;
  prepare_snapshot(snapshot, {});
  snapshot.reserve(heap.size(), frozen_.get_key_bytes());
  hashes.resize(heap.size());
  for (std::size_t index = 0; index < heap.size(); ++index) hashes[index] = heap[index].hash;
  capture_ = &snapshot;
  capture_cursor_ = 0;
}

std::size_t Partition::capture_entries(std::span<const Hash> hashes) {
  assert_held();
  context_.error_handler.check_not_stale();
  if (capture_ == nullptr) return hashes.size();
  const auto get_batch = [&](std::size_t start) {
    return hashes.subspan(std::min(start, hashes.size())) | std::views::take(kPrefetchBatchSize);
  };
  // A waiter that has been preempted is not counted, so a step is also bounded.
  constexpr std::size_t kMaxHashesPerStep = 128;
  std::size_t count = 0;
  do {
    for (const Hash hash : get_batch(count + 2 * kPrefetchBatchSize)) hot_.prefetch_slot(hash);
    for (const Hash hash : get_batch(count + kPrefetchBatchSize))
      hot_.prefetch_entry(hash, 2 * kCacheLineBytes);
    for (const Hash hash : get_batch(count)) {
      if (hash >= capture_cursor_) capture_hash(hash);
      capture_cursor_ = std::uint64_t{hash} + 1;
      ++count;
    }
  } while (count < std::min(hashes.size(), kMaxHashesPerStep) && !has_waiters());
  return count;
}

// Of two keys with one hash, one may be added twice. The merge keeps one copy.
void Partition::capture_hash(Hash hash) {
  hot_.visit({hash, hash}, [&](const hot::Slot& slot) {
    assert_held();
    Entry& entry = hot_[slot];
    if (!is_frozen(entry)) return;
    capture_->add_entry(hash, entry, is_value_cold(entry));
    if (entry.access.metadata_dirty) entry.access.metadata_dirty = false;
  });
}

void Partition::install_tables(std::shared_ptr<const cold::TableList>& tables,
                               const log::Position& position) {
  assert_held();
  table_sizes_ = TableSizes(*tables);
  // A single table has no obsolete records.
  if (tables->size() <= 1) peak_estimated_bytes_ = table_sizes_.estimated_bytes;
  peak_estimated_bytes_ = std::max(peak_estimated_bytes_, stats_.get_estimated_bytes());
  // Tables older than a CLEAR are valid on disk, where replay repeats the CLEAR, but not in memory.
  if (last_clear_sequence_ <= position.sequence)
    context_.error_handler.change_memory([&] {
      assert_held();
      swap_tables(tables);
    });
  checkpoint_position_ = position;
  is_frozen_installed_ = true;
  frozen_.added_bytes = 0;
}

bool Partition::mark_clean(bool is_foreign_checkpoint) {
  assert_held();
  hot::ExpiryHeap& heap = frozen_.expiry_entries;
  const auto is_frozen = [this](const Entry& entry) {
    assert_held();
    return this->is_frozen(entry);
  };
  context_.error_handler.change_memory([&] {
    assert_held();
    for (int steps = 0; heap.size() > 0 && (steps < 8 || !has_waiters()); ++steps) {
      prefetch_ahead(hot_, heap, heap.size() - 1);
      const Hash hash = heap.pop_back().hash;
      while (hot::Slot* slot = hot_.find_if(hash, is_frozen)) {
        Entry& entry = hot_[*slot];
        // The set is frozen after another process's checkpoint, so the tables lack some of it.
        if (!is_frozen_installed_ ||
            (is_foreign_checkpoint && entry.is_newer_than(checkpoint_position_.sequence))) {
          mark_dirty(entry, hash, entry.key_size, entry.get_attributes());
        } else if (entry.kind == Entry::resident) {
          entry.dirty = false;
        } else {
          hot_.erase(slot);
        }
      }
    }
    if (heap.size() == 0) {
      dirty_.added_bytes += frozen_.added_bytes;
      frozen_ = DirtySet(context_.pages.get_pool(budget_.page_size));
    }
    enforce_budget();
  });
  return heap.size() > 0;
}

bool Partition::queue_access_metadata(std::uint64_t count) {
  assert_held();
  if (!has_unsaved_metadata_) return false;
  if (metadata_cursor_ == 0) was_accessed_in_pass_ = false;
  const HashRange range = make_range_from(metadata_cursor_, count, hot_.size());
  context_.error_handler.change_memory([&] {
    assert_held();
    hot_.visit(range, [&](const hot::Slot& slot) {
      assert_held();
      prefetch(&hot_[slot].access_metadata);
    });
    hot_.visit(range, [&](const hot::Slot& slot) {
      assert_held();
      Entry& entry = hot_[slot];
      if (entry.access.metadata_dirty &&
          !mark_metadata_dirty(entry, slot.hash, entry.key_size, entry.get_attributes()))
        was_accessed_in_pass_ = true;
    });
  });
  metadata_cursor_ = range.last + 1;
  if (metadata_cursor_ == 0) has_unsaved_metadata_ = was_accessed_in_pass_.load();
  return metadata_cursor_ != 0;
}

void Partition::reset(std::shared_ptr<const cold::TableList> tables, const log::Position& position,
                      const KeyspaceStats& stats) {
  assert_held();
  clear_entries();
  stats_ = stats;
  single_flight_.invalidate_matching("*");
  last_change_address_ = last_clear_sequence_ = peak_estimated_bytes_ = 0;
  install_tables(tables, position);
}

}  // namespace ttlstore::store
