// Tests RespClient against a real redis-server.
#include "net/resp_client.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <future>

#include "harness/redis_server.hpp"
#include "net/certificate.hpp"
#include "net/proxy.hpp"
#include "net/retry.hpp"
#include "support/fixture.hpp"

namespace ttlstore::test {
namespace {

using net::ConnectionError;
using net::RespClient;

class RespClientTest : public ::testing::Test {
 protected:
  [[nodiscard]] net::ConnectionOptions make_options(
      const std::string& before_port = "redis://127.0.0.1") const {
    return {net::parse_address(before_port + ":" + std::to_string(proxy.get_port()))};
  }

  [[nodiscard]] net::ConnectionOptions make_tls_options(const std::string& host,
                                                        const net::TlsFiles& files) const {
    net::ConnectionOptions options = make_options("rediss://" + host);
    options.tls = net::TlsContext::create_for_client(files);
    return options;
  }

  void switch_to_tls(const Certificate& server_certificate, const Certificate& clients,
                     const char* checks_clients) {
    redis.call({"CONFIG", "SET", "port", "0"});
    redis.call({"CONFIG", "SET", "tls-cert-file", server_certificate.file.native(), "tls-key-file",
                server_certificate.key.native(), "tls-ca-cert-file", clients.file.native(),
                "tls-auth-clients", checks_clients, "tls-port", std::to_string(redis.get_port())});
  }

  [[nodiscard]] std::string ping(const net::ConnectionOptions& options) const {
    return RespClient(options, stop).call({"PING"}).text;
  }

