#include "write/blob_collector.hpp"

#include <algorithm>
#include <ranges>

#include "eviction/policy_factory.hpp"

namespace ttlstore::store {
namespace {

using blob::FileState;

// Short-lived writers leave small files. Above this many, they are merged.
constexpr std::ptrdiff_t kMaxSmallFileCount = 256;

// How many files one pass examines before it selects one.
constexpr std::size_t kMaxEvictionCandidates = 8;

// The lowest dead share that is collected for a waiting write. A full store has space for about one
// file of dead bytes, a 64th of max_disk, which may be spread over all files. Unused trailing space
// counts as dead and reappears in the copy, so it must not suffice.
constexpr double kMinDeadShare = 1.0 / 100;
static_assert(kMinDeadShare > 1.0 / blob::kKeptEndDivisor);

double get_dead_share(const FileState& file) {
  if (file.used_bytes == 0) return file.is_active ? 0 : 1;
  return static_cast<double>(file.get_dead_bytes()) / static_cast<double>(file.used_bytes);
}

// Returns `files` without the newest ones, which have at most `bytes` in all.
std::span<FileState> drop_newest(std::span<FileState> files, std::uint64_t bytes) {
  while (!files.empty() && std::max<std::uint64_t>(files.back().used_bytes, 1) <= bytes) {
    bytes -= files.back().used_bytes;
    files = files.first(files.size() - 1);
  }
  return files;
}

std::uint64_t sum_used_bytes(std::span<const FileState> files) {
  return std::ranges::fold_left(files | std::views::transform(&FileState::used_bytes), 0UL,
                                std::plus());
}

}  // namespace

std::uint64_t BlobCollector::get_live_bytes(bool requires_deadline) const {
  std::uint64_t bytes = 0;
  partitions_.for_each([&](const Partition& partition, std::uint32_t) {
    const KeyspaceStats& stats = partition.get_stats();
    bytes += requires_deadline ? stats.blobs.expiring_bytes : stats.blobs.stored_bytes;
  });
  return bytes;
}

double BlobCollector::get_live_share() const {
  return static_cast<double>(get_live_bytes()) /
         static_cast<double>(sum_used_bytes(files_.get_states()) + 1);
}

// Feeds and replicas read the values of recent SETs from the newest files, even if they are dead.
// One that keeps up must not need log_retention, so there is a minimum.
std::uint64_t BlobCollector::get_retained_bytes(std::uint64_t live_bytes) const {
  const PersistentLimits limits = quota_.get_limits();
  return std::min({std::max(limits.log_retention, std::clamp(live_bytes, 2_MiB, 64_MiB)),
                   limits.max_disk / 16, quota_.get_directory().get_free_bytes() / 8});
}

std::optional<BlobScan> BlobCollector::scan_file(std::uint64_t number, const BlobRanking* ranking) {
  if (pass_ && pass_->scan.file.number == number) return std::nullopt;
  const std::optional<FileState> file = files_.claim_file(number);
  if (!file) return std::nullopt;
  const log::Address log_end = log_.get_end().address;
  BlobScan scan = scan_blob_file(partitions_, *file, ranking);
  scan.log_address = log_end - 1;  // An ingestion purges only the files from before the log's end.
  const bool has_dead_data = file->must_purge && scan.has_dead_data();
  files_.update_state(number, [&](FileState& state) {
    state.live_bytes = scan.live_bytes;
    state.is_inherited = false;
    state.must_purge = state.must_purge && has_dead_data;
    scan.file = state;
  });
  return scan;
}

bool BlobCollector::plan_pass(Goal goal, Eviction policy, const PinnedKeys& pinned) {
  const ScopedLock lock(mutex_);
  if (is_closed_ || files_.is_empty()) return false;
  if (pass_) return true;
  if (goal < Goal::background_eviction) return plan_collection(goal);

  // No live key is evicted while much of the space is dead.
  const bool is_mostly_live = get_live_share() > 0.8;
  if (goal != Goal::free_values && !is_mostly_live && plan_collection(Goal::background_eviction))
    return true;
  if (policy != Eviction::noeviction && plan_eviction(policy, pinned)) return true;
  return goal != Goal::free_values && plan_collection(goal);
}

bool BlobCollector::plan_collection(Goal goal) {
  std::vector<FileState> files = files_.get_states();
  const auto try_collect = [&](const FileState& file, auto should_collect) {
    mutex_.assert_held();
    std::optional<BlobScan> scan = scan_file(file.number, nullptr);
    if (scan && (scan->records.empty() || should_collect(scan->file)))
      start_pass(std::move(*scan), std::nullopt);
    return scan.has_value();  // Otherwise a write to the file is in progress.
  };
  for (const FileState& file : files) {
    if (file.must_purge && try_collect(file, std::mem_fn(&FileState::must_purge))) return true;
  }
  if (goal == Goal::purge) return false;

  // The longer a file waits, the less of it is copied. So dead bytes may equal the live ones.
  const std::uint64_t live_bytes = get_live_bytes();
  const std::uint64_t dead_bytes = std::max(sum_used_bytes(files), live_bytes) - live_bytes;
  const std::uint64_t retained_bytes =
      goal == Goal::free_space ? 0 : get_retained_bytes(live_bytes);
  const bool has_excess =
      dead_bytes >
      retained_bytes + std::min(live_bytes, quota_.get_directory().get_free_bytes() / 4);
  const double min_share = goal == Goal::free_space                          ? kMinDeadShare
                           : goal == Goal::background_eviction || has_excess ? 1.0 / 4
                                                                             : 15.0 / 16;
  const auto has_min_dead_share = [&](const FileState& file) {
    return get_dead_share(file) >= min_share;
  };
  const std::span candidates = drop_newest(files, retained_bytes);
  std::ranges::sort(candidates, std::less(), [&](const FileState& file) {
    return std::pair(-get_dead_share(file), file.number);
  });
  for (const FileState& file : candidates | std::views::take_while(has_min_dead_share)) {
    if (try_collect(file, has_min_dead_share)) return true;
  }
  for (const FileState& file : candidates) {
    if (file.is_inherited && (has_excess || goal != Goal::routine) && dead_bytes > 0 &&
        try_collect(file, has_min_dead_share)) {
      return true;
    }
  }
  if (goal == Goal::free_space && std::ranges::any_of(files, &FileState::is_active)) {
    files_.seal_files([](const FileState&) { return true; });
    return true;
  }

  // An active file may have been sized for a store that has since shrunk.
  files_.seal_files([limit = 2 * quota_.get_blob_file_size()](const FileState& file) {
    return file.size > limit;
  });
  const auto is_small = [limit = quota_.get_blob_file_size() / 8](const FileState& file) {
    return !file.is_active && file.size < limit;
  };
  is_merging_ =
      std::ranges::count_if(candidates, is_small) > kMaxSmallFileCount / (is_merging_ ? 2 : 1);
  return is_merging_ && goal == Goal::routine &&
         try_collect(*std::ranges::find_if(candidates, is_small), [](auto&) { return true; });
}

// S3-FIFO over files. A file leaves probation once a tenth of the store is newer, and is collected
// then if most of it can be evicted. Otherwise it joins the main queue as it is.
bool BlobCollector::plan_eviction(Eviction policy, const PinnedKeys& pinned) {
  const BlobRanking ranking(partitions_, policy, pinned, time_.get_time(), random_);
  const std::uint64_t file_size = quota_.get_blob_file_size();
  if (!ranking.has_blob_victims()) {
    inline_eviction_count_ = ranking.count_inline_victims(file_size);
    return true;
  }
  if (eviction::is_volatile(policy) && get_live_bytes(true) == 0) return false;

  std::vector<FileState> files = files_.get_states();
  const std::uint64_t probation_bytes = sum_used_bytes(files) / 10;
  const auto probation =
      std::ranges::stable_partition(files, std::not_fn(std::mem_fn(&FileState::is_on_probation)));
  std::ranges::sort(files.begin(), probation.begin(), {}, &FileState::queue_order);
  // The order of examination: files that are due to leave probation, the main queue, and the rest.
  const auto due_end =
      probation.begin() + std::ssize(drop_newest(std::span(probation), probation_bytes));
  const auto due_count = std::max<std::ptrdiff_t>(due_end - probation.begin() - 1, 0);
  std::rotate(files.begin(), probation.begin(), probation.begin() + due_count);

  std::optional<BlobScan> best;
  std::uint64_t best_rank = 0;
  std::size_t examined_count = 0;
  for (const auto& [index, file] : files | std::views::enumerate) {
    // An active file that is the oldest of all gets too few records to fill.
    if (file.is_active && best && index >= due_count) continue;
    std::optional<BlobScan> scan = scan_file(file.number, &ranking);
    if (!scan) continue;
    const bool is_due = index < due_count;
    const std::optional<std::uint64_t> rank =
        find_rank_to_free(*scan, scan->file.size / (is_due ? 2 : 4));
    const bool is_victim = rank && *rank <= ranking.get_threshold();
    if (!is_victim) files_.requeue_file(file.number);
    if (rank && (!best || *rank < best_rank)) {
      best = std::move(scan);
      best_rank = *rank;
    }
    if (is_victim || (best && !is_due && ++examined_count >= kMaxEvictionCandidates)) break;
  }
  if (!best) return false;
  inline_eviction_count_ = ranking.count_inline_victims(best->live_bytes / 2);
  std::uint64_t max_rank = std::max(best_rank, ranking.get_threshold());
  // A file from before max_disk was lowered can be far larger than what must be freed.
  if (const std::uint64_t target_bytes = quota_.get_excess_bytes() + 2 * file_size;
      best->file.size > target_bytes)
    max_rank = std::min(max_rank, find_rank_to_free(*best, target_bytes).value_or(max_rank));
  start_pass(std::move(*best), max_rank);
  if (pass_) pass_->samples = ranking.get_samples();
  return true;
}

void BlobCollector::start_pass(BlobScan scan, std::optional<std::uint64_t> max_evicted_rank) {
  if (scan.records.empty()) return mark_obsolete(scan.file);
  Pass pass{std::move(scan)};
  for (const LiveBlob& record : pass.scan.records) {
    std::optional<blob::PendingBlob>& copy = pass.copies.emplace_back();
    if (max_evicted_rank && record.rank && *record.rank <= *max_evicted_rank) continue;
    try {
      copy = copy_record(pass.scan, record);
    } catch (const Error& error) {
      // Without space for the survivors, an evicting pass evicts them too.
      if (!max_evicted_rank || !record.rank || error.code() != Errc::full) throw;
    }
  }
  pass_ = std::move(pass);
  has_pass_ = true;
}

// The key may have been removed since the scan, so a new file counts as created before the scan.
// The purge of that removal then includes it.
blob::PendingBlob BlobCollector::copy_record(const BlobScan& scan, const LiveBlob& record) {
  const blob::RecordBody body = blob::Reader(scan.mapping, record.reference).get_body();
  const std::uint64_t size = body.reference.record_size;
  while (true) {
    if (auto copy = files_.try_append(blob::Group::survivors, body)) return std::move(*copy);
    files_.start_file(blob::Group::survivors, std::max(size, quota_.get_blob_file_size()), size,
                      scan.log_address);
  }
}

bool BlobCollector::commit_step(OperationContext& context, Eviction policy,
                                const PinnedKeys& pinned) {
  // The records of one step fit in the space that max_disk reserves for deletes.
  constexpr std::uint64_t kMaxLogBytes = 32_KiB;
  const ScopedLock lock(mutex_);
  if (!pass_ || is_closed_) return false;
  try {
    if (partitions_.eviction_policy) partitions_.eviction_policy->on_sample(pass_->samples);
    pass_->samples.clear();
    const std::vector<LiveBlob>& records = pass_->scan.records;
    const log::Address end_address = log_.get_end().address + kMaxLogBytes;
    for (; log_.get_end().address < end_address && pass_->next_index < records.size();
         ++pass_->next_index) {
      if (!commit_record(context, policy, pinned)) {
        drop_pass();
        return true;
      }
    }
    if (pass_->next_index < records.size()) return true;
    mark_obsolete(pass_->scan.file);
  } catch (...) {
    drop_pass();
    throw;
  }
  drop_pass();
  return true;
}

void BlobCollector::discard_pass() {
  if (!has_pass_) return;
  const ScopedLock lock(mutex_);
  drop_pass();
}

void BlobCollector::drop_pass() {
  has_pass_ = false;
  pass_.reset();
}

// Returns false if a victim has become protected, and is too large to copy.
bool BlobCollector::commit_record(OperationContext& context, Eviction policy,
                                  const PinnedKeys& pinned) {
  const LiveBlob& record = pass_->scan.records[pass_->next_index];
  std::optional<blob::PendingBlob>& copy = pass_->copies[pass_->next_index];
  Partition& partition = partitions_[record.key.partition];
  const Partition::Lock lock = partition.lock();
  partitions_.error_handler.check_not_stale();
  const LookupResult found = partition.find_key(record.key);
  // A set or an erase has come first.
  if (!found.get_blob() || *found.get_blob() != record.reference) return true;

  const KeyState state = found;
  if (copy || !is_evictable(policy, state.deadline) || pinned.contains(record.key.bytes)) {
    if (!copy && record.reference.record_size > quota_.get_blob_file_size() / 2) return false;
    if (!copy) copy = copy_record(pass_->scan, record);
    committer_.commit_relocation(context, record.key, state, record.reference, copy->reference);
    return true;
  }
  committer_.commit_eviction(context, record.key, state);
  return true;
}

void BlobCollector::mark_obsolete(const FileState& file) {
  files_.update_state(file.number, [](FileState& state) { state.is_obsolete = true; });
}

// Files become obsolete at about the rate at which they are filled, so the pool is small.
std::uint64_t BlobCollector::get_recycling_limit() const {
  const QuotaDirectory& directory = quota_.get_directory();
  if (!is_recycling_ || partitions_.coordinator->participant->has_others() ||
      quota_.is_over_quota() || has_pending_purge())
    return 0;
  return std::min(get_live_bytes(), directory.get_free_bytes()) / 4;
}

bool BlobCollector::delete_obsolete_files() {
  const std::uint64_t previous_count = deleted_count_;
  const ScopedLock lock(deletion_mutex_);
  if (is_closed_) return false;
  const std::vector<FileState> files = files_.get_states(true);
  const std::uint64_t recycling_limit =
      std::ranges::any_of(files, &FileState::must_purge) ? 0 : get_recycling_limit();
  if (files.empty()) {
    quota_.get_directory().delete_recycled_files(recycling_limit);
    return deleted_count_ != previous_count;
  }
  // In every sync mode: a power loss must not undo the records that emptied the files.
  log_.sync_all();
  log_.persist_blob_mark(std::ranges::max(files, {}, &FileState::last_reference).last_reference);
  const std::vector numbers(std::from_range, files | std::views::transform(&FileState::number));
  for (const std::uint64_t number : numbers) partitions_.blob_files.release_file(number);
  quota_.get_directory().recycle_files(numbers, recycling_limit);
  for (const std::uint64_t number : numbers) files_.remove_file(number);
  deleted_count_ += numbers.size();
  partitions_.coordinator->notify_others();
  return true;
}

bool BlobCollector::take_inline_eviction() {
  const std::uint64_t count = inline_eviction_count_;
  if (count > 0) inline_eviction_count_ = count - 1;
  return count > 0;
}

void BlobCollector::request_purge(log::Address log_address, bool keeps_retained) {
  const std::uint64_t retained_bytes = keeps_retained ? get_retained_bytes(get_live_bytes()) : 0;
  // Waits for a pass that is copying, since it may yet create a file for removed values.
  const ScopedLock lock(mutex_);
  const ScopedLock deletion_lock(deletion_mutex_);
  if (is_closed_) return;
  quota_.get_directory().delete_recycled_files();
  std::vector<FileState> files = files_.get_states();
  const std::size_t purged_count = drop_newest(files, retained_bytes).size();
  files_.request_purge(log_address,
                       purged_count < files.size() ? files[purged_count].number : UINT64_MAX);
}

bool BlobCollector::has_pending_purge() const {
  return !is_closed_ && std::ranges::any_of(files_.get_states(), &FileState::must_purge);
}

bool BlobCollector::discard_dead_files(bool is_purge) {
  {
    const ScopedLock lock(mutex_);
    if (is_closed_) return false;
    for (const FileState& file : files_.get_states()) {
      if ((file.live_bytes > 0 && !file.is_inherited) || (is_purge && !file.must_purge)) continue;
      const std::optional<BlobScan> scan = scan_file(file.number, nullptr);
      if (scan && scan->records.empty()) mark_obsolete(file);
    }
  }
  return delete_obsolete_files();
}

void BlobCollector::close() {
  const ScopedLock lock(mutex_);
  const ScopedLock deletion_lock(deletion_mutex_);
  is_closed_ = true;
  drop_pass();
}

}  // namespace ttlstore::store
