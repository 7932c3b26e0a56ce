// Metadata, tags, stale keys and --purge-after in the programs.
#include "tools/cli_fixture.hpp"

namespace ttlstore::test {
namespace {

class CliAttributesTest : public CliTest {
 protected:
  // Sets a live and a stale key whose attributes are not UTF-8, and a key with none.
  void set_three_keys() const {
    Store store = open();
    store.set("live", "1", kYear2100, {.metadata = "\xff", .tags = {"a", "\xfe"}, .stale_for = 1h});
    store.set("stale", make_random_bytes(0, 2_MiB), 0s, {.tags = {"a"}, .stale_for = 1h});
    store.set("plain", "3");
  }

  [[nodiscard]] ProcessResult dump_as(const std::string& format) const {
    return run_process({get_program_path("ttlstore-dump"), dir, "--format", format});
  }

  [[nodiscard]] ProcessResult load_text(const std::string& input) const {
    return run_process({get_program_path("ttlstore-load"), target, "--replace"}, input);
  }

  fs::path target = temp_directory.get_path() / "target";
};

TEST_F(CliAttributesTest, SetsAttributesOfSmallAndStreamedValues) {
  for (const std::size_t size : {std::size_t{3}, std::size_t{9_MiB}}) {
    EXPECT_EQ(run({"set", "k", "--at", "2100-01-01T00:00:00Z", "--metadata", "{}", "--tag", "[x]",
                   "--tag=", "--stale-for", "1m"},
                  std::string(size, 'v')),
              make_success());
    EXPECT_EQ(open().get_info("k"), (ItemInfo{size, kYear2100, "{}", {"[x]", ""}, 1min}));
  }
  EXPECT_EQ(run({"del", "--tag", "x"}), make_success_with_log("erased 0 keys"));
  EXPECT_EQ(run({"del", "--tag", "[x]"}), make_success_with_log("erased 1 key"));
}

TEST_F(CliAttributesTest, FindsStaleKeyOnlyWhenAsked) {
  open().set("k", "old", 0s, {.stale_for = 1h});
  for (const char* name : {"get", "info"})
    EXPECT_THAT(run({name, "k"}), fails_condition("no such key"));
  EXPECT_EQ(run({"get", "k", "--stale"}), make_success("old"));
  EXPECT_THAT(run({"info", "k", "--stale"}).out, ::testing::HasSubstr(R"("is_stale":true)"));
  EXPECT_EQ(run({"metadata", "k", "etag", "--at", "2100-01-01T00:00:00Z"}), make_success());
  EXPECT_EQ(read_item("k"), (Item{"old", kYear2100, "etag"}));
  open().expire("k", 0s);
  EXPECT_EQ(run({"del", "k"}), make_success());
  EXPECT_FALSE(open().get_stale("k"));
}

TEST_F(CliAttributesTest, NamesEachLimitAndCreatesNothing) {
  ArgumentList arguments{"set", "k", "v"};
  for (std::size_t count = 0; count <= max_tag_count; ++count) arguments.emplace_back("--tag=t");
  EXPECT_THAT(run(arguments), fails_with("the limit is 32"));
  EXPECT_THAT(run({"set", "k", "v", "--metadata", std::string(64_KiB + 1, 'm')}),
              fails_with("the limit is 65536"));
  EXPECT_THAT(run({"set", "k", "v", "--purge-after", "999ms"}), fails_with("at least 1000 ms"));
  EXPECT_FALSE(fs::exists(dir));
  EXPECT_EQ(run({"set", "k", "v", "--purge-after", "90s"}), make_success());
  EXPECT_EQ(read_stats().purge_after, 90s);
}

TEST_F(CliAttributesTest, JsonLinesAndSnapshotsCarryAttributes) {
  set_three_keys();
  for (const char* format : {"jsonl", "snapshot"}) {
    fs::remove_all(target);
    ASSERT_EQ(load_text(dump_as(format).out).status, 0);
    Store source = open();
    Store copy = Store::open(target);
    for (const char* key : {"live", "stale", "plain"}) {
      EXPECT_EQ(copy.get_info(key, Stale::include).value(), source.get_info(key, Stale::include));
      EXPECT_TRUE(copy.get_stale(key) == source.get_stale(key));
    }
    EXPECT_EQ(copy.erase_by_tag("a"), 2);
  }
}

TEST_F(CliAttributesTest, RedisFormatsCountWhatTheyOmit) {
  set_three_keys();
  for (const char* format : {"rdb", "resp"}) {
    const ProcessResult result = dump_as(format);
    EXPECT_THAT(result.err, ::testing::HasSubstr("from 1 key, and omits 1 key that"));
    ASSERT_EQ(load_text(result.out).status, 0);
    EXPECT_EQ(Store::open(target).size(), 2);
  }
}

TEST_F(CliAttributesTest, RejectsInvalidJsonMembers) {
  for (const auto& [member, message] : {std::pair(R"("tags":"a")", "not an array of strings"),
                                        {R"("tags":[1])", "not an array of strings"},
                                        {R"("tags":[],"tags_base64":[])", "list of tags"},
                                        {R"("stale_for_ms":-1)", "is negative"}}) {
    EXPECT_THAT(load_text(std::string(R"({"key":"k","value":"v",)") + member + "}\n"),
                fails_with(message));
  }
}

}  // namespace
}  // namespace ttlstore::test
