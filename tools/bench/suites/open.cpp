// Time from open to the first correct read: after a kill, and after a clean close.
#include <sys/wait.h>

#include <functional>
#include <iostream>
#include <stdexcept>
#include <thread>

#include <ttlstore/ttlstore.hpp>

#include "harness/launch.hpp"
#include "harness/redis_server.hpp"
#include "harness/trials.hpp"
#include "suites/suites.hpp"
#include "workloads/record_generator.hpp"

namespace ttlstore::bench {
namespace {

using std::filesystem::path;

constexpr std::uint32_t default_killed_keys = 1'000'000;
constexpr std::uint32_t default_closed_keys = 10'000'000;
constexpr std::uint32_t small_closed_keys = 1'000;
constexpr int open_count = 15;

constexpr const char* first_read_metric = "Open and first read, ms";
constexpr const char* cli_get_metric = "`ttlstore get`, ms";

double to_ms(Seconds time) { return time.count() * 1e3; }

void set_first_keys(Store& store, RecordGenerator& records, std::uint32_t count,
                    std::uint32_t version) {
  for (std::uint32_t index = 0; index < count; ++index) {
    store.set(records.make_key(index), records.make_value(index, version),
              records.get_ttl(index, version));
  }
}

// Kills the writer immediately after its last set, without waiting for its background threads.
void fill_and_crash(const path& directory, RecordGenerator& records, std::uint32_t keys) {
  const pid_t writer = ::fork();
  if (writer < 0) throw_errno("fork");
  if (writer == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
      Store store = Store::open(directory, {.max_memory = memory_budget});
      set_first_keys(store, records, keys, 1);
      ::raise(SIGKILL);
    } catch (const std::exception& error) {
      std::cerr << error.what() << '\n';
    }
    ::_exit(EXIT_FAILURE);
  }
  int status = 0;
  if (::waitpid(writer, &status, 0) < 0 || !WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL) {
    throw std::runtime_error("the writer failed before it could be killed");
  }
}

Seconds time_first_read(const path& directory, std::string_view key, std::string_view expected,
                        std::uint32_t keys) {
  const Stopwatch watch;
  Store store = Store::open(directory, {.max_memory = memory_budget});
  verify_value(key, store.get(key).value_or(""), expected);
  const Seconds time = watch.get_elapsed();
  if (store.size() != keys) throw std::runtime_error("the store opened with the wrong key count");
  store.close();
  return time;
}

Metrics measure_ttlstore_recovery(std::uint32_t keys, const path& directory, std::uint64_t seed) {
  RecordGenerator records(seed);
  fill_and_crash(directory, records, keys);
  const std::uint32_t last = keys - 1;
  return {{first_read_metric, to_ms(time_first_read(directory, records.make_key(last),
                                                    records.make_value(last, 1), keys))}};
}

Metrics measure_redis_recovery(std::uint32_t keys, const path& directory, std::uint64_t seed) {
  RecordGenerator records(seed);
  const RedisOptions with_aof{.arguments = {"--appendonly", "yes"}};
  {
    RedisServer killed(directory, with_aof);
    for (std::uint32_t index = 0; index < keys; ++index) {
      killed.send_pipelined({"SET", records.make_key(index), records.make_value(index, 1), "PX",
                             std::to_string(records.get_ttl(index, 1).count())});
    }
    killed.drain_pipeline();
    // A rewrite's process would outlive the kill. Redis may also postpone a write during a sync.
    for (std::string state;
         !state.contains("aof_rewrite_in_progress:0") || !state.contains("aof_buffer_length:0");) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      state = killed.call({"INFO", "persistence"}).value();
    }
  }
  const std::string_view key = records.make_key(keys - 1);
  const Stopwatch watch;
  RedisServer redis(directory, with_aof);
  verify_value(key, redis.call({"GET", key}).value_or(""), records.make_value(keys - 1, 1));
  const Seconds time = watch.get_elapsed();
  if (redis.call({"DBSIZE"}) != std::to_string(keys)) throw std::runtime_error("Redis lost keys");
  return {{first_read_metric, to_ms(time)}};
}

