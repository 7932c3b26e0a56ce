#include "server/event_loop.hpp"

#include <asio/generic/stream_protocol.hpp>
#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/ip/v6_only.hpp>
#include <asio/local/stream_protocol.hpp>
#include <asio/post.hpp>
#include <asio/signal_set.hpp>
#include <asio/ssl/stream.hpp>
#include <asio/steady_timer.hpp>

#include <cstring>
#include <list>
#include <set>
#include <sstream>

#include <ttlstore/error.hpp>

#include "base/scope_exit.hpp"

namespace ttlstore::server {
namespace {

using asio::ip::tcp;
using AnyProtocol = asio::generic::stream_protocol;
using Executor = asio::io_context::executor_type;
using PlainStream = asio::basic_stream_socket<AnyProtocol, Executor>;
using TlsStream = asio::ssl::stream<PlainStream>;

template <class Stream>
class AsioSocket final : public Socket {
 public:
  explicit AsioSocket(auto&&... arguments)
      : stream_(std::forward<decltype(arguments)>(arguments)...) {}

  void read(std::span<char> buffer, std::shared_ptr<Handler> handler) override {
    auto on_complete = [handler = std::move(handler)](std::error_code error, std::size_t count) {
      handler->on_read(error ? 0 : count);
    };
    stream_.async_read_some(asio::buffer(buffer.data(), buffer.size()), std::move(on_complete));
  }

  void write(std::string_view bytes, std::shared_ptr<Handler> handler) override {
    auto on_complete = [handler = std::move(handler)](std::error_code error, std::size_t count) {
      handler->on_written(error ? 0 : count);
    };
    stream_.async_write_some(asio::buffer(bytes), std::move(on_complete));
  }

  void close() override {
    std::error_code ignored;
    stream_.lowest_layer().close(ignored);
  }

 private:
  Stream stream_;
};

std::string format_endpoint(const tcp::endpoint& endpoint) {
  return (std::ostringstream() << endpoint).str();
}

tcp::endpoint to_tcp_endpoint(const AnyProtocol::endpoint& any) {
  tcp::endpoint endpoint;
  std::memcpy(endpoint.data(), any.data(), std::min(any.size(), endpoint.capacity()));
  return endpoint;
}

void run_listen_step(const std::string& name, auto step) {
  try {
    step();
  } catch (const std::system_error& error) {
    throw Error(error.code(), "cannot listen on " + name + ": " + error.code().message());
  }
}

}  // namespace

struct Listener {
  explicit Listener(asio::io_context& context) : acceptor(context) {}

  ~Listener() {
    std::error_code ignored;
    if (!path.empty()) std::filesystem::remove(path, ignored);
  }

  [[nodiscard]] std::unique_ptr<Socket> make_socket(PlainStream stream) const {
    std::string peer = path.string() + ":0";
    std::string local = peer;
    if (path.empty()) {
      std::error_code ignored;  // The first read reports a broken connection.
      std::ignore = stream.set_option(tcp::no_delay(true), ignored);
      std::ignore = stream.set_option(tcp::socket::keep_alive(true), ignored);
      peer = format_endpoint(to_tcp_endpoint(stream.remote_endpoint(ignored)));
      local = format_endpoint(to_tcp_endpoint(stream.local_endpoint(ignored)));
    }
    const NativeHandle descriptor = stream.native_handle();
    std::unique_ptr<Socket> socket;
    if (tls) {
      SSL* session = tls->create_server_session();
      ::SSL_set_accept_state(session);  // The first read or write performs the handshake.
      socket = std::make_unique<AsioSocket<TlsStream>>(std::move(stream), session);
    } else {
      socket = std::make_unique<AsioSocket<PlainStream>>(std::move(stream));
    }
    socket->peer_address = std::move(peer);
    socket->local_address = std::move(local);
    socket->descriptor = descriptor;
    return socket;
  }

  asio::basic_socket_acceptor<AnyProtocol, Executor> acceptor;
  std::filesystem::path path;  // Empty for TCP.
  std::optional<net::TlsContext> tls;
};

struct EventLoop::State {
  std::set<asio::ip::address> resolve(const Settings& settings) {
    std::set<asio::ip::address> addresses;
    for (const std::string& host : settings.hosts) {
      run_listen_step(host, [&] {
        for (const auto& found :
             tcp::resolver(context).resolve(host, "0", tcp::resolver::numeric_service)) {
          addresses.insert(found.endpoint().address());
        }
      });
    }
    for (const asio::ip::address& address : addresses) {
      if (address.is_loopback() || settings.password) continue;
      throw Error(Errc::invalid_argument,
                  address.to_string() +
                      " is not a loopback address, so it needs a password; give --password-file, "
                      "or set TTLSTORE_PASSWORD");
    }
    return addresses;
  }

