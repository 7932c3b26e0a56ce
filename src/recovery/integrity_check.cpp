#include "recovery/integrity_check.hpp"

#include <algorithm>
#include <ranges>

#include "manifest/table_descriptor.hpp"
#include "platform/entropy.hpp"
#include "recovery/mixed_states.hpp"
#include "recovery/open_store.hpp"
#include "runtime/parallel_job_queue.hpp"

namespace ttlstore::store {
namespace {

// Keeps only the first corruption in each file.
void add_corruption(std::vector<Damage>& corruptions, const Damage& damage) {
  if (!std::ranges::contains(corruptions, damage.file, &Damage::file))
    corruptions.push_back(damage);
}

// Returns false if `work` throws CorruptionError, and adds that to `corruptions`.
bool run_check(std::vector<Damage>& corruptions, auto work) {
  try {
    work();
    return true;
  } catch (const CorruptionError& error) {
    add_corruption(corruptions, error.get_damage());
    return false;
  }
}

// For a directory that has lost both manifests. The result lists no tables.
Manifest reconstruct_manifest(Directory& directory) {
  const std::vector<TableDescriptor> descriptors = read_table_descriptors(directory);
  const std::uint64_t id = read_log_directory_id(directory).value_or(
      descriptors.empty() ? generate_random_id() : descriptors.front().directory_id);
  const auto descriptor = std::ranges::find(descriptors, id, &TableDescriptor::directory_id);
  Manifest manifest{
      .directory_id = id,
      .hash_seed = descriptor != descriptors.end() ? descriptor->hash_seed : generate_random_id(),
      .history = {.origin_id = generate_random_id()}};
  log::Position start;
  for (const log::Address base : log::Segment::list_bases(directory)) {
    const auto segment = log::Segment::open(directory, base, Access::read);
    const auto header = segment ? segment->read_header(manifest.directory_id) : std::nullopt;
    if (!header) continue;
    if (start.address == 0) start = *header;
    manifest.log_metadata = segment->read_metadata().value_or(manifest.log_metadata);
  }
  if (manifest.log_metadata.source.directory_id != 0) manifest.role_state.role = Role::replica;
  for (Checkpoint& checkpoint : manifest.partitions) checkpoint.position = start;
  return manifest;
}

Manifest choose_manifest(Directory& directory, IntegrityReport& result) {
  std::optional<Manifest> manifest;
  const std::optional<Manifest> backup = read_backup_manifest(directory);
  run_check(result.corruptions, [&] { manifest = load_manifest(directory); });
  if (manifest) return *manifest;
  if (backup &&
      backup->directory_id == read_log_directory_id(directory).value_or(backup->directory_id)) {
    result.uses_backup_manifest = true;
    return *backup;
  }
  result.is_manifest_lost = true;
  result.corruptions.push_back(
      {directory.get_path() / kBackupManifestName,
       "the backup manifest is also unusable, so the stored limits are lost"});
  return reconstruct_manifest(directory);
}

void open_snapshot_tables(Directory& directory, DiskSnapshot& snapshot,
                          std::vector<Damage>& corruptions) {
  for (std::size_t index = 0; index < kPartitionCount; ++index) {
    for (const cold::TableMetadata& metadata : snapshot.manifest.partitions[index].tables) {
      const auto open = [&](cold::Table::Mode mode) {
        snapshot.partitions[index].tables.push_back(
            std::make_shared<cold::Table>(directory, metadata, snapshot.dictionaries, mode));
      };
      try {
        open(cold::Table::Mode::strict);
      } catch (const CorruptionError& error) {
        corruptions.push_back(
            diagnose_mixed_states(directory, snapshot.manifest, error).get_damage());
        open(cold::Table::Mode::salvage);
      }
    }
  }
}

// Verifies the contiguous segments that precede the replay start.
void verify_retained_log(Directory& directory, const Manifest& manifest) {
  log::Reader reader(directory, manifest.directory_id, find_log_start(directory, manifest, 0));
  reader.pin_segments();
  while (reader.get_position().address < manifest.get_replay_start().address &&
         !reader.read_batch().empty()) {
  }
  reader.verify_reached(manifest.get_replay_start());
}

void verify_partition(Directory& directory, IntegrityReport& result, std::size_t index,
                      std::vector<Damage>& corruptions) {
  DiskSnapshot& snapshot = *result.snapshot;
  DiskSnapshot::PartitionState& state = snapshot.partitions[index];
  bool is_valid = result.is_log_complete;
  for (auto& table : state.tables) {
    if (!table->is_salvaged() && !run_check(corruptions, [&] { table->verify(snapshot.hasher); })) {
      table = std::make_shared<cold::Table>(directory, table->get_metadata(), snapshot.dictionaries,
                                            cold::Table::Mode::salvage);
    }
    is_valid = is_valid && !table->is_salvaged();
  }
  if (!is_valid || result.is_manifest_lost) return;

  KeyspaceStats counted;

  snapshot.for_each_key(index, [&](const cold::Record& record) {
    counted.add_record(record);
    if (!record.is_blob) return;
    run_check(corruptions, [&] {
      const blob::Reader reader = snapshot.open_blob(record);
      reader.verify();
      reader.release_pages();
    });
  });
  for (const auto& table : state.tables) table->get_file().get_mapping().release_pages();
  if (counted.keys != state.stats.keys || counted.expires != state.stats.expires ||
      counted.data_bytes != state.stats.data_bytes || counted.blobs != state.stats.blobs) {
    corruptions.push_back(
        {directory.get_path() / kManifestName, "key statistics differ from the stored keys"});
  }
}

// Maps all files before the slow verification, because a writer may delete them concurrently.
void open_files(Directory& directory, const Manifest& manifest, IntegrityReport& result) {
  result.snapshot = std::make_unique<DiskSnapshot>(manifest);
  DiskSnapshot& snapshot = *result.snapshot;
  open_snapshot_tables(directory, snapshot, result.corruptions);
  const bool has_all_files = result.corruptions.empty();
  result.is_log_complete = run_check(result.corruptions, [&] { snapshot.read_log(directory); });
  result.is_older_copy =
      has_all_files && !result.is_log_complete && snapshot.reader &&
      snapshot.reader->is_at_unused_space() &&
      snapshot.reader->get_position().address >= manifest.get_min_log_end().address &&
      std::ranges::any_of(log::Segment::list_bases(directory), [&](log::Address base) {
        return base > snapshot.reader->get_position().segment;
      });
  run_check(result.corruptions, [&] { verify_retained_log(directory, manifest); });
}

// Retries until two attempts agree, because a concurrent writer may have deleted a missing file.
IntegrityReport open_files_consistently(Directory& directory) {
  for (std::vector<Damage> previous;;) {
    try {
      IntegrityReport result;
      open_files(directory, choose_manifest(directory, result), result);
      if (result.corruptions.empty()) return result;
      if (std::ranges::equal(previous, result.corruptions, {}, &Damage::file, &Damage::file))
        return result;
      previous = result.corruptions;
    } catch (const Error& error) {
      if (error.code() != Errc::log_trimmed) throw;
    }
  }
}

IntegrityReport verify_partitions(Directory& directory, IntegrityReport result) {
  std::array<std::vector<Damage>, kPartitionCount> corruptions;
  ParallelJobQueue::run(kPartitionCount, [&](std::size_t index, std::size_t) {
    verify_partition(directory, result, index, corruptions[index]);
  });
  for (const Damage& damage : corruptions | std::views::join)
    add_corruption(result.corruptions, damage);
  return result;
}

}  // namespace

IntegrityReport check_integrity(Directory& directory) {
  return verify_partitions(directory, open_files_consistently(directory));
}

IntegrityReport check_integrity(Directory& directory, const Manifest& manifest) {
  IntegrityReport result;
  open_files(directory, manifest, result);
  return verify_partitions(directory, std::move(result));
}

CheckReport check(Directory& directory) {
  const IntegrityReport report = check_integrity(directory);
  return {report.corruptions, report.is_manifest_lost ? 0 : report.snapshot->get_stats().keys,
          report.snapshot->get_position().sequence};
}

}  // namespace ttlstore::store

namespace ttlstore {

CheckReport check(const std::filesystem::path& directory) {
  return store::check(*open_directory(directory, false));
}

}  // namespace ttlstore
