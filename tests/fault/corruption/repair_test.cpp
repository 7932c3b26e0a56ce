#include <lmdb.h>

#include <thread>

#include "fault/corruption/reference_store.hpp"

namespace ttlstore::test {
namespace {

using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::IsEmpty;

class RepairTest : public StoreTest {
 protected:
  RepairTest() { write_files(dir, reference.files); }

  // Opening a store reads no table data, so only a get or a check detects this corruption.
  fs::path corrupt_oldest_table(const fs::path& store) const {
    std::vector<fs::path> tables;
    for (const fs::path& path : fs::directory_iterator(store)) {
      if (path.extension() == ".mdb") tables.push_back(path);
    }
    fs::path oldest = std::ranges::min(tables);
    const std::string bytes = read_file(oldest);
    const auto is_in_table = [&](const std::string& key) { return bytes.find(key) != bytes.npos; };
    flip_byte(oldest, bytes.find(*std::ranges::find_if(reference.keys, is_in_table)));
    return oldest;
  }

  [[nodiscard]] Options make_repair_options() {
    return {.clock = clock,
            .on_repair = [this](const RepairReport& report) { reports.push_back(report); }};
  }

  [[nodiscard]] Replica follow_once(const FollowOptions& options = {.once = true}) const {
    Replica replica = Replica::open(replica_directory, {.clock = clock});
    replica.follow(dir, options);
    return replica;
  }

