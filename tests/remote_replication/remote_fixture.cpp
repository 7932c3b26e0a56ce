#include "remote_replication/remote_fixture.hpp"

namespace ttlstore::test {

net::Reply StoreServer::call(net::RespClient::Arguments command) const {
  return net::RespClient(get_connection_options(), CancellationEvent()).call(command);
}

void RemoteReplicaTest::start_source(const ArgumentList& options) {
  proxy.redirect(0);  // Another test's server may take the old port.
  source.emplace(dir, options);
  proxy.redirect(source->get_port_number());
}

std::string RemoteReplicaTest::get_proxy_address() const {
  return "ttlstore://127.0.0.1:" + std::to_string(proxy.get_port());
}

ArgumentList RemoteReplicaTest::make_replicate_command(const ArgumentList& options,
                                                       const std::string& from) const {
  ArgumentList command{get_program_path("ttlstore"), "replicate",
                       from.empty() ? get_proxy_address() : from, target};
  command.insert(command.end(), options.begin(), options.end());
  return command;
}

ProcessResult RemoteReplicaTest::replicate_once(ArgumentList options,
                                                const std::string& from) const {
  options.emplace_back("--once");
  return run_process(make_replicate_command(options, from));
}

::testing::AssertionResult RemoteReplicaTest::wait_until_converged(const fs::path& copy) const {
  std::ostringstream message;
  const bool is_same = wait_until([&] {
    message.str("");
    try {
      const StoreContents copied = read_store_contents(copy);
      const StoreContents original = read_store_contents(dir);
      message << copied << " against " << original;
      return copied == original;
    } catch (const Error& error) {
      if (error.code() != Errc::not_a_store) throw;
      message << error.what();
      return false;
    }
  });
  return ::testing::AssertionResult(is_same) << message.str();
}

}  // namespace ttlstore::test
