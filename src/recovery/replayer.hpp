#pragma once

#include <memory>
#include <optional>

#include "base/mutex.hpp"
#include "log/mapping_lease.hpp"
#include "log/reader.hpp"
#include "log/writer.hpp"
#include "manifest/manifest.hpp"
#include "partition/partitions.hpp"

namespace ttlstore::store {

// Rebuilds a writer's stale partitions from `manifest` and the log up to `end`. The caller holds
// every partition's lock.
void rebuild_partitions(Directory& directory, Partitions& partitions, const Manifest& manifest,
                        const log::Position& end);

// What a writable handle does as it replays the changes of other processes. The functions are
// called with every partition locked.
class ReplayListener {
 public:
  virtual ~ReplayListener() = default;

  // False while the manifest is this handle's own, which it may be about to replace.
  [[nodiscard]] virtual bool may_adopt_manifest() const = 0;
  [[nodiscard]] virtual log::Position get_applied_position() const = 0;
  virtual void on_batch(std::span<const log::Record> batch, const log::Position& end) = 0;
  // `has_skipped` says that a checkpoint has replaced changes that on_batch() has not seen.
  virtual void on_manifest(const Manifest& manifest, bool has_skipped) = 0;
  // `history` is null unless the replay has started again from a manifest.
  virtual void on_end(const log::Position& end, const log::ReplicationHistory* history) = 0;
};

// Builds the partitions from the manifest's tables and the log after them. A read-only handle
// continues at the start of each operation, and a writer whenever another process has written.
// Thread-safe.
//
// Tables are immutable and a mapping outlives its file, so old tables and the log after them stay
// consistent whatever the writer does. A newer manifest is adopted only to release memory and
// files, or to skip deleted log segments.
class Replayer {
 public:
  Replayer(Directory& directory, Partitions& partitions, Manifest manifest);

  // Applies at least every change that was logged before the call. With `adopt_first`, also
  // releases the files that the writer has deleted.
  void catch_up(bool adopt_first = false);

  // The same for a writable handle. Any failure leaves its memory stale. Only a caller that
  // excludes checkpoints may rebuild that.
  void follow_writers(ReplayListener& listener, bool adopt_first, bool may_rebuild);

  [[nodiscard]] log::Position get_position() const;

  [[nodiscard]] log::LogMetadata get_log_metadata() const;
  [[nodiscard]] Manifest get_manifest() const;

  // For a writer's recovery.
  [[nodiscard]] log::LogEndState get_log_end() const;

  // Releases the mapping of the log. Only follow_writers() may be called afterwards.
  void close();

 private:
  // All partition locks, taken at the first change and then held, so that no operation observes
  // partitions at different log positions.
  using LazyLocks = std::optional<Partitions::Locks>;

  void seek(const log::Position& position) TTLSTORE_REQUIRES(mutex_);
  void replay_log(bool adopt_first, LazyLocks& locks) TTLSTORE_REQUIRES(mutex_);
  [[nodiscard]] bool apply_next_batch(LazyLocks& locks) TTLSTORE_REQUIRES(mutex_);
  bool renew_lease(LazyLocks& locks) TTLSTORE_REQUIRES(mutex_);
  void reload_manifest(LazyLocks& locks) TTLSTORE_REQUIRES(mutex_);
  void adopt_manifest(Manifest manifest) TTLSTORE_REQUIRES(mutex_);
  void install_manifest(const Manifest& manifest) TTLSTORE_REQUIRES(mutex_);
  [[nodiscard]] bool has_reached_checkpoints() const TTLSTORE_REQUIRES(mutex_) {
    return reader_->get_position().address >= min_log_end_.address;
  }

  Directory& directory_;
  Partitions& partitions_;
  mutable Mutex mutex_;  // Taken before any partition's lock.
  Manifest manifest_ TTLSTORE_GUARDED_BY(mutex_);
  log::Position min_log_end_ TTLSTORE_GUARDED_BY(mutex_);
  log::ReplicationHistory history_ TTLSTORE_GUARDED_BY(mutex_);
  std::unique_ptr<log::Reader> reader_ TTLSTORE_GUARDED_BY(mutex_);
  log::MappingLease lease_ TTLSTORE_GUARDED_BY(mutex_);
  log::Address reload_segment_ TTLSTORE_GUARDED_BY(mutex_) =
      0;  // The log segment at the last reload.
  std::uint64_t reload_sequence_ TTLSTORE_GUARDED_BY(mutex_) = 0;
  ReplayListener* listener_ TTLSTORE_GUARDED_BY(mutex_) = nullptr;
  bool has_restarted_ TTLSTORE_GUARDED_BY(mutex_) = false;
  bool reload_failed_ TTLSTORE_GUARDED_BY(mutex_) = false;
  bool needs_reset_ TTLSTORE_GUARDED_BY(mutex_) = true;  // The partitions' contents are invalid.
};

}  // namespace ttlstore::store
