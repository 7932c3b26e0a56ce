// A full resync by `ttlstore replicate` from a ttlstore-server over TCP.
#include <functional>

#include "harness/report.hpp"
#include "suites/replicated_pair.hpp"
#include "suites/suites.hpp"

namespace ttlstore::bench {
namespace {

Metrics measure_remote_resync(std::uint32_t keys, const std::filesystem::path& directory,
                              std::uint64_t seed) {
  ReplicatedPair pair(keys, directory, seed);
  pair.start_server();
  Metrics metrics = pair.run_full_resync();
  pair.verify();
  return metrics;
}

}  // namespace

void run_remote_suite(const Settings& settings) {
  if (skip_without_ttlstore(settings)) return;
  const std::uint32_t keys = settings.keys.value_or(default_replicated_keys);
  const Trial ttlstore_trial{"ttlstore replicate --once",
                             std::bind_front(measure_remote_resync, keys)};
  const Trial redis = make_redis_resync_trial(keys);
  const Results resyncs = run_trials({ttlstore_trial, redis}, settings);

  print_paragraph("A new replica of a server with " + format_number(keys) +
                  " keys, over loopback.");
  print_table(make_table("Remote full resync", resyncs,
                         {{resync_time_metric, 3}, {resync_traffic_metric, 1}}));
  print_targets({{"Remote full resync speed / Redis's",
                  resyncs.get_ratio(redis.name, ttlstore_trial.name, resync_time_metric),
                  Bound::at_least, 2, 2},
                 {"Bytes sent / Redis's",
                  resyncs.get_ratio(ttlstore_trial.name, redis.name, resync_traffic_metric),
                  Bound::at_most, 0.5, 2}},
                keys == default_replicated_keys);
}

}  // namespace ttlstore::bench
