#include <array>

#include "codec/slots.hpp"
#include "redis_replication/redis_fixture.hpp"
#include "redis_replication/redis_target.hpp"
#include "redis_replication/sent_key_index.hpp"

namespace ttlstore::test {
namespace {

class ToRedisTest : public RedisReplicationTest {
 protected:
  [[nodiscard]] ArgumentList make_command(const ArgumentList& options = {}) const {
    return make_replicate_command(dir, get_url(), options);
  }

  // Returns the expected contents of the target.
  [[nodiscard]] Contents get_expected() {
    return transfer::merge_contents(transfer::scan_contents(source), foreign_keys);
  }

  void add_foreign_key(const std::string& key) {
    redis.call({"SET", key, "foreign value"});
    foreign_keys[key] = {"foreign value", {}};
  }

  [[nodiscard]] ::testing::AssertionResult wait_for_target() {
    return wait_for_contents([&] { return redis.get_strings(); }, get_expected());
  }

  // Half of the keys share one slot of a cluster.
  void write_random_changes(int count) {
    for (int index = 0; index < count; ++index) {
      const std::string key =
          (random.one_in(2) ? "{moving}" : "") + make_key(random.next_below(200));
      const TimePoint deadline =
          kFarFutureDeadline + std::chrono::milliseconds(random.next_below(1000));
      switch (random.next_below(6)) {
        case 0: source.erase(key); break;
        case 1: source.expire(key, deadline); break;
        case 2: source.persist(key); break;
        case 3: source.set(key, std::to_string(random.next())); break;
        default: source.set(key, std::to_string(random.next()), deadline);
      }
    }
  }

