#include <csignal>
#include <random>

#include "formats/formats_fixture.hpp"
#include "tools/dump_and_load_fixture.hpp"

namespace ttlstore::test::transfer {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

TEST_F(DumpAndLoadTest, EveryFormatRoundTripsThroughPipeWithOpenWriter) {
  const Store writer = open();
  for (const char* format : {"snapshot", "jsonl", "rdb", "resp"}) {
    fs::remove_all(target);
    EXPECT_EQ(run_process(wrap_in_shell(
                  R"("$1" "$2" --format "$3" 2>/dev/null | "$4" "$5")",
                  {make_dump_command()[0], dir, format, make_load_command()[0], target})),
              (ProcessResult{
                  0, "", "ttlstore-load: 3 loaded, 0 already expired, 0 skipped, 0 evicted\n"}));
    EXPECT_TRUE(are_equal(read_target(), contents)) << format;
  }
}

TEST_F(DumpAndLoadTest, TerminalShowsProgressAndRejectsBinaryFormats) {
  for (const char* format : {"snapshot", "rdb", "resp"}) {
    EXPECT_THAT(run_on_terminal(make_dump_command({"--format", format})),
                FieldsAre(2, StartsWith("ttlstore-dump: will not write binary"), ""));
  }
  EXPECT_THAT(run_on_terminal(make_dump_command({"--format", "jsonl", "--match", "b"})).out,
              StartsWith(R"({"key":"b","value":"","dump_start":true,"dump_entry_count":1})"
                         "\nttlstore-dump: 1 dumped"));
  EXPECT_THAT(run_on_terminal(make_dump_command({"-o", output_directory / "d"})).out,
              AllOf(HasSubstr("Dumping ["), HasSubstr("\r\x1b[Kttlstore-dump: 3 dumped")));
  EXPECT_THAT(run_on_terminal(make_load_command({output_directory / "d"})).out,
              AllOf(HasSubstr("Reading [####"), HasSubstr("\r\x1b[Kttlstore-load: 3 loaded")));
}

TEST_F(DumpAndLoadTest, LoadRejectsImplicitTerminalInput) {
  EXPECT_THAT(run_on_terminal(wrap_in_shell(R"("$@" <&1)", make_load_command())),
              FieldsAre(2, HasSubstr("expected a FILE or a pipe"), ""));
}

TEST_F(DumpAndLoadTest, DumpAndLoadFilterByPattern) {
  const ProcessResult dumped = run_process(make_dump_command({"--match", "a:*"}));
  EXPECT_THAT(dumped.err, EndsWith("2 dumped, 0 already expired, 1 skipped\n"));
  EXPECT_THAT(run_process(make_load_command({"-", "--match", "*1"}), dumped.out),
              has_summary("1 loaded, 0 already expired, 1 skipped, 0 evicted"));
  EXPECT_TRUE(are_equal(read_target(), {*contents.begin()}));
}

TEST_F(DumpAndLoadTest, SnapshotForReplicaKeepsExpiredKeys) {
  const auto past_clock = std::make_shared<ManualClock>();
  past_clock->set(std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now()) - 1h);
  fs::remove_all(dir);
  open({.clock = past_clock}).set("expired", "v", 1s);
  EXPECT_THAT(run_process(make_dump_command()).err, HasSubstr("0 dumped, 1 already expired"));
  EXPECT_THAT(run_process(make_dump_command({"--for-replica"})).err,
              HasSubstr("1 dumped, 0 already"));
  EXPECT_THAT(run_process(make_dump_command({"--for-replica", "--format", "rdb"})),
              fails_with("snapshot format"));
}

TEST_F(DumpAndLoadTest, AppliesEachLoadMode) {
  const std::string snapshot = run_process(make_dump_command()).out;
  const std::pair<ArgumentList, Contents> modes[] = {
      {{}, merge_contents(contents, old)},
      {{"--keep-existing"}, merge_contents(old, contents)},
      {{"--replace"}, contents},
      {{"--replace", "--dry-run"}, old}};
  for (const auto& [options, expected] : modes) {
    fs::remove_all(target);
    fill_target();
    EXPECT_EQ(run_process(make_load_command(options), snapshot).status, 0);
    EXPECT_TRUE(are_equal(read_target(), expected)) << ::testing::PrintToString(options);
  }
  EXPECT_THAT(run_process(make_load_command({"--replace", "--keep-existing"}), snapshot),
              fails_with("excludes"));
  fs::remove_all(target);
  EXPECT_THAT(run_process(make_load_command({"--dry-run"}), snapshot).err,
              HasSubstr("changed: 3 loaded"));
  EXPECT_FALSE(fs::exists(target));
}

