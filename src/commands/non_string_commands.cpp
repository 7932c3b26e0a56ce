#include "commands/non_string_commands.hpp"

#include <ranges>
#include <unordered_map>

#include "commands/command_arguments.hpp"

namespace ttlstore::formats {
namespace {

using Presence = NonStringKeyObserver::Presence;

enum class Effect : std::uint8_t {
  none,
  adds,               // To its first key.
  adds_or_removes,    // To or from its first key.
  removes,            // From its first key.
  removes_from_any,   // Any argument may be the key.
  moves,              // From its first key to its second.
  overwrites,         // Its first key, regardless of type.
  overwrites_option,  // The key after STORE, if there is one.
  creates_stream,     // XGROUP, under MKSTREAM.
};

struct NonStringCommands {
  Effect effect;
  RedisType type;
  std::string_view names;
};

constexpr NonStringCommands kNonStringCommands[] = {
    {Effect::adds, RedisType::list, "LPUSH RPUSH"},
    {Effect::none, RedisType::list, "LPUSHX RPUSHX LINSERT LSET"},
    {Effect::removes, RedisType::list, "LPOP RPOP LREM LTRIM"},
    {Effect::removes_from_any, RedisType::list, "BLPOP BRPOP LMPOP BLMPOP"},
    {Effect::moves, RedisType::list, "LMOVE BLMOVE RPOPLPUSH BRPOPLPUSH"},
    {Effect::overwrites_option, RedisType::list, "SORT"},
    {Effect::adds, RedisType::set, "SADD"},
    {Effect::removes, RedisType::set, "SREM SPOP"},
    {Effect::moves, RedisType::set, "SMOVE"},
    {Effect::overwrites, RedisType::set, "SINTERSTORE SUNIONSTORE SDIFFSTORE"},
    {Effect::adds, RedisType::sorted_set, "ZADD ZINCRBY GEOADD"},
    {Effect::removes, RedisType::sorted_set,
     "ZREM ZPOPMIN ZPOPMAX ZREMRANGEBYSCORE ZREMRANGEBYRANK ZREMRANGEBYLEX"},
    {Effect::removes_from_any, RedisType::sorted_set, "BZPOPMIN BZPOPMAX ZMPOP BZMPOP"},
    {Effect::overwrites, RedisType::sorted_set,
     "ZUNIONSTORE ZINTERSTORE ZDIFFSTORE ZRANGESTORE GEOSEARCHSTORE"},
    {Effect::overwrites_option, RedisType::sorted_set, "GEORADIUS GEORADIUSBYMEMBER"},
    {Effect::adds, RedisType::hash, "HSET HSETNX HMSET HINCRBY HINCRBYFLOAT"},
    {Effect::adds_or_removes, RedisType::hash, "HSETEX"},
    {Effect::removes, RedisType::hash,
     "HDEL HGETDEL HGETEX HEXPIRE HPEXPIRE HEXPIREAT HPEXPIREAT HPERSIST"},
    {Effect::adds, RedisType::stream, "XADD"},
    {Effect::creates_stream, RedisType::stream, "XGROUP"},
    {Effect::none, RedisType::stream,  // A stream outlives its last entry.
     "XDEL XDELEX XTRIM XSETID XACK XACKDEL XNACK XCLAIM XAUTOCLAIM XREADGROUP XCFGSET "
     "XIDMPRECORD"},
    {Effect::adds, RedisType::array, "ARSET ARMSET ARINSERT ARRING"},
    {Effect::removes, RedisType::array, "ARDEL ARDELRANGE ARSEEK"},
    {Effect::adds, RedisType::module, "VADD"},
    {Effect::removes, RedisType::module, "VREM VSETATTR"},
    {Effect::none, RedisType::string,
     "PING ECHO AUTH HELLO CLIENT CONFIG INFO QUIT SAVE BGSAVE DBSIZE WAIT REPLCONF UNWATCH "
     "PUBLISH SPUBLISH SCRIPT FUNCTION GET MGET GETRANGE STRLEN EXISTS TYPE TOUCH TTL PTTL "
     "EXPIRETIME PEXPIRETIME KEYS SCAN"},
};

const NonStringCommands* find_non_string_command(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const NonStringCommands*> all;
    for (const NonStringCommands& group : kNonStringCommands) {
      for (const auto each : std::views::split(group.names, ' ')) all.emplace(each, &group);
    }
    return all;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

// Skips operands and patterns, since any of them may equal "STORE".
std::optional<std::string_view> find_store_key(std::string_view name, CommandArguments& arguments) {
  arguments.take_strings(name == "SORT" ? 1 : name == "GEORADIUS" ? 5 : 4);
  std::optional<std::string_view> key;
  while (!arguments.at_end()) {
    const std::string option = arguments.take_option();
    if (option == "BY" || option == "GET") arguments.take_string();
    if (option == "STORE" || option == "STOREDIST") key = arguments.take_string();
  }
  return key;
}

}  // namespace

bool preserves_strings(std::string_view name) {
  const NonStringCommands* entry = find_non_string_command(name);
  return entry != nullptr && entry->effect != Effect::overwrites &&
         entry->effect != Effect::overwrites_option;
}

bool run_non_string_command(NonStringKeyObserver& keys, std::string_view name, Command command) {
  const NonStringCommands* entry = find_non_string_command(name);
  if (entry == nullptr) return false;
  const RedisType type = entry->type;
  CommandArguments arguments(command);
  switch (entry->effect) {
    case Effect::none: break;
    case Effect::adds: keys.add_members(arguments.take_string(), type, Presence::non_empty); break;
    case Effect::adds_or_removes:
      keys.add_members(arguments.take_string(), type, Presence::may_be_empty);
      break;
    case Effect::removes: keys.remove_members(arguments.take_string()); break;
    case Effect::removes_from_any:
      while (!arguments.at_end()) keys.remove_members(arguments.take_string());
      break;
    case Effect::moves:
      keys.remove_members(arguments.take_string());
      keys.add_members(arguments.take_string(), type, Presence::may_be_empty);
      break;
    case Effect::overwrites: keys.overwrite(arguments.take_string(), type); break;
    case Effect::overwrites_option:
      if (const auto key = find_store_key(name, arguments)) keys.overwrite(*key, type);
      break;
    case Effect::creates_stream:
      if (arguments.take_option() == "CREATE") {
        keys.add_members(arguments.take_string(), type, Presence::non_empty);
      }
      break;
  }
  return true;
}

}  // namespace ttlstore::formats
