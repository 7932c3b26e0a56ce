#pragma once

#include <chrono>
#include <memory>
#include <string_view>

#include "net/connection_options.hpp"
#include "platform/directory_watcher.hpp"

namespace ttlstore::net {

// A blocking connection over TCP, TLS or a Unix socket. Not thread-safe. Every call may throw
// ConnectionError or CancelledError, after which the socket is unusable.
class Socket {
 public:
  // Throws Errc::invalid_argument if either peer rejects the other's certificate. `stop` must
  // outlive the socket.
  Socket(const ConnectionOptions& options, const CancellationEvent& stop);
  ~Socket();

  void write(std::string_view bytes);

  // Returns whether input is available within `timeout`. A timeout does not throw.
  [[nodiscard]] bool wait_readable(std::chrono::milliseconds timeout);

  // Blocks for input and returns the unconsumed bytes, which are valid until the next wait or peek.
  [[nodiscard]] std::string_view peek();
  void consume(std::size_t count);

  // Throws a ConnectionError whose text is the server's address followed by `message`.
  [[noreturn]] void throw_error(const std::string& message) const;

 private:
  class State;

  std::unique_ptr<State> state_;
};

}  // namespace ttlstore::net
