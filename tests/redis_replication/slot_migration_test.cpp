// Replicas of a cluster's shards during an atomic slot migration.
#include "redis_replication/redis_fixture.hpp"

namespace ttlstore::test {
namespace {

using SlotMigrationTest = RedisReplicationTest;

INSTANTIATE_TEST_SUITE_P(, SlotMigrationTest, ::testing::ValuesIn(get_server_programs()));

TEST_P(SlotMigrationTest, MovesKeysBetweenShardReplicas) {
  const bool is_valkey =
      !redis.call({"COMMAND", "INFO", "cluster|migrateslots"}).elements[0].elements.empty();
  if (!is_valkey && redis.call({"COMMAND", "INFO", "trimslots"}).elements[0].elements.empty()) {
    GTEST_SKIP() << "requires Redis 8.4 or Valkey 9 in TTLSTORE_REDIS_SERVERS";
  }
  const auto find_free_port = [] { return std::to_string(Proxy(0).get_port()); };
  const auto make_arguments = [](const std::string& bus_port) {
    return ArgumentList{"--cluster-enabled",          "yes", "--cluster-port", bus_port,
                        "--repl-diskless-sync-delay", "0"};
  };
  Redis source(GetParam(), make_arguments(find_free_port()));
  const std::string target_bus_port = find_free_port();
  Redis target(GetParam(), make_arguments(target_bus_port));
  source.call({"CLUSTER", "ADDSLOTSRANGE", "0", "8191"});
  target.call({"CLUSTER", "ADDSLOTSRANGE", "8192", "16383"});
  source.call({"CLUSTER", "MEET", "127.0.0.1", std::to_string(target.get_port()), target_bus_port});
  for (Redis* node : {&source, &target}) {
    ASSERT_TRUE(
        wait_until([&] { return node->call({"CLUSTER", "INFO"}).text.contains("state:ok"); }));
  }
  // The tags b and c are in slots 3300 and 7365.
  source.call({"SET", "{b}moved", "v", "PXAT", "10000000000000"});
  source.call({"RPUSH", "{b}list", "v"});
  source.call({"SET", "{c}kept", "v"});
  const fs::path target_replica = scratch.get_path() / "target";
  BackgroundProcess source_follower(make_replicate_command(make_url(source.get_port()), dir));
  BackgroundProcess target_follower(
      make_replicate_command(make_url(target.get_port()), target_replica));
  ASSERT_TRUE(wait_for_stderr(source_follower, "caught up") &&
              wait_for_stderr(target_follower, "caught up"));

  if (is_valkey) {
    source.call({"CLUSTER", "MIGRATESLOTS", "SLOTSRANGE", "3000", "4000", "NODE",
                 target.call({"CLUSTER", "MYID"}).text});
  } else {
    target.call({"CLUSTER", "MIGRATION", "IMPORT", "3000", "4000"});
  }
  const auto read_replica = [](const fs::path& directory) {
    Store store = Store::open(directory, {.read_only = true});
    return transfer::scan_contents(store);
  };
  EXPECT_TRUE(wait_for_contents([&] { return read_replica(dir); }, {{"{c}kept", {"v", {}}}}));
  EXPECT_TRUE(wait_for_contents([&] { return read_replica(target_replica); },
                                {{"{b}moved", {"v", kFarFutureDeadline}}}));
  for (BackgroundProcess* follower : {&source_follower, &target_follower}) {
    EXPECT_THAT(follower->finish(SIGTERM),
                ::testing::FieldsAre(0, "", ::testing::Not(HasSubstr("unsupported command"))));
  }
}

}  // namespace
}  // namespace ttlstore::test
