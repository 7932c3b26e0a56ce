#pragma once

#include <filesystem>
#include <string>

namespace ttlstore::test {

struct Certificate {
  std::filesystem::path file;  // Self-signed, so it is also its own CA certificate.
  std::filesystem::path key;
};

// Writes STEM.crt and STEM.key, valid for a server or a client with the alternative `names`.
[[nodiscard]] Certificate make_certificate(
    const std::filesystem::path& stem,
    const std::string& names = "DNS:localhost,IP:127.0.0.1,IP:::1");

}  // namespace ttlstore::test
