// Compatibility tests with files written by real servers, and with the servers themselves.
#include <cstdlib>

#include "codec/tokenizer.hpp"
#include "formats/formats_fixture.hpp"
#include "formats/server_programs.hpp"
#include "harness/redis_server.hpp"
#include "support/process.hpp"

namespace ttlstore::test::transfer {
namespace {

using bench::RedisServer;
using formats::RedisType;

using RedisFilesTest = FormatTest;

TEST_F(RedisFilesTest, EachFileLoadsExpectedContents) {
  const char* data = std::getenv("TTLSTORE_TEST_DATA");
  if (data == nullptr || !fs::exists(fs::path(data) / "redis-files")) {
    GTEST_SKIP() << "set TTLSTORE_TEST_DATA to the directory that contains redis-files/";
  }
  clock->set(TimePoint(1'900'000'000'000ms));
  int files = 0;
  for (const fs::path& path : fs::directory_iterator(fs::path(data) / "redis-files")) {
    if (path.extension() == ".jsonl" || path.extension() == ".md") continue;
    SCOPED_TRACE(path.string());
    ++files;
    const Contents expected = import_file(path.string() + ".expected.jsonl");
    EXPECT_TRUE(are_equal(import_file(path), expected));
    EXPECT_EQ(report.truncated_at, std::nullopt);
    EXPECT_EQ(report.failed_command_count, 0);
    if (path.string().ends_with("mixed.rdb")) {
      for (const RedisType type : {RedisType::list, RedisType::set, RedisType::sorted_set,
                                   RedisType::hash, RedisType::stream}) {
        EXPECT_GT(report.skipped_by_type[type], 0);
      }
      EXPECT_THAT(report.skipped_by_database,
                  ::testing::ElementsAre(::testing::Key(1), ::testing::Key(15)));
      EXPECT_TRUE(are_equal(import_file(path, {.format = Format::resp}), expected));
      const std::uint64_t key_count = report.skipped_by_database[1];
      const std::size_t strings = import_file(path, {.database = 1}).size();
      EXPECT_TRUE(strings > 0 && strings <= key_count);
    }
    if (!fs::is_directory(path)) {
      EXPECT_TRUE(are_equal(import_bytes(read_file(path)), expected));  // Without a file extension.
    }
  }
  EXPECT_GT(files, 0);
}

// Servers use the real clock, so test deadlines are centuries in the future.
constexpr TimePoint kFarFuture{10'000'000'000'000ms};

class RealRedisTest : public FormatTest, public ::testing::WithParamInterface<std::string> {
 protected:
  [[nodiscard]] RedisServer start_server(std::vector<std::string> arguments = {}) const {
    return RedisServer(temp_dir.get_path(), {GetParam(), std::move(arguments)});
  }

  // Returns the keys in `names` that are strings.
  static Contents read_strings(RedisServer& redis, const auto& names) {
    Contents contents;
    for (const std::string& name : names) {
      if (redis.call({"TYPE", name}) != "string") continue;
      const std::chrono::milliseconds deadline(std::stoll(*redis.call({"PEXPIRETIME", name})));
      contents[name].value = *redis.call({"GET", name});
      if (deadline >= 0ms) contents[name].deadline = TimePoint(deadline);
    }
    return contents;
  }

  void expect_in_server_and_rdb(RedisServer& redis, const Contents& contents) {
    std::vector<std::string> names;
    for (const auto& entry : contents) names.push_back(entry.first);
    EXPECT_EQ(redis.call({"DBSIZE"}), std::to_string(contents.size()));
    EXPECT_TRUE(are_equal(read_strings(redis, names), contents));
    fs::remove(rdb_path);
    redis.call({"SAVE"});
    EXPECT_TRUE(are_equal(import_file(rdb_path), contents));
  }

