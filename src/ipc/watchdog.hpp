#pragma once

#include <chrono>
#include <string>

#include "base/error.hpp"
#include "ipc/participant.hpp"

namespace ttlstore::ipc {

// Watches the participant that a thread is waiting for. One that is merely slow answers heartbeats,
// and so causes no timeout.
class Watchdog {
 public:
  enum class OwnerStatus : std::uint8_t { is_running, is_dead, has_timed_out };

  // How long a waiter sleeps between two calls of check_owner().
  static constexpr std::chrono::milliseconds kPollInterval{10};

  Watchdog(Participant& participant, std::chrono::milliseconds timeout)
      : participant_(participant), max_poll_count_(timeout / kPollInterval) {}

  // Counts polls instead of reading a clock, because the waiter may have been stopped too.
  [[nodiscard]] OwnerStatus check_owner(ParticipantId owner) {
    if (!participant_.is_alive(owner)) return OwnerStatus::is_dead;
    const std::uint16_t heartbeat = read_heartbeat(owner);
    if (owner == participant_.get_id() || owner != owner_ || heartbeat != heartbeat_) reset();
    owner_ = owner;
    heartbeat_ = heartbeat;
    if (++poll_count_ % (max_poll_count_ / 8 + 2) == 0) participant_.signal_event();
    return poll_count_ > max_poll_count_ ? OwnerStatus::has_timed_out : OwnerStatus::is_running;
  }

  // Call when the owner has made progress.
  void reset() { poll_count_ = 0; }

  [[nodiscard]] std::uint16_t read_heartbeat(ParticipantId owner) const {
    const ParticipantSlot* slot = participant_.find_slot(owner);
    return slot != nullptr ? slot->heartbeat.load() : 0;
  }

  [[nodiscard]] Error make_timeout_error(ParticipantId owner, const char* resource) const {
    const ParticipantSlot* slot = participant_.find_slot(owner);
    ProcessIdentity identity =
        slot != nullptr && slot->is_active ? slot->identity : ProcessIdentity();
    identity.host_name.back() = '\0';
    return {Errc::lock_timeout,
            "process " + std::to_string(identity.process_id) + " on host " +
                identity.host_name.data() + " holds " + resource +
                ", and is stopped, or one of its threads is in a long batch; resume or end it"};
  }

 private:
  Participant& participant_;
  const std::int64_t max_poll_count_;
  std::int64_t poll_count_ = 0;
  ParticipantId owner_ = 0;
  std::uint16_t heartbeat_ = 0;
};

}  // namespace ttlstore::ipc
