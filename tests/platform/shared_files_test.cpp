// Stores whose files are shared: with an overlayfs lower layer, or a hard-linked or reflinked copy.
#include <sys/mount.h>

#include <cstdlib>
#include <fstream>
#include <map>
#include <thread>

#include "base/error.hpp"
#include "log/reader.hpp"
#include "recovery/open_store.hpp"
#include "support/child_process.hpp"
#include "support/mounted_disk.hpp"

namespace ttlstore::test {
namespace {

class HardLinkedCopyTest : public StoreTest {
 protected:
  void link_copy() {
    fs::copy(dir, copy, fs::copy_options::recursive | fs::copy_options::create_hard_links);
  }

  [[nodiscard]] std::map<fs::path, std::string> read_copy() const {
    std::map<fs::path, std::string> contents;
    for (const fs::path& path : fs::directory_iterator(copy)) contents[path] = read_file(path);
    contents.erase(copy /
                   "ttlstore.control");  // Shared memory, which an open of the copy replaces.
    return contents;
  }

  fs::path copy = temp_dir.get_path() / "linked";
};

TEST_F(HardLinkedCopyTest, IsNotModifiedByALaterWriter) {
  open().set("key", "first");
  link_copy();
  const auto expected = read_copy();
  {
    Store store = open();
    store.set("key", "second");
    fill_store(store, 10, 40'000);
    expect_filled(store, 10, 40'000);
    store.compact();
  }
  EXPECT_TRUE(read_copy() == expected);
  EXPECT_EQ(open_at(copy).get("key"), "first");
  EXPECT_EQ(open().get("key"), "second");
}

TEST_F(HardLinkedCopyTest, IsNotModifiedByAlreadyOpenWriter) {
  const std::string large_value = make_random_bytes(1, 40'000);
  const std::vector<std::function<void(Store&)>> first_operations = {
      [](Store& store) { store.set("key", "second"); },
      [](Store& store) { store.set("next segment", make_random_bytes(2, 200'000)); },
      [](Store& store) { store.sync(); }, [](Store& store) { store.compact(); }};
  for (const auto& operation : first_operations) {
    fs::remove_all(dir);
    fs::remove_all(copy);
    Store store = open({.sync = Sync::no});
    store.set("key", "first");
    link_copy();
    const auto expected = read_copy();
    operation(store);
    store.set("large", large_value);
    EXPECT_TRUE(store.get("large") == large_value);
    fill_store(store, 200, 10);  // The later writes use the mapping.
    store.close();
    EXPECT_TRUE(read_copy() == expected);
    EXPECT_EQ(open_at(copy).get("key"), "first");
    store = open();
    expect_filled(store, 200, 10);
  }
}

// A checkpoint opens tables for writing while an append replaces its segment.
TEST_F(HardLinkedCopyTest, BreaksHardLinkDuringConcurrentOpen) {
  const auto directory = open_directory(dir, true);
  const auto file = directory->create("segment");
  const std::string contents = make_random_bytes(0, 4_MiB);
  file->write(0, contents);
  std::ignore = directory->create("table");
  const std::jthread open_thread([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) std::ignore = directory->open("table", Access::write);
  });
  for (int round = 0; round < 20; ++round) {
    fs::remove(copy);
    fs::create_hard_link(dir / "segment", copy);
    ASSERT_TRUE(file->break_hard_links());
  }
  EXPECT_TRUE(read_file(dir / "segment") == contents);
}

// Like two processes, two Directory objects share no mutex.
TEST_F(HardLinkedCopyTest, TwoDirectoriesReplaceFilesConcurrently) {
  fs::create_directory(dir);
  const auto replace_repeatedly = [&](const std::string& name, std::uint64_t seed) {
    const auto directory = open_directory(dir, false);
    const std::string contents = make_random_bytes(seed, 4_MiB);
    directory->create(name)->write(0, contents);
    const fs::path link_path = temp_dir.get_path() / name;
    for (int round = 0; round < 20; ++round) {
      fs::remove(link_path);
      fs::create_hard_link(dir / name, link_path);
      ASSERT_NO_THROW(std::ignore = directory->open(name, Access::write));
    }
    EXPECT_TRUE(read_file(dir / name) == contents);
  };
  std::jthread table_thread([&] { replace_repeatedly("table", 1); });
  replace_repeatedly("segment", 2);
  table_thread.join();
  EXPECT_EQ(std::distance(fs::directory_iterator(dir), {}), 2);
}

TEST_F(HardLinkedCopyTest, OpenWriterDeletesCopyOfKilledProcess) {
  Store store = open({.sync = Sync::no});
  store.set("key", "first");
  link_copy();
  std::ofstream(dir / "ttlstore.replacement") << "partial copy";
  EXPECT_TRUE(store.set("key", "second"));
  EXPECT_FALSE(fs::exists(dir / "ttlstore.replacement"));
  EXPECT_EQ(open_at(copy).get("key"), "first");
}

TEST_F(HardLinkedCopyTest, ReaderOfSharedSegmentReportsNoCorruption) {
  Store store = open({.sync = Sync::no});
  store.set("key", "first");
  link_copy();
  const auto directory = open_directory(dir, false);
  const store::Manifest manifest = store::load_manifest(*directory);
  log::Reader reader(*directory, manifest.directory_id, manifest.get_replay_start());
  while (!reader.read_batch().empty()) continue;
  store.set("next segment", make_random_bytes(0, 200'000));
  store.sync();
  EXPECT_NO_THROW(reader.verify_end());
}

TEST_F(HardLinkedCopyTest, MappedWriterBreaksHardLink) {
  Store store = open({.sync = Sync::no});
  fill_store(store, 200, 10);
  link_copy();
  ASSERT_TRUE(wait_until([&] {
    store.set("key", "during");
    return fs::hard_link_count(find_files(".log").front()) == 1;
  }));
  store.set("key", "after");
  store.close();
  Store linked = open_at(copy);
  expect_filled(linked, 200, 10);
  EXPECT_NE(linked.get("key"), "after");
}

TEST_F(HardLinkedCopyTest, CopyAndOriginalHaveIndependentWritesAndReaders) {
  open().set("key", "common");
  link_copy();
  Store original_reader = open({.read_only = true});
  Store copy_reader = open_at(copy, {.read_only = true});
  Feed feed = Feed::open(dir);
  ASSERT_EQ(feed.next()->value, "common");
  {
    Store original = open();
    Store linked = open_at(copy);
    linked.set("key", "of the copy");
    original.set("key", "of the original");
    EXPECT_EQ(original_reader.get("key"), "of the original");
    EXPECT_EQ(copy_reader.get("key"), "of the copy");
    ASSERT_TRUE(feed.wait(1min));
    EXPECT_EQ(feed.next()->value, "of the original");
  }
  EXPECT_EQ(open().get("key"), "of the original");
  EXPECT_EQ(open_at(copy).get("key"), "of the copy");
}

TEST_F(HardLinkedCopyTest, ReaderOfOriginalIgnoresCopyAfterLogTruncation) {
  open().set("key", "common");
  link_copy();
  Store reader = open({.read_only = true});
  Feed feed = Feed::open(dir);
  ASSERT_EQ(feed.next()->value, "common");
  {
    Store original = open();
    original.set("key", "of the original");
    original.compact();
  }
  open_at(copy).set("key", "of the copy");
  EXPECT_EQ(reader.get("key"), "of the original");
  EXPECT_ERROR(feed.next(), Errc::log_trimmed, "no longer contains");
}

using SymlinkedCopyTest = HardLinkedCopyTest;

TEST_F(SymlinkedCopyTest, AcceptsWritesAndReplacesADanglingLink) {
  Store store = open();
  store.set("key", "first");
  store.compact();
  store.close();
  fs::create_directory(copy);
  for (const fs::path& path : fs::directory_iterator(dir)) {
    fs::create_symlink(path, copy / path.filename());
  }
  store = open_at(copy);
  store.set("other", "second");
  store.sync();
  fs::remove_all(dir);
  store.close();
  store = open_at(copy);
  EXPECT_EQ(store.get("key"), "first");
  EXPECT_EQ(store.get("other"), "second");
}

class OverlayLowerLayerTest : public StoreTest {
 protected:
  void SetUp() override {
    if (const auto reason = MountedDisk::get_skip_reason("ext4")) GTEST_SKIP() << *reason;
    const fs::path root = disk.emplace("ext4", 64_MiB).get_path();
    for (const char* name : {"lower", "upper", "work", "merged"}) fs::create_directory(root / name);
    open_at(root / "lower/store").set("key", "lower");
    const std::string options = "lowerdir=" + (root / "lower").string() +
                                ",upperdir=" + (root / "upper").string() +
                                ",workdir=" + (root / "work").string();
    if (::mount("overlay", (root / "merged").c_str(), "overlay", 0, options.c_str()) != 0) {
      GTEST_SKIP() << make_system_error(errno, "mount an overlay").what();
    }
    dir = root / "merged/store";
  }

  std::optional<MountedDisk> disk;
};

TEST_F(OverlayLowerLayerTest, ReadersAndFeedsSeeTheFirstWrite) {
  Store reader = open({.read_only = true});
  Feed feed = Feed::open(dir);
  ASSERT_EQ(feed.next()->value, "lower");
  ASSERT_FALSE(feed.wait(0ms));
  Store writer = open();
  writer.set("key", "upper");
  EXPECT_EQ(reader.get("key"), "upper");
  ASSERT_TRUE(feed.wait(1min));
  EXPECT_EQ(feed.next()->value, "upper");
}

TEST_F(OverlayLowerLayerTest, WriterReadsValuesFromItsLog) {
  Store store = open();
  fill_store(store, 1, 40'000);
  expect_filled(store, 1, 40'000);
  store.checkpoint();
  fill_store(store, 50, 40'000);
  store.close();
  store = open();
  expect_filled(store, 50, 40'000);
  EXPECT_EQ(store.get("key"), "lower");
}

TEST(ReflinkedCopyTest, WriteOnFullDiskThrowsWithoutSigbus) {
  if (const auto reason = MountedDisk::get_skip_reason("xfs")) GTEST_SKIP() << *reason;
  for (const bool is_open_during_copy : {false, true}) {
    const MountedDisk disk("xfs", 32_MiB);
    run_in_child_process([&] {
      const fs::path original = disk.get_path() / "original";
      const fs::path copy = disk.get_path() / "copy";
      Store store = Store::open(original, {.sync = Sync::no});
      fill_store(store, 600, 1000);
      if (!is_open_during_copy) store.close();
      const std::string command =
          "cp -r --reflink=always " + original.string() + " " + copy.string();
      ASSERT_EQ(std::system(command.c_str()), 0);
      if (!is_open_during_copy) {
        store = Store::open(copy, {.sync = Sync::no});
        for (int count = 0; count < 100; ++count) store.set("key", "value");
      }
      disk.fill();
      EXPECT_ERROR(fill_store(store, 5000, 1000), make_error_code(std::errc::no_space_on_device),
                   "");
      disk.release_space();
      fill_store(store, 5000, 1000);
      store.close();
    });
  }
}

}  // namespace
}  // namespace ttlstore::test
