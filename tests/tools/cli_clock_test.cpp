// Runs the `ttlstore` program under faketime.
#include "tools/cli_fixture.hpp"

namespace ttlstore::test {
namespace {

TEST_F(CliTest, KeysSurviveRunsWithClockInFutureOr1970) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer must be the first preloaded library";
  if (run_process(wrap_in_shell("command -v faketime", {})).status != 0)
    GTEST_SKIP() << "no faketime";
  const auto run_at = [&](const std::string& time, const ArgumentList& arguments) {
    return run_process(wrap_in_shell("faketime '" + time + "' \"$@\"", make_command(arguments)));
  };
  ASSERT_EQ(run({"set", "k", "v", "--ttl", "1h"}).status, 0);

  EXPECT_EQ(run_at("+1 year", {"get", "k"}).status, 1);
  EXPECT_EQ(run_at("+1 year", {"compact"}).status, 0);
  EXPECT_EQ(run({"get", "k"}), make_success("v"));

  EXPECT_EQ(run_at("1970-01-02", {"set", "early", "v", "--ttl", "1h"}).status, 0);
  EXPECT_LE(std::stoi(run_at("1970-01-02", {"ttl", "k"}).out), 3600);
  EXPECT_EQ(run({"get", "early"}), make_success("v"));
  const ArgumentList load =
      wrap_in_shell("faketime 1970-01-02 \"$@\"", {get_program_path("ttlstore-load"), dir});
  EXPECT_EQ(run_process(load, "SET loaded v EX 3600\n").status, 0);
  EXPECT_EQ(run({"get", "loaded"}), make_success("v"));
}

}  // namespace
}  // namespace ttlstore::test