  Store source = Store::open(dir);
  Contents foreign_keys;
};

INSTANTIATE_TEST_SUITE_P(, ToRedisTest, ::testing::ValuesIn(get_server_programs()));

TEST_P(ToRedisTest, ConvergesAfterDisconnectsAndKillsUnderLoad) {
  add_foreign_key("foreign");
  const int run_count = are_long_tests_enabled() ? 100 : 8;
  for (int run = 0; run < run_count; ++run) {
    BackgroundProcess replicator(make_command());
    proxy.disconnect_after(random.next_below(40'000));
    for (int half = 0; half < 2; ++half) {
      const std::uint64_t sent = proxy.get_bytes_to_server() + 20'000;
      ASSERT_TRUE(wait_until([&] {
        write_random_changes(50);
        return proxy.get_bytes_to_server() > sent;
      })) << replicator.read_stderr();
      if (half == 0 && run % 4 == 1) source.clear();
      if (half == 0 && run % 4 == 2) restart_server();
    }
    replicator.finish(SIGKILL);
  }
  run_once(make_command());
  EXPECT_TRUE(are_equal(redis.get_strings(), get_expected()));
  write_random_changes(100);
  EXPECT_THAT(run_once(make_command()), HasSubstr("resuming"));
  EXPECT_TRUE(are_equal(redis.get_strings(), get_expected()));
}

TEST_P(ToRedisTest, ClearAndResyncDeleteOnlySentKeys) {
  const Contents edge_cases = transfer::make_edge_case_entries(1, 100, kFarFutureDeadline);
  add_foreign_key("foreign");
  for (const bool is_trimmed : {false, true}) {
    transfer::set_all(source, edge_cases);
    source.set("reused", "v");
    run_once(make_command());
    EXPECT_TRUE(are_equal(redis.get_strings(), get_expected()));
    source.erase("reused");
    foreign_keys.erase("reused");
    run_once(make_command());
    add_foreign_key("reused");

    source.batch([](Batch& batch) {
      batch.set("foreign", "never sent");
      batch.erase("foreign");
    });
    source.clear();
    source.set("new", "v");
    if (is_trimmed) source.compact();
    EXPECT_THAT(run_once(make_command()), HasSubstr(is_trimmed ? "is trimmed past" : "resuming"));
    EXPECT_TRUE(are_equal(redis.get_strings(), get_expected()));
  }
  EXPECT_EQ(redis.get_info_field("cmdstat_flushall") + redis.get_info_field("cmdstat_flushdb"), "");
}

TEST_P(ToRedisTest, ResendsKeyExpiredOnTargetOnlyIfDeadlineIsExtended) {
  // The source's clock is years behind the server's.
  const auto clock = std::make_shared<ManualClock>();
  clock->set(TimePoint(1'600'000'000'000ms));
  source.close();
  source = Store::open(dir, {.clock = clock});
  for (const char* key : {"extended", "saved", "expired"}) source.set(key, "v", 1h);
  run_once(make_command());
  EXPECT_THAT(redis.get_strings(), ::testing::IsEmpty());
  add_foreign_key("expired");
  run_once(make_command({"--reseed"}));
  EXPECT_EQ(redis.get_strings(), foreign_keys);
  redis.call({"SET", "extended", "foreign until the source rewrites it"});
  source.expire("extended", kFarFutureDeadline);
  source.persist("saved");
  source.erase("expired");
  EXPECT_THAT(run_once(make_command()), HasSubstr("resuming"));
  EXPECT_TRUE(are_equal(redis.get_strings(), get_expected()));
}

TEST_P(ToRedisTest, TargetClockAdvancesBetweenTopologyFetches) {
  const CancellationEvent stop;
  redis_replication::RedisTarget target({.address = net::parse_address(get_url())}, stop, "test");
  std::ignore = target.fetch_topology();
  const UnixMillis server_time = std::stoll(redis.get_info_field("server_time_usec")) / 1000;
  EXPECT_TRUE(wait_until([&] { return target.has_expired(server_time + 5); }));
  EXPECT_FALSE(target.has_expired(server_time + 3'600'000));
}

TEST_P(ToRedisTest, UnreachableAddressCreatesNoLedger) {
  const Proxy unreachable(0);
  const fs::path ledger = scratch.get_path() / "ledger";
  EXPECT_THAT(run_expecting_failure(make_replicate_command(dir, make_url(unreachable.get_port()),
                                                           {"--ledger", ledger})),
              HasSubstr("127.0.0.1"));
  EXPECT_FALSE(fs::exists(ledger));
}

TEST_P(ToRedisTest, RejectsLedgerThatIsInUse) {
  const fs::path ledger = scratch.get_path() / "ledger";
  source.set("key", "value");
  const redis_replication::SentKeyIndex other_run(ledger, 4_MiB);
  EXPECT_THAT(run_expecting_failure(make_command({"--ledger", ledger})),
              HasSubstr("is open for writing"));
  EXPECT_THAT(redis.get_strings(), ::testing::IsEmpty());
}

TEST_P(ToRedisTest, ResyncsIdleTargetAfterDataLoss) {
  redis.call({"CONFIG", "SET", "appendonly", "no"});
  write_random_changes(100);
  BackgroundProcess replicator(make_command());
  ASSERT_TRUE(wait_for_target());
  restart_server();
  ASSERT_TRUE(wait_for_target());
  redis.call({"FLUSHDB"});
  ASSERT_TRUE(wait_for_target());
  EXPECT_EQ(replicator.finish(SIGTERM).status, 0);
}

TEST_P(ToRedisTest, KillsStaleConnections) {
  BackgroundProcess first(make_command());
  ASSERT_TRUE(wait_for_stderr(first, "caught up"));
  proxy.stall();
  first.finish(SIGKILL);
  EXPECT_THAT(redis.call({"CLIENT", "LIST"}).text, HasSubstr("name=ttlstore-"));
  run_once(make_command());
  EXPECT_TRUE(wait_until([&] {
    return redis.call({"CLIENT", "LIST"}).text.find("name=ttlstore-") == std::string::npos;
  }));
}

TEST_P(ToRedisTest, AcceptsRolledBackSourceAndRejectsDifferentStore) {
  const fs::path older = scratch.get_path() / "older";
  const ArgumentList ledger_option{"--ledger", scratch.get_path() / "ledger"};
  source.set("early", "v");
  source.close();
  fs::copy(dir, older);
  source = Store::open(dir);
  source.set("late", "v");
  run_once(make_command(ledger_option));
  EXPECT_THAT(run_once(make_replicate_command(older, get_url(), ledger_option)),
              HasSubstr("lacks changes"));
  EXPECT_EQ(redis.get_strings(), (Contents{{"early", {"v", {}}}}));

  source.close();
  fs::remove_all(dir);
  source = Store::open(dir);
  EXPECT_THAT(run_expecting_failure(make_command(ledger_option)), HasSubstr("--reseed"));
  EXPECT_THAT(run_expecting_failure(make_replicate_command(older, get_url() + "/1", ledger_option)),
              HasSubstr("another server"));
  EXPECT_THAT(run_expecting_failure(make_command({"--ledger", older})), HasSubstr("not a ledger"));
  EXPECT_EQ(redis.get_strings().size(), 1);
  run_once(make_command({ledger_option[0], ledger_option[1], "--reseed"}));
  EXPECT_THAT(redis.get_strings(), ::testing::IsEmpty());
}

TEST_P(ToRedisTest, RetriesAfterOomAndUsesDatabaseFromUrl) {
  redis.call({"CONFIG", "SET", "maxmemory", "1"});
  source.set("k", "v");
  BackgroundProcess replicator(make_replicate_command(dir, get_url() + "/5"));
  ASSERT_TRUE(wait_for_stderr(replicator, "OOM")) << replicator.read_stderr();
  redis.send({{"CONFIG", "SET", "maxmemory", "0"}, {"SELECT", "5"}});
  EXPECT_TRUE(wait_for_target());
}

// Three nodes, each with a third of the slots.
class Cluster {
 public:
  explicit Cluster(const std::string& program) {
    std::vector<ArgumentList> meet_commands;
    for (std::size_t index = 0; index < nodes.size(); ++index) {
      const std::string bus = std::to_string(Proxy(0).get_port());  // An unused port.
      Redis& node = nodes[index].emplace(
          program, ArgumentList{"--cluster-enabled", "yes", "--cluster-port", bus, "--hz", "100"});
      node.call({"CLUSTER", "ADDSLOTSRANGE", std::to_string(index * formats::kSlotCount / 3),
                 std::to_string((index + 1) * formats::kSlotCount / 3 - 1)});
      node.call({"CLUSTER", "SET-CONFIG-EPOCH", std::to_string(index + 1)});
      node.send(meet_commands);
      meet_commands.push_back(
          {"CLUSTER", "MEET", "127.0.0.1", std::to_string(node.get_port()), bus});
    }
    for (auto& node : nodes) {
      EXPECT_TRUE(wait_until([&] {
        return node->call({"CLUSTER", "INFO"}).text.find("cluster_state:ok") != std::string::npos;
      }));
    }
  }

  // Calls `on_step` before each batch of migrated keys, and once after the last.
  void move_slot(const std::string& slot, Redis& from, Redis& to,
                 const std::function<void()>& on_step) {
    const std::string new_owner = to.call({"CLUSTER", "MYID"}).text;
    to.call({"CLUSTER", "SETSLOT", slot, "IMPORTING", from.call({"CLUSTER", "MYID"}).text});
    from.call({"CLUSTER", "SETSLOT", slot, "MIGRATING", new_owner});
    while (true) {
      on_step();
      const auto keys = from.call({"CLUSTER", "GETKEYSINSLOT", slot, "20"}).elements;
      if (keys.empty()) break;
      ArgumentList migrate{"MIGRATE", "127.0.0.1", std::to_string(to.get_port()), "", "0",
                           "60000",   "KEYS"};
      for (const net::Reply& key : keys) migrate.push_back(key.text);
      from.call(migrate);
    }
    for (Redis* node : {&to, &from}) node->call({"CLUSTER", "SETSLOT", slot, "NODE", new_owner});
  }

  [[nodiscard]] Contents get_strings() {
    Contents all;
    for (auto& node : nodes) all.merge(node->get_strings());
    return all;
  }

  std::array<std::optional<Redis>, 3> nodes;
};

TEST_P(ToRedisTest, MigratedSlotCausesOneRedirection) {
  Cluster cluster(GetParam());
  static_assert(formats::get_hash_slot("b") < formats::kSlotCount / 3);
  Redis& first = *cluster.nodes[0];
  Redis& second = *cluster.nodes[1];
  const CancellationEvent stop;
  redis_replication::RedisTarget target({.address = net::parse_address(make_url(first.get_port()))},
                                        stop, "test");
  std::ignore = target.fetch_topology();
  cluster.move_slot(std::to_string(formats::get_hash_slot("b")), first, second, [] {});
  for (const char* value : {"redirected", "direct"}) {
    EXPECT_THAT(target.send(std::array{redis_replication::RedisWrite{Op::set, "b", value}}),
                ::testing::IsEmpty());
    EXPECT_EQ(second.call({"GET", "b"}).text, value);
    EXPECT_EQ(first.get_info_field("errorstat_MOVED"), "count=1");
  }
}

TEST_P(ToRedisTest, ClusterConvergesAfterSlotMigrationAndDisconnects) {
  Cluster cluster(GetParam());
  for (const char* key : {"", "{}a", "a{b}{c}", "}{", "{{a}}", "\xff\x80", "{moving}"}) {
    EXPECT_EQ(cluster.nodes[0]->call({"CLUSTER", "KEYSLOT", key}).integer,
              formats::get_hash_slot(key));
  }
  const std::size_t slot = formats::get_hash_slot("moving");
  Redis& first = *cluster.nodes[slot * 3 / formats::kSlotCount];
  Redis& second = *cluster.nodes[(slot * 3 / formats::kSlotCount + 1) % 3];
  first.call({"SET", "{moving}foreign", "v"});
  foreign_keys["{moving}foreign"] = {"v", {}};
  for (int index = 0; index < 60; ++index) {
    source.set("{moving}still" + std::to_string(index), "v", kFarFutureDeadline);
  }

  const ArgumentList command = make_replicate_command(dir, make_url(cluster.nodes[0]->get_port()));
  std::optional<BackgroundProcess> replicator(command);
  ASSERT_TRUE(wait_for_stderr(*replicator, "caught up")) << replicator->read_stderr();
  int step = 0;
  cluster.move_slot(std::to_string(slot), first, second, [&] {
    write_random_changes(300);
    if (++step == 2) second.call({"CLIENT", "KILL", "TYPE", "normal"});
    // Redis shifts a migrated key's deadline by the transfer time, which can round to zero.
    second.send({{"ASKING"}, {"PEXPIREAT", "{moving}still0", "10000000000001"}});
    if (step == 3) replicator.emplace(command);
    const std::string name = "{moving}step" + std::to_string(step);
    source.set(name, "v");
    ASSERT_TRUE(wait_until([&] {
      second.call({"ASKING"});
      return second.call({"EXISTS", name}).integer == 1;
    })) << replicator->read_stderr();
  });
  write_random_changes(300);
  EXPECT_TRUE(wait_for_contents([&] { return cluster.get_strings(); }, get_expected()))
      << replicator->read_stderr();
  EXPECT_NE(first.get_info_field("errorstat_ASK"), "");
  EXPECT_THAT(replicator->read_stderr(), ::testing::Not(HasSubstr("seeding")));

  source.clear();
  EXPECT_TRUE(wait_for_contents([&] { return cluster.get_strings(); }, foreign_keys));
}

}  // namespace
}  // namespace ttlstore::test
