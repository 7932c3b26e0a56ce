// Several processes read and write one store, each through its own handle.
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <format>
#include <iostream>
#include <ranges>
#include <thread>

#include <ttlstore/store.hpp>

#include "engines/catalog.hpp"
#include "harness/redis_server.hpp"
#include "harness/shared_array.hpp"
#include "harness/timed_loop.hpp"
#include "harness/trials.hpp"
#include "suites/sized_cases.hpp"
#include "suites/suites.hpp"
#include "workloads/random.hpp"
#include "workloads/record_generator.hpp"

namespace ttlstore::bench {
namespace {

using std::filesystem::path;
using OpenEngine = std::unique_ptr<Engine> (*)(const EngineOptions&);

constexpr std::uint32_t shared_key_count = 200'000;
constexpr std::uint64_t writes_per_key_while_asleep = 50;
constexpr Seconds preload_time_limit{0.5};
constexpr const char* total_rate_metric = "Thousand operations/s";
constexpr const char* slowest_share_metric = "Slowest process / mean";
constexpr const char* first_call_metric = "First call, ms";
constexpr const char* fresh_open_metric = "Fresh open and call, ms";
constexpr const char* other_write_metric = "Other's longest write meanwhile, ms";

struct SharingCase {
  const char* name;
  unsigned process_count;
  unsigned get_percent;
};

// The steps of a run, which one process announces and the others wait for.
enum class Stage : std::uint8_t { opening, warming_up, measuring, finishing };

struct WorkerState {
  Stage stage;  // Only that of the first worker is used.
  bool is_ready;
  std::uint64_t operation_count;
};

pid_t start_process(const std::function<void()>& body) {
  const pid_t child = ::fork();
  if (child < 0) throw_errno("fork");
  if (child > 0) return child;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    body();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    ::_exit(EXIT_FAILURE);
  }
  ::_exit(EXIT_SUCCESS);
}

// Returns once `child` has exited or stopped.
void wait_for_process(pid_t child) {
  int status = 0;
  if (::waitpid(child, &status, WUNTRACED) < 0 || (status != 0 && !WIFSTOPPED(status)))
    throw std::runtime_error("a worker process failed");
}

void fill_shared_store(Engine& engine, std::uint32_t key_count, std::uint64_t seed) {
  RecordGenerator records(seed);
  engine.run_bulk_load([&] {
    for (std::uint32_t index = 0; index < key_count; ++index)
      engine.set(records.make_key(index), records.make_value(index, 1), records.get_ttl(index, 1));
  });
}

void run_worker(Engine& engine, const SharingCase& sharing_case, std::uint32_t key_count,
                std::uint64_t seed, std::span<WorkerState> states, std::size_t number) {
  RecordGenerator records(seed);
  Random random(seed + number + 1);
  const Zipf zipf(key_count, 0.99);
  std::vector<std::uint32_t> indexes(1 << 18);
  for (std::uint32_t& index : indexes) index = zipf.draw_rank(random);
  std::string buffer;
  // Loads the handle's own cache or page tables, which 32 processes cannot do within the warm-up.
  run_timed(key_count, preload_time_limit, [&](std::size_t index) {
    std::ignore = engine.get(records.make_key(static_cast<std::uint32_t>(index)), buffer);
  });
  const std::atomic_ref stage(states[0].stage);
  std::atomic_ref(states[number].is_ready) = true;
  while (stage == Stage::opening) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  std::uint64_t measured_count = 0;
  for (std::uint32_t count = 0; stage != Stage::finishing; ++count) {
    const std::uint32_t index = indexes[count % indexes.size()];
    const std::string_view key = records.make_key(index);
    if (random.next_below(100) >= sharing_case.get_percent) {
      engine.set(key, records.make_value(index, count), records.get_ttl(index, count));
    } else if (engine.get(key, buffer).value_or("").size() != RecordGenerator::value_size) {
      throw std::runtime_error("a get missed a key that was set");
    }
    if (stage == Stage::measuring) ++measured_count;
  }
  states[number].operation_count = measured_count;
}

// The warm-up is as long as the measurement, so that checkpoints run throughout the latter.
Metrics measure_sharing(OpenEngine open_engine, const EngineOptions& setup,
                        const SharingCase& sharing_case, Seconds duration, std::uint64_t seed) {
  const auto key_count = static_cast<std::uint32_t>(setup.keys);
  wait_for_process(start_process([&] { fill_shared_store(*open_engine(setup), key_count, seed); }));
  const SharedArray<WorkerState> states(sharing_case.process_count);
  std::vector<pid_t> workers;
  workers.reserve(states.size());
  for (std::size_t number = 0; number < states.size(); ++number) {
    workers.push_back(start_process([&] {
      const auto engine = open_engine(setup);
      run_worker(*engine, sharing_case, key_count, seed, states, number);
      engine->finish();
    }));
    while (!std::atomic_ref(states[number].is_ready)) {
      if (::waitpid(workers.back(), nullptr, WNOHANG) != 0)
        throw std::runtime_error("a worker process failed");
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
  const std::atomic_ref stage(states[0].stage);
  stage = Stage::warming_up;
  std::this_thread::sleep_for(duration);
  stage = Stage::measuring;
  const Stopwatch watch;
  std::this_thread::sleep_for(duration);
  stage = Stage::finishing;
  const Seconds elapsed = watch.get_elapsed();
  std::ranges::for_each(workers, wait_for_process);
  const auto counts = states | std::views::transform(&WorkerState::operation_count);
  const double total = std::ranges::fold_left(counts, 0.0, std::plus());
  return {{total_rate_metric, total / elapsed.count() / 1e3},
          {slowest_share_metric,
           static_cast<double>(std::ranges::min(counts) * states.size()) / total}};
}

Results run_sharing_case(const SharingCase& sharing_case, const Settings& settings) {
  std::vector<Trial> trials;
  const auto add_engine = [&](const char* name, OpenEngine open_engine) {
    if (!is_selected(name, settings.engines)) return;
    trials.push_back({name, [&, open_engine](const path& directory, std::uint64_t seed) {
                        std::optional<RedisServer> server;
                        if (open_engine == connect_redis) server.emplace(directory);
                        return measure_sharing(
                            open_engine,
                            {.directory = server ? server->get_socket_path() : directory,
                             .keys = settings.keys.value_or(shared_key_count),
                             .max_memory = Options{}.max_memory,
                             .value_size = RecordGenerator::value_size,
                             .is_shared = true},
                            sharing_case, Seconds(settings.phase_seconds.value_or(2)), seed);
                      }});
  };
  add_engine(ttlstore_engine, open_ttlstore);
  add_engine("lmdb-indexed", open_indexed_lmdb);
  add_engine("sqlite", open_sqlite);
  add_engine("redis", connect_redis);
  return run_trials(trials, settings);
}

// Two stopped processes resume in turn while a third keeps writing: one has a handle, and the other
// opens one.
Metrics measure_sleeper(std::uint32_t key_count, const path& directory, std::uint64_t seed) {
  RecordGenerator records(seed);
  const SharedArray<double> milliseconds(2);
  const auto start_sleeper = [&](bool has_handle) {
    const pid_t child = start_process([&] {
      std::optional<Store> store;
      if (has_handle) {
        store = Store::open(directory);
        // Stopping must not interrupt the work that follows an open.
        wait_until_idle(directory);
      }
      ::raise(SIGSTOP);
      const Stopwatch watch;
      if (!has_handle) store = Store::open(directory);
      if (!store->get(records.make_key(0)))
        throw std::runtime_error("a get missed a key that was set");
      milliseconds[has_handle ? 0 : 1] = watch.get_elapsed().count() * 1e3;
    });
    wait_for_process(child);
    return child;
  };
  const pid_t sleeper = start_sleeper(true);
  const pid_t opening_process = start_sleeper(false);
  Store store = Store::open(directory);
  Random random(seed);
  const auto write = [&](std::uint32_t index) {
    store.set(records.make_key(index), records.make_value(index, 1), records.get_ttl(index, 1));
  };
  for (std::uint64_t count = 0; count < writes_per_key_while_asleep * key_count; ++count)
    write(count < key_count ? static_cast<std::uint32_t>(count) : random.next_below(key_count));
  wait_until_idle(directory);
  Seconds longest_write{};
  ::kill(sleeper, SIGCONT);
  for (const Stopwatch total;
       std::atomic_ref(milliseconds[0]) == 0 && total.get_elapsed() < Seconds(60);) {
    const Stopwatch watch;
    write(random.next_below(key_count));
    longest_write = std::max(longest_write, watch.get_elapsed());
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  wait_for_process(sleeper);
  ::kill(opening_process, SIGCONT);
  wait_for_process(opening_process);
  return {{first_call_metric, milliseconds[0]},
          {fresh_open_metric, milliseconds[1]},
          {other_write_metric, longest_write.count() * 1e3}};
}

}  // namespace

void run_processes_suite(const Settings& settings) {
  std::vector<Target> targets;
  std::optional<double> rate_of_four;
  for (const SharingCase& sharing_case :
       {SharingCase{"4-read-mostly", 4, 90}, {"4-mixed", 4, 50}, {"32-read-mostly", 32, 90}}) {
    if (!is_selected(sharing_case.name, settings.cases)) continue;
    std::cerr << "case " << sharing_case.name << '\n';
    const Results results = run_sharing_case(sharing_case, settings);
    if (results.get_trials().empty()) continue;
    print_table(make_table(sharing_case.name, results,
                           {{total_rate_metric, 0}, {slowest_share_metric, 2}}));
    const std::optional<double> rate = results.get_value(ttlstore_engine, total_rate_metric);
    const auto add_target = [&](const std::string& name, std::optional<double> divisor,
                                double limit) {
      targets.push_back({std::format("{}: operations / {}", sharing_case.name, name),
                         compute_ratio(rate, divisor), Bound::at_least, limit, 2});
    };
    if (sharing_case.process_count > 4) {
      add_target("those of 4", rate_of_four, 1.0 / 3);
      continue;
    }
    if (sharing_case.get_percent == 90) rate_of_four = rate;
    for (const auto& [peer, limit] : {std::pair("lmdb-indexed", 2), {"sqlite", 10}, {"redis", 10}})
      add_target(peer, results.get_value(peer, total_rate_metric), limit);
  }
  if (is_selected("sleeper", settings.cases) && is_selected(ttlstore_engine, settings.engines)) {
    const auto key_count = static_cast<std::uint32_t>(settings.keys.value_or(shared_key_count));
    const Results results =
        run_trials({{ttlstore_engine, std::bind_front(measure_sleeper, key_count)}}, settings);
    print_table(
        make_table("sleeper", results,
                   {{first_call_metric, 1}, {fresh_open_metric, 1}, {other_write_metric, 2}}));
    targets.push_back({"sleeper: first call / fresh open",
                       compute_ratio(results.get_value(ttlstore_engine, first_call_metric),
                                     results.get_value(ttlstore_engine, fresh_open_metric)),
                       Bound::at_most, 1, 2});
  }
  if (!targets.empty()) print_targets(targets, !settings.keys);
}

}  // namespace ttlstore::bench
