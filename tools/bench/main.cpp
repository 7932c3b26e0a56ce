#include <CLI/CLI.hpp>

#include <format>
#include <iostream>
#include <random>
#include <thread>
#include <tuple>

#include <ttlstore/store.hpp>

#include "engines/catalog.hpp"
#include "harness/child.hpp"
#include "harness/page.hpp"
#include "harness/report.hpp"
#include "suites/suites.hpp"
#include "workloads/policies.hpp"
#include "workloads/workload.hpp"

namespace ttlstore::bench {
namespace {

constexpr int exit_failure = 2;
constexpr double max_size_jitter = 0.03;

template <class Catalog>
CLI::IsMember make_name_validator(const Catalog& catalog, std::vector<std::string> names = {}) {
  names.reserve(names.size() + catalog.size());
  for (const auto& entry : catalog) names.emplace_back(entry.name);
  return CLI::IsMember(names);
}

void add_options(CLI::App& app, Settings& settings, std::vector<std::string>& suites) {
  // Takes one comma-separated argument, so that a suite name can follow it.
  const auto add_list = [&](const char* flag, std::vector<std::string>& list, const char* help) {
    return app.add_option(flag, list, help)->delimiter(',')->allow_extra_args(false);
  };
  app.add_option("suites", suites, "Suites to run (default: all)")
      ->check(make_name_validator(all_suites));
  add_list("--engines", settings.engines, "Engines to run (default: the suite's)")
      ->check(make_name_validator(get_engine_types(), {files_engine, "redis"}));
  add_list("--cases", settings.cases, "Cases to run, in suites that have several (default: all)");
  add_list("--phases", settings.phases, "Phases to run after the fill (default: all)")
      ->check(make_name_validator(all_phases));
  add_list("--traces", settings.traces, "Traces to replay (default: the suite's)");
  add_list("--policies", settings.policies, "Policies to replay them under (default: the suite's)")
      ->check(make_name_validator(all_policies));
  app.add_option("--keys", settings.keys, "Number of keys (default: the suite's)")
      ->check(CLI::Range(std::uint32_t{1}, Workload::max_keys));
  app.add_option("--scale", settings.scale, "Multiplier of the cases that are sized in bytes")
      ->check(CLI::Range(0.001, 16.0))
      ->capture_default_str();
  app.add_option("--value-size", settings.value_size,
                 "Size or median size of a value, in the cases that are sized in bytes")
      ->transform(CLI::AsSizeValue(false))
      ->check(CLI::Range(std::uint64_t{16}, 256_MiB));
  app.add_option("--max-disk", settings.max_disk, "Cap of each cache in the full suite")
      ->transform(CLI::AsSizeValue(false))
      ->check(CLI::Range(4_MiB, 8_GiB));
  app.add_option("--runs", settings.runs, "Runs to take the median of")
      ->check(CLI::Range(1, 1000))
      ->capture_default_str();
  app.add_option("--phase-seconds", settings.phase_seconds,
                 "Time limit of each phase after the fill (default: the suite's)")
      ->check(CLI::Range(0.1, 600.0));
  app.add_option("--seed", settings.seed, "Seed of keys, values and order (default: random)");
  app.add_option("--dir", settings.directory,
                 "Parent of the temporary directories (default: the suite's)")
      ->check(CLI::ExistingDirectory);
  app.add_option("--plot", settings.plot, "SVG file for the curves suite to write");
  app.add_option("--update", settings.page, "Markdown page whose tables and plots to replace")
      ->check(CLI::ExistingFile);
}

void run_suites(const std::vector<std::string>& suites, const Settings& settings) {
  unwind_on_interrupt();
  print_paragraph("# ttlstore " + std::string(version()) + " benchmark");
  const std::string conditions =
      std::format("Cores: {}. Seed: {}. Runs: {}.", std::thread::hardware_concurrency(),
                  settings.seed, settings.runs);
  print_paragraph(conditions + " Results are medians, with the range where runs differ.");
  for (const Suite& suite : all_suites) {
    if (!is_selected(suite.name, suites)) continue;
    print_paragraph(std::string("## ") + suite.name);
    std::ignore = take_summary();
    suite.run(settings);
    if (settings.page.empty()) continue;
    replace_section(settings.page, suite.name, take_summary() + conditions + '\n');
  }
}

int run_program(int argc, char** argv) {
  CLI::App app("Compares ttlstore with other embedded stores, and prints Markdown.",
               "ttlstore-bench");
  Settings settings{.seed = std::random_device()()};
  std::vector<std::string> suites;
  add_options(app, settings, suites);
  try {
    app.parse(argc, argv);
    if (app.count("--seed") == 0) {
      settings.size_factor += max_size_jitter * (2 * Random(settings.seed).next_fraction() - 1);
    }
    run_suites(suites, settings);
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : exit_failure;
  } catch (const std::exception& error) {
    std::cerr << "ttlstore-bench: " << error.what() << '\n';
    return exit_failure;
  }
}

}  // namespace
}  // namespace ttlstore::bench

int main(int argc, char** argv) { return ttlstore::bench::run_program(argc, argv); }
