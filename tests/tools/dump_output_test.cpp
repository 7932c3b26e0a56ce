// The file that ttlstore-dump writes: its format, atomicity, permissions and write errors.
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <ttlstore/snapshot.hpp>

#include "platform/atomic_file.hpp"
#include "tools/dump_and_load_fixture.hpp"

namespace ttlstore::test::transfer {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::StartsWith;

class DumpOutputTest : public DumpAndLoadTest {
 protected:
  void add_one_megabyte() const {
    Store store = open();
    fill_store(store, 100, 10'000);
  }
};

TEST_F(DumpOutputTest, ExtensionSelectsFormatAndFileIsPrivate) {
  const std::pair<const char*, std::string_view> prefixes[] = {
      {"d.bak", snapshot_magic}, {"d.JSONL", "{"}, {"d.rdb", "REDIS0009"}, {"d.resp", "*"}};
  for (const auto& [name, start] : prefixes) {
    EXPECT_EQ(run_process(make_dump_command({"-o", output_directory / name})),
              (ProcessResult{0, "", "ttlstore-dump: 3 dumped, 0 already expired, 0 skipped\n"}));
    EXPECT_TRUE(read_file(output_directory / name).starts_with(start)) << name;
    EXPECT_EQ(fs::status(output_directory / name).permissions(), fs::perms(S_IRUSR | S_IWUSR));
  }
  // --format overrides the extension, and a load detects the format from the content.
  EXPECT_EQ(run_process(make_dump_command({"-o", output_directory / "d.rdb", "--format", "jsonl"}))
                .status,
            0);
  EXPECT_THAT(read_file(output_directory / "d.rdb"), StartsWith("{"));
  EXPECT_EQ(run_process(make_load_command({output_directory / "d.rdb"})).status, 0);
  EXPECT_TRUE(are_equal(read_target(), contents));
  EXPECT_EQ(list_file_names(output_directory).size(), 4);
}

TEST_F(DumpOutputTest, FailedDumpKeepsOldFileAndLeavesNoTempFile) {
  add_one_megabyte();
  write_file(output_directory / "backup", "old");
  EXPECT_THAT(run_process(wrap_in_shell(R"(ulimit -f 100; "$@")",
                                        make_dump_command({"-o", output_directory / "backup"}))),
              fails_with("backup: File too large"));
  fs::remove_all(dir);
  EXPECT_THAT(run_process(make_dump_command({"-o", output_directory / "backup"})),
              fails_with("store"));
  EXPECT_FALSE(fs::exists(dir));
  EXPECT_EQ(read_file(output_directory / "backup"), "old");
  EXPECT_THAT(list_file_names(output_directory), ElementsAre("backup"));
}

TEST_F(DumpOutputTest, OutputFileIsAnonymousUntilCommit) {
  const auto output = AtomicFile::open(output_directory / "backup");
  output->sputn("bytes", 5);
  EXPECT_THAT(list_file_names(output_directory), ElementsAre());
  output->commit();
  EXPECT_EQ(read_file(output_directory / "backup"), "bytes");
}

TEST_F(DumpOutputTest, FailsOnUnwritableOutput) {
  add_one_megabyte();
  for (const char* format : {"snapshot", "rdb"}) {
    const ArgumentList command = make_dump_command({"--format", format});
    EXPECT_THAT(run_process(wrap_in_shell(R"("$@" >/dev/full)", command)),
                fails_with("No space left"));
    EXPECT_THAT(run_process(wrap_in_shell(R"({ "$@"; echo "exit $?" >&2; } | true)", command)).err,
                EndsWith("standard output: Broken pipe\nexit 2\n"));
  }
  EXPECT_THAT(run_process(make_dump_command({"-o", output_directory / "no" / "such"})),
              fails_with("No such file"));
  EXPECT_THAT(run_process(make_dump_command({"-o", dir / "ttlstore.manifest"})),
              fails_with("inside the store"));
}

TEST_F(DumpOutputTest, ReplacedFileKeepsItsOwnerAndMode) {
  const fs::path file = output_directory / "dump.rdb";
  write_file(file, "old");
  ASSERT_EQ(::chmod(file.c_str(), 0660), 0);
  const bool has_other_owner = ::chown(file.c_str(), 4001, 4002) == 0;
  EXPECT_EQ(run_process(make_dump_command({"-o", file})).status, 0);
  EXPECT_THAT(read_file(file), StartsWith("REDIS"));
  struct stat status{};
  ASSERT_EQ(::stat(file.c_str(), &status), 0);
  EXPECT_EQ(status.st_mode & ALLPERMS, 0660);
  if (!has_other_owner) return;
  EXPECT_EQ(status.st_uid, 4001);
  EXPECT_EQ(status.st_gid, 4002);

  // In a sticky directory, any user could have created the file.
  fs::permissions(output_directory, fs::perms::all | fs::perms::sticky_bit);
  EXPECT_EQ(run_process(make_dump_command({"-o", file})).status, 0);
  ASSERT_EQ(::stat(file.c_str(), &status), 0);
  EXPECT_EQ(status.st_uid, ::geteuid());
  EXPECT_EQ(status.st_mode & ALLPERMS, 0600);
}

TEST_F(DumpOutputTest, ReplacedFileKeepsItsAcl) {
  using namespace std::string_literals;
  // The version, then user::rw-, user:4001:r--, group::---, mask::r-- and other::---.
  const std::string acl =
      "\2\0\0\0\1\0\6\0\xff\xff\xff\xff\2\0\4\0\xa1\x0f\0\0\4\0\0\0\xff\xff\xff\xff"
      "\x10\0\4\0\xff\xff\xff\xff\x20\0\0\0\xff\xff\xff\xff"s;
  const char* const attribute = "system.posix_acl_access";
  const fs::path file = output_directory / "backup";
  write_file(file, "old");
  if (::setxattr(file.c_str(), attribute, acl.data(), acl.size(), 0) != 0) {
    GTEST_SKIP() << "the file system does not support ACLs";
  }
  EXPECT_EQ(run_process(make_dump_command({"-o", file})).status, 0);
  std::string actual_acl(acl.size(), '\0');
  EXPECT_EQ(::getxattr(file.c_str(), attribute, actual_acl.data(), acl.size()), std::ssize(acl));
  EXPECT_EQ(actual_acl, acl);
}

class DumpInMountNamespaceTest : public DumpAndLoadTest {
 protected:
  void SetUp() override {
    write_file(file, "old");
    if (run_with_mounts("mount -t tmpfs none /proc", {"true"}).status != 0) {
      GTEST_SKIP() << "cannot create a mount namespace";
    }
  }

