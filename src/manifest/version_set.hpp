#pragma once

#include <atomic>
#include <optional>

#include "log/writer.hpp"
#include "manifest/manifest.hpp"

namespace ttlstore::store {

// Owns the current manifest, and deletes the files that it does not need. Not thread-safe: it is
// used under the Checkpointer's mutex, or it could delete a table that is still being written.
class VersionSet {
 public:
  VersionSet(Directory& directory, log::Writer& log, ipc::Coordinator& coordinator,
             Manifest manifest)
      : directory_(directory),
        log_(log),
        coordinator_(coordinator),
        manifest_(std::move(manifest)),
        has_current_format_(manifest_.format_version == kFormatVersion) {}

  [[nodiscard]] const Manifest& get_manifest() const { return manifest_; }
  // Whether the manifest has kFormatVersion. While it does not, an earlier release may open the
  // store, so no record of a newer format may be logged. Thread-safe.
  [[nodiscard]] const std::atomic<bool>& has_current_format() const { return has_current_format_; }
  [[nodiscard]] std::uint64_t allocate_table_number() { return manifest_.next_table_number++; }

  // No file may be changed after close(), or while it is unknown which manifest the disk has.
  [[nodiscard]] bool is_writable() const {
    return !error_ && !coordinator_.control.is_manifest_unknown;
  }
  void check_writable() const {
    if (error_) throw Error(*error_);
    if (!is_writable())
      throw Error(Errc::sync_failed, "another process failed to commit a manifest");
  }
  void close() { error_.emplace(Errc::closed, "the store is closed"); }

  // Continues from the manifest that another process has committed.
  void adopt_manifest(Manifest manifest) {
    manifest_ = std::move(manifest);
    has_current_format_ = manifest_.format_version == kFormatVersion;
    retained_bytes_ = manifest_.get_replay_start().segment;  // An upper bound.
  }

  // Durably replaces the manifest with `next`.
  void commit(Manifest next);

  // Records the end of the log, which must be synced, in the backup manifest.
  void record_close();

  // Keeps up to `max_retained_bytes` of unneeded log for feeds, within log_retention.
  void delete_obsolete_files(std::uint64_t max_retained_bytes);

  // Deletes the retained segments that start before `address`. Returns false if there were none.
  bool drop_retained_log(log::Address address = UINT64_MAX);

 private:
  void stage(const Manifest& next);

  Directory& directory_;
  log::Writer& log_;
  ipc::Coordinator& coordinator_;
  Manifest manifest_;
  std::atomic<bool> has_current_format_;
  std::uint64_t retained_bytes_ = 0;
  std::optional<Error> error_;
};

}  // namespace ttlstore::store
