#include "net/socket.hpp"

#include <format>

#include <asio/generic/stream_protocol.hpp>
#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/local/stream_protocol.hpp>
#include <asio/ssl/stream.hpp>

#include <ttlstore/error.hpp>
#include <ttlstore/options.hpp>

namespace ttlstore::net {
namespace {

using std::chrono::milliseconds;
using std::chrono::steady_clock;
using AnyStream = asio::generic::stream_protocol;
using AsyncResult = std::optional<std::error_code>;  // nullopt while the operation is pending.

constexpr std::size_t kReadBufferBytes = 256_KiB;
constexpr milliseconds kCancellationPollInterval{100};

bool is_certificate_rejected(const std::error_code& code) {
  if (code.category() != asio::error::get_ssl_category()) return false;
  const int reason = ERR_GET_REASON(code.value());
  return reason == SSL_R_TLSV13_ALERT_CERTIFICATE_REQUIRED ||
         reason == SSL_R_TLSV1_ALERT_UNKNOWN_CA || reason == SSL_R_SSLV3_ALERT_BAD_CERTIFICATE ||
         reason == SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED;
}

}  // namespace

// Asio's blocking calls have no timeout, so each call starts an operation and runs `context_`.
class Socket::State {
 public:
  State(const ConnectionOptions& options, const CancellationEvent& stop)
      : name_(options.address.get_name()), timeout_(options.timeout), stop_(stop) {
    connect(options.address);
    if (options.address.uses_tls) perform_handshake(options.tls.value(), options.address.host);
  }

  void write(std::string_view bytes) {
    while (!bytes.empty()) {
      const auto on_written = [&](std::error_code code, std::size_t count) {
        result_ = code;
        bytes.remove_prefix(count);
      };
      tls_ ? tls_->async_write_some(asio::buffer(bytes), on_written)
           : socket_.async_write_some(asio::buffer(bytes), on_written);
      throw_on_error(wait_for_result());
    }
  }

  // A read stays pending after `timeout`, because a TLS stream is unusable after a cancelled read.
  bool wait_readable(milliseconds timeout) {
    if (!unread.empty()) return true;
    if (!std::exchange(is_reading_, true)) {
      const auto on_read = [this](std::error_code code, std::size_t count) {
        read_result_ = code;
        read_count_ = count;
      };
      tls_ ? tls_->async_read_some(asio::buffer(buffer_), on_read)
           : socket_.async_read_some(asio::buffer(buffer_), on_read);
    }
    if (!run_until(read_result_, timeout)) return false;
    is_reading_ = false;
    throw_on_error(*std::exchange(read_result_, std::nullopt));
    unread = {buffer_.data(), read_count_};
    return true;
  }

  std::string_view peek() {
    if (!wait_readable(timeout_)) throw_on_error(asio::error::timed_out);
    return unread;
  }

  [[noreturn]] void throw_error(const std::string& message) const {
    throw ConnectionError(name_ + " " + message);
  }

  std::string_view unread;

 private:
  void connect(const Address& address) {
    std::error_code code = asio::error::host_not_found;
    for (const AnyStream::endpoint& endpoint : resolve(address)) {
      socket_.async_connect(endpoint, [this](std::error_code result) { result_ = result; });
      code = wait_for_result();
      if (!code) break;
      socket_.close();
      if (code != asio::error::timed_out) continue;
      // Drain the cancelled operation.
      context_.restart();
      context_.run();
      result_.reset();
    }
    if (code) throw_error("is unreachable: " + code.message());
    if (address.socket_path.empty())
      std::ignore = socket_.set_option(asio::ip::tcp::no_delay(true), code);
  }

  std::vector<AnyStream::endpoint> resolve(const Address& address) {
    if (!address.socket_path.empty())
      return {asio::local::stream_protocol::endpoint(address.socket_path)};
    using Resolver = asio::ip::tcp::resolver;
    std::vector<AnyStream::endpoint> endpoints;
    Resolver resolver(context_);
    const auto on_resolved = [&](std::error_code code, const Resolver::results_type& results) {
      result_ = code;
      for (const auto& result : results) endpoints.emplace_back(result.endpoint());
    };
    resolver.async_resolve(address.host, std::to_string(address.port), Resolver::numeric_service,
                           on_resolved);
    if (const std::error_code code = wait_for_result())
      throw_error("cannot be resolved: " + code.message());
    return endpoints;
  }

  void perform_handshake(const TlsContext& context, const std::string& host) {
    tls_.emplace(socket_, context.create_client_session(host));
    tls_->async_handshake(asio::ssl::stream_base::client,
                          [this](std::error_code code) { result_ = code; });
    const std::error_code code = wait_for_result();
    if (const long status = SSL_get_verify_result(tls_->native_handle()); status != X509_V_OK) {
      throw Error(Errc::invalid_argument,
                  std::format("the certificate of {} is not trusted: {}", name_,
                              X509_verify_cert_error_string(status)));
    }
    if (code && !is_certificate_rejected(code)) {
      throw_error("did not complete a TLS handshake, and may not use TLS: " + code.message());
    }
    throw_on_error(code);
  }

  void throw_on_error(const std::error_code& code) const {
    if (!code) return;
    if (is_certificate_rejected(code)) {
      throw Error(Errc::invalid_argument,
                  name_ + " requires a trusted client certificate: " + code.message());
    }
    if (code == asio::error::timed_out)
      throw_error(std::format("has not responded for {} ms", timeout_.count()));
    if (code == asio::error::eof || code == asio::ssl::error::stream_truncated)
      throw_error("closed the connection");
    throw_error("disconnected: " + code.message());
  }

  // Waits for the operation that sets `result_`.
  std::error_code wait_for_result() {
    if (!run_until(result_, timeout_)) return asio::error::timed_out;
    return *std::exchange(result_, std::nullopt);
  }

  bool run_until(const AsyncResult& result, milliseconds timeout) {
    for (const auto start = steady_clock::now();;) {
      if (stop_.is_cancelled()) throw CancelledError();
      context_.restart();
      context_.poll();
      if (result) return true;
      const auto remaining =
          timeout - std::chrono::floor<milliseconds>(steady_clock::now() - start);
      if (remaining <= milliseconds(0)) return false;
      context_.run_one_for(std::min(remaining, kCancellationPollInterval));
    }
  }

  const std::string name_;
  const milliseconds timeout_;
  const CancellationEvent& stop_;
  std::vector<char> buffer_ = std::vector<char>(kReadBufferBytes);
  AsyncResult result_;
  AsyncResult read_result_;
  std::size_t read_count_ = 0;
  bool is_reading_ = false;
  asio::io_context context_{1};
  AnyStream::socket socket_{context_};
  std::optional<asio::ssl::stream<AnyStream::socket&>> tls_;
};

Socket::Socket(const ConnectionOptions& options, const CancellationEvent& stop)
    : state_(std::make_unique<State>(options, stop)) {}
Socket::~Socket() = default;

void Socket::write(std::string_view bytes) { state_->write(bytes); }

bool Socket::wait_readable(milliseconds timeout) { return state_->wait_readable(timeout); }

std::string_view Socket::peek() { return state_->peek(); }

void Socket::consume(std::size_t count) { state_->unread.remove_prefix(count); }

void Socket::throw_error(const std::string& message) const { state_->throw_error(message); }

}  // namespace ttlstore::net
