// Outbound replication: chooses between resuming and a full resync, and sends the log in batches.
#include <algorithm>
#include <cassert>
#include <format>
#include <unordered_map>

#include "base/hash.hpp"
#include "redis_replication/redis_batch_writer.hpp"
#include "redis_replication/replication_offset.hpp"
#include "replication/divergence.hpp"
#include "replication/log_pin.hpp"
#include "replication/log_tailer.hpp"
#include "snapshot/snapshot_scanner.hpp"

namespace ttlstore::redis_replication {
namespace {

using replication::LogTailer;

// The net effect of `records`: an optional CLEAR, then one write for each key.
struct WriteBatch {
  explicit WriteBatch(std::span<const log::Record> records) {
    std::unordered_map<std::string_view, std::size_t> indexes;
    for (const log::Record& record : records) {
      if (record.op == Op::clear) {
        has_clear = true;
        indexes.clear();
        writes.clear();
      } else if (log::is_change(record.op)) {
        const RedisWrite write{record.op, record.key, record.value, record.deadline};
        const auto [entry, is_new] = indexes.try_emplace(record.key, writes.size());
        if (is_new) {
          writes.push_back(write);
        } else if (record.op == Op::expire) {
          writes[entry->second].deadline = record.deadline;
        } else {
          writes[entry->second] = write;
        }
      }
    }
  }

  bool has_clear = false;
  std::vector<RedisWrite> writes;
};

std::string format_label(const net::Address& address) {
  std::string label = address.host.empty() ? address.socket_path.substr(1)
                                           : std::format("{}-{}", address.host, address.port);
  std::ranges::replace(label, '/', '-');
  return address.database == 0 ? label : std::format("{}-db{}", label, address.database);
}

class OutboundReplicator {
 public:
  OutboundReplicator(Directory& source, SentKeyIndex& sent_keys, const ReplicationContext& context)
      : source_(source),
        sent_keys_(sent_keys),
        state_(sent_keys.state),
        context_(context),
        writer_(source.get_path(), sent_keys, context),
        may_discard_(context.options.reseed) {}

  void run() {
    std::optional<std::string> resync_reason = check_target();
    while (true) {
      std::unique_ptr<store::DiskSnapshot> disk_snapshot =
          resync_reason ? open_snapshot() : nullptr;
      try {
        disk_snapshot ? run_full_resync(std::move(disk_snapshot), *resync_reason) : resume();
        may_discard_ = false;
        return stream_changes(resync_reason.has_value());
      } catch (const TargetDataLoss& loss) {
        resync_reason = loss.what();
      } catch (const Error& error) {
        if (error.code() != Errc::log_trimmed && error.code() != Errc::diverged) throw;
        resync_reason = error.code() == Errc::diverged
                            ? "the source lacks changes that the target was sent"
                            : "the source's log is trimmed past the target's position";
      }
    }
  }

 private:
  using Kind = FollowEvent::Kind;

  std::optional<std::string> check_target() {
    const bool is_same_incarnation = writer_.refresh_topology().incarnation == state_.incarnation;
    const std::uint64_t address = compute_checksum(format_label(context_.connection.address));
    // Otherwise the indexed keys would be deleted from a server that never received them.
    if (std::exchange(state_.address_checksum, address) != address && !is_same_incarnation &&
        sent_keys_.has_keys()) {
      throw Error(Errc::invalid_argument,
                  "the ledger belongs to another server; use a separate --ledger for each target");
    }
    if (state_.generation == 0) return "the target is new";
    if (!state_.is_resync_complete) return "the previous full resync is incomplete";
    if (!is_same_incarnation) return TargetDataLoss().what();
    if (may_discard_) return "--reseed was specified";
    return std::nullopt;
  }

  void resume() {
    // After a power loss, the source may have all acknowledged changes but not all sent ones.
    if (state_.sent != state_.acknowledged)
      std::ignore = LogTailer::open_after(source_, state_.sent);
    tailer_.emplace(LogTailer::open_after(source_, state_.acknowledged));
    notify_event(Kind::resuming);
  }

  // Throws if the source must not be used for a full resync of the target.
  std::unique_ptr<store::DiskSnapshot> open_snapshot() {
    tailer_.reset();
    const std::vector<std::string>& replication_ids = writer_.refresh_topology().replication_ids;
    std::unique_ptr<store::DiskSnapshot> disk_snapshot = store::DiskSnapshot::open(source_);
    const store::ReplicationInfo source = disk_snapshot->get_replication_info();
    replication::check_source_complete(source);
    // The source's stale values would overwrite the primary's, and then replicate in a loop.
    const auto offset = from_source_state(disk_snapshot->get_log_metadata().source);
    if (offset && offset->database == context_.connection.address.database &&
        std::ranges::contains(replication_ids, offset->replication_id)) {
      throw Error(Errc::invalid_argument,
                  "the source is a replica of the target: the arguments may be swapped; otherwise "
                  "promote it first");
    }
    if (may_discard_ || source.history.origin_id == state_.acknowledged.store_id ||
        !sent_keys_.has_keys()) {
      return disk_snapshot;
    }
    throw Error(Errc::diverged,
                "the source is not the store that was replicated to the target, or was "
                "recreated; to delete the old store's keys from the target, reseed it");
  }

