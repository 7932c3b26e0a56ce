#include "server/server_fixture.hpp"

#include <fstream>

#include "codec/resp.hpp"
#include "codec/tokenizer.hpp"

namespace ttlstore::test::serving {
namespace {

constexpr auto kClientTimeout = 2min;

const CancellationEvent& get_unused_cancellation() {
  static const CancellationEvent event;
  return event;
}

// Returns the text between `label` and the end of its line.
std::string get_text_after(const std::string& text, const std::string& label) {
  const std::size_t found = text.find(label);
  const std::size_t end = text.find_first_of("\r\n", found + label.size());
  if (found == std::string::npos || end == std::string::npos) return "";
  return text.substr(0, end).substr(found + label.size());
}

}  // namespace

std::string encode_bulk(std::string_view text) {
  return "$" + std::to_string(text.size()) + "\r\n" + std::string(text) + "\r\n";
}

std::string encode_integer(std::int64_t number) { return ":" + std::to_string(number) + "\r\n"; }

std::string encode_array(const ArgumentList& command) {
  std::string bytes;
  formats::append_command(bytes, std::vector<std::string_view>(command.begin(), command.end()));
  return bytes;
}

std::string repeat_string(const std::string& bytes, std::size_t times) {
  std::string all;
  for (std::size_t time = 0; time < times; ++time) all += bytes;
  return all;
}

Client::Client(const net::ConnectionOptions& remote)
    : socket_(std::make_unique<net::Socket>(remote, get_unused_cancellation())) {}

Client::Client(const fs::path& socket)
    : Client(net::ConnectionOptions{.address{.socket_path = socket}, .timeout = kClientTimeout}) {}

void Client::read_exactly(std::size_t count, std::string& to) {
  while (count > 0) {
    const std::string_view bytes = socket_->peek().substr(0, count);
    to += bytes;
    count -= bytes.size();
    socket_->consume(bytes.size());
  }
}

std::string Client::receive() {
  std::string reply;
  while (!reply.ends_with('\n')) read_exactly(1, reply);
  const char marker = reply.front();
  const std::int64_t count = std::strtoll(&reply[1], nullptr, 10);
  if ((marker == '$' || marker == '=') && count >= 0) read_exactly(count + 2, reply);
  if (std::string_view("*~>%").find(marker) != std::string_view::npos) {
    for (std::int64_t remaining = marker == '%' ? 2 * count : count; remaining > 0; --remaining)
      reply += receive();
  }
  return reply;
}

std::string Client::receive_until_closed() {
  std::string all;
  try {
    while (socket_->wait_readable(kClientTimeout)) read_exactly(socket_->peek().size(), all);
    ADD_FAILURE() << "timed out waiting for the server to close the connection";
  } catch (const net::ConnectionError&) {
    // The server has closed the connection.
  }
  return all;
}

std::string Client::call(const ArgumentList& command) {
  send(encode_array(command));
  return receive();
}

std::string Client::operator()(std::string_view line) {
  return call(formats::split_arguments(line).value());
}

std::string Client::get_info_field(const std::string& name) {
  return get_text_after(call({"INFO"}), "\n" + name + ":");
}

Client ServerTest::connect() {
  if (!server) {
    server.emplace(settings);
    store = open(server->get_store_options());
    thread_ = std::thread([this] { server->run(*store); });
  }
  return Client(settings.socket_path);
}

void ServerTest::stop() {
  if (!server) return;
  server->stop();
  if (thread_.joinable()) thread_.join();
  store.reset();
  server.reset();
}

ArgumentList ServerProcess::make_command(const fs::path& directory, const ArgumentList& options) {
  ArgumentList arguments{get_program_path("ttlstore-server"), directory, "--port", "0"};
  arguments.insert(arguments.end(), options.begin(), options.end());
  return arguments;
}

ServerProcess::ServerProcess(const fs::path& directory, const ArgumentList& options)
    : BackgroundProcess(make_command(directory, options)) {
  const std::string label = "listening on 127.0.0.1:";
  if (!wait_until([&] { return !get_text_after(read_stderr(), label).empty(); })) {
    throw std::runtime_error("the server did not start: " + read_stderr());
  }
  port_ = std::to_string(std::stoi(get_text_after(read_stderr(), label)));
}

net::ConnectionOptions ServerProcess::get_connection_options() const {
  return {.address = net::parse_address("ttlstore://127.0.0.1:" + port_),
          .timeout = kClientTimeout};
}

std::uint64_t ServerProcess::get_peak_memory() const {
  std::string status;
  std::getline(std::ifstream("/proc/" + std::to_string(get_pid()) + "/status"), status, '\0');
  return std::stoull(get_text_after(status, "VmHWM:")) * 1_KiB;
}

}  // namespace ttlstore::test::serving
