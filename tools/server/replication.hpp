#pragma once

#include <atomic>
#include <filesystem>
#include <optional>

#include <ttlstore/replica.hpp>

#include "common/network_options.hpp"
#include "platform/directory_watcher.hpp"
#include "remote_replication/sender.hpp"
#include "server/server.hpp"

namespace ttlstore::tools {

// A server's replication roles: it is always a source, and with --replica-of also a replica. Must
// outlive the server.
class ServerReplication {
 public:
  explicit ServerReplication(CommandLine& line);

  // Call after parsing. Returns `settings` with the replication commands and INFO fields for
  // `directory`.
  [[nodiscard]] server::Settings extend_settings(server::Settings settings,
                                                 const std::filesystem::path& directory);

  [[nodiscard]] bool has_source() const { return source_.has_value(); }

  // Runs `server` while `replica` follows the source. A fatal replication error stops the server
  // and is rethrown, since the data would otherwise become increasingly stale.
  void serve_and_follow(server::Server& server, Replica& replica);

 private:
  enum class ConnectionState : std::uint8_t { down, resyncing, up };

  void follow_source(Replica& replica, const CancellationEvent& stop);
  [[nodiscard]] server::InfoFields get_info_fields() const;

  std::optional<net::Address> address_;
  bool reseed_ = false;
  std::optional<ClientOptions> client_;
  std::optional<net::ConnectionOptions> source_;
  std::optional<remote_replication::Sender> sender_;
  std::atomic<ConnectionState> connection_state_ = ConnectionState::down;
};

}  // namespace ttlstore::tools