// A bulk load builds a large store quickly. Overwrites then add a log and newer tables.
Metrics measure_clean_open(std::uint32_t keys, const path& temp_directory, std::uint64_t seed) {
  const path directory = temp_directory / "store";
  const path log = temp_directory / "value";
  const std::uint32_t overwritten = keys / 10 + 1;
  RecordGenerator records(seed);
  const TimePoint now = floor<std::chrono::seconds>(std::chrono::system_clock::now());
  {
    Load load(directory, {.max_memory = memory_budget});
    for (std::uint32_t index = 0; index < keys; ++index) {
      load.add(
          {records.make_key(index), records.make_value(index, 1), now + records.get_ttl(index, 1)});
    }
    load.commit();
  }
  Store store = Store::open(directory, {.max_memory = memory_budget});
  set_first_keys(store, records, overwritten, 2);
  store.close();
  wait_until_idle(directory);

  std::vector<double> library_times;
  std::vector<double> program_times;
  Random random(seed);
  for (int iteration = 0; iteration < open_count; ++iteration) {
    const std::uint32_t index = random.next_below(keys);
    const std::string key(records.make_key(index));
    const std::string_view value = records.make_value(index, index < overwritten ? 2 : 1);
    library_times.push_back(to_ms(time_first_read(directory, key, value, keys)));
    program_times.push_back(to_ms(time_program({TTLSTORE_CLI, "get", directory, key}, log)));
    verify_value(key, read_log(log), value);
  }
  return {{first_read_metric, compute_median(library_times)},
          {cli_get_metric, compute_median(program_times)}};
}

Target compare_recoveries(const Settings& settings) {
  const std::uint32_t keys = settings.get_keys_or(default_killed_keys);
  const std::string redis = "Redis, from its AOF";
  std::vector<Trial> trials{{ttlstore_engine, std::bind_front(measure_ttlstore_recovery, keys)}};
  if (settings.engines.empty())
    trials.push_back({redis, std::bind_front(measure_redis_recovery, keys)});
  const Results results = run_trials(trials, settings);
  print_table(make_table("After a kill, " + format_number(keys) + " keys", results,
                         {{first_read_metric, 1}}));
  return {"After a kill: Redis's time / ttlstore's",
          results.get_ratio(redis, ttlstore_engine, first_read_metric), Bound::at_least, 5, 2};
}

std::vector<Target> compare_clean_opens(const Settings& settings) {
  const auto make_trial = [](const std::string& size, std::uint32_t keys) {
    return Trial{size + ": " + format_number(keys) + " keys",
                 std::bind_front(measure_clean_open, keys)};
  };
  const Trial small = make_trial("small", settings.scale_count(small_closed_keys));
  const Trial large = make_trial("large", settings.get_keys_or(default_closed_keys));
  const Results results = run_trials({small, large}, settings);
  print_table(
      make_table("After a clean close", results, {{first_read_metric, 2}, {cli_get_metric, 2}}));
  const auto target = [&](const std::string& name, const char* metric) {
    return Target{name + ": large / small", results.get_ratio(large.name, small.name, metric),
                  Bound::at_most, 2, 2};
  };
  return {target("After a clean close", first_read_metric),
          target("`ttlstore get`", cli_get_metric)};
}

}  // namespace

void run_open_suite(const Settings& settings) {
  if (skip_without_ttlstore(settings)) return;
  std::vector<Target> targets;
  if (is_selected("closed", settings.cases)) targets = compare_clean_opens(settings);
  if (is_selected("killed", settings.cases)) targets.push_back(compare_recoveries(settings));
  if (targets.empty())
    return print_paragraph("Skipped: `--cases` names none of `closed` `killed`.");
  print_targets(targets, !settings.keys);
}

}  // namespace ttlstore::bench
