// Inbound replication: chooses between partial and full resync, validates it, and reconnects.
#include <algorithm>
#include <format>
#include <functional>
#include <ranges>

#include <ttlstore/snapshot.hpp>
#include <ttlstore/store.hpp>

#include "base/error.hpp"
#include "commands/keyspace_accessor.hpp"
#include "engine/engine.hpp"
#include "net/retry.hpp"
#include "platform/liveness_lock.hpp"
#include "redis_replication/primary_connection.hpp"
#include "redis_replication/redis_replica.hpp"
#include "redis_replication/redis_replication.hpp"
#include "redis_replication/snapshot_backoff.hpp"
#include "replication/divergence.hpp"

namespace ttlstore::redis_replication {
namespace {

// Compares a replica with the RDB of a primary that may lack some of the replica's changes.
class SnapshotComparison {
 public:
  // Counts the live keys of `replica`, and calls `on_key` for each.
  SnapshotComparison(Store& replica, const std::function<void()>& on_key)
      : replica_(replica), start_time_(get_store_time(replica)) {
    replica.inspect([&](const KeyInfo&) {
      ++live_count_;
      on_key();
    });
  }

  // Call for each string in the RDB.
  void compare_entry(const Entry& entry) {
    const std::optional<TimePoint> deadline = entry.deadline;
    if (const std::optional<Item> item = replica_.get_with_deadline(entry.key)) {
      ++shared_count_;
      if (item->value != entry.value || item->deadline != deadline) ++different_count_;
    } else if (deadline && *deadline <= get_store_time(replica_)) {
      if (*deadline > start_time_) ++shared_count_;  // It expired after it was counted as live.
    } else if (!entry.value.starts_with("HYLL")) {   // A replica erases modified HyperLogLogs.
      ++added_count_;
    }
  }

  // Throws Errc::diverged if loading the RDB would lose data that may exist only in the replica.
  void require_no_loss(HistoryRelation relation, const PrimaryConnection::Info& info) const {
    // A primary that lost its data may be non-empty, since clients write as soon as it restarts.
    if (2 * shared_count_ < live_count_) {
      replication::throw_diverged(
          std::format("the primary has {} of the target's {} keys: it may have restarted empty, or "
                      "be another server",
                      shared_count_, live_count_));
    }
    // A restart from an AOF keeps the data, but not the replication id.
    const bool is_rolled_back = relation == HistoryRelation::rolled_back;
    if (!is_rolled_back && (info.has_aof || live_count_ == 0)) return;
    const std::uint64_t missing_count = live_count_ - std::min(shared_count_, live_count_);
    if (missing_count + different_count_ + added_count_ == 0) return;
    replication::throw_diverged(std::format(
        "the primary {}; its snapshot would change {} of the target's keys, remove {} and add {}",
        is_rolled_back
            ? "lacks changes that the target has: it restarted from an older RDB, or is a "
              "replica that was promoted while it lagged"
            : "does not share the target's replication history: it may have restarted "
              "from an older RDB, or be another server",
        different_count_, missing_count, added_count_));
  }

 private:
  static TimePoint get_store_time(Store& store) {
    return store::KeyspaceAccessor(store).get_time();
  }

  Store& replica_;
  const TimePoint start_time_;
  std::uint64_t live_count_ = 0;       // Keys in the replica at `start_time_`.
  std::uint64_t shared_count_ = 0;     // Keys that both have.
  std::uint64_t different_count_ = 0;  // Shared keys with another value or deadline.
  std::uint64_t added_count_ = 0;      // Keys that only the snapshot has.
};

class InboundReplicator {
 public:
  InboundReplicator(Store& store, const ReplicationContext& context)
      : store_(store),
        replica_(store),
        context_(context),
        database_(context.connection.address.database),
        may_discard_(context.options.reseed) {}

  void run() {
    check_target();
    net::retry_with_backoff(context_.stop, std::bind_front(&InboundReplicator::follow, this),
                            context_.on_connection_error);
    store_.sync();
  }

 private:
  using Kind = FollowEvent::Kind;

  struct CaughtUp : std::exception {};

  [[nodiscard]] bool is_redis_replica() const {
    return replica_.get_offset() && replica_.get_offset()->database == database_;
  }

  void check_target() {
    if (database_ >= formats::kMaxDatabases) {
      throw Error(Errc::invalid_argument, "the database index is out of range");
    }
    if (is_redis_replica()) {
      if (replica_.get_offset()->needs_full_resync)
        resync_reason_ = "the target cannot resume from its offset";
    } else if (replica_.get_sequence() == 0) {
      resync_reason_ = "the target is new";
    } else if (may_discard_) {
      resync_reason_ = "--reseed discards the target's data";
    } else {
      replication::throw_diverged(
          replica_.get_offset() ? "the target is a replica of another database"
                                : "the target is not a replica of Redis, or has been promoted");
    }
  }

  void follow() {
    while (true) {
      try {
        if (resync_reason_ || is_resync_incomplete_) wait_for_backoff();
        PrimaryConnection primary(context_.connection, context_.stop,
                                  resync_reason_ ? nullptr : &*replica_.get_offset());
        primary.counts_for_wait = context_.counts_for_wait;
        primary.get_psync_reply().is_full_resync ? run_full_resync(primary) : resume(primary);
        may_discard_ = is_resync_incomplete_ = false;
        stream_commands(primary);
      } catch (const FullResyncRequired& cause) {
        require_full_resync(cause.what());
      } catch (const CaughtUp&) {
        return;
      }
    }
  }

