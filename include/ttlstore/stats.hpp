#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <ttlstore/options.hpp>

namespace ttlstore {

enum class Role : std::uint8_t { primary, replica };

// Names follow Redis's INFO where it has one. Sizes are bytes.
struct Stats {
  // Store-wide values: the same for every handle, and persistent.
  std::uint64_t keys = 0;                // Counts an expired key until it is removed.
  std::uint64_t expires = 0;             // Keys that have a deadline.
  std::uint64_t data_bytes = 0;          // The total size of all keys, values and attributes.
  std::uint64_t expired_keys = 0;        // Since the store was created.
  std::uint64_t evicted_keys = 0;        // Since the store was created.
  std::uint64_t sequence = 0;            // The sequence number of the latest change.
  std::uint64_t used_disk = 0;           // Allocated to the entire directory.
  std::uint64_t log_bytes = 0;           // The log's part of `used_disk`.
  std::uint64_t cold_bytes = 0;          // The part of tables and blob files.
  std::uint64_t retained_log_bytes = 0;  // The part of the log that is kept only for feeds.
  std::uint64_t overdue_keys = 0;        // Expired and not yet removed. Sampled above 4,000 keys.
  double compression_ratio = 1;          // Uncompressed over stored size of the cold tier's values.
  std::uint64_t max_disk = unlimited;
  std::uint64_t max_keys = unlimited;
  Eviction eviction = Eviction::noeviction;
  std::uint64_t log_retention = 0;

  // `lag_records` counts the changes that a replica knew of at `last_contact`. `lag` is the time
  // for which it has been behind, or the time since `last_contact` while no follower is connected.
  Role role = Role::primary;
  std::uint64_t lag_records = 0;
  std::chrono::milliseconds lag{};
  std::optional<TimePoint> last_contact{};

  // Expired keys are not removed after a forward clock jump, or while the clock is before 2020.
  bool time_in_doubt = false;
  bool clock_unset = false;

  // Values for this handle, since it was opened.
  std::uint64_t max_memory = 0;
  std::uint64_t used_memory = 0;
  std::uint64_t hot_keys = 0;      // Keys whose values are in memory.
  std::uint64_t demoted_keys = 0;  // Values dropped from memory to stay within `max_memory`.
  // These four count the reads of all writable handles, since the first of those was opened. A
  // read-only handle adds its own.
  std::uint64_t keyspace_hits = 0;
  std::uint64_t hot_hits = 0;   // Hits served from memory.
  std::uint64_t cold_hits = 0;  // Hits served from files.
  std::uint64_t keyspace_misses = 0;
  std::uint64_t checkpoints = 0;
  std::uint64_t torn_log_bytes = 0;  // Incomplete writes that recovery truncated from the log.
  std::string background_error{};    // The latest error in a background task or a listener.

  std::chrono::milliseconds purge_after{};  // Store-wide.
};

struct ProcessInfo {
  std::int64_t process_id = 0;  // In its own PID namespace.
  std::string host_name{};      // Its first 27 bytes.
};

// An entry of the slow log. At thresholds of 10 ms and above, durations come from a cheaper clock
// and are exact to a few milliseconds.
struct SlowCall {
  std::uint64_t id = 0;  // Increases by one with each entry.
  TimePoint ended{};
  std::chrono::microseconds duration{};
  std::string_view command{};  // The member function's name, in static storage.
  std::string key{};           // The first 128 bytes of the key.
};

}  // namespace ttlstore
