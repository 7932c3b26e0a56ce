// `ttlstore stats` in each of its formats.
#include "common/timestamps.hpp"
#include "tools/cli_fixture.hpp"

namespace ttlstore::test {
namespace {

using ::testing::ContainsRegex;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

class CliStatsTest : public CliTest {
 protected:
  // Stores a value on each side of a bucket's bound, one above the last bound, and an overdue key.
  void create_mixed_store() const {
    const auto clock = std::make_shared<ManualClock>();
    clock->set(tools::get_system_time() - 1h);
    Store store = open({.max_keys = 1000, .eviction = Eviction::allkeys_lfu, .clock = clock});
    store.set("a", std::string(64, 'x'));
    store.set("b", std::string(65, 'x'), 90min);
    store.set("c", std::string(17_MiB, 'x'), kYear2100);
    store.set("d", "", 1s);
  }

  [[nodiscard]] std::string run_stats(ArgumentList options = {}) const {
    options.insert(options.begin(), "stats");
    const ProcessResult result = run(options);
    EXPECT_EQ(result, make_success(result.out));
    return result.out;
  }
};

double parse_number_after(const std::string& text, const std::string& prefix) {
  return std::stod(text.substr(text.find(prefix)).substr(prefix.size()));
}

TEST_F(CliStatsTest, PrintsATable) {
  create_mixed_store();
  const std::string table = run_stats();
  for (const char* row :
       {"keys +4 ", "overdue_keys +1 ", "data_bytes +17.0 MiB ", "max_disk +unlimited ",
        "max_keys +1,000 ", "eviction +allkeys-lfu ", "up to 64 B +1 +33.3% #{10}\n",
        "up to 256 B +1 ", "up to 1.0 KiB +0 +0.0%\n", "over 16.0 MiB +1 ", "up to 1h +1 ",
        "over 4w +1 ", "no deadline +1 ", "log_retention +64.0 MiB ", "role +primary ",
        "time_in_doubt +no ", "clock_unset +no "}) {
    EXPECT_THAT(table, ContainsRegex(std::string("\n  ") + row));
  }
  EXPECT_THAT(table, Not(ContainsRegex("Processes|lag|memory|sample|up to 16 B")));
}

TEST_F(CliStatsTest, ShowsReadsAndProcessOfRunningApplication) {
  Store store = open();
  store.set("k", "v");
  EXPECT_TRUE(store.get("k") && store.get("k") && !store.get("absent"));
  const std::string pid = std::to_string(::getpid());
  EXPECT_THAT(run_stats(), ContainsRegex("Processes\n +pid +" + pid));
  EXPECT_THAT(run_stats({"--json"}), AllOf(HasSubstr(R"("keyspace_hits":2,"keyspace_misses":1)"),
                                           HasSubstr(R"("processes":[{"pid":)" + pid)));
  EXPECT_THAT(run_stats({"--prometheus"}),
              AllOf(ContainsRegex("ttlstore_keyspace_hits_total[^ ]* 2\n"),
                    ContainsRegex("ttlstore_processes[^ ]* 1\n")));
}

TEST_F(CliStatsTest, PrintsJson) {
  create_mixed_store();
  const std::string json = run_stats({"--json"});
  EXPECT_THAT(json, StartsWith(R"({"keys":4,"expires":3,"overdue_keys":1,"expired_keys":0,)"
                               R"("evicted_keys":0,"sequence":4,"keyspace_hits":0,)"
                               R"("keyspace_misses":0,"data_bytes":17825925,)"));
  EXPECT_THAT(json, HasSubstr(R"("max_disk":null,"max_keys":1000,"log_retention":67108864,)"
                              R"("eviction":"allkeys-lfu","compression_ratio":)"));
  for (const char* part :
       {R"("role":"primary","lag_records":0,"lag_seconds":0.0,"last_contact_ms":null,)",
        R"("time_in_doubt":false,"clock_unset":false,"used_memory":)",
        R"("purge_after_seconds":86400.0,)", R"("sampled":false,"inspected_keys":3,)",
        R"("value_sizes":[{"max_bytes":16,"keys":0},{"max_bytes":64,"keys":1},)",
        R"({"max_ms":3600000,"keys":1})", R"({"max_ms":null,"keys":1}]})"}) {
    EXPECT_THAT(json, HasSubstr(part));
  }
}

TEST_F(CliStatsTest, FileSizesMatchLibraryStats) {
  {
    Store store = open();
    for (int key = 0; key < 200; ++key) store.set(make_key(key), std::string(10'000, 'x'));
    store.checkpoint();
  }
  const Stats expected = read_stats();
  ASSERT_GT(expected.compression_ratio, 2);
  const std::string json = run_stats({"--json"});
  EXPECT_EQ(parse_number_after(json, R"("used_disk":)"), expected.used_disk);
  EXPECT_EQ(parse_number_after(json, R"("log_bytes":)"), expected.log_bytes);
  EXPECT_EQ(parse_number_after(json, R"("retained_log_bytes":)"), expected.retained_log_bytes);
  EXPECT_EQ(parse_number_after(json, R"("cold_bytes":)"), expected.cold_bytes);
  EXPECT_EQ(parse_number_after(json, R"("compression_ratio":)"), expected.compression_ratio);
}

TEST_F(CliStatsTest, PrintsForPrometheus) {
  create_mixed_store();
  const std::string page = run_stats({"--prometheus"});
  const std::string labels = "{dir=\"" + dir.string() + "\"";
  for (const std::string& line : ArgumentList{
           "# TYPE ttlstore_evicted_keys_total counter", "# TYPE ttlstore_used_disk_bytes gauge",
           "# TYPE ttlstore_value_size_bytes histogram", "ttlstore_keys" + labels + "} 4",
           "ttlstore_max_disk_bytes" + labels + "} +Inf",
           "ttlstore_eviction_info" + labels + R"(,policy="allkeys-lfu"} 1)",
           "ttlstore_role_info" + labels + R"(,role="primary"} 1)",
           "ttlstore_log_retention_bytes" + labels + "} 67108864",
           "ttlstore_time_in_doubt" + labels + "} 0", "ttlstore_clock_unset" + labels + "} 0",
           "ttlstore_value_size_bytes_bucket" + labels + R"(,le="256"} 2)",
           "ttlstore_value_size_bytes_bucket" + labels + R"(,le="+Inf"} 3)",
           "ttlstore_value_size_bytes_sum" + labels + "} 17825921",
           "ttlstore_time_left_seconds_bucket" + labels + R"(,le="3600"} 1)",
           "ttlstore_time_left_seconds_count" + labels + "} 2"}) {
    EXPECT_THAT(page, HasSubstr("\n" + line + "\n"));
  }
  EXPECT_THAT(page, StartsWith("# HELP ttlstore_keys "));
}

TEST_F(CliStatsTest, AnEmptyStoreHasNoHistogramsInItsTable) {
  open().close();
  EXPECT_THAT(run_stats({"--bigkeys"}), EndsWith("no  The clock reads before 2020\n"));
  EXPECT_THAT(run_stats({"--bigkeys", "--json"}), EndsWith("\"bigkeys\":[]}\n"));
}

TEST_F(CliStatsTest, ListsTwentyLargestKeysInOrder) {
  Store store = open();
  for (int size = 100; size < 200; ++size) store.set(std::to_string(size), std::string(size, 'x'));
  store.set(std::string(300, 'k'), "", kYear2100);
  std::string expected = R"("bigkeys":[{"key":")" + std::string(300, 'k') +
                         R"(","value_bytes":0,"expires_at_ms":4102444800000})";
  for (int size = 199; size > 180; --size) {
    const std::string number = std::to_string(size);
    expected.append(R"(,{"key":")").append(number).append(R"(","value_bytes":)").append(number) +=
        '}';
  }
  EXPECT_THAT(run_stats({"--bigkeys", "--json"}), EndsWith(expected + "]}\n"));
  EXPECT_THAT(run_stats({"--bigkeys"}), EndsWith("185 B  182\n       184 B  181\n"));
}

TEST_F(CliStatsTest, ReportsSamplingOfLargeStore) {
  const auto clock = std::make_shared<ManualClock>();
  clock->set(tools::get_system_time() - 1h);
  Store store = open({.clock = clock});
  for (int key = 0; key < 80'000; ++key) store.set(make_key(key), "");
  const auto get_key_count = [](const std::string& json) {
    return parse_number_after(json, R"({"max_bytes":16,"keys":)");
  };

  EXPECT_THAT(run_stats(), HasSubstr("Value sizes, estimated from a sample of "));
  const std::string json = run_stats({"--json"});
  EXPECT_THAT(json, HasSubstr(R"("sampled":true)"));
  EXPECT_LT(parse_number_after(json, R"("inspected_keys":)"), 55'000);
  EXPECT_EQ(get_key_count(json), 80'000);

  for (int key = 0; key < 20'000; ++key) store.expire(make_key(key), 1s);
  EXPECT_NEAR(get_key_count(run_stats({"--json"})), 60'000, 2000);
  EXPECT_THAT(run_stats({"--json", "--bigkeys"}),
              HasSubstr(R"("sampled":false,"inspected_keys":60000,)"));
}

TEST_F(CliStatsTest, EscapesKeysAndDirectoryNames) {
  dir = temp_directory.get_path() / "a\"b\\c\n\x1b\xff";
  open().set("two\nlines\xff", "v");
  const std::string table = run_stats({"--bigkeys"});
  EXPECT_THAT(table, HasSubstr(R"(/a"b\\c\n\x1b\xff')"));
  EXPECT_THAT(table, EndsWith("  $'two\\nlines\\xff'\n"));
  EXPECT_THAT(run_stats({"--bigkeys", "--json"}), HasSubstr(R"("key_base64":"dHdvCmxpbmVz/w==")"));
  EXPECT_THAT(run_stats({"--prometheus"}), HasSubstr(R"(/a\"b\\\\c\\n\\x1b\\xff'"} 1)"));
}

}  // namespace
}  // namespace ttlstore::test
