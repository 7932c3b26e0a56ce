// Plants markers in entries, removes those, and searches every file for the markers.
#include <ranges>

#include "attributes/attribute_fixture.hpp"
#include "fault/power_loss/simulated_disk.hpp"
#include "recovery/disk_snapshot.hpp"
#include "recovery/integrity_check.hpp"

namespace ttlstore::test {
namespace {

using ::testing::IsEmpty;

constexpr std::string_view kMarker = "MARKER-7f3a9c51e2d8b604";

// Appends all that the tables and blob files hold, live or not, decompressed.
void append_decoded_files(const fs::path& path, Files& files) {
  const std::unique_ptr<Directory> directory = open_directory(path, false);
  const auto snapshot = store::DiskSnapshot::open(*directory);
  std::string value;
  for (const auto& partition : snapshot->partitions) {
    for (const auto& table : partition.tables) {
      for (cold::TableIterator iterator(*table, snapshot->hasher, {});
           iterator.get_record() != nullptr; iterator.advance())
        files[cold::make_table_name(table->get_metadata().number)] +=
            cold::get_value(*iterator.get_record(), value);
    }
  }
  for (const auto& [number, file] : snapshot->blob_files) {
    blob::for_each_header(file->mapping.view(), number, [&](const blob::Header& header) {
      files[blob::make_file_name(number)] += blob::Reader(file, header.reference).get_view(value);
    });
  }
}

std::vector<std::string> find_marked_files(const fs::path& path) {
  Files files = read_files(path);
  append_decoded_files(path, files);
  std::erase_if(files, [](const auto& file) { return !file.second.contains(kMarker); });
  return {std::from_range, files | std::views::keys};
}

// The many small values train a dictionary, and the last few stay in the log.
std::vector<std::string> plant_markers(Store& store, Expiry expiry, bool marks_keys) {
  const std::string marker(kMarker);
  std::vector<std::string> keys;
  const auto set = [&](const std::string& value) {
    keys.push_back((marks_keys ? marker : "planted") + std::to_string(keys.size()));
    store.set(keys.back(), value, expiry,
              {.metadata = keys.size() % 100 == 0 ? kMarker : "", .tags = {"planted"}});
  };
  for (const std::uint64_t small_count : {1500, 5}) {
    store.compact();
    for (std::uint64_t seed = 0; seed < small_count; ++seed)
      set(marker + make_compressible_bytes(seed, 200));
    for (std::uint64_t seed = 0; seed < 4; ++seed)
      set(marker + make_blob_value(seed, seed < 2 ? 10_KiB : 300_KiB));
  }
  return keys;
}

void write_survivors(Store& store) {
  for (std::uint64_t seed = 0; seed < 300; ++seed)
    store.set(make_key(seed), make_blob_value(seed, seed % 10 < 2 ? 5_KiB : 200));
}

enum class RemovalMethod : std::uint8_t { erase, overwrite, expire, evict, erase_by_tag, clear };
enum class PurgeTrigger : std::uint8_t { compact, period, next_open };

class MarkerTest : public IpcTest,
                   public ::testing::WithParamInterface<std::tuple<RemovalMethod, PurgeTrigger>> {};

TEST_P(MarkerTest, LeavesNoByteOfRemovedEntries) {
  using enum RemovalMethod;
  const auto [method, trigger] = GetParam();
  Store store = open_blobs();
  write_survivors(store);
  const std::vector<std::string> keys = plant_markers(store, 1h, method != overwrite);
  const auto has_marked_dictionary = [&] {
    const auto snapshot = store::DiskSnapshot::open(*open_directory(dir, false));
    const cold::Table& table = *snapshot->partitions[0].tables.at(0);
    return table.get_dictionary(table.get_metadata().latest_dictionary)
        ->get_bytes()
        .contains(kMarker);
  };
  ASSERT_TRUE(has_marked_dictionary());
  for (const std::string& key : keys) {
    if (method == erase) store.erase(key);
    if (method == overwrite) store.set(key, "new");
  }
  if (method == expire) clock->advance(1h);
  if (method == expire) store.remove_expired();
  if (method == evict) store.set_limits({.max_keys = 300, .eviction = Eviction::volatile_ttl});
  if (method == erase_by_tag) store.erase_by_tag("planted");
  if (method == clear) store.clear();
  ASSERT_THAT(find_marked_files(dir), ::testing::Not(IsEmpty()));

  if (trigger == PurgeTrigger::compact) {
    store.compact();
  } else if (trigger == PurgeTrigger::period) {
    clock->set(kStartTime + 24h);
    run_purge(store);
    store::run_background_task(store::get_engine(store), store::BackgroundTask::checkpoint);
  } else {
    dir = copy_crash_image();
    clock->set(kStartTime + 49h);
    open().close();
    store = open_blobs();
  }
  EXPECT_THAT(find_marked_files(dir), IsEmpty());
  EXPECT_EQ(store.get(make_key(1)) == make_blob_value(1, 5_KiB), method != clear);
  EXPECT_THAT(check(dir).damage, IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(
    Each, MarkerTest,
    ::testing::Combine(
        ::testing::Values(RemovalMethod::erase, RemovalMethod::overwrite, RemovalMethod::expire,
                          RemovalMethod::evict, RemovalMethod::erase_by_tag, RemovalMethod::clear),
        ::testing::Values(PurgeTrigger::compact, PurgeTrigger::period, PurgeTrigger::next_open)));

class PurgeCycleTest : public IpcTest {
 protected:
  // A file may be deleted while it is read.
  [[nodiscard]] static bool has_marker(const fs::path& path) {
    return std::ranges::any_of(fs::directory_iterator(path),
                               [](const auto& file) { return read_file(file).contains(kMarker); });
  }
};

TEST_F(PurgeCycleTest, RewritesOnlyAffectedFilesOncePerPeriod) {
  Store store = open_blobs({.purge_after = 1min});
  fill_store(store, 200, 20);
  stream_value(store, "large", make_random_bytes(0, 1_MiB));
  store.set("k", "v", never, {.metadata = kMarker});
  store.checkpoint();
  std::set<fs::path> kept(std::from_range, find_files(".mdb"));
  const std::vector<fs::path> blob_files = find_files(".blob");
  clock->advance(1h);
  const std::uint64_t count = store.stats().checkpoints;
  run_purge(store);
  EXPECT_EQ(store.stats().checkpoints, count);

  store.set_metadata("k", "");
  run_purge(store);
  EXPECT_FALSE(has_marker(dir));
  EXPECT_EQ(std::ranges::count_if(kept, [](const fs::path& path) { return fs::exists(path); }), 15);
  EXPECT_EQ(find_files(".blob"), blob_files);

  store.set("k", kMarker);
  store.erase("k");
  store.close();
  store = open_blobs();
  clock->advance(1min - 1ms);
  run_purge(store);
  EXPECT_TRUE(has_marker(dir));
  clock->advance(1ms);
  run_purge(store);
  EXPECT_FALSE(has_marker(dir));
}

TEST_F(PurgeCycleTest, ExplicitRetentionOutranksOnlyTheDefault) {
  Store store = open_blobs({.log_retention = 64_MiB});
  store.set("small", kMarker);
  store.set("large", make_random_bytes(0, 10_KiB));
  store.erase_matching("*");
  clock->advance(24h);
  run_purge(store);
  EXPECT_EQ(read_log_lines(1).size(), 4);
  store.set_limits({.purge_after = 24h});
  clock->advance(24h);
  run_purge(store);
  EXPECT_FALSE(has_marker(dir));
}

TEST_F(PurgeCycleTest, ClockThatGoesBackDoesNotPostponeIt) {
  Store store = open_blobs();
  store.set("k", kMarker);
  store.erase("k");
  clock->set(kStartTime - 1000h);
  run_purge(store);
  EXPECT_FALSE(has_marker(dir));
}

TEST_F(PurgeCycleTest, ShortLivedWriterPurgesKeysThatExpiredBeforeItsOpen) {
  Store::open(dir, {.clock = clock}).set("k", kMarker, 1h);
  clock->advance(48h);
  Store::open(dir, {.clock = clock}).close();
  EXPECT_FALSE(has_marker(dir));
}

TEST_F(PurgeCycleTest, IdleProcessAndReplicaPurgeForKilledWriter) {
  const auto wait_for_marker = [](const fs::path& path, bool is_expected) {
    return wait_until([&] {
      try {
        return has_marker(path) == is_expected;
      } catch (const std::exception&) {
        return false;  // A file was deleted during the search, or the directory is not yet created.
      }
    });
  };
  ChildProcess follower([&] {
    ASSERT_TRUE(wait_until([&] { return fs::exists(dir / store::kBackupManifestName); }));
    Replica::open(target, {.purge_after = 1s}).follow(dir);
  });
  Store idle = open_live({.purge_after = 1s});
  ChildProcess writer([&] {
    idle.set("k", kMarker);
    ASSERT_TRUE(wait_for_marker(target, true));
    idle.erase("k");
    ::raise(SIGKILL);
  });
  ASSERT_EQ(WTERMSIG(writer.wait()), SIGKILL);
  EXPECT_TRUE(wait_for_marker(dir, false));
  EXPECT_TRUE(wait_for_marker(target, false));
  EXPECT_EQ(idle.stats().background_error, "");
}

TEST(PurgePowerLossTest, RecoveryAtEachStepKeepsDataAndPurgesAgain) {
  const auto clock = std::make_shared<ManualClock>();
  SimulatedDisk disk(FileSystem::in_place);
  Store store = open_blob_store(disk.open(), {.clock = clock});
  const std::vector<std::string> keys = make_keys_in_partitions(8, 2);
  for (const auto& [index, key] : keys | std::views::enumerate)
    store.set(key,
              (index < 4 ? std::string(kMarker) : "") + make_random_bytes(index, index % 2 * 5_KiB),
              never, {.tags = {std::to_string(index / 4)}});
  store.checkpoint();
  store.erase_by_tag("0");
  store.sync();
  const FullContents expected = read_full_contents(disk.get_path());
  clock->advance(24h);
  std::uint64_t step_count = 0;
  disk.on_step = [&](const std::string& step) {
    SimulatedDisk crashed_disk(disk, SimulatedDisk::Crash::power_loss, ++step_count);
    Store recovered = open_blob_store(crashed_disk.open(), {.clock = clock});
    run_purge(recovered);
    EXPECT_TRUE(read_full_contents(crashed_disk.get_path()) == expected) << step;
    EXPECT_THAT(find_marked_files(crashed_disk.get_path()), IsEmpty()) << step;
  };
  run_purge(store);
  disk.on_step = nullptr;
  EXPECT_GT(step_count, 30);
}

}  // namespace
}  // namespace ttlstore::test
