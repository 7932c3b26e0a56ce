#pragma once

#include <functional>
#include <thread>

#include "base/scope_exit.hpp"
#include "engine/engine_context.hpp"
#include "engine/slow_log.hpp"

namespace ttlstore::store {

struct OperationInfo {
  OperationType type;
  std::string_view command{};  // For the slow log. Empty for the store's own work.
  std::string_view key{};
};

[[nodiscard]] Error make_replica_error(const std::filesystem::path& directory);

// Wraps every operation on a store: checks, write stalls, error handling, Sync::always, the slow
// log and the removal listener. Thread-safe.
class OperationRunner {
 public:
  OperationRunner(EngineContext& engine, std::function<void(const Change&)> on_removal)
      : engine_(engine), on_removal_(std::move(on_removal)), slow_log_(engine.options) {}

  // Runs `body(context)`, which acquires and releases the locks that it needs. If the disk is full,
  // a body that is not a read is repeated for as long as space can be freed.
  template <class Body>
  auto run(const OperationInfo& operation, Body body) {
    std::string previous_error;
    for (int attempt = 1;; ++attempt) {
      try {
        return run_attempt(operation, body);
      } catch (const Error& error) {
        if (prepare_retry(operation.type, error, attempt, previous_error)) continue;
        throw;
      }
    }
  }

  // The same for a body that cannot be repeated.
  template <class Body>
  auto run_once(const OperationInfo& operation, Body body) {
    try {
      return run_attempt(operation, body);
    } catch (const Error& error) {
      report_corruption(error);
      throw;
    }
  }

  // Throws what an operation of this type would throw before it starts.
  void check_ready(OperationType type) {
    run({type}, [](OperationContext&) {});
  }

  // Throws in a forked child, and in a thread that is inside a batch, where it would deadlock.
  void check_caller() const {
    engine_.fork_detector.check();
    if (batch_thread_.load(std::memory_order_relaxed) != std::thread::id()) check_batch_thread();
  }
  void set_batch_thread(std::thread::id thread) {
    batch_thread_ = thread;
    engine_.coordinator.participant->set_in_batch(thread != std::thread::id());
  }

  // For a close, after which no operation would report the BulkEvictor's removals.
  void notify_pending_removals() noexcept {
    std::list<OperationContext::Removal> removals;
    engine_.write_path->bulk_evictor.take_removals(removals);
    notify_removals(removals);
  }

  // Throws Errc::read_only or Errc::replica.
  void require_writable() const;

  // Frees space if `error`, from attempt number `attempt`, reports a full disk. Returns whether a
  // retry may succeed. The caller holds no partition's lock.
  bool free_disk_space(const Error& error, int attempt) noexcept;

  [[nodiscard]] const SlowLog& get_slow_log() const { return slow_log_; }

  // While `has_expiry_backlog` is set, an operation that has set keys with a deadline ends with
  // this call, with no lock held. It must not throw. The removal listener's operations are exempt,
  // since each removal would cause more.
  std::function<void(std::uint32_t set_count)> on_sets_with_backlog;
  std::atomic<bool> has_expiry_backlog = false;

 private:
  template <class Body>
  std::invoke_result_t<Body&, OperationContext&> run_attempt(const OperationInfo& operation,
                                                             Body& body) {
    OperationContext context(operation.type, *engine_.time);
    const auto started = slow_log_.get_monotonic_time();
    try {
      begin_operation(context);
      const ScopeExit guard([&] { end_operation(context, operation, started); });
      if constexpr (std::is_void_v<std::invoke_result_t<Body, OperationContext&>>) {
        body(context);
        sync_if_always(context);
      } else {
        auto result = body(context);
        sync_if_always(context);
        return result;
      }
    } catch (const std::bad_alloc&) {
      throw make_out_of_memory_error();
    }
  }

  void begin_operation(OperationContext& context) {
    const OperationType type = context.type;
    check_caller();
    ErrorHandler& error_handler = engine_.partitions.error_handler;
    error_handler.check_open();
    if (engine_.replayer)
      return type == OperationType::read ? engine_.replayer->catch_up() : require_writable();
    const bool is_own_change = type == OperationType::write || type == OperationType::user_delete;
    if (is_own_change && engine_.write_path->is_replica) require_writable();
    Checkpointer& checkpointer = engine_.write_path->checkpointer;
    if (error_handler.is_stale()) checkpointer.rebuild_memory();
    if (type != OperationType::read && type != OperationType::internal_delete &&
        type != OperationType::maintenance)
      checkpointer.pause_if_needed();
    // Before the write lock too, so that other processes do not wait for a long replay.
    engine_.synchronizer->catch_up();
    if (type == OperationType::read) {
      engine_.coordinator.participant->publish_read_counts();
      checkpointer.stall_read_if_needed();
    } else if (type == OperationType::user_delete || type == OperationType::internal_delete) {
      checkpointer.stall_delete_if_needed();
    } else {
      checkpointer.stall_write_if_needed();
    }
    if (type != OperationType::read && type != OperationType::maintenance)
      engine_.write_lock.lock_processes(context);
  }

  void sync_if_always(OperationContext& context) {
    if (engine_.options.sync == Sync::always && context.written_address != 0)
      unlock_and_sync(context);
  }

  // Runs on return and on exception alike.
  void end_operation(OperationContext& context, const OperationInfo& operation,
                     std::chrono::nanoseconds started) noexcept {
    context.write_lock = {};
    if (engine_.fork_detector.is_in_child()) {
      std::ignore = context.process_lock.release();  // It is the parent's.
      return;
    }
    context.process_lock.reset();
    if (!operation.command.empty())
      slow_log_.record_if_slow(started, operation.command, operation.key);
    if (context.type != OperationType::read && engine_.write_path)
      engine_.write_path->bulk_evictor.take_removals(context.removals);
    if (!context.removals.empty()) notify_removals(context.removals);
    if (context.expiring_set_count != 0 && has_expiry_backlog.load(std::memory_order_relaxed) &&
        !is_in_listener())
      on_sets_with_backlog(context.expiring_set_count);
  }

  void unlock_and_sync(OperationContext& context);
  [[nodiscard]] bool prepare_retry(OperationType type, const Error& error, int attempt,
                                   std::string& previous_error);
  [[nodiscard]] bool is_stale_blob_error(const Error& error, std::string& previous_error) const;
  void report_corruption(const Error& error) const;
  [[nodiscard]] bool is_in_listener() const noexcept;
  void check_batch_thread() const;
  void notify_removals(std::list<OperationContext::Removal>& removals) noexcept;

  EngineContext& engine_;
  const std::function<void(const Change&)> on_removal_;
  SlowLog slow_log_;
  std::atomic<std::thread::id> batch_thread_;
};

}  // namespace ttlstore::store
