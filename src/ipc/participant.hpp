#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "ipc/control_block.hpp"
#include "platform/directory.hpp"
#include "platform/liveness_lock.hpp"

namespace ttlstore::ipc {

// One writable handle among those that share a store: its mapping of the control file, its slot
// there, and the liveness lock by which the others see that it is running. Thread-safe.
class Participant {
 public:
  // For a handle that shares nothing. Its control block is in private memory.
  Participant();
  ~Participant();

  // Creates a new control file. The caller holds the directory's exclusive lock. Returns null if
  // the disk is full, or the file system has no liveness locks.
  [[nodiscard]] static std::unique_ptr<Participant> create(Directory& directory);

  // The caller holds the directory's shared lock. Returns null unless the control file has a live
  // participant.
  [[nodiscard]] static std::unique_ptr<Participant> join(Directory& directory);

  // Whether the directory's control file lists this participant.
  [[nodiscard]] bool has_current_file(Directory& directory) const;

  [[nodiscard]] ControlBlock& get_control() const { return *control_; }
  [[nodiscard]] ParticipantId get_id() const { return id_; }
  [[nodiscard]] ParticipantSlot& get_slot() const { return *slot_; }
  [[nodiscard]] ParticipantSlot* find_slot(ParticipantId id) const;
  [[nodiscard]] std::uint64_t get_file_size() const { return mapping_.size(); }
  [[nodiscard]] bool is_shared() const { return liveness_.has_value(); }

  // May be true for a while after the others have died.
  [[nodiscard]] bool has_others() const {
    return control_->participant_count.load(std::memory_order_relaxed) > 1;
  }

  [[nodiscard]] bool is_alive(ParticipantId id) const;

  // Frees the slots of dead participants, and recounts the active ones. Needs the write lock.
  void remove_dead_participants();
  // Excludes this participant from the next recount. It keeps its slot, so that an open can join
  // while it still holds the directory's lock.
  void deactivate_slot();
  // Call just before the directory is unlocked.
  void release_slot();

  // Of the other live participants.
  [[nodiscard]] std::uint64_t sum_stream_bytes() const;

  // Marks a blob file that is named, and that no log record refers to yet.
  void set_blob_file_pending(std::uint64_t number, bool is_pending);
  [[nodiscard]] bool is_blob_file_pending_elsewhere(std::uint64_t number) const;

  // Where blocks may be copy-on-write, a store to a mapped file raises SIGBUS if the disk is full.
  // So reads count in private memory there, and these take the write faults before other stores.
  [[nodiscard]] bool try_prepare_control_writes() noexcept {
    return !is_copy_on_write_ || prefault_control();
  }

  // For after a call that may have started writeback.
  [[nodiscard]] bool try_prepare_control_writes_again() noexcept {
    if (is_copy_on_write_) prefault_time_ = 0;
    return try_prepare_control_writes();
  }

  // Before a store that cannot be skipped, such as an unlock. Writeback may have started since the
  // last of these calls, and a nearly full btrfs has no space for the store until that ends.
  void wait_for_control_space() noexcept {
    if (is_copy_on_write_) poll_for_control_space();
  }

  void prepare_control_writes() {
    if (!try_prepare_control_writes()) throw_disk_full();
  }

  // For a read. It skips the faults on a nearly full disk, where each can take seconds.
  void publish_read_counts() noexcept {
    if (is_copy_on_write_ && refresh_free_space()) std::ignore = prefault_control();
  }

  // As of the last of those calls, whether the access file is safe to store to.
  [[nodiscard]] const std::atomic<bool>& has_min_free_space() const { return has_min_free_space_; }

  [[nodiscard]] ReadCounters& get_read_counters() {
    return is_copy_on_write_ ? buffered_counters_ : control_->read_counters;
  }

  [[nodiscard]] std::uint64_t get_read_count(ReadOutcome outcome) const {
    return control_->read_counters.get_count(outcome) + buffered_counters_.get_count(outcome);
  }

  // Starts a thread that answers heartbeats, and calls `listener` after each signal_event(). The
  // listener must not block. It may be replaced while the thread runs.
  void start_event_thread();
  void set_event_listener(std::function<void()> listener);
  void request_event_thread_stop();  // Does not wait.
  void stop_event_thread();
  void signal_event();

  // During a batch body the handle defers heartbeats, so those that wait for a long one time out.
  void set_in_batch(bool is_in_batch) noexcept {
    is_in_batch_ = is_in_batch;
    if (!is_in_batch && is_heartbeat_requested_) answer_heartbeat();
  }

 private:
  Participant(Directory& directory, MemoryMapping mapping);
  [[nodiscard]] bool register_self();
  [[nodiscard]] bool refresh_free_space() noexcept;
  [[nodiscard]] bool prefault_control() noexcept;
  void answer_heartbeat() noexcept;
  void poll_for_control_space() noexcept;
  [[noreturn]] static void throw_disk_full();

  std::unique_ptr<ControlBlock> private_control_;
  MemoryMapping mapping_;
  ControlBlock* control_;
  std::optional<LivenessLocks> liveness_;
  ParticipantId id_ = 0;
  ParticipantSlot* slot_ = nullptr;
  const Directory* directory_ = nullptr;
  bool is_copy_on_write_ = false;
  std::atomic<bool> has_min_free_space_ = true;
  std::atomic<std::int64_t> prefault_time_ = 0;
  std::atomic<std::int64_t> free_space_time_ = 0;
  ReadCounters buffered_counters_;

  ForkDetector fork_detector_;
  std::atomic<bool> is_in_batch_ = false;
  std::atomic<bool> is_heartbeat_requested_ = false;

  Mutex listener_mutex_;
  std::function<void()> listener_ TTLSTORE_GUARDED_BY(listener_mutex_);
  std::atomic<bool> is_stopping_ = false;
  std::atomic<bool> has_stopped_ = false;
  std::thread event_thread_;
};

// What a process without write permission can see of the live participants.
struct ControlSummary {
  std::vector<ProcessIdentity> processes;
  std::array<std::uint64_t, 3> read_counts{};  // By ReadOutcome.
};

[[nodiscard]] ControlSummary read_control_summary(Directory& directory);

}  // namespace ttlstore::ipc
