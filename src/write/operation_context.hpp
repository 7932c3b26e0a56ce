#pragma once

#include <cstdint>
#include <list>
#include <mutex>
#include <optional>
#include <string>

#include "base/mutex.hpp"
#include "ipc/process_lock.hpp"
#include "log/record.hpp"
#include "quota/write_credit.hpp"
#include "runtime/trusted_time_source.hpp"

namespace ttlstore::store {

enum class OperationType : std::uint8_t {
  read,
  write,
  user_delete,      // A write that only removes.
  internal_delete,  // An expiry or an eviction.
  maintenance,      // Changes no key, so a replica allows it.
  apply_records,    // A replica copies its source's log records.
  apply_commands,   // A replica repeats its source's commands. No key counts as expired.
};

// The state of one operation: its time, its write lock, and the work to do when it ends.
class OperationContext {
 public:
  struct Removal {
    std::string key;
    std::uint64_t sequence;
    Cause cause;
  };

  OperationContext(OperationType operation_type, TrustedTimeSource& time)
      : type(operation_type), time_(time) {
    if (type == OperationType::apply_commands) now_ = trusted_ = 0;
  }

  // Reads the clock once, and only if something depends on it.
  [[nodiscard]] UnixMillis get_time() {
    if (now_ == kNever) now_ = time_.get_time();
    return now_;
  }

  // Like get_time(), but it advances even with an injected clock.
  [[nodiscard]] UnixMillis get_system_time() {
    const bool is_same_clock = time_.has_system_clock() && type != OperationType::apply_commands;
    return is_same_clock ? get_time() : read_clock(nullptr);
  }

  [[nodiscard]] bool has_passed(UnixMillis deadline) {
    return deadline != kNever && is_expired(deadline, get_time());
  }

  // Deletion is permanent, so this time ignores a recent clock jump.
  [[nodiscard]] UnixMillis get_trusted_time() {
    if (trusted_ == kNever) trusted_ = std::min(get_time(), time_.get_trusted_time());
    return trusted_;
  }
  [[nodiscard]] bool may_remove(UnixMillis deadline) {
    return has_passed(deadline) && is_expired(deadline, get_trusted_time());
  }

  // For a write that logs `attributes` beside the value that `cost` covers.
  void add_cost(Attributes attributes) {
    if (cost && attributes)
      cost->file_bytes += WriteCredit::estimate_cost(0, attributes.get_stored_size()).file_bytes;
  }

  // Another process may be renewing a key that a read has found expired, having read the clock
  // before the deadline. The read then repeats its lookup under the processes' write lock.
  enum class ExpiryCheck : std::uint8_t { none, needed, done };

  const OperationType type;
  ExpiryCheck expiry_check = ExpiryCheck::none;
  log::Address written_address = 0;      // The end of its last write, which Sync::always waits for.
  ipc::ProcessLock::Guard process_lock;  // The processes' write lock, which comes first.
  std::unique_lock<Mutex> write_lock;    // See WriteLock.
  // A single write of a known cost may reserve that instead of taking the write lock.
  std::optional<WriteCredit::Amount> cost;
  std::uint64_t credit_generation = 0;   // Of its reservation, if it has one.
  bool defers_usage = false;             // Its changes do not update the QuotaTracker.
  std::uint32_t expiring_set_count = 0;  // Its SETs with a deadline.
  std::list<Removal> removals;           // For the listener.

 private:
  TrustedTimeSource& time_;
  UnixMillis now_ = kNever;
  UnixMillis trusted_ = kNever;
};

}  // namespace ttlstore::store
