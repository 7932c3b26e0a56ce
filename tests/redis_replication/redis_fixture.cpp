#include "redis_replication/redis_fixture.hpp"

#include "redis_replication/replies.hpp"

namespace ttlstore::test {

Redis::Redis(std::string program, ArgumentList arguments)
    : setup_{
          .program = std::move(program), .arguments = std::move(arguments), .on_loopback = true} {
  restart();
}

void Redis::restart() {
  server_.reset();
  server_.emplace(directory_.get_path(), setup_);
  client_.emplace(
      net::ConnectionOptions{.address = {.host = "127.0.0.1", .port = get_port()}, .timeout = 2min},
      stop_);
}

void Redis::queue(const ArgumentList& command) {
  client_->enqueue(std::vector<std::string_view>(command.begin(), command.end()));
}

net::Reply Redis::call(const ArgumentList& command) {
  queue(command);
  net::Reply reply = client_->read_reply();
  if (reply.is_error()) throw std::runtime_error(command.front() + ": " + reply.text);
  return reply;
}

void Redis::send(const std::vector<ArgumentList>& commands) {
  for (const ArgumentList& command : commands) queue(command);
  for (std::size_t remaining = commands.size(); remaining > 0; --remaining)
    std::ignore = client_->read_reply();
}

Contents Redis::get_strings() {
  const std::vector<net::Reply> keys = call({"KEYS", "*"}).elements;
  for (const net::Reply& key : keys) {
    client_->enqueue({"GET", key.text});
    client_->enqueue({"PEXPIRETIME", key.text});
  }
  Contents contents;
  for (const net::Reply& key : keys) {
    const net::Reply value = client_->read_reply();
    const std::chrono::milliseconds deadline(client_->read_reply().integer);
    if (value.kind != net::Reply::Kind::string) continue;
    contents[key.text] = {value.text,
                          deadline > 0ms ? std::optional(TimePoint(deadline)) : std::nullopt};
  }
  return contents;
}

std::string Redis::get_info_field(std::string_view field) {
  return std::string(redis_replication::get_info_field(call({"INFO", "all"}), field));
}

std::string RedisReplicationTest::make_url(std::uint16_t port) {
  return "redis://127.0.0.1:" + std::to_string(port);
}

ArgumentList RedisReplicationTest::make_replicate_command(const std::string& source,
                                                          const std::string& target,
                                                          const ArgumentList& options) {
  ArgumentList command{get_program_path("ttlstore"), "replicate", source, target};
  command.insert(command.end(), options.begin(), options.end());
  return command;
}

std::string RedisReplicationTest::run_once(ArgumentList command) {
  command.emplace_back("--once");
  const ProcessResult outcome = run_process(command);
  EXPECT_EQ(outcome.status, 0) << outcome;
  return outcome.err;
}

std::string RedisReplicationTest::run_expecting_failure(ArgumentList command) {
  command.emplace_back("--once");
  const ProcessResult outcome = run_process(command);
  EXPECT_EQ(outcome.status, 2) << outcome;
  return outcome.err;
}

::testing::AssertionResult RedisReplicationTest::wait_for_contents(
    const std::function<Contents()>& actual, const Contents& expected) {
  if (wait_until([&] { return actual() == expected; })) return ::testing::AssertionSuccess();
  return are_equal(actual(), expected);
}

bool RedisReplicationTest::wait_for_stderr(const BackgroundProcess& process,
                                           std::string_view text) {
  return wait_until([&] { return process.read_stderr().find(text) != std::string::npos; });
}

void RedisReplicationTest::restart_server() {
  redis.restart();
  proxy.redirect(redis.get_port());
}

}  // namespace ttlstore::test
