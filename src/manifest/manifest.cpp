#include "manifest/manifest.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/serialization.hpp"
#include "log/segment.hpp"

namespace ttlstore::store {
namespace {

constexpr std::string_view kMagic = "ttlstore";

std::unique_ptr<File> write_manifest(Directory& directory, const char* name,
                                     const Manifest& manifest) {
  std::unique_ptr<File> file = directory.create(name);
  file->write(0, encode_manifest(manifest));
  return file;
}

}  // namespace

bool is_valid_checkpoint(const Checkpoint& checkpoint) {
  return std::ranges::all_of(checkpoint.tables, [](const cold::TableMetadata& table) {
    const std::uint64_t bytes = table.file.bytes;
    return bytes < 1ULL << 44 && table.filter_page_count > 0 &&
           table.filter_page_count <= bytes / cold::kItemPageBytes &&
           table.dictionary_count <= bytes / 256 &&
           table.expiry_entry_count <= bytes / cold::kExpiryEntryBytes &&
           table.index_entry_count <= bytes / cold::kExpiryEntryBytes;
  });
}

bool is_data_file(std::string_view name) {
  return parse_file_number(name, log::kSegmentExtension) ||
         parse_file_number(name, cold::kTableExtension) ||
         parse_file_number(name, blob::kFileExtension) ||
         parse_file_number(name, blob::kRecycledExtension);
}

Limits get_limits(const PersistentLimits& limits) {
  Limits result{{}, limits.max_disk, limits.max_keys, limits.eviction};
  if (limits.is_retention_explicit()) result.log_retention = limits.log_retention;
  if (limits.purge_after != 0) result.purge_after = limits.get_purge_after();
  return result;
}

PersistentLimits merge_limits(PersistentLimits stored, const Limits& overrides) {
  const PersistentLimits merged{
      overrides.max_disk.value_or(stored.max_disk),
      overrides.max_keys.value_or(stored.max_keys),
      overrides.eviction.value_or(stored.eviction),
      overrides.log_retention.value_or(stored.log_retention),
      stored.has_set_retention || overrides.log_retention == PersistentLimits::kDefaultLogRetention,
      overrides.purge_after ? overrides.purge_after->count() : stored.purge_after};
  if (merged.eviction != Eviction::noeviction && !merged.has_quota()) {
    throw Error(Errc::invalid_argument,
                "eviction policy " + std::string(to_string(merged.eviction)) +
                    " needs max_disk or max_keys; unlike Redis's maxmemory, max_memory only moves "
                    "values to disk and never deletes a key");
  }
  return merged;
}

const log::Position& Manifest::get_replay_start() const {
  const auto get_address = [](const Checkpoint& checkpoint) { return checkpoint.position.address; };
  return std::ranges::min_element(partitions, {}, get_address)->position;
}

log::Position Manifest::get_min_log_end() const {
  log::Position end = close_position;
  for (const Checkpoint& checkpoint : partitions) {
    if (checkpoint.position.address > end.address) end = checkpoint.position;
  }
  return end;
}

std::string encode_manifest(const Manifest& manifest) {
  std::string bytes(kMagic);
  append_fixed(bytes, manifest.format_version);
  append_fields(bytes, manifest);
  for (const Checkpoint& checkpoint : manifest.partitions) {
    if (manifest.format_version >= 2) append_fields(bytes, checkpoint.stats.blobs);
  }
  if (manifest.format_version >= 2) append_extension(bytes, manifest);
  append_checksum(bytes);
  return bytes;
}

Manifest decode_manifest(std::string_view contents, const std::filesystem::path& path) {
  ByteReader bytes(contents);
  if (bytes.read_bytes(kMagic.size()) != kMagic)
    throw make_corruption_error(path, "invalid manifest magic number");
  const auto version = bytes.read_fixed<std::uint32_t>();
  const std::string version_text = " format version " + std::to_string(version) +
                                   ", newer than the " + std::to_string(kFormatVersion) +
                                   " that this release reads";
  if (!strip_checksum(contents)) {
    throw make_corruption_error(
        path, "manifest checksum mismatch" +
                  (version > kFormatVersion ? "; the header has" + version_text : std::string()));
  }
  if (version > kFormatVersion) {
    throw Error(Errc::newer_format, path.string() + " has" + version_text + "; upgrade ttlstore");
  }
  auto manifest = read_fields<Manifest>(bytes);
  manifest.format_version = version;
  for (Checkpoint& checkpoint : manifest.partitions) {
    if (version >= 2) checkpoint.stats.blobs = read_fields<BlobStats>(bytes);
  }
  if (version >= 2 && bytes.get_remaining().size() > kChecksumBytes)
    read_extension(bytes, manifest);
  bytes.read_bytes(kChecksumBytes);
  if (!bytes.is_ok() || !bytes.is_at_end() ||
      manifest.limits.eviction > Eviction::allkeys_adaptive ||
      manifest.role_state.role > Role::replica || manifest.limits.purge_after > INT64_MAX ||
      !std::ranges::all_of(manifest.partitions, is_valid_checkpoint)) {
    throw make_corruption_error(path, "manifest fields are truncated or out of range");
  }
  return manifest;
}

std::optional<Manifest> read_manifest(Directory& directory, const char* name) {
  const auto file = directory.open(name, Access::read);
  if (!file) return std::nullopt;
  return decode_manifest(file->map(Access::read).view(), directory.get_path() / name);
}

std::optional<Manifest> read_backup_manifest(Directory& directory) {
  try {
    return read_manifest(directory, kBackupManifestName);
  } catch (const CorruptionError&) {
    return std::nullopt;
  }
}

void stage_manifest(Directory& directory, const Manifest& manifest) {
  write_manifest(directory, kStagedManifestName, manifest)->sync();
}

void publish_staged_manifest(Directory& directory) {
  const std::string staged_name = kStagedManifestName;
  const std::string name = kManifestName;
  bool renaming = false;
  try {
    // The files that the manifest lists must be durable before the rename.
    directory.sync();
    renaming = true;
    directory.rename(staged_name, name);
    renaming = false;
    directory.sync();
  } catch (const Error& error) {
    // On btrfs a rename needs space. A rename that fails with ENOSPC has changed nothing.
    if (renaming && is_disk_full(error)) throw;
    throw make_sync_error(error);
  } catch (const std::bad_alloc&) {
    if (renaming) throw;
    throw make_sync_error(make_out_of_memory_error());  // Thrown while building the sync error.
  }
}

void write_backup_manifest(Directory& directory, const Manifest& manifest) {
  try {
    write_manifest(directory, kBackupManifestName, manifest);
  } catch (const std::exception&) {
    // The backup is optional, and the next checkpoint or close writes it again.
  }
}

void refresh_backup_manifest(Directory& directory, const Manifest& manifest) {
  const std::optional<Manifest> backup = read_backup_manifest(directory);
  if (backup && backup->directory_id == manifest.directory_id &&
      backup->generation == manifest.generation)
    return;
  write_backup_manifest(directory, manifest);
}

std::set<std::uint64_t> get_live_tables(const Manifest& manifest) {
  std::set<std::uint64_t> live_tables;
  for (const Checkpoint& checkpoint : manifest.partitions) {
    for (const cold::TableMetadata& table : checkpoint.tables) live_tables.insert(table.number);
  }
  return live_tables;
}

void delete_obsolete_tables(Directory& directory, const Manifest& manifest) {
  const std::set<std::uint64_t> live_tables = get_live_tables(manifest);
  const auto is_obsolete = [&](const std::string& name) {
    const auto number = parse_file_number(name, cold::kTableExtension);
    return number ? !live_tables.contains(*number) : name == kStagedManifestName;
  };
  for (const FileEntry& file : directory.find_files(is_obsolete)) directory.remove(file.name);
}

}  // namespace ttlstore::store
