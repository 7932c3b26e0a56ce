// The memory that the writable handles of a store share. It is never synced, and the first of them
// to open the store creates it, all zeros. Any process may be killed between two stores to it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "base/hash.hpp"
#include "ipc/file_change_log.hpp"
#include "ipc/read_counters.hpp"
#include "platform/futex.hpp"
#include "platform/process_identity.hpp"

namespace ttlstore::ipc {

inline constexpr const char* kControlFileName = "ttlstore.control";
inline constexpr const char* kAccessFileName = "ttlstore.access";

// Names one writable handle, and its liveness lock. Never 0, and never reused.
using ParticipantId = std::uint32_t;

struct ParticipantSlot {
  std::atomic<ParticipantId> id;  // 0 if the slot is free.
  std::atomic<std::uint16_t> heartbeat;
  std::atomic<bool> is_active;  // `identity` is valid, and the handle has not finished writing.
  std::atomic<bool> is_waiting_for_maintenance;
  std::atomic<std::uint64_t> stream_bytes;  // In anonymous files, which count against max_disk.
  ProcessIdentity identity;
};

// See ProcessLock.
struct LockState {
  alignas(kCacheLineBytes) std::atomic<std::uint64_t> word;
  FutexWord release_count;
  std::atomic<bool> has_owner_died;
  std::atomic<std::uint16_t> timed_out_heartbeat;
  // The owner in `word`, if it is up to date. On its own cache line, because reads load it.
  alignas(kCacheLineBytes) std::atomic<ParticipantId> current_owner;
};

struct LogState {
  // Where the latest append began. It is stored first, so a handle that has applied the log beyond
  // this address has seen everything.
  alignas(kCacheLineBytes) std::atomic<std::uint64_t> append_start;
  std::atomic<bool> is_sync_watched;  // See BackupSyncer.
  alignas(kCacheLineBytes) std::atomic<std::uint64_t> synced_address;
  std::atomic<std::uint64_t> replacement_count;  // Changes when a copy replaces a segment.
  std::atomic<std::uint64_t> growth_base;        // Segments grow with the log after this address.
  std::atomic<std::uint64_t> max_segment_size;
  std::atomic<std::uint64_t> last_blob_address;  // No later record has a new blob.
  std::atomic<bool> has_started_term;
  std::atomic<bool> has_sync_failed;
  std::atomic<bool> is_corruption_detected;
};

struct ActiveBlobFile {
  std::atomic<std::uint64_t> number;  // 0 if there is none.
  std::atomic<std::uint64_t> used_bytes;
};

// See PurgeCycle.
struct PurgeState {
  alignas(kCacheLineBytes) std::atomic<bool> is_needed;  // An entry was removed since `last_time`.
  std::atomic<ParticipantId> owner;                      // The participant that is purging, or 0.
  std::atomic<std::uint64_t> last_time;
};

// See LoadTable.
struct LoadEntry {
  FutexWord owner;  // 0 once the load has ended.
  std::atomic<bool> is_superseded;
  std::atomic<bool> is_absent;
  std::atomic<bool> has_waiter;
  std::atomic<std::uint64_t> key_hash;
};

struct ControlBlock {
  // Changes with this layout. Processes with different ones do not share a store.
  static constexpr std::uint64_t kMagic = 0x3130'6c72'7463'7474;

  std::atomic<std::uint64_t> magic;
  std::atomic<bool> is_recovered;
  std::atomic<bool> is_manifest_unknown;  // A commit failed, and the disk may have either one.
  std::atomic<ParticipantId> last_id;
  std::atomic<std::uint32_t> participant_count;  // May count dead processes.
  std::atomic<std::uint64_t> manifest_count;     // Raised after each commit of a manifest.
  std::atomic<std::uint64_t> next_deadline;      // No key expires earlier.
  std::atomic<std::uint64_t> access_file_bytes;  // Reserved for it, even if it does not exist yet.
  std::atomic<bool> has_access_file;

  LockState write_lock;
  LockState maintenance_lock;
  LogState log;
  PurgeState purge;

  alignas(kCacheLineBytes) FutexWord event_count;
  std::atomic<std::uint64_t> checkpoint_reserved_bytes;
  std::atomic<std::int64_t> trusted_boot_time;  // The trusted time minus the time since boot.
  std::atomic<bool> has_system_clock;
  std::atomic<std::uint64_t> next_blob_number;

  alignas(kCacheLineBytes) std::array<ActiveBlobFile, 4> active_blob_files;
  alignas(kCacheLineBytes) std::atomic<std::uint64_t> access_clock;
  // Erases that logged nothing, which invalidate what get_or_compute remembers.
  alignas(kCacheLineBytes) std::array<std::atomic<std::uint32_t>, kPartitionCount> erase_counts;
  std::array<std::atomic<std::uint32_t>, 256> tag_erase_counts;  // By the hash of the tag.

  FileChangeLog file_changes;
  ReadCounters read_counters;
  std::array<LoadEntry, 256> loads;
  std::array<ParticipantSlot, 256> slots;
};

}  // namespace ttlstore::ipc