TEST_F(DumpAndLoadTest, LimitsApplyAndPersist) {
  const std::string snapshot = run_process(make_dump_command({"--max-memory", "1mb"})).out;
  EXPECT_THAT(run_process(make_load_command({"--eviction", "allkeys-lru"}), snapshot),
              fails_with("needs max_"));
  EXPECT_FALSE(fs::exists(target));
  const ArgumentList limited_load =
      make_load_command({"--max-keys", "2", "--eviction", "allkeys-lru", "--max-memory=1mb"});
  EXPECT_THAT(run_process(limited_load, snapshot), has_summary("0 skipped, 1 evicted"));
  EXPECT_EQ(read_target().size(), 2);
  EXPECT_EQ(Store::open(target).stats().max_keys, 2);
}

TEST_F(DumpAndLoadTest, ReportsSkippedKeysAndAofTruncationOffset) {
  const std::string aof = encode_resp({{"SET", "k", "v"},
                                       {"SET", "late", "v", "PXAT", "1700000000000"},
                                       {"HSET", "h", "f", "v"},
                                       {"SELECT", "2"},
                                       {"MSET", "x", "1", "y", "2"}});
  EXPECT_EQ(
      run_process(make_load_command(), aof + "*2\r\n$3").err,
      "ttlstore-load: warning: the last command or transaction is truncated; loaded up to byte " +
          std::to_string(aof.size()) +
          "\n"
          "ttlstore-load: skipped 1 key of type hash\n"
          "ttlstore-load: skipped 2 keys in database 2; see --db\n"
          "ttlstore-load: 1 loaded, 1 already expired, 3 skipped, 0 evicted\n");
  EXPECT_EQ(run_process(make_load_command({"--db", "2", "--replace"}), aof).status, 0);
  EXPECT_TRUE(are_equal(read_target(), {{"x", {"1", {}}}, {"y", {"2", {}}}}));
  const std::string line = R"({"key":"k","value":"v","expires_at_ms":4102444800})";
  EXPECT_THAT(run_process(make_load_command(), line), fails_with("milliseconds, not seconds"));
  EXPECT_THAT(run_process(make_load_command({"--db", "2"}), line),
              fails_with("no numbered databases"));
}

TEST_F(DumpAndLoadTest, WarnsAboutFutureDumpTimestamp) {
  const auto future_clock = std::make_shared<ManualClock>();
  future_clock->set(kYear2100 - 1h);
  for (const Format format : {Format::snapshot, Format::rdb}) {
    Snapshot snapshot = Snapshot::take(dir, {.clock = future_clock});
    std::ostringstream out;
    formats::export_snapshot(snapshot, format, out);
    EXPECT_THAT(run_process(make_load_command(), out.str()),
                FieldsAre(0, "", AllOf(HasSubstr("2099-12-31T23:00:00"), HasSubstr("future"))));
  }
  EXPECT_THAT(run_process(make_load_command(), run_process(make_dump_command()).out).err,
              Not(HasSubstr("warning")));
}

TEST_F(DumpAndLoadTest, BadInputChangesAndCreatesNothing) {
  const std::string snapshot = run_process(make_dump_command()).out;
  const std::string rdb = run_process(make_dump_command({"--format", "rdb"})).out;
  const std::pair<std::string, std::string> cases[] = {
      {snapshot.substr(0, snapshot.size() - 1), "truncated"},
      {rdb.substr(0, rdb.size() - 1), "truncated"},
      {"{\"key\":\"k\",\"value\":\"v\"}\n{\"key\":\"secret\n", "line 2"},
      {encode_resp({{"SET", "k", "secret"}, {"PFADD", "k"}}), "PFADD"},
      {"", "the input is empty"}};
  const ArgumentList destructive_load =
      make_load_command({"--replace", "--max-keys", "1", "--eviction", "allkeys-lru"});
  for (const auto& [input, message] : cases) {
    write_file(output_directory / "bad", input);
    EXPECT_THAT(run_process(wrap_in_shell(R"(cat | "$@")", destructive_load), input),
                fails_with(message));
    EXPECT_THAT(list_file_names(temp_directory.get_path()), ElementsAre("dumps", "store"));
    fill_target();
    ArgumentList from_file = destructive_load;
    from_file.push_back(output_directory / "bad");
    EXPECT_THAT(run_process(from_file), AllOf(fails_with(message), Not(fails_with("secret"))));
    EXPECT_TRUE(are_equal(read_target(), old));
    EXPECT_EQ(Store::open(target).stats().max_keys, unlimited);
    fs::remove_all(target);
  }
  EXPECT_THAT(run_process(make_load_command({output_directory / "missing"})),
              fails_with("missing: No such file"));
  EXPECT_THAT(run_process(make_load_command({dir})), fails_with("pipe ttlstore-dump"));
  EXPECT_THAT(run_process(wrap_in_shell(R"("$@" </)", make_load_command())),
              fails_with("Is a directory"));
  EXPECT_FALSE(fs::exists(target));
}

