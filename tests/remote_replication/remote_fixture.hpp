// Runs ttlstore-server as a source behind a proxy, and the programs that replicate from it.
#pragma once

#include <optional>

#include "net/proxy.hpp"
#include "net/resp_client.hpp"
#include "replication/replication_fixture.hpp"
#include "server/server_fixture.hpp"
#include "tools/cli_fixture.hpp"

namespace ttlstore::test {

class StoreServer : public serving::ServerProcess {
 public:
  using ServerProcess::ServerProcess;

  [[nodiscard]] std::uint16_t get_port_number() const {
    return get_connection_options().address.port;
  }
  [[nodiscard]] std::string get_address() const {
    return get_connection_options().address.get_name();
  }

  // Sends `command` on a new connection.
  net::Reply call(net::RespClient::Arguments command) const;
};

class RemoteReplicaTest : public ::testing::Test {
 protected:
  // Kills any running source first.
  void start_source(const ArgumentList& options = {});

  [[nodiscard]] std::string get_proxy_address() const;
  [[nodiscard]] ArgumentList make_replicate_command(const ArgumentList& options = {},
                                                    const std::string& from = "") const;
  [[nodiscard]] ProcessResult replicate_once(ArgumentList options = {},
                                             const std::string& from = "") const;

  // Waits until `copy` has the source's position, values and deadlines.
  [[nodiscard]] ::testing::AssertionResult wait_until_converged(const fs::path& copy) const;

  TempDirectory scratch;
  fs::path dir = scratch.get_path() / "source";
  fs::path target = scratch.get_path() / "target";
  fs::path sibling = scratch.get_path() / "sibling";
  std::optional<StoreServer> source;
  Proxy proxy{0};
};

}  // namespace ttlstore::test
