// Least frequently used, as in Redis: an 8-bit logarithmic counter and a 16-bit time in minutes.
#pragma once

#include <algorithm>

#include <ttlstore/options.hpp>

#include "base/time.hpp"
#include "eviction/eviction_policy.hpp"

namespace ttlstore::eviction {

class LfuPolicy final : public EvictionPolicy {
 public:
  explicit LfuPolicy(const Options& options)
      : clock_(options.clock),
        log_factor_(options.lfu_log_factor),
        decay_minutes_(options.lfu_decay_time.count()) {}

  AccessMetadata on_insert(const HashedKey&, Random&) override {
    return make_metadata(kInitialCount, get_minute());
  }

  AccessMetadata on_access(AccessMetadata metadata, Random& random) override {
    const std::uint16_t now = get_minute();
    std::uint64_t count =
        is_kind(metadata, MetadataKind::lfu) ? get_decayed_count(metadata, now) : kInitialCount;
    const std::uint64_t odds = (std::max(count, kInitialCount) - kInitialCount) * log_factor_ + 1;
    if (count < kMaxCount && random.next() <= UINT64_MAX / odds) ++count;
    return make_metadata(count, now);
  }

  [[nodiscard]] std::uint64_t get_rank(AccessMetadata metadata) const override {
    return is_kind(metadata, MetadataKind::lfu) ? get_decayed_count(metadata, get_minute()) : 0;
  }

 private:
  // A new key starts above zero, so that it is not evicted before its second access.
  static constexpr std::uint64_t kInitialCount = 5;
  static constexpr std::uint64_t kMaxCount = 255;

  [[nodiscard]] std::uint16_t get_minute() const {
    return static_cast<std::uint16_t>(read_clock(clock_.get()) / 60'000);
  }

  static AccessMetadata make_metadata(std::uint64_t count, std::uint64_t now) {
    return tag_metadata(MetadataKind::lfu, now << 8 | count);
  }

  [[nodiscard]] std::uint64_t get_decayed_count(AccessMetadata metadata, std::uint16_t now) const {
    const std::uint64_t count = metadata & kMaxCount;
    const auto elapsed = static_cast<std::uint16_t>(now - (metadata >> 8));
    // A clock that was set back by up to a day would otherwise read as 45 days of idleness.
    constexpr std::uint16_t kMaxElapsedMinutes = UINT16_MAX - 24 * 60;
    if (decay_minutes_ == 0 || elapsed > kMaxElapsedMinutes) return count;
    return count - std::min(count, elapsed / decay_minutes_);
  }

  std::shared_ptr<const Clock> clock_;
  std::uint64_t log_factor_;
  std::uint64_t decay_minutes_;
};

}  // namespace ttlstore::eviction
