#include "server/server_options.hpp"

#include <algorithm>
#include <ranges>

#include "common/credentials.hpp"
#include "common/quantities.hpp"
#include "common/store_options.hpp"
#include "net/password.hpp"

namespace ttlstore::tools {
namespace {

std::vector<std::string> parse_hosts(const std::string& text) {
  if (text.contains('@') || resembles_address(text)) {
    throw UsageError(
        "expected only host names or IP addresses, with no scheme, credentials or port");
  }
  auto hosts = std::views::split(text, ',') | std::ranges::to<std::vector<std::string>>();
  if (hosts.empty() || std::ranges::contains(hosts, "")) {
    throw UsageError("an address is empty; for all of IPv4, write 0.0.0.0");
  }
  return hosts;
}

std::uint16_t parse_port(const std::string& text) {
  const std::uint64_t port = parse_count(text);
  if (port > UINT16_MAX) throw UsageError("'" + text + "' is not a port; the maximum is 65535");
  return static_cast<std::uint16_t>(port);
}

}  // namespace

ServerOptions::ServerOptions(CommandLine& line) {
  add_address_options(line);
  add_security_options(line);
  add_writer_options(line, settings_.store);
  add_limit_options(line, limits_);
  add_client_options(line);
}

void ServerOptions::add_address_options(CommandLine& line) {
  line.add_option("--bind", "HOSTS",
                  "Addresses to listen on, comma-separated (default 127.0.0.1). A non-loopback "
                  "address requires a password",
                  [this](const std::string& text) {
                    settings_.hosts = parse_hosts(text);
                    is_tcp_requested_ = true;
                  });
  line.add_option("--port", "PORT", "The TCP port (default 6379), or 0 for a free one",
                  [this](const std::string& text) {
                    settings_.port = parse_port(text);
                    is_tcp_requested_ = true;
                  });
  line.add_option("--unix-socket", "PATH",
                  "Listen on this socket, and on TCP only if --bind or --port is given too",
                  make_path_parser(settings_.socket_path));
}

void ServerOptions::add_security_options(CommandLine& line) {
  line.add_option("--password-file", "FILE",
                  "The password that clients must send (default: $TTLSTORE_PASSWORD, or none)",
                  make_path_parser(password_file_));
  line.add_option("--tls-cert", "FILE", "Use TLS on TCP, with this certificate",
                  make_path_parser(tls_.certificate));
  line.add_option("--tls-key", "FILE",
                  "The certificate's private key (default: in the certificate's file)",
                  make_path_parser(tls_.key));
  line.add_option("--tls-ca", "FILE",
                  "Accept only clients with a certificate from these authorities",
                  make_path_parser(tls_.ca_certificates));
}

void ServerOptions::add_client_options(CommandLine& line) {
  line.add_option(
      "--max-clients", "COUNT",
      "The maximum number of clients (default " + std::to_string(settings_.max_clients) + ")",
      [this](const std::string& text) {
        settings_.max_clients = parse_count(text);
        if (settings_.max_clients == 0) throw UsageError("the value must be at least 1");
      });
  line.add_option(
      "--max-client-memory", "SIZE",
      "Memory for the requests and replies of all clients (default " +
          format_size(settings_.max_client_memory) + ")",
      [this](const std::string& text) {
        settings_.max_client_memory = parse_size(text);
        if (settings_.max_client_memory >= server::kMinClientMemory) return;
        throw UsageError("the value must be at least " + format_size(server::kMinClientMemory));
      });
  line.add_option("--notify-keyspace-events", "LETTERS",
                  "Publish expiries and evictions as Redis does, such as Exe (default: none)",
                  [this](const std::string& text) { settings_.keyspace_events = text; });
}

server::Settings ServerOptions::load_settings() const {
  server::Settings settings = settings_;
  settings.store = apply_limits(settings.store, limits_);
  if (!settings.socket_path.empty() && !is_tcp_requested_) settings.hosts.clear();
  settings.password = net::load_password(password_file_, "TTLSTORE_PASSWORD");
  if (!tls_.empty()) {
    if (tls_.certificate.empty()) throw UsageError("--tls-key and --tls-ca need --tls-cert");
    if (settings.hosts.empty())
      throw UsageError("--tls-cert requires a TCP listener; add --port or --bind");
    settings.tls = net::TlsContext::create_for_server(tls_);
  }
  settings.log = log_message;
  return settings;
}

}  // namespace ttlstore::tools
