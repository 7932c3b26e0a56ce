#pragma once

#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "net/socket.hpp"
#include "server/server.hpp"
#include "support/fixture.hpp"
#include "support/process.hpp"

namespace ttlstore::test::serving {

inline constexpr const char* kOk = "+OK\r\n";
inline constexpr const char* kPong = "+PONG\r\n";
inline constexpr const char* kNull = "$-1\r\n";

[[nodiscard]] std::string encode_bulk(std::string_view text);
[[nodiscard]] std::string encode_integer(std::int64_t number);
[[nodiscard]] std::string encode_array(const ArgumentList& command);  // An array of bulk strings.
[[nodiscard]] std::string repeat_string(const std::string& bytes, std::size_t times);

// A client that returns each reply as raw RESP bytes.
class Client {
 public:
  explicit Client(const net::ConnectionOptions& remote);
  explicit Client(const fs::path& socket);

  void send(std::string_view bytes) { socket_->write(bytes); }
  [[nodiscard]] std::string receive();
  [[nodiscard]] bool has_reply() { return socket_->wait_readable(0ms); }

  // Returns all bytes received until the server closes the connection.
  [[nodiscard]] std::string receive_until_closed();

  std::string call(const ArgumentList& command);
  // `line` is split like an inline command.
  std::string operator()(std::string_view line);

  // Returns the value of the INFO field `name`.
  [[nodiscard]] std::string get_info_field(const std::string& name);

 private:
  void read_exactly(std::size_t count, std::string& to);

  std::unique_ptr<net::Socket> socket_;
};

// Runs a server on a background thread, over a store with a manual clock and I/O hooks.
class ServerTest : public StoreTest {
 protected:
  ~ServerTest() override { stop(); }

  // The first call starts the server with `settings`.
  [[nodiscard]] Client connect();
  void stop();

  server::Settings settings{.hosts = {}, .socket_path = temp_dir.get_path() / "server.sock"};

  std::optional<server::Server> server;
  std::optional<Store> store;

 private:
  std::thread thread_;
};

// Runs ttlstore-server on an ephemeral loopback port.
class ServerProcess : public BackgroundProcess {
 public:
  explicit ServerProcess(const fs::path& directory, const ArgumentList& options = {});

  [[nodiscard]] static ArgumentList make_command(const fs::path& directory,
                                                 const ArgumentList& options);

  [[nodiscard]] const std::string& get_port() const { return port_; }
  [[nodiscard]] net::ConnectionOptions get_connection_options() const;
  [[nodiscard]] Client connect() const { return Client(get_connection_options()); }

  // Returns VmHWM in bytes.
  [[nodiscard]] std::uint64_t get_peak_memory() const;

 private:
  std::string port_;
};

}  // namespace ttlstore::test::serving
