#include "suites/case.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <stdexcept>
#include <thread>

#include "harness/disk.hpp"
#include "harness/periodic_task.hpp"
#include "harness/process.hpp"
#include "suites/deferred_work.hpp"
#include "suites/suites.hpp"
#include "workloads/workload.hpp"

namespace ttlstore::bench {
namespace {

using namespace std::chrono_literals;

constexpr auto expiry_interval = 100ms;  // The period of ttlstore's expiry cycle.
constexpr std::uint32_t keys_per_due_key = 20;
constexpr auto due_key_insert_time = 15us;

class CaseRun {
 public:
  CaseRun(const Case& bench_case, const EngineType& kind, const std::filesystem::path& directory,
          std::uint64_t seed)
      : case_(bench_case),
        kind_(kind),
        directory_(directory),
        workload_(bench_case.profile, bench_case.keys, seed) {}

  Metrics measure() {
    fill(case_.phases.front());
    for (const Phase& phase : std::span(case_.phases).subspan(1)) {
      prepare_phase(phase);
      time_phase(phase, Seconds(phase.seconds));
      if (phase.has_expiry()) verify_removal();
    }
    workload_.verify_sample(*engine_);
    close();
    metrics_[disk_at_end_metric] = to_mb(get_allocated_bytes(directory_));
    return metrics_;
  }

 private:
  [[nodiscard]] bool is_baseline() const { return kind_.name != ttlstore_engine; }

  void open(Sync sync) {
    engine_ = kind_.open({.directory = directory_,
                          .keys = case_.keys,
                          .max_memory = memory_budget,
                          .max_ttl = case_.profile.get_max_ttl(),
                          .value_size = case_.profile.value_size,
                          .is_compressible = case_.profile.is_compressible,
                          .sync = sync});
    if (is_baseline() && case_.baselines_sync_each_second) {
      syncer_.emplace(1s, [this] { sync_files(directory_); });
    }
  }

  void close() {
    if (syncer_) syncer_->stop();
    syncer_.reset();
    engine_->finish();
    engine_.reset();
  }

  void fill(const Phase& phase) {
    if (case_.sync == Sync::always) return fill_without_syncs();
    const std::int64_t written_before = get_bytes_written();
    const auto memory_before = static_cast<double>(get_anonymous_bytes(::getpid()));
    open(case_.sync);
    workload_.plan_phase(phase, *engine_);
    time_phase(phase, kind_.has_slow_fill ? Seconds(phase.seconds) : Seconds::max());
    if (!workload_.complete_fill(*engine_)) {
      metrics_[amplification_metric] =
          static_cast<double>(get_bytes_written() - written_before) /
          static_cast<double>(case_.profile.get_data_bytes(case_.keys));
    }
    wait_for_background_threads();
    metrics_[disk_after_fill_metric] = to_mb(get_allocated_bytes(directory_));
    if (engine_->count_hot_keys() == case_.keys) {
      const double memory = static_cast<double>(get_anonymous_bytes(::getpid())) - memory_before;
      metrics_[key_overhead_metric] =
          memory / case_.keys - static_cast<double>(case_.profile.get_data_bytes(1));
    }
  }

  void fill_without_syncs() {
    open(Sync::no);
    workload_.complete_fill(*engine_);
    close();
    sync_files(directory_);
    open(case_.sync);
    wait_for_background_threads();
  }

  void prepare_phase(const Phase& phase) {
    if (phase.setup == PhaseSetup::ten_overwrites) {
      for (int round = 0; round < 10; ++round) workload_.overwrite_all(*engine_);
      wait_for_background_threads();
    }
    if (phase.setup == PhaseSetup::dropped_cache) {
      close();
      drop_from_page_cache(directory_);
      open(case_.sync);
      wait_for_background_threads();
    }
    workload_.plan_phase(phase, *engine_);
    if (phase.setup == PhaseSetup::mass_deadline) {
      const std::uint32_t count = case_.keys / keys_per_due_key;
      const TimePoint deadline = ceil<std::chrono::milliseconds>(std::chrono::system_clock::now() +
                                                                 count * due_key_insert_time);
      workload_.add_keys_due_at(*engine_, count, deadline);
      std::this_thread::sleep_until(deadline);
    }
  }

  // The phase's time and CPU usage include the work that it causes or defers.
  void time_phase(const Phase& phase, Seconds limit) {
    const Seconds thread_cpu_before = get_thread_cpu_time();
    const Seconds background_before = get_background_cpu_time();
    const Stopwatch watch;
    std::optional<PeriodicTask> expirer;
    if (phase.has_expiry() && is_baseline()) {
      expirer.emplace(expiry_interval, [this] { engine_->remove_expired(); });
    }
    const PhaseResult result = workload_.run(limit);
    const Seconds call_time = watch.get_elapsed();
    if (expirer) expirer->stop();
    if (phase.has_expiry()) engine_->remove_expired();
    Seconds total = watch.get_elapsed();
    // A latency phase has no rate to report, and the next one should start in its steady state.
    const bool has_deferred_writes = phase.set_ratio > 0 && !phase.times_each_call;
    total += has_deferred_writes ? complete_deferred_work(*engine_, directory_)
                                 : wait_for_background_threads();
    const Seconds thread_cpu = get_thread_cpu_time() - thread_cpu_before;
    const Seconds cpu = thread_cpu + get_background_cpu_time() - background_before;
    workload_.cancel_pending();

    const auto operations = static_cast<double>(result.operations);
    metrics_[phase.name] = operations / total.count() / 1e3;
    metrics_[get_cpu_metric(phase)] = cpu.count() / operations * 1e6;
    metrics_[get_wait_metric(phase)] = std::round(100 * (1 - call_time / total));
    record_latencies(phase, timed_calls[0], result.sets);
    record_latencies(phase, timed_calls[1], result.gets);
  }

  void record_latencies(const Phase& phase, const char* calls, const LatencyHistogram& latencies) {
    if (latencies.empty()) return;
    for (const Quantile& quantile : reported_quantiles) {
      metrics_[get_latency_metric(phase, calls, quantile)] =
          latencies.get_quantile(quantile.fraction);
    }
  }

  void verify_removal() {
    std::this_thread::sleep_for(short_ttl + 2ms);
    engine_->remove_expired();
    if (engine_->size().value_or(case_.keys) != case_.keys) {
      throw std::runtime_error("the key count after expiry differs from the live key count");
    }
    wait_for_background_threads();
  }

  const Case& case_;
  const EngineType& kind_;
  std::filesystem::path directory_;
  Workload workload_;
  std::unique_ptr<Engine> engine_;
  std::optional<PeriodicTask> syncer_;
  Metrics metrics_;
};

}  // namespace

Metrics measure_case(const Case& bench_case, const EngineType& kind,
                     const std::filesystem::path& directory, std::uint64_t seed) {
  return CaseRun(bench_case, kind, directory, seed).measure();
}

}  // namespace ttlstore::bench
