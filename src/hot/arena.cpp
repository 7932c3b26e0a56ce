#include "hot/arena.hpp"

#include <bit>
#include <cassert>

#include "base/prefetch.hpp"

namespace ttlstore::hot {

// Page 0 stays empty, so that no Ref is 0.
Arena::Arena(PagePool& pool)
    : pool_(&pool),
      offset_bits_(std::countr_zero(pool.get_page_size() / alignof(Entry))),
      page_starts_(1),
      pages_(1) {}

std::uint32_t Arena::add_page(Page page) {
  if (free_indexes_.empty()) {
    if (pages_.size() >> (32 - offset_bits_) != 0) throw std::bad_alloc();
    page_starts_.resize(pages_.size() + 1);
    pages_.emplace_back();
    free_indexes_.push_back(static_cast<std::uint32_t>(pages_.size() - 1));
  }
  const std::uint32_t index = free_indexes_.back();
  free_indexes_.pop_back();
  page_starts_[index] = page.pooled ? page.pooled.get() : page.heap.get();
  pages_[index] = std::move(page);
  return index;
}

Ref Arena::allocate(std::size_t size) {
  std::uint32_t index = active_page_;
  if (size > get_max_pooled_entry_size()) {
    index = add_page({.pooled = {}, .heap = std::make_unique<char[]>(size)});
  } else if (index == 0 || pages_[index].used_bytes + size > pool_->get_page_size()) {
    index = add_page({.pooled = pool_->allocate(), .heap = {}});
    if (const std::uint32_t full = std::exchange(active_page_, index); full != 0) {
      fragmented_bytes_ += pool_->get_page_size() - pages_[full].used_bytes;
      release_if_empty(full);
    }
  }
  Page& page = pages_[index];
  const Ref ref = index << offset_bits_ | page.used_bytes / std::uint32_t{alignof(Entry)};
  page.used_bytes += static_cast<std::uint32_t>(size);
  page.live_bytes += static_cast<std::uint32_t>(size);
  live_bytes_ += size;
  // Unlocking waits for pending stores, so prefetch the cache lines of the next entry.
  prefetch(page_starts_[index] + page.used_bytes, 4 * kCacheLineBytes);
  return ref;
}

void Arena::free(Ref ref) {
  Entry& entry = (*this)[ref];
  const std::size_t size = entry.size();
  assert(entry.kind != Entry::freed && size <= live_bytes_);
  if (entry.kind != Entry::resident) entry.value_size = 0;
  entry.kind = Entry::freed;
  live_bytes_ -= size;
  fragmented_bytes_ += size;

  const std::uint32_t index = ref >> offset_bits_;
  pages_[index].live_bytes -= static_cast<std::uint32_t>(size);
  if (index != active_page_) release_if_empty(index);
}

void Arena::release_if_empty(std::uint32_t index) {
  Page& page = pages_[index];
  if (page.live_bytes != 0) return;
  fragmented_bytes_ -= page.pooled ? pool_->get_page_size() : page.used_bytes;
  page = {};
  if (drain_cursor_ >> offset_bits_ == index) drain_cursor_ = 0;
  free_indexes_.push_back(index);
}

std::uint32_t Arena::choose_page_to_drain() {
  constexpr int kPagesCompared = 16;
  std::uint32_t best = 0;
  int compared = 0;
  for (std::size_t step = 0; step < pages_.size() && compared < kPagesCompared; ++step) {
    if (++scan_index_ == pages_.size()) scan_index_ = 0;
    if (!pages_[scan_index_].pooled || scan_index_ == active_page_) continue;
    ++compared;
    if (best == 0 || pages_[scan_index_].live_bytes < pages_[best].live_bytes) best = scan_index_;
  }
  return best;
}

}  // namespace ttlstore::hot
