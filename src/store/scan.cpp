#include "transaction/scan_cursor.hpp"

#include <ttlstore/store.hpp>

#include "base/glob.hpp"
#include "transaction/key_operations.hpp"
#include "transaction/transaction.hpp"

namespace ttlstore {
namespace {

using store::OperationContext;
using store::OperationType;
using store::Partition;

// Calls `visitor` with about `count` stored keys, expired or not, from `cursor` and no further than
// hash `last` of its partition. Returns the cursor after them.
template <class Visitor>
std::uint64_t scan_step(store::Engine& engine, OperationContext& context, std::uint64_t cursor,
                        std::size_t count, Hash last, Visitor visitor) {
  Partition& partition = engine.partitions[cursor >> 32];
  Partition::Lock lock = engine.write_lock.lock_partition(context, partition);
  HashRange range = store::get_scan_range(partition, cursor, count);
  range.last = std::min(range.last, last);
  store::RangeSnapshot snapshot = partition.snapshot_range(range);
  lock.unlock();
  snapshot.for_each_key(visitor);
  return store::advance_cursor(cursor, range);
}

}  // namespace

ScanPage Store::scan(std::uint64_t cursor, std::string_view pattern, std::size_t count) {
  if (cursor >= store::kScanCursorEnd)
    throw Error(Errc::invalid_argument, "invalid scan cursor " + std::to_string(cursor) +
                                            ": expected 0 or a ScanPage::cursor");
  if (count == 0) throw Error(Errc::invalid_argument, "a scan's count must be at least 1");
  return engine().runner.run(
      {OperationType::read, "scan", pattern}, [&](OperationContext& context) {
        const Glob glob(pattern);
        ScanPage page;
        for (std::size_t seen = 0; seen < count && cursor < store::kScanCursorEnd;) {
          cursor = scan_step(engine(), context, cursor, count - seen, UINT32_MAX,
                             [&](const cold::Record& record) {
                               ++seen;
                               if (context.has_passed(record.deadline) || !glob.matches(record.key))
                                 return;
                               page.keys.emplace_back(record.key);
                             });
        }
        page.cursor = cursor % store::kScanCursorEnd;
        return page;
      });
}

void Store::inspect(const std::function<void(const KeyInfo&)>& visitor, std::uint64_t sample) {
  // Samples the same fraction of each partition's hashes.
  const Hash last = make_range_from(0, sample, size()).last;
  for (std::uint64_t cursor = 0; cursor < store::kScanCursorEnd;) {
    cursor = engine().runner.run({OperationType::read}, [&](OperationContext& context) {
      return scan_step(engine(), context, cursor, SIZE_MAX, last, [&](const cold::Record& record) {
        if (context.has_passed(record.deadline)) return;
        visitor({record.key, record.get_value_size(), to_time_point(record.deadline)});
      });
    });
    if (static_cast<Hash>(cursor) > last) cursor = round_up(cursor, std::uint64_t{1} << 32);
  }
}

std::uint64_t Store::erase_matching(std::string_view pattern) {
  engine().runner.run({OperationType::user_delete}, [&](OperationContext&) {
    engine().partitions.for_each([&](Partition& partition, std::uint32_t index) {
      partition.get_single_flight().invalidate_matching(pattern);
      engine().loads.record_erases(index);
    });
  });
  constexpr std::size_t kKeysPerStep = 256;
  const Glob glob(pattern);
  std::uint64_t erased = 0;
  std::vector<std::string> keys;
  for (std::uint64_t cursor = 0; cursor < store::kScanCursorEnd;) {
    // Keys that have expired are erased too, so that they stay gone if the clock goes back.
    cursor = engine().runner.run({OperationType::read}, [&](OperationContext& context) {
      return scan_step(engine(), context, cursor, kKeysPerStep, UINT32_MAX,
                       [&](const cold::Record& record) {
                         if (glob.matches(record.key)) keys.emplace_back(record.key);
                       });
    });
    // Sparse matches share a batch, and so its locks and its sync.
    if (keys.size() < kKeysPerStep && cursor < store::kScanCursorEnd) continue;
    while (!keys.empty()) {
      const auto erase_keys = [&](store::Transaction& transaction, OperationContext&) {
        for (std::size_t bytes = 0; bytes < store::kMaxEraseBatchBytes && !keys.empty();
             keys.pop_back()) {
          bytes += log::kRecordOverhead + keys.back().size();
          const HashedKey key = engine().partitions.hasher(keys.back());
          store::BatchKeyHandle handle(transaction, key);
          erased += erase_if_stored(handle) ? 1 : 0;
        }
      };
      store::run_transaction(engine(), OperationType::user_delete, erase_keys);
    }
  }
  return erased;
}

}  // namespace ttlstore
