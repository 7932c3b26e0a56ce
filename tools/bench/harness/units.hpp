#pragma once

#include <chrono>
#include <cstdint>

namespace ttlstore::bench {

using Seconds = std::chrono::duration<double>;

constexpr double to_mib(std::uint64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }
constexpr double to_mb(std::uint64_t bytes) { return static_cast<double>(bytes) / 1e6; }

constexpr double to_percent(std::uint64_t part, std::uint64_t total) {
  return 100 * static_cast<double>(part) / static_cast<double>(total);
}

class Stopwatch {
 public:
  [[nodiscard]] Seconds get_elapsed() const { return std::chrono::steady_clock::now() - start_; }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace ttlstore::bench