  const fs::path rdb_path = temp_dir.get_path() / "dump.rdb";
};

INSTANTIATE_TEST_SUITE_P(, RealRedisTest, ::testing::ValuesIn(get_server_programs()));

TEST_P(RealRedisTest, ExportedRdbRoundTripsThroughServer) {
  const Contents contents = make_edge_case_entries(1, 300, kFarFuture);
  write_file(rdb_path, export_contents(contents, Format::rdb));
  RedisServer redis = start_server();
  expect_in_server_and_rdb(redis, contents);
}

TEST_P(RealRedisTest, ServerAcceptsExportedRespThroughPipe) {
  const Contents contents = make_edge_case_entries(2, 300, kFarFuture);
  RedisServer redis = start_server();
  const ProcessResult piped =
      run_process({"/usr/bin/env", "redis-cli", "-s", redis.get_socket_path(), "--pipe"},
                  export_contents(contents, Format::resp));
  EXPECT_THAT(piped.out, ::testing::HasSubstr("errors: 0,")) << piped;
  expect_in_server_and_rdb(redis, contents);
}

TEST_P(RealRedisTest, LoadsRdbPipedFromRedisCli) {
  RedisServer redis = start_server({"--repl-diskless-sync-delay", "0"});
  redis.call({"SET", "k", "v"});
  const ProcessResult piped =
      run_process(wrap_in_shell(R"(redis-cli -s "$1" --rdb - | cat)", {redis.get_socket_path()}));
  EXPECT_TRUE(are_equal(import_bytes(piped.out), {{"k", {"v", {}}}})) << piped.err;
}

// clang-format off
// In these, K is a key, V a value, N an integer, S a small one, T a deadline, D a database, F the
// type of a bit field and P a DUMP payload.
constexpr const char* kStringCommands[] = {
    "SET K V", "SET K N", "SET K V NX", "SET K V XX GET", "SET K N KEEPTTL", "SET K V PXAT T",
    "SET K V XX EXAT T", "SETNX K V", "GETSET K V", "MSET K V K N", "MSETNX K V K V", "GETDEL K",
    "GETEX K PXAT T", "GETEX K PERSIST", "INCR K", "DECR K", "INCRBY K N", "DECRBY K N",
    "INCRBYFLOAT K 0.1", "APPEND K V", "SETRANGE K S V", "SETBIT K S 1", "SETBIT K S 0",
    "BITFIELD K SET F S N GET F S INCRBY F #1 N",
    "BITFIELD K OVERFLOW SAT INCRBY F S N SET F 3 N",
    "BITFIELD K OVERFLOW FAIL SET F S N INCRBY F 0 S", "BITOP AND K K K", "BITOP OR K K K K",
    "BITOP XOR K K K", "BITOP NOT K K", "DEL K K", "UNLINK K", "PEXPIREAT K T", "EXPIREAT K T NX",
    "PEXPIREAT K T GT", "PEXPIREAT K T XX LT", "EXPIRE K 0", "PERSIST K", "RENAME K K",
    "RENAMENX K K", "COPY K K", "COPY K K DB D REPLACE", "MOVE K D", "SELECT D", "SWAPDB D D",
    "RESTORE K 0 P", "RESTORE K T P REPLACE ABSTTL"};

// Commands that an older server rejects are omitted from the script.
constexpr const char* kNewerCommands[] = {
    "MSETEX 2 K V K V PXAT T", "MSETEX 1 K V XX KEEPTTL", "MSETEX 2 K V K N NX", "SET K V IFEQ V",
    "SET K V IFNE V", "SET K V IFDEQ H", "SET K V IFDNE H", "DELEX K", "DELEX K IFNE V",
    "DELEX K IFDEQ H", "DELIFEQ K V", "BITOP DIFF K K K K", "BITOP DIFF1 K K K",
    "BITOP ANDOR K K K K", "BITOP ONE K K K K"};

constexpr const char* kOtherTypeCommands[] = {
    "RPUSH K x", "LPOP K", "LMOVE K K LEFT RIGHT", "SADD K x", "SPOP K", "SMOVE K K x",
    "SUNIONSTORE K K", "ZADD K 1 x", "ZPOPMIN K", "ZRANGESTORE K K 0 -1", "HSET K f v",
    "HDEL K f", "XADD K * f v", "SORT K ALPHA STORE K"};
// clang-format on

// Runs random commands on a server, and records them in `script`.
class RandomHistory {
 public:
  RandomHistory(RedisServer& redis, std::uint64_t seed) : redis_(redis), random_(seed) {
    redis.call({"SET", "sample", std::string(100, 'p')});
    payload_ = *redis.call({"DUMP", "sample"});
    redis.call({"DEL", "sample"});
  }

