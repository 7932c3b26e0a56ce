// Every later release must open what a release stored. data/format-N is the directory that
// write_sample() produced in the release that introduced version N, and data/format-N.snap is its
// snapshot. Neither is ever regenerated. The same holds for data/format-2-attributes, its
// snapshot and write_attribute_sample().
#include <fstream>
#include <set>

#include "base/hash.hpp"
#include "manifest/manifest.hpp"
#include "recovery/open_store.hpp"
#include "snapshot/format.hpp"
#include "support/deterministic.hpp"

namespace ttlstore::test {
namespace {

// All in one partition, which keeps the sample to a few files.
std::vector<std::string> make_sample_keys() {
  const KeyHasher hasher(kHashSeed);
  std::vector<std::string> keys;
  for (std::uint64_t number = 0; keys.size() < 2500; ++number) {
    if (hasher(make_key(number)).partition == 3) keys.push_back(make_key(number));
  }
  return keys;
}

std::string make_sample_value(const std::string& key) {
  return R"({"id":")" + key + R"(","state":"active","region":"eu-west","plan":"standard"})";
}

std::string make_large_value() { return std::string(300'000, 'x') + make_random_bytes(0, 1000); }

// Writes every kind of record to two tables, and every kind of change to the log. The large value
// ends as a blob with an outdated reference in a table, and a SET and a relocation in the log.
void write_sample(Store& store) {
  const std::vector<std::string> keys = make_sample_keys();
  store.clear();
  for (const std::string& key : keys) store.set(key, make_sample_value(key), 1h);
  store.set(keys[0], make_large_value());
  store.set(keys[1], make_random_bytes(1, 100));
  store.compact();
  store.erase(keys[2]);
  store.persist(keys[3]);
  store.checkpoint();
  store.batch([&](Batch& batch) {
    batch.set(keys[4], "from the log", 2h);
    batch.erase(keys[5]);
  });
  store.expire(keys[6], 3h);
  store.set(keys[7], make_random_bytes(7, 24_KiB));
  store.set(keys[0], make_large_value());
  store.set(keys[7], make_sample_value(keys[7]), 1h);
  store::get_engine(store).collection_cycle.compact();
}

void expect_sample(Store& store) {
  const std::vector<std::string> keys = make_sample_keys();
  const std::vector<std::optional<Item>> special = {
      Item{make_large_value(), {}},
      Item{make_random_bytes(1, 100), {}},
      std::nullopt,
      Item{make_sample_value(keys[3]), {}},
      Item{"from the log", kStartTime + 2h},
      std::nullopt,
      Item{make_sample_value(keys[6]), kStartTime + 3h}};
  for (std::size_t index = 0; index < keys.size(); ++index) {
    const std::optional<Item> expected =
        index < special.size() ? special[index]
                               : Item{make_sample_value(keys[index]), kStartTime + 1h};
    ASSERT_TRUE(store.get_with_deadline(keys[index]) == expected) << keys[index];
  }
  EXPECT_EQ(scan_all(store).size(), 2498);
  const Stats stats = store.stats();
  EXPECT_EQ(std::tuple(stats.keys, stats.max_keys, stats.eviction),
            std::tuple(2498, 5000, Eviction::allkeys_lru));
}

// Leaves attributes in a table and in the log.
void write_attribute_sample(Store& store) {
  const std::vector<std::string> keys = make_sample_keys();
  const SetOptions options{.metadata = "first", .tags = {"a", "b"}, .stale_for = 1h};
  for (std::size_t index = 0; index < 400; ++index) store.set(keys[index], "small", 1h, options);
  store.set(keys[0], std::string(2_MiB, 'x'), 1h, options);
  store.checkpoint();
  store.set_metadata(keys[1], "second");
  store.checkpoint();
  store.set_metadata(keys[0], "second");
  store.set(keys[2], "small", 1h, {.metadata = "second", .tags = {"a", "b"}, .stale_for = 1h});
  store.erase(keys[399]);
}

void expect_attribute_sample(Store& store) {
  const std::vector<std::string> keys = make_sample_keys();
  for (std::size_t index = 0; index < 399; ++index) {
    ASSERT_EQ(store.get_info(keys[index]), (ItemInfo{index == 0 ? 2_MiB : 5,
                                                     kStartTime + 1h,
                                                     index < 3 ? "second" : "first",
                                                     {"a", "b"},
                                                     1h}));
  }
  EXPECT_TRUE(store.get(keys[0]) == std::string(2_MiB, 'x'));
  EXPECT_EQ(store.stats().purge_after, 2h);
  EXPECT_EQ(store.erase_by_tag("b"), 399);
}

using StoredFormatTest = StoreTest;

TEST_F(StoredFormatTest, OpensEveryFormatVersion) {
  for (std::uint32_t version = 1; version <= store::kFormatVersion; ++version) {
    dir += "+";
    fs::copy(fs::path(TTLSTORE_DATA) / ("format-" + std::to_string(version)), dir);
    clock->set(kStartTime);
    EXPECT_TRUE(check(dir).damage.empty());
    Store store = open();
    expect_sample(store);
    clock->advance(1h);
    EXPECT_EQ(store.remove_expired(), 2493);
  }
}

TEST_F(StoredFormatTest, Format2SampleHasBlobRecords) {
  const auto directory = open_directory(fs::path(TTLSTORE_DATA) / "format-2", false);
  const store::Manifest manifest = store::load_manifest(*directory);
  EXPECT_EQ(manifest.partitions[3].stats.blobs.count, 1);
  std::set<Op> ops;
  log::Reader reader(*directory, manifest.directory_id, manifest.get_replay_start());
  for (auto batch = reader.read_batch(); !batch.empty(); batch = reader.read_batch()) {
    for (const log::Record& record : batch) {
      if (record.blob) ops.insert(record.op);
    }
  }
  EXPECT_EQ(ops, (std::set{Op::set, log::kRelocation}));
}

// A release that knows only format 1 would truncate the log at the first blob reference.
TEST_F(StoredFormatTest, OnlyWritableOpenUpgradesFormat1) {
  fs::copy(fs::path(TTLSTORE_DATA) / "format-1", dir);
  const auto read_version = [&](const std::string& name) {
    return store::decode_manifest(read_file(dir / name), {}).format_version;
  };
  const Files original_files = read_files(dir);
  Store store = open({.read_only = true});
  expect_sample(store);
  store.close();
  EXPECT_TRUE(check(dir).damage.empty());
  EXPECT_TRUE(read_files(dir) == original_files);
  EXPECT_EQ(read_version(store::kManifestName), 1);

  store = open();
  EXPECT_EQ(read_version(store::kManifestName), 2);
  EXPECT_EQ(read_version(store::kBackupManifestName), 2);
  expect_sample(store);
  store.set("blob", make_random_bytes(0, 100_KiB));
  EXPECT_EQ(find_files(".blob").size(), 1);
  store.erase("blob");
  store.close();
  store = open();
  expect_sample(store);
}

TEST_F(StoredFormatTest, WritesNoBlobUntilFormat1IsUpgraded) {
  fs::copy(fs::path(TTLSTORE_DATA) / "format-1", dir);
  hooks->inject_error("create", ".manifest.new", ENOSPC);
  Store store = open();
  store.set("large", make_random_bytes(0, 100_KiB));
  EXPECT_TRUE(find_files(".blob").empty());
  EXPECT_EQ(store::decode_manifest(read_file(dir / store::kManifestName), {}).format_version, 1);
  hooks->set({});
  EXPECT_TRUE(store.get("large") == make_random_bytes(0, 100_KiB));
}

TEST_F(StoredFormatTest, LoadsEverySnapshotVersion) {
  for (std::uint32_t version = 1; version <= snapshot::kSnapshotVersion; ++version) {
    std::ifstream in(fs::path(TTLSTORE_DATA) / ("format-" + std::to_string(version) + ".snap"));
    Store store = open({.max_keys = 5000, .eviction = Eviction::allkeys_lru});
    EXPECT_EQ(load(store, in, {.mode = LoadMode::replace}).loaded, 2498);
    expect_sample(store);
  }
}

TEST_F(StoredFormatTest, OpensAndLoadsAttributeSample) {
  const fs::path sample = fs::path(TTLSTORE_DATA) / "format-2-attributes";
  fs::copy(sample, dir);
  EXPECT_TRUE(check(dir).damage.empty());
  Store store = open();
  expect_attribute_sample(store);
  std::ifstream in(sample.string() + ".snap");
  EXPECT_EQ(load(store, in).loaded, 399);
  expect_attribute_sample(store);
}

// TTLSTORE_WRITE_SAMPLE=data/format-N saves the sample, for a new format version.
TEST_F(StoredFormatTest, SampleRoundTrips) {
  if (const char* path = std::getenv("TTLSTORE_WRITE_SAMPLE")) dir = path;
  const Options options{.max_keys = 5000, .eviction = Eviction::allkeys_lru, .log_retention = 0};
  Store store(open_deterministic(open_directory(dir, true), options, {.min_total_blob_bytes = 0}));
  write_sample(store);
  store.close();
  store = open({.read_only = true});
  expect_sample(store);
  std::ofstream out(dir.string() + ".snap");
  EXPECT_EQ(dump(store, out).dumped, 2498);
}

TEST_F(StoredFormatTest, AttributeSampleRoundTrips) {
  if (const char* path = std::getenv("TTLSTORE_WRITE_SAMPLE")) dir = path;
  Store store(open_deterministic(open_directory(dir, true), {.log_retention = 0, .purge_after = 2h},
                                 {.min_total_blob_bytes = 0}));
  write_attribute_sample(store);
  std::ofstream out(dir.string() + ".snap");
  EXPECT_EQ(dump(store, out).dumped, 399);
  store.close();
  const TempDirectory copy;
  fs::copy(dir, copy.get_path());
  dir = copy.get_path();
  Store reopened = open();
  expect_attribute_sample(reopened);
}

}  // namespace
}  // namespace ttlstore::test
