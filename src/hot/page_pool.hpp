#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>

#include "base/mutex.hpp"
#include "platform/memory_mapping.hpp"

namespace ttlstore::hot {

// Allocates the hot tier's memory as fixed-size pages within huge pages. The hash table, arena and
// expiry heap share it, so each can reuse what another frees and resident memory matches the
// accounted usage. Thread-safe.
class PagePool {
 public:
  struct PageDeleter {
    PagePool* pool = nullptr;
    void operator()(char* page) const noexcept;
  };
  using Page = std::unique_ptr<char, PageDeleter>;

  // `page_size` is a power of two. `on_growth` is called, with a lock held, when the pool
  // has taken another huge page.
  explicit PagePool(std::size_t page_size, std::function<void()> on_growth = {});

  [[nodiscard]] std::size_t get_page_size() const { return page_size_; }

  // The page is uninitialized.
  [[nodiscard]] Page allocate();

  // Maps and faults in the next region, unless the pool would then exceed `max_bytes`. The kernel
  // can take milliseconds to provide a huge page, and would otherwise do so under a partition's
  // lock.
  void prefault_region(std::size_t max_bytes);

  // Unmaps the regions that have no allocated page. Freeing a page never unmaps, so it is cheap
  // enough to do under a lock.
  void trim();

 private:
  struct Region {
    MemoryMapping memory;
    std::uint64_t allocated_mask = 0;  // A bit for each page.
    // Its free_list_ node while the region is full, so that freeing a page does not allocate.
    std::set<const char*>::node_type free_list_node{};
  };

  void add_region() TTLSTORE_REQUIRES(mutex_);
  [[nodiscard]] std::size_t get_region_size() const { return pages_per_region_ * page_size_; }

  const std::size_t page_size_;
  const std::size_t pages_per_region_;
  const std::function<void()> on_growth_;
  Mutex mutex_;

  MemoryMapping next_region_ TTLSTORE_GUARDED_BY(mutex_);
  std::map<const char*, Region, std::greater<>> regions_ TTLSTORE_GUARDED_BY(mutex_);
  // Regions with a free page. Allocation uses the first, so that later ones can become empty.
  std::set<const char*> free_list_ TTLSTORE_GUARDED_BY(mutex_);
};

// One pool for each page size in use. The page size depends on max_memory. Thread-safe.
class PagePools {
 public:
  [[nodiscard]] PagePool& get_pool(std::size_t page_size);
  void trim();

  std::function<void()> on_growth;  // See PagePool. Set before other threads start.

 private:
  Mutex mutex_;
  std::map<std::size_t, PagePool> pools_ TTLSTORE_GUARDED_BY(mutex_);
};

}  // namespace ttlstore::hot
