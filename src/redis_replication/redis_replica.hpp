#pragma once

#include <cassert>
#include <format>
#include <functional>
#include <memory>
#include <optional>

#include <ttlstore/snapshot.hpp>

#include "codec/rdb_reader.hpp"
#include "redis_replication/command_applier.hpp"
#include "redis_replication/pending_commands.hpp"
#include "redis_replication/replication_offset.hpp"
#include "redis_replication/skipped_key_set.hpp"
#include "snapshot/bulk_load.hpp"
#include "transaction/argument_validation.hpp"
#include "transaction/transaction.hpp"

namespace ttlstore::redis_replication {

// The storage side of inbound replication. Applies RDBs and commands, and persists the replication
// offset with the same durability as their effects.
class RedisReplica {
 public:
  struct ResyncCallbacks {
    // Called after the RDB is read. If it throws, the store is unchanged.
    std::function<void(const formats::SkippedKeyCounts&)> validate;
    Progress on_progress;
    std::function<void(const Entry&)> on_string{};  // Called while the old contents are visible.
  };

  // `store` must be open as a replica.
  explicit RedisReplica(Store& store)
      : engine_(store::get_engine(store)),
        offset_(recover_offset(engine_)),
        skipped_keys_(std::make_unique<SkippedKeySet>(engine_.directory,
                                                      offset_ ? offset_->skipped_key_types : 0)) {
    skipped_keys_->limit_growth();
  }

  // Empty unless the store is a replica of Redis.
  [[nodiscard]] const std::optional<ReplicationOffset>& get_offset() const { return offset_; }
  [[nodiscard]] std::uint64_t get_sequence() const { return engine_.get_log_end().sequence; }

  // Returns an offset, at most get_offset(), after which the stream has not modified the replica.
  [[nodiscard]] std::uint64_t find_last_change_offset() const {
    if (last_change_offset_) return *last_change_offset_;
    if (offset_->needs_full_resync) return offset_->offset;
    return find_logged_offset(engine_).value_or(*offset_).offset;
  }

  // Atomically replaces the contents with `rdb`, which was generated at offset `start`.
  void load_rdb(formats::BufferedReader& rdb, ReplicationOffset start,
                const ResyncCallbacks& callbacks) {
    snapshot::BoundedSorter sorter(engine_);
    auto skipped_keys = std::make_unique<SkippedKeySet>(engine_.directory, 0);
    formats::SkippedKeyCounts counts;
    std::uint64_t string_count = 0;
    const auto add_key = [&](const formats::RdbKey& key) {
      const Entry& entry = key.entry;
      if (!counts.count_if_skipped(key, start.database)) {
        store::check_key(entry.key);
        ++string_count;
        if (callbacks.on_string) callbacks.on_string(entry);
        // Commands are applied with the clock at 0, where a deadline of 0 would count as expired.
        sorter.add(
            entry.key, entry.value,
            {entry.deadline ? std::max<UnixMillis>(entry.deadline->time_since_epoch().count(), 1)
                            : kNever});
      } else if (entry.deadline && key.database == start.database) {
        skipped_keys->add(SkippedKeyType::expiring, entry.key);
      }
    };
    start.selected_database =
        static_cast<std::uint16_t>(formats::read_rdb(rdb, add_key).stream_database);
    start.skipped_key_types = skipped_keys->get_types();
    skipped_keys->limit_growth();
    callbacks.validate(counts);

    const auto built =
        sorter.build(engine_, engine_.role.get_limits(), Role::replica, callbacks.on_progress);
    if (!built.fits_quota) {
      throw Error(Errc::full,
                  std::format("the primary's {} strings exceed max_disk or max_keys, and "
                              "a replica does not evict keys; raise the limit",
                              string_count));
    }
    const UnixMillis now = engine_.time->get_time();
    const auto next = [&](log::LogEndState& log_end) {
      snapshot::advance_log_end(log_end, 1 + built.batch.get_key_count());
      log_end.metadata.source = to_source_state(start, log_end.end, now);
    };
    engine_.role.ingest_batch(store::OperationType::apply_records, built.batch,
                              {{Role::replica, engine_.role.get_state().promotion_count}, next});
    last_change_offset_ = start.offset;
    offset_ = std::move(start);
    skipped_keys_ = std::move(skipped_keys);
    engine_.role.apply_deferred_limits();
  }

  // Applies and pops all complete units, in batches. Throws the errors of CommandApplier.
  void apply(PendingCommands& pending) {
    for (std::size_t max_count = pending.size(); pending.size() > 0;) {
      try {
        apply_batch(pending, std::min(max_count, pending.size()));
      } catch (const Error& error) {
        // Near a quota, smaller batches may still fit.
        if (max_count == 1 || !is_quota_error(error)) throw;
        max_count /= 2;
      }
    }
  }

  // Records `offset` without modifying any key.
  void set_offset(const ReplicationOffset& offset) {
    offset_ = offset;
    engine_.role.record_source(
        to_source_state(offset, engine_.get_log_end(), engine_.time->get_time()));
  }

 private:
  // May advance the offset, which is logged atomically with the batch.
  using BatchBody = std::function<void(CommandApplier&, ReplicationOffset&)>;

  void apply_batch(PendingCommands& pending, std::size_t max_units) {
    if (const formats::SlotSet* slots = pending.get_flushed_slots(0)) {
      erase_slots(*slots);
      max_units = 1;
    }
    const std::uint64_t sequence_before = get_sequence();
    std::size_t unit_count = 0;
    commit_batch([&](CommandApplier& applier, ReplicationOffset& next) {
      for (unit_count = 0; unit_count < max_units && !applier.is_full(); ++unit_count) {
        if (unit_count > 0 && pending.get_flushed_slots(unit_count) != nullptr) break;
        next.offset =
            pending.visit(unit_count, [&](formats::Command each) { applier.apply(each); });
      }
    });
    if (get_sequence() != sequence_before || pending.get_flushed_slots(0) != nullptr) {
      last_change_offset_ = offset_->offset;
    }
    assert(unit_count > 0);
    pending.pop(unit_count);
  }

  // Uses many batches to bound memory. They leave the offset before the command, so after a crash
  // the primary resends it.
  void erase_slots(const formats::SlotSet& slots) {
    std::uint64_t cursor = 0;
    do {
      const std::uint64_t start = cursor;
      commit_batch([&](CommandApplier& applier, ReplicationOffset&) {
        cursor = applier.erase_slots(slots, start);
      });
    } while (cursor != 0);
  }

  void commit_batch(const BatchBody& body) {
    assert(offset_.has_value());
    const TimePoint now = *to_time_point(engine_.time->get_time());
    ReplicationOffset next;
    engine_.runner.run({store::OperationType::apply_commands},
                       [&](store::OperationContext& operation) {
                         next = *offset_;
                         store::Transaction batch(engine_, operation);
                         CommandApplier applier(engine_, batch, next, *skipped_keys_, now);
                         body(applier, next);
                         applier.flush_dirty_values();
                         next.skipped_key_types = skipped_keys_->get_types();
                         batch.set_replication_offset(encode_offset(next));
                         batch.commit();
                       });
    set_offset(next);
  }

  store::Engine& engine_;
  std::optional<ReplicationOffset> offset_;
  std::unique_ptr<SkippedKeySet> skipped_keys_;
  std::optional<std::uint64_t> last_change_offset_;  // Empty until this object modifies a key.
};

}  // namespace ttlstore::redis_replication
