#pragma once

#include <functional>
#include <map>
#include <string>

namespace ttlstore::bench {

// Measurements by name. The name is also the column heading.
using Metrics = std::map<std::string, double>;

inline constexpr const char* peak_memory_metric = "Peak anonymous memory, MiB";
inline constexpr const char* harness_memory_metric = "Harness memory, MiB";

// Runs `measure` in a child process, and adds the two memory metrics above to its result. Throws if
// the child fails. The caller must be single-threaded.
[[nodiscard]] Metrics measure_in_child(const std::function<Metrics()>& measure);

// Makes measure_in_child() kill its child and throw on SIGINT, SIGTERM or SIGHUP, so that
// destructors remove the temporary files.
void unwind_on_interrupt();

}  // namespace ttlstore::bench
