#include <sys/wait.h>
#include <unistd.h>

#include <fstream>

#include <ttlstore/check.hpp>

#include "base/hash.hpp"
#include "support/child_process.hpp"
#include "support/fixture.hpp"

namespace ttlstore::test {
namespace {

using OpenStoreTest = StoreTest;

TEST_F(OpenStoreTest, InvalidOptionsCreateNoFiles) {
  EXPECT_ERROR(Store::open(dir, {.max_memory = 256}), Errc::invalid_argument, "max_memory");
  EXPECT_ERROR(Store::open(dir, {.hz = 0}), Errc::invalid_argument, "hz");
  EXPECT_ERROR(Store::open(dir, {.hz = 501}), Errc::invalid_argument, "hz");
  EXPECT_ERROR(Store::open(dir, {.read_only = true}), Errc::not_a_store, "does not exist");
  EXPECT_ERROR(Store::open(dir, {.create_if_missing = false}), Errc::not_a_store, "does not exist");
  EXPECT_ERROR(Store::open(""), Errc::invalid_argument, "empty");
  EXPECT_FALSE(fs::exists(dir));
}

TEST_F(OpenStoreTest, RejectsNonEmptyDirectoryWithoutModifyingIt) {
  fs::create_directory(dir);
  for (const char* name : {"notes.txt", "manifest", "data.mdb"}) {
    std::ofstream(dir / name) << "mine";
    EXPECT_ERROR(open(), Errc::not_a_store, "contains other files");
    EXPECT_ERROR(Store::open(dir / name), Errc::not_a_store, "not a directory");
    EXPECT_EQ(read_file(dir / name), "mine");
    EXPECT_EQ(std::distance(fs::directory_iterator(dir), {}), 1);
    fs::remove(dir / name);
  }
}

TEST_F(OpenStoreTest, RestartsInterruptedCreation) {
  std::vector<fs::path> copies;
  hooks->set([&](const std::string&) { copies.push_back(copy_crash_image()); });
  Store store = open();
  hooks->set({});
  ASSERT_GT(copies.size(), 5);
  for (const fs::path& copy : copies) EXPECT_TRUE(open_at(copy).set("k", "v"));
}

TEST_F(OpenStoreTest, RejectsMissingCorruptOrNewerManifest) {
  open().set("k", "v");
  flip_byte(dir / "ttlstore.manifest", 100);
  EXPECT_ERROR(open(), Errc::damaged, "manifest");
  std::string newer = "ttlstore" + std::string("\x63\0\0\0", 4) + "fields of the future";
  append_checksum(newer);
  std::ofstream(dir / "ttlstore.manifest", std::ios::binary) << newer;
  EXPECT_ERROR(open(), Errc::newer_format, "version 99");
  fs::remove(dir / "ttlstore.manifest");
  EXPECT_ERROR(open(), Errc::damaged, "manifest");
}

TEST_F(OpenStoreTest, LockErrorNamesHoldingProcess) {
  Store first = open();
  EXPECT_ERROR(repair(dir), Errc::locked, "process " + std::to_string(::getpid()));
  EXPECT_TRUE(first.set("k", "v"));
  first.close();
  EXPECT_EQ(open().get("k"), "v");
}

TEST_F(OpenStoreTest, RejectsNetworkFileSystem) {
  hooks->file_system = FileSystem::network;
  EXPECT_ERROR(open(), Errc::network_file_system, "local disk");
  EXPECT_TRUE(fs::is_empty(dir));
}

TEST_F(OpenStoreTest, ChildForkedInsideBatchCannotCommit) {
  Store store = open({.sync = Sync::no});
  pid_t child = -1;
  const auto forking_batch = [&] {
    store.batch([&](Batch& batch) {
      batch.set("k", "v");
      child = ::fork();
      if (child != 0) throw std::range_error("the parent aborts the batch");
    });
  };
  try {
    ::_exit(throws_error(forking_batch, Errc::forked, "fork") ? 0 : 1);
  } catch (const std::range_error&) {
    int status = -1;
    ::waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  EXPECT_TRUE(read_log_lines().empty());
}

TEST_F(OpenStoreTest, FilesNeverUseStandardDescriptors) {
  ASSERT_TRUE(check_in_child([&] {
    for (int descriptor = 0; descriptor <= 2; ++descriptor) ::close(descriptor);
    Store store = open();
    store.set("k", "v");
    for (int descriptor = 0; descriptor <= 2; ++descriptor)
      ::dprintf(descriptor, "a stray warning");
    store.close();
    return true;
  }));
  EXPECT_EQ(open().get("k"), "v");
}

TEST_F(OpenStoreTest, DeletedFilesFailTheWriterAndItsReaders) {
  Store store = open();
  store.set("k", "v");
  Store reader = open({.read_only = true});
  for (const fs::path& file : fs::directory_iterator(dir)) fs::remove(file);
  EXPECT_ERROR(store.sync(), Errc::directory_gone, "deleted");
  const auto read = [&] { std::ignore = reader.get("k"); };
  EXPECT_TRUE(
      wait_until([&] { return static_cast<bool>(throws_error(read, Errc::not_a_store, "")); }));
}

TEST_F(OpenStoreTest, ChildThatOutlivesWriterDoesNotKeepLock) {
  int pipe[2];
  ASSERT_EQ(::pipe(pipe), 0);
  ASSERT_TRUE(check_in_child([&] {
    Store store = open();
    store.set("k", "v");
    if (::fork() == 0) {
      char byte = 0;
      ::close(pipe[1]);
      ::_exit(static_cast<int>(::read(pipe[0], &byte, 1)));  // Lives until the test ends.
    }
    ::_exit(0);  // Without closing the store.
    return false;
  }));
  EXPECT_EQ(open().get("k"), "v");
  ::close(pipe[0]);
  ::close(pipe[1]);
}

TEST_F(OpenStoreTest, DeletedDirectoryFailsSyncWithoutAffectingNewStore) {
  for (const bool unsynced : {false, true}) {
    Store store = open({.sync = Sync::no});
    if (unsynced) store.set("k", "v");
    fs::remove_all(dir);
    Store new_store = open();
    EXPECT_ERROR(store.sync(), Errc::directory_gone, "deleted");
    EXPECT_ERROR(store.set("k", "v"), Errc::directory_gone, "deleted");
    EXPECT_ERROR(store.close(), Errc::directory_gone, "deleted");
    EXPECT_EQ(new_store.size(), 0);
  }
}

TEST_F(OpenStoreTest, FilesArePrivateAndReadingNeedsNoWritePermission) {
  {
    Store store = open();
    store.set("cold", "1");
    store.checkpoint();
    store.set("logged", "2");
  }
  using fs::perms;
  EXPECT_EQ(fs::status(dir).permissions(), perms::owner_all);
  constexpr uid_t kNobody = 65534;
  const bool is_root = ::geteuid() == 0;  // Root bypasses permission checks.
  for (const fs::path& file : fs::directory_iterator(dir)) {
    EXPECT_EQ(fs::status(file).permissions(), perms::owner_read | perms::owner_write);
    fs::permissions(file, perms(0444));
  }
  fs::permissions(temp_dir.get_path(), perms(0711));
  fs::permissions(dir, perms(0555));
  EXPECT_TRUE(check_in_child([&] {
    if (is_root && ::setuid(kNobody) != 0) return false;
    Store store = Store::open(dir, {.read_only = true});
    return store.get("cold") == "1" && store.get("logged") == "2" &&
           throws_error([&] { std::ignore = Store::open(dir); },
                        make_error_code(std::errc::permission_denied), "Permission denied");
  }));
  fs::permissions(dir, perms::owner_all);
}

TEST_F(OpenStoreTest, ClosedOrMovedHandleThrows) {
  Store store = open();
  Store moved = std::move(store);
  // NOLINTNEXTLINE(bugprone-use-after-move): the behavior under test.
  EXPECT_ERROR(store.get("k"), Errc::closed, "moved");
  moved.close();
  moved.close();
  EXPECT_ERROR(moved.get("k"), Errc::closed, "closed");
  EXPECT_ERROR(moved.stats(), Errc::closed, "closed");
}

}  // namespace
}  // namespace ttlstore::test
