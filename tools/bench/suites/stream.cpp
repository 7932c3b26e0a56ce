// Range reads and streaming of values that are too large to copy whole.
#include <format>
#include <fstream>
#include <functional>
#include <stdexcept>

#include <ttlstore/snapshot.hpp>

#include "engines/ttlstore.hpp"
#include "harness/latency_histogram.hpp"
#include "harness/periodic_task.hpp"
#include "harness/timed_loop.hpp"
#include "harness/trials.hpp"
#include "suites/sized_cases.hpp"
#include "suites/suites.hpp"
#include "workloads/data_set.hpp"

namespace ttlstore::bench {
namespace {

using std::filesystem::path;

constexpr std::string_view large_value_key = "large-value";
constexpr std::size_t range_read_size = 4_KiB;
constexpr std::size_t stream_chunk_size = 256_KiB;
constexpr std::uint32_t small_call_key_count = 1'000;

constexpr const char* range_time_metric = "4 KiB range, us";
constexpr const char* whole_time_metric = "4 KiB value, us";
constexpr const char* range_ratio_metric = "Range / value";

constexpr std::array stream_phases{"write", "read", "dump"};
constexpr const char* stream_rate_metric = "MB/s";
constexpr const char* added_resident_metric = "Added resident, MiB";
constexpr const char* added_anonymous_metric = "Added anonymous, MiB";
constexpr const char* small_call_count_metric = "Small calls";
constexpr const char* small_call_p999_metric = "p99.9, us";
constexpr const char* small_call_worst_metric = "Worst, us";

std::string get_stream_metric(const char* phase, const char* metric) {
  return std::format("{}: {}", phase, metric);
}

// Compares ranges of one value of `total_bytes` with small values of the same total size.
Metrics measure_ranges(std::uint64_t total_bytes, const Settings& settings, const path& directory,
                       std::uint64_t seed) {
  Ttlstore engine(directory, {.max_memory = get_scaled_memory(settings)});
  Store& store = engine.get_store();
  const ValueCorpus corpus(Content::random, total_bytes, seed, 1);
  const std::string_view large_value = corpus.get_slice(0, total_bytes);
  const auto small_value_count = static_cast<std::uint32_t>(total_bytes / range_read_size);
  const auto get_small_value = [&](std::uint32_t index) {
    return large_value.substr(index * range_read_size, range_read_size);
  };
  RecordGenerator records(seed);
  store.set(large_value_key, large_value, RecordGenerator::min_ttl);
  for (std::uint32_t index = 0; index < small_value_count; ++index) {
    store.set(records.make_key(index), get_small_value(index), RecordGenerator::min_ttl);
  }
  complete_deferred_work(engine, directory);

  Random random(~seed);
  const Seconds time_limit(settings.phase_seconds.value_or(0.5));
  const auto measure_microseconds = [&](const auto& read) {
    run_timed(small_value_count, time_limit, read, 32);  // Warm-up.
    const Timing timing = run_timed(SIZE_MAX, time_limit, read, 32);
    return timing.time.count() / static_cast<double>(timing.operations) * 1e6;
  };
  const double range_time = measure_microseconds([&](std::size_t) {
    const std::uint64_t offset = random.next() % (total_bytes - range_read_size + 1);
    verify_value(large_value_key, store.get_range(large_value_key, offset, range_read_size).value(),
                 large_value.substr(offset, range_read_size));
  });
  const double whole_time = measure_microseconds([&](std::size_t) {
    const std::uint32_t index = random.next_below(small_value_count);
    const std::string_view key = records.make_key(index);
    verify_value(key, store.get(key).value(), get_small_value(index));
  });
  engine.finish();
  return {{range_time_metric, range_time},
          {whole_time_metric, whole_time},
          {range_ratio_metric, range_time / whole_time}};
}

class StreamRun {
 public:
  StreamRun(std::uint64_t value_size, const Settings& settings, path directory, std::uint64_t seed)
      : value_size_(value_size),
        directory_(std::move(directory)),
        engine_(directory_ / "store", {.max_memory = get_scaled_memory(settings)}),
        corpus_(Content::random, stream_chunk_size, seed),
        records_(seed) {}

  Metrics measure() {
    for (std::uint32_t index = 0; index < small_call_key_count; ++index) set_small_value(index);
    complete_deferred_work(engine_, directory_);
    initial_resident_bytes_ = get_resident_bytes(::getpid());
    initial_anonymous_bytes_ = get_anonymous_bytes(::getpid());

    measure_phase(stream_phases[0], &StreamRun::write_value);
    measure_phase(stream_phases[1], &StreamRun::read_value);
    measure_phase(stream_phases[2], &StreamRun::dump_store);
    engine_.finish();
    return metrics_;
  }

 private:
  [[nodiscard]] std::string_view get_chunk(std::uint64_t offset) const {
    return corpus_.get_slice(mix64(offset), std::min(stream_chunk_size, value_size_ - offset));
  }

  void write_value() {
    ValueWriter writer = engine_.get_store().open_writer(large_value_key, RecordGenerator::min_ttl);
    for (std::uint64_t offset = 0; offset < value_size_; offset += stream_chunk_size) {
      writer.write(get_chunk(offset));
    }
    writer.commit();
    engine_.flush();
    flush_file_system(directory_);
  }

  void read_value() {
    std::optional<ValueReader> reader = engine_.get_store().open_reader(large_value_key);
    if (!reader || reader->size() != value_size_)
      throw std::runtime_error("the streamed value is missing or has the wrong size");
    std::string buffer(stream_chunk_size, '\0');
    for (std::uint64_t offset = 0; offset < value_size_; offset += stream_chunk_size) {
      const std::size_t byte_count = reader->read(offset, buffer);
      verify_value(large_value_key, {buffer.data(), byte_count}, get_chunk(offset));
    }
  }

