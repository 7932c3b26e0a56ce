#pragma once

#include <algorithm>
#include <cassert>
#include <functional>
#include <optional>

#include <ttlstore/snapshot.hpp>

#include "base/scope_exit.hpp"
#include "engine/engine.hpp"
#include "platform/liveness_lock.hpp"
#include "replication/chunk.hpp"
#include "replication/divergence.hpp"
#include "replication/value_stager.hpp"
#include "snapshot/bounded_sorter.hpp"
#include "snapshot/format.hpp"

namespace ttlstore::replication {

// Applies snapshots and chunks from any transport to a replica, and maintains its log::SourceState.
class ReplicaApplier {
 public:
  explicit ReplicaApplier(store::Engine& engine) : engine_(engine), stager_(engine) {}

  // Returns the reason for a full resync from `source`, or throws if one is not allowed.
  [[nodiscard]] std::string_view check_resync_allowed(const store::ReplicationInfo& source,
                                                      bool reseed) const {
    check_source_complete(source);
    try {
      return check_full_resync(source, engine_.role.get_info(), engine_.get_log_metadata().source);
    } catch (const Error& error) {
      if (!reseed || error.code() != Errc::diverged) throw;
      return "reseed was requested, so the target's data is discarded";
    }
  }

  using ReadEntries =
      std::function<void(const snapshot::EntryVisitor&, const snapshot::StreamVisitor&)>;

  // Replaces the replica's contents. `read` must pass every entry of `source` to a visitor.
  void install_snapshot(const store::ReplicationInfo& source, const ReadEntries& read,
                        const Progress& on_progress = {}) {
    stager_.discard_all();
    snapshot::BoundedSorter sorter(engine_);
    read(std::bind_front(&snapshot::BoundedSorter::add, &sorter),
         std::bind_front(&snapshot::BoundedSorter::add_stream, &sorter));
    const auto built = sorter.build(engine_, engine_.role.get_limits(), Role::replica, on_progress);
    if (!built.fits_quota) {
      throw Error(Errc::full,
                  "the source's " + std::to_string(sorter.get_entry_count()) +
                      " keys do not fit under the replica's max_disk or max_keys, and a "
                      "replica never evicts; raise the quota");
    }
    const UnixMillis now = engine_.time->get_time();
    const auto update_log_end = [&](log::LogEndState& log_end) {
      log_end.end = source.end;
      log_end.history = source.history;
      log_end.metadata.source = {
          source.directory_id, source.end.sequence, source.synced_sequence, source.end, 0, now};
    };
    engine_.role.ingest_batch(store::OperationType::apply_records, built.batch,
                              {{Role::replica, source.role_state.promotion_count}, update_log_end});
    engine_.role.apply_deferred_limits();
    mark_connected();
  }

  // Skips the changes that the replica already has, and returns the number applied.
  std::uint64_t apply_chunk(Chunk& chunk) {
    store::ReplicationInfo target = engine_.role.get_info();
    if (has_no_changes(target) && target.history.origin_id != chunk.source.history.origin_id) {
      if (chunk.start.sequence > 0) {
        throw Error(Errc::out_of_order, "the replica is empty, and the chunk starts at sequence " +
                                            std::to_string(chunk.start.sequence + 1) +
                                            "; seed it from a snapshot first");
      }
      store::ReplicationInfo initial = chunk.source;
      initial.end = chunk.start;
      install_snapshot(initial, [](const auto&, const auto&) {});
      target = engine_.role.get_info();
    }
    check_same_history(chunk.source, target);
    if (target.role_state.needs_full_resync) {
      throw Error(Errc::diverged, "the replica has lost data in a repair and needs a full resync");
    }
    const std::uint64_t sequence = target.end.sequence;
    if (chunk.source.end.sequence < sequence) return 0;
    if (chunk.start.sequence > sequence) {
      throw Error(Errc::out_of_order,
                  "the chunk starts at sequence " + std::to_string(chunk.start.sequence + 1) +
                      ", and the replica needs " + std::to_string(sequence + 1) + " next");
    }
    const auto first_new =
        std::ranges::upper_bound(chunk.records, sequence, {}, &log::Record::sequence);
    const std::uint64_t source_checksum = first_new == chunk.records.begin()
                                              ? chunk.start.chained_checksum
                                              : log::get_stored_checksum(first_new[-1]);
    if (source_checksum != target.end.chained_checksum) {
      throw_diverged("checksum mismatch: the source's changes up to sequence " +
                     std::to_string(sequence) + " differ from the target's");
    }

    if (target.role_state !=
        store::RoleState{Role::replica, chunk.source.role_state.promotion_count}) {
      engine_.role.become_replica(chunk.source.role_state.promotion_count);
    }
    // Update the lag on failure too: it matters most while the replica is stalled.
    const ScopeExit update_state([&] {
      engine_.partitions.error_handler.run_catching([&] { update_source_state(chunk); });
    });
    if (chunk.piece) stager_.add_piece(chunk);
    const std::span records(first_new, chunk.records.end());
    stager_.bind_blobs(records);
    apply_records(records);
    stager_.discard_through(chunk.source.end.sequence);
    return chunk.source.end.sequence - sequence;
  }

