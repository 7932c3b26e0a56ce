// Each public call and each program, on a store that fits in memory and on one that does not.
#include <fstream>
#include <functional>
#include <stdexcept>

#include <ttlstore/ttlstore.hpp>

#include "harness/launch.hpp"
#include "harness/process.hpp"
#include "harness/trials.hpp"
#include "suites/suites.hpp"
#include "workloads/record_generator.hpp"

namespace ttlstore::bench {
namespace {

using namespace std::chrono_literals;
using std::filesystem::path;

constexpr std::uint32_t small_store_keys = 1'000;
constexpr std::uint32_t large_store_keys = 600'000;
constexpr double default_call_seconds = 0.05;
constexpr std::uint32_t keys_per_round = 1'000;

// Metric name prefixes, which select the table.
constexpr std::array call_units{"Call on one key, microseconds", "Call on the store, ms",
                                "Program, ms"};

struct Record {
  std::string key;
  std::string value;
};

struct KeyCall {
  const char* name;
  bool (*run_and_check)(Store&, const Record&);     // Returns whether the result is correct.
  void (*before)(Store&, const Record&) = nullptr;  // Both untimed.
  void (*after)(Store&, const Record&) = nullptr;
};

void restore_key(Store& store, const Record& record) { store.set(record.key, record.value, 1h); }
void erase_key(Store& store, const Record& record) { store.erase(record.key); }
void make_counter(Store& store, const Record& record) { store.set(record.key, "41", 1h); }

std::vector<KeyCall> make_key_calls() {
  return {
      {"get", [](auto& store, auto& record) { return store.get(record.key) == record.value; }},
      {"get_into",
       [](auto& store, auto& record) {
         static std::string value;
         return store.get_into(record.key, value) && value == record.value;
       }},
      {"get_with_deadline",
       [](auto& store, auto& record) {
         return store.get_with_deadline(record.key).value().value == record.value;
       }},
      {"get_many",
       [](auto& store, auto& record) {
         return store.get_many(std::span(&record.key, 1)).at(0) == record.value;
       }},
      {"contains", [](auto& store, auto& record) { return store.contains(record.key); }},
      {"ttl", [](auto& store, auto& record) { return store.ttl(record.key).left > 0s; }},
      {"get_or_compute, present",
       [](auto& store, auto& record) {
         return store.get_or_compute(record.key, [] { return "wrong"; }) == record.value;
       }},
      {"get_or_compute, absent",
       [](auto& store, auto& record) {
         return store.get_or_compute(record.key, [&] { return record.value; }, 1h) == record.value;
       },
       erase_key},
      {"set",
       [](auto& store, auto& record) { return store.set(record.key, record.value, 1h).applied; }},
      {"set, if absent",
       [](auto& store, auto& record) {
         return store.set(record.key, record.value, 1h, {.when = When::absent}).applied;
       },
       erase_key},
      {"set, returning the previous",
       [](auto& store, auto& record) {
         return store.set(record.key, record.value, 1h, {.return_previous = true}).previous ==
                record.value;
       }},
      {"compare_and_set",
       [](auto& store, auto& record) {
         return store.compare_and_set(record.key, record.value, record.value);
       }},
      {"increment", [](auto& store, auto& record) { return store.increment(record.key) == 42; },
       make_counter, restore_key},
      {"get_and_renew",
       [](auto& store, auto& record) {
         return store.get_and_renew(record.key, 2h) == record.value;
       }},
      {"expire", [](auto& store, auto& record) { return store.expire(record.key, jittered(2h)); }},
      {"persist", [](auto& store, auto& record) { return store.persist(record.key); }, nullptr,
       restore_key},
      {"erase", [](auto& store, auto& record) { return store.erase(record.key); }, nullptr,
       restore_key},
      {"get_and_erase",
       [](auto& store, auto& record) { return store.get_and_erase(record.key) == record.value; },
       nullptr, restore_key},
      {"batch of a get and a set",
       [](auto& store, auto& record) {
         bool is_correct = false;
         store.batch([&](Batch& batch) {
           is_correct =
               batch.get(record.key) == record.value && batch.set(record.key, record.value, 1h);
         });
         return is_correct;
       }},
  };
}

// Times every call on one store. Only the last two calls change its set of keys.
class ApiBenchmark {
 public:
  ApiBenchmark(std::uint32_t keys, const path& temp_directory, std::uint64_t seed)
      : keys_(keys),
        temp_directory_(temp_directory),
        records_(seed),
        store_(Store::open(directory_)) {
    for (std::uint32_t index = 0; index < keys; ++index) restore_key(store_, make_record(index));
    wait_for_background_threads();
  }

