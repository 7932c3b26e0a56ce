#include "engine/blob_collection_cycle.hpp"

#include <thread>

namespace ttlstore::store {

using Goal = BlobCollector::Goal;

void BlobCollectionCycle::start(std::function<void()> on_wake) {
  BackgroundWorker& worker = engine_.write_path->collection_worker;
  worker.start("ttl-blob", [this, &worker, on_wake = std::move(on_wake)] {
    on_wake();
    ErrorHandler& error_handler = engine_.partitions.error_handler;
    const bool succeeded = error_handler.run_catching([&] {
      try {
        run_cycle();
      } catch (const Error& error) {
        if (error.code() != Errc::closed) throw;
      }
    });
    if (!succeeded) worker.delay_next_run(std::chrono::seconds(1));
  });
  if (!engine_.write_path->blob_files.is_empty() || engine_.coordinator.control.purge.is_needed)
    worker.schedule();
}

void BlobCollectionCycle::run_cycle() {
  WritePath& path = *engine_.write_path;
  for (int pass_count = 1; !engine_.partitions.error_handler.is_closed(); ++pass_count) {
    const bool is_low = path.stager.has_allocated_space() && engine_.write_lock.is_enabled() &&
                        engine_.quota.is_low_on_blob_space();
    const auto remove_keys = [&](OperationContext& context) {
      engine_.write_lock.acquire(context);
      return path.admission.remove_keys_before_blobs(context);
    };
    if (is_low && may_remove_keys() && runner_.run({OperationType::internal_delete}, remove_keys))
      continue;
    const bool has_run_pass = run_pass(is_low ? Goal::background_eviction : Goal::routine);
    // A deletion costs a sync, so several passes share one unless space is low.
    if (is_low || !has_run_pass || pass_count % 16 == 0) delete_obsolete_files();
    if (!has_run_pass) break;
  }
  // A write to one of the files is in progress.
  if (path.collector.has_pending_purge())
    path.collection_worker.schedule_after(std::chrono::milliseconds(10));
}

bool BlobCollectionCycle::run_pass(Goal goal) {
  WritePath& path = *engine_.write_path;

  // One operation, so that no other process comes between the steps. This one's writers may.
  return runner_.run({OperationType::internal_delete}, [&](OperationContext& context) {
    const Eviction policy =
        may_remove_keys() ? engine_.quota.get_limits().eviction : Eviction::noeviction;
    // Another process may have freed the space meanwhile.
    if (goal == Goal::background_eviction && !engine_.quota.is_low_on_blob_space())
      goal = Goal::routine;
    if (!path.collector.plan_pass(goal, policy)) return false;
    for (bool has_more = true; has_more; context.write_lock = {}) {
      engine_.write_lock.acquire(context);
      has_more = path.admission.commit_collection_step(context, {});
    }
    return true;
  });
}

void BlobCollectionCycle::delete_obsolete_files() {
  WritePath& path = *engine_.write_path;
  // Shortens the sync for which other processes have to wait.
  if (engine_.coordinator.participant->has_others() && !path.blob_files.get_states(true).empty())
    path.wal.flush();
  runner_.run({OperationType::internal_delete},
              [&](OperationContext&) { path.collector.delete_obsolete_files(); });
}

void BlobCollectionCycle::compact() {
  WritePath& path = *engine_.write_path;
  runner_.run({OperationType::internal_delete},
              [&](OperationContext&) { path.collector.request_purge(UINT64_MAX); });
  while (purge_next_file()) continue;
}

bool BlobCollectionCycle::purge_next_file() {
  const bool is_pending = engine_.write_path->collector.has_pending_purge();
  if (is_pending && !run_pass(Goal::purge))
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  delete_obsolete_files();
  return is_pending;
}

}  // namespace ttlstore::store
