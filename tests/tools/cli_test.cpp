// What each command of the `ttlstore` program does with good input.
#include <sstream>
#include <thread>

#include "common/timestamps.hpp"
#include "tools/cli_fixture.hpp"

namespace ttlstore::test {
namespace {

using ::testing::AllOf;
using ::testing::FieldsAre;
using ::testing::Ge;
using ::testing::HasSubstr;
using ::testing::Le;
using ::testing::MatchesRegex;
using tools::get_system_time;

ArgumentList sort_lines(const std::string& text) {
  ArgumentList lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  std::ranges::sort(lines);
  return lines;
}

TEST_F(CliTest, SetsGetsAndErases) {
  EXPECT_EQ(run({"set", "theme", "dark", "--max-memory", "16mb", "--sync", "always"}),
            make_success());
  EXPECT_EQ(run({"get", "theme"}), make_success("dark"));
  EXPECT_EQ(run({"del", "theme"}), make_success());
  for (const char* name : {"get", "del", "ttl", "persist"}) {
    EXPECT_THAT(run({name, "theme"}), fails_condition("theme: no such key")) << name;
  }
  EXPECT_THAT(run({"expire", "theme", "1h"}), fails_condition("theme: no such key"));
}

TEST_F(CliTest, KeepsTheExactBytesOfStandardInput) {
  const std::string value = make_random_bytes(1, 300'000) + '\0' + "\r\n";
  EXPECT_EQ(run({"set", "blob"}, value), make_success());
  EXPECT_EQ(run({"get", "blob"}), make_success(value));
  EXPECT_EQ(run({"set", "blob"}, ""), make_success());
  EXPECT_EQ(run({"get", "blob"}), make_success(""));
}

TEST_F(CliTest, AcceptsAnyArgumentAsKeyOrValue) {
  for (const std::string argument : {"", "get", "++", "[a,b]", "{}", "\"q\"", "-", "-5", "a b"}) {
    EXPECT_EQ(run({"set", argument, argument}, "not this"), make_success()) << argument;
    EXPECT_EQ(read_item(argument), (Item{argument, {}}));
  }
  for (const std::string argument : {"-h", "--help", "--ttl", "--"}) {
    EXPECT_EQ(run({"set", "--", argument, argument}), make_success()) << argument;
    EXPECT_EQ(run({"get", "--", argument}), make_success(argument));
  }
  EXPECT_EQ(run({"set", "key", "--", "-value"}), make_success());
  EXPECT_EQ(read_item("key"), (Item{"-value", {}}));
}

TEST_F(CliTest, SetAcceptsTtl) {
  const TimePoint before = get_system_time();
  EXPECT_EQ(run({"set", "k", "v", "--ttl", "1h30m"}), make_success());
  EXPECT_THAT(read_item("k").value().deadline,
              AllOf(Ge(before + 90min), Le(get_system_time() + 90min)));
}

TEST_F(CliTest, SetRemovesDeadlineUnlessKeepTtl) {
  EXPECT_EQ(run({"set", "k", "1", "--at", "2100-01-01T02:00:00+02:00"}), make_success());
  EXPECT_EQ(run({"set", "k", "2", "--keep-ttl"}), make_success());
  EXPECT_EQ(read_item("k"), (Item{"2", kYear2100}));
  EXPECT_EQ(run({"set", "k", "3"}), make_success());
  EXPECT_EQ(read_item("k"), (Item{"3", {}}));
}

TEST_F(CliTest, SetAppliesConditions) {
  EXPECT_EQ(run({"set", "k", "1", "--nx"}), make_success());
  EXPECT_THAT(run({"set", "k", "2", "--nx"}), fails_condition("exists already"));
  EXPECT_THAT(run({"set", "other", "2", "--xx"}), fails_condition("no such key"));
  EXPECT_EQ(read_item("k"), (Item{"1", {}}));
  EXPECT_EQ(run({"set", "k", "3", "--xx"}), make_success());
  EXPECT_EQ(read_item("k"), (Item{"3", {}}));
}

TEST_F(CliTest, ExpireAppliesConditions) {
  open().set("k", "v");
  const auto not_met = fails_condition("condition is not met");
  EXPECT_THAT(run({"expire", "k", "1h", "--xx"}), not_met);
  EXPECT_THAT(run({"expire", "k", "1h", "--gt"}), not_met);
  EXPECT_EQ(run({"expire", "k", "2h", "--nx"}), make_success());
  EXPECT_THAT(run({"expire", "k", "1h", "--nx"}), not_met);
  EXPECT_THAT(run({"expire", "k", "3h", "--lt"}), not_met);
  EXPECT_EQ(run({"expire", "k", "--ttl", "1h", "--lt", "--xx"}), make_success());
  EXPECT_EQ(run({"expire", "k", "--at", "4102444800000", "--gt"}), make_success());
  EXPECT_EQ(read_item("k"), (Item{"v", kYear2100}));
}

TEST_F(CliTest, PersistRemovesTheDeadline) {
  open().set("k", "v", 1h);
  EXPECT_EQ(run({"persist", "k"}), make_success());
  EXPECT_EQ(run({"ttl", "k"}), make_success("none\n"));
  EXPECT_EQ(run({"ttl", "k", "--json"}), make_success("{\"key\":\"k\"}\n"));
  EXPECT_THAT(run({"persist", "k"}), fails_condition("no deadline"));
}

TEST_F(CliTest, TtlPrintsSecondsRoundedUp) {
  open().set("k", "v", kYear2100);
  const auto seconds_left = [] {
    return std::chrono::ceil<std::chrono::seconds>(kYear2100 - get_system_time()).count();
  };
  const auto max_seconds = seconds_left();
  const ProcessResult result = run({"ttl", "k"});
  ASSERT_THAT(result, FieldsAre(0, MatchesRegex("[0-9]+\n"), ""));
  EXPECT_THAT(std::stoll(result.out), AllOf(Ge(seconds_left()), Le(max_seconds)));
  EXPECT_THAT(run({"ttl", "k", "--json"}).out,
              MatchesRegex(R"(\{"key":"k","ttl_ms":[0-9]{13},"expires_at_ms":4102444800000\}.)"));
}

TEST_F(CliTest, KeysListsEveryMatch) {
  Store store = open();
  fill_store(store, 2000, 1);
  store.set("user:1", "");
  store.set("user:2", "");
  EXPECT_EQ(sort_lines(run({"keys"}).out), scan_all(store));
  EXPECT_EQ(sort_lines(run({"keys", "user:*"}).out), (ArgumentList{"user:1", "user:2"}));
  EXPECT_EQ(run({"keys", "nothing*"}), make_success());
}

TEST_F(CliTest, DelErasesByPattern) {
  {
    Store store = open();
    for (const char* key : {"user:1", "user:2", "a", "c", "x=y"}) store.set(key, "");
  }
  EXPECT_THAT(run({"del", "user:*"}), fails_condition("no such key"));
  EXPECT_EQ(run({"del", "--match", "user:*"}), make_success_with_log("erased 2 keys"));
  EXPECT_EQ(run({"del", "--match", "[a,b]"}), make_success_with_log("erased 1 key"));
  EXPECT_EQ(run({"del", "--match=x=*"}), make_success_with_log("erased 1 key"));
  EXPECT_EQ(run({"del", "--match="}), make_success_with_log("erased 0 keys"));
  EXPECT_EQ(run({"keys"}), make_success("c\n"));
}

TEST_F(CliTest, LogShowsEachKindOfChange) {
  const auto clock = std::make_shared<ManualClock>();
  clock->set(kYear2100 - 1s);
  Store store = open({.clock = clock});
  store.set("a", "1");
  store.expire("a", kYear2100);
  store.persist("a");
  store.erase("a");
  store.set("b", "22", kYear2100);
  clock->set(kYear2100);
  store.remove_expired();
  store.clear();

  EXPECT_EQ(run({"log", "--json"}), make_success(R"({"seq":1,"op":"SET","key":"a","value":"1"}
{"seq":2,"op":"EXPIRE","key":"a","expires_at_ms":4102444800000}
{"seq":3,"op":"EXPIRE","key":"a"}
{"seq":4,"op":"DEL","key":"a","cause":"user"}
{"seq":5,"op":"SET","key":"b","value":"22","expires_at_ms":4102444800000}
{"seq":6,"op":"DEL","key":"b","cause":"expired-active"}
{"seq":7,"op":"CLEAR"}
)"));
  EXPECT_EQ(run({"log", "--from", "3"}), make_success(R"(3 EXPIRE a (no deadline)
4 DEL a (user)
5 SET b (2 B, until 2100-01-01T00:00:00.000Z)
6 DEL b (expired-active)
7 CLEAR
)"));
  EXPECT_EQ(run({"log", "--from", "0"}), run({"log"}));
  EXPECT_EQ(run({"log", "--from", "8"}), make_success());
}

TEST_F(CliTest, AnExpiredKeyIsAbsentAndReadingItWritesNothing) {
  const auto clock = std::make_shared<ManualClock>();
  clock->set(get_system_time() - 1h);
  open({.clock = clock}).set("k", "v", 1s);
  EXPECT_THAT(run({"get", "k"}), fails_condition("no such key"));
  EXPECT_THAT(run({"ttl", "k"}), fails_condition("no such key"));
  EXPECT_EQ(run({"keys"}), make_success());
  EXPECT_EQ(run({"log", "--from", "2"}), make_success());
}

TEST_F(CliTest, ReadsConcurrentlyWithWriter) {
  Store store = open();
  store.set("steady", "here");
  const std::jthread writer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      store.increment("counter");
      store.checkpoint();
    }
  });
  for (int round = 0; round < 5; ++round) {
    const std::int64_t acknowledged = store.increment("counter");
    const ProcessResult counter = run({"get", "counter"});
    ASSERT_EQ(counter.status, 0) << counter;
    EXPECT_GE(std::stoll(counter.out), acknowledged);
    EXPECT_EQ(run({"keys", "s*"}), make_success("steady\n"));
    EXPECT_THAT(run({"stats", "--json"}), FieldsAre(0, HasSubstr("\"keys\":2,"), ""));
  }
}

TEST_F(CliTest, PrintsVersionAndHelp) {
  const std::string program = get_program_path("ttlstore");
  EXPECT_EQ(run_process({program, "--version"}),
            make_success("ttlstore " + std::string(version()) + "\n"));
  const ProcessResult overview = run_process({program, "--help"});
  for (const std::string name : {"set", "get", "del", "ttl", "expire", "persist", "keys", "stats",
                                 "log", "compact", "check", "repair", "replicate", "promote"}) {
    EXPECT_THAT(overview, FieldsAre(0, HasSubstr("\n  " + name + " "), ""));
    EXPECT_THAT(run({name, "--help"}), FieldsAre(0, HasSubstr("ttlstore " + name), ""));
    EXPECT_EQ(run_process({program, "help", name}), run_process({program, name, "--help"}));
  }
  EXPECT_EQ(run_process({program, "help"}), overview);
  EXPECT_THAT(run_process({program, "help", "sett"}), fails_with("unknown command 'sett'"));
  EXPECT_THAT(run_process({program, "set", "-h"}), FieldsAre(0, HasSubstr("--ttl"), ""));
  EXPECT_FALSE(fs::exists(dir));
}

}  // namespace
}  // namespace ttlstore::test