  // Records that the source was reachable, with no new change, until now.
  void record_idle_contact() {
    log::SourceState state = engine_.get_log_metadata().source;
    if (state.directory_id == 0) return;  // The replica has been promoted.
    state.last_contact = engine_.time->get_time();
    engine_.role.record_source(state);
  }

  // The replica counts as connected from a snapshot or a chunk until this call or the destructor.
  // While it is disconnected, its lag is the time since the last contact.
  void disconnect() {
    connection_lock_.reset();
    stager_.discard_all();
  }

 private:
  // Applies all records at once if they fit, and otherwise bisects to the batch that does not fit.
  void apply_records(std::span<log::Record> records) {
    if (records.empty()) return;
    const auto ends_batch = [](const log::Record& record) { return !record.batch_continues; };
    assert(ends_batch(records.back()));
    // A batch with a CLEAR is applied separately, so that it starts a segment as on the source.
    const auto clear = std::ranges::find(records, Op::clear, &log::Record::op);
    if (clear != records.end()) {
      const auto start =
          std::find_if(std::reverse_iterator(clear), records.rend(), ends_batch).base();
      const auto end = std::find_if(clear, records.end(), ends_batch) + 1;
      if (start != records.begin() || end != records.end()) {
        apply_records({records.begin(), start});
        apply_records({start, end});
        return apply_records({end, records.end()});
      }
    }
    const auto batch_count = std::ranges::count_if(records, ends_batch);
    try {
      return engine_.role.apply_records(records);
    } catch (const Error& error) {
      if (batch_count == 1 || !is_quota_error(error)) throw;
    }
    std::size_t split_index = 0;
    for (auto remaining = batch_count / 2; remaining > 0; ++split_index)
      remaining -= ends_batch(records[split_index]) ? 1 : 0;
    apply_records(records.first(split_index));
    apply_records(records.subspan(split_index));
  }

  void update_source_state(const Chunk& chunk) {
    log::SourceState state = engine_.get_log_metadata().source;
    const UnixMillis now = engine_.time->get_time();
    if (state.directory_id != chunk.source.directory_id) {
      state = {.directory_id = chunk.source.directory_id, .last_contact = now};
    }
    const std::uint64_t sequence = engine_.get_log_end().sequence;
    if (sequence == chunk.source.end.sequence) state.position = chunk.source.end;
    state.sequence = chunk.latest_sequence;
    state.synced_sequence = std::max(state.synced_sequence, chunk.source.synced_sequence);
    // After a disconnection, the lag counts from the last contact.
    if (state.lagging_since == 0) state.lagging_since = connection_lock_ ? now : state.last_contact;
    if (sequence >= chunk.latest_sequence) state.lagging_since = 0;
    state.last_contact = now;
    engine_.role.record_source(state);
    mark_connected();
  }

  void mark_connected() {
    if (!connection_lock_) connection_lock_.emplace(engine_.directory);
  }

  store::Engine& engine_;
  ValueStager stager_;
  std::optional<ConnectionLock> connection_lock_;
};

}  // namespace ttlstore::replication
