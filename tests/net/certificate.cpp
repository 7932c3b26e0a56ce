#include "net/certificate.hpp"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <memory>
#include <stdexcept>

namespace ttlstore::test {
namespace {

void require_success(bool succeeded) {
  if (!succeeded) throw std::runtime_error("cannot create a certificate");
}

template <class Object, class Result>
auto wrap_pointer(Object* object, Result (*release)(Object*)) {
  require_success(object != nullptr);
  return std::unique_ptr<Object, Result (*)(Object*)>(object, release);
}

}  // namespace

Certificate make_certificate(const std::filesystem::path& stem, const std::string& names) {
  constexpr long kYear = 365L * 24 * 3600;
  const auto key = wrap_pointer(EVP_EC_gen("P-256"), EVP_PKEY_free);
  const auto certificate = wrap_pointer(X509_new(), X509_free);
  X509* x509 = certificate.get();
  X509_set_version(x509, X509_VERSION_3);
  ASN1_INTEGER_set(X509_get_serialNumber(x509), 1);
  X509_gmtime_adj(X509_getm_notBefore(x509), -kYear);
  X509_gmtime_adj(X509_getm_notAfter(x509), kYear);
  X509_set_pubkey(x509, key.get());
  const std::string subject = stem.filename();
  X509_NAME_add_entry_by_txt(X509_get_subject_name(x509), "O", MBSTRING_UTF8,
                             reinterpret_cast<const unsigned char*>(subject.c_str()), -1, -1, 0);
  X509_set_issuer_name(x509, X509_get_subject_name(x509));
  const auto extension =
      wrap_pointer(X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name, names.c_str()),
                   X509_EXTENSION_free);
  require_success(X509_add_ext(x509, extension.get(), -1) == 1 &&
                  X509_sign(x509, key.get(), EVP_sha256()) > 0);

  Certificate files{stem.string() + ".crt", stem.string() + ".key"};
  const auto create = [](const std::filesystem::path& path) {
    return wrap_pointer(BIO_new_file(path.c_str(), "w"), BIO_free);
  };
  require_success(PEM_write_bio_X509(create(files.file).get(), x509) == 1);
  require_success(PEM_write_bio_PrivateKey(create(files.key).get(), key.get(), nullptr, nullptr, 0,
                                           nullptr, nullptr) == 1);
  return files;
}

}  // namespace ttlstore::test
