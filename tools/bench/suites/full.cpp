// A cache at its quota: each request is a get, and a set on a miss.
#include <algorithm>
#include <format>
#include <functional>
#include <future>
#include <iostream>
#include <stdexcept>

#include "engines/ttlstore.hpp"
#include "harness/timed_loop.hpp"
#include "harness/trials.hpp"
#include "suites/replay.hpp"
#include "suites/sized_cases.hpp"
#include "suites/suites.hpp"
#include "workloads/data_set.hpp"
#include "workloads/phases.hpp"

namespace ttlstore::bench {
namespace {

using std::filesystem::path;

constexpr double request_zipf_exponent = 0.9;
constexpr double value_size_sigma = 1.5;
constexpr std::uint64_t data_set_capacities = 8;
constexpr std::uint64_t warm_up_capacities = 2;
constexpr std::uint64_t nominal_compression_ratio = 4;
constexpr std::uint64_t min_cache_quota = 4_MiB;

constexpr const char* request_rate_metric = "Thousand requests/s";
constexpr const char* live_share_metric = "Live data, % of cap";
constexpr const char* peak_disk_metric = "Peak disk, % of cap";
constexpr const char* reader_scaling_metric = "Two readers / one";

struct CacheTargets {
  double min_speedup;
  double max_written_ratio;
  std::optional<double> min_live_percent{};
};

struct CacheCase {
  std::string name;
  SizeDistribution sizes;
  std::uint64_t cap;
  Content content = Content::random;
  bool limits_key_count = false;  // ttlstore has max_keys and allkeys_lru, and no max_disk.
  std::vector<std::string> peers{};
  std::optional<CacheTargets> targets{};

  // The unit of the workload's size: about the bytes that the cache can hold.
  [[nodiscard]] std::uint64_t get_capacity() const {
    return content == Content::random ? cap : nominal_compression_ratio * cap;
  }
};

std::vector<CacheCase> make_cache_cases() {
  const auto make_large_case = [](const char* name, std::size_t median) {
    return CacheCase{.name = name,
                     .sizes = {median, value_size_sigma},
                     .cap = 512_MiB,
                     .peers = {files_engine, "sqlite", "rocksdb"},
                     .targets = CacheTargets{1.5, 1.5, 88}};
  };
  return {
      make_large_case("8KiB", 8_KiB),
      make_large_case("64KiB", 64_KiB),
      {.name = "200B",
       .sizes = {200},
       .cap = 64_MiB,
       .peers = {"sqlite", "rocksdb"},
       .targets = CacheTargets{2, 3}},
      {.name = "json", .sizes = {2_KiB, value_size_sigma}, .cap = 32_MiB, .content = Content::json},
      {.name = "json-200B", .sizes = {200}, .cap = 8_MiB, .content = Content::json},
      {.name = "html",
       .sizes = {16_KiB, value_size_sigma},
       .cap = 64_MiB,
       .content = Content::html},
      {.name = "max-keys", .sizes = {200}, .cap = 16_MiB, .limits_key_count = true}};
}

// Samples a directory's size on the calling thread, using at most 2% of that thread's time.
class DiskSampler {
 public:
  explicit DiskSampler(path directory) : directory_(std::move(directory)) {}

  void sample_if_due() {
    const Seconds start = watch_.get_elapsed();
    if (start < 50 * sampling_time_) return;
    peak_bytes_ = std::max(peak_bytes_, get_allocated_bytes(directory_));
    sampling_time_ += watch_.get_elapsed() - start;
  }

  [[nodiscard]] std::uint64_t get_peak_bytes() const { return peak_bytes_; }
  [[nodiscard]] Seconds get_sampling_time() const { return sampling_time_; }

 private:
  path directory_;
  Stopwatch watch_;
  Seconds sampling_time_{};
  std::uint64_t peak_bytes_ = 0;
};

class CacheRun {
 public:
  CacheRun(EvictingEngine& engine, const CacheCase& cache_case, path directory, std::uint64_t seed)
      : engine_(engine),
        case_(cache_case),
        directory_(std::move(directory)),
        data_(cache_case.content, cache_case.sizes, data_set_capacities * cache_case.get_capacity(),
              seed),
        client_(engine, data_),
        zipf_(data_.get_key_count(), request_zipf_exponent),
        random_(~seed) {}

