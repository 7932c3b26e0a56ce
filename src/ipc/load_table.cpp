#include "ipc/load_table.hpp"

#include <algorithm>

#include "ipc/watchdog.hpp"

namespace ttlstore::ipc {
namespace {

std::uint64_t compute_key_hash(const HashedKey& key) {
  return compute_checksum(key.bytes, key.hash) << 4 | key.partition;
}

}  // namespace

LoadTable::Claim::~Claim() {
  if (entry_ == nullptr || fork_.is_in_child()) return;
  entry_->owner = 0;
  if (entry_->has_waiter.exchange(false)) wake_futex(entry_->owner);
}

void LoadTable::Claim::record_absence() {
  if (entry_ != nullptr) entry_->is_absent = true;
}

// The table is set-associative, with a set for each partition.
std::span<LoadEntry> LoadTable::get_entries(std::uint64_t key_hash) const {
  const std::size_t count = coordinator_.control.loads.size() / kPartitionCount;
  return std::span(coordinator_.control.loads).subspan(key_hash % kPartitionCount * count, count);
}

bool LoadTable::is_foreign(const LoadEntry& entry) const {
  const ParticipantId owner = entry.owner;
  return owner != 0 && owner != coordinator_.participant->get_id();
}

bool LoadTable::try_claim(const HashedKey& key, Claim& claim) {
  const Participant& participant = *coordinator_.participant;
  const std::uint64_t key_hash = compute_key_hash(key);
  const std::span entries = get_entries(key_hash);
  const auto is_loading_key = [&](const LoadEntry& entry) {
    return entry.key_hash == key_hash && is_foreign(entry) && !entry.is_superseded &&
           participant.is_alive(entry.owner);
  };
  if (participant.has_others() && std::ranges::any_of(entries, is_loading_key)) return false;
  claim.erase_count_ = get_erase_count(key.partition);
  // Each key prefers its own entry, which lets a waiter read the outcome before it is reused.
  for (std::size_t step = 0; step < 2 * entries.size(); ++step) {
    LoadEntry& entry = entries[(key.hash + step) % entries.size()];
    if (entry.owner != 0 && (step < entries.size() || participant.is_alive(entry.owner))) continue;
    entry.key_hash.store(key_hash, std::memory_order_release);
    entry.is_superseded.store(false, std::memory_order_release);
    entry.is_absent.store(false, std::memory_order_release);
    entry.owner.store(participant.get_id(), std::memory_order_release);
    claim.entry_ = &entry;
    break;
  }
  return true;
}

bool LoadTable::is_superseded(const HashedKey& key, const Claim& claim) const {
  if (claim.entry_ != nullptr) return claim.entry_->is_superseded;
  return claim.erase_count_ != get_erase_count(key.partition);
}

void LoadTable::record_erase(const HashedKey& key) {
  if (!coordinator_.participant->has_others()) return;
  ++coordinator_.control.erase_counts[key.partition];
  ++own_erase_counts_[key.partition];
  const std::uint64_t key_hash = compute_key_hash(key);
  for (LoadEntry& entry : get_entries(key_hash)) {
    if (entry.key_hash == key_hash) entry.is_superseded = true;
  }
}

void LoadTable::record_erases(std::uint32_t partition) {
  ++coordinator_.control.erase_counts[partition];
  ++own_erase_counts_[partition];
  for (LoadEntry& entry : get_entries(partition)) {
    if (is_foreign(entry)) entry.is_superseded = true;
  }
}

std::atomic<std::uint32_t>& LoadTable::get_tag_counter(std::string_view tag) const {
  auto& counters = coordinator_.control.tag_erase_counts;
  return counters[compute_checksum(tag) % counters.size()];
}

std::uint64_t LoadTable::count_tag_erases(std::span<const std::string> tags) const {
  std::uint64_t count = 0;
  for (const std::string& tag : tags) count += get_tag_counter(tag);
  return count;
}

bool LoadTable::wait_for_load(const HashedKey& key) {
  const std::uint64_t key_hash = compute_key_hash(key);
  Watchdog watchdog(*coordinator_.participant, coordinator_.lock_timeout);
  for (LoadEntry& entry : get_entries(key_hash)) {
    const ParticipantId owner = entry.owner;
    const auto is_running = [&] { return entry.key_hash == key_hash && !entry.is_superseded; };
    if (!is_foreign(entry) || !is_running()) continue;
    const auto get_owner_state = [&] {
      return std::uint64_t{owner} << 16 | watchdog.read_heartbeat(owner);
    };
    // An owner that has resumed since its timeout answers within the first poll.
    if (get_owner_state() == timed_out_state_) coordinator_.participant->signal_event();
    while (is_running() && entry.owner == owner) {
      entry.has_waiter = true;
      if (wait_on_futex(entry.owner, owner, Watchdog::kPollInterval)) continue;
      const Watchdog::OwnerStatus status = watchdog.check_owner(owner);
      if (status == Watchdog::OwnerStatus::is_dead) break;
      if (status == Watchdog::OwnerStatus::has_timed_out) timed_out_state_ = get_owner_state();
      if (get_owner_state() == timed_out_state_)
        throw watchdog.make_timeout_error(owner, "the load of this key");
    }
    if (entry.is_absent && is_running()) return true;
  }
  return false;
}

}  // namespace ttlstore::ipc
