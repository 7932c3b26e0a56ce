// Command dispatch: validation, execution and error replies.
#include "server/session.hpp"

#include <algorithm>
#include <cassert>
#include <format>

#include "base/error.hpp"
#include "base/scope_exit.hpp"
#include "server/server_context.hpp"
#include "transaction/argument_validation.hpp"

namespace ttlstore::server {
namespace {

std::string format_current_exception() {
  try {
    throw;
  } catch (const formats::CommandError& error) {
    return error.get_reply();
  } catch (const Error& error) {
    const bool cannot_persist = error.code() == Errc::sync_failed || is_disk_full(error);
    const std::string prefix = error.code() == Errc::full      ? "OOM "
                               : error.code() == Errc::replica ? "READONLY "
                               : cannot_persist                ? "MISCONF "
                                                               : "ERR ";
    return prefix + error.what();
  } catch (const std::bad_alloc&) {
    return "OOM the server has run out of memory";
  } catch (const std::exception& error) {
    return std::string("ERR ") + error.what();
  }
}

// Whether a single-key command makes several calls, between which another process could write.
bool reads_then_writes(const CommandSpec& spec, Command command) {
  if (!spec.has_flag(writes) || spec.keys.first == 0) return false;
  if (!spec.has_flag(single_call)) return true;
  const auto is_comparison = [](std::string_view option) {
    return to_lower(option.substr(0, 2)) == "if";
  };
  return spec.name == "set" && std::ranges::any_of(command.subspan(3), is_comparison);
}

bool matches_name(const CommandSpec& spec, std::string_view name) {
  return std::ranges::equal(spec.name, name, [](char lower, char letter) {
    return lower == letter || (lower >= 'a' && lower <= 'z' && lower - 'a' == letter - 'A');
  });
}

}  // namespace

Session::Session(ServerContext& server_context, std::unique_ptr<Socket> client)
    : context(server_context),
      socket(std::move(client)),
      id(server_context.clients.allocate_id()),
      connected_at(get_coarse_time()),
      last_active_at(connected_at),
      reply(server_context.settings.max_client_memory),
      is_authenticated(!server_context.settings.password),
      keyspace_(&server_context.keyspace) {}

void Session::execute(Command command) {
  assert(!command.empty());
  const bool skips = reply_mode == ReplyMode::skip_next;
  if (skips) reply_mode = ReplyMode::on;
  const std::size_t offset = reply.get_bytes().size();
  dispatch(command);
  if (skips || reply_mode != ReplyMode::on) reply.get_bytes().resize(offset);
}

void Session::dispatch(Command command) {
  // A pipeline usually repeats one command, which then needs no table lookup.
  const bool is_repeated = last_command != nullptr && last_command->keys.first == 1 &&
                           matches_name(*last_command, command.front());
  const CommandSpec* spec = last_command = is_repeated ? last_command : find_command(command);
  try {
    if (spec == nullptr) return dispatch_stream_command(command);
    if (!spec->matches_arity(command.size())) {
      throw formats::SyntaxError("wrong arity", formats::format_arity_error(spec->name));
    }
    require_allowed(*spec);
  } catch (const formats::CommandError& error) {
    return reject_command(spec, error);
  }
  transaction && !spec->has_flag(never_queued) ? enqueue_command(*spec, command)
                                               : run_command(*spec, command);
}

void Session::require_allowed(const CommandSpec& spec) const {
  if (!is_authenticated && !spec.has_flag(no_auth)) {
    throw CommandFailure("Authentication required.", "NOAUTH");
  }
  if (context.settings.is_replica && spec.has_flag(writes)) {
    throw CommandFailure("You can't write against a read only replica.", "READONLY");
  }
  if (is_subscribed() && reply.get_protocol() == 2 && !spec.has_flag(allowed_in_pubsub)) {
    throw CommandFailure("Can't execute '" + std::string(spec.name) +
                         "': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are "
                         "allowed in this context");
  }
}

void Session::dispatch_stream_command(Command command) {
  for (const StreamCommand& stream : context.settings.stream_commands) {
    const CommandSpec spec{stream.name, -1, nullptr};
    if (!matches_name(spec, command.front())) continue;
    require_allowed(spec);
    if (transaction) throw CommandFailure("Command not allowed inside a transaction");
    return begin_stream(stream, command);
  }
  throw make_unknown_command_error(command);
}

void Session::reject_command(const CommandSpec* spec, const formats::CommandError& error) {
  ++context.counters.errors;
  if (transaction) transaction->has_error = true;
  if (spec == nullptr || spec->name != "exec") return reply.write_error(error.get_reply());
  transaction.reset();
  unwatch_all();
  std::string_view reason = error.get_reply();
  if (reason.starts_with("ERR ")) reason.remove_prefix(4);
  reply.write_error(std::string("EXECABORT Transaction discarded because of: ").append(reason));
}

void Session::run_command(const CommandSpec& spec, Command command) {
  const std::size_t offset = reply.get_bytes().size();
  const std::chrono::nanoseconds start_time = context.slow_log.read_clock();
  const auto keys = spec.get_keys(command);
  if (!spec.has_flag(no_touch)) {
    for (const std::string_view key : keys) context.idle_times.record_access(key, last_active_at);
  }
  const auto call_handler = [&] {
    spec.handler != nullptr ? spec.handler(*this, command) : spec.shared_handler(*this, command);
  };
  try {
    // Validate all keys before any write, because a transaction continues after an error.
    for (const std::string_view key : keys) store::check_key(key);
    const bool has_multiple_keys = std::ssize(keys.base()) > keys.stride();
    const bool needs_batch =
        has_multiple_keys ? spec.has_flag(reads | writes) : reads_then_writes(spec, command);
    if (needs_batch && !keyspace_->is_in_batch()) {
      if (has_multiple_keys && spec.has_flag(writes)) require_memory(kKeyOverhead * keys.size());
      run_in_batch(get_operation_type(spec), call_handler);
    } else {
      call_handler();
    }
  } catch (const std::exception&) {
    reply_with_exception(offset);
  }
  ++context.counters.commands;
  if (spec.has_flag(reads | writes)) observed_change_count = context.change_count;
  if (context.value_buffer.capacity() > 1_MiB) std::string().swap(context.value_buffer);
  last_command_end = context.slow_log.read_clock();
  if (spec.has_flag(no_auth | never_queued)) return;
  context.slow_log.record_if_slow(last_command_end - start_time, *this, command);
}

void Session::run_in_batch(store::OperationType type, const std::function<void()>& body) {
  assert(!keyspace_->is_in_batch());
  const ScopeExit restore_keyspace([this] { keyspace_ = &context.keyspace; });
  context.keyspace.run_in_batch(type, [&](store::KeyspaceAccessor& batch) {
    keyspace_ = &batch;
    body();
  });
}

void Session::reply_with_exception(std::size_t offset, std::size_t count) {
  const std::string text = format_current_exception();
  reply.get_bytes().resize(offset);
  for (std::size_t index = 0; index < count; ++index) reply.write_error(text);
  context.counters.errors += count;
}

const std::string* Session::find_value(std::string_view key) {
  require_memory_for_value(key);
  return keyspace_->get_into(key, context.value_buffer) ? &context.value_buffer : nullptr;
}

void Session::require_memory_for_value(std::string_view key) {
  // Saves a lookup under the default limit.
  if (context.settings.max_client_memory >= max_value_size) return;
  if (const auto metadata = keyspace_->get_metadata(key)) require_memory(metadata->value_size);
}

void Session::require_memory(std::uint64_t byte_count) {
  const std::uint64_t limit = context.settings.max_client_memory;
  if (byte_count <= limit) return;
  throw CommandFailure(
      std::format("the command needs {} bytes, and --max-client-memory is {}", byte_count, limit),
      "OOM");
}

Stats Session::get_stats() {
  if (!keyspace_->is_in_batch()) return context.store.stats();
  Stats stats = context.stats_before_batch;
  const store::KeyCounts counts = keyspace_->count_keys();
  stats.keys = counts.keys;
  stats.expires = counts.expires;
  return stats;
}

void Session::unwatch_all() {
  for (const auto& entry : watched_versions) {
    context.watchers.remove(entry.first, *this);
    context.foreign_changes.unwatch_key(entry.first);
  }
  watched_versions.clear();
  has_watched_change = false;
}

void Session::reset_state() {
  transaction.reset();
  unwatch_all();
  context.notifications.unsubscribe_all(*this);
}

std::string Session::resolve_key(std::string_view key, formats::KeyRequirement requirement,
                                 std::optional<std::uint64_t> database) {
  require_only_database(database.value_or(0));
  if (requirement == formats::KeyRequirement::string) require_memory_for_value(key);
  return std::string(key);
}

void Session::update_string(std::string_view key, const std::function<void(std::string&)>& update) {
  assert(keyspace_->is_in_batch());  // Otherwise the key could expire between the two calls.
  require_memory_for_value(key);
  std::string value = keyspace_->get(key).value_or("");
  update(value);
  keyspace_->set(key, value, keep);
}

std::string Session::make_placeholder(formats::RedisType type) {
  const std::string_view type_name = formats::get_type_name(type);
  throw CommandFailure(
      std::format("the payload holds a {}; only strings are supported", type_name));
}

void Session::on_key_changed(std::string_view key) {
  ++context.change_count;
  context.watchers.for_each_session(key, [](Session& other) { other.has_watched_change = true; });
}

void Session::set_idle_time(std::string_view key, std::chrono::seconds time) {
  const std::chrono::seconds idle_time = std::min(time, IdleTimeTable::kMaxIdleTime);
  context.idle_times.record_access(key, last_active_at - idle_time);
}

store::OperationType get_operation_type(const CommandSpec& spec) {
  using enum store::OperationType;
  if (!spec.has_flag(writes)) return read;
  return spec.has_flag(only_deletes) ? user_delete : write;
}

void require_only_database(std::uint64_t database) {
  if (database == 0) return;
  throw CommandFailure(
      "DB index is out of range: ttlstore has only database 0; use that, with a key prefix or a "
      "separate server for each database");
}

}  // namespace ttlstore::server
