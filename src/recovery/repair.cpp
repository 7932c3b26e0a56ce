// A repair writes a checkpoint of all verifiable data, and starts a new log after it. The store is
// unchanged until the new manifest is published.
#include <algorithm>
#include <ranges>

#include "cold/table_builder.hpp"
#include "log/salvage.hpp"
#include "log/truncation.hpp"
#include "log/writer.hpp"
#include "manifest/table_descriptor.hpp"
#include "platform/entropy.hpp"
#include "recovery/integrity_check.hpp"
#include "recovery/mixed_states.hpp"
#include "recovery/open_store.hpp"

namespace ttlstore::store {
namespace {

// Rejects a corrupt value, and a stale one whose newer record may have been in a corrupt block.
bool is_record_recoverable(const cold::Record& record, const cold::TableList& tables,
                           std::string& value) {
  if (record.table == nullptr) return true;
  for (const auto& table : tables) {
    if (table.get() == record.table) break;
    if (table->may_have_lost(record.hash)) return false;
  }
  try {
    if (record.table->is_salvaged()) cold::read_value(record, value);
    return true;
  } catch (const CorruptionError&) {
    return false;
  }
}

// Replaces `integrity.snapshot` with one built on other checkpoints, if that recovers more data.
// Returns whether it uses tables that the manifest does not list, whose values may be outdated.
bool adopt_substitute_checkpoints(Directory& directory, IntegrityReport& integrity) {
  if (integrity.is_older_copy) return false;
  const std::optional<Manifest> substitute =
      substitute_checkpoints(directory, integrity.snapshot->manifest);
  if (!substitute) return false;
  const bool uses_unlisted_tables = !std::ranges::includes(
      get_live_tables(integrity.snapshot->manifest), get_live_tables(*substitute));
  IntegrityReport candidate = check_integrity(directory, *substitute);
  // If only tables are lost, their keys are dropped instead of reverting to older values.
  if (!candidate.is_log_complete && integrity.is_log_complete && !uses_unlisted_tables)
    return false;
  // Lost keys are counted against the original manifest's statistics.
  for (std::size_t index = 0; index < kPartitionCount; ++index) {
    candidate.snapshot->partitions[index].stats = integrity.snapshot->partitions[index].stats;
  }
  integrity.snapshot = std::move(candidate.snapshot);
  integrity.is_log_complete = candidate.is_log_complete;
  return uses_unlisted_tables;
}

class Repairer {
 public:
  Repairer(Directory& directory, IntegrityReport integrity)
      : directory_(directory),
        integrity_(std::move(integrity)),
        uses_unlisted_tables_(adopt_substitute_checkpoints(directory, integrity_)),
        snapshot_(*integrity_.snapshot),
        manifest_(snapshot_.manifest),
        compressor_(snapshot_.dictionaries, nullptr),
        report_{.damage = integrity_.corruptions, .set_aside = {}} {}

  RepairReport run() {
    log::LogEndState log_end = salvage_log();
    skip_used_file_numbers(log_end);
    sync_blob_files();
    try {
      for (std::size_t index = 0; index < kPartitionCount; ++index) rewrite_partition(index);
      if (report_.lost_keys > lost_blobs_.size() || report_.older_values_may_have_returned)
        fork_history(log_end);
      quarantine_files();
      start_log(log_end);
      stage_manifest(directory_, manifest_);
    } catch (...) {
      // Deletes the partial output, so that a repair that runs out of space does not consume any.
      directory_.remove(log::Segment::make_name(log_end.end.segment));
      for (std::uint64_t number = first_table_number_; number < manifest_.next_table_number;
           ++number) {
        directory_.remove(cold::make_table_name(number));
      }
      throw;
    }
    publish_staged_manifest(directory_);
    write_backup_manifest(directory_, manifest_);
    write_table_descriptors(directory_, manifest_, snapshot_.manifest);
    delete_obsolete_tables(directory_, manifest_);
    log::delete_obsolete_segments(directory_, log_end.end, 0);
    return report_;
  }

 private:
  struct LostBlob {
    std::string key;
    blob::Reference reference;
    log::PreviousEntry entry;
  };

  // A backup manifest that does not match the other files may be outdated while they are valid.
  [[nodiscard]] bool is_manifest_suspect() const {
    return integrity_.is_manifest_lost || integrity_.is_older_copy ||
           (integrity_.uses_backup_manifest && integrity_.corruptions.size() > 1);
  }

