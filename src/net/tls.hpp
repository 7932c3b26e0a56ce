#pragma once

#include <filesystem>
#include <memory>
#include <string>

struct ssl_ctx_st;
struct ssl_st;

namespace ttlstore::net {

// PEM files. An empty path means none.
struct TlsFiles {
  std::filesystem::path certificate{};      // Followed by any intermediate certificates.
  std::filesystem::path key{};              // Defaults to the `certificate` file.
  std::filesystem::path ca_certificates{};  // The CAs that verify the peer.

  [[nodiscard]] bool empty() const {
    return certificate.empty() && key.empty() && ca_certificates.empty();
  }
};

// The TLS configuration of a client or a server. Allows TLS 1.2 and later, unless OpenSSL's
// configuration is stricter. Thread-safe and cheap to copy. An invalid file throws
// Errc::invalid_argument.
class TlsContext {
 public:
  // If `files.ca_certificates` is set, every client needs a certificate from one of those CAs.
  [[nodiscard]] static TlsContext create_for_server(const TlsFiles& files);

  // If `files.ca_certificates` is empty, uses the system's CAs.
  [[nodiscard]] static TlsContext create_for_client(const TlsFiles& files);

  // The caller owns the result. The constructor of asio::ssl::stream takes ownership of it.
  [[nodiscard]] ssl_st* create_server_session() const;
  [[nodiscard]] ssl_st* create_client_session(const std::string& expected_host) const;

 private:
  explicit TlsContext(const TlsFiles& files);

  std::shared_ptr<ssl_ctx_st> context_;
};

}  // namespace ttlstore::net
