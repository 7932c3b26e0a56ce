// Command-line options for connecting to a server.
#pragma once

#include <filesystem>
#include <string>

#include "common/command_line.hpp"
#include "net/connection_options.hpp"

namespace ttlstore::tools {

// Throws UsageError, which never quotes `text`.
[[nodiscard]] net::Address parse_address(const std::string& text);

// --password-file, --tls-ca, --tls-cert, --tls-key and --timeout, and TTLSTORE_PASSWORD. A `prefix`
// such as "source-" makes them --source-password-file and so on, and TTLSTORE_SOURCE_PASSWORD.
class ClientOptions {
 public:
  explicit ClientOptions(CommandLine& line, std::string prefix = "");
  ClientOptions(const ClientOptions&) = delete;
  ClientOptions& operator=(const ClientOptions&) = delete;

  // Call after parsing. Reads the password and TLS files. A password in `address` overrides the
  // environment variable.
  [[nodiscard]] net::ConnectionOptions get_connection_options(net::Address address) const;

  // Throws UsageError if any of these options was given. Call it when there is no server address.
  void require_none_given() const;

 private:
  [[nodiscard]] std::string get_option_name(const char* name) const {
    return "--" + prefix_ + name;
  }
  [[nodiscard]] std::string get_password_variable() const;

  std::string prefix_;
  std::filesystem::path password_file_;
  net::TlsFiles tls_;
  std::optional<std::chrono::milliseconds> timeout_;
};

}  // namespace ttlstore::tools
