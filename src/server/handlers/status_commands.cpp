// INFO, SLOWLOG and TIME.
#include <algorithm>
#include <format>
#include <ranges>

#include "base/text.hpp"
#include "platform/process.hpp"
#include "server/server_context.hpp"

namespace ttlstore::server {
namespace {

class InfoBuilder {
 public:
  explicit InfoBuilder(Session& session) : context_(session.context), stats_(session.get_stats()) {}

  // `sections` holds lowercase section names. An empty set selects all sections.
  std::string build(const std::set<std::string>& sections) && {
    const bool includes_all = sections.empty() || sections.contains("all") ||
                              sections.contains("default") || sections.contains("everything");
    const auto begin_section = [&](std::string_view title) {
      if (!includes_all && !sections.contains(to_lower(title))) return false;
      text_ += std::format("{}# {}\r\n", text_.empty() ? "" : "\r\n", title);
      return true;
    };
    if (begin_section("Server")) add_server_info();
    if (begin_section("Clients")) {
      add_field("connected_clients", context_.clients.size());
      add_field("maxclients", context_.settings.max_clients);
      add_field("blocked_clients", 0);
    }
    if (begin_section("Memory")) add_memory_info();
    if (begin_section("Persistence")) add_persistence_info();
    if (begin_section("Stats")) add_stats_info();
    if (begin_section("Replication")) add_replication_info();
    if (begin_section("CPU")) {
      const CpuTime time = get_process_cpu_time();
      add_field("used_cpu_sys", std::format("{:.6f}", time.system.count()));
      add_field("used_cpu_user", std::format("{:.6f}", time.user.count()));
    }
    if (begin_section("Cluster")) add_field("cluster_enabled", 0);
    if (begin_section("Keyspace") && stats_.keys > 0) {
      add_field("db0", std::format("keys={},expires={},avg_ttl=0", stats_.keys, stats_.expires));
    }
    return std::move(text_);
  }

 private:
  void add_field(std::string_view name, std::string_view value) {
    text_.append(name).append(":");
    for (const char byte : value) text_ += byte == '\r' || byte == '\n' ? ' ' : byte;
    text_ += "\r\n";
  }
  void add_field(std::string_view name, std::integral auto number) {
    add_field(name, std::to_string(number));
  }

  // Adds `name` in bytes, and `name`_human in Redis's format, such as 1.50M.
  void add_size(const std::string& name, std::uint64_t bytes) {
    add_field(name, bytes);
    auto amount = static_cast<double>(bytes);
    const char* unit = "BKMGTPE";
    for (; amount >= 1024; ++unit) amount /= 1024;
    add_field(name + "_human", std::format("{:.{}f}{}", amount, *unit == 'B' ? 0 : 2, *unit));
  }

  void add_server_info() {
    const std::chrono::seconds uptime = get_coarse_time() - context_.started_at;
    add_field("redis_version", kRedisVersion);
    add_field("ttlstore_version", version());
    add_field("redis_mode", "standalone");
    add_field("arch_bits", 8 * sizeof(void*));
    add_field("process_id", get_process_id());
    add_field("run_id", std::format("{:040x}", context_.run_id));
    add_field("tcp_port", context_.settings.port);
    add_field("uptime_in_seconds", uptime.count());
    add_field("uptime_in_days", uptime / std::chrono::days(1));
    add_field("hz", context_.settings.store.hz);
  }

  void add_memory_info() {
    add_size("used_memory", stats_.used_memory);
    add_size("maxmemory", stats_.max_memory);
    add_field("maxmemory_policy", to_string(stats_.eviction));
    add_field("mem_clients_normal", context_.clients.get_memory_usage());
    add_field("mem_allocator", "libc");
    add_field("hot_keys", stats_.hot_keys);
    add_field("demoted_keys", stats_.demoted_keys);
  }

  void add_persistence_info() {
    add_field("loading", 0);
    add_field("rdb_changes_since_last_save", context_.change_count);
    add_field("rdb_bgsave_in_progress", 0);
    add_field("aof_enabled", 1);
    add_field("aof_rewrite_in_progress", 0);
    add_field("aof_last_write_status", context_.group_commit.has_failed() ? "err" : "ok");
    add_field("syncs_for_replies", context_.group_commit.get_sync_count());
    add_field("sequence", stats_.sequence);
    add_field("checkpoints", stats_.checkpoints);
    add_size("used_disk", stats_.used_disk);
    add_field("data_bytes", stats_.data_bytes);
    add_field("background_error", stats_.background_error);
  }

