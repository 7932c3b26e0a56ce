#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <list>
#include <mutex>
#include <thread>

#include "platform/file_descriptor.hpp"

namespace ttlstore::test {

// A TCP proxy on 127.0.0.1 that injects connection failures. Thread-safe.
class Proxy {
 public:
  explicit Proxy(std::uint16_t server_port);
  ~Proxy();

  [[nodiscard]] std::uint16_t get_port() const { return port_; }

  // Sets the server port for later connections, for example after a server restart.
  void redirect(std::uint16_t server_port) { server_port_ = server_port; }

  // Closes the current connections.
  void disconnect();

  // Closes one connection after `bytes` more bytes have been relayed, in either direction.
  void disconnect_after(std::uint64_t bytes);

  // Stops relaying data and EOF on the current connections, until resume() or disconnect(). Later
  // connections are unaffected.
  void stall();
  void resume();

  // Cumulative counters.
  [[nodiscard]] std::uint64_t get_connection_count() const { return connection_count_; }
  [[nodiscard]] std::uint64_t get_bytes_to_clients() const { return bytes_to_clients_; }
  [[nodiscard]] std::uint64_t get_bytes_to_server() const { return bytes_to_server_; }

 private:
  struct Connection {
    Connection(FileDescriptor accepted, FileDescriptor connected)
        : client(std::move(accepted)), server(std::move(connected)) {}

    FileDescriptor client;
    FileDescriptor server;
    bool is_stalled = false;
    int open_direction_count = 2;
    std::jthread upstream_thread{};
    std::jthread downstream_thread{};

    void shut_down() const;
  };

  void accept_all();
  void forward_bytes(Connection& connection, int from, int to,
                     std::atomic<std::uint64_t>& byte_count);
  void set_stalled(bool is_stalled);

  FileDescriptor listener_;
  std::uint16_t port_ = 0;
  std::atomic<std::uint16_t> server_port_;
  std::atomic<std::uint64_t> connection_count_ = 0;
  std::atomic<std::uint64_t> bytes_to_clients_ = 0;
  std::atomic<std::uint64_t> bytes_to_server_ = 0;
  std::mutex mutex_;
  std::condition_variable resumed_;
  std::uint64_t bytes_until_disconnect_ = UINT64_MAX;
  std::list<Connection> connections_;
  std::thread acceptor_;
};

}  // namespace ttlstore::test
