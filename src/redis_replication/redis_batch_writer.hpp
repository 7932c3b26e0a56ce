#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <optional>
#include <stdexcept>

#include "codec/slots.hpp"
#include "net/retry.hpp"
#include "redis_replication/redis_replication.hpp"
#include "redis_replication/redis_target.hpp"
#include "redis_replication/sent_key_index.hpp"
#include "replication/log_tailer.hpp"

namespace ttlstore::redis_replication {

// The target may have lost acknowledged writes.
struct TargetDataLoss : std::runtime_error {
  TargetDataLoss() : std::runtime_error("the target has restarted, failed over or been flushed") {}
};

// Sends batches of writes to the target, recording each in `sent_keys` first, and reconnects after
// connection errors. Every call may throw TargetDataLoss or net::CancelledError.
class RedisBatchWriter {
 public:
  static constexpr std::uint64_t kBatchBytes = 512_KiB;
  static constexpr std::chrono::seconds kVerifyInterval{1};

  RedisBatchWriter(const std::filesystem::path& source, SentKeyIndex& sent_keys,
                   const ReplicationContext& context)
      : source_(source),
        sent_keys_(sent_keys),
        context_(context),
        target_(context.connection, context.stop,
                "ttlstore-" + std::to_string(sent_keys.state.id)) {}

  // Fetches the topology without checking the incarnation.
  const RedisTarget::Topology& refresh_topology() {
    run_with_reconnect([this] { fetch_topology(); });
    return topology_;
  }

  [[nodiscard]] const RedisTarget::Topology& get_topology() const { return topology_; }

  // Checks, at most once per kVerifyInterval, that the target has the recorded incarnation.
  void verify_target() {
    run_with_reconnect([this] { verify_if_due(); });
  }

  // `writes` must have distinct keys.
  void send_batch(std::vector<RedisWrite> writes) {
    sent_keys_.prepare_writes(writes);
    std::vector<std::string_view> missing;
    run_with_reconnect([&] {
      verify_if_due();
      missing = target_.send(writes);
    });
    sent_keys_.commit_writes(writes);
    if (!missing.empty()) resend_values(missing);
  }

  // enqueue_write() copies `write` and sends each full batch. flush() sends the remainder.
  void enqueue_write(RedisWrite write) {
    write.key = queued_strings_.emplace_back(write.key);
    write.value = queued_strings_.emplace_back(write.value);
    queue_.push_back(write);
    queued_bytes_ += log::kRecordOverhead + write.key.size() + write.value.size();
    if (queued_bytes_ >= kBatchBytes) flush();
  }

  void flush() {
    // The writes point into these strings.
    const std::deque<std::string> strings = std::exchange(queued_strings_, {});
    queued_bytes_ = 0;
    if (!queue_.empty()) send_batch(std::exchange(queue_, {}));
  }

  // Deletes the keys that were last set in an earlier generation.
  void delete_stale_keys() {
    sent_keys_.for_each([this](const SentKeyIndex::SentKey& sent) {
      if (sent.generation != sent_keys_.state.generation) enqueue_write({Op::del, sent.key});
    });
    flush();
  }

  // Redis migrates a key with a relative TTL, which shifts its deadline. Resends the deadlines in
  // migrated slots once the slot owners are stable, or immediately if `force` is set.
  void resend_migrated_deadlines(bool force) {
    if (!std::exchange(are_slots_stable_, false) && !force) return;
    const std::vector<std::uint16_t> before = sent_keys_.get_slot_owners();
    const std::vector<std::uint16_t> after = topology_.slot_owners;
    if (before == after) return;
    sent_keys_.for_each([&](const SentKeyIndex::SentKey& sent) {
      if (sent.max_deadline == kNever || target_.has_expired(sent.max_deadline)) return;
      const std::size_t slot = formats::get_hash_slot(sent.key);
      if (before.at(slot) != after.at(slot))
        enqueue_write({Op::expire, sent.key, {}, sent.max_deadline});
    });
    flush();
    sent_keys_.set_slot_owners(after);
  }

 private:
  void run_with_reconnect(const std::function<void()>& operation) {
    bool is_done = false;
    const auto attempt = [&] {
      operation();
      is_done = true;
    };
    net::retry_with_backoff(context_.stop, attempt, [&](const net::ConnectionError& error) {
      context_.on_connection_error(error);
      target_.disconnect();
      topology_time_.reset();
    });
    if (!is_done) throw net::CancelledError();
  }

  void fetch_topology() {
    RedisTarget::Topology result = target_.fetch_topology();
    are_slots_stable_ = result.slot_owners == topology_.slot_owners;
    topology_ = std::move(result);
    topology_time_ = std::chrono::steady_clock::now();
  }

  void verify_if_due() {
    if (topology_time_ && std::chrono::steady_clock::now() - *topology_time_ < kVerifyInterval)
      return;
    fetch_topology();
    if (topology_.incarnation != sent_keys_.state.incarnation) throw TargetDataLoss();
  }

  // Redis expires keys by its own clock, so a key may be gone when its extended deadline arrives.
  // The log record has no value, so this sends the source's current value. That is safe because
  // every change up to the current sequence number is still to be sent.
  void resend_values(std::span<const std::string_view> keys) {
    if (!reader_) reader_ = Store::open(source_, {.max_memory = 4_MiB, .read_only = true});
    while (!keys.empty()) {
      std::deque<Item> items;
      std::vector<RedisWrite> writes;
      for (std::size_t bytes = 0; !keys.empty() && bytes < kBatchBytes; keys = keys.subspan(1)) {
        std::optional<Item> result = reader_->get_with_deadline(keys.front());
        if (!result) continue;
        const auto& [value, deadline, metadata] = items.emplace_back(std::move(*result));
        bytes += value.size();
        writes.push_back(
            {Op::set, keys.front(), value,
             deadline ? static_cast<UnixMillis>(deadline->time_since_epoch().count()) : kNever});
      }
      if (writes.empty()) return;
      const auto directory = open_directory(source_, false);
      const std::uint64_t sequence = reader_->stats().sequence;
      sent_keys_.record_sent(
          replication::LogTailer::open_at(*directory, sequence + 1).get_position());
      send_batch(std::move(writes));
    }
  }

  const std::filesystem::path source_;
  SentKeyIndex& sent_keys_;
  const ReplicationContext& context_;
  RedisTarget target_;
  RedisTarget::Topology topology_;
  std::optional<std::chrono::steady_clock::time_point> topology_time_;
  bool are_slots_stable_ = false;  // The last two topologies match, with no resend since.
  std::optional<Store> reader_;    // A read-only handle on `source_`.

  std::vector<RedisWrite> queue_;
  std::deque<std::string> queued_strings_;
  std::uint64_t queued_bytes_ = 0;
};

}  // namespace ttlstore::redis_replication