  void wait_for_backoff() const {
    const std::chrono::seconds delay = backoff_.get_delay(std::chrono::steady_clock::now());
    if (delay.count() == 0) return;
    if (context_.on_notice) {
      context_.on_notice(
          std::format("delaying the next snapshot by {} s to limit the primary's load: {}",
                      delay.count(), resync_reason_.value_or("the previous one was interrupted")));
    }
    context_.stop.wait(delay);
    if (context_.stop.is_cancelled()) throw net::CancelledError();
  }

  void resume(const PrimaryConnection& primary) {
    ReplicationOffset offset = *replica_.get_offset();
    // The id changes when a replica is promoted to primary.
    offset.replication_id = primary.get_psync_reply().replication_id;
    replica_.set_offset(offset);
    notify_event(Kind::resuming);
  }

  void run_full_resync(PrimaryConnection& primary) {
    notify_event(Kind::seeding,
                 resync_reason_.value_or("the primary cannot resume from the target's offset"));
    backoff_.record_snapshot(std::chrono::steady_clock::now());
    is_resync_incomplete_ = true;
    primary.on_drained = [&](bool) { primary.send_keepalive(); };
    primary.begin_snapshot();
    auto relation = HistoryRelation::descendant;
    if (!may_discard_ && is_redis_replica()) {
      relation = primary.compare_history(replica_.get_offset()->replication_id,
                                         replica_.find_last_change_offset());
    }
    std::optional<SnapshotComparison> comparison;
    if (relation != HistoryRelation::descendant) {
      comparison.emplace(store_, [&] { primary.send_keepalive(); });
    }
    const auto on_string = [&](const Entry& entry) {
      if (comparison) comparison->compare_entry(entry);
    };
    const auto validate = [&](const formats::SkippedKeyCounts& counts) {
      primary.end_snapshot();
      if (comparison) comparison->require_no_loss(relation, primary.get_info());
      report_skipped(counts);
    };
    const auto on_progress = [&](std::uint64_t done, std::uint64_t total) {
      if (context_.stop.is_cancelled()) throw net::CancelledError();
      if (context_.options.on_progress) context_.options.on_progress(done, total);
      try {
        primary.send_keepalive();
      } catch (const net::ConnectionError&) {
        // The RDB is complete, so the next connection can resume from its offset.
      }
    };
    const PrimaryConnection::PsyncReply& psync = primary.get_psync_reply();
    replica_.load_rdb(primary.get_input(),
                      {psync.replication_id, psync.offset, static_cast<std::uint16_t>(database_)},
                      {validate, on_progress, on_string});
    resync_reason_.reset();
    notify_event(Kind::seeded);
  }

  void report_skipped(const formats::SkippedKeyCounts& counts) const {
    std::string text;
    for (const auto& [type, count] : counts.skipped_by_type) {
      text += std::format(", {} of type {}", count, get_type_name(type));
    }
    const auto count = std::ranges::fold_left(counts.skipped_by_database | std::views::values,
                                              std::uint64_t{0}, std::plus());
    if (count > 0) text += std::format(", {} in other databases", count);
    if (!text.empty() && context_.on_notice) context_.on_notice("skipped keys:" + text.substr(1));
  }

  [[noreturn]] void stream_commands(PrimaryConnection& primary) {
    const std::optional<std::uint64_t> target_offset = primary.get_info().offset;
    PendingCommands pending;
    std::optional<ConnectionLock> caught_up_lock;  // While it is held, the lag is 0.
    primary.on_drained = [&](bool is_idle) {
      apply(pending);
      const std::uint64_t offset = replica_.get_offset()->offset;
      pending.take_ack_request() ? primary.answer_getack(offset)
                                 : primary.acknowledge_periodically(offset);
      if (caught_up_lock || !(target_offset ? offset >= *target_offset : is_idle)) return;
      caught_up_lock.emplace(store::get_engine(store_).directory);
      notify_event(Kind::caught_up);
      if (context_.options.once) throw CaughtUp();
    };
    // After a diskless transfer, the primary sends nothing until it receives an ACK.
    primary.acknowledge(primary.get_offset());
    formats::CommandReader reader(primary.get_input());
    while (true) {
      const formats::Command command = reader.read_command().value();
      pending.push(command, primary.get_offset());
    }
  }

  void apply(PendingCommands& pending) {
    try {
      replica_.apply(pending);
    } catch (const Error& error) {
      if (error.code() == Errc::bad_input || error.code() == Errc::too_large) {
        require_full_resync(error.what());  // Otherwise every run would fail on this command.
      } else if (error.code() == Errc::full || is_disk_full(error)) {
        notify_event(Kind::stalled, error.what());
        // While the connection stays open, the primary buffers the stream in its memory.
        if (context_.options.once) throw;
        throw net::ConnectionError(
            std::format("disconnected from primary {}: the replica is out of space",
                        context_.connection.address.get_name()));
      }
      throw;
    }
  }

  void require_full_resync(const std::string& reason) {
    resync_reason_ = reason;
    ReplicationOffset offset = *replica_.get_offset();
    offset.needs_full_resync = true;
    replica_.set_offset(offset);
  }

  void notify_event(Kind kind, std::string_view reason = {}) const {
    context_.notify_event({kind, replica_.get_sequence(), reason});
  }

  Store& store_;
  RedisReplica replica_;
  const ReplicationContext& context_;
  const std::uint32_t database_;
  bool may_discard_;                          // True only until the first sync.
  std::optional<std::string> resync_reason_;  // Empty while a partial resync is possible.
  bool is_resync_incomplete_ = false;
  SnapshotBackoff backoff_;
};

}  // namespace

void replicate_from_redis(Replica& replica, const ReplicationContext& context) {
  InboundReplicator(replica.store(), context).run();
}

}  // namespace ttlstore::redis_replication
