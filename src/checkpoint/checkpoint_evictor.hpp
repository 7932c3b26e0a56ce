#pragma once

#include <cstdint>
#include <functional>

namespace ttlstore::store {

// Evicts keys of a full cache just before a checkpoint would write them. The caller holds the
// Checkpointer's mutex, and no partition's lock.
class CheckpointEvictor {
 public:
  virtual ~CheckpointEvictor() = default;

  // Evicts the low-ranked keys of partition `index` whose values are only in the log.
  virtual void evict_before_flush(std::uint32_t index) = 0;

  // Evicts from partition `index` until a full merge would free a third of it. Calls `flush` when
  // the tombstones fill their memory. Returns false if it evicted nothing.
  virtual bool evict_before_merge(std::uint32_t index, const std::function<void()>& flush) = 0;
};

}  // namespace ttlstore::store
