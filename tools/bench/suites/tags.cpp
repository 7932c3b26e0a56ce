// Tagged sets, erasing by tag, and get_info, against SQLite with a tag table.
#include <format>
#include <iostream>

#include <ttlstore/store.hpp>

#include "engines/deadline.hpp"
#include "engines/sqlite_database.hpp"
#include "harness/timed_loop.hpp"
#include "harness/trials.hpp"
#include "suites/sized_cases.hpp"
#include "suites/suites.hpp"
#include "workloads/record_generator.hpp"

namespace ttlstore::bench {
namespace {

using std::filesystem::path;

constexpr std::uint32_t keys_per_tag = 1000;
constexpr std::uint32_t erased_tag_count = 21;
constexpr const char* tagged_set_metric = "Thousand tagged sets/s";
constexpr const char* erase_time_metric = "Erase of a tag, ms";
constexpr const char* small_info_metric = "get_info of 100 B, ns";
constexpr const char* large_info_metric = "get_info of 100 MiB, ns";

class TaggedTtlstore {
 public:
  explicit TaggedTtlstore(const path& directory)
      : store_(Store::open(directory, {.max_memory = memory_budget})) {}

  void set(std::string_view key, std::string_view value, std::chrono::milliseconds ttl,
           const std::string& tag) {
    store_.set(key, value, ttl, {.tags = {tag}});
  }
  std::uint64_t erase_by_tag(const std::string& tag) { return store_.erase_by_tag(tag); }
  static void run_bulk_load(const std::function<void()>& body) { body(); }
  void flush() { store_.checkpoint(); }

