#pragma once

#include <filesystem>

#include "engines/engine.hpp"
#include "harness/disk.hpp"
#include "harness/process.hpp"

namespace ttlstore::bench {

// Completes the work that `engine` has deferred, and syncs the file system. Returns the time taken,
// excluding the time needed to detect that background threads are idle.
inline Seconds complete_deferred_work(Engine& engine, const std::filesystem::path& directory) {
  const Stopwatch flush_watch;
  engine.flush();
  Seconds total = flush_watch.get_elapsed();
  while (true) {
    const Stopwatch sync_watch;
    flush_file_system(directory);
    total += sync_watch.get_elapsed();
    const Seconds busy_time = wait_for_background_threads();
    if (busy_time == Seconds(0)) return total;
    total += busy_time;
  }
}

}  // namespace ttlstore::bench
