#include "hot/page_pool.hpp"

#include <algorithm>
#include <bit>
#include <cassert>
#include <utility>
#include <vector>

namespace ttlstore::hot {
namespace {

// A huge page is entirely resident, so a pool uses none until it exceeds this many regions.
constexpr std::size_t kSmallStoreRegions = 3;

}  // namespace

PagePool::PagePool(std::size_t page_size, std::function<void()> on_growth)
    : page_size_(page_size),
      pages_per_region_(std::min<std::size_t>(64, MemoryMapping::kHugePageBytes / page_size)),
      on_growth_(std::move(on_growth)) {
  assert(std::has_single_bit(page_size));
}

void PagePool::add_region() {
  MemoryMapping memory = next_region_.size() > 0 ? std::move(next_region_)
                                                 : MemoryMapping::map_anonymous(get_region_size());
  const char* start = memory.data();
  const Region& added = regions_.emplace(start, Region{std::move(memory)}).first->second;
  free_list_.insert(start);
  if (regions_.size() == kSmallStoreRegions + 1) {
    for (const auto& region : regions_) region.second.memory.advise_huge_pages();
  } else if (regions_.size() > kSmallStoreRegions) {
    added.memory.advise_huge_pages();
  }
  if (regions_.size() > kSmallStoreRegions && get_region_size() == MemoryMapping::kHugePageBytes &&
      on_growth_)
    on_growth_();
}

void PagePool::prefault_region(std::size_t max_bytes) {
  ScopedLock lock(mutex_);
  if (next_region_.size() > 0 || (regions_.size() + 1) * get_region_size() > max_bytes) return;
  lock.unlock();
  MemoryMapping memory = MemoryMapping::map_anonymous(get_region_size());
  memory.advise_huge_pages();
  std::ignore = memory.prefault_for_writing();
  lock.lock();
  if (regions_.size() > kSmallStoreRegions) next_region_ = std::move(memory);
}

PagePool::Page PagePool::allocate() {
  const ScopedLock lock(mutex_);
  if (free_list_.empty()) add_region();
  Region& region = regions_.find(*free_list_.begin())->second;
  const int index = std::countr_one(region.allocated_mask);
  region.allocated_mask |= std::uint64_t{1} << index;
  if (static_cast<std::size_t>(std::popcount(region.allocated_mask)) == pages_per_region_) {
    region.free_list_node = free_list_.extract(free_list_.begin());
  }
  return Page(region.memory.data() + index * page_size_, {this});
}

void PagePool::PageDeleter::operator()(char* page) const noexcept {
  const ScopedLock lock(pool->mutex_);
  auto& [start, region] = *pool->regions_.lower_bound(page);
  region.allocated_mask &= ~(std::uint64_t{1} << ((page - start) / pool->page_size_));
  if (region.free_list_node) pool->free_list_.insert(std::move(region.free_list_node));
}

void PagePool::trim() {
  std::vector<MemoryMapping> unused;  // Unmapped after the lock is released.
  const ScopedLock lock(mutex_);
  for (auto& [start, region] : regions_) {
    if (region.allocated_mask != 0) continue;
    free_list_.erase(start);
    unused.push_back(std::move(region.memory));
  }
  std::erase_if(regions_, [](const auto& region) { return region.second.allocated_mask == 0; });
  if (!unused.empty()) unused.push_back(std::move(next_region_));
}

PagePool& PagePools::get_pool(std::size_t page_size) {
  const ScopedLock lock(mutex_);
  const auto notify_growth = [this] {
    if (on_growth) on_growth();
  };
  return pools_.try_emplace(page_size, page_size, notify_growth).first->second;
}

void PagePools::trim() {
  const ScopedLock lock(mutex_);
  for (auto& [size, pool] : pools_) pool.trim();
}

}  // namespace ttlstore::hot
