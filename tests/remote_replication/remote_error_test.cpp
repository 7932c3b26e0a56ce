// Replicas with the wrong source, and invalid requests and messages.
#include "harness/redis_server.hpp"
#include "net/certificate.hpp"
#include "remote_replication/protocol.hpp"
#include "remote_replication/remote_fixture.hpp"

namespace ttlstore::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

TEST_F(RemoteReplicaTest, RejectsUnrelatedStoreWithoutReseed) {
  Store::open(target).set("existing", "v");
  const StoreContents before = read_store_contents(target);
  start_source();
  source->call({"SET", "k", "v"});
  EXPECT_THAT(run_process(make_replicate_command()), fails_with("another store"));
  EXPECT_THAT(StoreServer(target, {"--replica-of", get_proxy_address()}).finish(),
              fails_with("(--reseed)"));
  EXPECT_EQ(read_store_contents(target), before);
  const StoreServer reseeded(target, {"--replica-of", get_proxy_address(), "--reseed"});
  EXPECT_TRUE(wait_until_converged(target));
}

TEST_F(RemoteReplicaTest, RejectsEmptySourceAfterInitialReseed) {
  start_source();
  source->call({"SET", "k", "v"});
  BackgroundProcess follower(make_replicate_command({"--reseed"}));
  ASSERT_TRUE(wait_for_output(follower, "caught up"));
  const StoreContents before = read_store_contents(target);
  dir = sibling;
  start_source();
  EXPECT_THAT(follower.finish(), fails_with("the source is empty"));
  EXPECT_EQ(read_store_contents(target), before);
}

TEST_F(RemoteReplicaTest, RejectsSourceRestoredFromOlderCopy) {
  Store::open(dir).set("k", "old");
  fs::copy(dir, sibling);
  Store::open(dir).set("k", "new");
  start_source();
  ASSERT_EQ(replicate_once().status, 0);
  dir = sibling;
  start_source();
  source->call({"SET", "k", "other"});
  EXPECT_THAT(replicate_once(), fails_with("older copy"));
  EXPECT_EQ(read_store_contents(target).items.at("k").value, "new");
}

TEST_F(RemoteReplicaTest, ServerRejectsItselfAsSource) {
  StoreServer server(target, {"--replica-of", get_proxy_address()});
  proxy.redirect(server.get_port_number());
  EXPECT_THAT(server.finish(), fails_with("cannot follow itself"));
}

TEST_F(RemoteReplicaTest, ReportsInvalidSourceAddress) {
  EXPECT_THAT(replicate_once(), fails_with(get_proxy_address()));
  EXPECT_THAT(replicate_once({}, "ttlstore://127.0.0.1:x"), fails_with("SOURCE: the port"));
  EXPECT_THAT(run_process({get_program_path("ttlstore"), "replicate", dir, get_proxy_address()}),
              fails_with("--replica-of"));
  EXPECT_FALSE(fs::exists(target));

  const bench::RedisServer redis(scratch.get_path(), {.on_loopback = true});
  proxy.redirect(redis.get_port());
  EXPECT_THAT(run_process(make_replicate_command()), fails_with("use redis://"));
}

TEST_F(RemoteReplicaTest, DoesNotSendPlaintextPasswordToTlsPort) {
  const Certificate certificate = make_certificate(scratch.get_path() / "server");
  start_source({"--tls-cert", certificate.file, "--tls-key", certificate.key});
  EXPECT_THAT(run_process(wrap_in_shell(R"(TTLSTORE_PASSWORD=secret "$@")",
                                        make_replicate_command({"--once"}))),
              fails_with("if it uses TLS, give ttlstores://127.0.0.1:"));
  EXPECT_EQ(proxy.get_bytes_to_server(), serving::encode_array({"PING"}).size());
}

TEST_F(RemoteReplicaTest, RedactsPasswordInUnexpectedArgument) {
  const std::string with_password =
      "ttlstore://:secret@127.0.0.1:" + std::to_string(proxy.get_port());
  EXPECT_THAT(replicate_once({with_password}),
              AllOf(fails_with("'ttlstore://...@127.0.0.1:"), Not(fails_with("secret"))));
  EXPECT_THAT(replicate_once({"--password=secret"}),
              AllOf(fails_with("unknown option '--password'"), Not(fails_with("secret"))));
}

TEST_F(RemoteReplicaTest, InvalidRequestReturnsFailureAndNoData) {
  start_source();
  const std::string valid = remote_replication::encode_request({}).back();
  EXPECT_THAT(source->call({"TTLSYNC", "2", valid}).text, HasSubstr("upgrade"));
  EXPECT_THAT(source->call({"TTLSYNC"}).text, HasSubstr("invalid replication request"));
  for (const std::string& invalid :
       {std::string(), valid.substr(1), valid + "x",
        remote_replication::encode_request({remote_replication::RequestType{3}}).back()}) {
    EXPECT_THAT(source->call({"TTLSYNC", "1", invalid}).text,
                HasSubstr("invalid replication request"));
  }
}

TEST(RemoteMessageTest, DetectsEveryCorruptByte) {
  std::string wire;
  remote_replication::append_message(wire,
                                     {remote_replication::Message::Kind::chunk_end, "payload"});
  ASSERT_TRUE(wire.starts_with("$16\r\n"));
  const std::string valid = wire.substr(5, 16);
  EXPECT_EQ(remote_replication::decode_message(valid).value().payload, "payload");
  for (std::size_t offset = 0; offset < valid.size(); ++offset) {
    std::string corrupt = valid;
    ++corrupt[offset];
    EXPECT_FALSE(remote_replication::decode_message(corrupt));
    EXPECT_FALSE(remote_replication::decode_message(valid.substr(0, offset)));
  }
}

}  // namespace
}  // namespace ttlstore::test
