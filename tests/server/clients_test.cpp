// Runs unmodified Redis tools and client libraries against the server.
#include <algorithm>

#include "server/server_fixture.hpp"

namespace ttlstore::test::serving {
namespace {

using ::testing::HasSubstr;

class RedisClientsTest : public StoreTest {
 protected:
  ProcessResult run_tool(const std::string& tool, const ArgumentList& arguments,
                         const std::string& input = "") {
    ArgumentList command{"/usr/bin/env", tool, "-p", server.get_port()};
    command.insert(command.end(), arguments.begin(), arguments.end());
    return run_process(command, input);
  }

  // The script contains the assertions. `probe` fails if its client library is missing.
  void run_script(const std::string& interpreter, const std::string& probe,
                  const std::string& name) {
    if (run_process(wrap_in_shell(interpreter + " " + probe, {})).status != 0) {
      GTEST_SKIP() << "the client is not installed: " << probe;
    }
    const ArgumentList arguments{fs::path(TTLSTORE_CLIENT_SCRIPTS) / name, server.get_port()};
    EXPECT_EQ(run_process(wrap_in_shell(interpreter + " \"$@\"", arguments)),
              (ProcessResult{0, "done\n"}));
  }

  ServerProcess server{dir};
};

TEST_F(RedisClientsTest, CliPipesScansAndFindsBigKeys) {
  std::string commands = encode_array({"SET", "largest", std::string(5000, 'v')});
  for (int number = 1; number < 3000; ++number)
    commands += encode_array({"SET", make_key(number), "v"});
  EXPECT_THAT(run_tool("redis-cli", {"--pipe"}, commands).out,
              HasSubstr("errors: 0, replies: 3000"));
  EXPECT_EQ(std::ranges::count(run_tool("redis-cli", {"--scan"}).out, '\n'), 3000);
  EXPECT_EQ(run_tool("redis-cli", {"--scan", "--pattern", "l*"}), (ProcessResult{0, "largest\n"}));
  for (const char* mode : {"--bigkeys", "--memkeys"}) {
    EXPECT_THAT(
        run_tool("redis-cli", {mode}).out,
        ::testing::ContainsRegex("Biggest string found [^\n]*largest[^\n]* has 50.. bytes"));
  }
  EXPECT_EQ(run_tool("redis-cli", {"-3", "STRLEN", "largest"}), (ProcessResult{0, "5000\n"}));
}

TEST_F(RedisClientsTest, BenchmarkRunsWithNoWarning) {
  const ProcessResult result = run_tool(
      "redis-benchmark", {"-t", "ping,set,get,incr,mset", "-n", "2000", "-P", "4", "--csv"});
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.err, "");
  EXPECT_EQ(std::ranges::count(result.out, '\n'), 7) << result;
  EXPECT_GE(std::stoi(run_tool("redis-cli", {"GET", "counter:__rand_int__"}).out), 2000);
}

TEST_F(RedisClientsTest, RedisPyWorks) {
  run_script("/usr/bin/python3", "-c 'import redis'", "python_client.py");
}

// Debian's package is found last, so NODE_PATH can choose a newer one.
TEST_F(RedisClientsTest, NodeRedisWorks) {
  run_script("NODE_PATH=\"$NODE_PATH:/usr/share/nodejs\" node", "-e 'require(\"redis\")'",
             "node_client.cjs");
}

}  // namespace
}  // namespace ttlstore::test::serving
