// The options of a client connection, and the exceptions that terminate one.
#pragma once

#include <chrono>
#include <optional>
#include <stdexcept>
#include <string>

#include "net/address.hpp"
#include "net/tls.hpp"

namespace ttlstore::net {

struct ConnectionOptions {
  Address address{};                // Includes the password, whatever its source.
  std::optional<TlsContext> tls{};  // Present if the address uses TLS.

  // The limit for connecting, and for a read or a write that makes no progress.
  std::chrono::milliseconds timeout = std::chrono::seconds(30);

  // Tells the user how to supply a password, in the error for a missing one.
  std::string password_source = "one in the address";
};

// A retryable failure. A permanent one, such as a wrong password, is thrown as Error instead.
struct ConnectionError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Thrown when the connection's CancellationEvent is cancelled.
struct CancelledError : std::runtime_error {
  CancelledError() : std::runtime_error("operation cancelled") {}
};

}  // namespace ttlstore::net
