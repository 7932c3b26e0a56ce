// Sends the same commands to ttlstore and to a real Redis, and expects identical replies.
#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "base/random.hpp"
#include "codec/tokenizer.hpp"
#include "harness/redis_server.hpp"
#include "server/server_fixture.hpp"

namespace ttlstore::test::serving {
namespace {

using namespace std::string_literals;

// clang-format off
// K is a key, V a value, N an integer, S a small one and I one that may be negative, D a decimal,
// T a deadline, R a time to live, F the type of a bit field and P a DUMP payload.
constexpr const char* kPatterns[] = {
    "SET K V", "SET K V", "SET K N", "set K D", "SET K V NX", "SET K V xx GET", "SET K V NX GET",
    "SET K N KEEPTTL", "SET K V PXAT T", "SET K V XX EXAT T", "SET K V EX R", "SET K V PX R PX R",
    "SETNX K V", "SETEX K R V", "PSETEX K R V", "GETSET K V", "MSET K V K N", "MSETNX K V K V",
    "GET K", "GET K", "MGET K K K", "GETDEL K", "GETEX K", "GETEX K PXAT T", "GETEX K EX R",
    "GETEX K PERSIST", "INCR K", "DECR K", "INCRBY K N", "DECRBY K N", "INCRBYFLOAT K D",
    "APPEND K V", "STRLEN K", "SETRANGE K S V", "GETRANGE K I I", "SUBSTR K I I",
    "SETBIT K S 1", "SETBIT K S 0", "GETBIT K S", "BITCOUNT K", "BITCOUNT K I I",
    "BITCOUNT K I I BIT", "BITPOS K 0", "BITPOS K 1 I", "BITPOS K 0 I", "BITPOS K 0 I I",
    "BITPOS K 0 I I BIT", "BITPOS K 1 I I BIT", "BITFIELD K SET F S N GET F S INCRBY F #1 I",
    "BITFIELD K OVERFLOW SAT INCRBY F S I SET F 3 S", "BITFIELD K OVERFLOW FAIL SET F S S",
    "BITFIELD_RO K GET F S", "BITOP AND K K K", "BITOP OR K K K K", "BITOP XOR K K K",
    "BITOP NOT K K", "LCS K K", "LCS K K LEN", "LCS K K IDX", "LCS K K IDX MINMATCHLEN I WITHMATCHLEN",
    "DEL K K", "UNLINK K", "EXISTS K K K", "TOUCH K K", "TYPE K", "DBSIZE", "RENAME K K",
    "RENAMENX K K", "COPY K K", "COPY K K DB 0 REPLACE", "MOVE K 0", "RESTORE K 0 P",
    "RESTORE K T P REPLACE ABSTTL", "RESTORE K 0 P REPLACE IDLETIME S", "RESTORE K 0 P FREQ I",
    "EXPIRE K R", "PEXPIRE K R NX", "EXPIRE K 0", "PEXPIREAT K T", "EXPIREAT K T NX",
    "PEXPIREAT K T GT", "PEXPIREAT K T XX LT", "PERSIST K", "EXPIRETIME K", "PEXPIRETIME K",
    "KEYS a", "KEYS [b]", "OBJECT FREQ K", "MULTI", "EXEC", "EXEC", "EXEC", "DISCARD", "WATCH K K",
    "UNWATCH", "PING", "PING V", "ECHO V", "SELECT 0", "CLIENT SETNAME S", "CLIENT GETNAME",
    "AUTH V", "CONFIG GET databases", "CONFIG SET slowlog-max-len S", "UNHEARD-OF V V"};

// None is a short time to live, which would make replies depend on timing.
constexpr const char* kInvalidArguments[] = {
    "", "x", "0", "-1", "1.5", " 1", "+1", "007", "9223372036854775808", "-9223372036854775808",
    "9223370399119966", "NX", "XX", "GT", "LT", "GET", "EX", "PXAT", "KEEPTTL", "PERSIST", "REPLACE",
    "BYTE", "LEN", "u64", "OVERFLOW", "nan", "inf", "a\r\nb"};
// clang-format on

class CommandGenerator {
 public:
  CommandGenerator(std::uint64_t seed, std::string payload)
      : random_(seed), payload_(std::move(payload)) {}

