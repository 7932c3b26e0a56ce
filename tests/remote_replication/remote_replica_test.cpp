// Remote replication from a valid source.
#include <csignal>
#include <future>

#include "net/certificate.hpp"
#include "remote_replication/remote_fixture.hpp"
#include "support/contents.hpp"

namespace ttlstore::test {
namespace {

using ::testing::AllOf;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::Not;

::testing::Matcher<ProcessResult> succeeds_with_message(const std::string& text) {
  return FieldsAre(0, "", HasSubstr(text));
}

TEST_F(RemoteReplicaTest, NewReplicaRunsFullResyncThenResumes) {
  const auto change_source = [&](std::uint64_t seed) {
    source.reset();
    Store store = Store::open(dir);
    transfer::set_all(store, transfer::make_edge_case_entries(seed, 300, kYear2100));
    store.set("several fragments", make_random_bytes(seed, 3_MiB));
    store.set("several chunks", make_random_bytes(seed, 5_MiB));
    store.close();
    start_source();
  };
  change_source(1);
  EXPECT_THAT(replicate_once(),
              succeeds_with_message("seeding from a snapshot: the target is new"));
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));
  change_source(2);
  EXPECT_THAT(replicate_once(),
              AllOf(succeeds_with_message("resuming"), Not(succeeds_with_message("seed"))));
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));
}

TEST_F(RemoteReplicaTest, CompressesSnapshotsAndChanges) {
  start_source();
  for (const char* key : {"seeded", "logged"}) {
    source->call({"SET", key, std::string(1_MiB, 'x')});
    ASSERT_THAT(replicate_once(), succeeds_with_message("caught up"));
  }
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));
  EXPECT_LT(proxy.get_bytes_to_clients(), 20_KiB);
}

TEST_F(RemoteReplicaTest, RunsFullResyncAfterSourceLogIsTrimmed) {
  start_source();
  source->call({"SET", "old", "v"});
  BackgroundProcess follower(make_replicate_command());
  ASSERT_TRUE(wait_for_output(follower, "caught up"));
  proxy.redirect(0);
  source.reset();
  Store store = Store::open(dir);
  store.erase("old");
  trim_log(store);
  store.close();
  start_source();
  EXPECT_TRUE(wait_for_output(follower, "no longer contains"));
  EXPECT_TRUE(wait_until_converged(target));
}

TEST_F(RemoteReplicaTest, InterruptedFullResyncIsDiscardedAndRetried) {
  start_source();
  source->call({"SET", "k", make_random_bytes(1, 2_MiB)});
  proxy.disconnect_after(1_MiB);
  EXPECT_THAT(replicate_once(), fails_with(get_proxy_address()));
  EXPECT_TRUE(read_store_contents(target).items.empty());
  proxy.disconnect_after(1_MiB);
  BackgroundProcess follower(make_replicate_command());
  EXPECT_TRUE(wait_for_output(follower, "seeding", 2));
  EXPECT_TRUE(wait_until_converged(target));
}

TEST_F(RemoteReplicaTest, ClearsProgressBarBeforeReportingDisconnect) {
  start_source();
  source->call({"SET", "k", make_random_bytes(1, 3_MiB)});
  proxy.disconnect_after(2_MiB);
  auto follower = std::async(std::launch::async, run_on_terminal, make_replicate_command());
  EXPECT_TRUE(wait_until_converged(target));
  dir = sibling;  // The follower rejects this source and exits.
  start_source();
  const std::string output = follower.get().out;
  EXPECT_THAT(output, ::testing::ContainsRegex("seeding \\[[^\n]*\r[^\n]*trying again"));
  EXPECT_THAT(output, Not(::testing::ContainsRegex("seeding \\[[^\r]*ttlstore: ")));
}

TEST_F(RemoteReplicaTest, FragmentsLargeBatches) {
  start_source();
  const BackgroundProcess follower(make_replicate_command());
  ASSERT_TRUE(wait_for_output(follower, "caught up"));
  for (const std::size_t size : {255_KiB, 256_KiB, 767_KiB, 768_KiB, 2_MiB}) {
    source->call({"SET", make_key(size), make_random_bytes(size, size)});
  }
  EXPECT_TRUE(wait_until_converged(target));
  EXPECT_THAT(follower.read_stderr(), Not(HasSubstr("corrupt")));
}

TEST_F(RemoteReplicaTest, ExitsCleanlyOnSignalAfterDisconnect) {
  start_source();
  source->call({"SET", "k", make_random_bytes(1, 2_MiB)});
  proxy.disconnect_after(1_MiB);
  BackgroundProcess follower(make_replicate_command());
  ASSERT_TRUE(wait_for_output(follower, "trying again"));
  EXPECT_THAT(follower.finish(SIGTERM), succeeds_with_message("stopped"));
  EXPECT_THAT(replicate_once(), succeeds_with_message("caught up"));
  EXPECT_EQ(read_store_contents(target), read_store_contents(dir));
}

TEST_F(RemoteReplicaTest, SendsHeartbeatsAndDetectsStalledConnection) {
  start_source();
  BackgroundProcess follower(make_replicate_command({"--timeout", "500ms"}));
  ASSERT_TRUE(wait_for_output(follower, "caught up"));
  // On an idle connection, only heartbeats can increase the byte count repeatedly.
  std::uint64_t connection = 0;
  std::uint64_t bytes = 0;
  int heartbeat_count = 0;
  EXPECT_TRUE(wait_until([&] {
    if (std::exchange(connection, proxy.get_connection_count()) != connection) heartbeat_count = 0;
    return std::exchange(bytes, proxy.get_bytes_to_clients()) != bytes && ++heartbeat_count == 8;
  }));
  proxy.stall();
  source->call({"SET", "k", "v"});
  EXPECT_TRUE(wait_for_output(follower, "has not responded"));
  EXPECT_TRUE(wait_until_converged(target));
}

