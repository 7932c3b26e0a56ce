#include "net/proxy.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <vector>

#include "base/error.hpp"

namespace ttlstore::test {
namespace {

// Avoids Asio, whose sockets lack SOCK_CLOEXEC and would stay open in child processes.
FileDescriptor create_tcp_socket() {
  FileDescriptor socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return socket;
}

struct LoopbackAddress {
  explicit LoopbackAddress(std::uint16_t port)
      : address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}} {}

  sockaddr* get_sockaddr() { return reinterpret_cast<sockaddr*>(&address); }

  sockaddr_in address;
  socklen_t size = sizeof address;
};

}  // namespace

void Proxy::Connection::shut_down() const {
  ::shutdown(client.get(), SHUT_RDWR);
  ::shutdown(server.get(), SHUT_RDWR);
}

Proxy::Proxy(std::uint16_t server_port)
    : listener_(create_tcp_socket()), server_port_(server_port) {
  LoopbackAddress local(0);
  if (::bind(listener_.get(), local.get_sockaddr(), local.size) != 0 ||
      ::listen(listener_.get(), SOMAXCONN) != 0 ||
      ::getsockname(listener_.get(), local.get_sockaddr(), &local.size) != 0) {
    throw make_system_error(errno, "listen on loopback");
  }
  port_ = ntohs(local.address.sin_port);
  acceptor_ = std::thread([this] { accept_all(); });
}

Proxy::~Proxy() {
  ::shutdown(listener_.get(), SHUT_RDWR);
  acceptor_.join();
  disconnect();
}

void Proxy::disconnect() {
  std::list<Connection> ended;  // Their threads are joined outside the lock.
  const std::lock_guard lock(mutex_);
  ended.swap(connections_);
  for (Connection& connection : ended) {
    connection.shut_down();
    connection.is_stalled = false;
  }
  resumed_.notify_all();
}

void Proxy::disconnect_after(std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  bytes_until_disconnect_ = bytes;
}

void Proxy::stall() { set_stalled(true); }
void Proxy::resume() { set_stalled(false); }

void Proxy::set_stalled(bool is_stalled) {
  const std::lock_guard lock(mutex_);
  for (Connection& connection : connections_) connection.is_stalled = is_stalled;
  resumed_.notify_all();
}

void Proxy::accept_all() {
  while (true) {
    FileDescriptor client(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!client.is_valid() && errno == EINVAL) return;
    FileDescriptor server = create_tcp_socket();
    LoopbackAddress target(server_port_);
    if (!client.is_valid() || ::connect(server.get(), target.get_sockaddr(), target.size) != 0)
      continue;

    const std::lock_guard lock(mutex_);
    Connection& added = connections_.emplace_back(std::move(client), std::move(server));
    added.upstream_thread = std::jthread([this, &added] {
      forward_bytes(added, added.client.get(), added.server.get(), bytes_to_server_);
    });
    added.downstream_thread = std::jthread([this, &added] {
      forward_bytes(added, added.server.get(), added.client.get(), bytes_to_clients_);
    });
    ++connection_count_;
  }
}

void Proxy::forward_bytes(Connection& connection, int from, int to,
                          std::atomic<std::uint64_t>& byte_count) {
  std::vector<char> buffer(64 << 10);
  for (bool is_open = true; is_open;) {
    const ssize_t received = ::recv(from, buffer.data(), buffer.size(), 0);
    if (received < 0 && errno == EINTR) continue;
    std::unique_lock lock(mutex_);
    resumed_.wait(lock, [&] { return !connection.is_stalled; });
    if (received <= 0) break;
    const auto count =
        static_cast<ssize_t>(std::min<std::uint64_t>(received, bytes_until_disconnect_));
    bytes_until_disconnect_ -= count;
    is_open = bytes_until_disconnect_ > 0;
    if (!is_open) bytes_until_disconnect_ = UINT64_MAX;
    lock.unlock();
    byte_count += count;
    if (::send(to, buffer.data(), count, MSG_NOSIGNAL) != count) break;
  }
  const std::lock_guard lock(mutex_);
  connection.shut_down();
  // Only close() resets a peer that is still sending.
  if (--connection.open_direction_count > 0) return;
  const FileDescriptor client = std::move(connection.client);
  const FileDescriptor server = std::move(connection.server);
}

}  // namespace ttlstore::test