  std::uint64_t next_below(std::uint64_t limit) { return random_.next() % limit; }

  ArgumentList next() {
    ArgumentList arguments = *formats::split_arguments(kPatterns[next_below(std::size(kPatterns))]);
    for (std::string& argument : arguments) argument = expand_placeholder(argument);
    return arguments;
  }

  // Adds, replaces or drops one argument.
  void mutate_arguments(ArgumentList& arguments) {
    const std::size_t index = 1 + next_below(arguments.size());
    const std::uint64_t kind = index == arguments.size() ? 0 : next_below(4);
    const auto at = arguments.begin() + static_cast<std::ptrdiff_t>(index);
    const auto next = kind == 0 ? at : arguments.erase(at);
    if (kind != 3)
      arguments.insert(next, kInvalidArguments[next_below(std::size(kInvalidArguments))]);
  }

 private:
  std::string choose_one(std::initializer_list<std::string> arguments) {
    return std::data(arguments)[next_below(arguments.size())];
  }

  std::string make_letters() {
    std::string text(next_below(30), 'a');
    for (char& letter : text) letter = "abc"[next_below(3)];
    return text;
  }

  std::string expand_placeholder(const std::string& argument) {
    if (argument == "K") return choose_one({"a", "b", "c", "d", "", "k\0\r\n\xff"s});
    if (argument == "V")
      return choose_one({"", "12", "\xff\xff", "\0\0\1"s, make_letters(), make_letters()});
    if (argument == "N")
      return choose_one({"1", "-3", "200", "4611686018427387904", "-4611686018427387904"});
    if (argument == "S") return std::to_string(next_below(40));
    if (argument == "I") return std::to_string(static_cast<int>(next_below(40)) - 20);
    if (argument == "D") return choose_one({"0.1", "-2.5e3", "1e30", "0x10", "1e-5000", ".5"});
    if (argument == "T") return std::to_string(10'000'000'000'000 + 300 * next_below(3));
    if (argument == "R") return "100000000";
    if (argument == "F") return choose_one({"u1", "u8", "i5", "i16", "u63", "i64"});
    return argument == "P" ? payload_ : argument;
  }

  Random random_;
  std::string payload_;
};

bool may_set_relative_time(const ArgumentList& arguments) {
  return std::ranges::any_of(arguments, [](const std::string& argument) {
    return argument.ends_with("EX") || argument == "PX" || argument.ends_with("EXPIRE") ||
           argument == "RESTORE";
  });
}

// For comparing replies whose element order is unspecified.
std::vector<std::string> sort_lines(const std::string& reply) {
  std::istringstream text(reply);
  std::vector<std::string> lines;
  for (std::string line; std::getline(text, line);) lines.push_back(line);
  std::ranges::sort(lines);
  return lines;
}

std::string strip_error_messages(std::string reply) {
  for (std::size_t at = 0; (at = reply.find("-ERR ", at)) != std::string::npos; ++at) {
    reply.replace(at, reply.find('\r', at) - at, "-ERR");
  }
  return reply;
}

// One connection to each server.
struct ConnectionPair {
  Client ttlstore_client;
  Client redis_client;

  ::testing::AssertionResult compare_replies(const ArgumentList& command,
                                             bool compares_error_messages = true) {
    redis_client.send(encode_array(command));
    const std::string actual = ttlstore_client.call(command);
    const std::string expected = redis_client.receive();
    if (actual == expected || (!compares_error_messages &&
                               strip_error_messages(actual) == strip_error_messages(expected))) {
      return ::testing::AssertionSuccess();
    }
    using ::testing::PrintToString;
    return ::testing::AssertionFailure()
           << PrintToString(command) << " gives " << PrintToString(actual) << ", and in Redis "
           << PrintToString(expected);
  }
};

// The parameter is the RESP version.
class DifferentialTest : public ServerTest, public ::testing::WithParamInterface<int> {
 protected:
  ConnectionPair connect_both() {
    ConnectionPair clients{connect(), Client(redis.get_socket_path())};
    for (Client* client : {&clients.ttlstore_client, &clients.redis_client}) {
      client->call({"HELLO", std::to_string(GetParam())});
    }
    return clients;
  }

