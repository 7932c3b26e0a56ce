// Code shared by the modes of `ttlstore replicate`. Each mode has its own file.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include <ttlstore/replica.hpp>

#include "common/follow_events.hpp"
#include "common/program.hpp"
#include "net/connection_options.hpp"
#include "platform/directory_watcher.hpp"

namespace ttlstore::tools::cli {

struct ReplicationJob {
  Options options;  // Includes the limits from the command line.
  bool once = false;
  bool reseed = false;
  bool counts_for_wait = false;  // For a Redis source.
  std::filesystem::path ledger;  // For a Redis target. Empty for the default.
};

ExitStatus replicate_server(const net::ConnectionOptions& source,
                            const std::filesystem::path& target, const ReplicationJob& job);
ExitStatus replicate_directory(const std::filesystem::path& source,
                               const std::filesystem::path& target, const ReplicationJob& job);

ExitStatus replicate_from_redis(const net::ConnectionOptions& source,
                                const std::filesystem::path& target, const ReplicationJob& job);
ExitStatus replicate_to_redis(const std::filesystem::path& source,
                              const net::ConnectionOptions& target, const ReplicationJob& job);

// Runs `replicate`, which returns the sequence number that it reached, and logs its events.
ExitStatus run_with_logging(const ReplicationJob& job,
                            const std::function<std::uint64_t(const FollowOptions&)>& replicate);

// Follows a source until `stop` is cancelled or, with FollowOptions::once, until it has caught up.
using FollowFunction =
    std::function<void(Replica&, const FollowOptions&, const CancellationEvent& stop)>;

// Opens `target`, runs `follow` with event logging until it returns or a signal stops it, and
// closes `target`.
ExitStatus run_replica(const std::filesystem::path& target, const ReplicationJob& job,
                       const FollowFunction& follow);

// The handler rethrows the error under --once, and otherwise logs it before the retry.
[[nodiscard]] std::function<void(const net::ConnectionError&)> make_connection_error_handler(
    const ReplicationJob& job);

// Throws unless `source` is a store, so that a mistyped SOURCE fails before TARGET is modified.
void require_source(const std::filesystem::path& source);

// Throws if `server` is unreachable, so that a mistyped address does not create `directory`.
// Applies only under --once, when `directory` does not exist yet.
void require_reachable(const net::ConnectionOptions& server, const std::filesystem::path& directory,
                       const ReplicationJob& job);

}  // namespace ttlstore::tools::cli
