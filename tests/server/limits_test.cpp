// Authentication, and the limits that isolate clients from each other.
#include <sys/resource.h>

#include <atomic>
#include <csignal>
#include <fstream>

#include "net/certificate.hpp"
#include "server/server_fixture.hpp"

namespace ttlstore::test::serving {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

using ServerLimitsTest = ServerTest;

// Sends `bytes` until the server closes the connection or `total` bytes are sent.
void send_repeatedly(Client& client, const std::string& bytes, std::uint64_t total) {
  try {
    for (std::uint64_t sent = 0; sent < total; sent += bytes.size()) client.send(bytes);
  } catch (const net::ConnectionError&) {
    // The caller checks the reason.
  }
}

TEST_F(ServerLimitsTest, HttpRequestRunsNoCommand) {
  for (const std::string start : {"POST / HTTP/1.1", "GET /k HTTP/1.0", "\r\nSET /k HTTP/1.1",
                                  "PUT /\" HTTP/1.1", "PRI * HTTP/2.0", "host:localhost"}) {
    Client client = connect();
    client.send(start + "\r\nAccept: */*\r\n\r\nSET k v\r\n");
    EXPECT_THAT(client.receive_until_closed(),
                ::testing::AnyOf("", StartsWith("-ERR Protocol error")));
  }
  EXPECT_EQ(store->size(), 0);
  Client client = connect();
  client.send("PING\nSET version HTTP/1.1\nQUIT\n");
  EXPECT_EQ(client.receive_until_closed(), "+PONG\r\n+OK\r\n+OK\r\n");
}

TEST_F(ServerLimitsTest, RejectsCommandsAndLargeRequestsBeforeAuth) {
  settings.password = "sesame";
  settings.login_timeout = 1h;
  Client client = connect();
  for (const char* line : {"PING", "GET k", "INFO", "MULTI", "SUBSCRIBE c", "HELLO 3"}) {
    EXPECT_THAT(client(line), StartsWith("-NOAUTH")) << line;
  }
  for (const char* line : {"AUTH sesam", "AUTH ''", "AUTH root sesame", "HELLO 3 AUTH default x"}) {
    EXPECT_THAT(client(line), StartsWith("-WRONGPASS")) << line;
  }
  client.send(encode_array({"AUTH", "sesame"}) +
              encode_array({"SET", "k", std::string(100'000, 'v')}));
  EXPECT_EQ(client.receive(), kOk);
  EXPECT_EQ(client.receive(), kOk);
  client.send(encode_array({"RESET"}) + encode_array({"GET", "k"}));
  EXPECT_EQ(client.receive(), "+RESET\r\n");
  EXPECT_THAT(client.receive(), StartsWith("-NOAUTH"));
  EXPECT_THAT(connect()("HELLO 3 AUTH default sesame"), StartsWith("%7"));

  for (const std::string& bytes :
       {std::string("*11\r\n"), std::string("*1\r\n$16385\r\n"), std::string(16'385, 'x')}) {
    Client unauthenticated = connect();
    unauthenticated.send(bytes);
    EXPECT_THAT(unauthenticated.receive_until_closed(), StartsWith("-ERR Protocol error"));
  }
}

TEST_F(ServerLimitsTest, EvictsUnauthenticatedClientsBeforeRejectingNewClients) {
  settings.password = "sesame";
  settings.login_timeout = 1h;
  settings.max_clients = 2;
  Client first = connect();
  EXPECT_EQ(first("AUTH sesame"), kOk);
  Client unauthenticated = connect();
  Client second = connect();
  EXPECT_EQ(second("AUTH sesame"), kOk);
  EXPECT_EQ(unauthenticated.receive_until_closed(), "");
  EXPECT_EQ(connect().receive_until_closed(), "-ERR max number of clients reached\r\n");
  EXPECT_EQ(first("PING"), kPong);
}

TEST_F(ServerLimitsTest, ClosesUnauthenticatedClientAfterLoginTimeout) {
  settings.password = "sesame";
  settings.login_timeout = 0s;
  EXPECT_EQ(connect().receive_until_closed(), "");
}

TEST_F(ServerLimitsTest, LoginTimeoutDoesNotApplyAfterReset) {
  settings.password = "sesame";
  settings.login_timeout = 0s;
  std::optional<Client> client;
  ASSERT_TRUE(wait_until([&] {
    try {
      return client.emplace(connect())("AUTH sesame") == kOk;
    } catch (const net::ConnectionError&) {
      return false;  // This client reached the login timeout too.
    }
  }));
  EXPECT_EQ((*client)("RESET"), "+RESET\r\n");
  EXPECT_EQ(connect().receive_until_closed(), "");
  EXPECT_EQ((*client)("AUTH sesame"), kOk);
}

TEST_F(ServerLimitsTest, PartialRequestResetsIdleTime) {
  Client observer = connect();
  Client slow = connect();
  const std::string id = slow("CLIENT ID").substr(1);
  const auto seconds = [&](const std::string& field) {
    const std::string line = observer("CLIENT LIST ID " + id);
    return std::stoi(line.substr(line.find(field) + field.size()));
  };
  slow.send("*2\r\n$4\r\nECHO\r\n$100000000\r\n");
  ASSERT_TRUE(wait_until([&] { return seconds(" idle=") >= 2; }));
  EXPECT_TRUE(wait_until([&] {
    slow.send("more");
    return seconds(" idle=") < 2;
  }));
}

TEST_F(ServerLimitsTest, SlowPipelineYieldsToOtherClients) {
  Client busy = connect();
  Client other = connect();
  other.call({"SET", "k", std::string(6000, 'v')});
  // The batch blocks the server until both clients have sent their commands.
  store->batch([&](Batch&) {
    busy.send("INCR n\n" + repeat_string("LCS k k LEN\n", 4) + "INCR n\n");
    other.send("INCR n\n");
  });
  EXPECT_NE(other.receive(), encode_integer(3));
}

TEST_F(ServerLimitsTest, ClosesIdleClientAfterConfiguredTimeout) {
  Client subscriber = connect();
  subscriber("SUBSCRIBE c");
  Client client = connect();
  EXPECT_EQ(client("CONFIG SET timeout 1"), kOk);
  EXPECT_EQ(client.receive_until_closed(), "");
  EXPECT_EQ(subscriber("PING"), encode_array({"pong", ""}));
}

TEST_F(ServerLimitsTest, AcceptsEntirePipelineBeforeClientReads) {
  Client client = connect();
  const std::string value(1000, 'v');
  client.send(repeat_string(encode_array({"SET", "k", value}) + encode_array({"GET", "k"}), 5000));
  for (int pair = 0; pair < 5000; ++pair) {
    ASSERT_EQ(client.receive(), kOk);
    ASSERT_EQ(client.receive(), encode_bulk(value));
  }
}

TEST_F(ServerLimitsTest, EvictsClientOverMemoryLimit) {
  settings.max_client_memory = 1_MiB;
  settings.stall_timeout = 0s;
  Client observer = connect();
  store->set("big", std::string(200'000, 'v'));
  const std::string argument(1000, 'w');
  const std::pair<std::string, std::string> cases[] = {
      {"*1000000\r\n", encode_bulk(argument)},
      {"MULTI\n", encode_array({"SET", "k", argument})},
      {"", encode_array({"MGET", "big", "big", "big", "big", "big", "big"})},
      {"", repeat_string("GET big\n", 1000)}};
  for (int evicted = 0; const auto& [start, more] : cases) {
    Client client = connect();
    client.send(start);
    send_repeatedly(client, more, 1_GiB);
    EXPECT_EQ(observer.get_info_field("evicted_clients"), std::to_string(++evicted));
    EXPECT_EQ(observer.get_info_field("mem_clients_normal"), "0");
  }
}

TEST_F(ServerLimitsTest, EvictsSubscriberThatNeverReads) {
  settings.keyspace_events = "Ex";
  Client client = connect();
  Client subscriber = connect();
  subscriber("SUBSCRIBE __keyevent@0__:expired");
  const std::string key(max_key_size, 'k');
  EXPECT_TRUE(wait_until([&] {
    for (int round = 0; round < 50; ++round) {
      store->set(key, "", 1ms);
      clock->advance(1ms);
      std::ignore = store->contains(key);
    }
    return client.get_info_field("evicted_clients") == "1";
  }));
  EXPECT_EQ(client.get_info_field("pubsub_channels"), "0");
}

TEST_F(ServerLimitsTest, StreamAppliesBackpressureWithoutBlockingOtherClients) {
  static std::atomic<std::uint64_t> produced;
  produced = 0;
  settings.password = "sesame";
  settings.login_timeout = 1h;
  settings.stream_commands = {{"endless",
                               [](const ArgumentList&, server::Stream& stream) {
                                 while (stream.write(std::string(64_KiB, 's'))) produced += 64_KiB;
                               }},
                              {"brief", [](const ArgumentList& arguments, server::Stream& stream) {
                                 std::ignore =
                                     stream.write(arguments[1]) && stream.wait_for_input();
                                 throw std::runtime_error("no\nmore");
                               }}};
  Client slow = connect();
  EXPECT_THAT(slow("ENDLESS"), StartsWith("-NOAUTH"));
  slow.send("AUTH sesame\nENDLESS\n");
  EXPECT_TRUE(wait_until([] { return produced >= 512_KiB; }));
  Client other = connect();
  other.send("AUTH sesame\nBRIEF words\nignored\n");
  EXPECT_EQ(other.receive_until_closed(), "+OK\r\nwords-ERR no more\r\n");
  EXPECT_LT(produced, 8_MiB);
}

using ServerProgramTest = StoreTest;

TEST_F(ServerProgramTest, BoundsMemoryAndStaysAvailableWith1000StalledClients) {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  if (files.rlim_max < 8192 || ::setrlimit(RLIMIT_NOFILE, &files) != 0) {
    GTEST_SKIP() << "the test requires a limit of 8192 open files";
  }
  ServerProcess server(dir);
  Client valid_client = server.connect();
  EXPECT_EQ(valid_client.call({"SET", "big", std::string(1_MiB, 'v')}), kOk);
  std::vector<Client> partial_senders;
  for (int index = 0; index < 1000; ++index) {
    partial_senders.push_back(server.connect());
    partial_senders.back().send("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$" +
                                std::string(index % 2 == 0 ? "536870912" : "8") + "\r\nhalf");
  }
  Client non_reading = server.connect();
  non_reading.send(repeat_string("GET big\r\n", 100'000));  // 100 GB of replies.
  for (int round = 1; round <= 100; ++round)
    ASSERT_EQ(valid_client("INCR n"), encode_integer(round));
  partial_senders.back().send("done\r\n");
  EXPECT_EQ(partial_senders.back().receive(), kOk);
  EXPECT_EQ(valid_client("GET k"), encode_bulk("halfdone"));
  EXPECT_EQ(valid_client.get_info_field("connected_clients"), "1002");
  RecordProperty("peak_memory", std::to_string(server.get_peak_memory()));
  EXPECT_LT(server.get_peak_memory(), kSanitized ? 512_MiB : 96_MiB);
  partial_senders.clear();
  EXPECT_TRUE(wait_until([&] { return valid_client.get_info_field("connected_clients") == "2"; }));
}

TEST_F(ServerProgramTest, ExitsCleanlyOnSigtermAndRestartsAfterSigkill) {
  const fs::path socket = temp_dir.get_path() / "server.sock";
  for (const int signal : {SIGKILL, SIGTERM, SIGINT}) {
    ServerProcess server(dir, {"--unix-socket", socket});
    Client client(socket);
    EXPECT_EQ(fs::status(socket).permissions(), fs::perms::owner_read | fs::perms::owner_write);
    EXPECT_EQ(client("APPEND k x"), encode_integer(signal == SIGKILL   ? 1
                                                   : signal == SIGTERM ? 2
                                                                       : 3));
    const ProcessResult second = run_process(
        ServerProcess::make_command(temp_dir.get_path() / "other", {"--unix-socket", socket}));
    EXPECT_THAT(second.err, HasSubstr("Address already in use"));
    EXPECT_EQ(server.finish(signal).status, signal == SIGKILL ? 128 + SIGKILL : 0);
    EXPECT_EQ(fs::exists(socket), signal == SIGKILL);
  }
}

TEST_F(ServerProgramTest, RejectsUnsafeOrInvalidOptionsBeforeCreatingStore) {
  const fs::path file = temp_dir.get_path() / "file";
  std::ofstream(file) << "\n";
  const std::pair<ArgumentList, std::string> cases[] = {
      {{"--bind", "0.0.0.0"}, "needs a password"},
      {{"--bind", "127.0.0.1,::"}, "needs a password"},
      {{"--bind", ""}, "an address is empty"},
      {{"--password-file", file}, "contains no password"},
      {{"--tls-key", file}, "need --tls-cert"},
      {{"--unix-socket", file}, "cannot listen"},
      {{"--notify-keyspace-events", "yes"}, "Invalid event class"}};
  for (const auto& [options, message] : cases) {
    const ProcessResult result = run_process(wrap_in_shell(
        "unset TTLSTORE_PASSWORD; exec \"$@\"", ServerProcess::make_command(dir, options)));
    EXPECT_EQ(result.status, 2);
    EXPECT_THAT(result.err, HasSubstr(message));
  }
  EXPECT_FALSE(fs::exists(dir));
  EXPECT_EQ(read_file(file), "\n");
}

TEST_F(ServerProgramTest, SupportsTlsWithClientCertificates) {
  const Certificate server_certificate = make_certificate(temp_dir.get_path() / "server");
  const Certificate trusted = make_certificate(temp_dir.get_path() / "client");
  std::ofstream(temp_dir.get_path() / "password") << "sesame\r\n";
  ServerProcess server(
      dir, {"--tls-cert", server_certificate.file, "--tls-key", server_certificate.key, "--tls-ca",
            trusted.file, "--password-file", temp_dir.get_path() / "password"});
  const auto connect_as = [&](const Certificate& identity) {
    net::ConnectionOptions connection_options = server.get_connection_options();
    connection_options.address.uses_tls = true;
    connection_options.tls =
        net::TlsContext::create_for_client({identity.file, identity.key, server_certificate.file});
    return Client(connection_options);
  };
  EXPECT_ANY_THROW(connect_as({})("PING"));
  EXPECT_ANY_THROW(connect_as(server_certificate)("PING"));
  EXPECT_ANY_THROW(server.connect()("PING"));
  Client client = connect_as(trusted);
  const std::string value = make_random_bytes(1, 1_MiB);
  EXPECT_EQ(client("AUTH sesame"), kOk);
  EXPECT_EQ(client.call({"SET", "k", value}), kOk);
  EXPECT_EQ(client("GET k"), encode_bulk(value));
}

}  // namespace
}  // namespace ttlstore::test::serving
