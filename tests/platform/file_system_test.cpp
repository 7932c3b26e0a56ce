#include "platform/linux/file_system.hpp"

#include <sys/mount.h>

#include <cstdlib>
#include <thread>

#include "support/mounted_disk.hpp"

namespace ttlstore::test {
namespace {

TEST(FileSystemTypeTest, AcceptsOnlyKnownLocalTypes) {
  // GFS2, OCFS2, Lustre, GPFS, BeeGFS and NFS.
  for (const std::uint32_t magic :
       {0x01161970, 0x7461636f, 0x0bd00bd0, 0x47504653, 0x19830326, 0x6969}) {
    EXPECT_EQ(classify_file_system(magic), FileSystem::network) << magic;
  }
  // ZFS, overlayfs and UBIFS.
  for (const std::uint32_t magic : {0x2fc12fc1, 0x794c7630, 0x24051905}) {
    EXPECT_EQ(classify_file_system(magic), FileSystem::copy_on_write) << magic;
  }
  EXPECT_TRUE(is_local_fuse("fuse.fuse-overlayfs", "fuse-overlayfs"));
  EXPECT_TRUE(is_local_fuse("fuseblk", "/dev/sda1"));
  EXPECT_TRUE(is_local_fuse("virtiofs", "share"));
  EXPECT_FALSE(is_local_fuse("fuse.sshfs", "/path"));
  EXPECT_FALSE(is_local_fuse("fuse", "mountpoint-s3"));
  EXPECT_FALSE(is_local_fuse("fuse", "mfs#master:9421"));
}

class FuseTest : public StoreTest {
 protected:
  void SetUp() override {
    if (const auto reason = MountedDisk::get_skip_reason("tmpfs")) GTEST_SKIP() << *reason;
    fs::create_directory(backing_directory);
    fs::create_directory(mount_point);
    dir = mount_point / "store";
  }

  void TearDown() override { ::umount2(mount_point.c_str(), MNT_DETACH); }

  [[nodiscard]] bool mount_bindfs(const std::string& options) const {
    const std::string command =
        "bindfs " + options + " " + backing_directory.string() + " " + mount_point.string();
    return std::system(command.c_str()) == 0;
  }

  fs::path backing_directory = temp_dir.get_path() / "backing";
  fs::path mount_point = temp_dir.get_path() / "fuse";
};

TEST_F(FuseTest, RejectsUnknownSubtype) {
  if (!mount_bindfs("-o subtype=futurecloudfs")) GTEST_SKIP() << "cannot mount bindfs here";
  EXPECT_ERROR(open(), Errc::network_file_system, "not known to be local");
  EXPECT_TRUE(fs::is_empty(backing_directory));
}

TEST_F(FuseTest, OpensManifestDuringConcurrentRename) {
  if (!mount_bindfs("")) GTEST_SKIP() << "cannot mount bindfs here";
  constexpr int kChangeCount = 300;
  Store store = open();
  Feed feed = Feed::open(dir);
  const std::unique_ptr<Directory> directory = open_directory(dir, false);
  const std::jthread writer([&] {
    for (int count = 0; count < kChangeCount; ++count) {
      store.set("key", "value");
      store.checkpoint();
    }
  });
  for (int count = 0; count < kChangeCount;) {
    // FUSE renames over an open file in two steps.
    const std::unique_ptr<File> manifest = directory->open("ttlstore.manifest", Access::read);
    ASSERT_NE(manifest, nullptr);
    ASSERT_NE(directory->open("ttlstore.manifest", Access::read), nullptr);
    ASSERT_GT(manifest->size(), 0);
    while (feed.next()) ++count;
  }
}

}  // namespace
}  // namespace ttlstore::test
