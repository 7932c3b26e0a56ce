// Recognizes server addresses among a program's arguments, and keeps their passwords out of paths
// and messages.
#pragma once

#include <string>
#include <string_view>

#include "common/program.hpp"

namespace ttlstore::tools {

// Whether `text` is probably a server's address, valid or mistyped. A leading "./" marks any text
// without "://" as a path.
[[nodiscard]] bool resembles_address(std::string_view text);

// Returns `message` with "..." in place of the credentials of each address in `arguments`.
[[nodiscard]] std::string redact_credentials(std::string message, Arguments arguments);

}  // namespace ttlstore::tools
