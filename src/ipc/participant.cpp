#include "ipc/participant.hpp"

#include <algorithm>

#include "base/blocking.hpp"
#include "base/coding.hpp"
#include "base/error.hpp"
#include "base/random.hpp"
#include "platform/clock.hpp"
#include "platform/entropy.hpp"

namespace ttlstore::ipc {
namespace {

// Liveness locks below this number are participants' ids.
constexpr std::uint64_t kFirstPendingLock = std::uint64_t{1} << 32;

std::uint64_t get_pending_lock(std::uint64_t file_number) {
  return kFirstPendingLock + file_number % (std::uint64_t{1} << 62);
}

// Returns null unless `mapping` is a control file of this layout.
ControlBlock* find_control_block(const MemoryMapping& mapping) {
  auto* control = reinterpret_cast<ControlBlock*>(mapping.data());
  const bool is_valid = mapping.size() >= sizeof *control && control->magic == ControlBlock::kMagic;
  return is_valid ? control : nullptr;
}

}  // namespace

Participant::Participant()
    : private_control_(std::make_unique<ControlBlock>()), control_(private_control_.get()) {
  std::ignore = register_self();
}

Participant::Participant(Directory& directory, MemoryMapping mapping)
    : mapping_(std::move(mapping)),
      control_(reinterpret_cast<ControlBlock*>(mapping_.data())),
      liveness_(std::in_place, directory, true),
      directory_(&directory),
      is_copy_on_write_(directory.get_file_system() != FileSystem::in_place ||
                        directory.has_reflinks()) {
  prepare_control_writes();
}

Participant::~Participant() { stop_event_thread(); }

std::unique_ptr<Participant> Participant::create(Directory& directory) {
  try {
    directory.remove(kAccessFileName);
    // A new file, because a copy of the store may have a hard link to the old one.
    const std::unique_ptr<File> file = directory.create(kControlFileName);
    file->disable_copy_on_write();
    file->allocate(round_up(sizeof(ControlBlock), 4096));
    std::unique_ptr<Participant> participant(new Participant(directory, file->map(Access::write)));
    // Random, so that a stale or copied control file names no live participant.
    participant->control_->last_id = static_cast<ParticipantId>(generate_random_id() >> 33);
    participant->control_->magic = ControlBlock::kMagic;
    if (participant->register_self()) return participant;
  } catch (const Error& error) {
    if (!is_disk_full(error)) throw;
  }
  directory.remove(kControlFileName);
  return nullptr;
}

std::unique_ptr<Participant> Participant::join(Directory& directory) {
  const std::unique_ptr<File> file = directory.open_in_place(kControlFileName);
  MemoryMapping mapping = file ? file->map(Access::write) : MemoryMapping();
  if (find_control_block(mapping) == nullptr) return nullptr;
  std::unique_ptr<Participant> participant(new Participant(directory, std::move(mapping)));
  const auto is_live = [&](const ParticipantSlot& slot) { return participant->is_alive(slot.id); };
  if (std::ranges::none_of(participant->control_->slots, is_live)) return nullptr;
  if (participant->register_self()) return participant;
  // The others have liveness locks, so only a lack of kernel memory prevents this one.
  if (!participant->liveness_->acquire(participant->id_)) throw make_out_of_memory_error();
  throw Error(Errc::locked, directory.get_path().string() +
                                " cannot have another writable handle; the limit is 256");
}

bool Participant::has_current_file(Directory& directory) const {
  const std::unique_ptr<File> file = directory.open(kControlFileName, Access::read);
  const MemoryMapping mapping = file ? file->map(Access::read) : MemoryMapping();
  const ControlBlock* control = find_control_block(mapping);
  return control != nullptr &&
         std::ranges::any_of(control->slots, [this](const auto& slot) { return slot.id == id_; });
}

bool Participant::register_self() {
  do {
    id_ = ++control_->last_id;
  } while (id_ == 0);
  if (liveness_ && !liveness_->acquire(id_)) return false;
  for (const bool reuses_dead : {false, true}) {
    for (ParticipantSlot& slot : control_->slots) {
      ParticipantId owner = slot.id;
      if (owner != 0 && (!reuses_dead || is_alive(owner))) continue;
      if (!slot.id.compare_exchange_strong(owner, id_)) continue;
      slot_ = &slot;
      slot.is_waiting_for_maintenance = slot.is_active = false;
      slot.stream_bytes = 0;
      slot.identity = get_process_identity();
      slot.is_active = true;
      return true;
    }
  }
  return false;
}

ParticipantSlot* Participant::find_slot(ParticipantId id) const {
  auto* const found =
      std::ranges::find_if(control_->slots, [id](const auto& slot) { return slot.id == id; });
  return id != 0 && found != control_->slots.end() ? found : nullptr;
}

// Returns true if the query fails, because a live owner must never lose a lock.
bool Participant::is_alive(ParticipantId id) const {
  return id != 0 && (id == id_ || (liveness_ && liveness_->is_held_elsewhere(id).value_or(true)));
}

void Participant::remove_dead_participants() {
  std::uint32_t count = 0;
  for (ParticipantSlot& slot : control_->slots) {
    if (ParticipantId id = slot.id; is_alive(id)) {
      if (slot.is_active) ++count;
    } else if (id != 0) {
      slot.id.compare_exchange_strong(id, 0);
    }
  }
  control_->participant_count = count;
}

void Participant::deactivate_slot() {
  prefault_time_ = 0;  // Publishes the last counts.
  if (try_prepare_control_writes()) slot_->is_active = false;
}

void Participant::release_slot() {
  ParticipantId id = id_;
  if (try_prepare_control_writes_again()) slot_->id.compare_exchange_strong(id, 0);
}

std::uint64_t Participant::sum_stream_bytes() const {
  std::uint64_t bytes = 0;
  for (const ParticipantSlot& slot : control_->slots) {
    if (slot.stream_bytes > 0 && &slot != slot_ && is_alive(slot.id)) bytes += slot.stream_bytes;
  }
  return bytes;
}

void Participant::set_blob_file_pending(std::uint64_t number, bool is_pending) {
  if (!liveness_) return;
  if (!is_pending) return liveness_->release(get_pending_lock(number));
  if (!liveness_->acquire(get_pending_lock(number))) throw make_out_of_memory_error();
}

bool Participant::is_blob_file_pending_elsewhere(std::uint64_t number) const {
  return has_others() && liveness_->is_held_elsewhere(get_pending_lock(number)).value_or(true);
}

// These two work once for each tick of the coarse clock, which is a few milliseconds. On a nearly
// full disk, the prefault is repeated each time.
bool Participant::refresh_free_space() noexcept {
  constexpr std::uint64_t kMinFreeBytes = std::uint64_t{32} << 20;
  const std::int64_t now = read_monotonic_clock(true).count();
  if (now != free_space_time_.load(std::memory_order_relaxed)) {
    has_min_free_space_ = directory_->get_free_bytes() >= kMinFreeBytes;
    free_space_time_ = now;
  }
  return has_min_free_space_;
}

bool Participant::prefault_control() noexcept {
  const std::int64_t now = read_monotonic_clock(true).count();
  if (now == prefault_time_.load(std::memory_order_relaxed) && has_min_free_space_) return true;
  std::ignore = refresh_free_space();
  if (!mapping_.prefault_for_writing()) return false;
  buffered_counters_.move_counts_to(control_->read_counters);
  prefault_time_ = now;
  return true;
}

void Participant::poll_for_control_space() noexcept {
  for (int attempt = 0; attempt < 100 && !prefault_control(); ++attempt) {
    notify_blocking();
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

void Participant::throw_disk_full() { throw make_system_error(ENOSPC, "write", kControlFileName); }

// A child that was forked in a batch body must not increment its parent's heartbeat.
void Participant::answer_heartbeat() noexcept {
  is_heartbeat_requested_ = false;
  if (!fork_detector_.is_in_child() && try_prepare_control_writes()) ++slot_->heartbeat;
}

void Participant::start_event_thread() {
  if (!is_shared()) return;
  event_thread_ = start_thread("ttl-event", [this, seen = control_->event_count.load()] mutable {
    while (!is_stopping_) {
      wait_on_futex(control_->event_count, seen);
      const std::uint32_t previous = std::exchange(seen, control_->event_count);
      if (seen == previous) continue;
      is_heartbeat_requested_ = true;
      if (!is_in_batch_) answer_heartbeat();
      const ScopedLock lock(listener_mutex_);
      if (listener_) listener_();
    }
    has_stopped_ = true;
  });
}

void Participant::set_event_listener(std::function<void()> listener) {
  const ScopedLock lock(listener_mutex_);
  listener_ = std::move(listener);
}

void Participant::request_event_thread_stop() {
  if (!event_thread_.joinable() || is_stopping_.exchange(true)) return;
  if (try_prepare_control_writes()) return signal_event();
  while (!has_stopped_) wake_futex(control_->event_count);
}

void Participant::stop_event_thread() {
  request_event_thread_stop();
  if (event_thread_.joinable()) event_thread_.join();
}

void Participant::signal_event() {
  ++control_->event_count;
  wake_futex(control_->event_count);
}

ControlSummary read_control_summary(Directory& directory) {
  ControlSummary summary;
  const std::unique_ptr<File> file = directory.open(kControlFileName, Access::read);
  const MemoryMapping mapping = file ? file->map(Access::read) : MemoryMapping();
  const ControlBlock* control = find_control_block(mapping);
  if (control == nullptr) return summary;
  const LivenessLocks locks(directory);
  for (const ParticipantSlot& slot : control->slots) {
    const ParticipantId id = slot.id;
    if (id == 0 || !slot.is_active || !locks.is_held_elsewhere(id).value_or(false)) continue;
    summary.processes.emplace_back(slot.identity).host_name.back() = '\0';
  }
  for (std::size_t index = 0; index < summary.read_counts.size() && !summary.processes.empty();
       ++index)
    summary.read_counts[index] = control->read_counters.get_count(static_cast<ReadOutcome>(index));
  return summary;
}

}  // namespace ttlstore::ipc
