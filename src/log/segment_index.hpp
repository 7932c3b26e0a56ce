#pragma once

#include <algorithm>
#include <cassert>
#include <memory>
#include <vector>

#include "base/mutex.hpp"
#include "log/segment.hpp"

namespace ttlstore::log {

using SegmentList = std::vector<std::shared_ptr<Segment>>;  // In address order.

inline const std::shared_ptr<Segment>& find_segment(const SegmentList& segments, Address address) {
  // Search by base address: a corrupt file can be long enough to overlap the next segment.
  const auto after = std::ranges::upper_bound(segments, address, {}, &Segment::get_base);
  assert(after != segments.begin() && address < after[-1]->get_end());
  return after[-1];
}

// The segments with values that are not yet in the cold tier. Thread-safe. A shared_ptr keeps its
// segment readable after the file is deleted.
class SegmentIndex {
 public:
  // Guarantees that the next add() does not throw.
  void reserve_one() {
    const ScopedLock lock(mutex_);
    segments_.reserve(segments_.size() + 1);
  }

  // Replaces another mapping of the same segment.
  void add(std::shared_ptr<Segment> segment) {
    const ScopedLock lock(mutex_);
    const auto position =
        std::ranges::lower_bound(segments_, segment->get_base(), {}, &Segment::get_base);
    if (position != segments_.end() && (*position)->get_base() == segment->get_base()) {
      position->swap(segment);
    } else {
      segments_.insert(position, std::move(segment));
    }
  }

  [[nodiscard]] std::shared_ptr<Segment> find(Address address) const {
    const ScopedLock lock(mutex_);
    return find_segment(segments_, address);
  }

  [[nodiscard]] Address get_first_address() const {
    const ScopedLock lock(mutex_);
    return segments_.empty() ? 0 : segments_.front()->get_base();
  }

  [[nodiscard]] SegmentList get_segments() const {
    const ScopedLock lock(mutex_);
    return segments_;
  }

  // Returns the removed segments, so that they are unmapped outside the lock.
  SegmentList remove_before(Address address) {
    const ScopedLock lock(mutex_);
    const auto first_kept = std::ranges::upper_bound(segments_, address, {}, &Segment::get_end);
    SegmentList removed(segments_.begin(), first_kept);
    segments_.erase(segments_.begin(), first_kept);
    return removed;
  }

 private:
  mutable Mutex mutex_;
  SegmentList segments_ TTLSTORE_GUARDED_BY(mutex_);
};

}  // namespace ttlstore::log
