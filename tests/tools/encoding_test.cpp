#include <gtest/gtest.h>

#include "common/escape.hpp"
#include "common/json.hpp"

namespace ttlstore::tools {
namespace {

using namespace std::literals;

TEST(EscapeTest, PreservesPrintableText) {
  const std::string text = R"(user:42 "a\b" it's café ключ 鍵 🔑)";
  EXPECT_FALSE(has_control_characters(text));
  EXPECT_EQ(escape_line(text), text);
  EXPECT_EQ(quote_key(text), text);
}

TEST(EscapeTest, EscapesEveryClassOfControlCharacter) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"\0"sv, R"(\x00)"},
      {"a\r\n\tb", R"(a\r\n\tb)"},
      {"\x1b", R"(\x1b)"},
      {"\x7f", R"(\x7f)"},
      {"\u0080", R"(\xc2\x80)"},
      {"\u009f", R"(\xc2\x9f)"},
      {"\u061c", R"(\xd8\x9c)"},
      {"\u200f", R"(\xe2\x80\x8f)"},
      {"\u2028", R"(\xe2\x80\xa8)"},
      {"\u2069", R"(\xe2\x81\xa9)"},
      {"\x9b", R"(\x9b)"},                          // A lone continuation byte.
      {"é\xc3", R"(é\xc3)"},                        // Truncated.
      {"\xe2\x80é", R"(\xe2\x80é)"},                // Interrupted.
      {"\xc0\xaf", R"(\xc0\xaf)"},                  // Overlong.
      {"\xed\xa0\x80", R"(\xed\xa0\x80)"},          // A surrogate.
      {"\xf4\x90\x80\x80", R"(\xf4\x90\x80\x80)"},  // Past U+10FFFF.
  };
  for (const auto& [bytes, escaped] : cases) {
    EXPECT_TRUE(has_control_characters(bytes)) << escaped;
    EXPECT_EQ(escape_line(bytes), escaped);
  }
}

TEST(EscapeTest, TextPreservesNewlinesAndTabs) { EXPECT_EQ(escape_text("a\tb\r\n"), "a\tb\\r\n"); }

TEST(EscapeTest, QuotedKeysAreUnambiguous) {
  EXPECT_EQ(quote_key(""), "$''");
  EXPECT_EQ(quote_key("$''"), R"($'$\'\'')");
  EXPECT_EQ(quote_key("\n"), R"($'\n')");
  EXPECT_EQ(quote_key("\\n\n"), R"($'\\n\n')");
}

TEST(JsonEntryTest, OmitsAbsentDeadline) {
  EXPECT_EQ(JsonObject().add_entry({"k", "v", TimePoint(4102444800000ms)}).to_string(),
            R"({"key":"k","value":"v","expires_at_ms":4102444800000})");
  EXPECT_EQ(JsonObject().add_entry({{}, {}, std::nullopt}).to_string(), R"({"key":"","value":""})");
}

TEST(JsonEntryTest, UsesBase64OnlyForInvalidUtf8) {
  EXPECT_EQ(JsonObject().add_entry({"\xff\0"sv, "é\0\""sv, std::nullopt}).to_string(),
            R"({"key_base64":"/wA=","value":"é\u0000\""})");
  EXPECT_EQ(JsonObject().add_entry({"k", "\xed\xa0\x80", std::nullopt}).to_string(),
            R"({"key":"k","value_base64":"7aCA"})");
}

}  // namespace
}  // namespace ttlstore::tools
