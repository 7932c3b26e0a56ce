// ttlstore-dump and ttlstore-load, against Redis's SAVE and its startup from the RDB file.
#include <sys/wait.h>

#include <functional>
#include <stdexcept>
#include <thread>

#include <ttlstore/ttlstore.hpp>

#include "harness/launch.hpp"
#include "harness/process.hpp"
#include "harness/redis_server.hpp"
#include "harness/trials.hpp"
#include "suites/suites.hpp"
#include "workloads/record_generator.hpp"

namespace ttlstore::bench {
namespace {

using std::filesystem::path;

constexpr std::uint32_t default_dumped_keys = 1'000'000;
constexpr std::uint32_t larger_dump_factor = 10;
constexpr std::uint32_t dump_sample_keys = 10'000;

constexpr const char* dump_time_metric = "Dump, s";
constexpr const char* closed_dump_time_metric = "Dump when closed, s";
constexpr const char* load_time_metric = "Load, s";
constexpr const char* dump_size_metric = "File, MB";
constexpr const char* dump_memory_metric = "Dump's peak memory, MiB";
constexpr const char* load_memory_metric = "Load's peak memory, MiB";

// The benchmark's records, with deadlines that can be checked to the millisecond.
class DeadlineRecords {
 public:
  DeadlineRecords(std::uint32_t count, std::uint64_t seed) : count_(count), records_(seed) {}

  void for_each(const std::function<void(const Entry&)>& visitor) { for_each_nth(1, visitor); }
  void for_each_sample(const std::function<void(const Entry&)>& visitor) {
    for_each_nth(count_ / dump_sample_keys + 1, visitor);
  }

 private:
  void for_each_nth(std::uint32_t step, const std::function<void(const Entry&)>& visitor) {
    for (std::uint32_t index = 0; index < count_; index += step) {
      visitor({records_.make_key(index), records_.make_value(index, 1),
               start_ + records_.get_ttl(index, 1)});
    }
  }

