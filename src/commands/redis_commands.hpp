// Redis command semantics for string keys, implemented on ttlstore::Commands.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include <ttlstore/commands.hpp>

#include "codec/redis_type.hpp"
#include "codec/reply_writer.hpp"
#include "codec/resp.hpp"

namespace ttlstore::formats {

// A command was rejected and modified nothing.
class CommandError : public std::runtime_error {
 public:
  // The Redis error reply, starting with its code. Unlike what(), it may quote an argument.
  [[nodiscard]] const char* get_reply() const noexcept { return reply_.what(); }

 protected:
  CommandError(const std::string& reason, const std::string& reply)
      : std::runtime_error(reason), reply_(reply) {}

 private:
  std::runtime_error reply_;  // Unlike a string, it is copied without throwing.
};

// A command has the wrong number of arguments, or an invalid argument.
struct SyntaxError : CommandError {
  explicit SyntaxError(const std::string& reason, const std::string& reply = "ERR syntax error")
      : CommandError(reason, reply) {}
};

// A well-formed command that Redis would answer with an error.
struct CommandFailure : CommandError {
  explicit CommandFailure(const std::string& reason, const std::string& code = "ERR")
      : CommandError(reason, code + " " + reason) {}
};

// A command's requirement on a key that may have a non-string type.
enum class KeyRequirement : std::uint8_t {
  any_type,
  string,   // A string or absent. Any other type throws CommandFailure.
  absence,  // Any type, but the result depends on whether the key is absent.
};

// The Redis keyspace that commands run in. No key expires between a command's read and its write.
class Keyspace {
 public:
  virtual ~Keyspace() = default;

  [[nodiscard]] virtual Commands& get_store() = 0;

  // Returns the origin of relative times.
  [[nodiscard]] virtual TimePoint get_time() const = 0;

  // Returns the get_store() key for the Redis key `name`. `database` defaults to the selected one.
  [[nodiscard]] virtual std::string resolve_key(std::string_view name, KeyRequirement requirement,
                                                std::optional<std::uint64_t> database) = 0;
  [[nodiscard]] std::string resolve_key(std::string_view name,
                                        KeyRequirement requirement = KeyRequirement::any_type) {
    return resolve_key(name, requirement, std::nullopt);
  }

  // Modifies the string `name` in place, and keeps its deadline and attributes. An absent key
  // starts empty. `change` must not throw after it has modified the value.
  virtual void update_string(std::string_view name,
                             const std::function<void(std::string&)>& change) = 0;

  // Returns the value that represents a non-string key of `type`.
  [[nodiscard]] virtual std::string make_placeholder(RedisType type) = 0;

  // Only the server overrides the remaining functions.

  // The output of a command. If the command throws, the caller discards what it has written.
  [[nodiscard]] virtual ReplyWriter& get_reply() { return discarded_reply_; }

  // These throw CommandFailure if the client may not allocate `byte_count` bytes, or a copy of the
  // value of `key`. Commands call them before the allocation and before any modification.
  // update_string(), and resolve_key() with KeyRequirement::string, include the second check.
  virtual void require_memory(std::uint64_t /*byte_count*/) {}
  virtual void require_memory_for_value(std::string_view /*key*/) {}

  // Called for each key that a command has modified.
  virtual void on_key_changed(std::string_view /*name*/) {}

  // Receives the IDLETIME of a restored key.
  virtual void set_idle_time(std::string_view /*name*/, std::chrono::seconds /*time*/) {}

 private:
  ReplyWriter discarded_reply_;
};

using CommandHandler = void (*)(Keyspace&, Command);

}  // namespace ttlstore::formats
