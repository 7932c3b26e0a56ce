// Large incompressible values of one size, without a quota.
#include <format>
#include <functional>
#include <iostream>
#include <numeric>
#include <stdexcept>

#include "engines/ttlstore.hpp"
#include "harness/timed_loop.hpp"
#include "harness/trials.hpp"
#include "suites/sized_cases.hpp"
#include "suites/suites.hpp"
#include "workloads/data_set.hpp"
#include "workloads/phases.hpp"

namespace ttlstore::bench {
namespace {

using std::filesystem::path;

constexpr std::uint64_t default_value_bytes = 512_MiB;

constexpr const char* fill_rate_metric = "Fill, MB/s";
constexpr const char* overwrite_rate_metric = "Overwrite, MB/s";
constexpr const char* get_rate_metric = "Get, MB/s";
constexpr const char* view_rate_metric = "get_view, MB/s";
constexpr const char* final_disk_metric = "Disk / data";

class ValuesRun {
 public:
  ValuesRun(Engine& engine, std::size_t value_size, std::uint64_t total_bytes, path directory,
            std::uint64_t seed)
      : engine_(engine),
        value_size_(value_size),
        directory_(std::move(directory)),
        data_(Content::random, {value_size}, total_bytes, seed),
        client_(engine, data_),
        random_(~seed),
        order_(data_.get_key_count()),
        versions_(data_.get_key_count()) {
    std::ranges::iota(order_, std::uint32_t{0});
  }

  Metrics measure(const Settings& settings, Seconds overwrite_time_limit) {
    complete_deferred_work(engine_, directory_);
    const std::int64_t written_before = get_bytes_written();
    Metrics metrics{{fill_rate_metric, measure_sets(Seconds::max())}};
    if (is_selected(overwrite_phase.name, settings.phases))
      metrics[overwrite_rate_metric] = measure_sets(overwrite_time_limit);
    const std::size_t record_size = RecordGenerator::key_size + value_size_;
    metrics[written_ratio_metric] = static_cast<double>(get_bytes_written() - written_before) /
                                    static_cast<double>(set_count_ * record_size);
    metrics[final_disk_metric] = static_cast<double>(get_allocated_bytes(directory_)) /
                                 static_cast<double>(order_.size() * record_size);

    for (const std::uint32_t index : order_) require_hit(client_.get(index, versions_[index]));
    if (is_selected(get_phase.name, settings.phases)) {
      const Seconds time_limit(settings.phase_seconds.value_or(0.5));
      metrics[get_rate_metric] =
          measure_gets(std::bind_front(&DataSetClient::get, &client_), time_limit);
      if (auto* own_engine = dynamic_cast<Ttlstore*>(&engine_)) {
        metrics[view_rate_metric] = measure_gets(
            std::bind_front(&DataSetClient::get_view, &client_, std::ref(own_engine->get_store())),
            time_limit);
      }
    }
    engine_.finish();
    return metrics;
  }

 private:
  static void require_hit(bool is_hit) {
    if (!is_hit) throw std::runtime_error("a get missed a key that was set");
  }

  // Sets the next version of every key, in a new random order. Returns MB/s.
  double measure_sets(Seconds time_limit) {
    for (std::uint32_t count = data_.get_key_count(); count > 1; --count)
      std::swap(order_[count - 1], order_[random_.next_below(count)]);
    const auto set_key = [&](std::size_t position) {
      client_.set(order_[position], ++versions_[order_[position]]);
    };
    const Timing timing = run_timed(order_.size(), time_limit, set_key, 32);
    const Seconds time = timing.time + complete_deferred_work(engine_, directory_);
    set_count_ += timing.operations;
    return to_mb(timing.operations * value_size_) / time.count();
  }

  // `get` takes an index and a version, and returns whether it was a hit. Returns MB/s.
  double measure_gets(const auto& get, Seconds time_limit) {
    const auto get_random_key = [&](std::size_t) {
      const std::uint32_t index = random_.next_below(data_.get_key_count());
      require_hit(get(index, versions_[index]));
    };
    const Timing timing = run_timed(SIZE_MAX, time_limit, get_random_key, 32);
    return to_mb(timing.operations * value_size_) / timing.time.count();
  }