  std::uint32_t count_;
  RecordGenerator records_;
  TimePoint start_ = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
};

std::string format_deadline(const Entry& entry) {
  return std::to_string(entry.deadline.value().time_since_epoch().count());
}

struct ProgramCost {
  Seconds time;
  std::uint64_t peak_anonymous_bytes;
};

ProgramCost run_measured(const std::vector<std::string>& command, const path& directory) {
  wait_until_idle(directory);
  const path log = directory / "program.log";
  const Stopwatch watch;
  const pid_t child = spawn_program(command, log);
  std::uint64_t peak = 0;
  int status = 0;
  while (::waitpid(child, &status, WNOHANG) == 0) {
    peak = std::max(peak, get_anonymous_bytes(child));
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  if (status == 0) return {watch.get_elapsed(), peak};
  throw std::runtime_error(command.front() + " failed: " + read_log(log));
}

// Verifies all entries by a sum of their hashes, and a sample by lookup.
void verify_loaded(const path& directory, DeadlineRecords& records) {
  const auto hash = [](const Entry& entry) {
    const std::hash<std::string_view> hash_bytes;
    return mix64(mix64(hash_bytes(entry.key)) + hash_bytes(entry.value)) *
           (2 * static_cast<std::uint64_t>(entry.deadline.value().time_since_epoch().count()) + 1);
  };
  std::uint64_t hash_sum = 0;
  records.for_each([&](const Entry& entry) { hash_sum += hash(entry); });
  Snapshot::take(directory).for_each([&](const Entry& entry) { hash_sum -= hash(entry); });
  if (hash_sum != 0) throw std::runtime_error("the loaded store differs from the dumped one");

  Store store = Store::open(directory, {.read_only = true});
  records.for_each_sample([&](const Entry& entry) {
    verify_value(entry.key, store.get(entry.key).value_or(""), entry.value);
  });
}

Metrics measure_format(const std::string& format, std::uint32_t keys, const path& directory,
                       std::uint64_t seed) {
  const path source = directory / "source";
  const path file = directory / "dump";
  const path target = directory / "target";
  DeadlineRecords records(keys, seed);
  Store store = Store::open(source, {.max_memory = memory_budget});
  records.for_each([&](const Entry& entry) { store.set(entry.key, entry.value, *entry.deadline); });

  const std::vector<std::string> dump_command{
      TTLSTORE_DUMP_PROGRAM, source, "-o", file, "--format", format};
  const ProgramCost open_dump = run_measured(dump_command, directory);
  const std::uint64_t bytes = file_size(file);
  const ProgramCost load = run_measured({TTLSTORE_LOAD_PROGRAM, target, file}, directory);
  verify_loaded(target, records);
  remove_all(target);
  remove(file);
  store.close();
  const ProgramCost closed_dump = run_measured(dump_command, directory);
  return {{dump_time_metric, open_dump.time.count()},
          {closed_dump_time_metric, closed_dump.time.count()},
          {load_time_metric, load.time.count()},
          {dump_size_metric, to_mb(bytes)},
          {dump_memory_metric,
           to_mib(std::max(open_dump.peak_anonymous_bytes, closed_dump.peak_anonymous_bytes))},
          {load_memory_metric, to_mib(load.peak_anonymous_bytes)}};
}

Seconds fill_redis_and_save(DeadlineRecords& records, const path& directory) {
  RedisServer redis(directory);
  records.for_each([&](const Entry& entry) {
    redis.send_pipelined({"SET", entry.key, entry.value, "PXAT", format_deadline(entry)});
  });
  redis.drain_pipeline();
  wait_until_idle(directory);
  const Stopwatch watch;
  redis.call({"SAVE"});
  return watch.get_elapsed();
}

Metrics measure_redis_files(std::uint32_t keys, const path& directory, std::uint64_t seed) {
  DeadlineRecords records(keys, seed);
  const Seconds save_time = fill_redis_and_save(records, directory);
  wait_until_idle(directory);
  const Stopwatch watch;
  RedisServer redis(directory);
  const Seconds start_time = watch.get_elapsed();

  if (redis.call({"DBSIZE"}) != std::to_string(keys)) throw std::runtime_error("Redis lost keys");
  records.for_each_sample([&](const Entry& entry) {
    verify_value(entry.key, redis.call({"GET", entry.key}).value_or(""), entry.value);
  });
  return {{dump_time_metric, save_time.count()},
          {load_time_metric, start_time.count()},
          {dump_size_metric, to_mb(file_size(directory / "dump.rdb"))}};
}

}  // namespace

void run_dump_suite(const Settings& settings) {
  if (skip_without_ttlstore(settings)) return;
  const std::uint32_t keys = settings.keys.value_or(default_dumped_keys);
  const std::string redis = "Redis: SAVE, start";
  const std::string larger = "snapshot, " + std::to_string(larger_dump_factor) + "x the keys";
  std::vector<Trial> trials{{redis, std::bind_front(measure_redis_files, keys)}};
  for (const char* format : {"snapshot", "jsonl", "rdb", "resp"}) {
    trials.push_back({format, std::bind_front(measure_format, format, keys)});
  }
  trials.push_back(
      {larger, std::bind_front(measure_format, "snapshot", keys * larger_dump_factor)});
  const Results results = run_trials(trials, settings);

  const std::uint64_t max_memory = Options().max_memory;
  print_paragraph(format_number(keys) +
                  " keys. The dump runs while the store's writer is open and idle, " +
                  "and the load has the default `max_memory` of " +
                  format_number(to_mib(max_memory)) + " MiB. Both end with a sync.");
  print_table(make_table("Format", results,
                         {{dump_time_metric, 3},
                          {closed_dump_time_metric, 3},
                          {load_time_metric, 3},
                          {dump_size_metric, 1},
                          {dump_memory_metric, 1},
                          {load_memory_metric, 1}}));

  std::vector<Target> targets;
  for (const char* metric : {dump_time_metric, dump_size_metric, load_time_metric}) {
    targets.push_back({std::string(metric) + ": snapshot / Redis",
                       results.get_ratio("snapshot", redis, metric), Bound::at_most, 0.5, 2});
  }
  for (const char* metric : {dump_time_metric, load_time_metric}) {
    targets.push_back({std::string(metric) + " for each key: larger / smaller",
                       results.get_ratio(larger, "snapshot", metric).value() / larger_dump_factor,
                       Bound::at_most, 1.5, 2});
  }
  for (const char* metric : {dump_memory_metric, load_memory_metric}) {
    std::optional<double> worst;
    for (const std::string& trial : results.get_trials()) {
      worst = std::max(worst, results.get_value(trial, metric, &SampleSummary::max));
    }
    targets.push_back({metric, worst, Bound::at_most, to_mib(max_memory + 64_MiB), 1});
  }
  print_targets(targets, keys == default_dumped_keys);
}

}  // namespace ttlstore::bench
