#pragma once

#include <ttlstore/error.hpp>
#include <ttlstore/snapshot.hpp>

#include "log/log_metadata.hpp"
#include "manifest/keyspace_stats.hpp"
#include "replication/chunk.hpp"

namespace ttlstore::replication {

class ReplicaApplier;

// The store that a Follower replicates, in a directory or across a network. Not thread-safe.
class ReplicationSource {
 public:
  // The state of a store at one position.
  struct SourceInfo {
    store::ReplicationInfo replication{};
    store::KeyspaceStats stats{};

    void serialize(auto& io) { io(replication, stats); }
  };

  virtual ~ReplicationSource() = default;

  // Reads the source's current state from its log, without moving the read position.
  [[nodiscard]] virtual SourceInfo read_info() = 0;

  // Moves the read position to the end of `target`. Returns false if `target` cannot resume from
  // the log. `last_source` is the target's record of its previous source.
  [[nodiscard]] virtual bool try_resume(const store::ReplicationInfo& target,
                                        const log::SourceState& last_source) = 0;

  // A full resync prepares a snapshot, installs it and moves the read position after it. The keys
  // are first read and then written, and each pass reports its progress.
  [[nodiscard]] virtual SourceInfo prepare_full_resync() = 0;
  virtual void run_full_resync(ReplicaApplier& applier, const Progress& on_read,
                               const Progress& on_written) = 0;

  // Discards the read position or the prepared snapshot, and releases its files.
  virtual void release_files() = 0;

  // The remaining functions require a read position. A chunk may have no records, and is valid
  // until the next call to read_chunk() or is_at_end().
  [[nodiscard]] virtual Chunk read_chunk() = 0;
  [[nodiscard]] virtual bool is_at_end() = 0;

  // At the end of the log, blocks until another chunk is available or the follower is stopped.
  virtual void wait_for_chunk() = 0;

  // Returns the latest known sequence number. Called before the first read_chunk().
  [[nodiscard]] virtual std::uint64_t find_latest_sequence() = 0;

  // Whether a load or a repair, rather than replication lag, caused an Errc::log_trimmed.
  [[nodiscard]] virtual bool was_log_reset() const = 0;
};

// A full resync recovers from these: it needs no retained log, and detects any other corruption.
[[nodiscard]] inline bool is_log_unavailable(const Error& error) {
  return error.code() == Errc::log_trimmed || error.code() == Errc::damaged;
}

}  // namespace ttlstore::replication