  Engine& engine_;
  std::size_t value_size_;
  path directory_;
  DataSet data_;
  DataSetClient client_;
  Random random_;
  std::vector<std::uint32_t> order_;
  std::vector<std::uint32_t> versions_;
  std::uint64_t set_count_ = 0;
};

Results run_values_case(std::size_t value_size, std::uint64_t total_bytes,
                        const Settings& settings) {
  std::vector<Trial> trials;
  const auto add_engine = [&](const char* name, auto* open_engine,
                              Seconds overwrite_time_limit = Seconds::max()) {
    if (!is_selected(name, settings.engines)) return;
    trials.push_back(
        {name, [&, open_engine, overwrite_time_limit](const path& directory, std::uint64_t seed) {
           const auto engine = open_engine({.directory = directory,
                                            .max_memory = get_scaled_memory(settings),
                                            .value_size = value_size,
                                            .is_compressible = false});
           return ValuesRun(*engine, value_size, total_bytes, directory, seed)
               .measure(settings, overwrite_time_limit);
         }});
  };
  add_engine(ttlstore_engine, open_ttlstore);
  // Replacing 131,072 files can take minutes, at a constant cost for each.
  add_engine(files_engine, open_files, Seconds(3));
  add_engine("sqlite", open_sqlite);
  add_engine("lmdb-bare", open_bare_lmdb);
  add_engine("rocksdb", open_rocksdb_blobs);
  return run_trials(trials, settings);
}

void add_values_targets(const std::string& case_name, const Results& results,
                        std::vector<Target>& targets) {
  const auto add_target = [&](const char* name, const char* metric, std::optional<double> peer_rate,
                              double limit) {
    targets.push_back({case_name + ": " + name,
                       compute_ratio(results.get_value(ttlstore_engine, metric), peer_rate),
                       Bound::at_least, limit, 2});
  };
  const std::vector<std::string> peers{files_engine, "sqlite", "lmdb-bare", "rocksdb"};
  add_target("fill / best peer", fill_rate_metric, get_best_value(results, peers, fill_rate_metric),
             1.25);
  add_target("overwrite / best peer", overwrite_rate_metric,
             get_best_value(results, peers, overwrite_rate_metric), 1.5);
  add_target("get_into / files", get_rate_metric, results.get_value(files_engine, get_rate_metric),
             1);
  add_target("get_view / lmdb-bare's get", view_rate_metric,
             results.get_value("lmdb-bare", get_rate_metric), 1);
}

}  // namespace

void run_values_suite(const Settings& settings) {
  const std::vector<std::pair<std::string, std::size_t>> cases{
      {"4KiB", 4_KiB}, {"32KiB", 32_KiB}, {"256KiB", 256_KiB}, {"4MiB", 4_MiB}};
  const std::uint64_t total_bytes = settings.scale_bytes(default_value_bytes);
  std::vector<Target> targets;
  for (const auto& [name, default_size] : cases) {
    if (!is_selected(name, settings.cases)) continue;
    const std::size_t value_size = settings.value_size.value_or(default_size);
    std::cerr << "case " << name << '\n';
    const Results results = run_values_case(value_size, total_bytes, settings);
    if (results.get_trials().empty()) continue;

    print_paragraph(std::format("`{}` has {} MiB of values of {} bytes.", name,
                                format_number(to_mib(total_bytes)),
                                format_number(static_cast<double>(value_size))));
    print_table(make_table(name, results,
                           {{fill_rate_metric, 0},
                            {overwrite_rate_metric, 0},
                            {get_rate_metric, 0},
                            {view_rate_metric, 0},
                            {written_ratio_metric, 2},
                            {final_disk_metric, 2},
                            {peak_memory_metric, 0}}));
    add_values_targets(name, results, targets);
  }
  print_sized_targets(targets, settings);
}

}  // namespace ttlstore::bench
