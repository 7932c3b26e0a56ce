// Each command declares its arguments on `line`, parses them, and executes. It validates all
// arguments before modifying the store, so that a rejected command has no effect.
#pragma once

#include "common/command_line.hpp"
#include "common/program.hpp"

namespace ttlstore::tools::cli {

ExitStatus run_set(CommandLine& line);
ExitStatus run_del(CommandLine& line);
ExitStatus run_expire(CommandLine& line);
ExitStatus run_persist(CommandLine& line);
ExitStatus run_metadata(CommandLine& line);
ExitStatus run_compact(CommandLine& line);

ExitStatus run_get(CommandLine& line);
ExitStatus run_ttl(CommandLine& line);
ExitStatus run_info(CommandLine& line);
ExitStatus run_keys(CommandLine& line);
ExitStatus run_stats(CommandLine& line);
ExitStatus run_log(CommandLine& line);

ExitStatus run_replicate(CommandLine& line);
ExitStatus run_promote(CommandLine& line);

ExitStatus run_check(CommandLine& line);
ExitStatus run_repair(CommandLine& line);

}  // namespace ttlstore::tools::cli
