#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include <ttlstore/change.hpp>
#include <ttlstore/check.hpp>
#include <ttlstore/expiry.hpp>

namespace ttlstore {

inline namespace literals {
constexpr std::uint64_t operator""_KiB(unsigned long long count) { return count << 10; }
constexpr std::uint64_t operator""_MiB(unsigned long long count) { return count << 20; }
constexpr std::uint64_t operator""_GiB(unsigned long long count) { return count << 30; }
}  // namespace literals

inline constexpr std::size_t max_key_size = 64_KiB;
inline constexpr std::size_t max_value_size = 512_MiB;
// The limit for Store::open_writer(). A value above max_value_size can be read only in ranges.
inline constexpr std::uint64_t max_streamed_value_size = 64_GiB;
inline constexpr std::size_t max_metadata_size = 64_KiB;
inline constexpr std::size_t max_tag_count = 32;  // For one key.
inline constexpr std::size_t max_tag_size = 1_KiB;

// Removes a quota (`max_disk` or `max_keys`) that is stored in the directory.
inline constexpr std::uint64_t unlimited = UINT64_MAX;

// What a power loss can lose. A write that returned survives a process crash in every mode.
enum class Sync : std::uint8_t {
  everysec,  // About the last second.
  always,    // Nothing: each write waits for the disk.
  no,        // All writes since the last sync() or checkpoint.
};

// Which keys to delete when `max_disk` or `max_keys` is reached. The volatile policies delete only
// keys that have a deadline. The values are stored, so new ones go at the end.
enum class Eviction : std::uint8_t {
  noeviction,
  allkeys_lru,
  allkeys_lfu,
  allkeys_random,
  volatile_lru,
  volatile_lfu,
  volatile_random,
  volatile_ttl,
  allkeys_adaptive,  // Learns which keys are reused. Recommended for caches.
};

// Redis's spelling, such as "allkeys-lru".
[[nodiscard]] std::string_view to_string(Eviction policy);

// The options that can change on an open store. An unset field keeps its value.
struct Limits {
  std::optional<std::uint64_t> max_memory{};
  std::optional<std::uint64_t> max_disk{};
  std::optional<std::uint64_t> max_keys{};
  std::optional<Eviction> eviction{};
  std::optional<std::uint64_t> log_retention{};
  std::optional<std::chrono::milliseconds> purge_after{};
};

class Store;

// Called for each expiry and eviction after its DEL is logged. It runs on the thread that removed
// the key, possibly on several threads at once, with no lock held, and may use its Store argument.
// Its exceptions are reported in Stats::background_error.
using RemovalListener = std::function<void(Store&, const Change&)>;

// Fields are only ever appended.
struct Options {
  // Memory for keys and values in this process. What does not fit is read from disk.
  std::uint64_t max_memory = 64_MiB;

  // These three are stored in the directory, and an unset one keeps its stored value. A new store
  // has no quotas and `noeviction`. `max_disk` bounds the entire directory at all times, and is at
  // least 4 MiB. An evicting policy requires `max_disk` or `max_keys`.
  std::optional<std::uint64_t> max_disk{};
  std::optional<std::uint64_t> max_keys{};
  std::optional<Eviction> eviction{};

  Sync sync = Sync::everysec;

  // Takes no lock, writes nothing, and sees a running writer's changes at each call.
  bool read_only = false;

  // Whether a writer may start a new store in a missing or empty directory.
  bool create_if_missing = true;

  // How many times a second active expiry may wake, from 1 to 500. It then runs until no key is
  // due.
  int hz = 10;

  RemovalListener on_removal{};

  // The system clock if null. A custom clock can jump without notification, so it is polled `hz`
  // times a second while any key has a deadline.
  std::shared_ptr<const Clock> clock{};

  // Bytes of checkpointed log to retain for feeds and replicas. It is stored like `max_disk`, and
  // is 64 MiB in a new store. It is limited to a sixteenth of `max_disk`, and retained log is
  // deleted first when disk space is low.
  std::optional<std::uint64_t> log_retention{};

  // As in Redis. From 1 to 64 keys are sampled for each eviction; `allkeys_adaptive` takes at least
  // 16. A decay time of zero means none.
  int maxmemory_samples = 5;
  int lfu_log_factor = 10;
  std::chrono::minutes lfu_decay_time{1};

  // The slow log keeps the latest calls that take at least this long. Negative disables it.
  std::chrono::microseconds slowlog_log_slower_than{10'000};
  std::size_t slowlog_max_len = 128;

  // If set, a writable open repairs the store when it or the previous writer detected corruption,
  // and calls this with the report before returning.
  RepairListener on_repair{};

  // How long the bytes of a removed or overwritten entry may stay in the directory. It is stored
  // like `max_disk`, is at least 1 second, and is 24 hours in a new store. Until it is set, a purge
  // does not delete the log that an explicit `log_retention` keeps.
  std::optional<std::chrono::milliseconds> purge_after{};
};

}  // namespace ttlstore