  // Unless `is_warm_up_sampled`, the peak disk use excludes the warm-up, which is a bulk load.
  Metrics measure_requests(bool is_warm_up_sampled) {
    std::uint64_t peak_disk = 0;
    engine_.run_bulk_load([&] {
      const RequestTotals warm_up = run_requests(warm_up_capacities * case_.get_capacity());
      if (is_warm_up_sampled) peak_disk = warm_up.peak_disk;
    });
    complete_deferred_work(engine_, directory_);

    const std::int64_t written_before = get_bytes_written();
    const RequestTotals totals = run_requests(case_.get_capacity());
    const Seconds time = totals.time + complete_deferred_work(engine_, directory_);
    const auto written_bytes = static_cast<double>(get_bytes_written() - written_before);
    peak_disk = std::max({peak_disk, totals.peak_disk, get_allocated_bytes(directory_)});
    return {{request_rate_metric, static_cast<double>(totals.request_count) / time.count() / 1e3},
            {hit_ratio_metric, to_percent(totals.hit_count, totals.request_count)},
            {written_ratio_metric, written_bytes / static_cast<double>(totals.inserted_bytes)},
            {live_share_metric, to_percent(engine_.count_live_bytes(), case_.cap)},
            {peak_disk_metric, to_percent(peak_disk, case_.cap)}};
  }

  // Returns the hit rate of two threads divided by that of one. The engine must be thread-safe.
  double measure_reader_scaling(Seconds time_limit) {
    constexpr int round_count = 5;
    const Seconds round_time = time_limit / round_count;
    const std::vector<std::uint32_t> first_keys = draw_cached_keys(round_time);
    const std::vector<std::uint32_t> second_keys = draw_cached_keys(round_time);
    const auto measure_rate = [&](const std::vector<std::uint32_t>& keys) {
      DataSetClient client(engine_, data_);
      const Timing timing = run_timed(
          SIZE_MAX, round_time, [&](std::size_t count) { client.get(keys[count % keys.size()]); },
          32);
      return static_cast<double>(timing.operations) / timing.time.count();
    };
    std::vector<double> ratios;
    for (int round = 0; round < round_count; ++round) {
      const double single_rate = measure_rate(first_keys);
      auto second_rate = std::async(std::launch::async, measure_rate, std::cref(second_keys));
      const double first_rate = measure_rate(first_keys);
      ratios.push_back((first_rate + second_rate.get()) / single_rate);
    }
    return compute_median(ratios);
  }

 private:
  struct RequestTotals {
    std::uint64_t request_count = 0;
    std::uint64_t hit_count = 0;
    std::uint64_t inserted_bytes = 0;  // Keys and values.
    std::uint64_t peak_disk = 0;
    Seconds time{};
  };

  RequestTotals run_requests(std::uint64_t bytes_to_insert) {
    // A cache that holds the whole data set never misses again.
    const std::uint64_t max_request_count = std::uint64_t{100} * data_.get_key_count();
    RequestTotals totals;
    DiskSampler disk(directory_);
    std::uint64_t next_sample_bytes = 0;
    const Stopwatch watch;
    while (totals.inserted_bytes < bytes_to_insert && totals.request_count < max_request_count) {
      const std::uint32_t index = zipf_.draw_rank(random_);
      ++totals.request_count;
      if (client_.get(index)) {
        ++totals.hit_count;
        continue;
      }
      client_.set(index);
      totals.inserted_bytes += RecordGenerator::key_size + data_.get_value_size(index);
      if (totals.inserted_bytes < next_sample_bytes) continue;
      next_sample_bytes = totals.inserted_bytes + case_.cap / 256;
      disk.sample_if_due();
    }
    totals.time = watch.get_elapsed() - disk.get_sampling_time();
    totals.peak_disk = disk.get_peak_bytes();
    return totals;
  }

  std::vector<std::uint32_t> draw_cached_keys(Seconds time_limit) {
    std::vector<std::uint32_t> keys;
    run_timed(1 << 18, time_limit, [&](std::size_t) {
      const std::uint32_t index = zipf_.draw_rank(random_);
      if (client_.get(index)) keys.push_back(index);
    });
    if (keys.empty()) throw std::runtime_error("no get of the full cache was a hit");
    return keys;
  }

