#include "suites/replicated_pair.hpp"

#include <sys/wait.h>

#include <functional>
#include <stdexcept>
#include <thread>

#include "harness/launch.hpp"
#include "harness/redis_server.hpp"
#include "harness/ttlstore_server.hpp"
#include "suites/suites.hpp"

namespace ttlstore::bench {
namespace {

using namespace std::chrono_literals;
using std::filesystem::path;

void wait_for_replica(const std::function<bool()>& is_ready) {
  for (const Stopwatch watch; !is_ready(); std::this_thread::sleep_for(1ms)) {
    if (watch.get_elapsed() > replica_timeout)
      throw std::runtime_error("timed out waiting for the replica");
  }
}

// Measures the time and loopback traffic since construction. The kernel's counter includes headers,
// acknowledgements and any unrelated loopback traffic, for both ttlstore and Redis.
class ResyncMeter {
 public:
  [[nodiscard]] Metrics read() const {
    return {{resync_time_metric, watch_.get_elapsed().count()},
            {resync_traffic_metric, (read_loopback_bytes() - bytes_) / 1e6}};
  }

 private:
  static double read_loopback_bytes() {
    double bytes = 0;
    if (std::ifstream("/sys/class/net/lo/statistics/tx_bytes") >> bytes) return bytes;
    throw std::runtime_error("cannot read the loopback interface's counter in /sys/class/net");
  }

  double bytes_ = read_loopback_bytes();
  Stopwatch watch_;
};

Metrics measure_redis_full_sync(std::uint32_t keys, const path& directory, std::uint64_t seed) {
  RecordGenerator records(seed);
  for (const char* name : {"source", "target"}) std::filesystem::create_directory(directory / name);
  RedisServer source(directory / "source",
                     {.arguments = {"--repl-diskless-sync-delay", "0"}, .on_loopback = true});
  RedisServer target(directory / "target");
  for (std::uint32_t index = 0; index < keys; ++index) {
    source.send_pipelined({"SET", records.make_key(index), records.make_value(index, 1), "PX",
                           std::to_string(records.get_ttl(index, 1).count())});
  }
  source.drain_pipeline();
  wait_until_idle(directory);

  const ResyncMeter meter;
  target.call({"REPLICAOF", "127.0.0.1", std::to_string(source.get_port())});
  wait_for_replica(
      [&] { return target.call({"INFO", "replication"})->contains("master_link_status:up"); });
  Metrics metrics = meter.read();

  if (target.call({"DBSIZE"}) != std::to_string(keys)) throw std::runtime_error("keys are missing");
  for (std::uint32_t index = 0; index < keys; index += 100) {
    const std::string_view key = records.make_key(index);
    verify_value(key, target.call({"GET", key}).value_or(""), records.make_value(index, 1));
  }
  return metrics;
}

}  // namespace

ReplicatedPair::ReplicatedPair(std::uint32_t keys, const path& directory,
                               std::uint64_t run_full_resync)
    : directory_(directory),
      source_name_(directory / "source"),
      records_(run_full_resync),
      keys_(keys),
      // Enough log for the catch-up. The replica keeps the default.
      source_(
          Store::open(source_name_, {.max_memory = memory_budget, .log_retention = unlimited})) {
  write(keys);
  wait_until_idle(directory);
}

void ReplicatedPair::write(std::uint32_t count) {
  for (const std::uint64_t end = written_ + count; written_ < end; ++written_) {
    const auto index = static_cast<std::uint32_t>(written_ % keys_);
    const auto version = static_cast<std::uint32_t>(written_ / keys_ + 1);
    source_.set(records_.make_key(index), records_.make_value(index, version),
                records_.get_ttl(index, version));
  }
}

void ReplicatedPair::start_server() {
  source_.close();
  source_ = Store::open(source_name_, {.read_only = true});
  const ServerProcess server =
      start_ttlstore_server(source_name_, memory_budget, directory_ / "server.log");
  source_name_ = "ttlstore://127.0.0.1:" + server.port;
  wait_until_idle(directory_);
}

Metrics ReplicatedPair::run_full_resync() {
  const ResyncMeter meter;
  start({"--once"});
  wait_for_exit();
  return meter.read();
}

pid_t ReplicatedPair::start_following(std::string_view expected_event) {
  start({});
  wait_for_replica([&] { return has_logged("caught up"); });
  if (!has_logged(expected_event))
    throw std::runtime_error("ttlstore replicate did not log " + std::string(expected_event));
  return process_;
}

void ReplicatedPair::stop_following() {
  ::kill(process_, SIGTERM);
  wait_for_exit();
}

void ReplicatedPair::verify() {
  Store copy = Store::open(get_target(), {.read_only = true});
  if (copy.size() != keys_) throw std::runtime_error("the replica has the wrong number of keys");
  for (std::uint32_t index = 0; index < keys_; ++index) {
    const std::string_view key = records_.make_key(index);
    if (copy.get_with_deadline(key) != source_.get_with_deadline(key).value()) {
      throw std::runtime_error("the replica differs at " + std::string(key));
    }
  }
}

void ReplicatedPair::start(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {TTLSTORE_CLI, "replicate", source_name_, get_target(),
                                       "--max-memory", std::to_string(memory_budget)});
  process_ = spawn_program(arguments, directory_ / "replicate.log");
}

void ReplicatedPair::wait_for_exit() const {
  int status = 0;
  if (::waitpid(process_, &status, 0) < 0) throw_errno("wait for ttlstore replicate");
  if (status != 0) throw std::runtime_error("ttlstore replicate failed: " + read_output());
}

std::string ReplicatedPair::read_output() const { return read_log(directory_ / "replicate.log"); }

bool ReplicatedPair::has_logged(std::string_view text) const {
  return read_output().contains(text);
}

Trial make_redis_resync_trial(std::uint32_t keys) {
  return {"Redis's full sync", std::bind_front(measure_redis_full_sync, keys)};
}

}  // namespace ttlstore::bench
