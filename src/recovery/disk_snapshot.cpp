#include "recovery/disk_snapshot.hpp"

#include <ranges>
#include <set>

#include "recovery/open_store.hpp"

namespace ttlstore::store {

std::unique_ptr<DiskSnapshot> DiskSnapshot::open(Directory& directory) {
  return run_with_latest_manifest(directory, load_manifest(directory), [&](const Manifest& latest) {
    auto snapshot = std::make_unique<DiskSnapshot>(latest);
    for (std::size_t index = 0; index < kPartitionCount; ++index) {
      snapshot->partitions[index].tables =
          *open_tables(directory, latest.partitions[index], {}, snapshot->dictionaries);
    }
    snapshot->read_log(directory);
    return snapshot;
  });
}

DiskSnapshot::DiskSnapshot(const Manifest& base_manifest)
    : manifest(base_manifest), hasher(base_manifest.hash_seed), history(base_manifest.history) {
  for (std::size_t index = 0; index < kPartitionCount; ++index) {
    partitions[index].stats = manifest.partitions[index].stats;
  }
}

void DiskSnapshot::pin_blob_files(Directory& directory) {
  path_ = directory.get_path();
  for (const std::uint64_t number :
       list_numbered_files(directory, blob::kFileExtension) | std::views::keys)
    std::ignore = pin_blob_file(directory, {.file_number = number});
}

// Returns false if the file is missing.
bool DiskSnapshot::pin_blob_file(Directory& directory, const blob::Reference& reference) {
  const auto pinned = blob_files.find(reference.file_number);
  if (pinned != blob_files.end() &&
      pinned->second->mapping.size() >= reference.offset + reference.record_size) {
    return true;
  }
  const blob::FilePin file = blob::map_file(directory, reference.file_number);
  if (file) blob_files[reference.file_number] = file;
  return file != nullptr;
}

blob::Reader DiskSnapshot::open_blob(const cold::Record& record) const {
  const blob::Reference reference = *record.get_blob();
  const auto pinned = blob_files.find(reference.file_number);
  if (pinned != blob_files.end()) return {pinned->second, reference};
  throw make_corruption_error(path_ / blob::make_file_name(reference.file_number),
                              "file is missing");
}

std::string_view DiskSnapshot::get_value(const cold::Record& record, std::string& buffer) const {
  return record.is_blob ? open_blob(record).get_view(buffer) : cold::get_value(record, buffer);
}

// A blob file is deleted only after the log has the records that make it obsolete. So after each
// file that could not be pinned, reading to the log's end at that time leaves no reference to it.
void DiskSnapshot::read_log(Directory& directory) {
  reader.emplace(directory, manifest.directory_id, manifest.get_replay_start());
  reader->pin_segments();
  pin_blob_files(directory);
  reader->pin_segments();
  // Bounds the loop, which a faster writer would otherwise keep running indefinitely.
  log::Address pinned_end = reader->get_pinned_end();
  std::set<std::uint64_t> missing_files;
  for (auto batch = reader->read_batch(); !batch.empty(); batch = reader->read_batch()) {
    add_batch(batch, reader->get_segment());
    for (const log::Record& record : batch | std::views::filter(log::writes_blob)) {
      const blob::Reference reference = *record.blob;
      if (missing_files.contains(reference.file_number) || pin_blob_file(directory, reference))
        continue;
      missing_files.insert(reference.file_number);
      reader->pin_segments();
      pinned_end = reader->get_pinned_end();
    }
    if (reader->get_position().address > pinned_end) break;
  }
  reader->verify_reached(manifest.get_min_log_end());
  reader->verify_end();
}

void DiskSnapshot::add_batch(std::span<const log::Record> batch,
                             const std::shared_ptr<log::Segment>& segment, bool is_corrupt) {
  if (segments.empty() || segments.back() != segment) {
    if (!segments.empty()) segments.back()->get_mapping().release_pages();
    segments.push_back(segment);
  }
  if (!is_corrupt) history.add_terms_from(batch);
  const auto is_after_checkpoint = [&](const log::Record& change, std::size_t index) {
    return change.address >= manifest.partitions[index].position.address;
  };
  for (const log::Record& change : batch) {
    if (change.op == Op::clear && !is_corrupt) {
      for (std::size_t index = 0; index < kPartitionCount; ++index) {
        if (!is_after_checkpoint(change, index)) continue;
        partitions[index].stats.apply_change(change);
        partitions[index] = {{}, partitions[index].stats, {}};
      }
    } else if (log::is_change(change.op) || change.op == log::kRelocation) {
      const HashedKey key = hasher(change.key);
      if (!is_after_checkpoint(change, key.partition)) continue;
      PartitionState& state = partitions[key.partition];
      if (!is_corrupt) state.stats.apply_change(change);
      state.wal_index.add_record(key.hash, change.address, is_corrupt, segments);
    }
  }
}

KeyspaceStats DiskSnapshot::get_stats() const {
  KeyspaceStats total;
  for (const PartitionState& state : partitions) total += state.stats;
  return total;
}

log::Position DiskSnapshot::get_position() const {
  return reader ? reader->get_position() : manifest.get_replay_start();
}

log::LogMetadata DiskSnapshot::get_log_metadata() const {
  if (!reader) return manifest.log_metadata;
  return reader->get_segment()->read_metadata().value_or(manifest.log_metadata);
}

ReplicationInfo DiskSnapshot::get_replication_info() const {
  const std::uint64_t synced =
      std::max(reader->get_synced_position().sequence, manifest.get_min_log_end().sequence);
  return {manifest.directory_id, manifest.role_state, history, reader->get_position(),
          get_log_metadata().get_durable_sequence(synced)};
}

}  // namespace ttlstore::store
