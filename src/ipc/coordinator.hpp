#pragma once

#include <chrono>
#include <memory>

#include "ipc/participant.hpp"
#include "ipc/process_lock.hpp"

namespace ttlstore::ipc {

// A participant with its two locks, which is all that the write path knows of other processes.
struct Coordinator {
  static constexpr std::chrono::milliseconds kDefaultLockTimeout{5000};

  explicit Coordinator(std::unique_ptr<Participant> joined = std::make_unique<Participant>(),
                       std::chrono::milliseconds timeout = kDefaultLockTimeout)
      : participant(std::move(joined)), lock_timeout(timeout) {}

  // The write lock comes before the maintenance lock. A holder of the latter may therefore wait for
  // it only until its owner is waiting for the maintenance lock. Then this returns null.
  [[nodiscard]] ProcessLock::Guard lock_writes_in_maintenance() {
    return write_lock.lock_nested([this](ParticipantId owner) {
      const ParticipantSlot* slot = participant->find_slot(owner);
      return slot != nullptr && slot->is_waiting_for_maintenance;
    });
  }

  // Wakes the others, so that they release what this participant has deleted.
  void notify_others() const {
    if (participant->has_others()) participant->signal_event();
  }

  const std::unique_ptr<Participant> participant;
  const std::chrono::milliseconds lock_timeout;
  ControlBlock& control = participant->get_control();
  // For appending to the log, and for all changes to blob files.
  ProcessLock write_lock{*participant, control.write_lock, "the write lock", lock_timeout};
  // For writing tables and manifests, and deleting what they make obsolete.
  ProcessLock maintenance_lock{*participant, control.maintenance_lock, "the maintenance lock",
                               lock_timeout};
};

}  // namespace ttlstore::ipc
