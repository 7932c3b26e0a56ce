#include "common/command_line.hpp"
#include "platform/signals.hpp"
#include "server/replication.hpp"
#include "server/server.hpp"
#include "server/server_options.hpp"

namespace ttlstore::tools {
namespace {

ExitStatus run_server(Arguments arguments) {
  std::filesystem::path directory;
  CommandLine line("ttlstore-server", "Serve a store to Redis clients", arguments);
  line.add_required("DIR", "The store's directory", make_path_parser(directory));
  ServerOptions options(line);
  ServerReplication replication(line);
  line.parse();

  ignore_broken_pipes();  // The server keeps running if the reader of its log exits.
  server::Server server(replication.extend_settings(options.load_settings(), directory));
  if (replication.has_source()) {
    Replica replica = Replica::open(directory, server.get_store_options());
    replication.serve_and_follow(server, replica);
    replica.store().close();
  } else {
    Store store = Store::open(directory, server.get_store_options());
    server.run(store);
    store.close();
  }
  return ExitStatus::success;
}

}  // namespace
}  // namespace ttlstore::tools

int main(int argc, char** argv) {
  return ttlstore::tools::run_program("ttlstore-server", argc, argv, ttlstore::tools::run_server);
}
