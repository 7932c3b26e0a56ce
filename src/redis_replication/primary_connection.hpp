#pragma once

#include <algorithm>
#include <chrono>
#include <format>
#include <functional>
#include <istream>
#include <optional>
#include <string>

#include "base/text.hpp"
#include "codec/rdb_codes.hpp"
#include "net/resp_client.hpp"
#include "redis_replication/replication_offset.hpp"
#include "redis_replication/replies.hpp"

namespace ttlstore::redis_replication {

// How the primary's replication history relates to the replica's.
enum class HistoryRelation : std::uint8_t {
  descendant,   // Includes every change that the replica has.
  rolled_back,  // Diverged before the replica's last change.
  unknown,
};

// A replication connection to a Redis primary. Every call may throw the errors of net::RespClient.
class PrimaryConnection final : std::streambuf {
 public:
  // Fields of INFO, read before PSYNC. Empty if the primary disallows INFO.
  struct Info {
    std::optional<std::uint64_t> offset{};

    // The replication id before a promotion or RDB load, and the first offset not shared with it.
    std::string previous_id{};
    std::uint64_t previous_end_offset = 0;

    std::string upstream_id{};  // Set if the primary is itself a replica.
    bool has_aof = false;
  };

  struct PsyncReply {
    std::string replication_id;
    std::uint64_t offset;
    bool is_full_resync;
  };

  // Requests the stream after `resume_offset`, or a full resync if that is null.
  PrimaryConnection(const net::ConnectionOptions& options, const CancellationEvent& stop,
                    const ReplicationOffset* resume_offset)
      : options_(options), stop_(stop), client_(options, stop) {
    const net::Reply info = client_.call({"INFO"});
    const auto previous_end_offset = parse_int64(get_info_field(info, "second_repl_offset"));
    info_ = {
        parse_int64(get_info_field(info, "master_repl_offset")),
        std::string(get_info_field(info, "master_replid2")),
        static_cast<std::uint64_t>(std::max<std::int64_t>(previous_end_offset.value_or(0), 0))};
    if (get_info_field(info, "role") == "slave") {
      info_.upstream_id = get_info_field(info, "master_replid");
    }
    info_.has_aof = get_info_field(info, "aof_enabled") == "1";
    require_database();
    // The server may reject either. Without the version, Valkey cannot send hash field deadlines.
    client_.call({"REPLCONF", "capa", "eof", "capa", "psync2"});
    client_.call({"REPLCONF", "version", "9.0.0"});

    if (resume_offset != nullptr)
      psync_ = {resume_offset->replication_id, resume_offset->offset, false};
    client_.enqueue({"PSYNC", resume_offset != nullptr ? psync_.replication_id : "?",
                     resume_offset != nullptr ? std::to_string(psync_.offset + 1) : "-1"});
    // A replica starts at offset 0, so it would appear synchronized while it waits for the RDB.
    if (info_.offset == 0U) queue_acknowledgement(1);
    const std::string line = read_nonempty_line();
    if (line.starts_with('-')) throw_error_reply(options.address, "PSYNC", line.substr(1));
    std::string_view rest = line;
    const std::string_view status = take_token(rest);
    if (!rest.empty()) psync_.replication_id = take_token(rest);
    const std::int64_t offset = parse_int64(rest).value_or(-1);
    psync_.is_full_resync = status == "+FULLRESYNC" && offset >= 0;
    if (psync_.is_full_resync) psync_.offset = offset;
    if (!is_replication_id(psync_.replication_id) ||
        !(psync_.is_full_resync || (status == "+CONTINUE" && resume_offset != nullptr))) {
      throw make_protocol_error("invalid reply to PSYNC");
    }
  }

  [[nodiscard]] const Info& get_info() const { return info_; }
  [[nodiscard]] const PsyncReply& get_psync_reply() const { return psync_; }

  [[nodiscard]] HistoryRelation compare_history(std::string_view replication_id,
                                                std::uint64_t last_change_offset) const {
    if (replication_id != psync_.replication_id && replication_id != info_.previous_id)
      return HistoryRelation::unknown;
    const std::uint64_t end =
        replication_id == psync_.replication_id ? psync_.offset + 1 : info_.previous_end_offset;
    return last_change_offset < end ? HistoryRelation::descendant : HistoryRelation::rolled_back;
  }

  // Read the RDB from get_input() between these two calls.
  void begin_snapshot() {
    snapshot_header_ = read_nonempty_line();
    if (!snapshot_header_.starts_with('$')) client_.throw_error("aborted the RDB transfer");
  }

  void end_snapshot() {
    const bool is_complete =
        snapshot_header_.starts_with(kEofMarkPrefix)
            ? input_.take(formats::rdb::kEofMarkBytes) ==
                  snapshot_header_.substr(kEofMarkPrefix.size())
            : std::to_string(input_.get_position()) == snapshot_header_.substr(1);
    if (!is_complete) throw make_protocol_error("RDB length or EOF mark mismatch");
    rdb_bytes_ = input_.get_position();
  }

  // Yields the RDB, if any, then the command stream. Never reaches EOF.
  [[nodiscard]] formats::BufferedReader& get_input() { return input_; }

  // Returns the replication offset of the bytes consumed from get_input().
  [[nodiscard]] std::uint64_t get_offset() const {
    return psync_.offset + input_.get_position() - rdb_bytes_;
  }

