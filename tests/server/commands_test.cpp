// Behavior that the differential test cannot cover: time, durability and ttlstore's own features.
#include <cerrno>
#include <future>
#include <set>
#include <thread>

#include "base/text.hpp"
#include "codec/rdb_writer.hpp"
#include "server/handlers/command_table.hpp"
#include "server/idle_time_table.hpp"
#include "server/server_fixture.hpp"

namespace ttlstore::test::serving {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

using ServerCommandsTest = ServerTest;

TEST_F(ServerCommandsTest, RelativeTtlsUseStoreClock) {
  Client client = connect();
  for (const char* line : {"SET k v EX 10", "SET k v PX 10000", "SETEX k 10 v", "PSETEX k 10000 v",
                           "EXPIRE k 10", "PEXPIRE k 10000", "GETEX k EX 10"}) {
    client("SET k old");
    client(line);
    clock->advance(1400ms);
    EXPECT_EQ(client("PTTL k"), encode_integer(8600)) << line;
    EXPECT_EQ(client("TTL k"), encode_integer(9)) << line;
  }
  EXPECT_EQ(client("APPEND k er"), encode_integer(5));
  clock->advance(8600ms);
  EXPECT_EQ(client("KEYS *"), "*0\r\n");
  EXPECT_EQ(client("RANDOMKEY"), kNull);
  EXPECT_EQ(client("APPEND k new"), encode_integer(3));
  EXPECT_EQ(client("TTL k"), encode_integer(-1));
}

TEST_F(ServerCommandsTest, ScanAndRandomkeyIncludeColdKeys) {
  settings.store.max_memory = 64_KiB;
  Client client = connect();
  fill_store(*store, 3000, 100);
  store->checkpoint();
  EXPECT_THAT(client("KEYS *"), StartsWith("*3000\r\n"));
  EXPECT_THAT(client("SCAN 0 COUNT 1000000"), StartsWith("*2\r\n$1\r\n0\r\n*3000\r\n"));
  EXPECT_EQ(client.call({"STRLEN", make_key(7)}), encode_integer(100));
  std::set<std::string> picked;
  for (int pick = 0; pick < 200; ++pick) picked.insert(client("RANDOMKEY"));
  EXPECT_GT(picked.size(), 150);
}

// Runs `lines` between MULTI and EXEC, and returns the reply to EXEC.
std::string run_transaction(Client& client, const std::string& lines) {
  client.send("MULTI\n" + lines);
  for (auto left = std::ranges::count(lines, '\n'); left >= 0; --left) {
    std::ignore = client.receive();
  }
  return client("EXEC");
}

TEST_F(ServerCommandsTest, TransactionIsLoggedAsOneBatch) {
  Client client = connect();
  for (const char* line : {"DBSIZE", "KEYS *", "SCAN 0", "RANDOMKEY", "INFO", "CONFIG RESETSTAT",
                           "CONFIG SET timeout 1000"}) {
    const std::string lines = "INCR before\n" + std::string(line) + "\nINCR after\n";
    EXPECT_THAT(run_transaction(client, lines), ::testing::Not(HasSubstr("-ERR"))) << line;
  }
  EXPECT_THAT(run_transaction(client, "INCR before\nCONFIG SET max-keys 1\nINCR after\n"),
              HasSubstr("cannot change inside MULTI\r\n:8\r\n"));
  EXPECT_EQ(
      run_transaction(client, "SET a 1\nFLUSHALL\nMSET b 1 c x\nINCR c\nRENAME b d\nDBSIZE\n"),
      "*6\r\n+OK\r\n+OK\r\n+OK\r\n-ERR value is not an integer or out of range\r\n+OK\r\n:2\r\n");
  Feed feed = Feed::open(dir);
  int batches = 0;
  while (const auto change = feed.next()) batches += change->batch_continues ? 0 : 1;
  EXPECT_EQ(batches, 9);
  EXPECT_THAT(scan_all(*store), ElementsAre("c", "d"));
}

TEST_F(ServerCommandsTest, KeyspaceScansInTransactionSeeItsWrites) {
  settings.store.max_memory = 64_KiB;
  Client client = connect();
  fill_store(*store, 3000, 100);
  client("SET x:gone v");
  client("SET x:expired v PX 1");
  client("SET x:rewritten v EX 100");
  store->checkpoint();
  clock->advance(1ms);
  const std::string changes = "DEL x:gone x:expired\nRENAME x:rewritten x:new\n";
  const std::string only_new = encode_array({"x:new"});
  const std::string replies = run_transaction(
      client, changes + "KEYS x:*\nSCAN 0 MATCH x:* COUNT 9999\nDBSIZE\nINFO\nKEYS *\n");
  EXPECT_THAT(replies, StartsWith("*7\r\n:1\r\n+OK\r\n" + only_new + "*2\r\n" + encode_bulk("0") +
                                  only_new + encode_integer(3001)));
  EXPECT_THAT(replies, HasSubstr("db0:keys=3001,expires=1,"));
  EXPECT_THAT(replies, HasSubstr("\n*3001\r\n"));
  EXPECT_EQ(run_transaction(client, "SET a 1\nFLUSHDB\nRANDOMKEY\nSET b 1\nRANDOMKEY\nKEYS *\n"),
            "*6\r\n+OK\r\n+OK\r\n$-1\r\n+OK\r\n" + encode_bulk("b") + encode_array({"b"}));
}

TEST_F(ServerCommandsTest, PatternWithOver1000WildcardsMatchesNothing) {
  Client client = connect();
  client.call({"SET", std::string(2000, '*'), "v"});
  for (const std::string& pattern :
       {repeat_string("*?", 1000) + "*", repeat_string("[*]", 2000), repeat_string("\\*", 2000)}) {
    EXPECT_THAT(client.call({"KEYS", pattern}), StartsWith("*1\r\n"));
  }
  EXPECT_EQ(client.call({"KEYS", repeat_string("*?", 1001)}), "*0\r\n");
}

TEST_F(ServerCommandsTest, TransactionLogsEachKeyOnceAndHasSizeLimit) {
  settings.max_client_memory = 1_MiB;
  Client client = connect();
  run_transaction(client, "SETRANGE big 300000 x\n" +
                              repeat_string("APPEND big y\nEXPIRE big 9\n", 100) +
                              "SET t 1\nDEL t\n");
  EXPECT_THAT(read_log_lines(), ElementsAre("SET big"));
  EXPECT_EQ(client("STRLEN big"), encode_integer(300'101));
  EXPECT_EQ(client("TTL big"), encode_integer(9));
  EXPECT_THAT(
      run_transaction(client, "COPY big a\nCOPY big b\nCOPY big c\nCOPY big d\nCOPY big e\n"),
      StartsWith("*5\r\n-OOM the transaction"));
  EXPECT_EQ(client("DBSIZE"), encode_integer(1));
}

TEST_F(ServerCommandsTest, FullStoreRejectsEntireCommandOrTransaction) {
  settings.store.max_keys = 2;
  Client client = connect();
  EXPECT_THAT(client("MSET a 1 b 2 c 3"), StartsWith("-OOM"));
  for (const char* line : {"MULTI", "MSET a 1 b 2", "SET c 3"}) client(line);
  EXPECT_THAT(client("EXEC"), ::testing::MatchesRegex("\\*2\r\n-OOM.*\r\n-OOM.*\r\n"));
  EXPECT_THAT(client.call({"MSET", "a", "1", std::string(max_key_size + 1, 'k'), "2"}),
              StartsWith("-ERR the key has 65537 bytes"));
  EXPECT_EQ(client("DBSIZE"), encode_integer(0));
}

TEST_F(ServerCommandsTest, WatchDetectsWriteOfAnotherProcess) {
  Client client = connect();
  Store other = open();
  other.set("k", "v");
  for (const char* key : {"unwatched", "k"}) {
    for (const char* line : {"WATCH k", "MULTI", "SET k new"}) client(line);
    other.set(key, "v");
    EXPECT_EQ(client("EXEC") == "*-1\r\n", key == std::string("k"));
  }
}

TEST_F(ServerCommandsTest, ReadModifyWriteIsAtomicBesideAnotherProcess) {
  Client client = connect();
  Store other = open();
  std::atomic<bool> is_done = false;
  int other_count = 0;
  std::jthread writer([&] {
    for (; !is_done; ++other_count) other.increment("k");
  });
  for (int count = 0; count < 500; ++count) client("INCRBYFLOAT k 1");
  is_done = true;
  writer.join();
  EXPECT_EQ(other.get("k"), std::to_string(other_count + 500));
}

TEST_F(ServerCommandsTest, WatchDetectsExpiryAndEviction) {
  settings.store.max_keys = 1;
  settings.store.eviction = Eviction::allkeys_lru;
  Client client = connect();
  const auto commits_after = [&](const std::function<void()>& event) {
    for (const char* line : {"SET k v EX 10", "WATCH k", "MULTI", "PING"}) client(line);
    event();
    return client("EXEC") != "*-1\r\n";
  };
  EXPECT_TRUE(commits_after([&] { clock->advance(9s); }));
  EXPECT_FALSE(commits_after([&] { clock->advance(10s); }));
  EXPECT_FALSE(commits_after([&] { connect()("SET other v"); }));
}

TEST_F(ServerCommandsTest, PublishesExpiryAndEvictionEvents) {
  Client client = connect();
  Client by_event = connect();
  Client by_key = connect();
  EXPECT_EQ(
      client("CONFIG SET notify-keyspace-events KExe max-keys 1 maxmemory-policy allkeys-lru"),
      kOk);
  by_event("SUBSCRIBE __keyevent@0__:expired");
  by_key("HELLO 3");
  by_key("PSUBSCRIBE __keyspace@0__:*");
  // The compiled pattern must survive when another subscriber unsubscribes.
  client("PSUBSCRIBE __keyspace@0__:*");
  client("PUNSUBSCRIBE");
  client("SET first v");
  client.call({"SET", "a\r\nb", "v", "PX", "5"});
  clock->advance(5ms);
  EXPECT_EQ(store->remove_expired(), 1);
  EXPECT_EQ(by_event.receive(), encode_array({"message", "__keyevent@0__:expired", "a\r\nb"}));
  const auto encode_push = [](const std::string& key, const std::string& event) {
    return encode_array({"pmessage", "__keyspace@0__:*", "__keyspace@0__:" + key, event})
        .replace(0, 1, ">");
  };
  EXPECT_EQ(by_key.receive(), encode_push("first", "evicted"));
  EXPECT_EQ(by_key.receive(), encode_push("a\r\nb", "expired"));
}

TEST_F(ServerCommandsTest, ValueUpdatesKeepDeadlineAndAttributes) {
  Client client = connect();
  for (const char* line :
       {"APPEND k 0", "SETRANGE k 0 2", "SETBIT k 6 1", "BITFIELD k SET u8 0 50", "INCRBYFLOAT k 1",
        "INCR k", "SET k 2 KEEPTTL", "SET k 2 IFEQ 1 KEEPTTL"}) {
    SCOPED_TRACE(line);
    store->set("k", "1", 1h, {.metadata = "etag", .tags = {"tag"}, .stale_for = 1min});
    ItemInfo expected = store->get_info("k").value();
    client(line);
    const std::string value = store->get("k").value();
    EXPECT_NE(value, "1");
    expected.value_size = value.size();
    EXPECT_TRUE(store->get_info("k") == expected);
  }
}

TEST_F(ServerCommandsTest, SetClearsAttributesWithOrWithoutComparison) {
  Client client = connect();
  store->set("plain", "2");
  const ItemInfo expected = store->get_info("plain").value();
  for (const char* line :
       {"SET k 2", "SET k 2 IFEQ 1", "SET k 2 IFNE 0", "SET k 2 IFDNE 0000000000000000"}) {
    SCOPED_TRACE(line);
    store->set("k", "1", 1h, {.metadata = "etag", .tags = {"tag"}, .stale_for = 1min});
    client(line);
    EXPECT_EQ(store->get("k"), "2");
    EXPECT_TRUE(store->get_info("k") == expected);
  }
}

TEST_F(ServerCommandsTest, MaxmemoryDemotesAndRejectedConfigChangesNothing) {
  Client client = connect();
  fill_store(*store, 2000, 1000);
  EXPECT_EQ(client("CONFIG SET maxmemory 1mb"), kOk);
  EXPECT_EQ(client.get_info_field("maxmemory"), "1048576");
  EXPECT_NE(client.get_info_field("demoted_keys"), "0");
  expect_filled(*store, 2000, 1000);
  EXPECT_THAT(client("CONFIG SET timeout 5 maxmemory-policy allkeys-lru"),
              HasSubstr("needs max_disk"));
  EXPECT_EQ(client("CONFIG GET timeout"), encode_array({"timeout", "0"}));
}

TEST_F(ServerCommandsTest, ObjectReportsAccessesWithoutCountingAsAccess) {
  settings.store.lfu_log_factor = 0;
  Client client = connect();
  client("MSET idle v used v");
  ASSERT_TRUE(wait_until([&] {
    client("EXISTS idle");
    return std::stoi(client("OBJECT IDLETIME idle").substr(1)) >= 2;
  }));
  EXPECT_EQ(run_transaction(client, "TOUCH used\nOBJECT IDLETIME used\n"), "*2\r\n:1\r\n:0\r\n");
  client("MULTI");
  client.call({"RESTORE", "old", "0", formats::encode_dump_payload("v"), "IDLETIME", "86400"});
  client("OBJECT IDLETIME old");
  EXPECT_EQ(client("EXEC"), "*2\r\n+OK\r\n:86400\r\n");

  EXPECT_EQ(client("CONFIG SET max-keys 10 maxmemory-policy allkeys-lfu"), kOk);
  for (const char* line : {"SET k v", "GET k", "GET k", "OBJECT FREQ k"}) client(line);
  EXPECT_EQ(client("OBJECT FREQ k"), encode_integer(7));
  EXPECT_EQ(client("MEMORY USAGE k"), encode_integer(48));
}

TEST(IdleTimeTableTest, AccessesDoNotReduceIdleTimesOfOtherKeys) {
  constexpr int kKeys = 5000;
  server::IdleTimeTable table(100s);
  for (int number = 0; number < 2 * kKeys; ++number) {
    table.record_access(make_key(number), number < kKeys ? 110s : 150s);
  }
  for (int number = 0; number < 3 * kKeys; ++number) {
    const auto expected = number < kKeys ? 40s : number < 2 * kKeys ? 0s : 50s;
    ASSERT_EQ(table.get_idle_time(make_key(number), 150s), expected) << number;
  }
}

TEST_F(ServerCommandsTest, SlowlogTruncatesArgumentsAndOmitsPasswords) {
  Client client = connect();
  client("CONFIG SET slowlog-log-slower-than 0 slowlog-max-len 2");
  client.call({"CLIENT", "SETNAME", std::string(1000, 'n')});
  client.call({"SET", "k", std::string(130, 'v')});
  client("AUTH default secret");
  client("HELLO 2 AUTH default secret");
  const std::string log = client("SLOWLOG GET");
  EXPECT_THAT(log,
              HasSubstr(encode_array({"SET", "k", std::string(128, 'v') + "... (2 more bytes)"})));
  EXPECT_THAT(log, HasSubstr(encode_bulk(std::string(128, 'n'))));
  EXPECT_THAT(log, ::testing::Not(HasSubstr("secret")));
  EXPECT_EQ(client("SLOWLOG LEN"), encode_integer(2));
}

TEST_F(ServerCommandsTest, SupportsClientListKillAndReply) {
  Client client = connect();
  Client other = connect();
  other("CLIENT SETNAME other");
  EXPECT_THAT(client("CLIENT LIST"), HasSubstr(" name=other "));
  EXPECT_EQ(client("CLIENT KILL TYPE normal"), encode_integer(1));
  EXPECT_EQ(other.receive_until_closed(), "");
  client.send(
      "CLIENT REPLY SKIP\nINCR n\nINCR n\nCLIENT REPLY OFF\nINCR n\nCLIENT REPLY ON\nQUIT\nPING\n");
  EXPECT_EQ(client.receive_until_closed(), ":2\r\n+OK\r\n+OK\r\n");
}

TEST_F(ServerCommandsTest, ReplicaRejectsWritesAndRunsReadOnlyTransactions) {
  settings.is_replica = true;
  Client client = connect();
  store->set("k", "v");
  EXPECT_THAT(client("DEL k"), StartsWith("-READONLY"));
  for (const char* line : {"WATCH k", "MULTI", "GET k"}) client(line);
  EXPECT_EQ(client("EXEC"), encode_array({"v"}));
  for (const bool checkpoints : {false, true, true}) {
    client("WATCH k");
    store->set("k", "from the source");
    store->set("k", "v");
    if (checkpoints) store->checkpoint();
    EXPECT_EQ(run_transaction(client, "GET k\n"), "*-1\r\n");
  }
}

TEST_F(ServerCommandsTest, SyncAlwaysDefersRepliesUntilGroupCommit) {
  settings.store.sync = Sync::always;
  Client writer = connect();
  Client reader = connect();
  Client observer = connect();
  EXPECT_EQ(writer("SET k old"), kOk);
  std::promise<void> release;
  hooks->set([released = release.get_future().share()](const std::string& step) {
    if (step.starts_with("sync") && step.ends_with(".log")) released.wait();
  });
  const int syncs_before = std::stoi(observer.get_info_field("syncs_for_replies"));
  writer.send(repeat_string(encode_array({"SET", "k", "new"}), 100));
  EXPECT_TRUE(wait_until([&] { return store->get("k") == "new"; }));
  reader.send("GET k\n");
  for (int round = 0; round < 20; ++round) EXPECT_EQ(observer("PING"), kPong);
  EXPECT_FALSE(writer.has_reply());
  EXPECT_FALSE(reader.has_reply());
  release.set_value();
  for (int reply = 0; reply < 100; ++reply) ASSERT_EQ(writer.receive(), kOk);
  EXPECT_EQ(reader.receive(), encode_bulk("new"));
  EXPECT_LE(std::stoi(observer.get_info_field("syncs_for_replies")), syncs_before + 2);
}

TEST_F(ServerCommandsTest, DoesNotAcknowledgeWriteAfterFailedSync) {
  settings.store.sync = Sync::always;
  Client client = connect();
  EXPECT_EQ(client("SET safe v"), kOk);
  hooks->inject_error("sync", ".log", EIO);
  client.send("SET k v\n");
  EXPECT_EQ(client.receive_until_closed(), "");
  EXPECT_THAT(connect()("SET k v"), StartsWith("-MISCONF"));
  EXPECT_EQ(connect()("GET safe"), encode_bulk("v"));
}

TEST(ServerManualTest, ListsEveryCommand) {
  const std::string manual = read_file(fs::path(TTLSTORE_DOCS) / "server.md");
  for (const auto& [name, spec] : server::get_command_table()) {
    const std::string token = to_upper(name.substr(name.find('|') + 1));
    EXPECT_THAT(manual, ::testing::ContainsRegex("[ `]" + token + "[ `,]")) << name;
    EXPECT_TRUE(spec.handler != nullptr || spec.shared_handler != nullptr ||
                spec.has_flag(server::has_subcommands));
  }
}

}  // namespace
}  // namespace ttlstore::test::serving