  void dump_store() {
    std::ofstream file(directory_ / "snapshot", std::ios::binary);
    const DumpResult result = dump(engine_.get_store(), file);
    file.close();
    if (!file || result.dumped != small_call_key_count + 1)
      throw std::runtime_error("the dump failed or has the wrong key count");
    flush_file_system(directory_);
  }

  void set_small_value(std::uint32_t index) {
    engine_.set(records_.make_key(index), records_.make_value(index, 1), RecordGenerator::min_ttl);
  }

  // Even call numbers are sets, and odd ones are gets.
  void make_small_call(std::uint64_t call_number) {
    const auto index = static_cast<std::uint32_t>(mix64(call_number) % small_call_key_count);
    if (call_number % 2 == 0) return set_small_value(index);
    const std::string_view key = records_.make_key(index);
    verify_value(key, engine_.get_store().get(key).value(), records_.make_value(index, 1));
  }

  void measure_phase(const char* phase, void (StreamRun::*run_phase)()) {
    std::uint64_t peak_resident = initial_resident_bytes_;
    std::uint64_t peak_anonymous = initial_anonymous_bytes_;
    PeriodicTask sampler(std::chrono::milliseconds(2), [&] {
      peak_resident = std::max(peak_resident, get_resident_bytes(::getpid()));
      peak_anonymous = std::max(peak_anonymous, get_anonymous_bytes(::getpid()));
    });
    // Without the pause, millions of fast calls would hide the stalls from the percentile.
    LatencyHistogram latencies;
    std::uint64_t call_count = 0;
    PeriodicTask caller(std::chrono::microseconds(200), [&] {
      const auto start = std::chrono::steady_clock::now();
      make_small_call(call_count++);
      latencies.add(std::chrono::steady_clock::now() - start);
    });
    const Stopwatch watch;
    (this->*run_phase)();
    const Seconds time = watch.get_elapsed();
    caller.stop();
    sampler.stop();

    const auto record_metric = [&](const char* metric, double value) {
      metrics_[get_stream_metric(phase, metric)] = value;
    };
    record_metric(stream_rate_metric, to_mb(value_size_) / time.count());
    record_metric(added_resident_metric, to_mib(peak_resident - initial_resident_bytes_));
    record_metric(added_anonymous_metric, to_mib(peak_anonymous - initial_anonymous_bytes_));
    record_metric(small_call_count_metric, static_cast<double>(call_count));
    record_metric(small_call_p999_metric, latencies.get_quantile(0.999));
    record_metric(small_call_worst_metric, latencies.get_quantile(1));
  }

  std::uint64_t value_size_;
  path directory_;
  Ttlstore engine_;
  ValueCorpus corpus_;
  RecordGenerator records_;
  std::uint64_t initial_resident_bytes_ = 0;
  std::uint64_t initial_anonymous_bytes_ = 0;
  Metrics metrics_;
};

void run_range_case(const Settings& settings, std::vector<Target>& targets) {
  const std::uint64_t value_size = std::min(max_value_size, settings.scale_bytes(200_MiB));
  const Results results = run_trials(
      {{ttlstore_engine, std::bind_front(measure_ranges, value_size, settings)}}, settings);
  print_paragraph("`range` has a value of " + format_number(to_mib(value_size)) + " MiB.");
  print_table(make_table(
      "range", results, {{range_time_metric, 2}, {whole_time_metric, 2}, {range_ratio_metric, 2}}));
  targets.push_back({"range: 4 KiB range / 4 KiB value",
                     results.get_value(ttlstore_engine, range_ratio_metric), Bound::at_most, 10,
                     2});
}

void run_stream_case(const Settings& settings, std::vector<Target>& targets) {
  const std::uint64_t value_size = settings.scale_bytes(4_GiB);
  const auto measure = [&](const path& directory, std::uint64_t seed) {
    return StreamRun(value_size, settings, directory, seed).measure();
  };
  const Results results = run_trials({{ttlstore_engine, measure}}, settings);

  Table table{{"4GiB"}};
  const std::array metrics{stream_rate_metric,     added_resident_metric,
                           added_anonymous_metric, small_call_count_metric,
                           small_call_p999_metric, small_call_worst_metric};
  table.front().append_range(metrics);
  for (const char* phase : stream_phases) {
    Row& row = table.emplace_back(Row{phase});
    for (const char* metric : metrics) {
      row.push_back(format_summary(
          results.get_summary(ttlstore_engine, get_stream_metric(phase, metric)), 0));
    }
    const std::string memory = get_stream_metric(phase, added_resident_metric);
    const std::string latency = get_stream_metric(phase, small_call_p999_metric);
    targets.push_back({memory, results.get_value(ttlstore_engine, memory, &SampleSummary::max),
                       Bound::under, 32, 1});
    targets.push_back(
        {latency, results.get_value(ttlstore_engine, latency), Bound::under, 1000, 0});
  }
  print_paragraph("`4GiB` has a value of " + format_number(to_mib(value_size)) + " MiB.");
  print_table(table);
}

}  // namespace

void run_stream_suite(const Settings& settings) {
  if (skip_without_ttlstore(settings)) return;
  std::vector<Target> targets;
  if (is_selected("range", settings.cases)) run_range_case(settings, targets);
  if (is_selected("4GiB", settings.cases)) run_stream_case(settings, targets);
  print_sized_targets(targets, settings);
}

}  // namespace ttlstore::bench
