// Replication from and to Redis or Valkey. docs/redis.md specifies the guarantees.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

#include <ttlstore/replica.hpp>

#include "net/connection_options.hpp"
#include "platform/directory_watcher.hpp"

namespace ttlstore::redis_replication {

// Parameters of a run. It ends when `stop` is cancelled or, with `options.once`, on catching up.
struct ReplicationContext {
  const net::ConnectionOptions& connection;
  const CancellationEvent& stop;
  FollowOptions options{};

  // The run reconnects unless this throws.
  std::function<void(const net::ConnectionError&)> on_connection_error;

  // Receives messages about skipped keys and delayed resyncs.
  std::function<void(const std::string&)> on_notice{};

  // Whether WAIT on the primary counts this replica.
  bool counts_for_wait = false;

  void notify_event(const FollowEvent& event) const {
    if (options.on_event) options.on_event(event);
  }
};

// Replicates the strings of one database of a Redis primary into `replica`. Throws Errc::diverged
// if that would lose data that may exist only in `replica`.
void replicate_from_redis(Replica& replica, const ReplicationContext& context);

// Replicates the store in `source` to a Redis server or cluster, and returns the last acknowledged
// sequence number. `ledger` is the directory of the SentKeyIndex, and is created if missing.
std::uint64_t replicate_to_redis(const std::filesystem::path& source,
                                 const std::filesystem::path& ledger, std::uint64_t max_memory,
                                 const ReplicationContext& context);

// Returns a sibling directory of `source`, named after it and `address`.
[[nodiscard]] std::filesystem::path get_default_ledger_path(const std::filesystem::path& source,
                                                            const net::Address& address);

}  // namespace ttlstore::redis_replication