  log::LogEndState salvage_log() {
    const Manifest& manifest = snapshot_.manifest;
    log::LogEndState log_end{snapshot_.get_position(), {}, snapshot_.get_log_metadata()};
    if (!integrity_.is_log_complete) {
      // Newer changes on top of an older copy would give a state that never existed.
      std::uint64_t discarded_changes = 0;
      const auto visit_batch = [&](std::span<const log::Record> batch,
                                   const std::shared_ptr<log::Segment>& segment, bool is_corrupt) {
        if (!integrity_.is_older_copy) return snapshot_.add_batch(batch, segment, is_corrupt);
        if (is_corrupt) return;
        discarded_changes += static_cast<std::uint64_t>(
            std::ranges::count_if(batch, log::is_change, &log::Record::op));
      };
      const log::SalvageResult salvaged =
          log::salvage_batches(directory_, manifest.directory_id, log_end.end,
                               manifest.get_min_log_end().sequence, visit_batch);
      log_end.end.sequence = salvaged.sequence;
      report_.lost_changes = salvaged.lost_changes + discarded_changes;
    }
    report_.older_values_may_have_returned =
        !integrity_.is_log_complete || is_manifest_suspect() || uses_unlisted_tables_;
    log_end.history = snapshot_.history;
    log_end.metadata.corruption_detected = false;
    return log_end;
  }

  // Never reuses a table number or log address, even one that the manifest does not record.
  void skip_used_file_numbers(log::LogEndState& log_end) {
    log::Address end = manifest_.get_min_log_end().address;
    for (const FileEntry& file : directory_.list_files()) {
      if (const auto base = parse_file_number(file.name, log::kSegmentExtension)) {
        end = std::max(end, *base + std::max(file.size, log::Writer::kMaxSegmentBytes));
      } else if (const auto number = parse_file_number(file.name, cold::kTableExtension)) {
        manifest_.next_table_number = std::max(manifest_.next_table_number, *number + 1);
      }
    }
    log_end.end.segment = round_up(end, 4_KiB) + log::Writer::kMinSegmentBytes;
    first_table_number_ = manifest_.next_table_number;
  }

  // The new tables may refer to blobs that the last writer had not synced.
  void sync_blob_files() {
    snapshot_.pin_blob_files(directory_);
    for (const std::uint64_t number : snapshot_.blob_files | std::views::keys) {
      if (const auto file = directory_.open(blob::make_file_name(number), Access::read))
        file->sync();
    }
  }

  // If all tables are valid, keeps them and adds one for the log's changes. Otherwise merges all.
  void rewrite_partition(std::size_t index) {
    DiskSnapshot::PartitionState& state = snapshot_.partitions[index];
    const bool is_valid = std::ranges::none_of(state.tables, &cold::Table::is_salvaged);
    std::uint64_t max_records = state.wal_index.size();
    for (const auto& table : state.tables) {
      const std::uint64_t file_bytes = table->get_file().get_mapping().size();
      if (!is_valid) max_records += std::min(table->get_metadata().record_count, file_bytes);
    }
    std::optional<cold::TableBuilder> builder;
    const auto add_record = [&](const cold::Record& record) {
      if (!builder)
        builder.emplace(directory_, manifest_.next_table_number++, max_records, compressor_);
      builder->add(record);
    };

    // A replica that logged a DEL would be ahead of its source, so it omits a lost blob's key.
    const bool is_replica = manifest_.role_state.role == Role::replica;
    const bool keeps_tables = is_valid && !state.tables.empty() && !is_replica;
    KeyspaceStats kept{.expired_keys = state.stats.expired_keys,
                       .evicted_keys = state.stats.evicted_keys,
                       .removal_count = state.stats.removal_count + 1};
    const std::size_t first_lost_blob = lost_blobs_.size();
    std::string value;
    snapshot_.for_each_key(index, [&](const cold::Record& record) {
      if (!is_valid && !is_record_recoverable(record, state.tables, value)) return;
      if (record.is_blob && !is_blob_intact(record)) {
        if (is_replica) return;
        lost_blobs_.push_back(
            {std::string(record.key),
             *record.get_blob(),
             {true, record.deadline != kNever, log::to_logged_size(record.get_value_size()), 0,
              record.attributes.get_stored_size()}});
      }
      kept.add_record(record);
      if (!keeps_tables) add_record(record);
    });
    if (keeps_tables) snapshot_.for_each_record(index, 0, add_record);

    Checkpoint& checkpoint = manifest_.partitions[index] = {{}, kept, {}};
    if (builder) checkpoint.tables.push_back(builder->finish());
    for (const auto& table : state.tables) {
      if (keeps_tables) checkpoint.tables.push_back(table->get_metadata());
    }
    const std::uint64_t kept_keys = kept.keys - (lost_blobs_.size() - first_lost_blob);
    report_.kept_keys += kept_keys;
    // If log records were lost, the expected key count can be negative.
    report_.lost_keys += std::max(static_cast<std::int64_t>(state.stats.keys - kept_keys), 0L);
  }

  bool is_blob_intact(const cold::Record& record) {
    try {
      snapshot_.open_blob(record).verify_value_checksum();
      return true;
    } catch (const CorruptionError&) {
      return false;
    }
  }

