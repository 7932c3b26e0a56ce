#include "suites/replay.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "engines/ttlstore.hpp"
#include "harness/units.hpp"
#include "suites/suites.hpp"
#include "workloads/record_generator.hpp"

namespace ttlstore::bench {
namespace {

constexpr std::size_t stats_sample_count = 200;
constexpr std::uint64_t min_max_memory = 64_KiB;

// Large enough that the per-key overhead barely affects the hot fraction.
constexpr std::uint64_t memory_per_hot_key = 1_KiB;

struct Sizes {
  std::uint64_t max_memory = memory_budget;
  std::size_t value_size = RecordGenerator::value_size;
};

// Divides the memory among a tenth of the entries. A value takes four fifths of its entry's budget.
// The key, metadata and free space exceed the rest, so slightly under a tenth are hot.
Sizes get_mostly_cold_sizes(std::uint32_t entries) {
  const std::uint64_t hot_keys = entries / 10;
  const std::uint64_t max_memory = std::max(min_max_memory, hot_keys * memory_per_hot_key);
  return {.max_memory = max_memory, .value_size = max_memory / hot_keys * 4 / 5};
}

}  // namespace

Metrics replay_trace(const Trace& trace, std::uint32_t entries, const Policy& policy,
                     const std::filesystem::path& directory, std::uint64_t seed) {
  const Sizes sizes = policy.is_mostly_cold ? get_mostly_cold_sizes(entries) : Sizes{};
  // Without decay, the hit ratio does not depend on how long the replay takes.
  Ttlstore engine(directory, {.max_memory = sizes.max_memory,
                              .max_keys = entries,
                              .eviction = policy.eviction,
                              .sync = Sync::no,
                              .log_retention = 0,
                              .lfu_decay_time = std::chrono::minutes(0)});
  Store& store = engine.get_store();
  RecordGenerator records(seed);
  std::string padded_value(sizes.value_size, ' ');
  std::string value_read;
  std::uint64_t misses = 0;
  std::vector<double> hot_shares;

  const std::size_t sampling_period = trace.requests.size() / stats_sample_count + 1;
  std::size_t requests_left = trace.requests.size();
  for (const std::uint32_t index : trace.requests) {
    const std::string_view key = records.make_key(index);
    records.make_value(index, 1).copy(padded_value.data(), RecordGenerator::value_size);
    if (!store.get_into(key, value_read)) {
      ++misses;
      store.set(key, padded_value);
    } else {
      verify_value(key, value_read, padded_value);
    }

    if (--requests_left % sampling_period != 0) continue;
    const Stats stats = store.stats();
    if (stats.keys > entries) throw std::runtime_error("the store holds more than max_keys");
    if (stats.keys + stats.evicted_keys != misses) {
      throw std::runtime_error("stored and evicted keys do not add up to the misses");
    }
    if (stats.evicted_keys > 0) hot_shares.push_back(to_percent(stats.hot_keys, stats.keys));
  }
  engine.finish();

  const std::size_t hits = trace.requests.size() - misses;
  Metrics metrics{{hit_ratio_metric, to_percent(hits, trace.requests.size())}};
  if (!hot_shares.empty()) {
    metrics[mean_hot_share_metric] =
        std::reduce(hot_shares.begin(), hot_shares.end()) / static_cast<double>(hot_shares.size());
    metrics[peak_hot_share_metric] = std::ranges::max(hot_shares);
  }
  return metrics;
}

}  // namespace ttlstore::bench
