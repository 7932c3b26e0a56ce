// Command-line options that set fields of Options or Limits. The struct's initial values are the
// defaults, and it must outlive CommandLine::parse().
#pragma once

#include <ttlstore/options.hpp>

#include "common/command_line.hpp"

namespace ttlstore::tools {

// Declares --max-memory.
void add_reader_options(CommandLine& line, Options& options);

// Declares --max-memory and --sync.
void add_writer_options(CommandLine& line, Options& options);

// Declares --max-disk, --max-keys, --eviction, --log-retention and --purge-after. The store
// validates their combination.
void add_limit_options(CommandLine& line, Limits& limits);

// Returns `options` with the persistent fields of `limits`.
[[nodiscard]] Options apply_limits(Options options, const Limits& limits);

}  // namespace ttlstore::tools
