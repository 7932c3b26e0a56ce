#pragma once

#include <atomic>
#include <cassert>
#include <cstdint>
#include <future>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "base/glob.hpp"
#include "base/time.hpp"

namespace ttlstore::store {

// One run of a loader, which other callers of get_or_compute wait for.
struct InFlightLoad {
  std::thread::id thread;
  std::vector<std::string> tags;                // Of its result.
  std::uint64_t tag_erase_count = 0;            // LoadTable::count_tag_erases() at its start.
  std::atomic<bool> has_loader_failed = false;  // Final once `result` is ready.
  // The first waiter creates these, under the partition's lock.
  std::optional<std::promise<std::optional<std::string>>> promise{};
  std::shared_future<std::optional<std::string>> result{};

  void add_waiter() {
    if (!promise) result = promise.emplace().get_future();
  }
};

// Deduplicates the loaders of get_or_compute for one partition's absent keys, and caches their
// misses. Guarded by the partition's lock.
class SingleFlight {
 public:
  [[nodiscard]] std::shared_ptr<InFlightLoad> find_load(std::string_view key) const {
    const auto entry = entries_.find(key);
    return entry != entries_.end() ? entry->second.load : nullptr;
  }

  [[nodiscard]] std::shared_ptr<InFlightLoad> start_load(std::string_view key,
                                                         const std::vector<std::string>& tags,
                                                         std::uint64_t tag_erase_count) {
    auto load = std::make_shared<InFlightLoad>(std::this_thread::get_id(), tags, tag_erase_count);
    invalidate_key(key);
    entries_.emplace(key, Entry{load});
    return load;
  }

  [[nodiscard]] bool is_cached_miss(std::string_view key, UnixMillis now) const {
    const auto entry = entries_.find(key);
    return entry != entries_.end() && !is_expired(entry->second.miss_deadline, now);
  }

  // Ends the load of `key`. Evicts the oldest cached misses to stay within `budget` bytes.
  void cache_miss(std::string_view key, UnixMillis deadline, std::uint64_t budget) {
    assert(find_load(key) != nullptr);
    auto& [stored_key, entry] = *entries_.find(key);
    entry = {nullptr, deadline, misses_.insert(misses_.end(), stored_key)};
    miss_bytes_ += key.size() + kMissOverheadBytes;
    while (miss_bytes_ > budget && misses_.size() > 1) erase_key(misses_.front());
  }

  // A set or an erase invalidates the key's cached miss or in-flight load.
  void invalidate_key(std::string_view key) {
    if (!entries_.empty()) erase_key(key);
  }

  // Forgets the cached misses if `erase_count`, of other processes, differs from the last call's.
  void check_erase_count(std::uint32_t erase_count) {
    if (std::exchange(erase_count_, erase_count) == erase_count) return;
    while (!misses_.empty()) erase_key(misses_.front());
  }

  [[nodiscard]] bool is_empty() const { return entries_.empty(); }

  void invalidate_matching(std::string_view pattern) {
    if (entries_.empty()) return;
    const Glob glob(pattern);
    for (auto entry = entries_.begin(); entry != entries_.end();) {
      entry = glob.matches(entry->first) ? erase_entry(entry) : std::next(entry);
    }
  }

 private:
  // The size of a map node plus a list node.
  static constexpr std::uint64_t kMissOverheadBytes = 176;

  struct Entry {
    std::shared_ptr<InFlightLoad> load;  // Null for a cached miss.
    UnixMillis miss_deadline = 0;
    std::list<std::string_view>::iterator miss_position{};
  };
  using Map = std::map<std::string, Entry, std::less<>>;

  void erase_key(std::string_view key) {
    if (const auto entry = entries_.find(key); entry != entries_.end()) erase_entry(entry);
  }

  Map::iterator erase_entry(Map::iterator entry) {
    if (!entry->second.load) {
      misses_.erase(entry->second.miss_position);
      miss_bytes_ -= entry->first.size() + kMissOverheadBytes;
    }
    return entries_.erase(entry);
  }

  Map entries_;
  std::list<std::string_view> misses_;  // Oldest first.
  std::uint64_t miss_bytes_ = 0;
  std::uint32_t erase_count_ = 0;
};

}  // namespace ttlstore::store
