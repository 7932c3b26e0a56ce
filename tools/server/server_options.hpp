#pragma once

#include <filesystem>
#include <optional>

#include "common/command_line.hpp"
#include "server/settings.hpp"

namespace ttlstore::tools {

// The server's options for listening, authentication, clients and the store.
class ServerOptions {
 public:
  explicit ServerOptions(CommandLine& line);
  ServerOptions(const ServerOptions&) = delete;
  ServerOptions& operator=(const ServerOptions&) = delete;

  // Call after parsing. Reads the password and certificate files.
  [[nodiscard]] server::Settings load_settings() const;

 private:
  void add_address_options(CommandLine& line);
  void add_security_options(CommandLine& line);
  void add_client_options(CommandLine& line);

  server::Settings settings_;
  Limits limits_;
  bool is_tcp_requested_ = false;
  std::filesystem::path password_file_;
  net::TlsFiles tls_;
};

}  // namespace ttlstore::tools
