#include "codec/tokenizer.hpp"
#include "redis_replication/redis_fixture.hpp"

namespace ttlstore::test {
namespace {

using ::testing::AllOf;
using ::testing::Not;

class FromRedisTest : public RedisReplicationTest {
 protected:
  [[nodiscard]] ArgumentList make_command(const ArgumentList& options = {}) const {
    return make_replicate_command(get_url(), dir, options);
  }

  [[nodiscard]] Contents read_replica() const {
    Store store = Store::open(dir, {.read_only = true});
    return transfer::scan_contents(store);
  }

  // Returns a command from `patterns`, in which K is a key, T a deadline and N a small number.
  ArgumentList make_random_command(const std::vector<const char*>& patterns) {
    ArgumentList arguments = formats::split_arguments(random.pick(patterns)).value();
    for (std::string& argument : arguments) {
      if (argument == "K") {
        argument = make_key(random.next_below(40));
      } else if (argument == "T") {
        argument =
            std::to_string(kFarFutureDeadline.time_since_epoch().count() + random.next_below(1000));
      } else if (argument == "N") {
        argument = std::to_string(random.next_below(90));
      }
    }
    return arguments;
  }

  // The commands are not idempotent, so a duplicated or lost one changes the final state.
  void send_load(int count) {
    static const std::vector<const char*> patterns{"INCR counter",  "APPEND K N", "APPEND K N",
                                                   "PEXPIREAT K T", "PERSIST K",  "LPUSH list N"};
    std::vector<ArgumentList> commands;
    for (int index = 0; index < count; ++index) {
      if (index % 10 == 0) commands.push_back({"MULTI"});
      commands.push_back(make_random_command(patterns));
      if (index % 10 == 3) commands.push_back({"EXEC"});
    }
    redis.send(commands);
  }
};

INSTANTIATE_TEST_SUITE_P(, FromRedisTest, ::testing::ValuesIn(get_server_programs()));

TEST_P(FromRedisTest, MatchesPrimaryAfterRandomMixedTypeCommands) {
  // Older servers reject the last few patterns.
  const std::vector<const char*> patterns{
      "SET K N",
      "SET K N XX",
      "SET K N NX PXAT T",
      "SET K N GET",
      "SETEX K 9999999 N",
      "SETNX K N",
      "GETSET K N",
      "MSET K N K N",
      "MSETNX K N K N",
      "INCR K",
      "DECRBY K N",
      "APPEND K N",
      "SETRANGE K N N",
      "SETBIT K N 1",
      "BITFIELD K INCRBY u8 N N",
      "BITOP XOR K K K",
      "GETEX K PXAT T",
      "GETDEL K",
      "DEL K K",
      "UNLINK K",
      "PEXPIREAT K T",
      "PEXPIREAT K T GT",
      "EXPIRE K 9999999 NX",
      "PERSIST K",
      "RENAME K K",
      "RENAMENX K K",
      "COPY K K",
      "COPY K K REPLACE",
      "COPY K K DB 1",
      "MOVE K 1",
      "LPUSH K N",
      "LPOP K",
      "SADD K N",
      "HSET K N N",
      "ZADD K N N",
      "XADD K * N N",
      "SUNIONSTORE K K",
      "SORT K STORE K",
      "PUBLISH K N",
      "EVAL \"redis.call('del',KEYS[1]) redis.call('incr',KEYS[2])\" 2 K K",
      "SET K N IFEQ N",
      "SET K N IFNE N",
      "MSETEX 2 K N K N XX PXAT T",
      "DELEX K",
      "HPEXPIREAT K T FIELDS 1 N"};
  const std::vector<const char*> other_database_patterns{"SET K N", "DEL K", "RENAME K K",
                                                         "FLUSHDB"};
  EXPECT_THAT(run_once(make_command()), HasSubstr("the target is new"));
  for (int round = 0; round < 12 * get_seed_multiplier(); ++round) {
    std::vector<ArgumentList> commands;
    for (int index = 0; index < 250; ++index) {
      if (random.one_in(20)) {
        commands.insert(
            commands.end(),
            {{"SELECT", "1"}, make_random_command(other_database_patterns), {"SELECT", "0"}});
      }
      commands.push_back(random.one_in(500) ? ArgumentList{"FLUSHALL"}
                                            : make_random_command(patterns));
    }
    redis.send(commands);
    redis.send({{"DEL", "dumped"}, {"RPUSH", "dumped", "a"}});
    redis.call({"RESTORE", make_key(round), "0", redis.call({"DUMP", "dumped"}).text, "REPLACE"});
    EXPECT_THAT(run_once(make_command()), Not(HasSubstr("seeding")));
    ASSERT_TRUE(are_equal(read_replica(), redis.get_strings())) << round;
  }
}

TEST_P(FromRedisTest, ResyncsWhenCommandDependsOnSkippedKey) {
  redis.send({{"RPUSH", "list", "a"},
              {"EXPIRE", "list", "9999999"},
              {"SELECT", "2"},
              {"SET", "moved", "v"},
              {"SELECT", "0"}});
  EXPECT_THAT(run_once(make_command()),
              HasSubstr("skipped keys: 1 of type list, 1 in other databases"));
  for (const std::vector<ArgumentList>& commands : std::vector<std::vector<ArgumentList>>{
           {{"SET", "list", "v", "KEEPTTL"}},
           {{"SELECT", "2"}, {"MOVE", "moved", "0"}, {"SET", "swapped", "v"}, {"SELECT", "0"}},
           {{"PFADD", "hll", "a"}, {"APPEND", "hll", "x"}},
           {{"SWAPDB", "0", "2"}}}) {
    redis.send(commands);
    EXPECT_THAT(run_once(make_command()), HasSubstr("seeding"));
    EXPECT_TRUE(are_equal(read_replica(), redis.get_strings()));
  }
  EXPECT_THAT(run_expecting_failure(make_replicate_command(get_url() + "/2", dir)),
              HasSubstr("a replica of another database"));
  run_once(make_replicate_command(get_url() + "/2", dir, {"--reseed"}));
  redis.call({"SELECT", "2"});
  EXPECT_TRUE(are_equal(read_replica(), redis.get_strings()));
}

TEST_P(FromRedisTest, ConvergesAfterDisconnectsAndKillsUnderLoad) {
  run_once(make_command());
  std::string full_sync_count = "1";
  const int run_count = are_long_tests_enabled() ? 100 : 8;
  for (int run = 0; run < run_count; ++run) {
    BackgroundProcess follower(make_command());
    ASSERT_TRUE(wait_for_stderr(follower, "resuming")) << follower.read_stderr();
    const std::uint64_t disconnect_bytes = random.next_below(60'000);
    const std::uint64_t min_total_bytes = proxy.get_bytes_to_clients() + disconnect_bytes + 20'000;
    proxy.disconnect_after(disconnect_bytes);
    send_load(2000);
    // Limits the load to the size of the primary's backlog.
    int burst_count = 0;
    ASSERT_TRUE(wait_until([&] {
      if (++burst_count <= 100) send_load(100);
      return proxy.get_bytes_to_clients() > min_total_bytes;
    })) << follower.read_stderr();
    if (run == run_count / 2) {
      EXPECT_EQ(redis.get_info_field("sync_full"), full_sync_count);
      restart_server();
      ASSERT_TRUE(wait_until([&] {
        send_load(10);
        return follower.read_stderr().find("seeded") != std::string::npos;
      })) << follower.read_stderr();
      full_sync_count = redis.get_info_field("sync_full");
    }
    follower.finish(SIGKILL);
  }
  run_once(make_command());
  EXPECT_TRUE(are_equal(read_replica(), redis.get_strings()));
  EXPECT_EQ(redis.get_info_field("sync_full"), full_sync_count);
}

TEST_P(FromRedisTest, LoadsRdbLargerThanMemoryAtomically) {
  redis.call({"CONFIG", "SET", "repl-backlog-size", "16384"});
  for (const char* is_diskless : {"yes", "no"}) {
    redis.call({"CONFIG", "SET", "repl-diskless-sync", is_diskless});
    redis.send({{"FLUSHALL"}, {"SET", "old", "v"}});
    run_once(make_command());
    const Contents old = read_replica();
    // The backlog retains all data not yet sent to a connected replica.
    ASSERT_TRUE(wait_until([&] { return redis.get_info_field("connected_slaves") == "0"; }));

    const Contents large =
        transfer::merge_contents(transfer::make_edge_case_entries(1, 100, kFarFutureDeadline),
                                 transfer::make_numbered_entries(0, 4000, 1000, 1));
    std::vector<ArgumentList> commands{{"DEL", "old"}};
    for (const auto& [key, item] : large) {
      commands.push_back({"SET", key, item.value});
      if (!item.deadline) continue;
      commands.push_back(
          {"PEXPIREAT", key, std::to_string(item.deadline->time_since_epoch().count())});
    }
    redis.send(commands);
    proxy.disconnect_after(3_MiB);
    EXPECT_THAT(run_expecting_failure(make_command()),
                HasSubstr("cannot resume from the target's offset"));
    EXPECT_TRUE(are_equal(read_replica(), old));
    EXPECT_THAT(run_expecting_failure(make_command({"--max-keys", "10"})),
                HasSubstr("raise the limit"));
    EXPECT_TRUE(are_equal(read_replica(), old));
    run_once(make_command({"--max-memory", "256KiB", "--max-keys", "100000"}));
    EXPECT_TRUE(are_equal(read_replica(), large));
  }
}

TEST_P(FromRedisTest, RejectsEmptyRestartedPrimaryWithoutReseed) {
  redis.call({"CONFIG", "SET", "appendonly", "no"});
  redis.call({"DEBUG", "POPULATE", "100"});
  const Contents before = redis.get_strings();
  BackgroundProcess follower(make_command());
  ASSERT_TRUE(wait_for_stderr(follower, "caught up"));
  restart_server();
  const ProcessResult outcome = follower.finish();
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("restarted empty"));
  redis.call({"DEBUG", "POPULATE", "1000", "fresh"});
  redis.call({"DEBUG", "POPULATE", "49"});
  EXPECT_THAT(run_expecting_failure(make_command()),
              AllOf(HasSubstr("49 of the target's 100 keys"), HasSubstr("--reseed")));
  EXPECT_TRUE(are_equal(read_replica(), before));
  run_once(make_command({"--reseed"}));
  EXPECT_TRUE(are_equal(read_replica(), redis.get_strings()));
}

TEST_P(FromRedisTest, RejectsPrimaryRestartedFromOldRdb) {
  // Each full resync writes an RDB with the replication id, even though saving is disabled.
  Redis primary(GetParam(), {"--repl-diskless-sync", "no"});
  proxy.redirect(primary.get_port());
  const auto write_and_restart = [&](const ArgumentList& write) {
    primary.call(write);
    run_once(make_command());
    primary.restart();
    proxy.redirect(primary.get_port());
  };
  run_once(make_command());
  write_and_restart({"MSET", "a", "1", "b", "2"});
  EXPECT_THAT(run_expecting_failure(make_command()), HasSubstr("restarted empty"));
  EXPECT_EQ(read_replica().size(), 2);

  primary.call({"MSET", "a", "3", "b", "4"});
  EXPECT_THAT(run_expecting_failure(make_command()),
              HasSubstr("would change 2 of the target's keys"));
  run_once(make_command({"--reseed"}));
  write_and_restart({"SET", "lost", "v"});
  EXPECT_THAT(run_expecting_failure(make_command()), HasSubstr("remove 1 and add 0"));
  EXPECT_TRUE(read_replica().contains("lost"));
  run_once(make_command({"--reseed"}));
  EXPECT_EQ(read_replica(), (Contents{{"a", {"3", {}}}, {"b", {"4", {}}}}));
}

TEST_P(FromRedisTest, RejectsEveryRollbackAndAcceptsCurrentRdb) {
  Redis primary(GetParam(), {"--repl-diskless-sync-delay", "0"});
  const auto restart_primary = [&] {
    primary.restart();
    proxy.redirect(primary.get_port());
  };
  proxy.redirect(primary.get_port());
  // The first RDB predates the replica, so it has no replication id.
  primary.send({{"MSET", "a", "1", "b", "1", "c", "1"}, {"SAVE"}});
  run_once(make_command());
  for (const ArgumentList& lost_write : std::vector<ArgumentList>{
           {"SET", "a", "2"}, {"INCR", "a"}, {"DEL", "b"}, {"EXPIRE", "c", "9999999"}}) {
    primary.call(lost_write);
    run_once(make_command());
    const Contents expected = read_replica();
    restart_primary();
    EXPECT_THAT(run_expecting_failure(make_command()),
                AllOf(HasSubstr("older RDB"), HasSubstr("--reseed")));
    EXPECT_TRUE(are_equal(read_replica(), expected));
    run_once(make_command({"--reseed"}));
    ASSERT_TRUE(
        wait_until([&] { return primary.get_info_field("rdb_bgsave_in_progress") == "0"; }));
    primary.call({"SAVE"});
  }

  // After the RDB, the stream advances with no change. Clients write right after the restart.
  primary.call({"SET", "a", "saved"});
  run_once(make_command());
  primary.send({{"SAVE"}, {"PUBLISH", "channel", "message"}});
  run_once(make_command());
  restart_primary();
  primary.call({"SET", "a", "newer"});
  run_once(make_command());
  EXPECT_TRUE(are_equal(read_replica(), primary.get_strings()));
}

TEST_P(FromRedisTest, FailoverSkipsReplicaAndWaitCountsItOnlyByOption) {
  for (const bool counts_for_wait : {false, true}) {
    BackgroundProcess follower(
        make_command(counts_for_wait ? ArgumentList{"--count-for-wait"} : ArgumentList{}));
    ASSERT_TRUE(wait_for_stderr(follower, "caught up"));
    // The first round has an empty stream.
    for (int round = 0; round < 2; ++round) {
      redis.call({"FAILOVER", "TIMEOUT", "1500"});
      ASSERT_TRUE(wait_until(
          [&] { return redis.get_info_field("master_failover_state") == "no-failover"; }));
      redis.call({"INCR", "n"});
      EXPECT_EQ(redis.call({"WAIT", "1", counts_for_wait ? "60000" : "1200"}).integer,
                counts_for_wait ? 1 : 0);
    }
    EXPECT_EQ(follower.finish(SIGTERM).status, 0);
    ASSERT_TRUE(wait_until([&] { return redis.get_info_field("connected_slaves") == "0"; }));
  }
}

TEST_P(FromRedisTest, FailoverSelectsNativeRedisReplica) {
  BackgroundProcess follower(make_command());
  ASSERT_TRUE(wait_for_stderr(follower, "caught up"));
  Redis replica(GetParam(), {});
  replica.call({"REPLICAOF", "127.0.0.1", std::to_string(redis.get_port())});
  ASSERT_TRUE(wait_until([&] { return replica.get_info_field("master_link_status") == "up"; }));
  redis.call({"FAILOVER"});
  ASSERT_TRUE(wait_until([&] { return replica.get_info_field("role") == "master"; }));
  replica.call({"SET", "k", "v"});
  EXPECT_TRUE(wait_for_contents([&] { return read_replica(); }, {{"k", {"v", {}}}}));
}

TEST_P(FromRedisTest, ShutdownDoesNotWaitForReplica) {
  redis.call({"CONFIG", "SET", "shutdown-timeout", "1000"});
  BackgroundProcess follower(make_command());
  ASSERT_TRUE(wait_for_stderr(follower, "caught up"));
  redis.call({"SET", "k", "v"});
  try {
    redis.call({"SHUTDOWN"});
    ADD_FAILURE() << "SHUTDOWN returned a reply";
  } catch (const net::ConnectionError& error) {
    EXPECT_THAT(error.what(), HasSubstr("closed"));
  }
  EXPECT_EQ(read_replica(), (Contents{{"k", {"v", {}}}}));
}

TEST_P(FromRedisTest, RepeatedSnapshotsAreDelayed) {
  BackgroundProcess follower(make_command());
  redis.call({"SET", "k", "v"});
  for (int snapshot_count = 1; snapshot_count <= 3; ++snapshot_count) {
    ASSERT_TRUE(wait_for_output(follower, "caught up", snapshot_count));
    redis.send({{"SELECT", "1"}, {"SET", make_key(snapshot_count), "v"}});
    redis.send({{"MOVE", make_key(snapshot_count), "0"}, {"SELECT", "0"}});
  }
  EXPECT_TRUE(wait_for_stderr(follower, "delaying the next snapshot"));
  EXPECT_TRUE(wait_for_contents([&] { return read_replica(); }, redis.get_strings()));
}

TEST_P(FromRedisTest, AcknowledgesAndDeletesExpiredKeysOnlyOnPrimaryDel) {
  redis.call({"DEBUG", "SET-ACTIVE-EXPIRE", "0"});
  BackgroundProcess follower(make_command({"--count-for-wait"}));
  ASSERT_TRUE(wait_for_stderr(follower, "caught up"));
  redis.call({"SET", "brief", "v", "PX", "200"});
  EXPECT_EQ(redis.call({"WAIT", "1", "60000"}).integer, 1);
  Store reader = Store::open(dir, {.read_only = true});
  ASSERT_TRUE(wait_until([&] { return !reader.contains("brief"); }));
  EXPECT_EQ(reader.size(), 1);
  redis.call({"DEBUG", "SET-ACTIVE-EXPIRE", "1"});
  EXPECT_TRUE(wait_until([&] { return reader.size() == 0; }));
  EXPECT_EQ(follower.finish(SIGTERM).status, 0);
}

TEST_P(FromRedisTest, ResumesFromUpstreamReplicaAfterItsPromotion) {
  Redis second(GetParam(), {"--repl-diskless-sync-delay", "0"});
  second.call({"REPLICAOF", "127.0.0.1", std::to_string(redis.get_port())});
  const auto write = [&] {
    redis.call({"INCR", "n"});
    ASSERT_EQ(redis.call({"WAIT", "1", "60000"}).integer, 1);
  };
  ASSERT_TRUE(wait_until([&] { return second.get_info_field("master_link_status") == "up"; }));
  redis.call({"SELECT", "3"});
  write();
  // The forwarded stream does not repeat the SELECT.
  const ArgumentList follow_second =
      make_replicate_command(make_url(second.get_port()) + "/3", dir);
  run_once(follow_second);
  write();
  second.send({{"REPLICAOF", "NO", "ONE"}, {"SELECT", "3"}});
  for (int run = 0; run < 2; ++run) {
    second.call({"INCR", "n"});
    EXPECT_THAT(run_once(follow_second), HasSubstr("resuming"));
  }
  EXPECT_EQ(read_replica(), (Contents{{"n", {"4", {}}}}));
}

TEST_P(FromRedisTest, ReplicaSupportsChainingAndPromotion) {
  const fs::path downstream = scratch.get_path() / "further";
  send_load(50);
  run_once(make_command());
  run_once(make_replicate_command(dir, downstream));
  send_load(50);
  run_once(make_command());
  EXPECT_THAT(run_once(make_replicate_command(dir, downstream)), HasSubstr("resuming"));
  EXPECT_THAT(run_expecting_failure(make_replicate_command(dir, get_url())),
              HasSubstr("may be swapped"));
  {
    Store last = Store::open(downstream);
    EXPECT_TRUE(are_equal(transfer::scan_contents(last), redis.get_strings()));
    Store replica = Store::open(dir);
    EXPECT_ERROR(replica.set("own", "v"), Errc::replica, "is a replica");
    EXPECT_TRUE(replica.promote());
    replica.set("own", "v");
  }
  for (const fs::path& target : {dir, downstream}) {
    EXPECT_THAT(run_expecting_failure(make_replicate_command(get_url(), target)),
                HasSubstr("not a replica of Redis"));
  }
  EXPECT_TRUE(read_replica().contains("own"));
  run_once(make_command({"--reseed"}));
  EXPECT_TRUE(are_equal(read_replica(), redis.get_strings()));
}

TEST_P(FromRedisTest, ResyncsAfterRepairLosesKeys) {
  redis.call({"DEBUG", "POPULATE", "1000"});
  run_once(make_command());
  for (const fs::path& file : fs::directory_iterator(dir)) {
    if (file.extension() == ".mdb") fs::resize_file(file, 0);
  }
  EXPECT_GT(repair(dir).lost_keys, 0);
  EXPECT_THAT(run_once(make_command()), HasSubstr("cannot resume from its offset"));
  EXPECT_TRUE(are_equal(read_replica(), redis.get_strings()));
}

TEST_P(FromRedisTest, ReportsUnreachableServerAndRejectedCommands) {
  const Proxy unreachable(0);
  EXPECT_THAT(run_expecting_failure(make_replicate_command(make_url(unreachable.get_port()), dir)),
              HasSubstr("127.0.0.1"));
  EXPECT_FALSE(fs::exists(dir));
  EXPECT_THAT(run_expecting_failure(make_replicate_command(get_url() + "/99", dir)),
              HasSubstr("out of range"));
  redis.send(
      {{"SET", "k", "v"}, {"ACL", "SETUSER", "edge", "on", ">secret", "+ping", "+replconf"}});
  const ArgumentList as_user = make_replicate_command(
      "redis://edge:secret@127.0.0.1:" + std::to_string(redis.get_port()), dir);
  EXPECT_THAT(run_expecting_failure(as_user), HasSubstr("NOPERM"));
  redis.call({"ACL", "SETUSER", "edge", "+psync"});
  run_once(as_user);
  EXPECT_TRUE(are_equal(read_replica(), redis.get_strings()));
}

TEST_P(FromRedisTest, StallsAtQuotaAndResumesWhenItIsRaised) {
  run_once(make_command({"--max-keys", "2"}));
  redis.send({{"INCR", "a"}, {"INCR", "b"}, {"INCR", "c"}});
  EXPECT_THAT(run_expecting_failure(make_command()), HasSubstr("stalled"));
  EXPECT_EQ(read_replica().size(), 2);
  EXPECT_THAT(run_once(make_command({"--max-keys", "3"})), HasSubstr("resuming"));
  EXPECT_TRUE(are_equal(read_replica(), redis.get_strings()));
}

}  // namespace
}  // namespace ttlstore::test
