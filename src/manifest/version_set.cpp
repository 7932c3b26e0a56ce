#include "manifest/version_set.hpp"

#include <algorithm>
#include <cassert>

#include "log/truncation.hpp"
#include "manifest/table_descriptor.hpp"

namespace ttlstore::store {

// Nothing can be deleted before a new manifest is written. On a full disk it takes the space of the
// backup manifest, which is then rewritten in the space of the old one.
void VersionSet::stage(const Manifest& next) {
  try {
    stage_manifest(directory_, next);
  } catch (const Error& error) {
    if (!is_disk_full(error)) throw;
    directory_.remove(kBackupManifestName);
    try {
      stage_manifest(directory_, next);
    } catch (const Error&) {
      directory_.remove(kStagedManifestName);
      write_backup_manifest(directory_, manifest_);
      throw;
    }
  }
}

void VersionSet::commit(Manifest next) {
  check_writable();
  assert(next.get_replay_start().address >= manifest_.get_replay_start().address);
  ++next.generation;
  next.format_version = kFormatVersion;
  if (next.purge_mark.time == 0) next.purge_mark.time = coordinator_.control.purge.last_time;
  if (next.limits.purges_retained_log() && !manifest_.limits.purges_retained_log()) {
    next.purge_mark.removal_counts = {};  // The earlier purges kept the retained log.
    coordinator_.control.purge.is_needed = true;
  }
  stage(next);
  try {
    publish_staged_manifest(directory_);
  } catch (const Error& error) {
    if (is_disk_full(error)) throw;
    error_ = error;
    coordinator_.control.is_manifest_unknown = true;
    log_.fail(error);
    throw;
  }
  ++coordinator_.control.manifest_count;
  coordinator_.notify_others();
  write_table_descriptors(directory_, next, manifest_);
  manifest_ = std::move(next);
  has_current_format_ = true;
  write_backup_manifest(directory_, manifest_);
}

void VersionSet::record_close() {
  const log::Position end = log_.get_end();
  if (error_ || end.address == manifest_.get_min_log_end().address) return;
  manifest_.close_position = end;
  write_backup_manifest(directory_, manifest_);
}

void VersionSet::delete_obsolete_files(std::uint64_t max_retained_bytes) {
  if (!is_writable()) return;
  delete_obsolete_tables(directory_, manifest_);
  const std::uint64_t retention = std::min(manifest_.limits.log_retention, max_retained_bytes);
  retained_bytes_ =
      log::delete_obsolete_segments(directory_, manifest_.get_replay_start(), retention);
}

bool VersionSet::drop_retained_log(log::Address address) {
  const log::Address needed = manifest_.get_replay_start().segment;
  const std::uint64_t retention = needed - std::min(needed, address);
  if (!is_writable() || retained_bytes_ <= retention) return false;
  retained_bytes_ =
      log::delete_obsolete_segments(directory_, manifest_.get_replay_start(), retention);
  return true;
}

}  // namespace ttlstore::store