  // The target keeps serving its keys. Keys that the source lacks are deleted last.
  void run_full_resync(std::unique_ptr<store::DiskSnapshot> disk_snapshot,
                       const std::string& reason) {
    notify_event(Kind::seeding, reason);
    state_.incarnation = writer_.get_topology().incarnation;
    state_.is_resync_complete = false;
    state_.acknowledged = state_.sent = disk_snapshot->get_replication_info().get_position();
    ++state_.generation;
    sent_keys_.commit_writes({});
    sent_keys_.set_slot_owners(writer_.get_topology().slot_owners);

    tailer_.emplace(source_, disk_snapshot->manifest, *disk_snapshot->reader);
    replication::LogPin pin(*tailer_, source_);
    const auto on_progress = [&](std::uint64_t done, std::uint64_t total) {
      pin.extend();
      if (context_.options.on_progress) context_.options.on_progress(done, total);
    };
    const auto send = [&](std::string_view key, std::string_view value,
                          const KeyProperties& properties) {
      writer_.enqueue_write({Op::set, key, value, properties.deadline});
    };
    const auto send_stream = [&](std::string_view key, snapshot::ValueStream& value,
                                 const KeyProperties& properties) {
      snapshot::check_exportable_size(value.size(), "Redis");
      send(key, snapshot::ContiguousValue(value).view(), properties);
    };
    snapshot::SnapshotScanner(std::move(disk_snapshot), &source_,
                              {.for_replica = true, .on_progress = on_progress})
        .for_each(Stale::include, send, send_stream);
    writer_.flush();
    writer_.delete_stale_keys();
    state_.is_resync_complete = true;
    sent_keys_.commit_writes({});
    notify_event(Kind::seeded);
  }

  void stream_changes(bool follows_resync) {
    const std::uint64_t first = state_.acknowledged.sequence;
    const std::uint64_t target_sequence =
        follows_resync && context_.options.once ? first : tailer_->find_latest_sequence();
    for (bool is_caught_up = false; !context_.stop.is_cancelled();) {
      if (follows_resync && !is_caught_up) tailer_->pin_segments();
      const replication::Chunk chunk =
          tailer_->read_chunk(RedisBatchWriter::kBatchBytes, LogTailer::LargeValues::in_records);
      if (!chunk.records.empty()) send_chunk(chunk);
      writer_.verify_target();
      const bool has_just_caught_up =
          !is_caught_up && state_.acknowledged.sequence >= target_sequence;
      writer_.resend_migrated_deadlines(has_just_caught_up);
      if (has_just_caught_up) {
        is_caught_up = true;
        notify_event(Kind::caught_up);
        if (context_.options.once) return;
      } else if (!is_caught_up && context_.options.on_progress) {
        context_.options.on_progress(state_.acknowledged.sequence - first, target_sequence - first);
      }
      if (tailer_->peek_batch().empty())
        tailer_->wait(context_.stop, RedisBatchWriter::kVerifyInterval);
    }
  }

  void send_chunk(const replication::Chunk& chunk) {
    WriteBatch batch(chunk.records);
    if (batch.has_clear) ++state_.generation;
    sent_keys_.record_sent(chunk.source.get_position());
    writer_.send_batch(std::move(batch.writes));
    if (batch.has_clear) writer_.delete_stale_keys();
    state_.acknowledged = chunk.source.get_position();
    assert(state_.acknowledged.sequence <= state_.sent.sequence);
    sent_keys_.commit_writes({});
  }

  void notify_event(Kind kind, std::string_view reason = {}) const {
    context_.notify_event({kind, state_.acknowledged.sequence, reason});
  }

  Directory& source_;
  SentKeyIndex& sent_keys_;
  SentKeyIndex::State& state_;
  const ReplicationContext& context_;
  RedisBatchWriter writer_;
  std::optional<LogTailer> tailer_;
  bool may_discard_;  // True only until the first sync.
};

}  // namespace

std::uint64_t replicate_to_redis(const std::filesystem::path& source,
                                 const std::filesystem::path& ledger, std::uint64_t max_memory,
                                 const ReplicationContext& context) {
  const std::unique_ptr<Directory> directory = open_directory(source, false);
  if (std::error_code ignored; std::filesystem::equivalent(source, ledger, ignored)) {
    throw Error(Errc::invalid_argument, "the source and the ledger are the same directory");
  }
  SentKeyIndex sent_keys(ledger, max_memory);
  try {
    OutboundReplicator(*directory, sent_keys, context).run();
  } catch (const net::CancelledError&) {
    // The next run resends the unacknowledged writes.
  }
  sent_keys.close();
  return sent_keys.state.acknowledged.sequence;
}

std::filesystem::path get_default_ledger_path(const std::filesystem::path& source,
                                              const net::Address& address) {
  std::filesystem::path path = std::filesystem::weakly_canonical(std::filesystem::absolute(source));
  if (!path.has_filename()) path = path.parent_path();
  return path += ".to-" + format_label(address);
}

}  // namespace ttlstore::redis_replication
