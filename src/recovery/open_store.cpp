#include "recovery/open_store.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <ranges>
#include <string_view>
#include <thread>

#include "base/error.hpp"
#include "base/scope_exit.hpp"
#include "log/writer.hpp"
#include "platform/entropy.hpp"

namespace ttlstore::store {
namespace {

using namespace std::chrono_literals;

// Long enough for a command-line writer, or an application's previous run, to finish closing.
constexpr auto kLockTimeout = 1s;

bool has_first_record(Directory& directory) {
  const auto segment = log::Segment::open(directory, 0, Access::read);
  return segment && segment->get_end() > log::Segment::kHeaderBytes &&
         log::peek_record(segment->get_bytes_from(log::Segment::kHeaderBytes));
}

// Files that backup tools, version control, file managers and file systems put in a directory that
// is otherwise empty.
bool is_marker_file(const FileEntry& file) {
  // clang-format off: grouped by origin.
  constexpr auto kNames = std::to_array<std::string_view>({
      "CACHEDIR.TAG", ".nobackup", ".rsync-filter", ".stfolder",
      ".gitkeep", ".gitignore", ".keep", ".hgkeep", ".placeholder", ".dockerignore",
      ".DS_Store", ".directory", "Thumbs.db", "desktop.ini",
      "lost+found", "aquota.user", "aquota.group", ".snapshots", ".zfs",
      ".fseventsd", ".Spotlight-V100", "System Volume Information", "$RECYCLE.BIN"});
  // clang-format on
  return std::ranges::contains(kNames, file.name) || file.name.starts_with(".Trash") ||
         (file.name.starts_with('.') && file.size == 0);
}

bool is_store_file(const FileEntry& file) {
  return file.name == kBackupManifestName || is_data_file(file.name);
}

// Throws unless a new store can be created in `directory` without affecting existing data.
void check_directory_empty(Directory& directory) {
  std::vector<FileEntry> files = directory.list_files();
  // A staged manifest with no predecessor and no change logged marks an interrupted creation.
  const bool interrupted = std::ranges::contains(files, kStagedManifestName, &FileEntry::name) &&
                           !has_first_record(directory);
  std::erase_if(files, [&](const FileEntry& file) {
    return is_marker_file(file) || file.name.ends_with(kQuarantineExtension) ||
           file.name == kStagedManifestName || file.name == ipc::kControlFileName ||
           file.name == ipc::kAccessFileName ||
           (interrupted && file.name == log::Segment::make_name(0));
  });
  if (files.empty()) return;
  if (std::ranges::any_of(files, is_store_file)) {
    throw make_corruption_error(directory.get_path() / kManifestName, "file is missing");
  }
  throw Error(Errc::not_a_store, directory.get_path().string() +
                                     " contains other files and no store; use an empty directory");
}

Error make_no_store_error(const Directory& directory) {
  return {Errc::not_a_store,
          "there is no store at " + directory.get_path().string() + ": the directory is empty"};
}

Manifest create_store(Directory& directory, const Options& options, std::uint64_t hash_seed,
                      Role role) {
  const std::uint64_t id = generate_random_id();
  const UnixMillis now = read_clock(options.clock.get());
  Manifest manifest{.directory_id = id,
                    .hash_seed = hash_seed,
                    .limits = merge_limits({}, get_limits(options)),
                    .role_state = {role},
                    .history = {.origin_id = id},
                    .log_metadata = {.clock = {now}},
                    .purge_mark = {now}};
  const log::Position start{.address = log::Segment::kHeaderBytes, .chained_checksum = id};
  for (Checkpoint& checkpoint : manifest.partitions) checkpoint.position = start;
  // A log without a current or staged manifest looks like a store that has lost its manifest. So
  // the log of an interrupted creation is deleted before staging, and the new log is created after.
  directory.remove(log::Segment::make_name(0));
  directory.sync();
  stage_manifest(directory, manifest);
  directory.sync();
  log::Writer::create_log(directory, id, {start, {}, manifest.log_metadata});
  publish_staged_manifest(directory);
  write_backup_manifest(directory, manifest);
  return manifest;
}

std::optional<Manifest> read_verified_manifest(Directory& directory) {
  // Reads the backup first, so that a concurrent writer cannot make it the newer of the two.
  const std::optional<Manifest> backup = read_backup_manifest(directory);
  std::optional<Manifest> manifest = read_manifest(directory);
  if (!manifest || !backup) return manifest;
  if (backup->directory_id != manifest->directory_id) {
    if (backup->directory_id != read_log_directory_id(directory)) return manifest;
    throw make_corruption_error(directory.get_path() / kManifestName,
                                "directory_id differs from that of the log");
  }
  if (backup->generation > manifest->generation) {
    throw make_corruption_error(directory.get_path() / kManifestName,
                                "generation is older than that of the backup manifest");
  }
  if (backup->close_position.address > manifest->close_position.address)
    manifest->close_position = backup->close_position;
  return manifest;
}

bool is_replica_directory(Directory& directory) {
  const std::optional<Manifest> manifest = read_manifest(directory);
  return manifest && manifest->role_state.role == Role::replica;
}

Error make_locked_error(Directory& directory, bool is_exclusive) {
  const std::optional<int> holder = directory.find_lock_holder();
  std::string message = directory.get_path().string() +
                        (is_replica_directory(directory) ? " is a replica, and" : "") +
                        " is open for writing in " +
                        (holder ? "process " + std::to_string(*holder) : "another process");
  message +=
      is_exclusive
          ? "; a repair, a replica or a ledger needs every writer closed"
          : ", which does not share it: a replica, a repair, a ledger, another release, or a "
            "writer whose ttlstore.control is missing; close that or open read-only";
  return {Errc::locked, message};
}

void retry_while_locked(Directory& directory, bool is_exclusive,
                        const std::function<bool()>& try_lock) {
  require_local(directory.get_file_system(), directory.get_path());
  const auto start = std::chrono::steady_clock::now();
  auto deadline = start + kLockTimeout;
  while (!try_lock()) {
    const auto now = std::chrono::steady_clock::now();
    // The holder may be creating the store, which takes several syncs.
    if (now < start + 10 * kLockTimeout && !is_exclusive &&
        !directory.find_status(kBackupManifestName))
      deadline = now + kLockTimeout;
    if (now >= deadline) throw make_locked_error(directory, is_exclusive);
    // Random, so that two processes do not keep refusing each other.
    std::this_thread::sleep_for(1ms + 1us * (generate_random_id() % 2000));
  }
}

}  // namespace

std::optional<std::uint64_t> read_log_directory_id(Directory& directory) {
  for (const log::Address base : log::Segment::list_bases(directory) | std::views::reverse) {
    const auto segment = log::Segment::open(directory, base, Access::read);
    if (const auto id = segment ? segment->read_store_id() : std::nullopt) return id;
  }
  return std::nullopt;
}

std::optional<Manifest> try_load_manifest(Directory& directory) {
  require_local(directory.get_file_system(), directory.get_path());
  if (std::optional<Manifest> manifest = read_verified_manifest(directory)) return manifest;
  try {
    check_directory_empty(directory);
  } catch (const Error&) {
    // A writer may have finished creating the store meanwhile.
    if (std::optional<Manifest> manifest = read_verified_manifest(directory)) return manifest;
    throw;
  }
  return std::nullopt;
}

Manifest load_manifest(Directory& directory) {
  std::optional<Manifest> manifest = try_load_manifest(directory);
  if (!manifest) throw make_no_store_error(directory);
  return std::move(*manifest);
}

void lock_directory(Directory& directory) {
  retry_while_locked(directory, true, [&] { return directory.try_lock(LockMode::exclusive); });
}

std::unique_ptr<ipc::Participant> join_store(Directory& directory, const Options& options,
                                             std::optional<std::uint64_t> hash_seed, Role role,
                                             bool is_exclusive, std::optional<Manifest>& manifest) {
  std::unique_ptr<ipc::Participant> participant;
  const auto try_join = [&] {
    if (!directory.try_lock(LockMode::exclusive)) {
      if (!is_exclusive && directory.try_lock(LockMode::shared))
        participant = ipc::Participant::join(directory);
      if (!participant) directory.unlock();
      return participant != nullptr;
    }
    manifest = try_load_manifest(directory);
    if (!manifest && !options.create_if_missing) throw make_no_store_error(directory);
    if (!manifest)
      manifest =
          create_store(directory, options, hash_seed ? *hash_seed : generate_random_id(), role);
    if (!is_exclusive && manifest->role_state.role == Role::primary)
      participant = ipc::Participant::create(directory);
    if (!participant) {
      participant = std::make_unique<ipc::Participant>();
      return true;
    }
    // The conversion is not atomic, so another process may have created its own control file.
    if (directory.try_lock(LockMode::shared) && participant->has_current_file(directory))
      return true;
    participant.reset();
    manifest.reset();
    directory.unlock();
    return false;
  };
  retry_while_locked(directory, is_exclusive, try_join);
  return participant;
}

void leave_store(Directory& directory, bool is_shared) {
  const ScopeExit unlock([&] { directory.unlock(); });
  if (!is_shared || !directory.try_lock(LockMode::exclusive)) return;
  directory.remove(ipc::kAccessFileName);
  directory.remove(ipc::kControlFileName);
}

std::shared_ptr<const cold::TableList> open_tables(Directory& directory,
                                                   const Checkpoint& checkpoint,
                                                   const cold::TableList& reusable,
                                                   cold::DictionaryCache& dictionaries) {
  auto tables = std::make_shared<cold::TableList>();
  for (const cold::TableMetadata& metadata : checkpoint.tables) {
    const auto existing = std::ranges::find(
        reusable, metadata.number, [](const auto& table) { return table->get_metadata().number; });
    tables->push_back(existing != reusable.end()
                          ? *existing
                          : std::make_shared<cold::Table>(directory, metadata, dictionaries));
  }
  return tables;
}

log::Position find_log_start(Directory& directory, const Manifest& manifest, std::uint64_t from) {
  log::Position start = manifest.get_replay_start();
  for (const log::Address base : log::Segment::list_bases(directory) | std::views::reverse) {
    const bool is_later = base > start.segment;
    if (!is_later && start.sequence < from) break;
    if (is_later && from <= start.sequence) continue;
    const auto segment = log::Segment::open(directory, base, Access::read);
    const auto header = segment ? segment->read_header(manifest.directory_id) : std::nullopt;
    if (is_later) {
      // A power loss can leave a segment that the log never reaches, but not a synced one.
      if (header && header->sequence < from && segment->read_sync_mark().address != 0)
        return *header;
      continue;
    }
    if (!segment || (base != start.segment && segment->get_end() != start.segment)) break;
    if (!header)
      throw make_corruption_error(segment->get_path(), "segment header checksum mismatch");
    start = *header;
  }
  return start;
}

}  // namespace ttlstore::store