  // Runs the shell command `setup` and then `arguments`, in a new mount namespace.
  static ProcessResult run_with_mounts(const std::string& setup, const ArgumentList& arguments) {
    return run_process(
        wrap_in_shell(R"(unshare -rm "$@")", wrap_in_shell(setup + R"( && "$@")", arguments)));
  }

  const fs::path file = output_directory / "backup";
};

TEST_F(DumpInMountNamespaceTest, WritesFileWithoutProc) {
  if (kSanitized) GTEST_SKIP() << "LeakSanitizer reads /proc when the program exits";
  for (const fs::path& path : {file, output_directory / "new"}) {
    EXPECT_THAT(run_with_mounts("mount -t tmpfs none /proc", make_dump_command({"-o", path})),
                has_summary("3 dumped, 0 already expired, 0 skipped"));
    EXPECT_TRUE(read_file(path).starts_with(snapshot_magic));
  }
  EXPECT_THAT(list_file_names(output_directory), ElementsAre("backup", "new"));
}

TEST_F(DumpInMountNamespaceTest, RejectsMountPointAndSuggestsAlternative) {
  const std::string quoted_path = " '" + file.string() + "'";
  EXPECT_THAT(
      run_with_mounts("mount --bind" + quoted_path + quoted_path, make_dump_command({"-o", file})),
      fails_with("it is a mount point; mount its directory"));
  EXPECT_EQ(read_file(file), "old");
  EXPECT_THAT(list_file_names(output_directory), ElementsAre("backup"));
}

}  // namespace
}  // namespace ttlstore::test::transfer
