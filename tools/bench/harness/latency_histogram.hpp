#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstdint>

namespace ttlstore::bench {

// A histogram of durations, with a relative error of at most 1/32.
class LatencyHistogram {
 public:
  void add(std::chrono::nanoseconds duration) {
    const auto ticks = static_cast<std::uint64_t>(duration.count());
    const auto shift = static_cast<std::size_t>(std::bit_width(ticks / (2 * sub_buckets)));
    ++counts_[shift * sub_buckets + (ticks >> shift)];
    ++total_;
    max_ = std::max(max_, ticks);
  }

  [[nodiscard]] bool empty() const { return total_ == 0; }

  // Returns the latency in microseconds at the quantile `fraction`.
  [[nodiscard]] double get_quantile(double fraction) const {
    std::size_t bucket = 0;
    for (std::uint64_t seen = counts_[0];
         static_cast<double>(seen) < fraction * static_cast<double>(total_);) {
      seen += counts_[++bucket];
    }
    const std::size_t shift = std::max<std::size_t>(bucket / sub_buckets, 1) - 1;
    const std::uint64_t end = std::uint64_t{bucket - shift * sub_buckets + 1} << shift;
    return static_cast<double>(std::min(end, max_)) / 1e3;
  }

 private:
  static constexpr std::size_t sub_buckets = 32;  // Per power of two.

  std::array<std::uint32_t, 64 * sub_buckets> counts_{};
  std::uint64_t total_ = 0;
  std::uint64_t max_ = 0;
};

}  // namespace ttlstore::bench