  const ReferenceStore reference{ReferenceStore::Shutdown::closed};
  const Contents expected = reference.get_contents_at(reference.last_sequence);
  const fs::path replica_directory = temp_dir.get_path() / "replica";
  const store::Manifest manifest =
      store::decode_manifest(reference.files.at(store::kManifestName), {});
  std::vector<RepairReport> reports;
};

// RandomCorruptionTest covers only the features that the reference store contains.
TEST_F(RepairTest, ReferenceStoreCoversAllFormatFeatures) {
  for (const store::Checkpoint& partition : std::span(manifest.partitions).first(2)) {
    ASSERT_GE(partition.tables.size(), 2U);
    EXPECT_GT(partition.tables.front().dictionary_count, 0U);
  }
  const std::vector<fs::path> segments = find_files(".log");
  const auto replay_start = std::ranges::find(
      segments, dir / log::Segment::make_name(manifest.get_replay_start().segment));
  EXPECT_GE(replay_start - segments.begin(), 1);
  EXPECT_GE(segments.end() - replay_start, 3);
  EXPECT_EQ(manifest.get_replay_start().sequence, reference.checkpoint_sequence);
  EXPECT_EQ(check(dir).sequence, reference.last_sequence);
}

TEST_F(RepairTest, DoesNotModifyValidStore) {
  const RepairReport report = repair(dir);
  EXPECT_THAT(report.damage, IsEmpty());
  EXPECT_EQ(report.kept_keys, expected.size());
  EXPECT_TRUE(read_files(dir) == reference.files);
}

TEST_F(RepairTest, DropsOnlyCorruptBlockAndQuarantinesItsFile) {
  const fs::path table = corrupt_oldest_table(dir);
  const std::string bytes = read_file(table);
  const RepairReport report = repair(dir);
  EXPECT_THAT(report.damage, ElementsAre(Field(&Damage::file, table)));
  EXPECT_GT(report.lost_keys, 0U);
  EXPECT_LT(report.lost_keys, expected.size() / 6);
  EXPECT_FALSE(report.older_values_may_have_returned);
  ASSERT_THAT(report.set_aside, ElementsAre(table.string() + ".damaged"));
  EXPECT_FALSE(fs::exists(table));

  // The store ignores the quarantined file, and does not delete it.
  open().compact();
  EXPECT_THAT(check(dir).damage, IsEmpty());
  EXPECT_TRUE(read_file(report.set_aside[0]) == bytes);
}

TEST_F(RepairTest, OpenWithOnRepairRepairsMissingTable) {
  const fs::path table = find_files(".mdb").front();
  fs::remove(table);
  EXPECT_ERROR(open(), Errc::damaged, table.string());
  Options reader = make_repair_options();
  reader.read_only = true;
  EXPECT_ERROR(Store::open(dir, reader), Errc::damaged, table.string());

  Store store = Store::open(dir, make_repair_options());
  ASSERT_EQ(reports.size(), 1U);
  EXPECT_THAT(reports[0].damage, ElementsAre(Field(&Damage::file, table)));
  EXPECT_EQ(store.size(), expected.size() - reports[0].lost_keys);
}

TEST_F(RepairTest, OpenRepairsCorruptionDetectedByPreviousWriter) {
  const fs::path table = corrupt_oldest_table(dir);
  {
    Store store = Store::open(dir, make_repair_options());
    EXPECT_THAT(reports, IsEmpty());
    EXPECT_ERROR(scan_contents(store), Errc::damaged, table.string());
  }
  open().close();  // A writer without on_repair preserves the corruption flag.
  for (int open_count = 0; open_count < 2; ++open_count) {
    Store store = Store::open(dir, make_repair_options());
    ASSERT_EQ(reports.size(), 1U);
    EXPECT_EQ(scan_contents(store).size(), reports[0].kept_keys);
  }
}

TEST_F(RepairTest, TransientFaultLosesNoData) {
  const fs::path table = corrupt_oldest_table(dir);
  {
    Store store = open();
    EXPECT_ERROR(scan_contents(store), Errc::damaged, table.string());
  }
  overwrite_bytes(table, 0, reference.files.at(table.filename()));
  Store store = Store::open(dir, make_repair_options());
  EXPECT_THAT(reports, IsEmpty());
  EXPECT_TRUE(scan_contents(store) == expected);
}

TEST_F(RepairTest, KeepsEveryKeyWithoutManifests) {
  fs::remove(dir / store::kManifestName);
  fs::remove(dir / store::kBackupManifestName);
  EXPECT_ERROR(open(), Errc::damaged, store::kManifestName);
  EXPECT_TRUE(repair(dir).older_values_may_have_returned);
  EXPECT_THAT(check(dir).damage, IsEmpty());
  Store store = open();
  EXPECT_TRUE(scan_contents(store) == expected);
}

TEST_F(RepairTest, KeepsLogAndQuarantinesTablesWithoutManifestsOrDescriptors) {
  const std::size_t tables = find_files(".mdb").size();
  for (const fs::path& table : find_files(".mdb"))
    overwrite_bytes(table, 512, std::string(3584, '\0'));
  fs::remove(dir / store::kManifestName);
  fs::remove(dir / store::kBackupManifestName);
  EXPECT_ERROR(open(), Errc::damaged, store::kManifestName);
  const RepairReport report = repair(dir);
  EXPECT_TRUE(report.older_values_may_have_returned);
  EXPECT_EQ(report.set_aside.size(), tables);
  EXPECT_THAT(check(dir).damage, IsEmpty());

  Store store = open();
  const Contents kept = scan_contents(store);
  EXPECT_GT(kept.size(), expected.size() / 3);
  for (const auto& [key, item] : kept) EXPECT_TRUE(item == expected.at(key)) << key;
}

TEST_F(RepairTest, OutdatedBackupManifestDeletesNoValidFile) {
  open().compact();
  const std::vector<fs::path> tables = find_files(".mdb");
  write_files(temp_dir.get_path() / "old", reference.files);
  fs::rename(temp_dir.get_path() / "old" / store::kBackupManifestName,
             dir / store::kBackupManifestName);
  flip_byte(dir / store::kManifestName, 100);
  EXPECT_TRUE(repair(dir).older_values_may_have_returned);
  EXPECT_EQ(find_files(".mdb"), tables);
  Store store = open();
  EXPECT_TRUE(scan_contents(store) == expected);
}

TEST_F(RepairTest, WriterRewritesTornBackupManifest) {
  fs::resize_file(dir / store::kBackupManifestName, 0);
  open().close();
  flip_byte(dir / store::kManifestName, 100);
  EXPECT_EQ(repair(dir).kept_keys, expected.size());
}

TEST_F(RepairTest, ReplicaKeepsRoleWithoutManifests) {
  follow_once().store().close();
  for (const char* name : {store::kManifestName, store::kBackupManifestName})
    fs::remove(replica_directory / name);
  EXPECT_THAT(repair(replica_directory).damage,
              ::testing::Contains(Field(&Damage::finding, ::testing::HasSubstr("limits"))));
  EXPECT_EQ(open_at(replica_directory).stats().role, Role::replica);
}

TEST_F(RepairTest, StoreWithOnlyStagedManifestIsNotTreatedAsNew) {
  fs::remove_all(dir);
  open().set("key", "value");
  fs::rename(dir / store::kManifestName, dir / store::kStagedManifestName);
  fs::remove(dir / store::kBackupManifestName);
  EXPECT_ERROR(open(), Errc::damaged, store::kManifestName);
  EXPECT_EQ(Store::open(dir, make_repair_options()).get("key"), "value");
}

TEST_F(RepairTest, ReplicaResyncsAfterLosingKeys) {
  follow_once().store().compact();
  corrupt_oldest_table(replica_directory);
  EXPECT_GT(repair(replica_directory).lost_keys, 0U);
  EXPECT_ERROR(Store::open(replica_directory).set("key", "value"), Errc::replica, "is a replica");
  EXPECT_TRUE(scan_contents(follow_once().store()) == expected);
}

TEST_F(RepairTest, ReplicaKeepsKeysLostBySourceUntilFullResync) {
  std::ignore = follow_once();
  corrupt_oldest_table(dir);
  const RepairReport report = repair(dir);
  EXPECT_ERROR(follow_once(), Errc::diverged, "repair");
  EXPECT_EQ(check(replica_directory).keys, expected.size());
  EXPECT_EQ(follow_once({.once = true, .reseed = true}).store().size(), report.kept_keys);
}

TEST_F(RepairTest, ReplicaResumesAfterLosslessRepair) {
  std::ignore = follow_once();
  flip_byte(dir / store::kManifestName, 100);
  EXPECT_EQ(repair(dir).kept_keys, expected.size());
  open().set("key", "value");
  EXPECT_EQ(follow_once().store().get("key"), "value");
}

TEST_F(RepairTest, LmdbFileMatchesLmdbLibraryForEachTable) {
  const std::unique_ptr<Directory> directory = open_directory(dir, false);
  cold::DictionaryCache dictionaries;
  std::set<char> sections;
  for (const store::Checkpoint& partition : manifest.partitions) {
    for (const cold::TableMetadata& metadata : partition.tables) {
      const cold::Table table(*directory, metadata, dictionaries);
      MDB_env* env = nullptr;
      MDB_txn* txn = nullptr;
      MDB_dbi database = 0;
      MDB_cursor* cursor = nullptr;
      ASSERT_EQ(mdb_env_create(&env), 0);
      ASSERT_EQ(mdb_env_open(env, table.get_file().get_path().c_str(),
                             MDB_RDONLY | MDB_NOSUBDIR | MDB_NOLOCK, 0),
                0);
      ASSERT_EQ(mdb_txn_begin(env, nullptr, MDB_RDONLY, &txn), 0);
      ASSERT_EQ(mdb_dbi_open(txn, nullptr, 0, &database), 0);
      ASSERT_EQ(mdb_cursor_open(txn, database, &cursor), 0);
      cold::ItemId after_last{};
      for (MDB_val key{}, data{}; mdb_cursor_get(cursor, &key, &data, MDB_NEXT) == 0;) {
        ASSERT_EQ(key.mv_size, cold::kItemKeyBytes);
        const char* name = static_cast<const char*>(key.mv_data);
        const cold::ItemId id{name[0], __builtin_bswap32(decode_fixed<std::uint32_t>(name + 1))};
        // LmdbFile must find no item between the previous one and this one.
        const auto actual = table.get_file().seek(
            after_last.section == id.section ? after_last : cold::ItemId{id.section, 0});
        EXPECT_EQ(actual.number, id.number);
        EXPECT_TRUE(actual.payload == std::string_view(static_cast<const char*>(data.mv_data),
                                                       data.mv_size - kChecksumBytes));
        after_last = {id.section, id.number + 1};
        sections.insert(id.section);
      }
      mdb_cursor_close(cursor);
      mdb_txn_abort(txn);
      mdb_env_close(env);
    }
  }
  EXPECT_THAT(sections,
              ElementsAre(cold::kDictionarySection, cold::kChunkSection, cold::kExpirySection,
                          cold::kFilterSection, cold::kBlockSection));
}

using IntegrityCheckTest = StoreTest;

TEST_F(IntegrityCheckTest, ReportsNoCorruptionDuringConcurrentWrites) {
  Store store = open({.max_memory = 256_KiB, .log_retention = 128_KiB});
  std::atomic<int> rounds = 0;
  std::jthread writer([&](const std::stop_token& stop) {
    const std::vector<std::string> keys = make_keys_in_partitions(100, 2);
    for (TestRandom random(1); !stop.stop_requested(); ++rounds) {
      for (int step = 0; step < 80; ++step) {
        store.set(random.pick(keys), make_random_bytes(step, random.next_below(2_KiB)), 1h);
      }
      switch (random.next_below(8)) {
        case 0: store.compact(); break;
        case 1: store.clear(); break;
        case 2: store.sync(); break;
        case 3: {
          Load load(store, {.mode = LoadMode::replace});
          load.add({"large", std::string(2_MiB, 'x')});
          load.commit();
          break;
        }
        default: store.checkpoint();
      }
    }
  });
  const int min_rounds = are_long_tests_enabled() ? 5000 : 200;
  for (int checks = 0; checks < min_rounds || rounds < min_rounds; ++checks) {
    for (const Damage& damage : check(dir).damage) FAIL() << damage.file << ": " << damage.finding;
  }
}

}  // namespace
}  // namespace ttlstore::test
