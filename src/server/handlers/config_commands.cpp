// CONFIG.
#include <algorithm>
#include <format>
#include <map>

#include "base/glob.hpp"
#include "base/option_names.hpp"
#include "base/text.hpp"
#include "server/server_context.hpp"

namespace ttlstore::server {
namespace {

// A copy of the configuration. CONFIG SET validates all changes on it before it applies any.
struct Configuration : Settings {
  explicit Configuration(const ServerContext& context)
      : Settings(context.settings),
        limits(context.keyspace.get_limits()),
        syncs_always(context.group_commit.is_enabled) {
    limits.max_memory = store.max_memory;
    keyspace_events = context.notifications.get_event_classes();
  }

  Limits limits;
  bool syncs_always;
};

[[noreturn]] void throw_invalid_value(const std::string& reason) {
  throw Error(Errc::invalid_argument, reason);
}

std::int64_t check_range(std::int64_t number, std::int64_t min, std::int64_t max) {
  if (number >= min && number <= max) return number;
  throw_invalid_value(std::format("argument must be between {} and {} inclusive", min, max));
}

std::int64_t parse_number(std::string_view text, std::int64_t min, std::int64_t max = INT64_MAX) {
  const std::optional<std::int64_t> number = parse_int64(text);
  if (!number) throw_invalid_value("argument couldn't be parsed into an integer");
  return check_range(*number, min, max);
}

// Redis's units, in which 1k is 1000 bytes and 1kb is 1024.
std::int64_t parse_memory(std::string_view text, std::int64_t min = 0,
                          std::int64_t max = INT64_MAX) {
  static const std::map<std::string, std::int64_t> kUnits = {
      {"", 1},          {"b", 1},        {"k", 1000},          {"kb", 1 << 10},
      {"m", 1'000'000}, {"mb", 1 << 20}, {"g", 1'000'000'000}, {"gb", 1 << 30}};
  const std::size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const std::optional<std::int64_t> count = parse_int64(text.substr(0, digits));
  const auto unit = kUnits.find(to_lower(text.substr(digits)));
  std::int64_t bytes = 0;
  if (!count || unit == kUnits.end() || __builtin_mul_overflow(*count, unit->second, &bytes)) {
    throw_invalid_value("argument must be a memory value");
  }
  return check_range(bytes, min, max);
}

// In Redis, a limit of zero means unlimited.
std::uint64_t decode_quota(std::uint64_t amount) { return amount == 0 ? unlimited : amount; }
std::string format_quota(std::uint64_t quota) {
  return std::to_string(quota == unlimited ? 0 : quota);
}

// The store's sync mode is fixed at open. ReplyGroupCommit implements `always` on top of it.
std::string get_store_sync_mode(const Settings& settings) {
  if (settings.is_replica && settings.store.sync == Sync::always) return "always";
  return settings.store.sync == Sync::no ? "no" : "everysec";
}

void set_sync_mode(Configuration& to, std::string_view text) {
  const std::string mode = to_lower(text);
  const std::string store_mode = get_store_sync_mode(to);
  if (mode != store_mode && (mode != "always" || to.is_replica)) {
    throw_invalid_value("this sync mode requires a restart with --sync");
  }
  to.syncs_always = mode == "always";
}

struct Parameter {
  std::string_view name;
  std::string (*get)(const Configuration&);
  void (*set)(Configuration&, std::string_view) = nullptr;  // Null for an immutable parameter.
};

using From = const Configuration&;
using To = Configuration&;
using Text = std::string_view;

constexpr Parameter kParameters[] = {
    {"maxmemory", [](From from) { return std::to_string(*from.limits.max_memory); },
     [](To to, Text text) { to.limits.max_memory = parse_memory(text, 64_KiB); }},
    {"maxmemory-policy", [](From from) { return std::string(to_string(*from.limits.eviction)); },
     [](To to, Text text) {
       const auto policy = parse_policy(to_lower(text));
       if (!policy)
         throw_invalid_value("argument(s) must be one of the following: " + policy.error());
       to.limits.eviction = *policy;
     }},
    {"max-disk", [](From from) { return format_quota(*from.limits.max_disk); },
     [](To to, Text text) { to.limits.max_disk = decode_quota(parse_memory(text)); }},
    {"max-keys", [](From from) { return format_quota(*from.limits.max_keys); },
     [](To to, Text text) { to.limits.max_keys = decode_quota(parse_number(text, 0)); }},
    {"log-retention", [](From from) { return std::to_string(*from.limits.log_retention); },
     [](To to, Text text) { to.limits.log_retention = parse_memory(text); }},
    {"purge-after",
     [](From from) { return std::to_string(from.limits.purge_after->count() / 1000); },
     [](To to, Text text) {
       to.limits.purge_after = std::chrono::seconds(parse_number(text, 1, INT32_MAX));
     }},
    {"appendfsync",
     [](From from) { return from.syncs_always ? "always" : get_store_sync_mode(from); },
     set_sync_mode},
    {"notify-keyspace-events", [](From from) { return from.keyspace_events; },
     [](To to, Text text) { to.keyspace_events = normalize_event_classes(text); }},
    {"maxclients", [](From from) { return std::to_string(from.max_clients); }},
    {"maxmemory-clients", [](From from) { return std::to_string(from.max_client_memory); }},
    {"proto-max-bulk-len", [](From from) { return std::to_string(from.max_argument_size); },
     [](To to, Text text) { to.max_argument_size = parse_memory(text, 1_MiB, max_value_size); }},
    {"timeout", [](From from) { return std::to_string(from.idle_timeout.count()); },
     [](To to, Text text) {
       to.idle_timeout = std::chrono::seconds(parse_number(text, 0, INT32_MAX));
     }},
    {"slowlog-log-slower-than",
     [](From from) { return std::to_string(from.store.slowlog_log_slower_than.count()); },
     [](To to, Text text) {
       to.store.slowlog_log_slower_than = std::chrono::microseconds(parse_number(text, -1));
     }},
    {"slowlog-max-len", [](From from) { return std::to_string(from.store.slowlog_max_len); },
     [](To to, Text text) { to.store.slowlog_max_len = parse_number(text, 0); }},
    {"hz", [](From from) { return std::to_string(from.store.hz); }},
    {"maxmemory-samples", [](From from) { return std::to_string(from.store.maxmemory_samples); }},
    {"lfu-log-factor", [](From from) { return std::to_string(from.store.lfu_log_factor); }},
    {"lfu-decay-time", [](From from) { return std::to_string(from.store.lfu_decay_time.count()); }},
    {"port", [](From from) { return std::to_string(from.port); }},
    {"unixsocket", [](From from) { return from.socket_path.string(); }},
    {"databases", [](From) { return std::string("1"); }},
    {"appendonly", [](From) { return std::string("yes"); }},
    {"save", [](From) { return std::string(); }},
};

void run_config_get(Session& session, Command command) {
  std::vector<const Parameter*> found;
  for (const Parameter& parameter : kParameters) {
    const auto matches = [&](Text pattern) {
      return matches_glob(to_lower(pattern), parameter.name);
    };
    if (std::ranges::any_of(command.subspan(2), matches)) found.push_back(&parameter);
  }
  const Configuration current(session.context);
  session.reply.begin_map(found.size());
  for (const Parameter* parameter : found) {
    session.reply.write_values(parameter->name, parameter->get(current));
  }
}

void apply_configuration(Session& session, const Configuration& requested) {
  ServerContext& context = session.context;
  const Configuration current(context);
  // Pass only the limits that differ, because changing a quota or the policy is expensive.
  const auto get_change = [&](auto field) {
    return requested.limits.*field == current.limits.*field ? std::nullopt
                                                            : requested.limits.*field;
  };
  const Limits limits{get_change(&Limits::max_memory),    get_change(&Limits::max_disk),
                      get_change(&Limits::max_keys),      get_change(&Limits::eviction),
                      get_change(&Limits::log_retention), get_change(&Limits::purge_after)};
  if (limits.max_memory || limits.max_disk || limits.max_keys || limits.eviction ||
      limits.log_retention || limits.purge_after) {
    // set_limits() checkpoints and evicts, which is not possible inside a batch.
    if (session.get_store().is_in_batch())
      throw_invalid_value("the store's limits cannot change inside MULTI");
    context.store.set_limits(limits);
  }
  Settings& settings = context.settings;
  settings.store.max_memory = *requested.limits.max_memory;
  settings.store.slowlog_log_slower_than = requested.store.slowlog_log_slower_than;
  settings.store.slowlog_max_len = requested.store.slowlog_max_len;
  settings.max_argument_size = requested.max_argument_size;
  settings.idle_timeout = requested.idle_timeout;
  context.group_commit.is_enabled = requested.syncs_always;
  context.notifications.set_event_classes(requested.keyspace_events);
}

void run_config_set(Session& session, Command command) {
  if (command.size() % 2 != 0) throw CommandFailure("syntax error");
  Configuration requested(session.context);
  std::set<std::string> seen;
  std::string name;
  try {
    for (std::size_t index = 2; index < command.size(); index += 2) {
      name = to_lower(command[index]);
      const Parameter* parameter = std::ranges::find(kParameters, name, &Parameter::name);
      if (parameter == std::end(kParameters)) {
        throw CommandFailure(std::format(
            "Unknown option or number of arguments for CONFIG SET - '{}'", command[index]));
      }
      if (!seen.insert(name).second) throw_invalid_value("duplicate parameter");
      if (parameter->set != nullptr) {
        parameter->set(requested, command[index + 1]);
      } else if (parameter->get(requested) != command[index + 1]) {
        throw_invalid_value("can't set immutable config");
      }
    }
    apply_configuration(session, requested);
  } catch (const Error& error) {
    throw CommandFailure(std::format("CONFIG SET failed (possibly related to argument '{}') - {}",
                                     name, error.what()));
  }
  session.reply.write_ok();
}

void run_config_resetstat(Session& session, Command) {
  session.context.counters = {.stats_at_reset = session.get_stats()};
  session.reply.write_ok();
}

void run_config_rewrite(Session&, Command) {
  throw CommandFailure("The server is running without a config file");
}

}  // namespace

constexpr CommandGroup kConfigCommands = {
    {"config", -2, nullptr, has_subcommands},
    {"config|get", -3, run_config_get},
    {"config|set", -4, run_config_set},
    {"config|resetstat", 2, run_config_resetstat, needs_stats},
    {"config|rewrite", 2, run_config_rewrite},
};

}  // namespace ttlstore::server
