#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cmath>

#include "base/coding.hpp"
#include "base/glob.hpp"
#include "base/hash.hpp"
#include "base/radix_sort.hpp"
#include "base/random.hpp"
#include "support/fixture.hpp"

namespace ttlstore::test {
namespace {

using namespace std::string_view_literals;

TEST(ChecksumTest, MatchesXxh3OnEveryProcessor) {
  for (const std::size_t size : {0, 240, 241, 256, 257, 1024, 1025, 100'001}) {
    const std::string bytes = make_random_bytes(size, size);
    EXPECT_EQ(compute_checksum(bytes, size), XXH3_64bits_withSeed(bytes.data(), size, size))
        << size;
  }
}

TEST(GlobTest, MatchesRedisPatternSemantics) {
  const std::vector<std::tuple<std::string_view, std::string_view, bool>> cases = {
      {"*", "", true},
      {"", "", true},
      {"", "a", false},
      {"h?llo", "hello", true},
      {"h?llo", "hllo", false},
      {"h*llo", "hllo", true},
      {"h*o*o", "hooxo", true},
      {"h*o", "hox", false},
      {"h[ae]llo", "hallo", true},
      {"h[^e]l", "hel", false},
      {"h[^e]l", "hal", true},
      {"[a-c]", "b", true},
      {"[c-a]", "b", true},
      {"[a-c]", "d", false},
      {"\\*", "*", true},
      {"\\*", "a", false},
      {"[\\]]", "]", true},
      {"[ab", "b", true},
      {"a\\", "a\\", true},
      {"[]", "a", false},
      {"a?c", "a\0c"sv, true},
      {"[\x80-\xff]", "\x90", true}};
  for (const auto& [pattern, text, expected] : cases) {
    EXPECT_EQ(matches_glob(pattern, text), expected) << pattern << " on " << text;
  }
}

TEST(GlobTest, ManyStarsDoNotTakeExponentialTime) {
  std::string pattern;
  for (int star = 0; star < 200; ++star) pattern += "a*";
  EXPECT_FALSE(matches_glob(pattern + "b", std::string(10'000, 'a')));
}

TEST(ByteReaderTest, RoundTripsVarintsAndDetectsTruncation) {
  for (const std::uint64_t value : {0UL, 127UL, 128UL, 1UL << 35, UINT64_MAX}) {
    char bytes[kMaxVarintBytes];
    const std::string_view encoded(bytes, encode_varint(bytes, value));
    ByteReader complete(encoded);
    EXPECT_EQ(complete.read_varint(), value);
    EXPECT_TRUE(complete.is_ok() && complete.is_at_end());
    ByteReader truncated(encoded.substr(0, encoded.size() - 1));
    truncated.read_varint();
    EXPECT_FALSE(truncated.is_ok());
  }
}

TEST(HashTest, ChecksumIsXxh3) { EXPECT_EQ(compute_checksum(""), 0x2d06800538d394c2); }

TEST(HashTest, SampleRangesCoverMinAndMaxHash) {
  EXPECT_EQ(pick_sample_range(0, 5, 1000).first, 0);
  EXPECT_EQ(pick_sample_range(UINT64_MAX, 5, 1000).last, UINT32_MAX);
  EXPECT_EQ(pick_sample_range(123, 5, 3).last, UINT32_MAX);
}

TEST(ExpiryConversionTest, RoundsUpToTheMillisecond) {
  EXPECT_EQ(Expiry(1ns).milliseconds(), 1);
  EXPECT_EQ(Expiry(2000us).milliseconds(), 2);
  EXPECT_EQ(Expiry(2001us).milliseconds(), 3);
  EXPECT_EQ(Expiry(1.5s).milliseconds(), 1500);
  EXPECT_EQ(Expiry(0.1ms).milliseconds(), 1);
  EXPECT_EQ(Expiry(std::chrono::duration<int, std::ratio<1, 3>>(1)).milliseconds(), 334);
  EXPECT_EQ(Expiry(std::chrono::days(1)).milliseconds(), 86'400'000);
  EXPECT_EQ(Expiry(std::chrono::hours::min()).milliseconds(), 0);
}

TEST(ExpiryConversionTest, DetectsOverflow) {
  EXPECT_EQ(Expiry(std::chrono::milliseconds::max()).milliseconds(), INT64_MAX);
  EXPECT_EQ(Expiry(std::chrono::seconds::max()).milliseconds(), std::nullopt);
  EXPECT_EQ(Expiry(std::chrono::duration<std::uint64_t, std::milli>::max()).milliseconds(),
            std::nullopt);
  EXPECT_EQ(Expiry(std::chrono::duration<double>(INFINITY)).milliseconds(), std::nullopt);
  EXPECT_EQ(Expiry(std::chrono::duration<double>(NAN)).milliseconds(), std::nullopt);
}

TEST(RadixSortTest, MatchesStableSortForAllSizesAndKeyWidths) {
  Random random(1);
  for (const std::size_t size : {0, 1, 255, 256, 5000}) {
    for (const int bits : {1, 11, 12, 34, 64}) {
      std::vector<std::pair<std::uint64_t, std::size_t>> items;
      while (items.size() < size) items.emplace_back(random.next() >> (64 - bits), items.size());
      auto expected = items;
      std::ranges::sort(expected);
      radix_sort(items, [](const auto& item) { return item.first; });
      EXPECT_TRUE(items == expected) << size << " items of " << bits << " bits";
    }
  }
}

}  // namespace
}  // namespace ttlstore::test
