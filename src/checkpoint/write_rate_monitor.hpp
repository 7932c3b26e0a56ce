#pragma once

#include <algorithm>
#include <chrono>

#include <ttlstore/options.hpp>

#include "log/record.hpp"

namespace ttlstore::store {

// Detects a log that grows about as fast as small values can be compressed.
class WriteRateMonitor {
 public:
  explicit WriteRateMonitor(log::Address log_end) : sampled_address_(log_end) {}

  void add_sample(log::Address log_end) {
    constexpr double kHighBytesPerSecond = 32_MiB;
    constexpr double kMinIntervalSeconds = 0.01;
    const auto now = std::chrono::steady_clock::now();
    const double seconds = std::chrono::duration<double>(now - sampled_at_).count();
    const auto written = static_cast<double>(log_end - sampled_address_);
    if (written > kHighBytesPerSecond * std::max(seconds, kMinIntervalSeconds)) {
      high_until_ = now + std::chrono::milliseconds(500);
    } else if (seconds < kMinIntervalSeconds) {
      return;  // The next sample includes this one.
    }
    sampled_at_ = now;
    sampled_address_ = log_end;
  }

  [[nodiscard]] bool is_high() const { return sampled_at_ < high_until_; }

 private:
  log::Address sampled_address_;
  std::chrono::steady_clock::time_point sampled_at_ = std::chrono::steady_clock::now();
  std::chrono::steady_clock::time_point high_until_;
};

}  // namespace ttlstore::store