  // Returns the records that follow `end`: a new Term with a DEL for each lost blob. Replicas
  // then need no resync.
  [[nodiscard]] std::string encode_deletes(log::Position end) const {
    std::string bytes;
    const auto append = [&](log::Record record) {
      record.sequence = end.sequence + 1;
      record.value_checksum = log::compute_value_checksum(record);
      end.chained_checksum = log::encode_record(record, end.chained_checksum, bytes);
      if (log::is_change(record.op)) ++end.sequence;
    };
    std::string term_id;
    append_fixed(term_id, generate_random_id());
    if (!lost_blobs_.empty()) append({.op = log::kTerm, .value = term_id, .batch_continues = true});
    for (const auto& [key, reference, entry] : lost_blobs_) {
      append({.op = Op::del,
              .key = key,
              .previous = entry,
              .previous_blob = blob::ReferenceView(reference)});
    }
    return bytes;
  }

  // Keys have changed without a log record, so replication from or to this store must resync.
  void fork_history(log::LogEndState& log_end) {
    log_end.end.chained_checksum = generate_random_id();
    manifest_.role_state.needs_full_resync = manifest_.role_state.role == Role::replica;
    if (manifest_.role_state.needs_full_resync) return;
    log_end.history.repair_id = generate_random_id();
    ++log_end.end.sequence;
  }

  void quarantine_files() {
    std::set<std::string> names;
    for (const Damage& damage : report_.damage) names.insert(damage.file.filename());
    const std::set<std::uint64_t> live_tables = get_live_tables(snapshot_.manifest);
    for (const FileEntry& file : directory_.list_files()) {
      const auto table = parse_file_number(file.name, cold::kTableExtension);
      const bool is_unread =
          table ? *table < first_table_number_ && !live_tables.contains(*table)
                : file.name.ends_with(log::kSegmentExtension) && !integrity_.is_log_complete;
      if (is_unread && is_manifest_suspect()) names.insert(file.name);
      // Quarantined files count against max_disk, so only the latest repair's are kept.
      if (manifest_.limits.max_disk != unlimited && file.name.ends_with(kQuarantineExtension)) {
        directory_.remove(file.name);
      }
    }
    for (const std::string& name : names) {
      const auto file = directory_.open(name, Access::read);
      if (!file) continue;
      directory_.link(*file, name + std::string(kQuarantineExtension));
      report_.set_aside.push_back(directory_.get_path() / name += kQuarantineExtension);
    }
  }

  void start_log(log::LogEndState& log_end) {
    log_end.end = log::Writer::create_log(directory_, manifest_.directory_id, log_end,
                                          encode_deletes(log_end.end));
    for (Checkpoint& checkpoint : manifest_.partitions) checkpoint.position = log_end.end;
    manifest_.format_version = kFormatVersion;
    manifest_.history = log_end.history;
    manifest_.log_metadata = log_end.metadata;
    // An unused backup manifest or a table descriptor may have a later generation.
    const std::optional<Manifest> backup = read_backup_manifest(directory_);
    const std::vector<TableDescriptor> descriptors = read_table_descriptors(directory_);
    manifest_.generation = 1 + std::max({manifest_.generation, backup ? backup->generation : 0,
                                         descriptors.empty() ? 0 : descriptors.front().generation});
  }

  Directory& directory_;
  IntegrityReport integrity_;
  const bool uses_unlisted_tables_;
  DiskSnapshot& snapshot_;
  Manifest manifest_;
  cold::ValueCompressor compressor_;
  RepairReport report_;
  std::vector<LostBlob> lost_blobs_;
  std::uint64_t first_table_number_ = 0;
};

// The corruption that a writer detected may have been a transient fault.
void clear_corruption_flag(Directory& directory, const DiskSnapshot& snapshot) {
  log::LogMetadata metadata = snapshot.get_log_metadata();
  if (!std::exchange(metadata.corruption_detected, false)) return;
  const log::Segment& segment = *snapshot.reader->get_segment();
  const auto file = directory.open(log::Segment::make_name(segment.get_base()), Access::write);
  if (file) segment.write_metadata(*file, metadata);
}

}  // namespace

RepairReport repair(Directory& directory) {
  lock_directory(directory);
  IntegrityReport integrity = check_integrity(directory);
  if (!integrity.corruptions.empty()) return Repairer(directory, std::move(integrity)).run();
  clear_corruption_flag(directory, *integrity.snapshot);
  refresh_backup_manifest(directory, integrity.snapshot->manifest);
  return {.damage = {}, .kept_keys = integrity.snapshot->get_stats().keys, .set_aside = {}};
}

}  // namespace ttlstore::store

namespace ttlstore {

RepairReport repair(const std::filesystem::path& directory) {
  return store::repair(*open_directory(directory, false));
}

}  // namespace ttlstore
