// An example application. It caches more files than it has memory for, is killed while writing,
// reopens the cache and checks it, then watches the short-lived entries expire.
#include <format>
#include <map>
#include <ranges>
#include <thread>

#include <ttlstore/ttlstore.hpp>

#include "common/command_line.hpp"
#include "common/escape.hpp"
#include "common/expiry_arguments.hpp"
#include "common/quantities.hpp"
#include "common/store_options.hpp"
#include "common/streams.hpp"
#include "common/timestamps.hpp"
#include "demo/source_files.hpp"
#include "platform/atomic_file.hpp"
#include "platform/process.hpp"

namespace ttlstore::tools::demo {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr std::uint64_t kMaxSourceBytes = 32_MiB;
constexpr auto kLongTtl = 24h;
constexpr std::size_t kShortLivedOneIn = 10;

struct Cache {
  fs::path directory;
  Options options{.max_memory = 4_MiB};
  std::chrono::milliseconds short_ttl = 3s;
  std::vector<std::string> paths;  // The keys. Each value is that file's contents.
};

// The last deadline that was acknowledged for each of Cache::paths.
using Deadlines = std::vector<TimePoint>;

// Prints one line and flushes it, so that progress is visible through a pipe.
template <class... Values>
void print_step(std::format_string<Values...> format, Values&&... values) {
  print_line(std::format(format, std::forward<Values>(values)...));
  flush_output();
}

bool is_short_lived(std::size_t file) { return file % kShortLivedOneIn == 0; }

void require_condition(bool condition, const std::string& subject, const char* failure) {
  if (!condition) throw std::runtime_error("FAILED: " + subject + " " + failure);
}

// Writes the files round-robin until the process is killed, and acknowledges each write by sending
// its deadline.
void run_writer(const Cache& cache, const SendMessage& acknowledge) try {
  Store store = Store::open(cache.directory, cache.options);
  for (std::size_t file = 0;; file = (file + 1) % cache.paths.size()) {
    const TimePoint deadline =
        get_system_time() + (is_short_lived(file) ? cache.short_ttl : kLongTtl);
    store.set(cache.paths[file], read_file(cache.paths[file]), deadline);
    acknowledge(deadline.time_since_epoch().count());
  }
} catch (const std::exception& error) {
  log_message(error.what());
}

Deadlines fill_until_killed(const Cache& cache) {
  const std::size_t file_count = cache.paths.size();
  const auto acknowledged =
      run_child_until_killed(file_count * 3 / 2, std::bind_front(run_writer, std::cref(cache)));
  if (!acknowledged) throw std::runtime_error("the writer exited before it could be killed");
  print_step("2. Killed the writer with SIGKILL, after {} acknowledged writes.",
             acknowledged->size());

  Deadlines deadlines(file_count);
  for (const auto [index, deadline] : std::views::enumerate(*acknowledged)) {
    deadlines[static_cast<std::size_t>(index) % file_count] =
        TimePoint(std::chrono::milliseconds(deadline));
  }
  return deadlines;
}

void verify_contents(Store& store, const Cache& cache, const Deadlines& deadlines) {
  std::size_t expired = 0;
  for (std::size_t file = 0; file < cache.paths.size(); ++file) {
    const std::string& path = cache.paths[file];
    const TimePoint before = get_system_time();
    if (const std::optional<Item> item = store.get_with_deadline(path)) {
      require_condition(item->value == read_file(path), path, "differs from its file");
      // The write that the kill interrupted may have left a later deadline.
      require_condition(item->deadline >= deadlines[file], path,
                        "lost its last acknowledged write");
      require_condition(item->deadline > before, path, "was returned after its deadline");
    } else {
      require_condition(deadlines[file] <= get_system_time(), path,
                        "was acknowledged and is missing");
      ++expired;
    }
  }
  const Stats stats = store.stats();
  print_step("3. Reopened the store: {} values match their files, {} have expired, none is lost.",
             cache.paths.size() - expired, expired);
  print_step("   It uses {} of memory and {} of disk.", format_size(stats.used_memory),
             format_size(stats.used_disk));
}

void wait_for_expiry(Store& store, const Cache& cache) {
  print_step("4. Waiting for the short deadlines, without reading those keys.");
  const std::size_t short_lived = (cache.paths.size() - 1) / kShortLivedOneIn + 1;
  const std::size_t long_lived = cache.paths.size() - short_lived;
  const TimePoint wait_deadline = get_system_time() + cache.short_ttl + 30s;
  while (store.size() > long_lived && get_system_time() < wait_deadline)
    std::this_thread::sleep_for(20ms);

  require_condition(store.size() == long_lived, "expiry", "left the wrong number of keys");
  for (std::size_t file = 0; file < cache.paths.size(); ++file) {
    require_condition(store.contains(cache.paths[file]) != is_short_lived(file), cache.paths[file],
                      "has the wrong state for its deadline");
  }
  print_step("   All {} were removed, and the other {} remain.", short_lived, long_lived);
}

void print_removals(const Cache& cache) {
  constexpr std::size_t kMaxPrinted = 5;
  print_step("5. Each removal is a DEL record in the log:");
  std::map<std::string, Op> last_change;
  std::size_t removals = 0;
  Feed feed = Feed::open(cache.directory);
  while (const std::optional<Change> change = feed.next()) {
    last_change[std::string(change->key)] = change->op;
    if (change->op == Op::del && ++removals <= kMaxPrinted) {
      print_step("   {} DEL {} ({})", change->sequence, quote_key(change->key),
                 to_string(change->cause));
    }
  }
  if (removals > kMaxPrinted) print_step("   and {} more.", removals - kMaxPrinted);

  for (std::size_t file = 0; file < cache.paths.size(); file += kShortLivedOneIn) {
    require_condition(last_change[cache.paths[file]] == Op::del, cache.paths[file],
                      "has no DEL record");
  }
}

ExitStatus run_demo(Arguments arguments) {
  Cache cache;
  std::string source = "/usr/include";
  bool keeps_store = false;
  CommandLine line("ttlstore-demo", "Cache files, crash, recover, and watch them expire",
                   arguments);
  line.add_optional("SOURCE", "The directory of files to cache (default " + source + ")",
                    [&](const std::string& text) { source = text; });
  add_writer_options(line, cache.options);
  line.add_option(
      "--short-ttl", "TTL", "The TTL of the short-lived entries",
      [&](const std::string& text) { cache.short_ttl = parse_ttl(text, get_system_time()); });
  line.add_flag("--keep", "Keep the store afterwards", keeps_store);
  line.parse();

  const SourceFiles files = find_source_files(source, kMaxSourceBytes);
  if (files.paths.empty()) throw UsageError("there is no file to cache in " + source);
  cache.paths = files.paths;
  cache.directory = create_private_temp_directory("ttlstore-demo-");

  print_step("1. Caching {} files from {}: {} in {} of memory.", files.paths.size(),
             escape_line(source), format_size(files.total_size),
             format_size(cache.options.max_memory));
  print_step("   One in {} has a TTL of {}, and the rest {}. The store is {}.", kShortLivedOneIn,
             format_duration(cache.short_ttl), format_duration(kLongTtl),
             escape_line(cache.directory.native()));
  const Deadlines deadlines = fill_until_killed(cache);

  Store store = Store::open(cache.directory, cache.options);
  verify_contents(store, cache, deadlines);
  wait_for_expiry(store, cache);
  print_removals(cache);
  store.close();

  // A failed check throws, which leaves the store for inspection.
  if (!keeps_store) fs::remove_all(cache.directory);
  print_step("Every check passed.");
  return ExitStatus::success;
}

}  // namespace
}  // namespace ttlstore::tools::demo

int main(int argc, char** argv) {
  return ttlstore::tools::run_program("ttlstore-demo", argc, argv, ttlstore::tools::demo::run_demo);
}
