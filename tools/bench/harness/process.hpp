// Process statistics from the kernel. "Background" means every thread except the caller's.
#pragma once

#include <sys/types.h>

#include <cstdint>

#include "harness/units.hpp"

namespace ttlstore::bench {

// RssAnon. Zero once the process has exited.
[[nodiscard]] std::uint64_t get_anonymous_bytes(pid_t process);

// VmRSS, which includes mapped files.
[[nodiscard]] std::uint64_t get_resident_bytes(pid_t process);

// Bytes that this process has written or queued to disk, minus cancelled writes.
[[nodiscard]] std::int64_t get_bytes_written();

[[nodiscard]] Seconds get_thread_cpu_time();
[[nodiscard]] Seconds get_background_cpu_time();  // Includes the threads that have ended.

// Waits until no background thread is running or in disk wait. Returns how long they were busy.
Seconds wait_for_background_threads();

// Sleeps for `period`, and returns the number of context switches of background threads during it,
// including those of `other_process` unless it is 0.
[[nodiscard]] std::uint64_t count_background_wakeups(Seconds period, pid_t other_process = 0);

}  // namespace ttlstore::bench
