// Directories that a cache cleaner, cp, rsync or tar has changed.
#include <cerrno>
#include <fstream>

#include "manifest/manifest.hpp"
#include "support/deterministic.hpp"
#include "support/fixture.hpp"
#include "support/inline_values.hpp"

namespace ttlstore::test {
namespace {

constexpr const char* kMixedStatesText = "mixes two states";

class ExternalChangesTest : public StoreTest {
 protected:
  // Copies the files whose names start with `prefix`, replacing those in `target`.
  static void copy_files(const fs::path& source, const fs::path& target, std::string_view prefix) {
    fs::create_directories(target);
    for (const fs::path& path : fs::directory_iterator(source)) {
      if (!path.filename().string().starts_with(prefix)) continue;
      fs::remove(target / path.filename());
      fs::copy(path, target / path.filename());
    }
  }

  void remove_files(std::string_view extension) const {
    for (const fs::path& path : find_files(extension)) fs::remove(path);
  }

  [[nodiscard]] Contents read_contents(const fs::path& path) {
    EXPECT_THAT(check(path).damage, ::testing::IsEmpty());
    Store store = open_at(path);
    return scan_contents(store);
  }

  [[nodiscard]] store::Manifest read_manifest() const {
    return store::decode_manifest(read_file(dir / store::kManifestName), {});
  }

  void write_manifest(const store::Manifest& manifest) const {
    std::ofstream(dir / store::kManifestName, std::ios::binary) << store::encode_manifest(manifest);
  }

  // Expects a get of `key` to report `file` as corrupt, and the next open to repair the store.
  void expect_repair_after_get(const std::string& key, const fs::path& file) {
    EXPECT_ERROR(open().get(key), Errc::damaged, file.string());
    int repair_count = 0;
    Store store = Store::open(
        dir, {.clock = clock, .on_repair = [&](const RepairReport&) { ++repair_count; }});
    EXPECT_EQ(repair_count, 1);
    EXPECT_NO_THROW(std::ignore = scan_contents(store));
  }

