#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <thread>

#include <ttlstore/store.hpp>

#include "commands/keyspace_accessor.hpp"
#include "platform/entropy.hpp"
#include "server/client_registry.hpp"
#include "server/command_slow_log.hpp"
#include "server/event_loop.hpp"
#include "server/foreign_changes.hpp"
#include "server/idle_time_table.hpp"
#include "server/keyspace_notifier.hpp"
#include "server/reply_group_commit.hpp"
#include "server/session.hpp"
#include "server/session_index.hpp"

namespace ttlstore::server {

struct StreamThreads {
  // The streams must be closed.
  ~StreamThreads() {
    for (auto& entry : by_client_id) entry.second.join();
  }

  std::map<std::uint64_t, std::thread> by_client_id;
};

// The state that all sessions share. Only the event loop's thread uses it.
struct ServerContext {
  Settings& settings;  // Modified by CONFIG SET.
  EventLoop& loop;
  KeyspaceNotifier& notifications;
  Store& store;
  store::KeyspaceAccessor keyspace{store};

  const std::chrono::seconds started_at = get_coarse_time();
  const std::uint64_t run_id = generate_random_id();
  Counters counters{};
  std::uint64_t change_count = 0;  // Changes made by client commands.
  Stats stats_before_batch{};      // Set for a transaction with a `needs_stats` command.
  std::string value_buffer{};      // Reused, so that reads do not allocate.

  CommandSlowLog slow_log{settings.store};
  IdleTimeTable idle_times{started_at};
  SessionIndex watchers{};  // By watched key.
  ForeignChanges foreign_changes{store, notifications};
  ReplyGroupCommit group_commit{*this};
  StreamThreads stream_threads{};
  // Declared last, because disconnecting uses the other members.
  ClientRegistry clients{settings, loop, counters};
};

}  // namespace ttlstore::server
