#pragma once

#include <algorithm>
#include <cstddef>

#include "harness/units.hpp"

namespace ttlstore::bench {

struct Timing {
  std::size_t operations;
  Seconds time;
};

// Calls `perform` with 0, 1 and so on, `count` times or until `time_limit` has elapsed.
template <class Perform>
Timing run_timed(std::size_t count, Seconds time_limit, Perform perform,
                 std::size_t operations_between_clock_reads = 1024) {
  std::size_t done = 0;
  const Stopwatch watch;
  do {
    const std::size_t end = std::min(done + operations_between_clock_reads, count);
    for (; done < end; ++done) perform(done);
  } while (done < count && watch.get_elapsed() < time_limit);
  return {done, watch.get_elapsed()};
}

}  // namespace ttlstore::bench