TEST_F(DumpAndLoadTest, EmptyTextMergesIfItsFormatIsNamedButNeverReplaces) {
  fill_target();
  EXPECT_THAT(run_process(make_load_command()), fails_with("the input is empty"));
  for (const char* format : {"jsonl", "resp"}) {
    EXPECT_THAT(run_process(make_load_command({"--format", format})).err, HasSubstr(" 0 loaded"));
    EXPECT_THAT(run_process(make_load_command({"--format", format, "--replace"}), "\n"),
                fails_with("empty"));
  }
  EXPECT_TRUE(are_equal(read_target(), old));
}

TEST_F(DumpAndLoadTest, KilledOrOutOfSpaceLoadLeavesNoFiles) {
  {
    Store store = open();
    fill_store(store, 600, 10'000);
  }
  const std::string snapshot = run_process(make_dump_command()).out;
  fill_target();
  const auto files_before = list_file_names(target);
  const ArgumentList command = make_load_command({"--replace", "--max-memory", "1mb"});
  // When cat exits, the load has staged all input outside the pipe's buffer and is waiting for EOF.
  const std::string kill_script = "cd '" + output_directory.string() + R"(' || exit; mkfifo in
      "$@" <in & exec 3>in; cat >&3; kill -KILL $!; wait $!)";
  EXPECT_EQ(run_process(wrap_in_shell(kill_script, command), snapshot).status, 128 + SIGKILL);
  EXPECT_THAT(run_process(wrap_in_shell(R"(ulimit -f 100; "$@")", command), snapshot),
              fails_with("File too large"));
  EXPECT_EQ(list_file_names(target), files_before);
  EXPECT_THAT(list_file_names(temp_directory.get_path()), ElementsAre("dumps", "store", "target"));
  EXPECT_TRUE(are_equal(read_target(), old));
}

TEST_F(DumpAndLoadTest, LoadsBesideRunningApplication) {
  Store writer = Store::open(target);
  EXPECT_EQ(run_process(make_load_command(), "SET k v\n").status, 0);
  EXPECT_EQ(writer.get("k"), "v");
}

TEST_F(DumpAndLoadTest, ReplaceRejectsInputWithOnlySkippedKeys) {
  fill_target();
  EXPECT_THAT(run_process(make_load_command({"--replace", "--db", "1"}), "SET k v\n"),
              fails_with("--db"));
  EXPECT_EQ(read_target(), old);
}

TEST_F(DumpAndLoadTest, ReplaceRejectsInputWithNoLiveKey) {
  const auto expect_rejected = [&](ArgumentList arguments, const std::string& input,
                                   const std::string& expected_message) {
    fill_target();
    arguments.push_back("--replace");
    EXPECT_THAT(run_process(make_load_command(arguments), input), fails_with(expected_message));
    EXPECT_TRUE(are_equal(read_target(), old));
    arguments.push_back("--allow-empty");
    EXPECT_EQ(run_process(make_load_command(arguments), input).status, 0);
    EXPECT_TRUE(read_target().empty());
  };
  for (const std::string format : {"snapshot", "jsonl", "rdb", "resp"}) {
    SCOPED_TRACE(format);
    expect_rejected({"--match", "c:*"}, run_process(make_dump_command({"--format", format})).out,
                    "matches --match");
    expect_rejected({"--format", format},
                    run_process(make_dump_command({"--format", format, "--match", "c:*"})).out,
                    format == "jsonl" ? "the input is empty" : "has no keys");
  }
  expect_rejected({}, encode_resp({{"SELECT", "0"}}), "has no keys");
  expect_rejected({}, "SET k v PXAT 1700000000000\n", "had expired by 2023-11-14");
  expect_rejected({"--match", "k"}, R"({"key":"k","value":"1"}
{"key":"unmatched","value":"1"}
{"key":"k","value":"2","expires_at_ms":1700000000000})",
                  "later entries expire");
}

