#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/prefetch.hpp"
#include "hot/entry.hpp"
#include "hot/page_pool.hpp"

namespace ttlstore::hot {

// A 32-bit reference to an entry: page index and offset. Never 0.
using Ref = std::uint32_t;

// A bump allocator for entries. Freed space is not reused; a page is reclaimed by moving its live
// entries. So fragmentation is temporary for any mix of sizes, and entries need no allocator
// header.
class Arena {
 public:
  explicit Arena(PagePool& pool);

  // Larger entries would waste too much at the end of a page, so they are heap-allocated.
  [[nodiscard]] std::size_t get_max_pooled_entry_size() const { return pool_->get_page_size() / 4; }

  [[nodiscard]] Entry& operator[](Ref ref) const {
    return *reinterpret_cast<Entry*>(page_starts_[ref >> offset_bits_] + get_offset(ref));
  }

  // The caller must construct an Entry of `size` bytes at the result before any other call.
  [[nodiscard]] Ref allocate(std::size_t size);
  void free(Ref ref);

  // Calls `visitor` with each entry, live or freed, that starts within `bytes` of `first` in its
  // page. Returns the next entry, or 0 at the end of the page.
  template <class Visitor>
  Ref visit_entries(Ref first, std::size_t bytes, Visitor visitor) const {
    const std::size_t remaining = pages_[first >> offset_bits_].used_bytes - get_offset(first);
    const auto get_ref = [&](std::size_t offset) {
      return first + static_cast<Ref>(offset / alignof(Entry));
    };
    std::size_t visited = 0;
    for (; visited < std::min(bytes, remaining); visited += (*this)[get_ref(visited)].size()) {
      visitor(get_ref(visited));
    }
    return visited < remaining ? get_ref(visited) : 0;
  }

  // Calls `visitor` with the live entries in the next `bytes` of a fragmented page, for the caller
  // to free. The page is released when its last entry is freed.
  template <class Visitor>
  void drain_page(std::size_t bytes, Visitor visitor) {
    if (drain_cursor_ == 0) drain_cursor_ = choose_page_to_drain() << offset_bits_;
    if (drain_cursor_ == 0) return;
    drain_cursor_ = visit_entries(drain_cursor_, bytes, [&](Ref ref) {
      if ((*this)[ref].kind != Entry::freed) visitor(ref);
    });
    if (drain_cursor_ != 0) prefetch(&(*this)[drain_cursor_], bytes);
  }

  [[nodiscard]] std::size_t get_memory_usage() const { return live_bytes_ + fragmented_bytes_; }

  // Freed entries and unused page tails, excluding the active page.
  [[nodiscard]] std::size_t get_fragmented_bytes() const {
    return fragmented_bytes_ - (pages_[active_page_].used_bytes - pages_[active_page_].live_bytes);
  }

 private:
  struct Page {
    PagePool::Page pooled;
    std::unique_ptr<char[]> heap;
    std::uint32_t used_bytes = 0;
    std::uint32_t live_bytes = 0;
  };

  [[nodiscard]] std::size_t get_offset(Ref ref) const {
    return (ref & ((Ref{1} << offset_bits_) - 1)) * alignof(Entry);
  }

  [[nodiscard]] std::uint32_t choose_page_to_drain();
  std::uint32_t add_page(Page page);
  void release_if_empty(std::uint32_t index);

  PagePool* pool_;
  unsigned offset_bits_;
  std::vector<char*> page_starts_;  // Separate from pages_, for cache locality in lookups.
  std::vector<Page> pages_;
  std::vector<std::uint32_t> free_indexes_;
  std::uint32_t active_page_ = 0;
  std::uint32_t scan_index_ = 0;
  Ref drain_cursor_ = 0;
  std::size_t live_bytes_ = 0;
  std::size_t fragmented_bytes_ = 0;
};

}  // namespace ttlstore::hot
