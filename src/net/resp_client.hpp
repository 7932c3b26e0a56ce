#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "codec/resp.hpp"
#include "net/socket.hpp"

struct redisReader;

namespace ttlstore::net {

// A reply in RESP2.
struct Reply {
  enum class Kind : std::uint8_t { nil, status, error, integer, string, array };

  Kind kind = Kind::nil;
  std::string text{};  // Set for status, error and string replies.
  std::int64_t integer = 0;
  std::vector<Reply> elements{};

  [[nodiscard]] bool is_error() const { return kind == Kind::error; }
};

// A blocking RESP client. Not thread-safe. Reads of replies and of raw bytes may be interleaved.
// Every call may throw ConnectionError or CancelledError, after which the client is unusable.
class RespClient {
 public:
  using Arguments = std::initializer_list<std::string_view>;

  // Connects and authenticates, but does not send SELECT. Throws Errc::invalid_argument for a wrong
  // or missing password, and for a rejected certificate. `stop` must outlive the client.
  RespClient(const ConnectionOptions& options, const CancellationEvent& stop);

  // Commands are buffered until flush() or the next read.
  void enqueue(formats::Command command) { formats::append_command(queued_, command); }
  void enqueue(Arguments arguments) { enqueue(formats::Command(arguments)); }
  void enqueue_bytes(std::string_view bytes) { queued_ += bytes; }

  void flush() {
    socket_.write(queued_);
    queued_.clear();
  }

  // Error replies are returned, not thrown.
  [[nodiscard]] Reply read_reply();

  Reply call(formats::Command command) {
    enqueue(command);
    return read_reply();
  }

  Reply call(Arguments arguments) { return call(formats::Command(arguments)); }

  // Returns 1 to `max_size` bytes, which are valid until the next read or wait.
  [[nodiscard]] std::string_view read_some(std::size_t max_size = SIZE_MAX) {
    const std::string_view bytes = peek_raw().substr(0, max_size);
    socket_.consume(bytes.size());
    return bytes;
  }

  // Appends `count` bytes. `to` grows as they arrive, so an invalid `count` allocates nothing.
  void read_exactly(std::size_t count, std::string& to);

  // Returns a line of at most 64 KiB, without its LF or CRLF.
  [[nodiscard]] std::string read_line();

  // Returns whether input is available within `timeout`. A timeout does not throw.
  [[nodiscard]] bool wait_readable(std::chrono::milliseconds timeout) {
    flush();
    return socket_.wait_readable(timeout);
  }

  // Throws a ConnectionError whose text is the server's address followed by `message`.
  [[noreturn]] void throw_error(const std::string& message) const { socket_.throw_error(message); }

 private:
  [[nodiscard]] std::string_view peek_raw();

  Socket socket_;
  std::string queued_;
  std::shared_ptr<redisReader> parser_;
  bool is_parser_fed_ = false;  // `parser_` holds a copy of the socket's unread bytes.
};

}  // namespace ttlstore::net
