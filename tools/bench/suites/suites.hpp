#pragma once

#include <array>
#include <cstdint>

#include <ttlstore/options.hpp>

#include "engines/catalog.hpp"
#include "harness/report.hpp"
#include "settings.hpp"

namespace ttlstore::bench {

// The max_memory of ttlstore, and the cache size of any baseline that has a cache.
inline constexpr std::uint64_t memory_budget = 256_MiB;

// For a suite without baselines: prints a notice and returns true if ttlstore is not selected.
inline bool skip_without_ttlstore(const Settings& settings) {
  if (is_selected(ttlstore_engine, settings.engines)) return false;
  print_paragraph("Skipped: this suite measures only ttlstore.");
  return true;
}

// Each measures, then prints its tables and targets.
void run_hot_suite(const Settings& settings);
void run_large_suite(const Settings& settings);
void run_latency_suite(const Settings& settings);
void run_sync_suite(const Settings& settings);
void run_values_suite(const Settings& settings);
void run_shapes_suite(const Settings& settings);
void run_open_suite(const Settings& settings);
void run_calls_suite(const Settings& settings);
void run_interfaces_suite(const Settings& settings);
void run_full_suite(const Settings& settings);
void run_stream_suite(const Settings& settings);
void run_processes_suite(const Settings& settings);
void run_tags_suite(const Settings& settings);
void run_expiry_suite(const Settings& settings);
void run_server_suite(const Settings& settings);
void run_dump_suite(const Settings& settings);
void run_replica_suite(const Settings& settings);
void run_remote_suite(const Settings& settings);
void run_traces_suite(const Settings& settings);
void run_curves_suite(const Settings& settings);

struct Suite {
  const char* name;
  void (*run)(const Settings&);
};

// The trace suites run last, because the memory that they retain would count against later engines.
inline constexpr std::array all_suites{
    Suite{"hot", run_hot_suite},
    Suite{"large", run_large_suite},
    Suite{"latency", run_latency_suite},
    Suite{"sync", run_sync_suite},
    Suite{"values", run_values_suite},
    Suite{"shapes", run_shapes_suite},
    Suite{"open", run_open_suite},
    Suite{"calls", run_calls_suite},
    Suite{"interfaces", run_interfaces_suite},
    Suite{"full", run_full_suite},
    Suite{"stream", run_stream_suite},
    Suite{"processes", run_processes_suite},
    Suite{"tags", run_tags_suite},
    Suite{"expiry", run_expiry_suite},
    Suite{"server", run_server_suite},
    Suite{"dump", run_dump_suite},
    Suite{"replica", run_replica_suite},
    Suite{"remote", run_remote_suite},
    Suite{"traces", run_traces_suite},
    Suite{"curves", run_curves_suite},
};

}  // namespace ttlstore::bench
