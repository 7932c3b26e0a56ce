#include "common/network_options.hpp"

#include <algorithm>

#include <ttlstore/error.hpp>

#include "base/text.hpp"
#include "common/program.hpp"
#include "common/quantities.hpp"
#include "net/password.hpp"

namespace ttlstore::tools {

net::Address parse_address(const std::string& text) {
  try {
    return net::parse_address(text);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

ClientOptions::ClientOptions(CommandLine& line, std::string prefix) : prefix_(std::move(prefix)) {
  const auto add_file = [&](const char* name, const std::string& help,
                            std::filesystem::path& file) {
    line.add_option(get_option_name(name), "FILE", help, make_path_parser(file));
  };
  add_file("password-file", "The remote server's password; by default " + get_password_variable(),
           password_file_);
  add_file("tls-ca", "Trust these certificates instead of the system's", tls_.ca_certificates);
  add_file("tls-cert", "The client certificate", tls_.certificate);
  add_file("tls-key", "The client certificate's private key, if in a separate file", tls_.key);
  line.add_option(
      get_option_name("timeout"), "TIME",
      "Reconnect after receiving no data for this long; 30s by default",
      [this](const std::string& text) {
        timeout_ = parse_duration(text);
        if (*timeout_ < std::chrono::milliseconds(100) || *timeout_ > std::chrono::hours(24)) {
          throw UsageError("the timeout must be between 100ms and 24h");
        }
      });
}

std::string ClientOptions::get_password_variable() const {
  std::string name = "TTLSTORE_" + to_upper(prefix_) + "PASSWORD";
  std::ranges::replace(name, '-', '_');
  return name;
}

net::ConnectionOptions ClientOptions::get_connection_options(net::Address address) const {
  if (address.password && !password_file_.empty()) {
    throw UsageError("a password in the address conflicts with " +
                     get_option_name("password-file"));
  }
  if (!address.password)
    address.password = net::load_password(password_file_, get_password_variable());
  const std::string origin = get_option_name("password-file") + " or " + get_password_variable();
  if (!address.password && !address.user.empty()) {
    throw UsageError("the address has a user name, which requires " + origin);
  }
  if (!address.uses_tls && !tls_.empty()) {
    throw UsageError("the " + get_option_name("tls") +
                     " options need a ttlstores:// or rediss:// address");
  }
  if (address.exposes_password()) {
    log_message("without TLS, the password and the data travel unencrypted to " +
                address.get_name());
  }
  net::ConnectionOptions options{.address = std::move(address), .password_source = origin};
  if (options.address.uses_tls) options.tls = net::TlsContext::create_for_client(tls_);
  if (timeout_) options.timeout = *timeout_;
  return options;
}

void ClientOptions::require_none_given() const {
  if (password_file_.empty() && tls_.empty() && !timeout_) return;
  throw UsageError(get_option_name("password-file") + ", " + get_option_name("timeout") +
                   " and the " + get_option_name("tls") + " options need a server's address");
}

}  // namespace ttlstore::tools
