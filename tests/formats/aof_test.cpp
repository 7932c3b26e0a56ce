#include "codec/rdb_reader.hpp"
#include "formats/formats_fixture.hpp"

namespace ttlstore::test::transfer {
namespace {

using namespace std::string_literals;
using formats::RedisType;
using ::testing::ElementsAre;
using ::testing::Pair;

using AofReplayTest = FormatTest;

TEST_F(AofReplayTest, DefersExpiryUntilReplayEnds) {
  EXPECT_TRUE(are_equal(import_bytes(encode_resp({{"SET", "saved", "v", "PXAT", "5"},
                                                  {"SET", "counted", "7", "PXAT", "1700000000000"},
                                                  {"set", "relative", "v", "ex", "60"},
                                                  {"PERSIST", "saved"},
                                                  {"INCR", "counted"}})),
                        {{"saved", {"v", {}}}, {"relative", {"v", kStartTime + 60s}}}));
}

TEST_F(AofReplayTest, FlushKeepsTargetKeysAndReloadIsIdempotent) {
  Store target = open();
  target.set("existing", "v");
  for (int run = 0; run < 2; ++run) {
    std::istringstream in(encode_resp({{"SET", "gone", "v"}, {"FLUSHALL"}, {"INCR", "n"}}));
    Load load(target);
    formats::import_stream(in, load, {});
    load.commit();
  }
  EXPECT_TRUE(are_equal(scan_contents(target), make_contents({{"existing", "v"}, {"n", "1"}})));
}

TEST_F(AofReplayTest, SkipsTruncatedLastCommandOrTransaction) {
  const std::string first = encode_resp({{"SET", "a", "1"}});
  for (const std::string& last :
       {encode_resp({{"SET", "b", "2"}}), encode_resp({{"MULTI"}, {"DEL", "a"}, {"EXEC"}})}) {
    for (std::size_t size = 1; size < last.size(); ++size) {
      ASSERT_TRUE(
          are_equal(import_bytes(first + last.substr(0, size)), make_contents({{"a", "1"}})))
          << size;
      EXPECT_EQ(report.truncated_at, first.size());
    }
  }
  EXPECT_ERROR(import_bytes(first.substr(0, 9), {.allow_empty = true}), Errc::bad_input, "first");
}

TEST_F(AofReplayTest, RejectsCorruptionAndUnsupportedCommands) {
  const std::pair<std::string, std::string> cases[] = {
      {std::string(100, '\0'), "at byte 27: corrupt input: expected a RESP array"},
      {"SET b 2\r\n", "corrupt input: expected a RESP array"},
      {"*2\r\n$3\r\nDEL\r\n$1\r\nab\r\n", "expected CRLF"},
      {"*2\r\n$3\r\nDEL\r\n$-1\r\n", "invalid length"},
      {"*2\r\n$3\r\nDEL\r\n$536870913\r\n", "argument size 536870913 exceeds"},
      {"*9999999999\r\n", "argument count 9999999999"},
      {encode_resp({{"PFADD", "h", "x"}}), R"(at byte 27: unsupported command "PFADD")"},
      {encode_resp({{"MULTI"}, {"EVAL", "return 1", "0"}, {"EXEC"}}), R"("EVAL")"},
      {encode_resp({{"SET", "k", "v", "SOON"}}), R"(command "SET": unknown or conflicting option)"},
      {encode_resp({{"APPEND", "k"}}), R"(command "APPEND": too few)"},
      {encode_resp({{"RESTORE", "k", "0", "\0\1v\x09\0checksum"s}}), "checksum mismatch"},
      {encode_resp({{"\x1b[2J\0\""s}}), R"("\u001b[2J\u0000\"")"},
  };
  for (const auto& test_case : cases) {
    EXPECT_ERROR(import_bytes(encode_resp({{"SET", "a", "1"}}) + test_case.first), Errc::bad_input,
                 test_case.second);
  }
}

TEST_F(AofReplayTest, AcceptsInlineCommands) {
  EXPECT_TRUE(are_equal(
      import_bytes("\xef\xbb\xbfset a \"x y\\x00\\n\"\r\n\n# note\nINCR a\nSET b 'it\\'s'"),
      make_contents({{"a", "x y\0\n"s}, {"b", "it's"}})));
  EXPECT_EQ(report.failed_command_count, 1);
  EXPECT_ERROR(import_bytes("SET a 1\n\nSET b \"2\n"), Errc::bad_input,
               "line 3: unbalanced quotes");
  EXPECT_ERROR(import_bytes("SET a 1\nSET b two words\n"), Errc::bad_input,
               "line 2: unsupported command");
}

TEST_F(AofReplayTest, CountsSkippedKeysWhichCanOverwriteStrings) {
  const std::string history =
      "MSET renamed 1 stored 1 sorted 1 kept 1\n"
      "RPUSH list x\nRENAME list renamed\nSADD set x\nSUNIONSTORE stored set\n"
      "SORT set BY STORE GET kept ALPHA STORE sorted\nLPUSH kept x\nAPPEND set x\n"
      "HSET emptied f v\nEXPIRE emptied 9\nHDEL emptied f\nINCR emptied\n"
      "ZADD overwritten 1 m\nEXPIRE overwritten 9\nSET overwritten z XX KEEPTTL\n"
      "SELECT 3\nSET far 3\nSET moved 3\nMOVE moved 0\nCOPY far copied DB 0\nSWAPDB 3 4\n";
  EXPECT_TRUE(are_equal(
      import_bytes(history),
      merge_contents(
          {{"overwritten", {"z", kStartTime + 9s}}},
          make_contents({{"kept", "1"}, {"emptied", "1"}, {"moved", "3"}, {"copied", "3"}}))));
  EXPECT_THAT(report.skipped_by_type,
              ElementsAre(Pair(RedisType::list, 2), Pair(RedisType::set, 2)));
  EXPECT_THAT(report.skipped_by_database, ElementsAre(Pair(4, 1)));
  EXPECT_TRUE(are_equal(import_bytes(history, {.database = 4}), make_contents({{"far", "3"}})));
}

TEST_F(AofReplayTest, SupportsNewerCommands) {
  EXPECT_TRUE(
      are_equal(import_bytes("MSETEX 2 a 1 b 2 NX PX 5\nMSETEX 2 a 9 c 9 NX\n"
                             "SET a 3 IFEQ 1 KEEPTTL\nSET a 4 IFEQ 1\nSET d 5 IFNE 1\nSET e 6\n"
                             "DELIFEQ b 9\nDELEX e IFEQ 6\nBITOP DIFF f d b\nBITOP ONE g a b d\n"),
                merge_contents({{"a", {"3", kStartTime + 5ms}}, {"b", {"2", kStartTime + 5ms}}},
                               make_contents({{"d", "5"}, {"f", "\5"}, {"g", "\4"}}))));
}

TEST_F(AofReplayTest, AppliesSlotMigrationCommands) {
  // "b" is in slot 3300.
  const std::string prefix = "MSET a 1 b 2 {b}c 3\nCLUSTER SYNCSLOTS CONF ASM-TASK x\n";
  for (const char* flush :
       {"TRIMSLOTS RANGES 1 3300 3300", "SFLUSH 3299 3301 SYNC", "CLUSTER FLUSHSLOT 3300 ASYNC"}) {
    EXPECT_TRUE(are_equal(import_bytes(prefix + flush + "\nINCR b\n"),
                          make_contents({{"a", "1"}, {"b", "1"}})))
        << flush;
  }
  EXPECT_ERROR(import_bytes(prefix + "CLUSTER RESET\n"), Errc::bad_input, "unsupported command");
  EXPECT_ERROR(import_bytes(prefix + "TRIMSLOTS RANGES 2 0 1\n"), Errc::bad_input,
               "unsupported command");
}

TEST_F(AofReplayTest, LoadsLargeTransactionWithManyAppends) {
  Script script{{"MULTI"}, {"FLUSHALL"}};
  Contents expected = make_numbered_entries(0, 12, 1_MiB, 1);
  for (auto& [key, item] : expected) {
    script.push_back({"APPEND", key, item.value});
    for (int step = 0; step < 500; ++step) script.push_back({"APPEND", key, "+"});
    item.value.append(500, '+');
  }
  script.insert(script.end(), {{"RENAME", make_key(11), "renamed"}, {"EXEC"}});
  expected["renamed"] = expected.extract(make_key(11)).mapped();
  EXPECT_TRUE(are_equal(import_bytes(encode_resp(script)), expected));
}

// The scratch store has 8 MiB. LPUSH flushes the appended value from the buffer, and it does not
// fit.
TEST_F(AofReplayTest, KeepsBufferedValueWhenScratchStoreIsFull) {
  const std::string first = make_random_bytes(0, 3_MiB);
  const std::string second = make_random_bytes(1, 2_MiB);
  const std::string appended = make_random_bytes(2, 3500_KiB);
  const Script script{
      {"SET", "a", first}, {"SET", "b", second}, {"APPEND", "k", appended}, {"LPUSH", "k", "x"}};
  EXPECT_TRUE(are_equal(import_bytes(encode_resp(script), {.max_disk = 4_MiB}),
                        make_contents({{"a", first}, {"b", second}, {"k", appended}})));
}

TEST_F(AofReplayTest, LoadsDirectoryInManifestOrder) {
  fs::create_directory(dir);
  const std::string append = encode_resp({{"APPEND", "k", "2"}});
  write_file(dir / "the base", export_contents(make_contents({{"k", "0"}}), Format::rdb));
  write_file(dir / "one", encode_resp({{"APPEND", "k", "1"}, {"SELECT", "5"}}));
  write_file(dir / "two", append + append.substr(0, 10));
  const auto import_with_manifest = [&](const std::string& text) {
    write_file(dir / "a.aof.manifest", text);
    return import_file(dir);
  };
  EXPECT_ERROR(import_file(dir), Errc::bad_input, "no AOF manifest");
  EXPECT_TRUE(are_equal(
      import_with_manifest("# note\nfile one seq 1 type i\nfile \"the base\" seq 1 type b\n"
                           "file deleted seq 1 type h\ntype i file two startoffset 7\n"),
      make_contents({{"k", "012"}})));
  EXPECT_EQ(report.truncated_at, append.size());
  EXPECT_TRUE(are_equal(import_file(dir / "a.aof.manifest"), make_contents({{"k", "012"}})));
  EXPECT_ERROR(import_with_manifest("file two type i\nfile one type i\n"), Errc::bad_input,
               R"("two": the file is truncated)");
  EXPECT_ERROR(import_with_manifest("file ../one type i\n"), Errc::bad_input,
               "line 1 of the manifest");
  EXPECT_ERROR(import_with_manifest(""), Errc::bad_input, "names no files");
  EXPECT_ERROR(import_with_manifest("file lost type i\n"),
               std::make_error_code(std::errc::no_such_file_or_directory), "lost");
}

}  // namespace
}  // namespace ttlstore::test::transfer
