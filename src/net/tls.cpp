#include "net/tls.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <ttlstore/error.hpp>

namespace ttlstore::net {
namespace {

void check_openssl(bool succeeded, const std::string& action) {
  if (succeeded) return;
  const unsigned long code = ERR_get_error();
  ERR_clear_error();
  const char* reason = ERR_reason_error_string(code);
  const std::string cause = ERR_GET_LIB(code) == ERR_LIB_SYS
                                ? std::generic_category().message(ERR_GET_REASON(code))
                            : reason != nullptr ? reason
                                                : "unknown OpenSSL error";
  throw Error(Errc::invalid_argument, "cannot " + action + ": " + cause);
}

}  // namespace

TlsContext::TlsContext(const TlsFiles& files) : context_(SSL_CTX_new(TLS_method()), SSL_CTX_free) {
  SSL_CTX* context = context_.get();
  check_openssl(context != nullptr, "set up TLS");
  // A new context has the minimum version of the system's configuration, which is never lowered.
  if (SSL_CTX_get_min_proto_version(context) < TLS1_2_VERSION) {
    check_openssl(SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) == 1, "set up TLS");
  }
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
  // OpenSSL would otherwise prompt for a passphrase on the terminal, which blocks a daemon.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return -1; });
  if (!files.ca_certificates.empty()) {
    check_openssl(
        SSL_CTX_load_verify_locations(context, files.ca_certificates.c_str(), nullptr) == 1,
        "read PEM certificates from " + files.ca_certificates.string());
  }
  if (files.certificate.empty()) {
    if (!files.key.empty()) throw Error(Errc::invalid_argument, "a TLS key needs its certificate");
    return;
  }
  check_openssl(SSL_CTX_use_certificate_chain_file(context, files.certificate.c_str()) == 1,
                "read a PEM certificate from " + files.certificate.string());
  const std::filesystem::path& key = files.key.empty() ? files.certificate : files.key;
  check_openssl(SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM) == 1 &&
                    SSL_CTX_check_private_key(context) == 1,
                "read the certificate's key, as PEM without a passphrase, from " + key.string());
}

TlsContext TlsContext::create_for_server(const TlsFiles& files) {
  if (files.certificate.empty())
    throw Error(Errc::invalid_argument, "a TLS server needs a certificate");
  TlsContext tls(files);
  SSL_CTX* context = tls.context_.get();
  // Disable session resumption, so that a closed connection retains no memory.
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
  SSL_CTX_set_num_tickets(context, 0);
  if (!files.ca_certificates.empty()) {
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  }
  return tls;
}

TlsContext TlsContext::create_for_client(const TlsFiles& files) {
  TlsContext tls(files);
  SSL_CTX_set_verify(tls.context_.get(), SSL_VERIFY_PEER, nullptr);
  if (files.ca_certificates.empty()) {
    check_openssl(SSL_CTX_set_default_verify_paths(tls.context_.get()) == 1,
                  "read the system's certificates");
  }
  return tls;
}

SSL* TlsContext::create_server_session() const {
  SSL* session = SSL_new(context_.get());
  if (session == nullptr) throw std::bad_alloc();
  return session;
}

SSL* TlsContext::create_client_session(const std::string& expected_host) const {
  std::unique_ptr<SSL, decltype(&SSL_free)> session(SSL_new(context_.get()), SSL_free);
  if (!session) throw std::bad_alloc();
  const char* host = expected_host.c_str();
  SSL_set_hostflags(session.get(), X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  // A host name is also sent as SNI, which TLS forbids for an IP address.
  check_openssl(X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session.get()), host) == 1 ||
                    (SSL_set1_host(session.get(), host) == 1 &&
                     SSL_set_tlsext_host_name(session.get(), host) == 1),
                "set the expected certificate name to " + expected_host);
  return session.release();
}

}  // namespace ttlstore::net
