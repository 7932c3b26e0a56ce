// `ttlstore check` and `ttlstore repair`.
#include "common/quantities.hpp"
#include "tools/cli_fixture.hpp"

namespace ttlstore::test {
namespace {

using ::testing::AllOf;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

class CliCorruptionTest : public CliTest {
 protected:
  // Corrupts a table whose records are no longer in the log, and returns its path.
  [[nodiscard]] fs::path create_corrupt_store() const {
    {
      Store store = open();
      fill_store(store, 1000, 1_KiB);
      store.compact();
    }
    const std::string value = make_random_bytes(0, 1_KiB);
    for (fs::path file : fs::directory_iterator(dir)) {
      const std::size_t offset = read_file(file).find(value);
      if (file.extension() != ".mdb" || offset == std::string::npos) continue;
      flip_byte(file, offset);
      return file;
    }
    throw std::logic_error("the value is in no table file");
  }
};

TEST_F(CliCorruptionTest, CheckAllowsConcurrentWriterButRepairDoesNot) {
  Store store = open();
  fill_store(store, 1200, 10);
  store.erase(make_key(0));
  EXPECT_EQ(run({"check"}),
            make_success_with_log("no corruption in 1,199 keys, through sequence 1,201"));
  EXPECT_THAT(run({"repair"}), fails_with("is open for writing"));
  store.close();
  EXPECT_EQ(run({"repair"}), make_success_with_log("no corruption, so nothing was changed"));
}

TEST_F(CliCorruptionTest, MissingDirectoryIsAnErrorNotCorruption) {
  EXPECT_THAT(run({"check"}), fails_with("no store"));
  EXPECT_THAT(run({"repair"}), fails_with("no store"));
  EXPECT_FALSE(fs::exists(dir));
}

TEST_F(CliCorruptionTest, CheckReportsFileAndRepairReportsLostKeys) {
  const fs::path file = create_corrupt_store();
  const auto starts_with_path = StartsWith(file.string() + ": ");
  EXPECT_THAT(run({"check"}), FieldsAre(1, starts_with_path, HasSubstr("ttlstore repair")));

  const ProcessResult repaired = run({"repair"});
  const std::uint64_t kept = read_stats().keys;
  ASSERT_TRUE(kept > 900 && kept < 1000) << kept;
  EXPECT_THAT(repaired,
              FieldsAre(0, starts_with_path,
                        AllOf(HasSubstr("kept " + tools::format_keys(kept) + "\n"),
                              HasSubstr("lost at least " + tools::format_keys(1000 - kept) + "\n"),
                              HasSubstr("quarantined " + dir.string()), HasSubstr("--reseed"))));
  EXPECT_THAT(run({"check"}), FieldsAre(0, "", HasSubstr("no corruption")));
}

TEST_F(CliCorruptionTest, EscapesControlCharactersInPaths) {
  dir = temp_directory.get_path() / "a\n\x1b[2J";
  std::ignore = create_corrupt_store();
  const auto is_escaped = AllOf(HasSubstr(R"(a\n\x1b[2J)"), Not(HasSubstr("\x1b")));
  EXPECT_THAT(run({"check"}).out, is_escaped);
  EXPECT_THAT(run({"repair"}), FieldsAre(0, is_escaped, is_escaped));
}

}  // namespace
}  // namespace ttlstore::test
