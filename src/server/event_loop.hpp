// The server's interface to Asio.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "platform/file_descriptor.hpp"
#include "server/settings.hpp"

namespace ttlstore::server {

// An accepted TCP, TLS or Unix socket. One read and one write may be pending at once. Each keeps
// its `handler` alive, and reports the number of bytes transferred: 0 on EOF or error.
class Socket {
 public:
  class Handler {
   public:
    virtual void on_read(std::size_t count) = 0;
    virtual void on_written(std::size_t count) = 0;

   protected:
    ~Handler() = default;
  };

  virtual ~Socket() = default;

  virtual void read(std::span<char> buffer, std::shared_ptr<Handler> handler) = 0;
  virtual void write(std::string_view bytes, std::shared_ptr<Handler> handler) = 0;
  virtual void close() = 0;

  // Such as "127.0.0.1:50312".
  std::string peer_address;
  std::string local_address;
  NativeHandle descriptor = -1;
};

class EventLoop {
 public:
  using Task = std::move_only_function<void()>;

  // Installs handlers for SIGTERM and SIGINT that call stop().
  EventLoop();
  ~EventLoop();

  // Returns the bound addresses, and stores the bound port in `settings.port`.
  std::vector<std::string> listen(Settings& settings);

  // Runs `task` after the events that are already ready. Thread-safe, like stop().
  void post(Task task);
  void post_after(std::chrono::milliseconds delay, Task task);

  // Batches socket writes for several clients, until the end of this iteration at the latest. A
  // process with many connections then wakes only once, and a wakeup costs more than several
  // commands.
  void enqueue_write(Socket& socket, std::string_view bytes,
                     std::shared_ptr<Socket::Handler> handler);

  // Passes each accepted socket to `on_client`. Closes the listening sockets before it returns.
  void run_until_stopped(std::function<void(std::unique_ptr<Socket>)> on_client);
  void stop();

  void run_while(const std::function<bool()>& condition, std::chrono::milliseconds timeout);

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace ttlstore::server