  // Returns the bound port.
  std::uint16_t listen_on(const tcp::endpoint& endpoint, const Settings& settings) {
    Listener& listener = listeners.emplace_back(context);
    listener.tls = settings.tls;
    listener.acceptor.open(endpoint.protocol());
    listener.acceptor.set_option(tcp::acceptor::reuse_address(true));
    if (endpoint.address().is_v6()) listener.acceptor.set_option(asio::ip::v6_only(true));
    listener.acceptor.bind(endpoint);
    listener.acceptor.listen();
    return to_tcp_endpoint(listener.acceptor.local_endpoint()).port();
  }

  void listen_on(const std::filesystem::path& path) {
    const asio::local::stream_protocol::endpoint endpoint(path.string());
    // Remove the stale socket file of a killed server.
    std::error_code connect_error;
    std::ignore = asio::local::stream_protocol::socket(context).connect(endpoint, connect_error);
    if (connect_error == asio::error::connection_refused && is_socket(path))
      std::filesystem::remove(path);

    Listener& listener = listeners.emplace_back(context);
    listener.acceptor.open(endpoint.protocol());
    listener.acceptor.bind(endpoint);
    listener.path = path;
    // No client can connect before listen(), so there is no race.
    permissions(path, std::filesystem::perms::owner_read | std::filesystem::perms::owner_write);
    listener.acceptor.listen();
  }

  void accept_next(Listener& listener) {
    listener.acceptor.async_accept([this, &listener](std::error_code error, PlainStream stream) {
      if (listeners.empty()) return;
      if (!error) {
        accept_next(listener);
        return on_client(listener.make_socket(std::move(stream)));
      }
      // Back off: after an error such as EMFILE, an immediate retry would fail too.
      post_after(std::chrono::milliseconds(100), [this, &listener] {
        if (!listeners.empty()) accept_next(listener);
      });
    });
  }

  void post_after(std::chrono::milliseconds delay, Task task) {
    const auto timer = std::make_shared<asio::steady_timer>(context, delay);
    timer->async_wait([timer, task = std::move(task)](std::error_code) mutable { task(); });
  }

  void flush_writes() {
    for (auto& [socket, bytes, handler] : pending_writes) socket->write(bytes, std::move(handler));
    pending_writes.clear();
  }

  asio::io_context context{1};
  asio::signal_set signals{context, SIGTERM, SIGINT};
  std::list<Listener> listeners;
  std::function<void(std::unique_ptr<Socket>)> on_client;
  std::vector<std::tuple<Socket*, std::string_view, std::shared_ptr<Socket::Handler>>>
      pending_writes;
  bool is_flush_scheduled = false;
};

EventLoop::EventLoop() : state_(std::make_unique<State>()) {
  state_->signals.async_wait([this](std::error_code, int) { stop(); });
}

EventLoop::~EventLoop() = default;

std::vector<std::string> EventLoop::listen(Settings& settings) {
  std::vector<std::string> names;
  for (const asio::ip::address& address : state_->resolve(settings)) {
    const tcp::endpoint requested(address, settings.port);
    run_listen_step(format_endpoint(requested),
                    [&] { settings.port = state_->listen_on(requested, settings); });
    names.push_back(format_endpoint({address, settings.port}) + (settings.tls ? " with TLS" : ""));
  }
  if (names.empty()) settings.port = 0;
  if (!settings.socket_path.empty()) {
    run_listen_step(settings.socket_path, [&] { state_->listen_on(settings.socket_path); });
    names.push_back(settings.socket_path);
  }
  return names;
}

void EventLoop::post(Task task) { asio::post(state_->context, std::move(task)); }

void EventLoop::post_after(std::chrono::milliseconds delay, Task task) {
  state_->post_after(delay, std::move(task));
}

void EventLoop::enqueue_write(Socket& socket, std::string_view bytes,
                              std::shared_ptr<Socket::Handler> handler) {
  constexpr std::size_t kMaxPendingWrites = 8;
  state_->pending_writes.emplace_back(&socket, bytes, std::move(handler));
  if (state_->pending_writes.size() == kMaxPendingWrites) return state_->flush_writes();
  if (std::exchange(state_->is_flush_scheduled, true)) return;
  post([this] {
    state_->is_flush_scheduled = false;
    state_->flush_writes();
  });
}

void EventLoop::run_until_stopped(std::function<void(std::unique_ptr<Socket>)> on_client) {
  state_->on_client = std::move(on_client);
  for (Listener& listener : state_->listeners) state_->accept_next(listener);
  const ScopeExit close([this] { state_->listeners.clear(); });
  state_->context.run();
}

void EventLoop::stop() { state_->context.stop(); }

void EventLoop::run_while(const std::function<bool()>& condition,
                          std::chrono::milliseconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  state_->context.restart();
  while (condition() && state_->context.run_one_until(deadline) > 0) continue;
}

}  // namespace ttlstore::server
