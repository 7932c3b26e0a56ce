#include <fstream>

#include "support/fixture.hpp"
#include "support/process.hpp"

namespace ttlstore::test {
namespace {

using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::FieldsAre;
using ::testing::HasSubstr;

class DemoTest : public ::testing::Test {
 protected:
  [[nodiscard]] ProcessResult run(const std::string& max_memory) const {
    return run_process({"/usr/bin/env", "TMPDIR=" + temporary.get_path().string(),
                        get_program_path("ttlstore-demo"), source.get_path(), "--short-ttl",
                        "200ms", "--max-memory", max_memory});
  }

  void add_files(int count) const {
    for (int file = 0; file < count; ++file) {
      std::ofstream(source.get_path() / std::to_string(file))
          << make_random_bytes(file, file * 400UL);
    }
  }

  TempDirectory source;
  TempDirectory temporary;
};

TEST_F(DemoTest, RecoversAfterKillAndShowsExpiry) {
  add_files(200);
  EXPECT_THAT(run("2mb"),
              FieldsAre(0,
                        AllOf(HasSubstr("200 files"), HasSubstr("7.6 MiB in 2.0 MiB"),
                              HasSubstr("All 20 were removed, and the other 180 remain"),
                              HasSubstr(" (expired-"), EndsWith("check passed.\n")),
                        ""));
  EXPECT_TRUE(fs::is_empty(temporary.get_path()));
}

TEST_F(DemoTest, FailsWhenWriterProcessFails) {
  add_files(1);
  EXPECT_THAT(run("1"), FieldsAre(2, ::testing::Not(HasSubstr("passed")),
                                  AllOf(HasSubstr("max_memory"), HasSubstr("the writer exited"))));
}

TEST_F(DemoTest, RejectsEmptySourceDirectory) {
  EXPECT_THAT(run("2mb"), FieldsAre(2, "", HasSubstr("no file to cache")));
}

}  // namespace
}  // namespace ttlstore::test
