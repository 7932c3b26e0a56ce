#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <utility>

#include "base/prefetch.hpp"
#include "platform/thread.hpp"

namespace ttlstore::ipc {

enum class ReadOutcome : std::uint8_t { hot_hit, cold_hit, miss };

// Counts hits and misses, with a cache line for each core. Thread-safe.
class ReadCounters {
 public:
  void count_read(bool is_hit, bool is_in_memory, std::uint32_t core = get_current_core()) {
    using enum ReadOutcome;
    const ReadOutcome outcome = !is_hit ? miss : is_in_memory ? hot_hit : cold_hit;
    cores_[core % cores_.size()].counts[std::to_underlying(outcome)].fetch_add(
        1, std::memory_order_relaxed);
  }

  [[nodiscard]] std::uint64_t get_count(ReadOutcome outcome) const {
    std::uint64_t count = 0;
    for (const Core& core : cores_) count += core.counts[std::to_underlying(outcome)];
    return count;
  }

  void move_counts_to(ReadCounters& target) {
    for (Core& core : cores_) {
      for (std::size_t index = 0; index < core.counts.size(); ++index) {
        if (core.counts[index] > 0)
          target.cores_[0].counts[index] += core.counts[index].exchange(0);
      }
    }
  }

 private:
  struct alignas(kCacheLineBytes) Core {
    std::array<std::atomic<std::uint64_t>, 3> counts{};
  };

  std::array<Core, 16> cores_{};
};

}  // namespace ttlstore::ipc
