#pragma once

#include <atomic>
#include <functional>
#include <optional>

#include "engine/backup_syncer.hpp"
#include "recovery/replayer.hpp"
#include "write/write_path.hpp"

namespace ttlstore::store {

// Keeps a writable handle up to date with the other processes that write to its store. It replays
// their changes before a read, and adopts the rest of their state when a lock passes from one of
// them. A handle that is alone never gets past the inline checks. Thread-safe.
class Synchronizer final : private ReplayListener {
 public:
  // Replays the log.
  Synchronizer(QuotaTracker& quota, Partitions& partitions, WriteLock& write_lock,
               Manifest manifest)
      : quota_(quota),
        partitions_(partitions),
        coordinator_(*partitions.coordinator),
        write_lock_(write_lock),
        replayer_(quota.get_directory(), partitions, std::move(manifest)) {}

  // For the rest of the open.
  [[nodiscard]] Replayer& get_replayer() { return replayer_; }

  // Installs the handoff handlers. The caller holds the write lock, and has replayed all the log.
  void attach(WritePath& path, const PersistentLimits& limits);
  // Follows the others' checkpoints while the handle is idle, so that deleted files are freed.
  void start_threads();
  void stop_threads();
  // Waits for a replay in progress, and allows no more.
  void detach();

  // Applies every change of another process that returned before the call. The caller holds no
  // partition's lock.
  void catch_up() {
    if (is_behind()) [[unlikely]]
      follow_writers(false);
  }

  // Whether the next write would first apply limits that another process has set.
  [[nodiscard]] bool has_new_limits() const { return has_new_limits_; }

  // Called under the WriteLock to apply such limits.
  std::function<void(const PersistentLimits&)> on_new_limits;

  // `listener` gets each replayed change of a key, or null if any key may have changed. It is
  // called with every partition locked.
  using ChangeListener = std::function<void(const log::Record*)>;
  void set_change_listener(ChangeListener listener);

 private:
  [[nodiscard]] bool is_behind() const {
    const ipc::ControlBlock& control = coordinator_.control;
    return control.manifest_count != adopted_manifest_count_ ||
           (!coordinator_.write_lock.is_current() && control.log.append_start >= applied_address_);
  }

  void follow_writers(bool must_adopt, bool may_rebuild = false);
  void take_over_writing(bool has_owner_died);
  void take_over_maintenance(bool has_owner_died);
  [[nodiscard]] bool needs_access_table() const;
  void share_access_metadata();
  void release_deleted_files();
  void watch_foreign_writes();
  void sync_foreign_writes();
  void check_attached() const;

  [[nodiscard]] bool may_adopt_manifest() const override {
    return !coordinator_.maintenance_lock.is_current();
  }
  [[nodiscard]] log::Position get_applied_position() const override;
  void on_batch(std::span<const log::Record> batch, const log::Position& end) override;
  void on_manifest(const Manifest& manifest, bool has_skipped) override;
  void on_end(const log::Position& end, const log::ReplicationHistory* history) override;

  QuotaTracker& quota_;
  Partitions& partitions_;
  ipc::Coordinator& coordinator_;
  WriteLock& write_lock_;
  WritePath* path_ = nullptr;
  Replayer replayer_;

  std::atomic<log::Address> applied_address_ = 0;
  std::atomic<std::uint64_t> adopted_manifest_count_ = 0;
  std::atomic<bool> has_new_limits_ = false;
  std::atomic<bool> has_skipped_log_ = false;
  std::atomic<bool> is_detached_ = false;

  // Guarded by the partitions' locks: writing one needs all of them.
  PersistentLimits new_limits_;
  ChangeListener change_listener_;

  std::uint64_t notified_change_count_ = 0;  // Only the event thread uses these three.
  UnixMillis armed_purge_time_ = kNever;
  BackgroundWorker file_release_worker_;
  BackupSyncer backup_syncer_{*coordinator_.participant, [this] { sync_foreign_writes(); }};
};

}  // namespace ttlstore::store