TEST_F(DumpAndLoadTest, ReplayOfCommandsIsBoundedByMaxDisk) {
  std::mt19937_64 random(1);
  std::string commands;
  for (int index = 0; index < 500; ++index) {
    std::string value(40'000, '\0');
    for (char& byte : value) byte = static_cast<char>(random());
    commands += encode_resp({{"SET", "other:" + std::to_string(index), value}});
  }
  commands = "MSET k:kept 1 k:changed 1 k:deleted 1\nINCR k:kept\n" + commands;
  const auto result = run_process(make_load_command({"--max-disk", "4mb", "--match", "k:*"}),
                                  commands + "SET k:changed 3\nDEL k:deleted\nHSET hash f v\n");
  ASSERT_EQ(result.status, 0) << result.err;
  const Contents expected{{"k:kept", {"2", {}}}, {"k:changed", {"3", {}}}};
  EXPECT_TRUE(are_equal(read_target(), expected));

  // The stored max_disk applies too.
  EXPECT_THAT(run_process(make_load_command({"--match", "k:*"}), commands + "INCR k:kept\n"),
              fails_with("more than twice max_disk"));
  EXPECT_TRUE(are_equal(read_target(), expected));
}

TEST_F(DumpAndLoadTest, ReplaceRejectsIncompleteInput) {
  const std::string jsonl = run_process(make_dump_command({"--format", "jsonl"})).out;
  const std::string resp = run_process(make_dump_command({"--format", "resp"})).out;
  const std::pair<std::string, std::string> cases[] = {
      {jsonl.substr(0, jsonl.find('\n') + 1), "end marker is missing"},
      {jsonl.substr(jsonl.find('\n') + 1), "2 of its 3 entries"},
      {resp.substr(0, resp.rfind("*2")), "end marker is missing"},
      {encode_resp({{"SET", "k", "v"}}) + "*3\r\n$3\r\nSE", "at byte 27"},
      {"SET k v\nMULTI\nSET l v\n", "at byte 8"},
      {"SET k v\nSET l 12", "no line end"},
      {"SET k v\nSET l v PXAT 0\n", "1 of the commands failed"}};
  for (const auto& [input, expected_message] : cases) {
    fs::remove_all(target);
    fill_target();
    EXPECT_THAT(run_process(make_load_command({"--replace"}), input), fails_with(expected_message));
    EXPECT_TRUE(are_equal(read_target(), old));
    EXPECT_EQ(run_process(make_load_command({"--replace", "--allow-partial"}), input).status, 0);
    EXPECT_FALSE(read_target().contains("z"));
  }
  EXPECT_THAT(run_process(make_load_command(), cases[0].first),
              FieldsAre(0, "", HasSubstr("warning: the dump is truncated")));
  for (const std::string& dump : {jsonl, resp}) {
    fill_target();
    EXPECT_EQ(run_process(make_load_command({"--replace"}), dump).status, 0);
    EXPECT_TRUE(are_equal(read_target(), contents));
  }
}

TEST_F(DumpAndLoadTest, WrongUnitsAndUnknownMembersNeedTheirOptions) {
  fill_target();
  const std::string line = R"({"key":"k","value":"v","id":1,"by":2,"ttl_ms":2000000000000})";
  ArgumentList arguments{"--replace"};
  EXPECT_THAT(run_process(make_load_command(arguments), line), fails_with("--ignore-members"));
  arguments.push_back("--ignore-members=id,by");
  EXPECT_THAT(run_process(make_load_command(arguments), line), fails_with("--literal-times"));
  EXPECT_TRUE(are_equal(read_target(), old));
  arguments.push_back("--literal-times");
  EXPECT_EQ(run_process(make_load_command(arguments), line).status, 0);
  EXPECT_GT(read_target().at("k").deadline, kYear2100 - 24h * 365 * 20);
}

TEST_F(DumpAndLoadTest, ReplaceRejectsOutputOfFailedTextDump) {
  fill_target();
  Store store = open();
  fill_store(store, 200, 10'000);
  store.compact();
  const fs::path last =
      dir / std::ranges::max(list_file_names(dir), {}, [](const std::string& name) {
        return name.ends_with(".mdb") ? name : "";
      });
  flip_byte(last, read_file(last).rfind("key:"));
  for (const char* format : {"jsonl", "resp"}) {
    const ProcessResult dumped = run_process(make_dump_command({"--format", format}));
    EXPECT_EQ(dumped.status, 2);
    EXPECT_THAT(run_process(make_load_command({"--replace"}), dumped.out),
                fails_with("nothing was loaded"));
  }
  EXPECT_EQ(read_target(), old);
}

TEST_F(DumpAndLoadTest, LoadOverQuotaCreatesNoStoreAndKeepsLimits) {
  const std::string snapshot = run_process(make_dump_command()).out;
  EXPECT_THAT(run_process(make_load_command({"--replace", "--max-keys", "2"}), snapshot),
              fails_with("max_keys"));
  EXPECT_FALSE(fs::exists(target));
  Store::open(target, {.max_keys = 1}).close();
  EXPECT_THAT(run_process(make_load_command({"--replace", "--max-keys", "2"}), snapshot),
              fails_with("max_keys"));
  EXPECT_EQ(Store::open(target).stats().max_keys, 1);
}

}  // namespace
}  // namespace ttlstore::test::transfer
