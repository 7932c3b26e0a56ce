#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <utility>

#include <ttlstore/store.hpp>

#include "transaction/scan_cursor.hpp"
#include "write/operation_context.hpp"

namespace ttlstore::store {

struct KeyMetadata {
  std::size_t value_size = 0;
  std::uint64_t memory_bytes = 0;  // Its use of `max_memory` while the value is resident.
  std::uint64_t rank = 0;          // By the eviction policy. Under LFU it is Redis's counter.
};

struct KeyCounts {
  std::uint64_t keys = 0;
  std::uint64_t expires = 0;
};

// A store's commands, inside a batch or not, plus the queries that a server needs. Not
// thread-safe. The store must outlive it.
class KeyspaceAccessor final : public Commands {
 public:
  explicit KeyspaceAccessor(Store& store) : KeyspaceAccessor(store, nullptr) {}

  // Like Store::batch, but it logs only each key's last state. A body that only reads may run on a
  // replica too.
  void run_in_batch(OperationType type, const std::function<void(KeyspaceAccessor&)>& body);
  [[nodiscard]] bool is_in_batch() const { return batch_ != nullptr; }
  [[nodiscard]] std::uint64_t get_batch_bytes() const;

  // As in Store. In a batch, count_keys() and scan() see its changes to tracked keys.
  void clear();
  [[nodiscard]] KeyCounts count_keys();
  [[nodiscard]] ScanPage scan(std::uint64_t cursor, std::string_view pattern, std::size_t count);

  // `key` must outlive the batch.
  void track_in_batch(std::string_view key) {
    if (key.size() <= max_key_size) tracked_.insert(pair_with_cursor(key));
  }

  // Returns the time from which TTLs count.
  [[nodiscard]] TimePoint get_time() const;

  // Reads no value, and counts no access.
  [[nodiscard]] std::optional<KeyMetadata> get_metadata(std::string_view key);

  // Zero for an absent key. Otherwise it changes with every write to the key, and with a checkpoint
  // of its partition, which discards the entries' sequence numbers.
  [[nodiscard]] std::uint64_t get_version(std::string_view key);

  // Returns the current quotas and policy. Far cheaper than Store::stats().
  [[nodiscard]] Limits get_limits() const;

  // Prefetches these keys' entries, so that their cache misses overlap. Not for use in a batch.
  void prefetch(std::span<const std::string_view> keys);

 private:
  using CursorAndKey = std::pair<std::uint64_t, std::string_view>;

  KeyspaceAccessor(Store& store, Transaction* batch, TimePoint batch_time = {})
      : Commands(&get_engine(store), batch),
        store_(store),
        batch_(batch),
        batch_time_(batch_time) {}

  template <class Visitor>
  auto visit_key(std::string_view key, Visitor visitor);
  [[nodiscard]] CursorAndKey pair_with_cursor(std::string_view key) const;

  Store& store_;
  Transaction* batch_;

  // Used only in a batch.
  TimePoint batch_time_;
  std::set<CursorAndKey> tracked_;
  bool is_cleared_ = false;
};

}  // namespace ttlstore::store