TEST_F(RemoteReplicaTest, StalledReplicaDoesNotBlockPrimaryOrOtherReplicas) {
  start_source();
  BackgroundProcess follower(make_replicate_command({"--timeout", "1h"}));
  ASSERT_TRUE(wait_for_output(follower, "caught up"));
  proxy.stall();
  for (int key = 0; key < 30; ++key) {
    ASSERT_EQ(source->call({"SET", make_key(key), make_random_bytes(key, 1_MiB)}).text, "OK");
  }
  const StoreServer other(sibling, {"--replica-of", source->get_address()});
  EXPECT_TRUE(wait_until_converged(sibling));
  EXPECT_EQ(source->finish(SIGTERM).status, 0);
  EXPECT_THAT(follower.finish(SIGTERM), succeeds_with_message("stopped"));
}

TEST_F(RemoteReplicaTest, ResumesWhenSourceFitsReplicaQuota) {
  start_source();
  BackgroundProcess follower(make_replicate_command({"--max-keys", "2"}));
  ASSERT_TRUE(wait_for_output(follower, "caught up"));
  source->call({"MSET", "a", "1", "b", "2", "c", "3"});
  ASSERT_TRUE(wait_for_output(follower, "stalled"));
  source->call({"DEL", "a"});
  EXPECT_TRUE(wait_until_converged(target));
}

TEST_F(RemoteReplicaTest, ChainedReplicasPropagateFullResyncAndSurviveFailover) {
  // The replicas start before the primary, so `last` sees the full resync of `middle` as a log
  // reset.
  StoreServer middle(target, {"--replica-of", get_proxy_address()});
  StoreServer last(sibling, {"--replica-of", middle.get_address()});
  ASSERT_TRUE(wait_for_output(last, "caught up"));
  EXPECT_THAT(middle.call({"INFO", "replication"}).text, HasSubstr("master_link_status:down"));
  Store::open(dir).set("seeded", "v", kYear2100);
  start_source();
  ASSERT_TRUE(wait_until_converged(sibling));
  source->call({"SET", "logged", "v"});
  ASSERT_TRUE(wait_until_converged(sibling));
  EXPECT_EQ(last.call({"PEXPIRETIME", "seeded"}).integer, kYear2100.time_since_epoch().count());
  EXPECT_THAT(last.call({"SET", "k", "v"}).text, HasSubstr("READONLY"));
  EXPECT_THAT(middle.call({"INFO", "replication"}).text,
              AllOf(HasSubstr("role:slave"), HasSubstr("master_link_status:up"),
                    HasSubstr("state=online,offset=2")));

  EXPECT_EQ(last.finish(SIGTERM).status, 0);
  EXPECT_EQ(middle.finish(SIGTERM).status, 0);
  source.reset();
  ASSERT_EQ(run_process({get_program_path("ttlstore"), "promote", target}).status, 0);
  const StoreServer promoted(target);
  promoted.call({"SET", "new", "v"});
  for (const fs::path& directory : {dir, sibling}) {
    const StoreServer follower(directory, {"--replica-of", promoted.get_address()});
    EXPECT_TRUE(wait_for_output(follower, "caught up"));
    EXPECT_THAT(follower.read_stderr(), HasSubstr("resuming"));
    EXPECT_EQ(read_store_contents(directory), read_store_contents(target));
  }
}

TEST_F(RemoteReplicaTest, SupportsPasswordsTlsAndUnixSockets) {
  const Certificate certificate = make_certificate(scratch.get_path() / "server");
  const std::string password = scratch.get_path() / "password";
  const std::string socket = scratch.get_path() / "socket";
  transfer::write_file(password, "secret\r\n");
  Store::open(dir).set("k", make_random_bytes(1, 2_MiB));
  start_source({"--password-file", password, "--tls-cert", certificate.file, "--tls-key",
                certificate.key, "--unix-socket", socket});
  const std::string secure = "ttlstores://localhost:" + std::to_string(proxy.get_port());

  EXPECT_THAT(run_process(make_replicate_command({"--password-file", password}, secure)),
              fails_with("not trusted"));
  EXPECT_THAT(run_process(make_replicate_command({"--tls-ca", certificate.file}, secure)),
              fails_with("needs a password; give --password-file or TTLSTORE_PASSWORD"));
  EXPECT_THAT(StoreServer(target, {"--replica-of", "ttlstore+unix://" + socket}).finish(),
              fails_with("give --source-password-file or TTLSTORE_SOURCE_PASSWORD"));
  EXPECT_THAT(replicate_once({}, "ttlstore+unix://:guess@" + socket),
              AllOf(fails_with("rejected the password"), Not(fails_with("guess"))));
  EXPECT_THAT(replicate_once({"--tls-ca", certificate.file}), fails_with("need a ttlstores://"));
  EXPECT_TRUE(read_store_contents(target).items.empty());

  EXPECT_THAT(
      run_process(wrap_in_shell(R"(TTLSTORE_PASSWORD=secret "$@")",
                                make_replicate_command({"--once"}, "ttlstore+unix://" + socket))),
      succeeds_with_message("seeded"));
  const StoreServer replica(sibling, {"--replica-of", secure, "--source-password-file", password,
                                      "--source-tls-ca", certificate.file});
  EXPECT_TRUE(wait_until_converged(target));
  EXPECT_TRUE(wait_until_converged(sibling));
}

}  // namespace
}  // namespace ttlstore::test
