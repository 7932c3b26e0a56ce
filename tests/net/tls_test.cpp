// The minimum TLS version, which OpenSSL's configuration may raise and never lower.
#include "net/tls.hpp"

#include <openssl/conf.h>
#include <openssl/ssl.h>

#include <cstdlib>
#include <fstream>

#include "net/certificate.hpp"
#include "support/fixture.hpp"

namespace ttlstore::test {
namespace {

// It changes OpenSSL's global state, so it runs in a child process.
[[noreturn]] void check_minimum_version(const std::string& configured, long expected) {
  bool is_expected = true;
  {
    const TempDirectory scratch;
    const fs::path file = scratch.get_path() / "openssl.cnf";
    std::ofstream(file) << "openssl_conf=a\n[a]\nssl_conf=b\n[b]\nsystem_default=c\n[c]\n"
                        << "MinProtocol=" << configured << "\n";
    OPENSSL_init_ssl(0, nullptr);
    is_expected = CONF_modules_load_file(file.c_str(), nullptr, 0) == 1;
    const Certificate certificate = make_certificate(scratch.get_path() / "server");
    for (SSL* session :
         {net::TlsContext::create_for_server({certificate.file, certificate.key})
              .create_server_session(),
          net::TlsContext::create_for_client({}).create_client_session("localhost")}) {
      is_expected &= SSL_get_min_proto_version(session) == expected;
      SSL_free(session);
    }
  }
  std::_Exit(is_expected ? 0 : 1);
}

TEST(TlsDeathTest, MinimumVersionIsTheHigherOfTls12AndTheSystemPolicy) {
  EXPECT_EXIT(check_minimum_version("TLSv1.3", TLS1_3_VERSION), ::testing::ExitedWithCode(0), "");
  EXPECT_EXIT(check_minimum_version("TLSv1", TLS1_2_VERSION), ::testing::ExitedWithCode(0), "");
  EXPECT_EXIT(check_minimum_version("None", TLS1_2_VERSION), ::testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace ttlstore::test
