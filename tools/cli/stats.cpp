#include <format>

#include "cli/arguments.hpp"
#include "cli/commands.hpp"
#include "cli/stats_formats.hpp"
#include "common/streams.hpp"

namespace ttlstore::tools::cli {
namespace {

constexpr std::size_t kBigKeyCount = 20;

// Closes the store before printing, so that a slow consumer cannot keep it open.
StatsReport collect_report(const ReadSource& source, bool lists_big_keys) {
  Store store = source.open();
  const Stats stats = store.stats();
  return {source.get_path(), stats,
          lists_big_keys ? profile_all_keys(store, kBigKeyCount) : profile_sample(store, stats),
          store.list_processes()};
}

}  // namespace

ExitStatus run_stats(CommandLine& line) {
  ReadSource source(line);
  bool is_json = false;
  bool is_prometheus = false;
  bool lists_big_keys = false;
  line.add_flag("--json", "Print one JSON object, with sizes in bytes", is_json);
  line.add_flag("--prometheus", "Print Prometheus's text format", is_prometheus);
  line.add_flag("--bigkeys", std::format("Scan all keys, and list the {} largest", kBigKeyCount),
                lists_big_keys);
  line.make_exclusive({"--prometheus", "--json"});
  line.make_exclusive({"--prometheus", "--bigkeys"});
  line.parse();

  const auto format = is_json ? format_json : is_prometheus ? format_prometheus : format_table;
  write_output(format(collect_report(source, lists_big_keys)));
  return ExitStatus::success;
}

}  // namespace ttlstore::tools::cli
