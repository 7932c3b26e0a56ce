// Errors for Redis features that the server lacks name the cause and an alternative.
#include "server/server_fixture.hpp"

namespace ttlstore::test::serving {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

using UnsupportedFeaturesTest = ServerTest;

TEST_F(UnsupportedFeaturesTest, ScriptingErrorNamesAlternativesThatWork) {
  Client client = connect();
  for (const char* line : {"EVAL x 0", "evalsha x 1 lock token", "EVAL_RO x 0", "EVALSHA_RO x 0",
                           "FCALL f 0", "FCALL_RO f 0", "SCRIPT LOAD x", "FUNCTION LOAD x"}) {
    EXPECT_THAT(client(line), AllOf(StartsWith("-ERR unknown "), HasSubstr("has no scripting"),
                                    HasSubstr("DELEX key IFEQ token")))
        << line;
  }
  EXPECT_EQ(client("SET lock token NX PX 1000"), kOk);
  EXPECT_EQ(client("SET lock token IFEQ token PX 5000"), kOk);
  EXPECT_EQ(client("DELEX lock IFEQ other"), encode_integer(0));
  EXPECT_EQ(client("DELIFEQ lock other"), encode_integer(0));
  EXPECT_EQ(client("DELEX lock IFEQ token"), encode_integer(1));
  EXPECT_EQ(store->size(), 0);
}

TEST_F(UnsupportedFeaturesTest, DatabaseErrorNamesTheOnlyDatabase) {
  Client client = connect();
  for (const char* line : {"SELECT 1", "SELECT 15", "MOVE k 2", "COPY k j DB 3"}) {
    EXPECT_THAT(client(line),
                AllOf(StartsWith("-ERR DB index is out of range"), HasSubstr("only database 0")))
        << line;
  }
}

}  // namespace
}  // namespace ttlstore::test::serving
