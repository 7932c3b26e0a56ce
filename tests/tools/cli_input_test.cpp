// The `ttlstore` program rejects invalid input, reports the cause, and changes nothing.
#include <unistd.h>

#include <csignal>
#include <format>
#include <fstream>
#include <future>
#include <thread>

#include "common/timestamps.hpp"
#include "tools/cli_fixture.hpp"

namespace ttlstore::test {
namespace {

struct InvalidInputCase {
  ArgumentList arguments;
  std::string message;
};

std::vector<InvalidInputCase> make_invalid_input_cases() {
  return {
      {{"set", "k", "new", "--ttl", "0"}, "--ttl: a TTL of zero would erase the key"},
      {{"set", "k", "new", "--ttl", "-5"}, "negative"},
      {{"set", "k", "new", "--ttl", ""}, "not a duration"},
      {{"set", "k", "new", "--ttl", "9223372036854775807ms"}, "overflows"},
      {{"set", "k", "new", "--ttl"}, "--ttl needs a value"},
      {{"set", "k", "new", "--ttl="}, "--ttl: '' is not a duration"},
      {{"set", "k", "--ttl=", "60"}, "--ttl: '' is not a duration"},
      {{"set", "k", "new", "--ttl", "1800000000000"}, "looks like a Unix time"},
      {{"set", "k", "new", "--at", "4102444800000000"}, "microseconds"},
      {{"set", "k", "--ttl", "30", "s"}, "write --ttl 30s"},
      {{"set", "k", "--ttl=1.5", "hours"}, "write --ttl 1.5hours"},
      {{"set", "k", "new", "--max-disk", "100"}, "write 100mb"},
      {{"set", "k", "new", "--max-disk", "0"}, "write 'unlimited'"},
      {{"set", "k", "new", "--max-disk", "1mb"}, "4 MiB"},
      {{"set", "k", "new", "--max-keys", "0"}, "write 'unlimited'"},
      {{"set", "k", "new", "--max-keys", "-1"}, "negative"},
      {{"set", "k", "new", "--max-keys", "9", "--eviction", "lru"}, "allkeys-lru, allkeys-lfu"},
      {{"set", "k", "new", "--eviction", "allkeys-lru"}, "needs max_disk or max_keys"},
      {{"get", "k", "--max-keys", "9"}, "unknown option '--max-keys'"},
      {{"del"}, "KEY, --match or --tag is required"},
      {{"del", "k", "--match", "*"}, "excludes"},
      {{"stats", "--prometheus", "--json"}, "excludes"},
      {{"stats", "--prometheus", "--bigkeys"}, "excludes"},
      {{"set", "k", "new", "--ttl", "1h", "--ttl", "2h"}, "--ttl"},
      {{"set", "k", "new", "--at", "4102444800"}, "Unix seconds"},
      {{"set", "k", "new", "--at", "2001-01-01T00:00:00Z"}, "in the past"},
      {{"set", "k", "new", "--at", "2100-01-01T00:00:00"}, "ambiguous"},
      {{"set", "k", "new", "--at", "4102444800000", "--ttl", "1h"}, "excludes"},
      {{"set", "k", "new", "--keep-ttl", "--ttl", "1h"}, "excludes"},
      {{"set", "k", "new", "--nx", "--xx"}, "excludes"},
      {{"set", "k", "new", "--sync", "often"}, "everysec, always and no"},
      {{"set", "k", "new", "--max-memory", "lots"}, "not a size"},
      {{"set", "k", "new", "--max-memory", "1"}, "max_memory"},
      {{"set", "k", "new", "30s"}, "unexpected argument '30s'"},
      {{"set", "k", "-hello"}, "put -- before"},
      {{"set", std::string(max_key_size + 1, 'k'), "new"}, "over the limit of 65536"},
      {{"set"}, "KEY is required"},
      {{"del", "-k"}, "unknown option '-k'"},
      {{"expire", "k"}, "TTL or --at is required"},
      {{"expire", "k", "0"}, "zero would erase the key"},
      {{"expire", "k", "-1"}, "negative"},
      {{"expire", "k", "--at", "1000000000000"}, "in the past"},
      {{"expire", "k", "1h", "--at", "4102444800000"}, "excludes"},
      {{"expire", "k", "1h", "--nx", "--gt"}, "excludes"},
      {{"expire", "k", "1h", "--gt", "--lt"}, "excludes"},
      {{"log", "--from", "first"}, "not an integer"},
      {{"sett", "k", "new"}, "unknown command 'sett'"},
  };
}

TEST_F(CliTest, ArgumentsThatResembleListSyntaxKeepTheirBytes) {
  for (const std::string text : {"[[11]]", "[[aabb]]", "[[]]", "[1,2]", "[]", "{}", "%%", "++"}) {
    EXPECT_EQ(run({"set", text, text}), make_success());
    EXPECT_EQ(read_item(text).value_or(Item{}).value, text);
  }
  // As a glob, this matches "[]" and "1]".
  EXPECT_EQ(run({"del", "--match=[[11]]"}).status, 0);
  EXPECT_FALSE(read_item("[]"));
}

TEST_F(CliTest, SignalsTerminateAProgramThatIsPid1) {
  const std::string unshare = "exec unshare --map-root-user --pid --kill-child \"$@\"";
  if (run_process(wrap_in_shell(unshare, {"true"})).status != 0) {
    GTEST_SKIP() << "requires permission to create a PID namespace";
  }
  open().set("k", "v");
  for (const int signal : {SIGTERM, SIGHUP}) {
    BackgroundProcess parent(
        wrap_in_shell(unshare, make_command({"log", "--follow", "--from", "1"})));
    ASSERT_TRUE(wait_until([&] { return !parent.read_stdout().empty(); }));
    pid_t child = 0;
    std::ifstream(std::format("/proc/{0}/task/{0}/children", parent.get_pid())) >> child;
    if (child <= 0) GTEST_SKIP() << "requires /proc/PID/task/PID/children";
    ASSERT_EQ(::kill(child, signal), 0);
    ASSERT_TRUE(wait_until([&] { return ::kill(child, 0) != 0; }));
    EXPECT_EQ(parent.finish().status, 128 + signal);
  }
}

TEST_F(CliTest, InvalidInputCreatesNoStore) {
  for (const InvalidInputCase& test_case : make_invalid_input_cases()) {
    EXPECT_THAT(run(test_case.arguments), fails_with(test_case.message));
    ASSERT_FALSE(fs::exists(dir)) << test_case.message;
  }
}

TEST_F(CliTest, InvalidInputDoesNotModifyStore) {
  open().set("k", "old");
  for (const InvalidInputCase& test_case : make_invalid_input_cases())
    EXPECT_THAT(run(test_case.arguments), fails_with(test_case.message));
  EXPECT_EQ(run({"log"}), make_success("1 SET k (3 B, no deadline)\n"));
}

std::string to_argument(TimePoint time) { return std::to_string(time.time_since_epoch().count()); }

TEST_F(CliTest, RejectsDeadlineThatPassesWhileWaitingForInput) {
  const auto set_with_delayed_input = [&] {
    const ArgumentList set =
        make_command({"set", "k", "--at", to_argument(tools::get_system_time() + 300ms)});
    return run_process(wrap_in_shell(R"((sleep 0.4; echo new) | "$@")", set));
  };
  EXPECT_THAT(set_with_delayed_input(), fails_with("in the past"));
  EXPECT_FALSE(fs::exists(dir));
  open().set("k", "old");
  EXPECT_THAT(set_with_delayed_input(), fails_with("in the past"));
  EXPECT_EQ(read_item("k"), (Item{"old", {}}));
}

TEST_F(CliTest, RejectsDeadlineThatPassesWhileWaitingForLock) {
  for (ArgumentList arguments : {ArgumentList{"set", "k", "new"}, ArgumentList{"expire", "k"}}) {
    Store store = open();
    store.set("k", "old");
    store.set("other", "");
    const TimePoint deadline = tools::get_system_time() + 300ms;
    arguments.insert(arguments.end(),
                     {"--at", to_argument(deadline), "--max-keys=1", "--eviction=allkeys-lru"});
    std::future<ProcessResult> result;
    store.batch([&](Batch&) {
      result = std::async(std::launch::async, [&] { return run(arguments); });
      std::this_thread::sleep_until(deadline);
    });
    EXPECT_THAT(result.get(), fails_with("in the past"));
    EXPECT_EQ(read_item("k"), (Item{"old", {}}));
    EXPECT_EQ(open().size(), 2);
  }
}

TEST_F(CliTest, StoresUnitNameThatIsUnambiguouslyAValue) {
  for (const ArgumentList& arguments :
       std::vector<ArgumentList>{{"set", "k", "s", "--ttl", "3000"},
                                 {"set", "k", "--ttl", "3000", "--", "s"},
                                 {"set", "k", "--ttl", "3000s", "s"}}) {
    EXPECT_EQ(run(arguments), make_success());
  }
  EXPECT_EQ(run({"set", "k", "--ttl", "3000", "small"}), make_success());
}

TEST_F(CliTest, LogRejectsStartSequenceBeyondEnd) {
  open().set("k", "v");
  EXPECT_EQ(run({"log", "--from", "2"}), make_success());
  EXPECT_THAT(run({"log", "--from", "3"}), fails_with("the next change will be 2"));
}

TEST_F(CliTest, RequiresCommandAndDirectory) {
  const std::string program = get_program_path("ttlstore");
  EXPECT_THAT(run_process({program}), fails_with("a command is required"));
  EXPECT_THAT(run_process({program, "stats"}), fails_with("DIR is required"));
  EXPECT_THAT(run_process({program, "stats", ""}), fails_with("DIR: the name is empty"));
}

TEST_F(CliTest, OnlySetCreatesAStore) {
  const std::vector<ArgumentList> commands{{"get", "k"},
                                           {"del", "k"},
                                           {"ttl", "k"},
                                           {"keys"},
                                           {"persist", "k"},
                                           {"expire", "k", "1h"},
                                           {"stats"},
                                           {"log"},
                                           {"set", "k", "v", "--xx"},
                                           {"compact"},
                                           {"del", "--match", "*"}};
  for (const ArgumentList& arguments : commands) EXPECT_THAT(run(arguments), fails_with(dir));
  EXPECT_FALSE(fs::exists(dir));

  fs::create_directory(dir);
  for (const ArgumentList& arguments : commands) EXPECT_THAT(run(arguments), fails_with(dir));
  EXPECT_TRUE(fs::is_empty(dir));
}

TEST_F(CliTest, DoesNotModifyUnrelatedDirectory) {
  fs::create_directory(dir);
  std::ofstream(dir / "notes.txt") << "mine";
  EXPECT_THAT(run({"set", "k", "v"}), fails_with(dir));
  EXPECT_EQ(std::distance(fs::directory_iterator(dir), {}), 1);
}

TEST_F(CliTest, WritesBesideRunningApplication) {
  Store store = open();
  store.set("old", "v");
  EXPECT_THAT(run({"set", "k", "v"}), make_success(""));
  EXPECT_EQ(run({"del", "old"}).status, 0);
  EXPECT_THAT(scan_all(store), ::testing::ElementsAre("k"));
}

TEST_F(CliTest, RejectsOversizedFileWithoutReadingIt) {
  const fs::path file = temp_directory.get_path() / "sparse";
  std::ofstream(file) << "all still unread";
  fs::resize_file(file, max_streamed_value_size + 1);
  const std::string script = R"({ "$@"; echo $?; head -c 16; } <')" + file.string() + "'";
  EXPECT_THAT(run_process(wrap_in_shell(script, make_command({"set", "k"}))),
              ::testing::FieldsAre(0, "2\nall still unread", ::testing::HasSubstr("64.0 GiB")));
  EXPECT_FALSE(fs::exists(dir));
}

TEST_F(CliTest, RejectsUnboundedInput) {
  const auto set_zeros = [&](const std::string& max_disk) {
    return run_process(
        wrap_in_shell(R"("$@" </dev/zero)", make_command({"set", "k", "--max-disk", max_disk})));
  };
  EXPECT_THAT(set_zeros("16mb"), fails_with("takes at least"));
  EXPECT_FALSE(fs::exists(dir));
  EXPECT_THAT(set_zeros("32mb"), fails_with("half of max_disk"));
  EXPECT_EQ(read_stats().keys, 0);
}

TEST_F(CliTest, StreamsFromPipeAndFile) {
  const std::string value = make_random_bytes(1, 9_MiB + 1);
  const fs::path file = temp_directory.get_path() / "value";
  std::ofstream(file, std::ios::binary) << value;
  for (const std::string& script :
       {"cat '" + file.string() + R"(' | "$@")", R"("$@" <')" + file.string() + "'"}) {
    EXPECT_EQ(run_process(wrap_in_shell(script, make_command({"set", "k"}))), make_success());
    EXPECT_TRUE(run({"get", "k"}) == make_success(value));
    EXPECT_TRUE(run({"get", "k", "--range", "1048570:2mb"}) ==
                make_success(value.substr(1'048'570, 2_MiB)));
    EXPECT_EQ(run({"del", "k"}), make_success());
  }
}

TEST_F(CliTest, StreamedSetKeepsConditionsAndDeadline) {
  const std::string value(9_MiB, 'v');
  open().set("k", "old", kYear2100);
  EXPECT_THAT(run({"set", "k", "--nx"}, value), fails_condition("exists already"));
  EXPECT_THAT(run({"set", "absent", "--xx"}, value), fails_condition("no such key"));
  EXPECT_EQ(read_item("k"), (Item{"old", kYear2100}));
  EXPECT_EQ(run({"set", "k", "--xx", "--keep-ttl"}, value), make_success());
  EXPECT_TRUE(read_item("k") == (Item{value, kYear2100}));
  EXPECT_EQ(run({"set", "absent", "--nx", "--keep-ttl"}, value), make_success());
  EXPECT_TRUE(read_item("absent") == (Item{value, std::nullopt}));
}

TEST_F(CliTest, StreamedSetIfPresentFailsIfKeyExpiresDuringInput) {
  open().set("k", "old", 1s);
  const std::string script = R"({ head -c 9000000 /dev/zero; sleep 1.1; } | "$@")";
  EXPECT_THAT(run_process(wrap_in_shell(script, make_command({"set", "k", "--xx"}))),
              fails_condition("no such key"));
  EXPECT_FALSE(read_item("k").has_value());
}

// In these scripts $1 is the program and $3 the store. The pipe is small, so the streamed set has
// started when `head` ends.
TEST_F(CliTest, StreamedSetKeepsDeadlineAndAttributesThatChangeDuringInput) {
  open().set("k", "old", kYear2100, {.metadata = "first"});
  const std::string script =
      R"({ head -c 9000000 /dev/zero; "$1" set "$3" k new --metadata second; } | "$@")";
  EXPECT_EQ(run_process(wrap_in_shell(script, make_command({"set", "k", "--keep-ttl"}))),
            make_success());
  EXPECT_EQ(open().get_info("k"), (ItemInfo{.value_size = 9'000'000, .metadata = "second"}));
}

TEST_F(CliTest, StreamedSetIfPresentFailsIfKeyIsDeletedWhileOthersAreEvicted) {
  EXPECT_EQ(run({"set", "k", "old", "--max-keys", "2", "--eviction", "allkeys-lru"}),
            make_success());
  const std::string script = R"({ head -c 9000000 /dev/zero; "$1" del "$3" k >/dev/null
    for key in a b c; do "$1" set "$3" $key value; done; } | "$@")";
  EXPECT_THAT(run_process(wrap_in_shell(script, make_command({"set", "k", "--xx"}))),
              fails_condition("no such key"));
  EXPECT_FALSE(read_item("k").has_value());
}

