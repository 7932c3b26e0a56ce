// A client of a local Redis, without pipelining.
#include <hiredis/hiredis.h>

#include <stdexcept>

#include "engines/engine.hpp"

namespace ttlstore::bench {
namespace {

class RedisClient final : public Engine {
 public:
  explicit RedisClient(const std::filesystem::path& socket)
      : connection_(redisConnectUnix(socket.c_str()), redisFree) {
    if (!connection_ || connection_->err != 0) throw std::runtime_error("cannot connect to Redis");
  }

  void set(std::string_view key, std::string_view value, std::chrono::milliseconds ttl) override {
    std::ignore =
        check_reply(redisCommand(connection_.get(), "SET %b %b PX %lld", key.data(), key.size(),
                                 value.data(), value.size(), static_cast<long long>(ttl.count())));
  }

  GetResult get(std::string_view key, std::string& value) override {
    const Reply reply =
        check_reply(redisCommand(connection_.get(), "GET %b", key.data(), key.size()));
    if (reply->type != REDIS_REPLY_STRING) return std::nullopt;
    return value.assign(reply->str, reply->len);
  }

 private:
  using Reply = std::unique_ptr<redisReply, decltype(&freeReplyObject)>;

  static Reply check_reply(void* received) {
    Reply reply(static_cast<redisReply*>(received), freeReplyObject);
    if (!reply || reply->type == REDIS_REPLY_ERROR)
      throw std::runtime_error("a Redis command failed");
    return reply;
  }

  std::unique_ptr<redisContext, decltype(&redisFree)> connection_;
};

}  // namespace

std::unique_ptr<Engine> connect_redis(const EngineOptions& setup) {
  return std::make_unique<RedisClient>(setup.directory);
}

}  // namespace ttlstore::bench
