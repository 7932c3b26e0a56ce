#pragma once

#include <optional>
#include <span>

#include "engine/active_expire_cycle.hpp"
#include "engine/limit_manager.hpp"

namespace ttlstore::store {

// Whether a store is a primary or a replica, and the changes that reach it from elsewhere: copied
// records, and whole ingested contents.
class ReplicationRole {
 public:
  ReplicationRole(EngineContext& engine, OperationRunner& runner, LimitManager& limits,
                  ActiveExpireCycle& expire_cycle)
      : engine_(engine),
        runner_(runner),
        limits_(limits),
        expire_cycle_(expire_cycle),
        state_(engine.initial_manifest.role_state) {}

  [[nodiscard]] RoleState get_state() const;
  [[nodiscard]] ReplicationInfo get_info();

  // The recorded limits, or the deferred ones.
  [[nodiscard]] PersistentLimits get_limits() const;

  // Replaces the contents. `type` is `write` for a load and `apply_records` for a full resync.
  bool ingest_batch(OperationType type, const IngestBatch& batch, const IngestOptions& options);

  // Returns false if the store was a primary already.
  bool promote();

  // The rest are for a replica, from one thread at a time. A primary that is opened as one keeps
  // its limits until a source is accepted.
  void defer_limits(const Limits& limits) { deferred_limits_ = limits; }
  void apply_deferred_limits();
  void become_replica(std::uint64_t promotions);
  void apply_records(std::span<log::Record> batches);
  void record_source(const log::SourceState& source);

 private:
  void require_replica() const;
  void set_state(const RoleState& state);

  EngineContext& engine_;
  OperationRunner& runner_;
  LimitManager& limits_;
  ActiveExpireCycle& expire_cycle_;
  mutable Mutex mutex_;
  RoleState state_ TTLSTORE_GUARDED_BY(mutex_);
  std::optional<Limits> deferred_limits_;
};

}  // namespace ttlstore::store
