#include "cli/keyspace_profile.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "common/timestamps.hpp"

namespace ttlstore::tools::cli {
namespace {

using namespace std::chrono_literals;

// Bounds the error of each bucket's fraction to about half a percentage point.
constexpr std::uint64_t kSampleSize = 50'000;

constexpr std::uint64_t to_milliseconds(std::chrono::milliseconds time) { return time.count(); }

std::uint64_t scale_count(std::uint64_t keys, double factor) {
  return std::llround(static_cast<double>(keys) * factor);
}

KeyspaceProfile make_empty_profile() {
  return {Histogram({16, 64, 256, 1_KiB, 4_KiB, 16_KiB, 64_KiB, 256_KiB, 1_MiB, 4_MiB, 16_MiB}),
          Histogram({to_milliseconds(10s), to_milliseconds(1min), to_milliseconds(10min),
                     to_milliseconds(1h), to_milliseconds(6h), to_milliseconds(24h),
                     to_milliseconds(7 * 24h), to_milliseconds(28 * 24h)})};
}

void count_key(KeyspaceProfile& profile, const KeyInfo& info, TimePoint now) {
  ++profile.inspected_keys;
  profile.value_sizes.add(info.value_size);
  if (info.deadline) {
    profile.ttls.add(to_milliseconds(std::max(*info.deadline - now, 0ms)));
  } else {
    ++profile.keys_without_deadline;
  }
}

// Ties are broken by key, so that the result does not depend on the scan order.
constexpr auto is_larger = [](const auto& left, const auto& right) {
  const std::uint64_t left_size = left.key.size() + left.value_size;
  const std::uint64_t right_size = right.key.size() + right.value_size;
  return left_size != right_size ? left_size > right_size : left.key < right.key;
};

void update_big_keys(std::vector<BigKey>& big_keys, std::size_t count, const KeyInfo& info) {
  const auto position = std::upper_bound(big_keys.begin(), big_keys.end(), info, is_larger);
  if (std::cmp_greater_equal(position - big_keys.begin(), count)) return;
  big_keys.insert(position, {std::string(info.key), info.value_size, info.deadline});
  if (big_keys.size() > count) big_keys.pop_back();
}

}  // namespace

Histogram::Histogram(std::initializer_list<std::uint64_t> ascending_bounds) {
  for (const std::uint64_t bound : ascending_bounds) buckets.push_back({bound});
  buckets.push_back({std::nullopt});
}

void Histogram::add(std::uint64_t value) {
  const auto is_match = [=](const Bucket& bucket) {
    return !bucket.upper_bound || value <= *bucket.upper_bound;
  };
  ++std::ranges::find_if(buckets, is_match)->key_count;
  sum += static_cast<double>(value);
}

void Histogram::scale(double factor) {
  for (Bucket& bucket : buckets) bucket.key_count = scale_count(bucket.key_count, factor);
  sum *= factor;
}

std::uint64_t Histogram::count_keys() const {
  std::uint64_t total = 0;
  for (const Bucket& bucket : buckets) total += bucket.key_count;
  return total;
}

KeyspaceProfile profile_sample(Store& store, const Stats& stats) {
  KeyspaceProfile profile = make_empty_profile();
  profile.is_sampled = stats.keys > kSampleSize;
  const TimePoint now = get_system_time();
  store.inspect([&](const KeyInfo& info) { count_key(profile, info, now); },
                profile.is_sampled ? kSampleSize : unlimited);
  if (profile.is_sampled) {
    // Overdue keys are sampled but not visited, so if there are any, inspected_keys underestimates
    // the sample size.
    const std::uint64_t sample_size =
        stats.overdue_keys > 0 ? kSampleSize : std::max<std::uint64_t>(profile.inspected_keys, 1);
    const double factor = static_cast<double>(stats.keys) / static_cast<double>(sample_size);
    profile.value_sizes.scale(factor);
    profile.ttls.scale(factor);
    profile.keys_without_deadline = scale_count(profile.keys_without_deadline, factor);
  }
  return profile;
}

KeyspaceProfile profile_all_keys(Store& store, std::size_t big_key_count) {
  KeyspaceProfile profile = make_empty_profile();
  std::vector<BigKey>& big_keys = profile.big_keys.emplace();
  const TimePoint now = get_system_time();
  store.inspect([&](const KeyInfo& info) {
    count_key(profile, info, now);
    update_big_keys(big_keys, big_key_count, info);
  });
  return profile;
}

}  // namespace ttlstore::tools::cli