TEST_F(CliTest, StreamedSetKeepsDeadlineOfKeyThatItEvicts) {
  Store store = open();
  store.set_limits({.max_disk = 32_MiB, .eviction = Eviction::allkeys_lru});
  store.set("k", make_random_bytes(1, 16_MiB), kYear2100, {.tags = {"tag"}});
  store.close();
  EXPECT_EQ(run({"set", "k", "--xx", "--keep-ttl"}, make_random_bytes(2, 16_MiB - 1)),
            make_success());
  store = open();
  EXPECT_EQ(store.stats().evicted_keys, 1);
  EXPECT_EQ(store.get_info("k"),
            (ItemInfo{.value_size = 16_MiB - 1, .deadline = kYear2100, .tags = {"tag"}}));
}

TEST_F(CliTest, GetPrintsRange) {
  open().set("k", "0123456789");
  EXPECT_EQ(run({"get", "k", "--range", "2:3"}), make_success("234"));
  EXPECT_EQ(run({"get", "k", "--range", "7"}), make_success("789"));
  EXPECT_EQ(run({"get", "k", "--range", "8:1tb"}), make_success("89"));
  EXPECT_EQ(run({"get", "k", "--range", "2:0"}), make_success());
  EXPECT_EQ(run({"get", "k", "--range", "11:1"}), make_success());
  EXPECT_THAT(run({"get", "absent", "--range", "0:1"}), fails_condition("no such key"));
  for (const char* range : {"", "1:", ":1", "1-2", "1:-2", "1:2:3"}) {
    EXPECT_THAT(run({"get", "k", "--range", range}), fails_with("--range")) << range;
  }
}

TEST_F(CliTest, FailsOnUnreadableInput) {
  for (const char* script : {R"("$@" <&-)", R"("$@" </)"}) {
    EXPECT_THAT(run_process(wrap_in_shell(script, make_command({"set", "k"}))),
                fails_with("cannot read standard input"));
  }
  EXPECT_FALSE(fs::exists(dir));
}

}  // namespace
}  // namespace ttlstore::test
