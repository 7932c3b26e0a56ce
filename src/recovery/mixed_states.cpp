#include "recovery/mixed_states.hpp"

#include <algorithm>
#include <functional>
#include <ranges>
#include <set>
#include <vector>

#include "log/segment.hpp"
#include "manifest/table_descriptor.hpp"
#include "recovery/open_store.hpp"

namespace ttlstore::store {
namespace {

constexpr const char* kExternalChangeCause =
    "; another process deleted or changed it, or the directory was copied while a writer was "
    "running";

bool is_table_present(Directory& directory, const cold::TableMetadata& table) {
  const auto file = directory.open(cold::make_table_name(table.number), Access::read);
  return file && file->size() == table.file.bytes;
}

bool are_tables_present(Directory& directory, const Checkpoint& checkpoint) {
  return std::ranges::all_of(checkpoint.tables,
                             std::bind_front(is_table_present, std::ref(directory)));
}

// A checkpoint syncs the log first. The sync mark of a finished segment is past the segment's end.
bool is_log_older_than(Directory& directory, const Manifest& manifest) {
  for (const log::Address base : log::Segment::list_bases(directory) | std::views::reverse) {
    const auto segment = log::Segment::open(directory, base, Access::read);
    if (!segment || !segment->read_header(manifest.directory_id)) continue;
    return segment->read_sync_mark().address <
           std::min(segment->get_end(), manifest.get_min_log_end().address);
  }
  return false;
}

// Returns the earliest position from which the segments are contiguous up to the replay start.
log::Position find_retained_log_start(Directory& directory, const Manifest& manifest) {
  try {
    return find_log_start(directory, manifest, 0);
  } catch (const CorruptionError&) {
    return manifest.get_replay_start();
  }
}

}  // namespace

CorruptionError diagnose_mixed_states(Directory& directory, const Manifest& manifest,
                                      const CorruptionError& error) {
  const Damage& damage = error.get_damage();
  if (damage.file.extension() != cold::kTableExtension) return error;
  const std::set<std::uint64_t> live_tables = get_live_tables(manifest);
  const auto is_from_another_state = [&](const TableDescriptor& descriptor) {
    return descriptor.directory_id == manifest.directory_id &&
           !live_tables.contains(descriptor.checkpoint.tables.front().number);
  };
  const bool is_mixed =
      std::ranges::any_of(read_table_descriptors(directory), is_from_another_state) ||
      is_log_older_than(directory, manifest);
  const char* cause = is_mixed ? log::kMixedStatesCause : kExternalChangeCause;
  return make_corruption_error(damage.file, damage.finding + cause);
}

std::optional<Manifest> substitute_checkpoints(Directory& directory, const Manifest& manifest) {
  const std::vector<TableDescriptor> descriptors = read_table_descriptors(directory);
  const log::Position log_start = find_retained_log_start(directory, manifest);
  std::optional<Manifest> result;
  for (std::size_t index = 0; index < kPartitionCount; ++index) {
    const Checkpoint& current = manifest.partitions[index];
    const bool is_complete = are_tables_present(directory, current);
    const auto newest = std::ranges::find_if(descriptors, [&](const TableDescriptor& descriptor) {
      return descriptor.directory_id == manifest.directory_id && descriptor.partition == index &&
             (!is_complete || descriptor.generation > manifest.generation) &&
             are_tables_present(directory, descriptor.checkpoint);
    });
    Checkpoint substitute = current;
    if (newest != descriptors.end()) {
      substitute = newest->checkpoint;
      // The remaining newer tables have changes that the log may lack.
      std::vector<cold::TableMetadata> newer = current.tables;
      std::erase_if(newer, [&](const cold::TableMetadata& table) {
        return table.number <= substitute.tables.front().number ||
               !is_table_present(directory, table);
      });
      substitute.tables.insert(substitute.tables.begin(), newer.begin(), newer.end());
    } else if (!is_complete && log_start.address < current.position.address) {
      // Replay is idempotent, and restores the keys that the retained log sets.
      substitute.position = log_start;
    } else {
      continue;
    }
    if (!result) {
      result = manifest;
      result->close_position = manifest.get_min_log_end();
    }
    result->partitions[index] = std::move(substitute);
  }
  return result;
}

}  // namespace ttlstore::store
