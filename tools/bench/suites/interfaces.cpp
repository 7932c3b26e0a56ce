// Interface overhead: the C API's calls, and the C++ header's compile time.
#include <fstream>
#include <functional>

#include "harness/launch.hpp"
#include "harness/process.hpp"
#include "harness/trials.hpp"
#include "suites/suites.hpp"
#include "workloads/workload.hpp"

namespace ttlstore::bench {
namespace {

using std::filesystem::path;

constexpr std::uint32_t default_interface_keys = 1'000'000;
constexpr int slices = 41;
constexpr std::array compared_phases{get_phase.with_duration(0.005),
                                     overwrite_phase.with_duration(0.005)};
constexpr const char* include_metric = "Including ttlstore.hpp, s";

// A filled store behind one API.
class ApiClient {
 public:
  ApiClient(decltype(open_ttlstore)* open, std::uint32_t keys, const path& directory,
            std::uint64_t seed)
      : engine_(open({.directory = directory, .max_memory = memory_budget})),
        workload_({}, keys, seed) {
    workload_.complete_fill(*engine_);
  }

  double measure_rate(const Phase& slice) {
    workload_.plan_phase(slice, *engine_);
    const Stopwatch watch;
    const auto operations = static_cast<double>(workload_.run(Seconds::max()).operations);
    return operations / watch.get_elapsed().count();
  }

  void finish() {
    workload_.verify_sample(*engine_);
    engine_->finish();
  }

 private:
  std::unique_ptr<Engine> engine_;
  Workload workload_;
};

// The variance between processes exceeds the difference between the APIs, so one process alternates
// between them in short slices.
Metrics measure_c_over_cpp(std::uint32_t keys, const path& directory, std::uint64_t seed) {
  ApiClient cpp(open_ttlstore, keys, directory / "cpp", seed);
  ApiClient c(open_ttlstore_c, keys, directory / "c", seed);
  wait_for_background_threads();
  Metrics metrics;
  for (const Phase& phase : compared_phases) {
    std::vector<double> ratios;
    for (int slice = 0; slice < slices; ++slice) {
      const double cpp_rate = cpp.measure_rate(phase);
      ratios.push_back(c.measure_rate(phase) / cpp_rate);
    }
    metrics[phase.name] = compute_median(std::move(ratios));
  }
  cpp.finish();
  c.finish();
  return metrics;
}

Metrics measure_include(const path& directory, std::uint64_t /*seed*/) {
  const auto compile = [&](const char* text) {
    std::ofstream(directory / "user.cpp") << text;
    return time_program({TTLSTORE_COMPILER, "-std=c++20", "-O2", "-I", TTLSTORE_INCLUDE_DIRECTORY,
                         "-c", directory / "user.cpp", "-o", directory / "user.o"},
                        directory / "log");
  };
  const char* include = "#include <ttlstore/ttlstore.hpp>\n";
  compile(include);  // Brings the compiler and the headers into the page cache.
  return {{include_metric, (compile(include) - compile("")).count()}};
}

}  // namespace

void run_interfaces_suite(const Settings& settings) {
  if (skip_without_ttlstore(settings)) return;
  const Trial api{"C API / C++ API", std::bind_front(measure_c_over_cpp,
                                                     settings.get_keys_or(default_interface_keys))};
  const Trial header{"C++ header", measure_include};
  const Results rates = run_trials({api}, settings);
  const Results times = run_trials({header}, settings);

  std::vector<Column> columns;
  std::vector<Target> targets;
  for (const Phase& phase : compared_phases) {
    columns.push_back({phase.name, 3});
    targets.push_back({api.name + ": " + phase.name, rates.get_value(api.name, phase.name),
                       Bound::at_least, 0.95, 3});
  }
  targets.push_back(
      {include_metric, times.get_value(header.name, include_metric), Bound::under, 1, 2});
  print_table(make_table("Rates", rates, columns));
  print_targets(targets, !settings.keys);
}

}  // namespace ttlstore::bench
