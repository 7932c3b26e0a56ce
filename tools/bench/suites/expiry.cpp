// Active expiry latency, and the resource usage of an idle store.
#include <algorithm>
#include <atomic>
#include <deque>
#include <functional>
#include <limits>
#include <stdexcept>
#include <thread>
#include <unordered_set>

#include <ttlstore/ttlstore.hpp>

#include "harness/disk.hpp"
#include "harness/process.hpp"
#include "harness/report.hpp"
#include "harness/trials.hpp"
#include "suites/suites.hpp"
#include "workloads/record_generator.hpp"

namespace ttlstore::bench {
namespace {

using namespace std::chrono_literals;
using std::chrono::system_clock;
using std::filesystem::path;

constexpr std::uint32_t default_live_keys = 1'000'000;
constexpr std::uint32_t live_keys_per_due_key = 20;
constexpr auto removal_timeout = 30s;
constexpr auto wait_before_idle = 1500ms;  // Exceeds the delay of the last write's sync.
constexpr auto idle_period = 5s;
constexpr auto backlog_ttl = 1s;
constexpr double default_backlog_seconds = 15;

constexpr const char* in_memory_metric = "Keys in memory beforehand";
constexpr const char* delay_metric = "Deadline to last removal, s";
constexpr const char* logged_metric = "DELs in the log";
constexpr const char* wakeups_metric = "Wake-ups";
constexpr const char* set_rate_metric = "Thousand sets/s";
constexpr const char* backlog_metric = "Peak backlog, s of writes";
constexpr const char* disk_metric = "Disk for ten keys, KiB";

enum class Tier { hot, cold };

std::uint32_t get_due_key_count(std::uint32_t live_keys) {
  return std::max<std::uint32_t>(1, live_keys / live_keys_per_due_key);
}

void set_live_keys(Store& store, RecordGenerator& records, std::uint32_t count) {
  for (std::uint32_t index = 0; index < count; ++index) {
    store.set(records.make_key(index), records.make_value(index, 1), records.get_ttl(index, 1));
  }
}

// Times removals from the store's listener, because polling the store could affect the timing.
class RemovalTimer {
 public:
  explicit RemovalTimer(std::uint32_t expected) : remaining_(expected) {}

  RemovalListener make_listener() {
    return [this](Store&, const Change&) {
      if (--remaining_ == 0) finished_ = system_clock::now();
    };
  }

  // Returns infinity if the keys are not removed within removal_timeout.
  [[nodiscard]] double wait_for_last_removal(TimePoint deadline) const {
    while (finished_.load() == system_clock::time_point{}) {
      if (system_clock::now() > deadline + removal_timeout) {
        return std::numeric_limits<double>::infinity();
      }
      std::this_thread::sleep_for(20ms);
    }
    if (finished_.load() < deadline)
      throw std::runtime_error("keys were removed before their deadline");
    return Seconds(finished_.load() - deadline).count();
  }

