// `ttlstore replicate` with a concurrent writer: full resync, catch-up, lag and idle wakeups.
#include <algorithm>
#include <functional>
#include <future>
#include <stdexcept>
#include <thread>

#include <ttlstore/ttlstore.hpp>

#include "harness/process.hpp"
#include "harness/report.hpp"
#include "harness/trials.hpp"
#include "suites/replicated_pair.hpp"
#include "suites/suites.hpp"

namespace ttlstore::bench {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;
using std::filesystem::path;

constexpr std::uint32_t paced_writes_per_second = 100'000;
constexpr double default_paced_seconds = 10;
constexpr auto wait_for_last_syncs = 3s;  // The source's, and then the replica's.
constexpr auto idle_pair_period = 5s;

constexpr const char* source_rate_metric = "Source writes, M/s";
constexpr const char* catch_up_rate_metric = "Replica catches up, M/s";
constexpr const char* catch_up_ratio_metric = "Catch-up / source";
constexpr const char* close_time_metric = "Closing afterwards, s";
constexpr const char* write_rate_metric = "Writes a second";
constexpr const char* median_lag_metric = "Median lag, ms";
constexpr const char* p99_lag_metric = "99th percentile, ms";
constexpr const char* max_lag_metric = "Longest, ms";
constexpr const char* pair_wakeups_metric = "Wake-ups when idle";

Metrics measure_resync(std::uint32_t keys, const path& directory, std::uint64_t seed) {
  ReplicatedPair pair(keys, directory, seed);
  Metrics metrics = pair.run_full_resync();
  pair.verify();
  return metrics;
}

Metrics measure_catch_up(std::uint32_t keys, const path& directory, std::uint64_t seed) {
  ReplicatedPair pair(keys, directory, seed);
  pair.run_full_resync();
  wait_until_idle(directory);
  const Stopwatch watch;
  pair.write(keys);
  const Seconds write_time = watch.get_elapsed();
  wait_until_idle(directory);

  // Neither rate includes closing the store, whose checkpoint is reported separately.
  const Stopwatch replica_watch;
  pair.start_following("resuming");
  const Seconds catch_up_time = replica_watch.get_elapsed();
  pair.stop_following();
  const Seconds close_time = replica_watch.get_elapsed() - catch_up_time;
  pair.verify();
  return {{source_rate_metric, keys / write_time.count() / 1e6},
          {catch_up_rate_metric, keys / catch_up_time.count() / 1e6},
          {catch_up_ratio_metric, write_time / catch_up_time},
          {close_time_metric, close_time.count()}};
}

// Returns the time at which each of the next `count` changes becomes readable on the replica.
std::vector<steady_clock::time_point> time_arrivals(Feed feed, std::size_t count) {
  std::vector<steady_clock::time_point> arrivals;
  arrivals.reserve(count);
  while (arrivals.size() < count) {
    if (!feed.wait(replica_timeout)) throw std::runtime_error("timed out waiting for the replica");
    while (feed.next()) arrivals.push_back(steady_clock::now());
  }
  return arrivals;
}

// A write's lag runs from just before its call until a reader of the replica has it.
Metrics measure_lag(ReplicatedPair& pair, Seconds period) {
  const auto count = static_cast<std::size_t>(period.count() * paced_writes_per_second);
  std::vector<steady_clock::time_point> calls(count);
  auto arrivals = std::async(std::launch::async, time_arrivals,
                             Feed::open(pair.get_target(), pair.get_sequence() + 1), count);
  const steady_clock::time_point start = steady_clock::now();
  for (std::size_t number = 0; number < count; ++number) {
    std::this_thread::sleep_until(start + number * 1'000'000'000ns / paced_writes_per_second);
    calls[number] = steady_clock::now();
    pair.write(1);
  }
  const Seconds write_time = steady_clock::now() - start;

  std::vector<double> lags(count);
  std::ranges::transform(arrivals.get(), calls, lags.begin(),
                         [](auto arrival, auto call) { return Seconds(arrival - call) / 1ms; });
  std::ranges::sort(lags);
  return {{write_rate_metric, static_cast<double>(count) / write_time.count()},
          {median_lag_metric, lags[count / 2]},
          {p99_lag_metric, lags[count * 99 / 100]},
          {max_lag_metric, lags.back()}};
}

Metrics measure_following(std::uint32_t keys, Seconds period, const path& directory,
                          std::uint64_t seed) {
  ReplicatedPair pair(keys, directory, seed);
  const pid_t replica = pair.start_following("seeding");
  wait_until_idle(directory);
  Metrics metrics = measure_lag(pair, period);
  wait_until_idle(directory);
  std::this_thread::sleep_for(wait_for_last_syncs);
  metrics[pair_wakeups_metric] =
      static_cast<double>(count_background_wakeups(idle_pair_period, replica));
  pair.stop_following();
  pair.verify();
  return metrics;
}

}  // namespace

void run_replica_suite(const Settings& settings) {
  if (skip_without_ttlstore(settings)) return;
  const std::uint32_t keys = settings.keys.value_or(default_replicated_keys);
  const Seconds period(settings.phase_seconds.value_or(default_paced_seconds));
  const Trial ttlstore_trial{"ttlstore replicate --once", std::bind_front(measure_resync, keys)};
  const Trial redis = make_redis_resync_trial(keys);
  const Trial catch_up_trial{"every key overwritten", std::bind_front(measure_catch_up, keys)};
  const Trial follow_trial{"ttlstore replicate", std::bind_front(measure_following, keys, period)};
  const Results resyncs = run_trials({ttlstore_trial, redis}, settings);
  const Results catch_up = run_trials({catch_up_trial}, settings);
  const Results following = run_trials({follow_trial}, settings);

  print_paragraph("A replica of " + format_number(keys) + " keys, in a process of its own.");
  print_table(make_table("Full resync", resyncs, {{resync_time_metric, 3}}));
  print_table(make_table("Catch-up", catch_up,
                         {{source_rate_metric, 2},
                          {catch_up_rate_metric, 2},
                          {catch_up_ratio_metric, 2},
                          {close_time_metric, 2}}));
  print_table(make_table("Following", following,
                         {{write_rate_metric, 0},
                          {median_lag_metric, 2},
                          {p99_lag_metric, 2},
                          {max_lag_metric, 2},
                          {pair_wakeups_metric, 0}}));
  print_targets(
      {{"Full resync speed / Redis's",
        resyncs.get_ratio(redis.name, ttlstore_trial.name, resync_time_metric), Bound::at_least,
        2.5, 2},
       {catch_up_ratio_metric, catch_up.get_value(catch_up_trial.name, catch_up_ratio_metric),
        Bound::at_least, 1, 2},
       {"Lag at the 99th percentile, ms", following.get_value(follow_trial.name, p99_lag_metric),
        Bound::under, 10, 2},
       {pair_wakeups_metric,
        following.get_value(follow_trial.name, pair_wakeups_metric, &SampleSummary::max),
        Bound::at_most, 0, 0}},
      keys == default_replicated_keys);
}

}  // namespace ttlstore::bench
