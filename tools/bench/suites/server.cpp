// Compares `ttlstore-server` with Redis with AOF, using redis-benchmark on loopback.
#include <sys/wait.h>

#include <functional>
#include <regex>
#include <stdexcept>
#include <thread>

#include "harness/disk.hpp"
#include "harness/launch.hpp"
#include "harness/redis_server.hpp"
#include "harness/trials.hpp"
#include "harness/ttlstore_server.hpp"
#include "suites/suites.hpp"
#include "workloads/record_generator.hpp"

namespace ttlstore::bench {
namespace {

using std::filesystem::path;

constexpr std::uint32_t default_served_keys = 1'000'000;
constexpr std::uint64_t pipeline_length = 32;

constexpr const char* pipelined_set_metric = "SET, pipeline of 32, k/s";
constexpr const char* pipelined_get_metric = "GET, pipeline of 32, k/s";
constexpr const char* pipelined_get_cpu_metric = "Server's CPU for each, µs";
constexpr const char* single_set_metric = "SET, k/s";
constexpr const char* single_get_metric = "GET, k/s";
constexpr const char* hit_rate_metric = "Hits, %";

// The first group of `pattern` in `text`, if it is there.
std::optional<std::string> find_capture(const std::string& text, const std::string& pattern) {
  std::smatch match;
  if (!std::regex_search(text, match, std::regex(pattern))) return std::nullopt;
  return match[1];
}

// Runs redis-benchmark and redis-cli against one server.
class RedisTools {
 public:
  RedisTools(const path& directory, std::string port, std::uint32_t keys)
      : directory_(directory), port_(std::move(port)), keys_(keys) {}

  // In thousands of requests a second, from 50 clients on random keys.
  double measure_rate(const std::string& test, std::uint64_t requests,
                      std::uint64_t pipeline) const {
    const std::string table =
        run_tool({"redis-benchmark", "-p", port_, "--csv", "-t", test, "-r", std::to_string(keys_),
                  "-n", std::to_string(requests), "-P", std::to_string(pipeline), "-d",
                  std::to_string(RecordGenerator::value_size)});
    return std::stod(find_capture(table, test + "\",\"([0-9.]+)").value()) / 1e3;
  }

  [[nodiscard]] double read_info(const std::string& field) const {
    const std::string text = run_tool({"redis-cli", "-p", port_, "INFO"});
    return std::stod(find_capture(text, "\n" + field + ":([0-9.]+)").value());
  }

  [[nodiscard]] double read_cpu_seconds() const {
    return read_info("used_cpu_sys") + read_info("used_cpu_user");
  }

  // Waits for checkpoints or an AOF rewrite, so that they do not affect the next phase.
  void wait_for_idle_server() const {
    double before = 0;
    double now = read_cpu_seconds();
    while (now - before > 0.02 || read_info("aof_rewrite_in_progress") != 0) {
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
      before = std::exchange(now, read_cpu_seconds());
    }
    flush_file_system(directory_);
  }

 private:
  [[nodiscard]] std::string run_tool(const std::vector<std::string>& command) const {
    const path log = directory_ / "tool.log";
    time_program(command, log);
    return read_log(log);
  }

  path directory_;
  std::string port_;
  std::uint32_t keys_;
};

Metrics measure_serving(std::uint32_t keys, const path& directory, const std::string& port) {
  const RedisTools tools(directory, port, keys);
  const std::uint64_t pipelined_requests = std::uint64_t{3} * keys;
  const std::uint64_t single_requests = keys / 5 + 1;
  Metrics metrics;
  metrics[pipelined_set_metric] = tools.measure_rate("SET", pipelined_requests, pipeline_length);
  tools.wait_for_idle_server();

  const double cpu_before = tools.read_cpu_seconds();
  metrics[pipelined_get_metric] = tools.measure_rate("GET", pipelined_requests, pipeline_length);
  const double cpu = tools.read_cpu_seconds() - cpu_before;
  const double hits = tools.read_info("keyspace_hits");
  const double gets = hits + tools.read_info("keyspace_misses");
  metrics[pipelined_get_cpu_metric] = 1e6 * cpu / gets;
  metrics[hit_rate_metric] = 100 * hits / gets;

  metrics[single_get_metric] = tools.measure_rate("GET", single_requests, 1);
  metrics[single_set_metric] = tools.measure_rate("SET", single_requests, 1);
  return metrics;
}

Metrics measure_ttlstore_server(std::uint32_t keys, const path& directory, std::uint64_t /*seed*/) {
  const ServerProcess server =
      start_ttlstore_server(directory / "store", memory_budget, directory / "server.log");
  Metrics metrics = measure_serving(keys, directory, server.port);
  ::kill(server.process, SIGKILL);
  ::waitpid(server.process, nullptr, 0);
  return metrics;
}

Metrics measure_redis_server(std::uint32_t keys, const path& directory, std::uint64_t /*seed*/) {
  RedisServer redis(directory, {.arguments = {"--appendonly", "yes", "--appendfsync", "everysec"},
                                .on_loopback = true});
  Metrics metrics = measure_serving(keys, directory, std::to_string(redis.get_port()));
  redis.call({"CONFIG", "SET", "appendonly", "no"});  // A rewrite would outlive the server.
  return metrics;
}

}  // namespace

void run_server_suite(const Settings& settings) {
  if (skip_without_ttlstore(settings)) return;
  const std::uint32_t keys = settings.keys.value_or(default_served_keys);
  const Trial ttlstore_trial{"ttlstore-server", std::bind_front(measure_ttlstore_server, keys)};
  const Trial redis{"Redis, appendfsync everysec", std::bind_front(measure_redis_server, keys)};
  const Results results = run_trials({ttlstore_trial, redis}, settings);
  const auto ratio = [&](const char* metric) {
    return results.get_ratio(ttlstore_trial.name, redis.name, metric);
  };

  print_paragraph("redis-benchmark with 50 clients on loopback, over " + format_number(keys) +
                  " keys with values of 100 bytes.");
  print_table(make_table("Server", results,
                         {{single_set_metric, 1},
                          {single_get_metric, 1},
                          {pipelined_set_metric, 0},
                          {pipelined_get_metric, 0},
                          {pipelined_get_cpu_metric, 2},
                          {hit_rate_metric, 0}}));
  print_targets({{"SET / Redis's", ratio(single_set_metric), Bound::at_least, 1, 2},
                 {"GET / Redis's", ratio(single_get_metric), Bound::at_least, 1, 2},
                 {"Pipelined SET / Redis's", ratio(pipelined_set_metric), Bound::at_least, 2, 2},
                 {"CPU for a pipelined GET / Redis's", ratio(pipelined_get_cpu_metric),
                  Bound::at_most, 0.5, 2}},
                keys == default_served_keys);
}

}  // namespace ttlstore::bench