  EvictingEngine& engine_;
  const CacheCase& case_;
  path directory_;
  DataSet data_;
  DataSetClient client_;
  Zipf zipf_;
  Random random_;
};

Metrics measure_ttlstore_cache(const CacheCase& cache_case, const Settings& settings,
                               const path& directory, std::uint64_t seed) {
  Options options{.max_memory = get_scaled_memory(settings)};
  if (cache_case.limits_key_count) {
    options.max_keys = cache_case.cap / (RecordGenerator::key_size + cache_case.sizes.median) + 1;
    options.eviction = Eviction::allkeys_lru;
  } else {
    options.max_disk = cache_case.cap;
    options.eviction = Eviction::allkeys_adaptive;
  }
  Ttlstore engine(directory, options);
  CacheRun run(engine, cache_case, directory, seed);
  Metrics metrics = run.measure_requests(true);
  if (is_selected(zipf_get_2_phase.name, settings.phases)) {
    metrics[reader_scaling_metric] =
        run.measure_reader_scaling(Seconds(settings.phase_seconds.value_or(0.5)));
  }
  engine.finish();
  return metrics;
}

Results run_cache_case(const CacheCase& cache_case, const Settings& settings) {
  std::vector<Trial> trials;
  if (is_selected(ttlstore_engine, settings.engines)) {
    trials.push_back(
        {ttlstore_engine, std::bind_front(measure_ttlstore_cache, cache_case, settings)});
  }
  const auto add_peer = [&](const char* name, auto* open_engine) {
    if (!std::ranges::contains(settings.engines.empty() ? cache_case.peers : settings.engines,
                               name))
      return;
    trials.push_back({name, [&, open_engine](const path& directory, std::uint64_t seed) {
                        const auto engine =
                            open_engine({.directory = directory,
                                         .max_memory = get_scaled_memory(settings),
                                         .max_disk = cache_case.cap,
                                         .is_compressible = cache_case.content != Content::random});
                        Metrics metrics =
                            CacheRun(*engine, cache_case, directory, seed).measure_requests(false);
                        engine->finish();
                        return metrics;
                      }});
  };
  add_peer(files_engine, open_files);
  add_peer("sqlite", open_sqlite_lru);
  add_peer("rocksdb", open_rocksdb_fifo);
  std::cerr << "case " << cache_case.name << '\n';
  return run_trials(trials, settings);
}

void add_cache_targets(const CacheCase& cache_case, const Results& results,
                       std::vector<Target>& targets) {
  const auto add_target = [&](const char* name, std::optional<double> measured, Bound bound,
                              double limit) {
    targets.push_back({cache_case.name + ": " + name, measured, bound, limit, 2});
  };
  const auto get_own = [&](const char* metric,
                           double SampleSummary::* statistic = &SampleSummary::median) {
    return results.get_value(ttlstore_engine, metric, statistic);
  };
  if (!cache_case.limits_key_count) {
    add_target("peak disk, % of cap", get_own(peak_disk_metric, &SampleSummary::max),
               Bound::at_most, 100);
  }
  if (!cache_case.targets) return;
  add_target("requests / fastest peer",
             compute_ratio(get_own(request_rate_metric),
                           get_best_value(results, cache_case.peers, request_rate_metric)),
             Bound::at_least, cache_case.targets->min_speedup);
  add_target("written / inserted", get_own(written_ratio_metric, &SampleSummary::max),
             Bound::at_most, cache_case.targets->max_written_ratio);
  const std::optional<double> hit_ratio = get_own(hit_ratio_metric);
  const std::optional<double> best = get_best_value(results, cache_case.peers, hit_ratio_metric);
  add_target("hit ratio - best peer's, points",
             hit_ratio && best ? std::optional(*hit_ratio - *best) : std::nullopt, Bound::at_least,
             0);
  if (cache_case.targets->min_live_percent) {
    add_target("live data, % of cap", get_own(live_share_metric), Bound::at_least,
               *cache_case.targets->min_live_percent);
  }
  add_target("two readers / one", get_own(reader_scaling_metric), Bound::at_least, 1.8);
}

}  // namespace

void run_full_suite(const Settings& settings) {
  std::vector<Target> targets;
  for (CacheCase& cache_case : make_cache_cases()) {
    if (!is_selected(cache_case.name, settings.cases)) continue;
    cache_case.cap =
        std::max(min_cache_quota, settings.max_disk.value_or(settings.scale_bytes(cache_case.cap)));
    SizeDistribution& sizes = cache_case.sizes;
    sizes.median = settings.value_size.value_or(sizes.median);
    sizes.max = std::min(std::max(4_MiB, sizes.median), cache_case.cap / 16);
    const Results results = run_cache_case(cache_case, settings);
    if (results.get_trials().empty()) continue;

    print_paragraph(
        std::format("`{}` has a cap of {} MiB, and values of {}{} bytes.", cache_case.name,
                    format_number(to_mib(cache_case.cap)), sizes.sigma > 0 ? "a median of " : "",
                    format_number(static_cast<double>(std::min(sizes.median, sizes.max)))));
    print_table(make_table(cache_case.name, results,
                           {{request_rate_metric, 1},
                            {hit_ratio_metric, 2},
                            {written_ratio_metric, 2},
                            {live_share_metric, 1},
                            {peak_disk_metric, 1},
                            {reader_scaling_metric, 2},
                            {peak_memory_metric, 0}}));
    add_cache_targets(cache_case, results, targets);
  }
  print_sized_targets(targets, settings);
}

}  // namespace ttlstore::bench