 private:
  std::atomic<std::int64_t> remaining_;
  std::atomic<system_clock::time_point> finished_{};
};

// Throws unless each change after `sequence` is the one active expiry of a key in `due`.
std::uint32_t count_logged_expiries(const path& directory, std::uint64_t sequence,
                                    std::unordered_set<std::string> due) {
  std::uint32_t count = 0;
  Feed feed = Feed::open(directory, sequence + 1);
  while (const std::optional<Change> change = feed.next()) {
    if (change->op != Op::del || change->cause != Cause::expired_active ||
        due.erase(std::string(change->key)) == 0) {
      throw std::runtime_error("unexpected log record " + std::to_string(change->sequence));
    }
    ++count;
  }
  return count;
}

Metrics measure_mass_expiry(Tier tier, std::uint32_t live_keys, const path& directory,
                            std::uint64_t seed) {
  const std::uint32_t due_keys = get_due_key_count(live_keys);
  RecordGenerator records(seed);
  RemovalTimer timer(due_keys);
  const Options options{.max_memory = memory_budget, .on_removal = timer.make_listener()};
  Store store = Store::open(directory, options);
  const auto move_to_tier = [&] {
    if (tier == Tier::cold) {
      store.checkpoint();
      store.close();
      store = Store::open(directory, options);
    }
    wait_until_idle(directory);
  };

  const Stopwatch preparation;
  set_live_keys(store, records, live_keys);
  move_to_tier();

  // The due keys are far fewer, so half the time that the live ones took is enough for them.
  const TimePoint deadline =
      std::chrono::ceil<std::chrono::milliseconds>(system_clock::now()) +
      std::chrono::ceil<std::chrono::milliseconds>(preparation.get_elapsed() / 2 + 500ms);
  std::unordered_set<std::string> due;
  for (std::uint32_t index = live_keys; index < live_keys + due_keys; ++index) {
    store.set(*due.emplace(records.make_key(index)).first, records.make_value(index, 1), deadline);
  }
  move_to_tier();
  const Stats before = store.stats();
  if (system_clock::now() >= deadline) {
    throw std::runtime_error("the deadline passed during set-up; retry under less system load");
  }

  const double delay = timer.wait_for_last_removal(deadline);
  const std::uint32_t logged = count_logged_expiries(directory, before.sequence, std::move(due));
  if (logged == due_keys && store.size() != live_keys) {
    throw std::runtime_error("the store's size disagrees with its log");
  }
  store.close();
  return {{in_memory_metric, before.hot_keys}, {delay_metric, delay}, {logged_metric, logged}};
}

// One thread sets new keys at full speed. The backlog is the expired keys that are still stored.
Metrics measure_backlog(Seconds duration, const path& directory, std::uint64_t seed) {
  constexpr std::uint32_t sets_per_sample = 4096;
  RecordGenerator records(seed);
  Store store = Store::open(directory, {.max_memory = memory_budget});
  std::deque<Seconds> live_group_times;  // When each group of sets began, while it is unexpired.
  std::uint64_t peak_backlog = 0;
  std::uint32_t set_count = 0;
  const Stopwatch watch;
  do {
    live_group_times.push_back(watch.get_elapsed());
    for (const std::uint32_t end = set_count + sets_per_sample; set_count < end; ++set_count)
      store.set(records.make_key(set_count), records.make_value(set_count, 1), backlog_ttl);
    const std::uint64_t stored_count = store.size();
    const Seconds now = watch.get_elapsed();
    std::erase_if(live_group_times, [&](Seconds start) { return start + backlog_ttl <= now; });
    const std::uint64_t live_count = live_group_times.size() * sets_per_sample;
    peak_backlog = std::max(peak_backlog, stored_count - std::min(stored_count, live_count));
  } while (watch.get_elapsed() < duration);
  const double set_rate = set_count / watch.get_elapsed().count();
  return {{set_rate_metric, set_rate / 1e3},
          {backlog_metric, static_cast<double>(peak_backlog) / set_rate}};
}

// Measures an idle large store and an idle tiny store in one process.
Metrics measure_idle(std::uint32_t keys, const path& directory, std::uint64_t seed) {
  RecordGenerator records(seed);
  Store large = Store::open(directory / "large", {.max_memory = memory_budget});
  Store tiny = Store::open(directory / "tiny", {.max_memory = memory_budget});
  set_live_keys(large, records, keys);
  set_live_keys(tiny, records, 10);
  wait_until_idle(directory);
  std::this_thread::sleep_for(wait_before_idle);
  const std::uint64_t wakeups = count_background_wakeups(idle_period);

  const std::uint64_t while_open = get_allocated_bytes(directory / "tiny");
  tiny.close();
  const std::uint64_t disk = std::max(while_open, get_allocated_bytes(directory / "tiny"));
  return {{wakeups_metric, wakeups}, {disk_metric, static_cast<double>(disk) / 1_KiB}};
}

}  // namespace

void run_expiry_suite(const Settings& settings) {
  if (skip_without_ttlstore(settings)) return;
  const std::uint32_t live_keys = settings.get_keys_or(default_live_keys);
  const auto due_keys = static_cast<double>(get_due_key_count(live_keys));
  const Trial hot{"all hot", std::bind_front(measure_mass_expiry, Tier::hot, live_keys)};
  const Trial cold{"all cold", std::bind_front(measure_mass_expiry, Tier::cold, live_keys)};
  const Seconds backlog_time(settings.phase_seconds.value_or(default_backlog_seconds));
  const Trial backlog{"one writer", std::bind_front(measure_backlog, backlog_time)};
  const Trial idle{"two stores", std::bind_front(measure_idle, live_keys)};
  const Results expiry = run_trials({hot, cold}, settings);
  const Results backlog_results = run_trials({backlog}, settings);
  const Results idle_results = run_trials({idle}, settings);

  print_paragraph(format_number(due_keys) + " keys share one deadline among " +
                  format_number(live_keys) + " live keys, and are never read.");
  print_table(make_table("Mass expiry", expiry,
                         {{in_memory_metric, 0}, {delay_metric, 3}, {logged_metric, 0}}));
  print_table(make_table("1 s TTLs for " + format_number(backlog_time.count()) + " s",
                         backlog_results, {{set_rate_metric, 0}, {backlog_metric, 2}}));
  print_table(make_table("Idle for " + format_number(Seconds(idle_period).count()) + " s",
                         idle_results, {{wakeups_metric, 0}, {disk_metric, 0}}));

  // These are guarantees, so the worst run counts.
  std::vector<Target> targets;
  const auto add_target = [&](const Results& results, const std::string& trial,
                              const Column& column, Bound bound, double limit) {
    const auto worst = bound == Bound::at_least ? &SampleSummary::min : &SampleSummary::max;
    targets.push_back({column.metric + ": " + trial, results.get_value(trial, column.metric, worst),
                       bound, limit, column.decimals});
  };
  for (const std::string& trial : expiry.get_trials()) {
    add_target(expiry, trial, {delay_metric, 3}, Bound::at_most, 0.3);
    add_target(expiry, trial, {logged_metric, 0}, Bound::at_least, due_keys);
  }
  add_target(backlog_results, backlog.name, {backlog_metric, 2}, Bound::under, 2);
  add_target(idle_results, idle.name, {wakeups_metric, 0}, Bound::at_most, 0);
  add_target(idle_results, idle.name, {disk_metric, 0}, Bound::under, 1024);
  print_targets(targets, !settings.keys);
}

}  // namespace ttlstore::bench
