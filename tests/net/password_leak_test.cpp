// No program puts the password of a mistyped or misplaced address in a path or a message.
#include "support/fixture.hpp"
#include "support/process.hpp"

namespace ttlstore::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class PasswordLeakTest : public ::testing::Test {
 protected:
  PasswordLeakTest() { Store::open(scratch.get_path() / "store").set("k", "v"); }

  [[nodiscard]] ProcessResult run_program(ArgumentList command) const {
    command.front() = get_program_path(command.front());
    return run_process(
        wrap_in_shell("cd '" + scratch.get_path().string() + "' && exec \"$@\"", command));
  }

  void expect_rejected(const ArgumentList& command) const {
    const ProcessResult result = run_program(command);
    EXPECT_EQ(result.status, 2) << ::testing::PrintToString(command);
    EXPECT_THAT(result.out + result.err, Not(HasSubstr("s3cret")));
    EXPECT_EQ(std::distance(fs::directory_iterator(scratch.get_path()), {}), 1);
  }

  TempDirectory scratch;
};

TEST_F(PasswordLeakTest, MistypedAddressIsNotUsedAsDirectory) {
  for (const char* address :
       {"redis:/:s3cret@127.0.0.1:1", "redis//:s3cret@127.0.0.1", "REDIS:s3cret@localhost",
        "rdis:/user:s3cret@localhost", "user:s3cret@localhost", ":s3cret@[::1]:1001/2",
        "s3cret@127.0.0.1:1001", "user:s3cret/x@localhost:1001", "user:s3cret/x@localhost",
        "//:s3cret@localhost:1001", "localhost:1001,password=s3cret",
        "redis+unix:///:s3cret@/absent", "127.0.0.1:1001", "redis:/localhost",
        "redis//localhost:1001"}) {
    expect_rejected({"ttlstore", "replicate", "store", address, "--once"});
    expect_rejected({"ttlstore", "replicate", address, "copy", "--once"});
  }
}

TEST_F(PasswordLeakTest, MisplacedAddressIsRedactedInEveryProgram) {
  for (const std::string address : {"redis://u:s3cret@127.0.0.1:1", "u:s3cret@127.0.0.1:1"}) {
    for (const ArgumentList& command : std::vector<ArgumentList>{
             {"ttlstore", address},
             {"ttlstore", "set", address, "k", "v"},
             {"ttlstore", "get", "store", "k", address},
             {"ttlstore", "set", "store", "k", "v", "--ttl=" + address},
             {"ttlstore", "replicate", "store", "copy", "--once=" + address},
             {"ttlstore", "replicate", "store", "copy", "--once", "--ledger", address},
             {"ttlstore-load", address},
             {"ttlstore-load", "store", address},
             {"ttlstore-dump", address},
             {"ttlstore-dump", "store", "-o", address},
             {"ttlstore-server", address, "--port", "0"},
             {"ttlstore-server", "store", "--port", address},
             {"ttlstore-server", "store", "--port", "0", "--bind", address}}) {
      expect_rejected(command);
    }
  }
}

TEST_F(PasswordLeakTest, PasswordInTheWrongOptionIsNotShown) {
  const std::string address = "redis://127.0.0.1:1";
  expect_rejected({"ttlstore", "replicate", address, "copy", "--once", "-as3cret"});
  expect_rejected({"ttlstore", "replicate", address, "copy", "--once", "--password-file=s3cret"});
}

TEST_F(PasswordLeakTest, OrdinaryPathsKeysAndValuesAreAccepted) {
  for (const char* path : {"redis", "redis//cache", "cache@2030-01-01T10:30", "me@example.com",
                           "cache:2030", "./a:b@c:1001"}) {
    const std::string data = "redis://u:p@host:6379";
    EXPECT_EQ(run_program({"ttlstore", "set", path, data, data}), ProcessResult{}) << path;
    EXPECT_EQ(run_program({"ttlstore", "get", path, data}).out, data);
    fs::remove_all(scratch.get_path() / path);
  }
}

}  // namespace
}  // namespace ttlstore::test
