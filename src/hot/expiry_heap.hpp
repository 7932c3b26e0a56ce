#pragma once

#include <algorithm>
#include <bit>
#include <cassert>
#include <cstddef>
#include <utility>
#include <vector>

#include "base/expiry_entry.hpp"
#include "base/prefetch.hpp"
#include "hot/page_pool.hpp"

namespace ttlstore::hot {

// A min-heap of expiry entries by deadline, allocated in pages. Most entries reach the cold tier
// before any expires, so new ones are sifted into the heap only for replace_earliest().
class ExpiryHeap {
 public:
  explicit ExpiryHeap(PagePool& pool)
      : pool_(&pool), page_bits_(std::countr_zero(pool.get_page_size() / sizeof(ExpiryEntry))) {}

  void push(ExpiryEntry entry) {
    if (size_ >> page_bits_ == pages_.size()) pages_.push_back(pool_->allocate());
    if (size_ == 0 || entry.deadline < earliest_deadline_) {
      earliest_deadline_ = entry.deadline;
      if (size_ > 0) std::swap(entry, at(0));
    }
    prefetch(reinterpret_cast<const char*>(&at(size_)) + kCacheLineBytes);
    at(size_++) = entry;
  }

  // Sifts up to `max_count` new entries into the heap. Returns whether any are left.
  bool heapify_entries(std::size_t max_count) {
    for (const std::size_t end = std::min(size_, heap_size_ + max_count); heap_size_ < end;
         ++heap_size_) {
      const ExpiryEntry entry = at(heap_size_);
      std::size_t index = heap_size_;
      for (; index > 0 && entry.deadline < at((index - 1) / 2).deadline; index = (index - 1) / 2) {
        at(index) = at((index - 1) / 2);
      }
      at(index) = entry;
    }
    return heap_size_ < size_;
  }

  void replace_earliest(ExpiryEntry entry) {
    heapify_entries(size_);
    std::size_t index = 0;
    for (std::size_t child = 1; child < size_; child = 2 * index + 1) {
      if (child + 1 < size_ && at(child + 1).deadline < at(child).deadline) ++child;
      if (entry.deadline <= at(child).deadline) break;
      at(index) = at(child);
      index = child;
    }
    at(index) = entry;
    earliest_deadline_ = at(0).deadline;
  }

  void clear() {
    pages_.clear();
    size_ = heap_size_ = 0;
  }

  // Removes and returns an arbitrary entry.
  [[nodiscard]] ExpiryEntry pop_back() {
    assert(size_ > 0);
    heap_size_ = std::min(heap_size_, --size_);
    return at(size_);
  }

  [[nodiscard]] ExpiryEntry get_earliest() const {
    return size_ == 0 ? ExpiryEntry{kNever, 0} : at(0);
  }

  [[nodiscard]] const ExpiryEntry& operator[](std::size_t index) const { return at(index); }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t get_memory_usage() const { return size_ * sizeof(ExpiryEntry); }

 private:
  [[nodiscard]] ExpiryEntry& at(std::size_t index) const {
    auto* page = reinterpret_cast<ExpiryEntry*>(pages_[index >> page_bits_].get());
    return page[index & ((std::size_t{1} << page_bits_) - 1)];
  }

  PagePool* pool_;
  unsigned page_bits_;
  std::vector<PagePool::Page> pages_;
  std::size_t size_ = 0;
  std::size_t heap_size_ = 0;  // The heap-ordered prefix. at(0) is the minimum of all entries.
  // A copy from at(0). The first entries of all heaps compete for one set of the CPU cache.
  UnixMillis earliest_deadline_ = kNever;
};

}  // namespace ttlstore::hot
