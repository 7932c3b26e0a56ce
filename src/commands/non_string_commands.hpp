#pragma once

#include <string_view>

#include "codec/redis_type.hpp"
#include "codec/resp.hpp"

namespace ttlstore::formats {

// Receives changes to non-string keys. As in Redis, only overwrite() can replace a string.
class NonStringKeyObserver {
 public:
  enum class Presence : char { non_empty, may_be_empty };

  virtual ~NonStringKeyObserver() = default;

  virtual void add_members(std::string_view name, RedisType type, Presence presence) = 0;
  virtual void remove_members(std::string_view name) = 0;
  virtual void overwrite(std::string_view name, RedisType type) = 0;
};

// Reports the keys that a non-string `command` creates, may empty or overwrites. Also accepts
// commands that modify no key. Returns false for any other upper-case `name`.
[[nodiscard]] bool run_non_string_command(NonStringKeyObserver& keys, std::string_view name,
                                          Command command);

// Whether run_non_string_command() accepts `name` and modifies no string for it.
[[nodiscard]] bool preserves_strings(std::string_view name);

}  // namespace ttlstore::formats
