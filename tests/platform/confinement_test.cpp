// Processes that cannot resolve the store's path, or that share the store with other users.
#include <fcntl.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "platform/file_descriptor.hpp"
#include "support/child_process.hpp"
#include "support/fixture.hpp"

namespace ttlstore::test {
namespace {

constexpr uid_t kOwnerId = 4001;
constexpr uid_t kMemberId = 4002;
constexpr gid_t kSharedGroupId = 4000;

void switch_user(uid_t user_id) {
  ASSERT_EQ(::setgroups(1, &kSharedGroupId), 0);
  ASSERT_EQ(::setgid(user_id), 0);
  ASSERT_EQ(::setuid(user_id), 0);
}

void run_as_user(uid_t user_id, mode_t mask, const std::function<void()>& body) {
  run_in_child_process([&] {
    switch_user(user_id);
    ::umask(mask);
    body();
  });
}

void create_owned_directory(const fs::path& path, uid_t owner, gid_t group, mode_t mode) {
  fs::create_directory(path);
  ASSERT_EQ(::chown(path.c_str(), owner, group), 0);
  ASSERT_EQ(::chmod(path.c_str(), mode), 0);
}

// Large enough to be built in anonymous files instead of written to the log.
void load_large_replacement(Store& store) {
  Load load(store, {.mode = LoadMode::replace});
  for (std::uint64_t index = 0; index < 200; ++index) {
    load.add({make_key(index), make_random_bytes(index, 100'000)});
  }
  EXPECT_EQ(load.commit().loaded, 200);
  expect_filled(store, 200, 100'000);
}

void write_sync_and_compact(Store& store) {
  store.set("key", "first");
  store.sync();
  fill_store(store, 10, 40'000);
  store.compact();
  store.set("key", "last");
}

class ConfinementTest : public StoreTest {
 protected:
  void SetUp() override {
    if (::geteuid() != 0) GTEST_SKIP() << "changing the user or the root directory requires root";
    fs::permissions(temp_dir.get_path(), fs::perms(0755));
    fs::create_directory(empty_root);
  }

  void enter_empty_root() const {
    ASSERT_EQ(::chroot(empty_root.c_str()), 0);
    ASSERT_EQ(::chdir("/"), 0);
  }

  fs::path empty_root = temp_dir.get_path() / "root";
};

TEST_F(ConfinementTest, OpenHandlesWorkAfterChrootAndSetuid) {
  create_owned_directory(dir, kOwnerId, kOwnerId, 0700);
  run_in_child_process([&] {
    Store store = open();
    Store reader = open({.read_only = true});
    Feed feed = Feed::open(dir);
    enter_empty_root();
    switch_user(kOwnerId);
    EXPECT_FALSE(feed.wait(0ms));
    store.set("early", "value");
    EXPECT_TRUE(feed.wait(1min));
    write_sync_and_compact(store);
    EXPECT_EQ(reader.get("key"), "last");
    store.close();
    EXPECT_EQ(fs::current_path(), "/");
  });
  EXPECT_EQ(open().get("key"), "last");
}

TEST_F(ConfinementTest, LoadWorksAfterChrootAndSetuid) {
  create_owned_directory(dir, kOwnerId, kOwnerId, 0700);
  run_in_child_process([&] {
    Store store = open();
    enter_empty_root();
    switch_user(kOwnerId);
    Store scratch_store = Load(store).open_scratch();
    write_sync_and_compact(scratch_store);
    load_large_replacement(store);
    store.close();
  });
  EXPECT_EQ(open().size(), 200);
}

TEST_F(ConfinementTest, CheckpointWorksAfterChrootWithoutUnshare) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer does not support clone with CLONE_VM";
  std::array<sock_filter, 4> instructions = {
      {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
       BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_unshare, 0, 1),
       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
  const sock_fprog program{instructions.size(), instructions.data()};
  const auto deny_unshare = [&] {
    return ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
  };
  if (!check_in_child(deny_unshare)) GTEST_SKIP() << "this system has no seccomp filters";
  run_in_child_process([&] {
    ASSERT_TRUE(deny_unshare());
    Store store = open();
    enter_empty_root();
    write_sync_and_compact(store);
    store.close();
    EXPECT_EQ(fs::current_path(), "/");
  });
  EXPECT_EQ(open().get("key"), "last");
}

TEST_F(ConfinementTest, DetectsMovedDirectoryAfterChroot) {
  run_in_child_process([&] {
    const FileDescriptor parent(::open(temp_dir.get_path().c_str(), O_RDONLY));
    Store store = open();
    enter_empty_root();
    store.sync();
    ASSERT_EQ(::renameat(parent.get(), "store", parent.get(), "moved"), 0);
    EXPECT_ERROR(store.sync(), Errc::directory_gone, "moved");
  });
}

TEST_F(ConfinementTest, LargeLoadWorksWithoutProcfs) {
  run_in_child_process([&] {
    enter_empty_root();
    Store store = open_at("store");
    load_large_replacement(store);
    store.close();
  });
  dir = empty_root / "store";
  EXPECT_TRUE(find_files(".tmp").empty());
  EXPECT_EQ(open().size(), 200);
}

TEST_F(ConfinementTest, AncestorsNeedNoSearchPermission) {
  const fs::path working_directory = temp_dir.get_path() / "work";
  create_owned_directory(working_directory, kOwnerId, kOwnerId, 0700);
  fs::permissions(temp_dir.get_path(), fs::perms::owner_all);
  run_in_child_process([&] {
    fs::current_path(working_directory);
    Store opened_by_root = open_at(".");
    switch_user(kOwnerId);
    Load load("nested/store/", {});
    load.add({"key", "value"});
    EXPECT_EQ(load.commit().loaded, 1);
    Store opened_by_user = open_at("nested/store/");
    fs::current_path("/");
    for (Store* store : {&opened_by_root, &opened_by_user}) {
      write_sync_and_compact(*store);
      store->close();
    }
  });
  EXPECT_EQ(open_at(working_directory).get("key"), "last");
  EXPECT_EQ(open_at(working_directory / "nested/store").get("key"), "last");
}

TEST_F(ConfinementTest, ParentNeedsNoReadPermission) {
  fs::permissions(temp_dir.get_path(), fs::perms(0333));
  run_as_user(kOwnerId, 022, [&] {
    open().set("key", "value");
    Load load(temp_dir.get_path() / "loaded", {});
    load.add({"key", "value"});
    EXPECT_EQ(load.commit().loaded, 1);
  });
}

TEST_F(ConfinementTest, FilesCreatedByRootBelongToStoreOwner) {
  // A directory that root owns models a container volume.
  for (const uid_t directory_owner : {kOwnerId, uid_t{0}}) {
    fs::remove_all(dir);
    create_owned_directory(dir, directory_owner, directory_owner,
                           directory_owner == 0 ? 0777 : 0700);
    run_as_user(kOwnerId, 077, [&] { open().set("key", "value"); });
    run_as_user(0, 077, [&] {
      Store store = open();
      load_large_replacement(store);
      store.set("key", make_random_bytes(0, 100'000));
    });
    run_as_user(kOwnerId, 077, [&] {
      Store store = open();
      expect_filled(store, 200, 100'000);
      write_sync_and_compact(store);
    });
  }
}

TEST_F(ConfinementTest, EachMemberOfDirectoryGroupCanWrite) {
  // Without the set-group-ID bit, and with a umask that denies the group write permission.
  create_owned_directory(dir, kOwnerId, kSharedGroupId, 0770);
  for (const uid_t user_id : {kOwnerId, kMemberId, kOwnerId}) {
    run_as_user(user_id, 022, [&] { open().set(std::to_string(user_id), "value"); });
  }
  run_as_user(kMemberId, 022, [&] { EXPECT_EQ(open({.read_only = true}).size(), 2); });
}

using FileModeTest = StoreTest;

TEST_F(FileModeTest, DerivesFromDirectoryModeAndUmask) {
  struct Case {
    mode_t directory_mode;
    mode_t mask;
    mode_t expected;
  };
  for (const Case& modes : {Case{02770, 007, 0660}, Case{0750, 0, 0640}, Case{0777, 077, 0600}}) {
    fs::remove_all(dir);
    create_owned_directory(dir, ::geteuid(), ::getegid(), modes.directory_mode);
    run_in_child_process([&] {
      ::umask(modes.mask);
      Store store = open();
      load_large_replacement(store);
      store.set("key", "value");
      store.checkpoint();
    });
    for (const fs::path& path : fs::directory_iterator(dir)) {
      EXPECT_EQ(fs::status(path).permissions(), fs::perms(modes.expected)) << path;
    }
  }
}

using LandlockTest = StoreTest;

TEST_F(LandlockTest, StoreNeedsAccessOnlyToItsDirectory) {
  landlock_ruleset_attr ruleset_attributes{};
  ruleset_attributes.handled_access_fs = LANDLOCK_ACCESS_FS_MAKE_SYM * 2 - 1;  // All of ABI 1.
  const FileDescriptor ruleset(static_cast<int>(
      ::syscall(SYS_landlock_create_ruleset, &ruleset_attributes, sizeof(ruleset_attributes), 0)));
  if (!ruleset.is_valid()) GTEST_SKIP() << "this kernel has no Landlock";
  fs::create_directory(dir);
  run_in_child_process([&] {
    const FileDescriptor directory(::open(dir.c_str(), O_PATH));
    const landlock_path_beneath_attr rule{ruleset_attributes.handled_access_fs, directory.get()};
    ASSERT_EQ(::syscall(SYS_landlock_add_rule, ruleset.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0),
              0);
    ASSERT_EQ(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    ASSERT_EQ(::syscall(SYS_landlock_restrict_self, ruleset.get(), 0), 0);
    Store store = open();
    load_large_replacement(store);
    write_sync_and_compact(store);
    store.close();
  });
  EXPECT_EQ(open().get("key"), "last");
}

}  // namespace
}  // namespace ttlstore::test
