#pragma once

#include <deque>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <thread>
#include <unordered_map>
#include <vector>

#include "engine/engine.hpp"
#include "transaction/key_handle.hpp"
#include "transaction/scan_cursor.hpp"

namespace ttlstore::store {

// A bulk erase logs batches of about this size, which fit in the space that max_disk reserves for
// deletes.
inline constexpr std::size_t kMaxEraseBatchBytes = 32_KiB;

// A batch in progress. It holds every partition's lock, and buffers its changes until
// commit().
class Transaction {
 public:
  Transaction(Engine& engine, OperationContext& context)
      : engine_(engine), context_(context), locks_(engine.write_lock.lock_partitions(context)) {
    engine_.runner.set_batch_thread(std::this_thread::get_id());
  }
  ~Transaction() { engine_.runner.set_batch_thread({}); }

  // Logs at most one change for each key, so that many edits of a long value keep only one copy.
  void coalesce_changes() { coalesces_ = true; }

  // Erases every key, the batch's own included.
  void clear();

  // Visits about `count` of the keys that were stored before the batch, and returns the next
  // cursor.
  template <class Visitor>
  std::uint64_t scan(std::uint64_t cursor, std::size_t count, Visitor visitor) const {
    if (cleared_) return round_up(cursor + 1, std::uint64_t{1} << 32);
    const Partition& partition = engine_.partitions[cursor >> 32];
    const HashRange range = get_scan_range(partition, cursor, count);
    partition.snapshot_range(range).for_each_key(visitor);
    return advance_cursor(cursor, range);
  }

  [[nodiscard]] std::vector<std::string_view> list_written_keys() const {
    return {std::from_range, written_ | std::views::keys};
  }

  // Returns the size of the keys and values that commit() would log.
  [[nodiscard]] std::uint64_t get_changed_bytes() const { return changed_bytes_; }

  // Logs `offset` with the changes, if there are any. Only commit() may follow.
  void set_replication_offset(std::string_view offset);

  void commit();

 private:
  friend class BatchKeyHandle;

  [[nodiscard]] Attributes copy_attributes(Attributes attributes) {
    return attributes ? Attributes(bytes_.emplace_back(attributes.get_bytes())) : attributes;
  }
  [[nodiscard]] bool free_disk_space(const Error& error, int attempt);

  struct WrittenKey {
    KeyState state;
    std::optional<std::string_view> value;  // Empty if the batch has not replaced it.
    std::size_t last_change = 0;
    std::string* last_bytes = nullptr;  // That change's value. Null if there is none yet.
  };

  Engine& engine_;
  OperationContext& context_;
  Partitions::Locks locks_;
  std::deque<std::string> bytes_;  // What the views below point to.
  std::unordered_map<std::string_view, WrittenKey> written_;
  std::vector<log::Record> changes_;
  std::uint64_t changed_bytes_ = 0;
  bool cleared_ = false;
  bool coalesces_ = false;
};

// Runs `body(transaction, context)` once, and commits unless it throws.
template <class Body>
void run_transaction(Engine& engine, OperationType type, Body body) {
  try {
    engine.runner.run_once({type, "batch"}, [&](OperationContext& context) {
      // A body that runs once cannot repeat a lookup that another process has outdated.
      if (type == OperationType::read && engine.coordinator.participant->has_others())
        lock_processes_for_read(engine, context);
      Transaction transaction(engine, context);
      body(transaction, context);
      transaction.commit();
    });
  } catch (const Error& error) {
    // The body runs only once, so this helps only the caller's next try.
    engine.runner.free_disk_space(error, 1);
    throw;
  }
}

// A key inside a batch: its stored state, overlaid with the batch's writes.
class BatchKeyHandle {
 public:
  BatchKeyHandle(Transaction& transaction, const HashedKey& key, Stale stale = Stale::exclude);

  [[nodiscard]] OperationContext& get_context() const { return transaction_.context_; }
  [[nodiscard]] const KeyState& get_state() const { return current_.state; }
  [[nodiscard]] Partition& get_partition() const {
    return transaction_.engine_.partitions[key_.partition];
  }

  void count_read() const {
    transaction_.engine_.read_counters.count_read(get_state().stored, in_memory_);
  }
  void read_value(std::string& value);
  [[nodiscard]] std::optional<blob::Reader> open_blob();
  void commit_change(Op op, const KeyProperties& properties = {}, std::string_view value = {});
  void supersede_loads() { std::ignore = get_written_key(); }
  void supersede_foreign_loads() { transaction_.engine_.loads.record_erase(key_); }

 private:
  // Its key lasts as long as the batch.
  std::pair<const std::string_view, Transaction::WrittenKey>& get_written_key();

  Transaction& transaction_;
  const HashedKey& key_;
  Transaction::WrittenKey current_;
  std::string attribute_bytes_;  // As in ExclusiveKeyHandle.
  bool in_memory_ = true;
};

}  // namespace ttlstore::store
