#include <algorithm>

#include <ttlstore/commands.hpp>

#include "base/radix_sort.hpp"
#include "transaction/key_operations.hpp"
#include "transaction/transaction.hpp"

namespace ttlstore {
namespace {

using store::OperationContext;
using store::OperationType;

// The hashes of the keys that may have a tag, for each partition.
using TagCandidates = std::array<std::vector<Hash>, kPartitionCount>;

// Releases `lock`, if it is set, before it reads the tables.
std::vector<Hash> find_tag_candidates(const store::Partition& partition, std::string_view tag,
                                      store::Partition::Lock lock = {}) {
  const std::uint64_t term = compute_tag_term(tag);
  std::vector<Hash> hashes;
  partition.find_dirty_hashes(term, hashes);
  const std::shared_ptr<const cold::TableList> tables = partition.get_shared_tables();
  lock = {};
  for (const auto& table : *tables) {
    table->visit_index({term}, [&](IndexEntry entry) {
      if (entry.term == term) hashes.push_back(entry.hash);
      return entry.term == term;
    });
  }
  radix_sort(hashes, std::identity());
  hashes.erase(std::ranges::unique(hashes).begin(), hashes.end());
  return hashes;
}

// Erases `key` if it has `tag` as the batch sees it. Returns whether it was present or stale.
bool erase_if_tagged(store::Transaction& transaction, const HashedKey& key, std::string_view tag,
                     Attributes stored) {
  store::BatchKeyHandle handle(transaction, key, Stale::include);
  const store::KeyState& state = handle.get_state();
  // A hidden key has no attributes in its state.
  return (state.stored ? state.attributes : stored).has_tag(tag) && erase_if_stored(handle);
}

// Consumes `candidates` until the batch has `max_bytes`, and returns the count of erased keys.
std::uint64_t erase_candidates(store::Engine& engine, store::Transaction& transaction,
                               std::string_view tag, TagCandidates& candidates,
                               std::uint64_t max_bytes) {
  std::uint64_t erased_count = 0;
  std::uint64_t bytes = 0;
  store::RangeSnapshot snapshot(engine.partitions.hasher);
  for (std::uint32_t index = 0; index < kPartitionCount; ++index) {
    for (std::vector<Hash>& hashes = candidates[index]; !hashes.empty() && bytes < max_bytes;
         hashes.pop_back()) {
      engine.partitions[index].snapshot_range({hashes.back(), hashes.back()}, snapshot);
      bytes += log::kRecordOverhead + log::kAttributeSizesBytes;
      snapshot.for_each_key([&](const cold::Record& record) {
        if (!record.attributes.has_tag(tag)) return;
        bytes += record.key.size() + (record.is_blob ? log::kBlobFieldsBytes : 0);
        erased_count +=
            erase_if_tagged(transaction, {record.key, index, record.hash}, tag, record.attributes)
                ? 1
                : 0;
      });
    }
  }
  return erased_count;
}

std::uint64_t erase_in_batch(store::Engine& engine, store::Transaction& transaction,
                             std::string_view tag) {
  engine.fork_detector.check();
  engine.loads.record_tag_erase(tag);
  TagCandidates candidates;
  for (std::size_t index = 0; index < kPartitionCount; ++index)
    candidates[index] = find_tag_candidates(engine.partitions[index], tag);
  std::uint64_t erased_count = erase_candidates(engine, transaction, tag, candidates, UINT64_MAX);
  for (const std::string_view key : transaction.list_written_keys())
    erased_count += erase_if_tagged(transaction, engine.partitions.hasher(key), tag, {}) ? 1 : 0;
  return erased_count;
}

}  // namespace

std::uint64_t Commands::erase_by_tag(std::string_view tag) {
  check_limit("the tag", tag.size(), "bytes", max_tag_size);
  store::Engine& store_engine = engine();
  if (transaction_ != nullptr) return erase_in_batch(store_engine, *transaction_, tag);

  store_engine.runner.run({OperationType::user_delete},
                          [&](OperationContext&) { store_engine.loads.record_tag_erase(tag); });
  TagCandidates candidates;
  store_engine.runner.run({OperationType::read, __func__, tag}, [&](OperationContext& context) {
    for (std::size_t index = 0; index < kPartitionCount; ++index) {
      store::Partition& partition = store_engine.partitions[index];
      candidates[index] = find_tag_candidates(
          partition, tag, store_engine.write_lock.lock_partition(context, partition));
    }
  });

  std::uint64_t erased_count = 0;
  while (!std::ranges::all_of(candidates, &std::vector<Hash>::empty)) {
    store::run_transaction(store_engine, OperationType::user_delete,
                           [&](store::Transaction& transaction, OperationContext&) {
                             erased_count +=
                                 erase_candidates(store_engine, transaction, tag, candidates,
                                                  store::kMaxEraseBatchBytes);
                           });
  }
  return erased_count;
}

}  // namespace ttlstore
