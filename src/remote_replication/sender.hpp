#pragma once

#include <filesystem>
#include <list>
#include <span>
#include <string>
#include <vector>

#include "base/mutex.hpp"
#include "server/stream.hpp"

namespace ttlstore::remote_replication {

// The source side of remote replication. Like a feed, it only reads the store's files, so a replica
// never blocks the store's writer. Thread-safe.
class Sender {
 public:
  struct ReplicaStatus {
    std::string address;
    bool is_resyncing = false;
    std::uint64_t sent_sequence = 0;
  };

  explicit Sender(std::filesystem::path directory) : directory_(std::move(directory)) {}

  // Handles a kSyncCommand. Returns when the response is complete or `stream` closes.
  void serve(std::span<const std::string> arguments, server::Stream& stream);

  // Returns the status of each connected replica.
  [[nodiscard]] std::vector<ReplicaStatus> get_replicas() const {
    const ScopedLock lock(mutex_);
    return {replicas_.begin(), replicas_.end()};
  }

 private:
  class Session;

  const std::filesystem::path directory_;
  mutable Mutex mutex_;
  std::list<ReplicaStatus> replicas_ TTLSTORE_GUARDED_BY(mutex_);
};

}  // namespace ttlstore::remote_replication