  void run_random_command(std::span<const char* const> patterns, bool keep_if_rejected) {
    std::vector<std::string> arguments =
        *formats::split_arguments(patterns[draw_below(patterns.size())]);
    for (std::string& argument : arguments) argument = expand_placeholder(argument);
    try {
      redis_.call({arguments.begin(), arguments.end()});
    } catch (const std::runtime_error&) {
      if (!keep_if_rejected) return;
    }
    script.push_back(arguments);
  }

  // Switches to new keys, so that the final state includes the results of every phase.
  void use_new_keys() {
    for (int each = 0; each < kActiveKeyCount; ++each) names.push_back(make_key(names.size()));
  }

  Script script;
  std::vector<std::string> names;

 private:
  static constexpr int kActiveKeyCount = 3;

  std::uint64_t draw_below(std::uint64_t limit) { return random_.next() % limit; }
  std::string pick_one(std::initializer_list<std::string> arguments) {
    return std::data(arguments)[draw_below(arguments.size())];
  }

  std::string expand_placeholder(const std::string& argument) {
    if (argument == "K") return names[names.size() - 1 - draw_below(kActiveKeyCount)];
    if (argument == "V")
      return pick_one({"", "v", "12", "007", "\xff\x80", std::string(1100, 'w')});
    if (argument == "N")
      return pick_one({"1", "-3", "200", "4611686018427387904", "-4611686018427387904"});
    if (argument == "S") return std::to_string(draw_below(20));
    if (argument == "T")
      return std::to_string(kFarFuture.time_since_epoch().count() + draw_below(3));
    if (argument == "D") return std::to_string(draw_below(2));
    if (argument == "F") return pick_one({"u1", "u8", "i5", "i16", "u63", "i64"});
    if (argument == "H") return "2d06800538d394c2";  // The digest of the empty string.
    return argument == "P" ? payload_ : argument;
  }

  RedisServer& redis_;
  Random random_;
  std::string payload_;
};

TEST_P(RealRedisTest, ReplayOfRandomCommandsMatchesServer) {
  RedisServer redis = start_server();
  RandomHistory history(redis, 1);
  for (int step = 0; step < 8000; ++step) {
    if (step % 10 == 0) history.use_new_keys();
    history.run_random_command(kStringCommands, true);
    if (step % 4 == 0) history.run_random_command(kNewerCommands, false);
  }
  for (const std::uint64_t database : {0, 1}) {
    redis.call({"SELECT", std::to_string(database)});
    const Contents expected = read_strings(redis, history.names);
    EXPECT_GT(expected.size(), 500);
    EXPECT_TRUE(
        are_equal(import_bytes(encode_resp(history.script), {.database = database}), expected));
  }
}

TEST_P(RealRedisTest, ReplayOfMixedTypeAofMatchesServer) {
  const std::vector<std::string> logging{"--appendonly", "yes", "--appendfsync", "no"};
  std::vector<std::string> names;
  {
    RedisServer redis = start_server(logging);
    RandomHistory history(redis, 2);
    for (int step = 0; step < 4000; ++step) {
      if (step % 8 == 0) history.use_new_keys();
      if (step == 100) redis.call({"FLUSHDB"});
      history.run_random_command(kStringCommands, false);
      history.run_random_command(kOtherTypeCommands, false);
      if (step % 4 == 0) history.run_random_command(kNewerCommands, false);
    }
    names = history.names;
  }
  // Restarted, because a BITFIELD that fails can lengthen a string and yet not be logged.
  RedisServer redis = start_server(logging);
  for (const std::uint64_t database : {0, 1}) {
    redis.call({"SELECT", std::to_string(database)});
    const Contents expected = read_strings(redis, names);
    EXPECT_GT(expected.size(), 100);
    EXPECT_TRUE(are_equal(
        import_file(temp_dir.get_path() / "appendonlydir", {.database = database}), expected));
  }
}

}  // namespace
}  // namespace ttlstore::test::transfer
