#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <ttlstore/options.hpp>

#include "net/address.hpp"
#include "net/tls.hpp"
#include "server/stream.hpp"

namespace ttlstore::server {

using InfoFields = std::vector<std::pair<std::string, std::string>>;

inline constexpr std::uint64_t kMinClientMemory = 1_MiB;

struct Settings {
  // Host names or IP addresses. A non-loopback one requires `password`. Empty disables TCP.
  std::vector<std::string> hosts{"127.0.0.1"};
  std::uint16_t port = net::kDefaultPort;  // 0 selects an ephemeral port.
  std::filesystem::path socket_path{};     // A Unix socket that only its owner can access.

  std::optional<std::string> password{};
  std::optional<net::TlsContext> tls{};  // For TCP.

  std::uint64_t max_clients = 10'000;
  std::uint64_t max_client_memory = 1_GiB;  // For the requests and replies of all clients.
  std::uint64_t max_argument_size = max_value_size;

  std::chrono::seconds idle_timeout{0};  // Zero disables the timeout.
  std::chrono::seconds login_timeout{10};
  std::chrono::seconds stall_timeout{60};  // For a client that does not read its replies.

  std::string keyspace_events{};  // Redis's notify-keyspace-events.

  Options store{};
  bool is_replica = false;

  std::vector<StreamCommand> stream_commands{};

  // These two are called on the thread of Server::run().
  std::function<InfoFields()> get_replication_info{};  // The INFO fields after `role`.
  std::function<void(std::string_view line)> log = [](std::string_view) {};
};

}  // namespace ttlstore::server
