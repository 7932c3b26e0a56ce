#include "engine/purge_cycle.hpp"

#include <algorithm>

namespace ttlstore::store {

using std::chrono::milliseconds;
using std::chrono::nanoseconds;
using std::chrono::steady_clock;

milliseconds PurgeCycle::get_period() const { return engine_.quota.get_limits().get_purge_after(); }

// Needs every partition's lock.
PurgeMark PurgeCycle::make_mark() const {
  PurgeMark mark{engine_.time->get_time()};
  for (std::size_t index = 0; index < kPartitionCount; ++index)
    mark.removal_counts[index] = engine_.partitions[index].get_stats().removal_count;
  return mark;
}

void PurgeCycle::adopt_mark(const PurgeMark& mark) {
  ipc::PurgeState& shared = engine_.coordinator.control.purge;
  const Partitions::Locks locks = engine_.partitions.lock();
  const PurgeMark current = make_mark();
  shared.is_needed = current.removal_counts != mark.removal_counts;
  if (mark.time != 0 || shared.last_time == 0)
    shared.last_time = mark.time != 0 ? mark.time : current.time;
}

// After the clock has gone back a long way, that time is unknown, and so counts as long too.
milliseconds PurgeCycle::get_time_since_purge() const {
  const UnixMillis last_time = engine_.coordinator.control.purge.last_time;
  return std::chrono::abs(
      milliseconds(static_cast<std::int64_t>(engine_.time->get_time() - last_time)));
}

// Returns nullopt if nothing needs purging, and a negative time if the purge is overdue.
std::optional<milliseconds> PurgeCycle::get_time_until_due() const {
  if (!engine_.coordinator.control.purge.is_needed) return std::nullopt;
  return get_period() - get_time_since_purge();
}

bool PurgeCycle::is_due() const {
  return get_time_until_due().value_or(milliseconds::max()) <= milliseconds(0);
}

bool PurgeCycle::try_start() {
  ipc::Participant& participant = *engine_.coordinator.participant;
  std::atomic<ipc::ParticipantId>& owner = engine_.coordinator.control.purge.owner;
  const bool is_owner = runner_.run({OperationType::internal_delete}, [&](OperationContext&) {
    if (!is_due()) return false;
    participant.prepare_control_writes();
    if (!participant.is_alive(owner)) owner = participant.get_id();
    return owner == participant.get_id();
  });
  if (!is_owner) return false;
  if (engine_.internal_options.background_expiry) expire_cycle_.remove_all_due();
  run_ = runner_.run({OperationType::internal_delete}, [&](OperationContext& context) {
    engine_.write_lock.acquire(context);
    const PurgeMark mark = [&] {
      const Partitions::Locks locks = engine_.write_lock.lock_partitions(context);
      return make_mark();
    }();
    WritePath& path = *engine_.write_path;
    path.blob_files.seal_files([](const blob::FileState&) { return true; });
    path.wal.start_small_segment();
    return Run{mark, path.wal.get_end().segment,
               steady_clock::now() + std::min(get_period() / 4, milliseconds(1000))};
  });
  return true;
}

// A step that throws is repeated.
void PurgeCycle::take_step(Run& run) {
  WritePath& path = *engine_.write_path;
  if (!run.has_marked_blobs) {
    runner_.run({OperationType::internal_delete}, [&](OperationContext&) {
      path.collector.request_purge(run.segment, !engine_.quota.get_limits().purges_retained_log());
    });
    run.has_marked_blobs = true;
  }
  if (collection_cycle_.purge_next_file()) return;
  const bool has_more = runner_.run({OperationType::maintenance}, [&](OperationContext&) {
    return path.checkpointer.purge_next_partition(run.tables, run.mark, run.segment);
  });
  if (has_more) return;
  runner_.run({OperationType::internal_delete}, [&](OperationContext&) {
    engine_.coordinator.participant->prepare_control_writes();
    adopt_mark(run.mark);
    engine_.coordinator.control.purge.owner = 0;
  });
  run_.reset();
}

// Returns the delay until the next call, or nullopt if a removal will schedule that.
std::optional<nanoseconds> PurgeCycle::run_if_due() {
  const ScopedLock lock(mutex_);
  if (!run_) {
    const std::optional<milliseconds> remaining = get_time_until_due();
    if (!remaining) return std::nullopt;
    // The worker's clock stops during a suspend, and an injected clock may jump at any time.
    const milliseconds max_sleep =
        engine_.options.clock ? std::chrono::seconds(1) : std::chrono::hours(1);
    if (*remaining > milliseconds(0)) return std::min(*remaining, max_sleep);
    if (!try_start()) return std::chrono::seconds(1);
  }
  Run& run = run_.value();
  if (const auto pause = run.resume_time - steady_clock::now(); pause.count() > 0) return pause;
  take_step(run);
  return nanoseconds(0);
}

void PurgeCycle::run_in_background() {
  std::optional<nanoseconds> delay = std::chrono::seconds(10);  // After a failure.
  engine_.partitions.error_handler.run_catching([&] {
    try {
      delay = run_if_due();
    } catch (const Error& error) {
      if (error.code() != Errc::closed) throw;
    }
  });
  if (delay && !engine_.write_path->wal.has_failed())
    engine_.write_path->collection_worker.schedule_after(*delay);
}

void PurgeCycle::run_due_purge(steady_clock::duration max_duration) {
  const steady_clock::time_point start = steady_clock::now();
  const ScopedLock lock(mutex_);
  if (!run_ && (!is_due() || !try_start())) return;
  while (run_ && steady_clock::now() - start < max_duration) take_step(*run_);
}

// A close waits a second at most, unless earlier ones have left the purge overdue by a period.
void PurgeCycle::prepare_close() {
  if (is_closing_.exchange(true)) return;
  engine_.partitions.error_handler.run_catching([this] {
    // Keys may have expired while no writer was open, and the expiry thread may not have run yet.
    if (engine_.internal_options.background_expiry && get_time_since_purge() >= get_period())
      expire_cycle_.remove_all_due();
    const bool is_overdue = get_time_until_due().value_or(milliseconds(0)) < -get_period();
    run_due_purge(is_overdue ? steady_clock::duration::max() : std::chrono::seconds(1));
  });
}

}  // namespace ttlstore::store
