#include "support/contents.hpp"

#include <array>

namespace ttlstore::test::transfer {

Contents scan_contents(Store& store) {
  Contents contents;
  for (const std::string& key : scan_all(store)) contents[key] = *store.get_with_deadline(key);
  return contents;
}

void set_all(Store& store, const Contents& contents) {
  for (const auto& [key, item] : contents) {
    store.set(key, item.value, item.deadline ? Expiry(*item.deadline) : never);
  }
}

Contents make_numbered_entries(std::uint64_t first, std::uint64_t count, std::size_t value_size,
                               std::uint64_t seed) {
  Contents contents;
  for (std::uint64_t number = first; number < first + count; ++number) {
    contents[make_key(number)].value = make_random_bytes(seed << 32 | number, value_size);
  }
  return contents;
}

Contents make_edge_case_entries(std::uint64_t seed, int count, TimePoint min_deadline) {
  Random random(seed);
  const auto make_bytes = [&](std::size_t size) {
    constexpr std::array kTexts{"é鍵🔑",        "\"\\/", "\r\n\t", "\x1b[2J\x7f",
                                "\xe2\x80\xa8", "-128",  "007",    "$-1",
                                "*1",           "#TS:1", "null",   "\xc2\x9b"};
    if (random.next() % 2 == 0) return make_random_bytes(random.next(), size);
    std::string text(random.next() % 8 == 0 ? 1 : 0, '\0');
    while (text.size() < size) text += kTexts[random.next() % kTexts.size()];
    return text;
  };
  const auto make_deadline = [&]() -> std::optional<TimePoint> {
    if (random.next() % 3 == 0) return std::nullopt;
    return min_deadline +
           1ms * static_cast<std::int64_t>(random.next() >> (2 + random.next() % 62));
  };

  Contents contents;
  for (int entry = 0; entry < count; ++entry) {
    const std::size_t max_size = entry % 20 == 0 ? 20'000 : 80;
    contents[make_bytes(random.next() % 40)] = {make_bytes(random.next() % max_size),
                                                make_deadline()};
  }
  for (const std::size_t size : {63, 64, 255, 256, 16'383, 16'384}) {  // Where encodings change.
    contents[make_random_bytes(seed, size)] = {std::string(size, 'v'), make_deadline()};
  }
  contents[""] = {"", make_deadline()};
  contents[make_random_bytes(seed, max_key_size)] = {"binary", min_deadline};
  contents[std::string(max_key_size, 'k')] = {"text", TimePoint::max()};
  contents["large"] = {make_random_bytes(seed, 1_MiB + seed) + std::string(1_MiB, 'x'),
                       make_deadline()};
  return contents;
}

Contents merge_contents(Contents upper, const Contents& lower) {
  upper.insert(lower.begin(), lower.end());
  return upper;
}

::testing::AssertionResult are_equal(const Contents& actual, const Contents& expected) {
  const auto describe = [](const Contents& contents, const std::string& key) -> std::string {
    const auto found = contents.find(key);
    if (found == contents.end()) return "absent";
    const auto& [value, deadline, metadata] = found->second;
    return ::testing::PrintToString(value.substr(0, 80)) + " of " + std::to_string(value.size()) +
           " until " + (deadline ? std::to_string(deadline->time_since_epoch().count()) : "never");
  };
  const auto [actual_entry, expected_entry] = std::ranges::mismatch(actual, expected);
  if (actual_entry == actual.end() && expected_entry == expected.end())
    return ::testing::AssertionSuccess();
  const bool is_actual_first =
      expected_entry == expected.end() ||
      (actual_entry != actual.end() && actual_entry->first < expected_entry->first);
  const std::string& key = is_actual_first ? actual_entry->first : expected_entry->first;
  return ::testing::AssertionFailure()
         << ::testing::PrintToString(key.substr(0, 80)) << " is " << describe(actual, key)
         << ", not " << describe(expected, key);
}

}  // namespace ttlstore::test::transfer
