#include "checkpoint/ingest.hpp"

namespace ttlstore::store {

bool ingest_tables(Directory& directory, Partitions& partitions, log::Writer& log,
                   VersionSet& versions, const IngestBatch& batch, const IngestOptions& options) {
  std::array<std::shared_ptr<cold::TableList>, kPartitionCount> tables;
  std::array<Checkpoint, kPartitionCount> checkpoints;
  for (std::size_t index = 0; index < kPartitionCount; ++index) {
    auto [file, table, stats] = batch.tables[index];
    tables[index] = std::make_shared<cold::TableList>();
    checkpoints[index].stats = stats;
    if (!file) continue;
    table.number = versions.allocate_table_number();
    directory.link(*file, cold::make_table_name(table.number));
    tables[index]->push_back(
        std::make_shared<cold::Table>(directory, table, partitions.dictionaries));
    checkpoints[index].tables = {table};
  }

  const Partitions::Locks locks = partitions.lock();
  partitions.error_handler.check_usable();
  if (options.only_if_empty && sum_stats(partitions.get_usage()).keys > 0) return false;
  log.restart(options.update_log_end, [&](const log::LogEndState& log_end) {
    Manifest next = versions.get_manifest();
    for (std::size_t index = 0; index < kPartitionCount; ++index) {
      checkpoints[index].position = log_end.end;
      checkpoints[index].stats.removal_count = partitions[index].get_stats().removal_count;
      checkpoints[index].stats.expired_keys = partitions[index].get_stats().expired_keys;
      checkpoints[index].stats.evicted_keys = partitions[index].get_stats().evicted_keys;
    }
    next.partitions = checkpoints;
    next.role_state = options.role_state;
    next.history = log_end.history;
    next.log_metadata = log_end.metadata;
    versions.commit(std::move(next));
  });
  // The manifest has committed the replacement, so a failure here only leaves memory stale.
  partitions.error_handler.run_catching([&] {
    partitions.error_handler.change_memory([&] {
      for (std::size_t index = 0; index < kPartitionCount; ++index) {
        partitions[index].reset(tables[index], checkpoints[index].position,
                                checkpoints[index].stats);
      }
    });
  });
  return true;
}

}  // namespace ttlstore::store