  // These send an ACK immediately; answer_getack() only if `counts_for_wait` is set.
  void acknowledge(std::uint64_t applied_offset) {
    applied_offset_ = applied_offset;
    queue_acknowledgement(get_reported_offset(applied_offset));
    client_.flush();
  }

  void answer_getack(std::uint64_t applied_offset) {
    may_be_shutting_down_ = true;
    counts_for_wait ? acknowledge(applied_offset) : acknowledge_periodically(applied_offset);
  }

  // These send at most once a second.
  void acknowledge_periodically(std::uint64_t applied_offset) {
    applied_offset_ = applied_offset;
    if (poll_heartbeat_timer()) acknowledge(applied_offset);
  }

  void send_keepalive() {
    if (!poll_heartbeat_timer()) return;
    client_.enqueue_bytes("\n");
    client_.flush();
  }

  // Whether WAIT on the primary counts this replica.
  bool counts_for_wait = false;

  // Called when all received bytes are consumed, and with `is_idle` every second while waiting.
  std::function<void(bool is_idle)> on_drained;

 private:
  static constexpr std::chrono::seconds kHeartbeatInterval{1};
  static constexpr std::chrono::milliseconds kShutdownCheckDelay{100};
  static constexpr std::string_view kEofMarkPrefix = "$EOF:";

  [[nodiscard]] Error make_protocol_error(const char* message) const {
    return {Errc::bad_input, std::format("replication protocol error from {}: {}",
                                         options_.address.get_name(), message)};
  }

  int_type underflow() override {
    if (stop_.is_cancelled()) throw net::CancelledError();
    on_drained(false);
    if (may_be_shutting_down_) release_pending_shutdown();
    for (std::chrono::seconds idle_time{}; !client_.wait_readable(kHeartbeatInterval);
         on_drained(true)) {
      idle_time += kHeartbeatInterval;
      if (idle_time >= options_.timeout) client_.throw_error("timed out");
    }
    const std::string_view bytes = client_.read_some();
    char* const first = const_cast<char*>(bytes.data());  // A streambuf only reads them.
    setg(first, first, first + bytes.size());
    return traits_type::to_int_type(*first);
  }

  // Replicating a nonexistent database would silently give an empty store. SELECT may be
  // disallowed.
  void require_database() {
    if (options_.address.database == 0) return;
    const net::Reply reply = client_.call({"SELECT", std::to_string(options_.address.database)});
    if (reply.text.starts_with("ERR ") && !reply.text.starts_with("ERR unknown command")) {
      throw_error_reply(options_.address, "SELECT", reply.text);
    }
  }

  // The primary sends empty lines as keepalives while it generates the RDB.
  [[nodiscard]] std::string read_nonempty_line() {
    std::string line;
    while (line.empty()) line = client_.read_line();
    return line;
  }

  [[nodiscard]] bool poll_heartbeat_timer() {
    const auto now = std::chrono::steady_clock::now();
    if (now - sent_at_ < kHeartbeatInterval) return false;
    sent_at_ = now;
    return true;
  }

  // FAILOVER promotes any replica whose offset equals the primary's, but this one cannot be
  // promoted, so it reports an offset that the primary cannot have. `applied_offset - 1` still
  // satisfies WAIT, whose GETACK follows the write.
  [[nodiscard]] std::uint64_t get_reported_offset(std::uint64_t applied_offset) const {
    // An upstream replica supports neither command, and disconnects its replicas when promoted.
    if (psync_.replication_id == info_.upstream_id) return applied_offset;
    if (applied_offset == 0) return 1;  // No command is one byte long.
    return counts_for_wait ? applied_offset - 1 : 0;
  }

  void queue_acknowledgement(std::uint64_t reported_offset) {
    client_.enqueue({"REPLCONF", "ACK", std::to_string(reported_offset)});
  }

  // SHUTDOWN sends GETACK, and blocks writes until every replica reports the exact offset. The
  // stream cannot distinguish it from WAIT on an idle primary, so a second connection queries INFO.
  void release_pending_shutdown() {
    using std::chrono::milliseconds;
    const auto delay =
        std::chrono::ceil<milliseconds>(next_shutdown_check_ - std::chrono::steady_clock::now());
    if (client_.wait_readable(std::max(delay, kShutdownCheckDelay))) return;
    next_shutdown_check_ = std::chrono::steady_clock::now() + kHeartbeatInterval;
    may_be_shutting_down_ = is_shutting_down();
    if (may_be_shutting_down_) queue_acknowledgement(applied_offset_);
  }

  [[nodiscard]] bool is_shutting_down() const {
    try {
      const net::Reply info = net::RespClient(options_, stop_).call({"INFO", "server"});
      return !get_info_field(info, "shutdown_in_milliseconds").empty();
    } catch (const net::ConnectionError&) {
      return false;  // The replication connection reports its own failures.
    } catch (const Error&) {
      return false;  // The password changed, which does not close the replication connection.
    }
  }

  const net::ConnectionOptions& options_;
  const CancellationEvent& stop_;
  net::RespClient client_;
  Info info_;
  PsyncReply psync_{};
  std::istream stream_{this};
  formats::BufferedReader input_{stream_};
  std::string snapshot_header_;
  std::uint64_t rdb_bytes_ = 0;  // Input bytes that precede the command stream.
  std::chrono::steady_clock::time_point sent_at_;
  std::uint64_t applied_offset_ = 0;
  bool may_be_shutting_down_ = false;  // A GETACK has arrived since the last check.
  std::chrono::steady_clock::time_point next_shutdown_check_;
};

}  // namespace ttlstore::redis_replication