  Metrics measure(Seconds call_limit) {
    for (const KeyCall& call : make_key_calls()) time_key_call(call, call_limit);
    time_maintenance();
    time_introspection();
    time_snapshots();
    time_replication();
    time_call("close", [&] { store_.close(); });
    time_programs();
    time_call("repair", [&] { return repair(directory_).damage.empty(); });
    time_call("open", [&] { store_ = Store::open(directory_); });
    time_erasures();
    return metrics_;
  }

 private:
  Record make_record(std::uint32_t index) {
    return {std::string(records_.make_key(index)), std::string(records_.make_value(index, 1))};
  }

  // Round-robin order gives distinct keys that are spread over the store.
  std::vector<Record> make_next_records(std::uint32_t count) {
    std::vector<Record> records;
    while (records.size() < std::min(count, keys_))
      records.push_back(make_record(visited_++ % keys_));
    return records;
  }

  // Numbers the metric, so that the tables keep the insertion order.
  void record_metric(const char* unit, const std::string& name, double value) {
    metrics_[unit + std::to_string(100 + metrics_.size()) + name] = value;
  }

  void time_key_call(const KeyCall& call, Seconds limit) {
    Seconds total{};
    std::size_t count = 0;
    while (total < limit) {
      const std::vector<Record> records = make_next_records(keys_per_round);
      for (const Record& record : records) {
        if (call.before) call.before(store_, record);
      }
      const Stopwatch watch;
      for (const Record& record : records) {
        if (!call.run_and_check(store_, record))
          throw std::runtime_error(call.name + std::string(" returned an incorrect result"));
      }
      total += watch.get_elapsed();
      count += records.size();
      for (const Record& record : records) {
        if (call.after) call.after(store_, record);
      }
    }
    total += wait_for_background_threads();
    record_metric(call_units[0], call.name, total.count() * 1e6 / static_cast<double>(count));
  }

  // `call` may return whether its result is correct.
  template <class Call>
  void time_call(const std::string& name, Call call) {
    wait_for_background_threads();
    const Stopwatch watch;
    if constexpr (std::is_void_v<decltype(call())>) {
      call();
    } else if (!call()) {
      throw std::runtime_error(name + " returned an incorrect result");
    }
    const Seconds call_time = watch.get_elapsed();
    record_metric(call_units[1], name, (call_time + wait_for_background_threads()).count() * 1e3);
  }

  void time_maintenance() {
    // What the earlier calls leave unsynced or dirty depends on how many fitted in their time.
    store_.checkpoint();
    time_call("sync, with the set before it", [&] {
      restore_key(store_, make_record(0));
      store_.sync();
    });
    for (const Record& record : make_next_records(keys_ / 4)) restore_key(store_, record);
    time_call("checkpoint, of a quarter of the keys", [&] { store_.checkpoint(); });
    time_call("remove_expired, with none due", [&] { return store_.remove_expired() == 0; });
    time_call("set_limits", [&] { store_.set_limits({.log_retention = 128_MiB}); });
    time_call("compact", [&] { store_.compact(); });
  }

  void time_introspection() {
    time_call("size", [&] { return store_.size() == keys_; });
    time_call("stats", [&] { return store_.stats().keys == keys_; });
    time_call("slowlog", [&] { return store_.slowlog().size() <= Options().slowlog_max_len; });
    time_call("scan, to the end", [&] {
      ScanPage page = store_.scan(0);
      std::size_t count = page.keys.size();
      for (; page.cursor != 0; count += page.keys.size()) page = store_.scan(page.cursor);
      return count == keys_;
    });
    time_call("inspect", [&] {
      std::size_t count = 0;
      store_.inspect([&](const KeyInfo&) { ++count; });
      return count == keys_;
    });
    time_call("check", [&] { return ttlstore::check(directory_).damage.empty(); });
  }

  void time_snapshots() {
    time_call("Snapshot::for_each",
              [&] { return Snapshot::take(store_).for_each([](const Entry&) {}).dumped == keys_; });
    time_call("dump", [&] {
      std::ofstream out(snapshot_);
      return dump(store_, out, {.for_replica = true}).dumped == keys_;
    });
    Store target = Store::open(temp_directory_ / "loaded");
    time_call("load", [&] {
      std::ifstream in(snapshot_);
      return load(target, in).loaded == keys_;
    });
  }