  const fs::path copy = temp_dir.get_path() / "backup";
};

TEST_F(ExternalChangesTest, MarkerFilesDoNotPreventANewStore) {
  fs::create_directory(dir);
  for (const char* name : {"CACHEDIR.TAG", ".gitignore", ".DS_Store", "old.mdb.damaged"}) {
    std::ofstream(dir / name) << "content";
  }
  std::ofstream(dir / ".empty-marker").flush();
  Store store = open();
  store.set("key", "value");
  store.compact();
  store.close();
  EXPECT_EQ(open().get("key"), "value");
  EXPECT_EQ(read_file(dir / "CACHEDIR.TAG"), "content");
}

TEST_F(ExternalChangesTest, OtherHiddenFilesPreventANewStore) {
  fs::create_directory(dir);
  std::ofstream(dir / ".profile") << "content";
  EXPECT_ERROR(open(), Errc::not_a_store, "contains other files");
}

TEST_F(ExternalChangesTest, OpenReportsFileTruncatedWhileClosed) {
  {
    Store store = open_without_blobs(dir, clock);  // An open reads no blob file.
    store.set("cold", make_random_bytes(0, 100_KiB));
    store.compact();
    fill_store(store, 100, 1_KiB);
  }
  for (const auto& [name, bytes] : read_files(dir)) {
    if (name == store::kBackupManifestName) continue;
    for (const std::size_t size : {0UZ, 1UZ, bytes.size() / 2, bytes.size() - 1}) {
      copy_files(dir, copy, "");
      fs::resize_file(copy / name, size);
      EXPECT_ERROR(open_at(copy), Errc::damaged, name);
      EXPECT_ERROR(open_at(copy, {.read_only = true}), Errc::damaged, name);
      EXPECT_ERROR(Snapshot::take(copy), Errc::damaged, name);
    }
  }
}

TEST_F(ExternalChangesTest, CloseReportsTableTruncatedWhileOpen) {
  Store store = open();
  store.set("key", "value");
  store.compact();
  const fs::path table = find_files(".mdb").front();
  fs::resize_file(table, 0);
  EXPECT_ERROR(store.close(), Errc::damaged, table.string());
}

TEST_F(ExternalChangesTest, NextOpenRepairsValueMissingFromTables) {
  {
    Store store = open();
    store.set("key", "value");
    store.compact();
    store.expire("key", 1h);
  }
  store::Manifest manifest = read_manifest();
  for (store::Checkpoint& checkpoint : manifest.partitions) checkpoint.tables.clear();
  write_manifest(manifest);
  expect_repair_after_get("key", find_files(".log").back());
}

TEST_F(ExternalChangesTest, NextOpenRepairsValueSizeMismatch) {
  Store store = open();
  store.set("key", "short");
  store.compact();
  const store::Manifest older = read_manifest();
  const fs::path older_table = find_files(".mdb").front();
  copy_files(dir, copy, older_table.filename().string());
  store.set("key", "a longer value");
  store.compact();
  store.expire("key", 1h);
  store.close();

  store::Manifest manifest = read_manifest();
  for (std::size_t index = 0; index < kPartitionCount; ++index) {
    manifest.partitions[index].tables = older.partitions[index].tables;
  }
  write_manifest(manifest);
  copy_files(copy, dir, "");
  expect_repair_after_get("key", older_table);
}

TEST_F(ExternalChangesTest, RepairRebuildsStoreFromTablesOnly) {
  Store store = open();
  fill_store(store, 300, 100, 1h);
  store.compact();
  store.erase(make_key(0));
  store.checkpoint();
  const Contents expected = scan_contents(store);
  store.close();
  for (const char* extension : {".log", ".manifest", ".spare"}) remove_files(extension);

  EXPECT_ERROR(open(), Errc::damaged, store::kManifestName);
  const RepairReport report = repair(dir);
  EXPECT_TRUE(report.older_values_may_have_returned);
  EXPECT_EQ(report.kept_keys, expected.size());
  EXPECT_TRUE(read_contents(dir) == expected);
}

TEST_F(ExternalChangesTest, RepairQuarantinesUnreadableTable) {
  fs::create_directory(dir);
  std::ofstream(dir / cold::make_table_name(3)) << "truncated";
  EXPECT_THAT(repair(dir).set_aside, ::testing::SizeIs(1));
  EXPECT_TRUE(open().set("key", "value"));
}

TEST_F(ExternalChangesTest, RepairRebuildsDeletedTablesFromRetainedLog) {
  Store store = open();
  fill_store(store, 300, 1_KiB);
  store.checkpoint();
  store.erase(make_key(0));
  store.checkpoint();
  const Contents expected = scan_contents(store);
  store.close();
  remove_files(".mdb");

  const RepairReport report = repair(dir);
  EXPECT_EQ(report.lost_keys, 0U);
  EXPECT_FALSE(report.older_values_may_have_returned);
  EXPECT_TRUE(read_contents(dir) == expected);
}

TEST_F(ExternalChangesTest, RepairKeepsTheKeysThatAPartialRetainedLogSets) {
  Store store = open();
  store.set("only in a table", "value");
  store.compact();
  fill_store(store, 300, 1_KiB);
  store.checkpoint();
  store.close();
  remove_files(".mdb");

  EXPECT_ERROR(open(), Errc::damaged, "copied while a writer was running");
  const RepairReport report = repair(dir);
  EXPECT_EQ(report.lost_keys, 1U);
  EXPECT_FALSE(report.older_values_may_have_returned);
  store = open();
  expect_filled(store, 300, 1_KiB);
}

TEST_F(ExternalChangesTest, WriterReplacesDeletedFiles) {
  const std::vector<std::function<void()>> deletions = {
      [&] { remove_files(".mdb"); }, [&] { remove_files(".manifest"); },
      [&] { fs::remove(find_files(".log").front()); }};
  for (const auto operation : {&Store::sync, &Store::checkpoint, &Store::compact, &Store::close}) {
    for (const auto& delete_files : deletions) {
      fs::remove_all(dir);
      Store store(open_deterministic(open_directory(dir, true), {}));
      store.set("cold", "value");
      store.compact();
      fill_store(store, 100, 1_KiB);
      const Contents expected = scan_contents(store);
      delete_files();
      (store.*operation)();
      EXPECT_TRUE(read_contents(copy_crash_image()) == expected);
    }
  }
}

TEST_F(ExternalChangesTest, CloseReportsDeletedTableIfReplacementFails) {
  Store store = open();
  store.set("key", "value");
  store.compact();
  remove_files(".mdb");
  hooks->inject_error("create", ".mdb", ENOSPC);
  EXPECT_ERROR(store.close(), Errc::damaged, "deleted while the store was open");
}

TEST_F(ExternalChangesTest, CopyDuringCheckpointKeepsEveryKey) {
  for (const auto& [first, second] : {std::pair("0", "ttlstore"), std::pair("ttlstore", "0")}) {
    fs::remove_all(dir);
    fs::remove_all(copy);
    Store store = open();
    fill_store(store, 200, 100);
    store.compact();
    const Contents older = scan_contents(store);
    copy_files(dir, copy, first);
    fill_store(store, 200, 101);
    store.checkpoint();
    const Contents newer = scan_contents(store);
    copy_files(dir, copy, second);

    EXPECT_ERROR(open_at(copy), Errc::damaged, kMixedStatesText);
    EXPECT_THAT(check(copy).damage.at(0).finding, ::testing::HasSubstr(kMixedStatesText));
    EXPECT_TRUE(repair(copy).older_values_may_have_returned);
    const Contents repaired = read_contents(copy);
    EXPECT_TRUE(repaired == older || repaired == newer);
  }
}

TEST_F(ExternalChangesTest, RepairRestoresBackupExtractedOverNewerFiles) {
  Store store = open();
  fill_store(store, 50, 100);
  const Contents expected = scan_contents(store);
  store.close();
  copy_files(dir, copy, "");
  store = open();
  fill_store(store, 60, 101);
  store.compact();
  store.set("newer", "value");
  store.close();
  const std::size_t table_count = find_files(".mdb").size();
  copy_files(copy, dir, "");

  EXPECT_ERROR(open(), Errc::damaged, "an older copy was extracted over newer files");
  const RepairReport report = repair(dir);
  EXPECT_TRUE(report.older_values_may_have_returned);
  EXPECT_EQ(report.lost_changes, 61U);
  EXPECT_GT(report.set_aside.size(), table_count);
  EXPECT_TRUE(read_contents(dir) == expected);
}

}  // namespace
}  // namespace ttlstore::test
