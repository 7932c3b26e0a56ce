#include <algorithm>
#include <unordered_set>
#include <utility>

#include "base/scope_exit.hpp"
#include "server/server_context.hpp"

namespace ttlstore::server {
namespace {

using QueuedCommands = std::span<const Transaction::QueuedCommand>;

void run_multi(Session& session, Command) {
  if (session.transaction) throw CommandFailure("MULTI calls can not be nested");
  session.transaction = Transaction{};
  session.reply.write_ok();
}

void run_unwatch(Session& session, Command) {
  session.unwatch_all();
  session.reply.write_ok();
}

void run_discard(Session& session, Command command) {
  if (!std::exchange(session.transaction, {})) throw CommandFailure("DISCARD without MULTI");
  run_unwatch(session, command);
}

// On a primary, the version reflects only removals and other processes' changes.
std::uint64_t get_key_version(Session& session, std::string_view key) {
  if (session.context.settings.is_replica) return session.get_store().get_version(key);
  // The lookup comes first, because it replays the changes that get_change_count() counts.
  const bool is_present = session.get_store().contains(key);
  return 2 * session.context.foreign_changes.get_change_count(key) + (is_present ? 1 : 0);
}

// Commands report their changes through Session::on_key_changed(). Expiry, eviction, flushes and
// replicated writes are detected by comparing key versions.
bool has_watched_key_changed(Session& session) {
  return session.has_watched_change ||
         std::ranges::any_of(session.watched_versions, [&](const auto& entry) {
           return get_key_version(session, entry.first) != entry.second;
         });
}

void run_watch(Session& session, Command command) {
  if (session.transaction) throw CommandFailure("WATCH inside MULTI is not allowed");
  session.require_memory(kKeyOverhead * (command.size() - 1));
  for (const std::string_view key : command.subspan(1)) {
    const auto [entry, is_new] = session.watched_versions.emplace(key, 0);
    if (!is_new) continue;
    session.context.watchers.add(key, session);
    session.context.foreign_changes.watch_key(key);
    entry->second = get_key_version(session, key);
  }
  session.reply.write_ok();
}

bool any_has_flag(QueuedCommands commands, CommandFlag flag) {
  return std::ranges::any_of(commands,
                             [&](const auto& queued) { return queued.spec->has_flag(flag); });
}

void run_queued_commands(Session& session, QueuedCommands commands) {
  store::KeyspaceAccessor& batch = session.get_store();
  const bool tracks_keys = any_has_flag(commands, scans_keyspace);
  const auto require_within_limit = [&](std::uint64_t byte_count) {
    if (byte_count <= session.context.settings.max_client_memory) return;
    throw Error(Errc::full, "the transaction would write more than --max-client-memory");
  };
  std::unordered_set<std::string_view> written_keys;
  for (const Transaction::QueuedCommand& queued : commands) {
    const std::vector<std::string_view> arguments(queued.arguments.begin(), queued.arguments.end());
    if (queued.spec->has_flag(writes)) {
      for (const std::string_view key : queued.spec->get_keys(arguments)) {
        written_keys.insert(key);
        require_within_limit(kKeyOverhead * written_keys.size());
        if (tracks_keys) batch.track_in_batch(key);
      }
    }
    session.run_command(*queued.spec, arguments);
    require_within_limit(batch.get_batch_bytes());
  }
}

// Runs the queued commands as one batch, unless a watched key has changed when the batch starts.
void run_exec(Session& session, Command) {
  const std::optional<Transaction> transaction = std::exchange(session.transaction, {});
  if (!transaction) throw CommandFailure("EXEC without MULTI");
  ServerContext& context = session.context;
  const ScopeExit unwatch([&] { session.unwatch_all(); });
  if (transaction->has_error) {
    throw CommandFailure("Transaction discarded because of previous errors.", "EXECABORT");
  }
  const QueuedCommands commands = transaction->commands;
  if (any_has_flag(commands, needs_stats)) context.stats_before_batch = context.store.stats();
  store::OperationType type = store::OperationType::read;
  for (const Transaction::QueuedCommand& queued : commands) {
    if (queued.spec->has_flag(writes) && type != store::OperationType::write)
      type = get_operation_type(*queued.spec);
  }
  std::optional<std::size_t> first_reply;
  try {
    session.run_in_batch(type, [&] {
      if (has_watched_key_changed(session)) return session.reply.write_null_array();
      session.reply.begin_array(commands.size());
      first_reply = session.reply.get_bytes().size();
      run_queued_commands(session, commands);
    });
  } catch (const Error&) {
    if (!first_reply) throw;
    session.reply_with_exception(*first_reply, commands.size());
  }
}

}  // namespace

constexpr CommandGroup kTransactionCommands = {
    {"multi", 1, run_multi, never_queued},
    {"exec", 1, run_exec, never_queued},
    {"discard", 1, run_discard, never_queued},
    {"watch", -2, run_watch, never_queued | no_touch, kAllKeys},
    {"unwatch", 1, run_unwatch},
};

}  // namespace ttlstore::server
