// `ttlstore replicate`, `promote` and `log --follow`, as separate processes that run concurrently
// with a writer.
#include <sys/resource.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "base/random.hpp"
#include "replication/replication_fixture.hpp"
#include "tools/cli_fixture.hpp"

namespace ttlstore::test {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::EndsWith;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;
using ::testing::Not;

// Reads a number from a /proc file of "label: number" lines.
std::uint64_t read_proc_counter(const fs::path& file, std::string_view label) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(label)) return std::stoull(line.substr(label.size()));
  }
  throw std::runtime_error(file.string() + " has no " + std::string(label));
}

// Waits for 300 ms without a context switch of the main thread, which a polling process would never
// reach. A sanitizer's thread is not counted.
bool wait_until_idle(const BackgroundProcess& process) {
  const fs::path status = "/proc/" + std::to_string(process.get_pid()) + "/status";
  return wait_until([&] {
    const std::uint64_t before = read_proc_counter(status, "voluntary_ctxt_switches:");
    std::this_thread::sleep_for(300ms);
    return read_proc_counter(status, "voluntary_ctxt_switches:") == before;
  });
}

class CliReplicationTest : public CliTest {
 protected:
  [[nodiscard]] ArgumentList make_replicate_command(ArgumentList options = {}) const {
    options.insert(options.begin(), {"replicate", target});
    return make_command(options);
  }

  ProcessResult replicate_once(ArgumentList options = {}) const {
    options.emplace_back("--once");
    return run_process(make_replicate_command(options));
  }

  [[nodiscard]] ProcessResult run_on_target(ArgumentList arguments) const {
    arguments = make_command(arguments);
    arguments[2] = target;
    return run_process(arguments);
  }

  fs::path target = temp_directory.get_path() / "target";
};

TEST_F(CliReplicationTest, LogsFullResyncOrResumeWithReason) {
  Store source = open();
  fill_store(source, 1200, 10);
  EXPECT_THAT(replicate_once(), FieldsAre(0, "",
                                          MatchesRegex("ttlstore: seeding from a snapshot: [^\n]+\n"
                                                       "ttlstore: seeded at sequence 1,200\n"
                                                       "ttlstore: caught up at sequence 1,200\n")));
  source.set("k", "v");
  EXPECT_EQ(replicate_once(), make_success_with_log("resuming from the log at sequence 1,200\n"
                                                    "ttlstore: caught up at sequence 1,201"));
  trim_log(source);
  EXPECT_THAT(replicate_once(), FieldsAre(0, "", ContainsRegex("snapshot: [^\n]*log")));
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));
}

TEST_F(CliReplicationTest, ShowsProgressOnATerminal) {
  Store source = open();
  fill_store(source, 1200, 10);
  EXPECT_THAT(run_on_terminal(make_replicate_command({"--once"})).out,
              AllOf(ContainsRegex(R"(seeding \[.*% of 1,200 keys)"),
                    EndsWith("ttlstore: caught up at sequence 1,200\n")));
  fill_store(source, 1100, 10);
  EXPECT_THAT(run_on_terminal(make_replicate_command({"--once"})).out,
              ContainsRegex(R"(catching up \[.*% of 1,100 changes)"));
}

TEST_F(CliReplicationTest, FollowsAWriterWithoutPollingUntilASignalStopsIt) {
  Store source = open({.sync = Sync::no});
  for (const int signal : {SIGINT, SIGTERM}) {
    BackgroundProcess follower(make_replicate_command());
    ASSERT_TRUE(wait_for_output(follower, "caught up"));
    Store reader = Store::open(target, {.read_only = true});
    fill_store(source, 200, 10);
    EXPECT_TRUE(wait_until_idle(follower));
    source.set("k", std::to_string(signal));
    EXPECT_TRUE(wait_until([&] { return reader.get("k") == std::to_string(signal); }));
    const std::string sequence = std::to_string(source.stats().sequence);
    EXPECT_THAT(follower.finish(signal),
                FieldsAre(0, "", EndsWith("stopped at sequence " + sequence + "\n")));
  }
}

TEST_F(CliReplicationTest, InvalidSourceCreatesNoTarget) {
  dir = temp_directory.get_path() / "a\n\x1b[2J";
  EXPECT_THAT(replicate_once({"--reseed"}),
              AllOf(fails_with("no store"), fails_with(R"(a\n\x1b[2J)")));
  open().close();
  EXPECT_THAT(replicate_once({"--eviction", "allkeys-lru"}), fails_with("needs max_disk"));
  EXPECT_EQ(std::distance(fs::directory_iterator(temp_directory.get_path()), {}), 1);
}

TEST_F(CliReplicationTest, DivergenceErrorReportsCauseAndSuggestsReseed) {
  open().set("source", "v");
  Store::open(target).set("target", "v");
  const StoreContents before = read_store_contents(target);
  EXPECT_THAT(replicate_once(), AllOf(fails_with("another store"), fails_with("--reseed")));
  EXPECT_EQ(read_store_contents(target), before);
  EXPECT_THAT(replicate_once({"--reseed"}), FieldsAre(0, "", HasSubstr("seeded")));
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));
}

