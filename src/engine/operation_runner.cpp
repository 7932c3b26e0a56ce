#include "engine/operation_runner.hpp"

namespace ttlstore::store {
namespace {

// The removals that a thread has yet to pass to a store's listener. A listener can call other
// stores, so these form a stack.
struct ListenerQueue {
  const OperationRunner* runner;
  std::list<OperationContext::Removal>& removals;
  ListenerQueue* outer;
};
thread_local ListenerQueue* innermost_listener_queue = nullptr;

ListenerQueue* find_listener_queue(const OperationRunner* runner) {
  ListenerQueue* queue = innermost_listener_queue;
  while (queue != nullptr && queue->runner != runner) queue = queue->outer;
  return queue;
}

}  // namespace

Error make_replica_error(const std::filesystem::path& directory) {
  return {Errc::replica, directory.string() + " is a replica; write to its source, or promote it"};
}

void OperationRunner::check_batch_thread() const {
  if (batch_thread_ != std::this_thread::get_id()) return;
  throw Error(Errc::invalid_argument,
              "the store was called from inside its own batch; use the Batch that was passed in");
}

void OperationRunner::require_writable() const {
  if (engine_.replayer) {
    throw Error(Errc::read_only,
                "the store was opened read-only; open it for writing to change it");
  }
  if (engine_.write_path->is_replica) throw make_replica_error(engine_.directory.get_path());
}

void OperationRunner::unlock_and_sync(OperationContext& context) {
  context.write_lock = {};
  context.process_lock.reset();
  // The write has taken effect, so no error may suggest that it can be repeated.
  try {
    engine_.write_path->wal.sync(context.written_address);
  } catch (const Error& error) {
    if (engine_.write_path->wal.has_failed()) throw;
    throw make_unsynced_write_error(error);
  } catch (const std::bad_alloc&) {
    throw make_unsynced_write_error(make_out_of_memory_error());
  }
}

// Returns false, after reporting any corruption, if `error` is final.
bool OperationRunner::prepare_retry(OperationType type, const Error& error, int attempt,
                                    std::string& previous_error) {
  const bool may_retry = type == OperationType::read ? is_stale_blob_error(error, previous_error)
                                                     : free_disk_space(error, attempt);
  if (!may_retry) report_corruption(error);
  return may_retry;
}

bool OperationRunner::free_disk_space(const Error& error, int attempt) noexcept {
  constexpr int kMaxAttempts = 100;
  bool may_retry = false;
  if (is_disk_full(error) && engine_.write_path && attempt <= kMaxAttempts) {
    engine_.partitions.error_handler.run_catching([&] {
      BlobCollector& collector = engine_.write_path->collector;
      if (const auto held = engine_.coordinator.write_lock.lock_nested())
        may_retry = collector.discard_dead_files(false);
      may_retry = may_retry ||
                  engine_.write_path->checkpointer.free_disk_space(collector.get_deleted_count());
    });
  }
  return may_retry;
}

// Another process deletes a blob file once the log no longer refers to it, which may be just after
// this handle has caught up. Only a file that is still missing after another catch-up is
// corruption.
bool OperationRunner::is_stale_blob_error(const Error& error, std::string& previous_error) const {
  const auto* corruption = dynamic_cast<const CorruptionError*>(&error);
  return (engine_.replayer || engine_.coordinator.participant->is_shared()) &&
         corruption != nullptr &&
         corruption->get_damage().file.extension() == blob::kFileExtension &&
         std::exchange(previous_error, error.what()) != error.what();
}

void OperationRunner::report_corruption(const Error& error) const {
  if (dynamic_cast<const CorruptionError*>(&error) != nullptr)
    engine_.partitions.error_handler.notify_corruption();
}

bool OperationRunner::is_in_listener() const noexcept {
  return find_listener_queue(this) != nullptr;
}

// Removals that the listener's own calls cause are queued until it returns, so it never recurses.
void OperationRunner::notify_removals(std::list<OperationContext::Removal>& removals) noexcept {
  if (const ListenerQueue* outer = find_listener_queue(this))
    return outer->removals.splice(outer->removals.end(), removals);
  ListenerQueue queue{this, removals, innermost_listener_queue};
  innermost_listener_queue = &queue;
  for (; !removals.empty(); removals.pop_front()) {
    const OperationContext::Removal& removal = removals.front();
    engine_.partitions.error_handler.run_catching(
        [&] { on_removal_({removal.sequence, Op::del, removal.cause, removal.key}); });
  }
  innermost_listener_queue = queue.outer;
}

}  // namespace ttlstore::store