  static std::string get_redis_program() {
    const char* configured = std::getenv("TTLSTORE_REDIS_SERVERS");
    const std::string list = configured != nullptr ? configured : "redis-server";
    return list.substr(0, list.find(':'));
  }

  bench::RedisServer redis{temp_dir.get_path(), {get_redis_program(), {"--databases", "1"}}};

  // Other releases have different error messages, and check arguments in another order.
  const bool is_redis_7_0 =
      Client(redis.get_socket_path()).get_info_field("redis_version").starts_with("7.0.");
};

INSTANTIATE_TEST_SUITE_P(Resp, DifferentialTest, ::testing::Values(2, 3));

TEST_P(DifferentialTest, RandomCommandsMatchRedis) {
  ConnectionPair pair[] = {connect_both(), connect_both()};
  ConnectionPair observer = connect_both();
  ASSERT_EQ(observer.ttlstore_client("SET sample dumped"), kOk);
  const std::string dumped = observer.ttlstore_client("DUMP sample");
  const std::size_t start = dumped.find('\n') + 1;
  CommandGenerator random(GetParam(), dumped.substr(start, dumped.size() - start - 2));

  for (int step = 0; step < 12'000 * get_seed_multiplier(); ++step) {
    if (step % 200 == 0) {
      ASSERT_TRUE(observer.compare_replies({"FLUSHALL"}));
    }
    ConnectionPair& clients = pair[random.next_below(5) == 0 ? 1 : 0];
    ArgumentList command = random.next();
    if (random.next_below(3) == 0 && is_redis_7_0) random.mutate_arguments(command);
    // Valkey aborts the transaction on a nested MULTI or WATCH.
    if (!is_redis_7_0 && (command[0] == "MULTI" || command[0] == "WATCH")) {
      ASSERT_TRUE(clients.compare_replies({"EXEC"}, false)) << step;
    }
    ASSERT_TRUE(clients.compare_replies(command, is_redis_7_0)) << "at step " << step;
    if (command.size() > 1 && may_set_relative_time(command)) {
      // The clocks differ, so overwrite any deadline and compare only whether the key has one.
      ASSERT_TRUE(clients.compare_replies({"PEXPIREAT", command[1], "10000000000000", "XX"}))
          << step;
    }
    if (step % 20 == 0) {
      ASSERT_EQ(sort_lines(observer.ttlstore_client("KEYS *")),
                sort_lines(observer.redis_client("KEYS *")));
    }
  }
}

TEST_P(DifferentialTest, EdgeCaseCommandsMatchRedis) {
  if (!is_redis_7_0) GTEST_SKIP() << "the expected error messages require Redis 7.0";
  ConnectionPair clients = connect_both();
  // clang-format off
  for (const char* line : {
           "TTL k", "PTTL k", "OBJECT IDLETIME k", "MEMORY USAGE k SAMPLES 5", "MEMORY USAGE k x",
           "RANDOMKEY", "SCAN 0", "SET k v", "RANDOMKEY", "SCAN 0 MATCH k COUNT 100 TYPE String",
           "SCAN 0 TYPE list COUNT 100", "SCAN x", "SCAN ' 1'", "SCAN 0 COUNT 0", "SCAN 0 COUNT x",
           "SCAN 0 MATCH", "SCAN 18446744073709551616", "KEYS [j-l]", "DUMP absent",
           "SELECT -1", "SELECT 4294967296", "OBJECT ENCODING k",
           "OBJECT REFCOUNT k", "OBJECT", "OBJECT SIZE k", "FLUSHDB NOW", "FLUSHDB SYNC ASYNC",
           "FUNCTION FLUSH", "HELLO 4", "HELLO x", "HELLO 3 FOO", "HELLO 3 AUTH nobody x",
           "AUTH default x", "AUTH a b c", "CLIENT KILL 192.0.2.1:1", "CLIENT KILL ID 0",
           "CLIENT KILL ID 99999", "CLIENT LIST TYPE odd", "CLIENT LIST ID 99999", "CLIENT REPLY X",
           "client|id", "COMMAND GETKEYS MSET a 1 b 2", "COMMAND GETKEYS PING x", "COMMAND INFO x",
           "CONFIG SET nothing 1", "CONFIG SET timeout x", "CONFIG SET timeout -1",
           "CONFIG SET timeout 0 timeout 0", "CONFIG SET databases 2", "CONFIG SET maxmemory 1x",
           "CONFIG SET notify-keyspace-events ?", "CONFIG SET notify-keyspace-events KEA",
           "CONFIG GET notify-*", "CONFIG SET notify-keyspace-events Eexg", "CONFIG GET notify-*",
           "CONFIG SET proto-max-bulk-len 2m", "CONFIG GET proto-max-bulk-len", "CONFIG REWRITE",
           "SLOWLOG RESET", "SLOWLOG GET -2", "SLOWLOG GET 1 2",
           "INFO nothing", "INFO keyspace", "UNSUBSCRIBE",
           "SUBSCRIBE a", "PSUBSCRIBE b*", "GET k", "PING", "PING x", "PUNSUBSCRIBE", "UNSUBSCRIBE z",
           "RESET", "GET absent", "MULTI", "SET j 1", "DBSIZE", "FLUSHDB", "INCR j", "KEYS *", "EXEC"}) {
    EXPECT_TRUE(clients.compare_replies(*formats::split_arguments(line)));
  }
  // clang-format on
  // These errors are Redis's, followed by an explanation.
  for (const char* line : {"SELECT 1", "COPY k j DB 1", "MOVE k 1"}) {
    const std::string expected = clients.redis_client(line);
    EXPECT_THAT(clients.ttlstore_client(line),
                ::testing::StartsWith(expected.substr(0, expected.size() - 2) + ": "));
  }
}

TEST_P(DifferentialTest, ProtocolErrorsMatchRedis) {
  if (!is_redis_7_0) GTEST_SKIP() << "the expected error messages require Redis 7.0";
  for (const std::string& bytes :
       {"*3000000000\r\n"s, "*x\r\n"s, "*01\r\n"s, "*1\r\nPING\r\n"s, "*1\r\n$-1\r\n"s,
        "*1\r\n$536870913\r\n"s, "*1\r\n$x\r\n"s, "SET a \"b\r\n"s, "SET a 'b'c\n"s,
        "\r\n*0\r\n*-1\r\nECHO \"a\\x00\"\nPING\r\n*1\r\n+"s + "\r\n"}) {
    ConnectionPair clients = connect_both();
    clients.ttlstore_client.send(bytes);
    clients.redis_client.send(bytes);
    EXPECT_EQ(clients.ttlstore_client.receive_until_closed(),
              clients.redis_client.receive_until_closed())
        << bytes;
  }
}

TEST_P(DifferentialTest, DumpPayloadsAreCompatibleWithRedis) {
  ConnectionPair clients = connect_both();
  const auto transfer_value = [](Client& from, Client& to, const std::string& value) {
    ASSERT_EQ(from.call({"SET", "k", value}), kOk);
    to.send("*5\r\n" + encode_bulk("RESTORE") + encode_bulk("copy") + encode_bulk("0") +
            from("DUMP k") + encode_bulk("REPLACE"));
    ASSERT_EQ(to.receive(), kOk);
    EXPECT_EQ(to("GET copy"), encode_bulk(value));
  };
  for (const std::string& value :
       {""s, "-70000"s, std::string(9000, 'z'), make_random_bytes(1, 70'000)}) {
    transfer_value(clients.ttlstore_client, clients.redis_client, value);
    transfer_value(clients.redis_client, clients.ttlstore_client, value);
  }
  clients.redis_client("RPUSH list x");
  clients.ttlstore_client.send("*4\r\n" + encode_bulk("RESTORE") + encode_bulk("list") +
                               encode_bulk("0") + clients.redis_client("DUMP list"));
  EXPECT_THAT(clients.ttlstore_client.receive(),
              ::testing::StartsWith("-ERR the payload holds a list"));
}

}  // namespace
}  // namespace ttlstore::test::serving