  void add_stats_info() {
    const Counters& counters = context_.counters;
    const auto add_since_reset = [&](std::string_view name, std::uint64_t Stats::* field) {
      add_field(name, stats_.*field - std::min(stats_.*field, counters.stats_at_reset.*field));
    };
    add_field("total_connections_received", counters.connections);
    add_field("total_commands_processed", counters.commands);
    add_field("total_net_input_bytes", counters.input_bytes);
    add_field("total_net_output_bytes", counters.output_bytes);
    add_field("rejected_connections", counters.rejected_connections);
    add_field("evicted_clients", counters.evicted_clients);
    add_since_reset("expired_keys", &Stats::expired_keys);
    add_since_reset("evicted_keys", &Stats::evicted_keys);
    add_since_reset("keyspace_hits", &Stats::keyspace_hits);
    add_since_reset("keyspace_misses", &Stats::keyspace_misses);
    add_since_reset("cold_hits", &Stats::cold_hits);
    add_field("pubsub_channels", context_.notifications.count_topics(Topic::channel));
    add_field("pubsub_patterns", context_.notifications.count_topics(Topic::pattern));
    add_field("total_error_replies", counters.errors);
  }

  void add_replication_info() {
    add_field("role", context_.settings.is_replica ? "slave" : "master");
    if (!context_.settings.get_replication_info)
      return add_field("connected_slaves", context_.stream_threads.by_client_id.size());
    for (const auto& [name, value] : context_.settings.get_replication_info())
      add_field(name, value);
  }

  const ServerContext& context_;
  const Stats stats_;
  std::string text_;
};

void run_info(Session& session, Command command) {
  std::set<std::string> sections;
  for (const std::string_view name : command.subspan(1)) sections.insert(to_lower(name));
  session.reply.write_verbatim(InfoBuilder(session).build(sections));
}

void run_slowlog_get(Session& session, Command command) {
  constexpr const char* kErrorMessage = "count should be greater than or equal to -1";
  if (command.size() > 3) {
    throw CommandFailure(std::format(
        "unknown subcommand or wrong number of arguments for '{}'. Try SLOWLOG HELP.", command[1]));
  }
  const std::int64_t requested =
      command.size() == 3 ? formats::require_integer(command[2], kErrorMessage) : 10;
  if (requested < -1) throw CommandFailure(kErrorMessage);
  const auto& entries = session.context.slow_log.entries;
  const auto count = std::min(requested < 0 ? INT64_MAX : requested, std::ssize(entries));
  ReplyWriter& reply = session.reply;
  reply.begin_array(count);
  for (const CommandSlowLog::Entry& entry : std::views::take(entries, count)) {
    reply.begin_array(6);
    reply.write_values(entry.id, entry.end_time.time_since_epoch().count(), entry.duration.count());
    reply.write_array(entry.arguments);
    reply.write_values(entry.peer_address, entry.client_name);
  }
}

void run_slowlog_len(Session& session, Command) {
  session.reply.write_integer(std::ssize(session.context.slow_log.entries));
}

void run_slowlog_reset(Session& session, Command) {
  session.context.slow_log.entries.clear();
  session.reply.write_ok();
}

void run_time(Session& session, Command) {
  const std::int64_t microseconds =
      std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  session.reply.begin_array(2);
  session.reply.write_bulk(std::to_string(microseconds / 1'000'000));
  session.reply.write_bulk(std::to_string(microseconds % 1'000'000));
}

}  // namespace

constexpr CommandGroup kStatusCommands = {
    {"info", -1, run_info, scans_keyspace | needs_stats},
    {"slowlog", -2, nullptr, has_subcommands},
    {"slowlog|get", -2, run_slowlog_get},
    {"slowlog|len", 2, run_slowlog_len},
    {"slowlog|reset", 2, run_slowlog_reset},
    {"time", 1, run_time},
};

}  // namespace ttlstore::server
