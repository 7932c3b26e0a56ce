// Quotas, eviction policies and compaction through the `ttlstore` program.
#include <fstream>

#include "common/quantities.hpp"
#include "tools/cli_fixture.hpp"

namespace ttlstore::test {
namespace {

using ::testing::FieldsAre;
using ::testing::HasSubstr;

class CliLimitsTest : public CliTest {
 protected:
  void create_store(std::uint64_t keys, std::size_t value_size) const {
    Store store = open();
    fill_store(store, keys, value_size);
  }

  [[nodiscard]] std::tuple<std::uint64_t, std::uint64_t, Eviction> read_limits() const {
    const Stats recorded = read_stats();
    return {recorded.max_disk, recorded.max_keys, recorded.eviction};
  }
};

TEST_F(CliLimitsTest, LimitsPersistUntilOverridden) {
  EXPECT_EQ(run({"set", "k", "v", "--max-disk", "16mb", "--eviction", "allkeys-lru"}),
            make_success());
  EXPECT_EQ(run({"expire", "k", "1h", "--max-keys", "7"}), make_success());
  EXPECT_THAT(read_limits(), FieldsAre(16_MiB, 7, Eviction::allkeys_lru));
  EXPECT_EQ(run({"persist", "k", "--max-disk", "unlimited", "--eviction", "allkeys_adaptive"}),
            make_success());
  EXPECT_THAT(read_limits(), FieldsAre(unlimited, 7, Eviction::allkeys_adaptive));

  EXPECT_THAT(run({"del", "k", "--max-keys", "unlimited"}),
              fails_with("needs max_disk or max_keys"));
  EXPECT_EQ(run({"del", "k", "--max-keys", "unlimited", "--eviction", "noeviction"}),
            make_success());
  EXPECT_THAT(read_limits(), FieldsAre(unlimited, unlimited, Eviction::noeviction));
}

TEST_F(CliLimitsTest, LogRetentionPersists) {
  EXPECT_EQ(run({"set", "a", "v", "--log-retention", "1gb"}), make_success());
  EXPECT_EQ(run({"set", "b", "v"}), make_success());
  EXPECT_THAT(run({"set", "c", "v", "--log-retention", "1mb", "--max-keys", "2"}),
              fails_with("has reached max_keys"));
  EXPECT_EQ(read_stats().log_retention, 1_GiB);
  EXPECT_EQ(run({"del", "a", "--log-retention", "0"}), make_success());
  EXPECT_EQ(read_stats().log_retention, 0);
}

TEST_F(CliLimitsTest, PolicyWithoutQuotaCreatesNoFiles) {
  fs::create_directory(dir);
  EXPECT_THAT(run({"set", "k", "v", "--eviction", "volatile-ttl"}), fails_with("needs max_disk"));
  EXPECT_TRUE(fs::is_empty(dir));
}

TEST_F(CliLimitsTest, LoweringQuotaReportsEvictionCount) {
  create_store(100, 1);
  EXPECT_EQ(run({"set", "a", "v", "--max-keys", "40", "--eviction", "allkeys-lru"}),
            make_success_with_log("the new limits evicted 61 keys"));
  EXPECT_EQ(run({"set", "b", "v", "--max-keys", "40"}), make_success());
  EXPECT_EQ(run({"set", "c", "v", "--max-keys", "39"}),
            make_success_with_log("the new limits evicted 2 keys"));
  EXPECT_EQ(read_stats().keys, 39);
}

TEST_F(CliLimitsTest, ReportsExceededQuotaWithoutEviction) {
  create_store(5, 1);
  EXPECT_THAT(run({"del", make_key(0), "--max-keys", "2"}),
              FieldsAre(0, "", HasSubstr("over its quota, with 4 keys")));
}

TEST_F(CliLimitsTest, RejectedWriteRestoresOldLimits) {
  create_store(5, 1);
  EXPECT_THAT(run({"set", "k", "v", "--max-keys", "5"}), fails_with("has reached max_keys"));
  EXPECT_THAT(read_limits(), FieldsAre(unlimited, unlimited, Eviction::noeviction));
}

TEST_F(CliLimitsTest, RaisedQuotaAppliesToSameCommand) {
  EXPECT_EQ(run({"set", "a", "v", "--max-keys", "1"}), make_success());
  EXPECT_THAT(run({"set", "b", "v"}), fails_with("has reached max_keys"));
  EXPECT_EQ(run({"set", "b", "v", "--max-keys", "2"}), make_success());
}

TEST_F(CliLimitsTest, ValueTooLargeForQuotaCreatesAndEvictsNothing) {
  const ArgumentList set{"set", "k", "--max-disk", "4mb", "--eviction", "allkeys-lru"};
  EXPECT_THAT(run(set, make_random_bytes(1, 3_MiB)), fails_with("raise the quota"));
  EXPECT_FALSE(fs::exists(dir));
  create_store(100, 64_KiB);
  EXPECT_THAT(run(set, make_random_bytes(1, 3_MiB)), fails_with("raise the quota"));
  EXPECT_EQ(read_stats().keys, 100);

  // The program and the store enforce the same bound.
  EXPECT_THAT(run(set, make_random_bytes(1, 2_MiB + 1)), fails_with("--max-disk: the value takes"));
  EXPECT_THAT(run(set, make_random_bytes(1, 2_MiB)), FieldsAre(0, "", HasSubstr("evicted")));
  EXPECT_LE(read_stats().used_disk, 4_MiB);
  EXPECT_THAT(run({"set", "k"}, make_random_bytes(1, 2_MiB + 1)), fails_with("half of max_disk"));
}

TEST_F(CliLimitsTest, FileTooLargeForRecordedQuotaEvictsNothing) {
  create_store(10, 1);
  open().set_limits({.max_disk = 32_MiB, .eviction = Eviction::allkeys_lru});
  const fs::path file = temp_directory.get_path() / "sparse";
  std::ofstream(file) << "unread";
  fs::resize_file(file, 16_MiB + 1);
  const std::string script = R"({ "$@"; echo $?; head -c 6; } <')" + file.string() + "'";
  for (const ArgumentList& set : {ArgumentList{"set", "k"}, {"set", "k", "--max-keys", "1"}}) {
    EXPECT_THAT(run_process(wrap_in_shell(script, make_command(set))),
                FieldsAre(0, "2\nunread", HasSubstr("half of")));
  }
  EXPECT_EQ(read_stats().keys, 10);
}

TEST_F(CliLimitsTest, CompactReportsReclaimedSpace) {
  create_store(100, 64_KiB);
  open().erase_matching("*[1-9]");
  const std::uint64_t before = read_stats().used_disk;
  const ProcessResult result = run({"compact"});
  const Stats after = read_stats();
  ASSERT_LT(after.used_disk, before / 3);
  EXPECT_THAT(
      result,
      FieldsAre(0, "", HasSubstr("returned " + tools::format_size(before - after.used_disk))));
  EXPECT_EQ(after.keys, 10);
  EXPECT_THAT(run({"compact"}), FieldsAre(0, "", HasSubstr("returned no space")));
}

}  // namespace
}  // namespace ttlstore::test