TEST_F(CliReplicationTest, StallIsLoggedAndVisibleInStatsUntilQuotaIsRaised) {
  Store source = open();
  ASSERT_EQ(replicate_once({"--max-keys", "30"}).status, 0);
  fill_store(source, 100, 10);
  EXPECT_THAT(replicate_once(), fails_with("max_keys"));

  BackgroundProcess follower(make_replicate_command());
  ASSERT_TRUE(wait_for_output(follower, "stalled at sequence 30: "));
  EXPECT_THAT(run_on_target({"stats"}).out,
              ContainsRegex("role +replica .*lag_records +70 .*lag_seconds +[0-9]+\\.[0-9]{3} .*"
                            "last_contact +(just now|[0-9a-z]+ ago)  20"));
  EXPECT_THAT(run_on_target({"stats", "--json"}).out,
              ContainsRegex(R"("role":"replica","lag_records":70,"lag_seconds":[0-9.]+,)"
                            R"("last_contact_ms":[0-9]{13},)"));
  EXPECT_THAT(run_on_target({"stats", "--prometheus"}).out,
              AllOf(HasSubstr("role=\"replica\"} 1\n"), ContainsRegex("_lag_records[^ \n]+ 70\n"),
                    ContainsRegex("_last_contact_timestamp_seconds[^ \n]+ [0-9]{10}")));
  EXPECT_THAT(follower.finish(SIGTERM), FieldsAre(0, "", HasSubstr("max_keys")));

  EXPECT_THAT(replicate_once({"--max-keys", "unlimited"}), FieldsAre(0, "", HasSubstr("resuming")));
  EXPECT_THAT(run_on_target({"stats", "--json"}).out,
              ::testing::AllOf(HasSubstr(R"("lag_records":0,)"),
                               ::testing::Not(HasSubstr(R"("lag_seconds":0.0,)"))));
}

TEST_F(CliReplicationTest, PromoteMakesAReplicaWritableOnceItHasStoppedFollowing) {
  EXPECT_THAT(run_on_target({"promote"}), fails_with("no store"));
  open().set("k", "v");
  BackgroundProcess follower(make_replicate_command());
  ASSERT_TRUE(wait_for_output(follower, "caught up"));
  EXPECT_THAT(run_on_target({"promote"}),
              fails_with("process " + std::to_string(follower.get_pid())));
  follower.finish(SIGTERM);
  EXPECT_THAT(run_on_target({"set", "k", "new"}), fails_with("replica"));
  EXPECT_EQ(run_on_target({"promote"}), make_success_with_log("promoted at sequence 1"));
  EXPECT_THAT(run_on_target({"promote"}), fails_condition("a primary already"));
  EXPECT_EQ(run_on_target({"set", "k", "new"}), make_success());
}

TEST_F(CliReplicationTest, OtherProcessesReadOldDataDuringFullResync) {
  Store source = open();
  source.set("old", "v");
  Replica replica = Replica::open(target);
  catch_up(replica, dir);
  load_replacement(source, 3000, 1_KiB);
  int check_count = 0;
  const auto check_reader = [&](std::uint64_t keys_done, std::uint64_t total) {
    if (keys_done == total) return;
    ++check_count;
    EXPECT_EQ(run_on_target({"keys"}), make_success("old\n"));
  };
  EXPECT_EQ(catch_up(replica, dir, {.on_progress = check_reader}), kResynced);
  EXPECT_GT(check_count, 0);
  EXPECT_THAT(run_on_target({"get", "old"}), fails_condition("no such key"));
}

TEST_F(CliReplicationTest, FiftyKillsCauseNoDuplicateGapOrFullResync) {
  constexpr std::uint64_t kKeys = 300;
  const auto make_value = [](std::uint64_t batch) { return make_random_bytes(batch, 100); };
  Store source = open({.log_retention = 1_GiB});
  ASSERT_EQ(replicate_once({"--log-retention", "1gb"}).status, 0);
  Random random(1);
  std::uint64_t batches = 0;
  std::uint64_t kept = 0;
  for (int round = 0; round < 50; ++round) {
    SCOPED_TRACE(round);
    // The small max_memory forces frequent checkpoints.
    BackgroundProcess follower(make_replicate_command({"--max-memory", "128kb"}));
    // In the other rounds, the kill interrupts startup or recovery.
    if (round % 5 != 0) {
      ASSERT_TRUE(wait_for_output(follower, "resuming"));
    }
    for (std::uint64_t remaining = random.next() % 2000; remaining > 0; --remaining, ++batches) {
      source.batch([&](Batch& batch) {
        batch.set(make_key(batches % kKeys), make_value(batches));
        batch.increment("batches");
      });
    }
    ASSERT_THAT(follower.finish(SIGKILL), FieldsAre(128 + SIGKILL, "", Not(HasSubstr("seed"))));

    StoreContents contents = read_store_contents(target);
    ASSERT_GE(contents.position.sequence, 2 * kept);
    kept = contents.position.sequence / 2;
    std::map<std::string, Item> expected;
    for (std::uint64_t batch = kept - std::min(kept, kKeys); batch < kept; ++batch) {
      expected[make_key(batch % kKeys)].value = make_value(batch);
      expected["batches"].value = std::to_string(kept);
    }
    ASSERT_TRUE(contents.items == expected) << contents;
  }
  EXPECT_GT(kept, 0);
  EXPECT_THAT(replicate_once(), FieldsAre(0, "", Not(HasSubstr("seed"))));
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));

  Feed copied = Feed::open(target);
  for (std::uint64_t sequence = 1; sequence <= 2 * batches; ++sequence) {
    ASSERT_EQ(copied.next().value().sequence, sequence);
  }
  EXPECT_FALSE(copied.next());
}