  void time_replication() {
    Replica replica = Replica::open(temp_directory_ / "resynced");
    time_call("Replica::seed", [&] {
      std::ifstream in(snapshot_);
      replica.seed(in);
      return replica.store().size() == keys_;
    });
    const Position snapshot_position = replica.position();
    const std::vector<Record> changes = make_next_records(keys_ / 10 + 1);
    for (const Record& record : changes) restore_key(store_, record);
    time_call("Feed::next, over a tenth of the keys", [&] {
      std::size_t count = 0;
      for (Feed feed = Feed::open(directory_, snapshot_position); feed.next();) ++count;
      return count == changes.size();
    });
    time_call("Feed::next_chunk and Replica::apply, likewise", [&] {
      std::uint64_t applied = 0;
      Feed feed = Feed::open(directory_, snapshot_position);
      while (const auto chunk = feed.next_chunk()) applied += replica.apply(*chunk);
      return applied == changes.size();
    });
    for (const Record& record : changes) restore_key(store_, record);
    time_call("Replica::follow, likewise", [&] {
      replica.follow(directory_, {.once = true});
      return replica.position().sequence == snapshot_position.sequence + 2 * changes.size();
    });
    time_call("promote", [&] { return replica.store().promote(); });
  }

  void time_programs() {
    const path log = temp_directory_ / "output";
    const auto run = [&](const std::string& name, const std::vector<std::string>& command) {
      record_metric(call_units[2], name, time_program(command, log).count() * 1e3);
    };
    const auto run_cli = [&](const std::string& command_name,
                             std::vector<std::string> arguments = {}) {
      arguments.insert(arguments.begin(), {TTLSTORE_CLI, command_name, directory_});
      run("ttlstore " + command_name, arguments);
    };
    const auto [key, value] = make_record(0);
    run_cli("persist", {key});
    run_cli("expire", {key, "1h"});
    run_cli("del", {key});
    run_cli("set", {key, value, "--ttl", "1h"});
    run_cli("get", {key});
    verify_value(key, read_log(log), value);
    run_cli("ttl", {key});
    for (const char* command_name : {"keys", "stats", "log", "check", "repair", "compact"})
      run_cli(command_name);
    run_cli("replicate", {temp_directory_ / "replica", "--once"});
    run("ttlstore promote", {TTLSTORE_CLI, "promote", temp_directory_ / "replica"});
    run("ttlstore-dump", {TTLSTORE_DUMP_PROGRAM, directory_, "-o", temp_directory_ / "backup"});
    run("ttlstore-load",
        {TTLSTORE_LOAD_PROGRAM, temp_directory_ / "restored", temp_directory_ / "backup"});
  }

  void time_erasures() {
    std::uint64_t matching = 0;
    for (std::uint32_t index = 0; index < keys_; ++index)
      matching += records_.make_key(index).ends_with('0');
    time_call("erase_matching, a sixteenth of the keys",
              [&] { return store_.erase_matching("*0") == matching; });
    time_call("clear", [&] {
      store_.clear();
      return store_.size() == 0;
    });
  }

  std::uint32_t keys_;
  path temp_directory_;
  path directory_ = temp_directory_ / "store";
  path snapshot_ = temp_directory_ / "snapshot";
  RecordGenerator records_;
  Store store_;
  std::uint32_t visited_ = 0;
  Metrics metrics_;
};

}  // namespace

void run_calls_suite(const Settings& settings) {
  if (skip_without_ttlstore(settings)) return;
  const Seconds limit(settings.phase_seconds.value_or(default_call_seconds));
  std::vector<Trial> trials;
  for (const auto& [size, keys] : {std::pair("small", settings.scale_count(small_store_keys)),
                                   std::pair("large", settings.get_keys_or(large_store_keys))}) {
    if (!is_selected(size, settings.cases)) continue;
    trials.push_back({size + (": " + format_number(keys)) + " keys",
                      [limit, count = keys](const path& temp_directory, std::uint64_t seed) {
                        return ApiBenchmark(count, temp_directory, seed).measure(limit);
                      }});
  }
  if (trials.empty()) return print_paragraph("Skipped: `--cases` names none of `small` `large`.");
  const Results results = run_trials(trials, settings);

  print_paragraph("Default options, so " + format_number(to_mib(Options().max_memory)) +
                  " MiB of memory.");
  for (const std::string_view unit : call_units) {
    Table table{Row{std::string(unit)}};
    for (const Trial& trial : trials) table.front().push_back(trial.name);
    for (const std::string& metric : results.get_metric_names(trials.front().name)) {
      if (!metric.starts_with(unit)) continue;
      Row& row = table.emplace_back(
          Row{metric.substr(metric.find_first_not_of("0123456789", unit.size()))});
      for (const Trial& trial : trials)
        row.push_back(format_summary(results.get_summary(trial.name, metric)));
    }
    print_table(table);
  }
}

}  // namespace ttlstore::bench
