#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <numeric>
#include <vector>

namespace ttlstore {

// A stable sort by the unsigned integer `key(item)`. On random keys such as hashes and deadlines it
// is several times faster than a comparison sort, which mispredicts half of its branches.
template <class Item, class Key>
void radix_sort(std::vector<Item>& items, Key key) {
  constexpr int kDigitBits = 11;
  constexpr std::uint64_t kBucketCount = 1 << kDigitBits;
  if (items.size() < kBucketCount / 16) {
    // An insertion sort, because each use of std::stable_sort adds 6 KB of code.
    for (std::size_t end = 1; end < items.size(); ++end) {
      const Item item = items[end];
      std::size_t index = end;
      for (; index > 0 && key(item) < key(items[index - 1]); --index)
        items[index] = items[index - 1];
      items[index] = item;
    }
    return;
  }
  std::uint64_t min_key = UINT64_MAX;
  std::uint64_t max_key = 0;
  for (const Item& item : items) {
    min_key = std::min<std::uint64_t>(min_key, key(item));
    max_key = std::max<std::uint64_t>(max_key, key(item));
  }
  const auto bit_count = static_cast<int>(std::bit_width(max_key - min_key));
  std::vector<Item> sorted(items.size());
  for (int shift = 0; shift < bit_count; shift += kDigitBits) {
    const auto get_digit = [&](const Item& item) {
      return ((key(item) - min_key) >> shift) % kBucketCount;
    };
    std::array<std::size_t, kBucketCount> offsets{};
    for (const Item& item : items) ++offsets[get_digit(item)];
    std::exclusive_scan(offsets.begin(), offsets.end(), offsets.begin(), std::size_t{0});
    for (const Item& item : items) sorted[offsets[get_digit(item)]++] = item;
    items.swap(sorted);
  }
}

}  // namespace ttlstore