  TempDirectory scratch;
  bench::RedisServer redis{scratch.get_path(), {.on_loopback = true}};
  Proxy proxy{redis.get_port()};
  CancellationEvent stop;
};

TEST_F(RespClientTest, ReadsPipelinedRepliesInOrder) {
  using enum net::Reply::Kind;
  RespClient connection({net::parse_address("redis+unix://" + redis.get_socket_path().string())},
                        stop);
  const std::string large = make_random_bytes(1, 3_MiB);
  connection.enqueue({"SET", "large", large});
  for (int count = 0; count < 50'000; ++count) connection.enqueue({"INCR", "n"});
  connection.enqueue({"MGET", "large", "absent"});
  connection.enqueue({"INCR", "large"});

  EXPECT_EQ(connection.read_reply().kind, status);
  for (int count = 1; count <= 50'000; ++count) ASSERT_EQ(connection.read_reply().integer, count);
  const net::Reply both = connection.read_reply();
  ASSERT_EQ(both.elements.size(), 2);
  EXPECT_TRUE(both.elements[0].text == large);
  EXPECT_EQ(both.elements[1].kind, nil);
  EXPECT_TRUE(connection.read_reply().is_error());
}

TEST_F(RespClientTest, InterleavesRepliesAndRawReads) {
  RespClient connection(make_options(), stop);
  for (int round = 0; round < 3000; ++round) connection.enqueue({"ECHO", make_key(round)});
  for (int round = 0; round < 3000; ++round) {
    std::string echo;
    if (round % 3 == 1) {
      connection.read_exactly(std::stoul(connection.read_line().substr(1)), echo);
      ASSERT_EQ(connection.read_line(), "");
    } else {
      echo = connection.read_reply().text;
    }
    ASSERT_EQ(echo, make_key(round));
  }
  EXPECT_FALSE(connection.wait_readable(1ms));
  EXPECT_EQ(connection.call({"PING"}).text, "PONG");
}

TEST_F(RespClientTest, AuthenticationFailureIsNotRetryable) {
  EXPECT_ERROR(ping(make_options("redis://:secret@127.0.0.1")), Errc::invalid_argument,
               "has no password");
  redis.call({"ACL", "SETUSER", "ann", "on", ">hers", "+@all"});
  redis.call({"CONFIG", "SET", "requirepass", "secret"});
  EXPECT_ERROR(ping(make_options()), Errc::invalid_argument, "needs a password");
  EXPECT_ERROR(ping(make_options("redis://:hers@127.0.0.1")), Errc::invalid_argument,
               "rejected the password");
  EXPECT_EQ(ping(make_options("redis://:secret@127.0.0.1")), "PONG");
  EXPECT_EQ(
      RespClient(make_options("redis://ann:hers@127.0.0.1"), stop).call({"ACL", "WHOAMI"}).text,
      "ann");
}

TEST_F(RespClientTest, TlsVerifiesTheCertificateAndItsName) {
  const Certificate named = make_certificate(scratch.get_path() / "named", "DNS:localhost");
  const Certificate numbered = make_certificate(scratch.get_path() / "numbered", "IP:127.0.0.1");
  switch_to_tls(named, named, "no");
  RespClient connection(make_tls_options("localhost", {.ca_certificates = named.file}), stop);
  EXPECT_FALSE(connection.wait_readable(1ms));
  EXPECT_TRUE(connection.call({"ECHO", make_random_bytes(1, 1_MiB)}).text ==
              make_random_bytes(1, 1_MiB));
  EXPECT_ERROR(ping(make_tls_options("127.0.0.1", {.ca_certificates = named.file})),
               Errc::invalid_argument, "mismatch");
  EXPECT_ERROR(ping(make_tls_options("localhost", {.ca_certificates = numbered.file})),
               Errc::invalid_argument, "not trusted");
  EXPECT_ERROR(ping(make_tls_options("localhost", {})), Errc::invalid_argument, "not trusted");
  EXPECT_THROW(std::ignore = ping(make_options()), ConnectionError);

  switch_to_tls(numbered, named, "yes");
  const net::TlsFiles files{named.file, named.key, numbered.file};
  EXPECT_EQ(ping(make_tls_options("127.0.0.1", files)), "PONG");
  EXPECT_ERROR(ping(make_tls_options("localhost", files)), Errc::invalid_argument, "mismatch");
  EXPECT_ANY_THROW(std::ignore =
                       ping(make_tls_options("127.0.0.1", {.ca_certificates = numbered.file})));
}

TEST_F(RespClientTest, ThrowsOnDisconnectTimeoutAndCancellation) {
  RespClient disconnected(make_options(), stop);
  proxy.disconnect();
  EXPECT_THROW(disconnected.call({"PING"}), ConnectionError);

  net::ConnectionOptions short_timeout = make_options();
  short_timeout.timeout = 50ms;
  EXPECT_THROW(RespClient(short_timeout, stop).call({"BLPOP", "nothing", "0"}), ConnectionError);

  RespClient waiting(make_options(), stop);
  auto wait = std::async(std::launch::async, [&] { return waiting.wait_readable(kNoTimeout); });
  stop.cancel();
  EXPECT_THROW(wait.get(), net::CancelledError);
}

TEST_F(RespClientTest, RetriesUntilServerAcceptsConnection) {
  redis.call({"CONFIG", "SET", "maxclients", "1"});
  int failures = 0;
  std::string reply;
  net::retry_with_backoff(
      stop, [&] { reply = ping(make_options()); },
      [&](const ConnectionError&) {
        if (++failures == 3) redis.call({"CONFIG", "SET", "maxclients", "10"});
      });
  EXPECT_EQ(failures, 3);
  EXPECT_EQ(reply, "PONG");
}

TEST(InvalidServerReplyTest, RejectsHugeLengthInFirstReply) {
  const TempDirectory scratch;
  const net::ConnectionOptions options{{.socket_path = scratch.get_path() / "socket"}};
  sockaddr_un name{AF_UNIX, {}};
  options.address.socket_path.copy(name.sun_path, sizeof name.sun_path - 1);
  const FileDescriptor listener(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  ASSERT_EQ(::bind(listener.get(), reinterpret_cast<sockaddr*>(&name), sizeof name), 0);
  ASSERT_EQ(::listen(listener.get(), 1), 0);
  for (const std::string_view response : {"$2000000000\r\n", "*200000000\r\n"}) {
    auto connection =
        std::async(std::launch::async, [&] { RespClient(options, CancellationEvent()).flush(); });
    const FileDescriptor client(::accept(listener.get(), nullptr, nullptr));
    ASSERT_EQ(::send(client.get(), response.data(), response.size(), MSG_NOSIGNAL),
              std::ssize(response));
    try {
      connection.get();
      ADD_FAILURE() << response;
    } catch (const ConnectionError& error) {
      EXPECT_THAT(error.what(), ::testing::HasSubstr("sent invalid RESP"));
    }
  }
}

TEST(TlsContextTest, ErrorNamesInvalidFile) {
  const TempDirectory scratch;
  const Certificate one = make_certificate(scratch.get_path() / "one");
  const Certificate other = make_certificate(scratch.get_path() / "other");
  const auto create_context = &net::TlsContext::create_for_server;
  EXPECT_ERROR(create_context({}), Errc::invalid_argument, "needs a certificate");
  EXPECT_ERROR(create_context({one.file}), Errc::invalid_argument, "key");
  EXPECT_ERROR(create_context({one.file, other.key}), Errc::invalid_argument, "other.key");
  EXPECT_ERROR(create_context({one.key, one.file}), Errc::invalid_argument, "certificate from");
  EXPECT_ERROR(create_context({one.file, one.key, scratch.get_path() / "none"}),
               Errc::invalid_argument, "No such file");
}

}  // namespace
}  // namespace ttlstore::test