// Files are read through mappings or system calls, so these two counters cover all reads.
struct ReadCost {
  std::int64_t page_faults;
  std::int64_t bytes_read;

  // Includes the child processes that have been reaped.
  static ReadCost read_counters() {
    rusage usage{};
    ::getrusage(RUSAGE_CHILDREN, &usage);
    return {usage.ru_minflt + usage.ru_majflt,
            static_cast<std::int64_t>(read_proc_counter("/proc/self/io", "rchar:"))};
  }

  ReadCost operator-(const ReadCost& other) const {
    return {page_faults - other.page_faults, bytes_read - other.bytes_read};
  }
};

TEST_F(CliReplicationTest, CatchUpCostDoesNotGrowWithAMillionKeys) {
  const auto measure_command = [](const ArgumentList& arguments) {
    const ReadCost before = ReadCost::read_counters();
    EXPECT_THAT(run_process(arguments), FieldsAre(0, "", Not(HasSubstr("seed"))));
    return ReadCost::read_counters() - before;
  };
  const auto measure_catch_up = [&](std::uint64_t keys) {
    fs::remove_all(dir);
    fs::remove_all(target);
    Store source = open();
    load_replacement(source, keys, 64);
    EXPECT_EQ(replicate_once().status, 0);
    for (std::uint64_t key = 0; key < keys; key += keys / 1000) source.set(make_key(key), "new");
    const ReadCost cost = measure_command(make_replicate_command({"--once"}));
    Store copy = Store::open(target, {.read_only = true});
    EXPECT_EQ(copy.size(), keys);
    EXPECT_EQ(copy.get(make_key(keys - keys / 1000)), "new");
    return cost;
  };
  const ReadCost baseline = measure_catch_up(20'000);
  const ReadCost extra = measure_catch_up(1'000'000) - baseline;
  const ReadCost full_scan = measure_command(make_command({"check"})) - baseline;
  std::cout << "page faults: " << baseline.page_faults << " with 20,000 keys, " << extra.page_faults
            << " more with a million, " << full_scan.page_faults << " more to read them all\n";
  EXPECT_LT(extra.page_faults, full_scan.page_faults / 10);
  EXPECT_LT(extra.bytes_read, 1_MiB);
}

TEST_F(CliReplicationTest, LogFollowPrintsNewChangesWithoutPolling) {
  Store source = open({.sync = Sync::no});
  fill_store(source, 2, 1);
  BackgroundProcess log(make_command({"log", "--from", "2", "--follow"}));
  std::string expected = "2 SET key:1 (1 B, no deadline)\n";
  Random random(1);
  // The last append of a burst goes through the mapping, and no sync or later append raises an
  // inotify event for it.
  for (std::uint64_t round = 0, sequence = 2; round < 50; ++round) {
    ASSERT_TRUE(wait_until([&] { return log.read_stdout() == expected; })) << round;
    for (std::uint64_t remaining = 1 + random.next() % (round % 2 == 0 ? 1 : 300); remaining > 0;
         --remaining) {
      source.set("k", "");
      expected += std::to_string(++sequence) + " SET k (0 B, no deadline)\n";
    }
  }
  EXPECT_TRUE(wait_until_idle(log));
}

TEST_F(CliReplicationTest, IdleLogFollowExitsWhenPipeCloses) {
  open().set("k", "v");
  EXPECT_EQ(run_process(wrap_in_shell(R"(timeout 60 sh -c '"$@" | head -n 1' sh "$@")",
                                      make_command({"log", "--follow", "--json"}))),
            make_success(R"({"seq":1,"op":"SET","key":"k","value":"v"})"
                         "\n"));
}

TEST_F(CliReplicationTest, LogFollowFailsBeyondEndOrAfterReplacingLoad) {
  Store source = open();
  source.set("k", "v");
  EXPECT_THAT(run({"log", "--from", "3", "--follow"}), fails_with("past the end of the log"));
  BackgroundProcess log(make_command({"log", "--follow"}));
  ASSERT_TRUE(wait_until([&] { return !log.read_stdout().empty(); }));
  load_replacement(source, 20, 100_KiB);
  ASSERT_TRUE(wait_for_output(log, "has reset it"));
  EXPECT_EQ(log.finish().status, 2);
}

}  // namespace
}  // namespace ttlstore::test
