#include "harness/trials.hpp"

#include <iostream>
#include <stdexcept>

#include "harness/disk.hpp"
#include "harness/process.hpp"
#include "harness/report.hpp"

namespace ttlstore::bench {
namespace {

constexpr const char* default_disk_directory = "/var/tmp";  // Unlike /tmp, it is rarely a tmpfs.
constexpr const char* default_memory_directory = "/dev/shm";
constexpr std::uintmax_t min_free_memory_bytes = 1 << 30;  // Containers often have less.

std::filesystem::path choose_temp_parent(const Settings& settings, StorageType storage_type) {
  if (settings.directory.empty() && storage_type == StorageType::any) {
    std::error_code error;
    const std::uintmax_t free_bytes =
        std::filesystem::space(default_memory_directory, error).available;
    if (!error && free_bytes >= min_free_memory_bytes) return default_memory_directory;
  }
  std::filesystem::path parent =
      settings.directory.empty() ? default_disk_directory : settings.directory;
  if (storage_type == StorageType::disk && is_memory_backed(parent)) {
    std::cerr << "warning: " << parent << " is not on a disk; choose another --dir\n";
  }
  return parent;
}

Metrics run_once(const Trial& trial, const std::filesystem::path& parent, std::uint64_t seed) {
  const TempDirectory temp_directory(parent);
  flush_file_system(
      temp_directory.get_path());  // The previous trial's removal is still being written.
  try {
    return measure_in_child([&] { return trial.measure(temp_directory.get_path(), seed); });
  } catch (const std::exception& error) {
    std::cerr << '\n';
    throw std::runtime_error(trial.name + ": " + error.what());
  }
}

}  // namespace

Results run_trials(const std::vector<Trial>& trials, const Settings& settings,
                   StorageType storage_type) {
  const std::filesystem::path parent = choose_temp_parent(settings, storage_type);
  std::vector<std::string> names;
  names.reserve(trials.size());
  for (const Trial& trial : trials) names.push_back(trial.name);
  Results results(std::move(names));

  for (unsigned run = 0; run < settings.runs; ++run) {
    for (std::size_t position = 0; position < trials.size(); ++position) {
      const Trial& trial = trials[(run + position) % trials.size()];
      std::cerr << "run " << run + 1 << " of " << settings.runs << ": " << trial.name << std::flush;
      const Stopwatch watch;
      for (const auto& [metric, value] : run_once(trial, parent, settings.seed + run)) {
        results.add(trial.name, metric, value);
      }
      std::cerr << ", " << format_number(watch.get_elapsed().count(), 1) << " s\n";
    }
  }
  return results;
}

void wait_until_idle(const std::filesystem::path& directory) {
  do {
    flush_file_system(directory);
  } while (wait_for_background_threads() > Seconds(0));
}

}  // namespace ttlstore::bench
