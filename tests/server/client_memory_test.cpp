// No single command allocates much more than --max-client-memory.
#include "server/server_fixture.hpp"

namespace ttlstore::test::serving {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

auto is_memory_error() { return AllOf(StartsWith("-OOM "), HasSubstr("--max-client-memory")); }

ArgumentList make_wide_command(const std::string& name, int argument_count) {
  ArgumentList command{name};
  for (int index = 0; index < argument_count; ++index) command.push_back(std::to_string(index));
  return command;
}

class ClientMemoryTest : public ServerTest {
 protected:
  ClientMemoryTest() { settings.max_client_memory = 1_MiB; }
};

TEST_F(ClientMemoryTest, RejectsReadingAnOversizedValueAndKeepsTheConnection) {
  Client client = connect();
  const std::string value(1_MiB + 1, 'v');
  store->set("large", value);
  for (const char* line :
       {"GET large",          "MGET absent large",   "GETRANGE large 0 -1",   "GETEX large PX 5",
        "GETDEL large",       "GETSET large v",      "SET large v GET",       "SET large v IFNE x",
        "DELEX large IFNE x", "DUMP large",          "BITCOUNT large",        "BITPOS large 1",
        "GETBIT large 0",     "SETBIT large 0 1",    "BITOP NOT other large", "APPEND large v",
        "INCR large",         "INCRBYFLOAT large 1", "LCS absent large",      "COPY large other",
        "RENAME large other"}) {
    EXPECT_THAT(client(line), is_memory_error()) << line;
  }
  EXPECT_EQ(store->size(), 1);
  EXPECT_EQ(store->get("large"), value);
  for (const char* line : {"TOUCH large", "EXISTS large", "EXPIRE large 100", "DEL large"}) {
    EXPECT_EQ(client(line), encode_integer(1)) << line;
  }
}

TEST_F(ClientMemoryTest, ReadsRangesOfAnOversizedValue) {
  Client client = connect();
  const std::string value = make_random_bytes(1, 2_MiB);
  store->set("large", value);
  const std::vector<std::pair<const char*, std::string>> cases = {
      {"GETRANGE large 65530 65549", encode_bulk(value.substr(65'530, 20))},
      {"SUBSTR large -3 -1", encode_bulk(value.substr(2_MiB - 3))},
      {"GETRANGE large -2 9223372036854775807", encode_bulk(value.substr(2_MiB - 2))},
      {"GETRANGE large -9223372036854775808 0", encode_bulk(value.substr(0, 1))},
      {"GETRANGE large 3000000 4000000", encode_bulk("")},
      {"GETRANGE large -1 -2", encode_bulk("")},
      {"GETRANGE absent 0 -1", encode_bulk("")},
      {"STRLEN large", encode_integer(2_MiB)}};
  for (const auto& [line, expected] : cases) {
    EXPECT_EQ(client(line), expected) << line;
    EXPECT_EQ(client("MULTI"), kOk);
    EXPECT_EQ(client(line), "+QUEUED\r\n");
    EXPECT_EQ(client("EXEC"), "*1\r\n" + expected) << line;
  }
  for (const char* line : {"MULTI", "SET large abc", "GETRANGE large -2 -1"}) client(line);
  EXPECT_EQ(client("EXEC"), "*2\r\n+OK\r\n" + encode_bulk("bc"));
}

TEST_F(ServerTest, ValueAboveMaxValueSizeIsReadOnlyInRanges) {
  Client client = connect();
  ValueWriter writer = store->open_writer("large");
  const std::string chunk(1_MiB, 'v');
  for (std::size_t size = 0; size < max_value_size; size += chunk.size()) writer.write(chunk);
  writer.write("end");
  writer.commit();
  for (const char* line :
       {"GET large", "MGET absent large", "GETEX large PX 5", "GETDEL large", "GETSET large v",
        "SET large v GET", "DUMP large", "BITCOUNT large", "GETBIT large 0", "APPEND large v",
        "SETRANGE large 0 v", "COPY large other", "RENAME large other", "GETRANGE large 0 -1"}) {
    const auto is_size_error = ::testing::ContainsRegex("ERR .*(512 MiB|maximum allowed size)");
    EXPECT_THAT(client(line), is_size_error) << line;
    client("MULTI");
    client(line);
    EXPECT_THAT(client("EXEC"), is_size_error) << line;
    ASSERT_EQ(client("STRLEN large"), encode_integer(max_value_size + 3)) << line;
    ASSERT_EQ(client("TTL large"), encode_integer(-1)) << line;
  }
  EXPECT_EQ(client("GETRANGE large -4 -1"), encode_bulk("vend"));
  for (const char* line : {"TOUCH large", "EXPIRE large 100", "PERSIST large", "DEL large"}) {
    EXPECT_EQ(client(line), encode_integer(1)) << line;
  }
}

TEST_F(ClientMemoryTest, RejectsCreatingAnOversizedValue) {
  Client client = connect();
  // A payload of version 9 without a checksum, whose LZF header declares 256 MiB.
  const std::string payload =
      std::string("\0\xc3\x02\x80\x10\0\0\0\0x\x09", 11) + std::string(9, 0);
  EXPECT_THAT(client.call({"RESTORE", "k", "0", payload}), is_memory_error());
  for (const char* line :
       {"SETRANGE k 1048576 x", "SETBIT k 8388608 1", "BITFIELD k SET u8 0 1 SET u8 #1048576 1"}) {
    EXPECT_THAT(client(line), is_memory_error()) << line;
  }
  EXPECT_EQ(store->size(), 0);
  EXPECT_EQ(client("SETRANGE k 1048575 x"), encode_integer(1_MiB));
  EXPECT_THAT(client("APPEND k x"), is_memory_error());
  EXPECT_EQ(client("SET short x"), kOk);
  EXPECT_THAT(client("LCS short k LEN"), is_memory_error());
}

TEST_F(ClientMemoryTest, CountsTheOverheadOfEachKey) {
  Client client = connect();
  for (const char* name : {"MSET", "MSETNX", "DEL", "WATCH", "SUBSCRIBE"}) {
    EXPECT_THAT(client.call(make_wide_command(name, 10'000)), is_memory_error()) << name;
  }
  EXPECT_EQ(client("MULTI"), kOk);
  client.call(make_wide_command("MSET", 10'000));
  EXPECT_THAT(client("EXEC"), HasSubstr("-OOM "));
  EXPECT_EQ(store->size(), 0);
  EXPECT_EQ(client.call(make_wide_command("MSET", 2000)), kOk);
  EXPECT_EQ(client.call(make_wide_command("EXISTS", 10'000)), encode_integer(1000));
  EXPECT_THAT(client.call(make_wide_command("EXISTS", 65'536)), HasSubstr("too many arguments"));
}

using ClientMemoryProgramTest = StoreTest;

TEST_F(ClientMemoryProgramTest, RejectsBeforeAllocating) {
  Store::open(dir).set("large", std::string(48_MiB, 'v'));
  ServerProcess server(dir, {"--max-client-memory", "2mb", "--max-memory", "8mb"});
  Client client = server.connect();
  const std::uint64_t initial_peak = server.get_peak_memory();
  EXPECT_THAT(client("GET large"), is_memory_error());
  EXPECT_THAT(client("SETBIT bitmap 4000000000 1"), is_memory_error());
  EXPECT_THAT(client.call(make_wide_command("MSET", 120'000)), is_memory_error());
  EXPECT_LT(server.get_peak_memory() - initial_peak, kSanitized ? 32_MiB : 10_MiB);
}

}  // namespace
}  // namespace ttlstore::test::serving
