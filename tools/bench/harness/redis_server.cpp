#include "harness/redis_server.hpp"

#include <hiredis/hiredis.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <stdexcept>
#include <thread>

#include "harness/launch.hpp"

namespace ttlstore::bench {
namespace {

std::uint16_t find_free_loopback_port() {
  const CheckedDescriptor probe(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "open a socket");
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (::bind(probe.get(), generic, size) != 0 || ::getsockname(probe.get(), generic, &size) != 0) {
    throw_errno("find a free port");
  }
  return ntohs(address.sin_port);
}

}  // namespace

RedisServer::RedisServer(const std::filesystem::path& directory, const RedisOptions& setup)
    : socket_(std::filesystem::absolute(directory) / "redis.sock"),
      port_(setup.on_loopback ? find_free_loopback_port() : 0),
      connection_(nullptr, ::redisFree) {
  std::vector<std::string> command{setup.program, "--save", "", "--dir", directory};
  command.insert(command.end(), {"--unixsocket", socket_, "--unixsocketperm", "700"});
  command.insert(command.end(), {"--bind", "127.0.0.1", "--port", std::to_string(port_)});
  command.insert(command.end(), setup.arguments.begin(), setup.arguments.end());
  const std::filesystem::path log = directory / "redis.log";
  process_ = spawn_program(command, log);
  try {
    wait_until_loaded(log);
  } catch (const std::exception& error) {
    stop();
    throw std::runtime_error(setup.program + " did not start; is it installed? " + error.what());
  }
}

RedisServer::~RedisServer() { stop(); }

void RedisServer::stop() {
  if (process_ == 0) return;
  ::kill(process_, SIGKILL);
  ::waitpid(process_, nullptr, 0);
}

bool RedisServer::is_ready() {
  if (!connection_ || connection_->err != 0) connection_.reset(::redisConnectUnix(socket_.c_str()));
  if (connection_->err != 0) return false;
  try {
    return call({"PING"}) == "PONG";
  } catch (const std::runtime_error&) {
    return false;  // It is loading, or the load failed and it will exit.
  }
}

void RedisServer::wait_until_loaded(const std::filesystem::path& log) {
  while (!is_ready()) {
    if (::waitpid(process_, nullptr, WNOHANG) != 0) {
      process_ = 0;
      throw std::runtime_error(read_log(log));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

RedisServer::Reply RedisServer::call(const std::vector<std::string_view>& command) {
  drain_pipeline();
  send(command);
  return receive();
}

void RedisServer::send_pipelined(const std::vector<std::string_view>& command) {
  constexpr unsigned pipeline_depth = 1000;
  send(command);
  if (++pending_replies_ == pipeline_depth) drain_pipeline();
}

void RedisServer::drain_pipeline() {
  for (; pending_replies_ > 0; --pending_replies_) receive();
}

void RedisServer::send(const std::vector<std::string_view>& command) {
  std::vector<const char*> arguments;
  std::vector<std::size_t> sizes;
  for (const std::string_view argument : command) {
    arguments.push_back(argument.empty() ? "" : argument.data());
    sizes.push_back(argument.size());
  }
  ::redisAppendCommandArgv(connection_.get(), static_cast<int>(arguments.size()), arguments.data(),
                           sizes.data());
}

RedisServer::Reply RedisServer::receive() {
  void* received = nullptr;
  if (::redisGetReply(connection_.get(), &received) != REDIS_OK) {
    throw std::runtime_error(std::string("lost the connection to Redis: ") + connection_->errstr);
  }
  const std::unique_ptr<redisReply, void (*)(void*)> reply(static_cast<redisReply*>(received),
                                                           ::freeReplyObject);
  switch (reply->type) {
    case REDIS_REPLY_STRING:
    case REDIS_REPLY_STATUS: return std::string(reply->str, reply->len);
    case REDIS_REPLY_INTEGER: return std::to_string(reply->integer);
    case REDIS_REPLY_ERROR: throw std::runtime_error(std::string("Redis error: ") + reply->str);
    default: return std::nullopt;  // Nil, or an array, which no caller reads.
  }
}

}  // namespace ttlstore::bench