 private:
  Store store_;
};

// Deleting a key deletes its tags, through the foreign key.
class TaggedSqlite {
 public:
  explicit TaggedSqlite(const path& directory)
      : database_(sqlite::open_database({.directory = directory, .max_memory = memory_budget}, R"(
          PRAGMA foreign_keys = ON;
          CREATE TABLE IF NOT EXISTS cache (key BLOB PRIMARY KEY, deadline INTEGER, value BLOB) WITHOUT ROWID;
          CREATE INDEX IF NOT EXISTS by_deadline ON cache (deadline);
          CREATE TABLE IF NOT EXISTS tags (key BLOB REFERENCES cache ON DELETE CASCADE, tag BLOB,
                                           PRIMARY KEY (key, tag)) WITHOUT ROWID;
          CREATE INDEX IF NOT EXISTS by_tag ON tags (tag);)")) {}

  void set(std::string_view key, std::string_view value, std::chrono::milliseconds ttl,
           const std::string& tag) {
    const bool is_own_transaction = sqlite3_get_autocommit(database_.get()) != 0;
    if (is_own_transaction) sqlite::execute_statement(begin_);
    sqlite::bind_bytes(replace_, 1, key);
    sqlite::bind_integer(replace_, 2, compute_deadline(ttl));
    sqlite::bind_bytes(replace_, 3, value);
    sqlite::execute_statement(replace_);
    sqlite::bind_bytes(insert_tag_, 1, key);
    sqlite::bind_bytes(insert_tag_, 2, tag);
    sqlite::execute_statement(insert_tag_);
    if (is_own_transaction) sqlite::execute_statement(commit_);
  }

  std::uint64_t erase_by_tag(const std::string& tag) {
    sqlite::bind_bytes(delete_, 1, tag);
    sqlite::execute_statement(delete_);
    return sqlite3_changes64(database_.get());
  }

  // It is not timed, and takes many minutes through the WAL and the usual cache.
  void run_bulk_load(const std::function<void()>& body) {
    sqlite::run_script(database_, "PRAGMA journal_mode = OFF; PRAGMA cache_size = -3000000");
    sqlite::run_in_transaction(database_, body);
    sqlite::run_script(database_, std::format("PRAGMA journal_mode = WAL; PRAGMA cache_size = -{}",
                                              memory_budget >> 10));
  }
  void flush() { sqlite::checkpoint_wal(database_); }

 private:
  sqlite::Database database_;
  sqlite::Statement begin_ = sqlite::prepare_statement(database_, "BEGIN");
  sqlite::Statement commit_ = sqlite::prepare_statement(database_, "COMMIT");
  sqlite::Statement replace_ =
      sqlite::prepare_statement(database_, "REPLACE INTO cache VALUES (?, ?, ?)");
  sqlite::Statement insert_tag_ =
      sqlite::prepare_statement(database_, "INSERT INTO tags VALUES (?, ?)");
  sqlite::Statement delete_ = sqlite::prepare_statement(
      database_, "DELETE FROM cache WHERE key IN (SELECT key FROM tags WHERE tag = ?)");
};

// The keys of a tag are scattered in time. The erases follow a reopen, so that at every size they
// start with no key in the engine's own memory.
template <class TaggedEngine>
Metrics measure_tags(std::uint32_t key_count, Seconds set_time, const path& directory,
                     std::uint64_t seed) {
  RecordGenerator records(seed);
  const std::uint32_t tag_count = std::max(key_count / keys_per_tag, 1U);
  const auto make_tag = [&](std::uint32_t index) {
    return "user:" + std::to_string(index % tag_count);
  };
  std::optional<TaggedEngine> engine(std::in_place, directory);
  const auto set_key = [&](std::uint32_t index, std::uint32_t version) {
    engine->set(records.make_key(index), records.make_value(index, version),
                records.get_ttl(index, version), make_tag(index));
  };
  engine->run_bulk_load([&] {
    for (std::uint32_t index = 0; index < key_count; ++index) set_key(index, 1);
  });
  engine->flush();
  wait_until_idle(directory);

  Random random(seed);
  const Stopwatch set_watch;
  const Timing sets = run_timed(SIZE_MAX, set_time, [&](std::size_t count) {
    set_key(random.next_below(key_count), static_cast<std::uint32_t>(count) + 2);
  });
  engine->flush();
  flush_file_system(directory);
  const double set_rate = static_cast<double>(sets.operations) / set_watch.get_elapsed().count();

  engine.emplace(directory);
  wait_until_idle(directory);
  std::vector<double> erase_times;
  for (std::uint32_t tag = 0; tag < std::min(erased_tag_count, tag_count); ++tag) {
    const Stopwatch watch;
    if (engine->erase_by_tag(make_tag(tag)) < key_count / tag_count)
      throw std::runtime_error("an erase by tag missed keys");
    erase_times.push_back(watch.get_elapsed().count() * 1e3);
  }
  return {{tagged_set_metric, set_rate / 1e3}, {erase_time_metric, compute_median(erase_times)}};
}

Metrics measure_info(double scale, const path& directory, std::uint64_t seed) {
  Store store = Store::open(directory);
  const std::array sizes{std::size_t{100},
                         static_cast<std::size_t>(100_MiB * std::min(scale, 1.0))};
  for (const std::size_t size : sizes)
    store.set(std::format("{:024}", size), std::string(size, 'v'), RecordGenerator::min_ttl,
              {.metadata = std::to_string(seed), .tags = {"user"}});
  wait_until_idle(directory);
  const auto measure_size = [&](std::size_t size) {
    const std::string key = std::format("{:024}", size);
    const Timing timing = run_timed(SIZE_MAX, Seconds(0.3), [&](std::size_t) {
      if (store.get_info(key).value().value_size != size)
        throw std::runtime_error("get_info returned a wrong size");
    });
    return timing.time.count() * 1e9 / static_cast<double>(timing.operations);
  };
  return {{small_info_metric, measure_size(sizes[0])}, {large_info_metric, measure_size(sizes[1])}};
}

}  // namespace

void run_tags_suite(const Settings& settings) {
  std::vector<Target> targets;
  std::optional<double> small_erase_time;
  const Seconds set_time(settings.phase_seconds.value_or(3));
  for (const auto& [name, default_count] : {std::pair("50k", 50'000), {"5M", 5'000'000}}) {
    if (!is_selected(name, settings.cases)) continue;
    std::cerr << "case " << name << '\n';
    const auto key_count = std::max(static_cast<std::uint32_t>(default_count * settings.scale), 1U);
    std::vector<Trial> trials;
    if (is_selected(ttlstore_engine, settings.engines))
      trials.push_back(
          {ttlstore_engine, std::bind_front(measure_tags<TaggedTtlstore>, key_count, set_time)});
    if (is_selected("sqlite", settings.engines))
      trials.push_back(
          {"sqlite", std::bind_front(measure_tags<TaggedSqlite>, key_count, set_time)});
    if (trials.empty()) continue;
    const Results results = run_trials(trials, settings);
    print_table(make_table(name, results, {{tagged_set_metric, 1}, {erase_time_metric, 2}}));
    const std::optional<double> erase_time = results.get_value(ttlstore_engine, erase_time_metric);
    targets.push_back({std::format("{}: tagged sets / sqlite's", name),
                       compute_ratio(results.get_value(ttlstore_engine, tagged_set_metric),
                                     results.get_value("sqlite", tagged_set_metric)),
                       Bound::at_least, 5, 2});
    if (default_count == 50'000) {
      small_erase_time = erase_time;
      continue;
    }
    targets.push_back({"5M: sqlite's erase time / own",
                       compute_ratio(results.get_value("sqlite", erase_time_metric), erase_time),
                       Bound::at_least, 2, 2});
    targets.push_back({"5M: erase time / that of 50k", compute_ratio(erase_time, small_erase_time),
                       Bound::at_most, 2, 2});
  }
  if (is_selected("info", settings.cases) && is_selected(ttlstore_engine, settings.engines)) {
    print_table(make_table(
        "info",
        run_trials({{ttlstore_engine, std::bind_front(measure_info, settings.scale)}}, settings),
        {{small_info_metric, 0}, {large_info_metric, 0}}));
  }
  print_sized_targets(targets, settings);
}

}  // namespace ttlstore::bench
