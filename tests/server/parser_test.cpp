#include "base/random.hpp"
#include "server/parser_check.hpp"
#include "server/server_fixture.hpp"

namespace ttlstore::test::serving {
namespace {

TEST(RequestParserTest, RoundTripsForEveryChunkSize) {
  Random random(1);
  ParseResult expected;
  std::string bytes;
  for (int command = 0; command < 100; ++command) {
    ArgumentList& arguments = expected.commands.emplace_back(random.next() % 5);
    for (std::string& argument : arguments) {
      argument =
          make_random_bytes(random.next(), random.next() % (command % 40 == 1 ? 80'000 : 20));
    }
    bytes += encode_array(arguments);
    if (command % 9 != 0) continue;
    bytes += "set 'a b'  \"\\x00\"\r\n";
    expected.commands.push_back({"set", "a b", {'\0'}});
  }
  EXPECT_TRUE(parse_with_all_chunk_sizes(bytes, true) == expected);
}

TEST(RequestParserTest, RejectsCorruptInputIdenticallyForEveryChunkSize) {
  const std::string valid =
      encode_array({"SET", "key", "value"}) + "PING \"a\"\r\n" + encode_array({"GET", ""});
  Random random(2);
  int error_count = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    std::string bytes = valid;
    for (int edit = 0; edit < 2; ++edit) {
      bytes.replace(random.next() % bytes.size(), random.next() % 2, random.next() % 3,
                    "*$\r\n-09\"x"[random.next() % 9]);
    }
    error_count += parse_with_all_chunk_sizes(bytes, trial % 2 == 0).error.empty() ? 0 : 1;
  }
  EXPECT_GT(error_count, 1000);
}

}  // namespace
}  // namespace ttlstore::test::serving
