#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "commands/keyspace_accessor.hpp"
#include "server/event_loop.hpp"
#include "server/handlers/command_table.hpp"

namespace ttlstore::server {

struct ServerContext;

// The approximate memory of one stored argument, beyond its bytes.
inline constexpr std::size_t kArgumentOverhead = 64;

// The approximate memory of one key in a batch, or of one watch or subscription, beyond its bytes.
inline constexpr std::size_t kKeyOverhead = 400;

// The commands between MULTI and EXEC.
struct Transaction {
  struct QueuedCommand {
    const CommandSpec* spec;
    std::vector<std::string> arguments;
  };

  std::vector<QueuedCommand> commands{};
  std::size_t bytes = 0;
  bool has_error = false;
};

// The state of one client that commands use. Connection adds the I/O.
class Session : public formats::Keyspace {
 public:
  enum class ReplyMode : std::uint8_t { on, off, skip_next };

  Session(ServerContext& server_context, std::unique_ptr<Socket> client);

  // Runs, queues or rejects `command`, which must not be empty, and writes the reply.
  void execute(Command command);

  // Runs a command that has passed validation. An exception becomes an error reply.
  void run_command(const CommandSpec& spec, Command command);

  // Runs the commands in `body` as one atomic batch. Throws if the store rejects the batch.
  void run_in_batch(store::OperationType type, const std::function<void()>& body);

  // Replaces the reply bytes from `offset` on with `count` errors for the current exception.
  void reply_with_exception(std::size_t offset, std::size_t count = 1);

  // Returns the value, which is valid until the next call on any session, or null if `key` is
  // absent.
  [[nodiscard]] const std::string* find_value(std::string_view key);

  // Returns the store's statistics. In a transaction, all but the key counts date from its start.
  [[nodiscard]] Stats get_stats();

  void unwatch_all();

  // Discards any transaction, and removes all watches and subscriptions.
  void reset_state();

  [[nodiscard]] bool is_subscribed() const { return !channels.empty() || !patterns.empty(); }

  [[nodiscard]] store::KeyspaceAccessor& get_store() final { return *keyspace_; }
  [[nodiscard]] TimePoint get_time() const final { return keyspace_->get_time(); }
  using Keyspace::resolve_key;
  [[nodiscard]] std::string resolve_key(std::string_view key, formats::KeyRequirement requirement,
                                        std::optional<std::uint64_t> database) final;
  void update_string(std::string_view key, const std::function<void(std::string&)>& update) final;
  [[nodiscard]] std::string make_placeholder(formats::RedisType type) final;
  [[nodiscard]] ReplyWriter& get_reply() final { return reply; }
  void require_memory(std::uint64_t byte_count) final;
  void require_memory_for_value(std::string_view key) final;
  void on_key_changed(std::string_view key) final;
  void set_idle_time(std::string_view key, std::chrono::seconds time) final;

  // Schedules the connection to send its pending output.
  virtual void wake() = 0;
  virtual void disconnect() = 0;
  // Disconnects if a timeout has expired. Returns whether a timeout can still expire later.
  virtual bool check_timeouts() = 0;
  [[nodiscard]] virtual bool is_streaming() const = 0;

  ServerContext& context;
  const std::unique_ptr<Socket> socket;
  const std::uint64_t id;
  const std::chrono::seconds connected_at;  // From get_coarse_time(), like `last_active_at`.
  std::chrono::seconds last_active_at;
  std::chrono::nanoseconds last_command_end{};  // From read_monotonic_clock().
  ReplyWriter reply;

  bool is_authenticated;
  bool has_ever_authenticated = false;  // RESET does not clear this.
  bool close_after_reply = false;       // If set, no further command is executed.
  ReplyMode reply_mode = ReplyMode::on;
  std::string name;
  std::string library_name;
  std::string library_version;
  const CommandSpec* last_command = nullptr;

  std::optional<Transaction> transaction;
  std::map<std::string, std::uint64_t, std::less<>> watched_versions;  // The key versions at WATCH.
  bool has_watched_change = false;
  std::set<std::string, std::less<>> channels;
  std::set<std::string, std::less<>> patterns;
  std::size_t index_bytes = 0;  // The memory for watches and subscriptions.

  std::size_t memory_usage = 0;             // As last reported to ClientRegistry.
  std::uint64_t observed_change_count = 0;  // The `change_count` that its replies depend on.

 protected:
  virtual void begin_stream(const StreamCommand& spec, Command command) = 0;

 private:
  void dispatch(Command command);
  void require_allowed(const CommandSpec& spec) const;
  void dispatch_stream_command(Command command);

  void enqueue_command(const CommandSpec& spec, Command command) {
    if (!transaction->has_error) {
      transaction->commands.push_back({&spec, {command.begin(), command.end()}});
      for (const std::string_view argument : command)
        transaction->bytes += argument.size() + kArgumentOverhead;
    }
    reply.write_status("QUEUED");
  }

  void reject_command(const CommandSpec* spec, const formats::CommandError& error);

  store::KeyspaceAccessor* keyspace_;
};

// Starts to serve `client`, or sends an error and closes it if `max_clients` is reached.
void accept_client(ServerContext& server, std::unique_ptr<Socket> client);

// Returns the operation type of a batch that contains this command.
[[nodiscard]] store::OperationType get_operation_type(const CommandSpec& spec);

// Throws a CommandFailure unless `database` is 0.
void require_only_database(std::uint64_t database);

}  // namespace ttlstore::server
