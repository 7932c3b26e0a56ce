#pragma once

#include <bit>

#include <ttlstore/replica.hpp>

#include "base/error.hpp"
#include "platform/directory_watcher.hpp"
#include "replication/divergence.hpp"
#include "replication/replica_applier.hpp"
#include "replication/replication_source.hpp"

namespace ttlstore::replication {

// Keeps a replica up to date with a source until `stop` is cancelled.
class Follower {
 public:
  Follower(store::Engine& engine, ReplicationSource& source, const FollowOptions& options,
           const CancellationEvent& stop)
      : engine_(engine), source_(source), options_(options), stop_(stop), applier_(engine) {}

  void run() {
    if (stop_.is_cancelled()) return;
    try {
      if (!try_resume()) run_full_resync(options_.reseed);
      while (!try_stream()) run_full_resync(false);
    } catch (const Stopped&) {
      // An incomplete full resync is discarded.
    }
    store::sync_store(engine_);
  }

 private:
  using Kind = FollowEvent::Kind;

  struct Stopped {};

  static bool is_quota_or_disk_full(const Error& error) {
    return is_quota_error(error) || is_disk_full(error);
  }

  [[nodiscard]] bool try_resume() {
    const store::ReplicationInfo target = engine_.role.get_info();
    const bool is_new = has_no_changes(target) && target.role_state.role == Role::primary;
    if (target.role_state.needs_full_resync || is_new ||
        !source_.try_resume(target, engine_.get_log_metadata().source))
      return false;
    notify_event(Kind::resuming);
    return true;
  }

  void run_full_resync(bool reseed) {
    applier_.disconnect();
    // A resync reads every key and then writes it. Each pass reports half of the progress.
    const auto make_pass_progress = [this](bool is_second_pass) {
      return [this, is_second_pass](std::uint64_t done, std::uint64_t total) {
        report_progress((done + (is_second_pass ? total : 0)) / 2, total);
      };
    };
    while (true) {
      const auto [source_info, source_stats] = source_.prepare_full_resync();
      notify_event(Kind::seeding, applier_.check_resync_allowed(source_info, reseed));
      const store::PersistentLimits limits = engine_.role.get_limits();
      try {
        source_.run_full_resync(applier_, make_pass_progress(false), make_pass_progress(true));
        break;
      } catch (const Error& error) {
        if (!is_quota_or_disk_full(error)) throw;
        // A full resync is expensive: retry only after the limits, free space or source size
        // change.
        source_.release_files();
        seconds_stalled_ = 0;
        const std::uint64_t retry_free_bytes = engine_.directory.get_free_bytes() / 4 * 5 + 1_MiB;
        const std::uint64_t retry_source_bytes = source_stats.keys > limits.max_keys
                                                     ? unlimited
                                                     : source_stats.get_bytes_with_blobs() / 10 * 9;
        do {
          stall(error);
        } while (engine_.role.get_limits() == limits &&
                 engine_.directory.get_free_bytes() < retry_free_bytes &&
                 !has_source_shrunk_to(retry_source_bytes));
      }
    }
    seconds_stalled_ = 0;
    is_caught_up_ = false;
    just_resynced_ = true;
    notify_event(Kind::seeded);
  }

  // This and apply_chunk() return false if the replica needs a full resync.
  [[nodiscard]] bool try_stream() try {
    const std::uint64_t start_sequence = engine_.get_log_end().sequence;
    const std::uint64_t end_sequence = source_.find_latest_sequence();
    while (!stop_.is_cancelled()) {
      Chunk chunk = source_.read_chunk();
      if (!apply_chunk(chunk)) return false;
      const std::uint64_t sequence = chunk.source.end.sequence;
      if (!is_caught_up_ && chunk.latest_sequence > start_sequence)
        report_progress(sequence - start_sequence, chunk.latest_sequence - start_sequence);
      const bool at_end = source_.is_at_end();
      if (!at_end && !(options_.once && sequence >= end_sequence)) continue;
      just_resynced_ = false;
      if (!std::exchange(is_caught_up_, true)) notify_event(Kind::caught_up);
      if (options_.once) break;
      source_.wait_for_chunk();
      if (stop_.is_cancelled()) applier_.record_idle_contact();
    }
    return true;
  } catch (const Error& error) {
    if (!is_log_unavailable(error)) throw;
    if (!just_resynced_ || source_.was_log_reset()) return false;
    if (error.code() == Errc::damaged) throw;
    throw Error(Errc::log_trimmed,
                "the source trimmed its log faster than the replica could resync and catch up; "
                "raise the source's log_retention, or free space on its disk");
  }

  [[nodiscard]] bool apply_chunk(Chunk& chunk) {
    while (true) {
      try {
        applier_.apply_chunk(chunk);
        seconds_stalled_ = 0;
        return true;
      } catch (const Error& error) {
        if (!is_quota_or_disk_full(error)) throw;
        stall(error);
        // The DELs that would free space may come after the changes that do not fit.
        const std::uint64_t replica_bytes =
            engine_.role.get_limits().max_disk == unlimited
                ? unlimited
                : sum_stats(engine_.quota.get_usage()).get_bytes_with_blobs();
        if (!is_disk_full(error) && has_source_shrunk_to(replica_bytes)) return false;
        chunk.latest_sequence = source_.find_latest_sequence();
      }
    }
  }

  // Waits one second. With FollowOptions::once, throws `cause` instead.
  void stall(const Error& cause) {
    is_caught_up_ = false;
    if (seconds_stalled_++ == 0) notify_event(Kind::stalled, cause.what());
    if (options_.once) throw cause;
    stop_.wait(std::chrono::seconds(1));
    if (stop_.is_cancelled()) throw Stopped{};
  }

  // This reads the source's log, so it backs off exponentially, up to 64 seconds.
  [[nodiscard]] bool has_source_shrunk_to(std::uint64_t max_bytes) const {
    if (!std::has_single_bit(seconds_stalled_) && seconds_stalled_ % 64 != 0) return false;
    const store::KeyspaceStats source = source_.read_info().stats;
    const store::PersistentLimits limits = engine_.role.get_limits();
    return source.keys <= limits.max_keys && source.get_bytes_with_blobs() <= max_bytes;
  }

  void notify_event(Kind kind, std::string_view reason = {}) const {
    if (options_.on_event) options_.on_event({kind, engine_.get_log_end().sequence, reason});
  }

  void report_progress(std::uint64_t done, std::uint64_t total) const {
    if (stop_.is_cancelled()) throw Stopped{};
    if (options_.on_progress) options_.on_progress(done, total);
  }

  store::Engine& engine_;
  ReplicationSource& source_;
  const FollowOptions& options_;
  const CancellationEvent& stop_;
  ReplicaApplier applier_;
  bool is_caught_up_ = false;
  bool just_resynced_ = false;  // True until the replica catches up.
  std::uint64_t seconds_stalled_ = 0;
};

}  // namespace ttlstore::replication
