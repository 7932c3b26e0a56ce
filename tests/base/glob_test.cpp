#include "base/glob.hpp"

#include <chrono>
#include <string>

#include "base/random.hpp"
#include "support/fixture.hpp"

namespace ttlstore::test {
namespace {

// For patterns of literals, `?` and `*`, by dynamic programming.
bool match_reference_glob(std::string_view pattern, std::string_view text) {
  std::vector<bool> matched(text.size() + 1);
  matched[0] = true;
  for (const char element : pattern) {
    std::vector<bool> next(text.size() + 1);
    next[0] = element == '*' && matched[0];
    for (std::size_t size = 1; size <= text.size(); ++size) {
      next[size] = element == '*'
                       ? matched[size] || next[size - 1]
                       : matched[size - 1] && (element == '?' || element == text[size - 1]);
    }
    matched = std::move(next);
  }
  return matched.back();
}

TEST(CompiledGlobTest, MatchesReferenceForAllSegmentSizes) {
  Random random(1);
  int match_count = 0;
  constexpr int kTrialCount = 400;
  for (int trial = 0; trial < kTrialCount; ++trial) {
    std::string text(random.next() % 250, 'a');
    for (char& byte : text) byte = random.next() % 8 == 0 ? '\xff' : 'a';
    const std::uint64_t star_interval = 2 + random.next() % 100;
    std::string pattern;
    for (std::size_t index = 0; index < text.size(); ++index) {
      if (random.next() % star_interval == 0) {
        pattern += '*';
        index += random.next() % 5;
      } else {
        pattern += random.next() % 10 == 0 ? '?' : text[index];
      }
    }
    if (trial % 2 == 0 && !pattern.empty()) pattern[random.next() % pattern.size()] = '\xff';
    const bool expected = match_reference_glob(pattern, text);
    match_count += expected ? 1 : 0;
    ASSERT_EQ(Glob(pattern).matches(text), expected) << "trial " << trial;
    ASSERT_EQ(matches_glob(pattern, text), expected) << "trial " << trial;
  }
  EXPECT_GT(match_count, kTrialCount / 2);
  EXPECT_LT(match_count, kTrialCount * 3 / 4);
}

using LongGlobTest = StoreTest;

// Comparing the pattern at each index of each key would take over 10^11 steps.
TEST_F(LongGlobTest, ScanTimeIsNotTheProductOfPatternSizeAndKeySize) {
  Store store = open();
  const std::string long_key(max_key_size, 'k');
  store.set(long_key, "v");
  fill_store(store, 2000, 1);
  const std::string long_class = "[" + std::string(2'000'000, 'x') + "]";
  const std::string long_literal(20'000, 'k');

  const auto start = std::chrono::steady_clock::now();
  const auto scan_once = [&](const std::string& pattern) {
    return store.scan(0, pattern, 10'000).keys;
  };
  EXPECT_TRUE(scan_once("*" + long_class + "*").empty());
  EXPECT_TRUE(scan_once("*" + long_literal + "x*").empty());
  EXPECT_TRUE(scan_once("*" + long_literal + "x").empty());
  EXPECT_TRUE(scan_once(std::string(max_key_size + 1, '?')).empty());
  EXPECT_EQ(scan_once("*" + long_literal + "?*").size(), 1);
  EXPECT_EQ(store.erase_matching(std::string(1'000'000, '*') + long_class), 0);
  EXPECT_LT(std::chrono::steady_clock::now() - start, 30s);
}

}  // namespace
}  // namespace ttlstore::test
