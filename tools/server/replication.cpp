#include "server/replication.hpp"

#include <format>
#include <ranges>

#include "base/scope_exit.hpp"
#include "common/follow_events.hpp"
#include "platform/thread.hpp"
#include "remote_replication/follow.hpp"
#include "remote_replication/protocol.hpp"

namespace ttlstore::tools {

ServerReplication::ServerReplication(CommandLine& line) {
  line.add_option(
      "--replica-of", "ADDRESS", "Follow the server at ttlstore://HOST:PORT, and reject writes",
      [this](const std::string& text) {
        address_ = parse_address(text);
        if (address_->server_type == net::Address::ServerType::ttlstore) return;
        throw UsageError(
            "expected a ttlstore server's address; 'ttlstore replicate' can follow Redis");
      });
  line.add_flag("--reseed", "Discard DIR's data if it has diverged from that server", reseed_);
  client_.emplace(line, "source-");
}

server::Settings ServerReplication::extend_settings(server::Settings settings,
                                                    const std::filesystem::path& directory) {
  if (address_) {
    source_ = client_->get_connection_options(*address_);
    settings.is_replica = true;
  } else {
    client_->require_none_given();
    if (reseed_) throw UsageError("--reseed needs --replica-of");
  }
  remote_replication::Sender& sender = sender_.emplace(directory);
  settings.stream_commands.push_back(
      {std::string(remote_replication::kSyncCommand),
       std::bind_front(&remote_replication::Sender::serve, &sender)});
  settings.get_replication_info = [this] { return get_info_fields(); };
  return settings;
}

void ServerReplication::serve_and_follow(server::Server& server, Replica& replica) {
  std::exception_ptr failure;
  {
    CancellationEvent stop;
    std::thread follower = start_thread("ttl-follow", [&] {
      try {
        follow_source(replica, stop);
      } catch (...) {
        failure = std::current_exception();
        server.stop();
      }
    });
    const ScopeExit join([&] {
      stop.cancel();
      follower.join();
    });
    server.run(replica.store());
  }
  if (failure) std::rethrow_exception(failure);
}

void ServerReplication::follow_source(Replica& replica, const CancellationEvent& stop) {
  const auto on_event = [this](const FollowEvent& event) {
    connection_state_ =
        event.kind == FollowEvent::Kind::seeding ? ConnectionState::resyncing : ConnectionState::up;
    log_message(format_event(event));
  };
  const auto on_connection_error = [this](const net::ConnectionError& error) {
    connection_state_ = ConnectionState::down;
    log_retry(error);
  };
  run_with_reseed_hint([&] {
    remote_replication::follow_server(replica, *source_, {.reseed = reseed_, .on_event = on_event},
                                      stop, on_connection_error);
  });
}

// Uses Redis's field names, which clients and monitoring tools expect.
server::InfoFields ServerReplication::get_info_fields() const {
  server::InfoFields fields;
  if (source_) {
    const net::Address& address = source_->address;
    const ConnectionState state = connection_state_;
    fields = {{"master_host", address.socket_path.empty() ? address.host : address.socket_path},
              {"master_port", std::to_string(address.socket_path.empty() ? address.port : 0)},
              {"master_link_status", state == ConnectionState::up ? "up" : "down"},
              {"master_sync_in_progress", state == ConnectionState::resyncing ? "1" : "0"}};
  }
  const auto replicas = sender_->get_replicas();
  fields.emplace_back("connected_slaves", std::to_string(replicas.size()));
  for (const auto& [index, replica] : std::views::enumerate(replicas)) {
    const std::size_t colon = replica.address.rfind(':');
    fields.emplace_back(
        std::format("slave{}", index),
        std::format("ip={},port={},state={},offset={}", replica.address.substr(0, colon),
                    replica.address.substr(colon + 1),
                    replica.is_resyncing ? "send_bulk" : "online", replica.sent_sequence));
  }
  return fields;
}

}  // namespace ttlstore::tools
