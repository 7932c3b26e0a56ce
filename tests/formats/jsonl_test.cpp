#include <format>

#include "formats/formats_fixture.hpp"
#include "formats/jsonl_reader.hpp"

namespace ttlstore::test::transfer {
namespace {

using JsonLinesTest = FormatTest;

TEST_F(JsonLinesTest, AcceptsBomCrlfAndAlternativeMembers) {
  EXPECT_TRUE(are_equal(
      import_bytes("\xef\xbb\xbf\r\n"
                   "{ \"value\" : \"1\", \"note\": [1, {}], \"key\": \"a\" }\r\n"
                   " \t\n"
                   "\xef\xbb\xbf{\"ttl_ms\":\"1500\",\"key\":\"b\",\"value\":\"\\ud83d\\udd11\"}\n"
                   R"({"key_base64":"/w","value_base64":"","expires_at_ms":null})"
                   "\n"
                   R"({"key":"c","value":"x","ttl_ms":0})"
                   "\n"
                   R"({"key":"d","value":"x","expires_at_ms":4.1024448e12})",
                   {.ignored_members = {"note"}}),
      {{"a", {"1", {}}},
       {"b", {"🔑", kStartTime + 1500ms}},
       {"\xff", {"", {}}},
       {"d", {"x", TimePoint(4'102'444'800'000ms)}}}));
}

TEST_F(JsonLinesTest, StoresNonStringValueAsJsonText) {
  for (const std::string text : {"1.10", "-0", "123456789012345678901234567890", "true", "null",
                                 "[]", R"({"a": [1, "}\"", {"b":null}]})"}) {
    std::ostringstream lines;
    lines << R"({"key":"a","value": )" << text << " }\n"
          << R"({"value":)" << text << R"(,"key":"b"})";
    EXPECT_TRUE(are_equal(import_bytes(lines.str()), make_contents({{"a", text}, {"b", text}})));
  }
}

TEST_F(JsonLinesTest, ErrorIncludesLineNumber) {
  const std::pair<std::string, std::string> cases[] = {
      {R"({"key":"k","value":"v")", "invalid JSON"},
      {R"({"key":"k","value":"v",})", "invalid JSON"},
      {R"({"key":"k","value":[1,]})", "invalid JSON"},
      {R"({"key":"k","value":{"a":tru}})", "invalid JSON"},
      {R"({"key":"k","value":nul})", "invalid JSON"},
      {R"({"key":"k","value":"\ud83d"})", "invalid JSON"},
      {R"({"key":"k","value":{"a":1})", "invalid JSON"},
      {R"({"key":"k","value":"v"}{"key":"l","value":"v"})", "data after the object"},
      {R"("k")", "the line is not a JSON object"},
      {"{\"key\":\"caf\xe9\",\"value\":\"v\"}", "invalid UTF-8"},
      {R"({"key":"k"})", R"(missing member "value")"},
      {R"({"value":"v"})", R"(missing member "key")"},
      {R"({"key":7,"value":"v"})", R"("key" is not a string)"},
      {R"({"key":"k","key_base64":"aw==","value":"v"})", "the key is given twice"},
      {R"({"key":"k","value_base64":"a!b="})", R"("value_base64" is not base64)"},
      {R"({"key":"k","value":"v","ttl":60})", R"("ttl" is unknown)"},
      {R"({"key":"k","value":"v","ttl_ms":"60s"})", R"("ttl_ms" is not a number)"},
      {R"({"key":"k","value":"v","ttl_ms":-1})", R"("ttl_ms" is negative)"},
      {R"({"key":"k","value":"v","ttl_ms":1,"expires_at_ms":1})", "the deadline is given twice"},
      {R"({"key":"k","value":"v","ttl_ms":9223372036854775807})", "the deadline overflows"},
      {R"({"key":"k","value":"v","expires_at_ms":9223372036854775808})", R"("expires_at_ms" over)"},
      {R"({"value":"v","key":")" + std::string(max_key_size + 1, 'k') + "\"}", "the key exceeds"},
      {R"({"key":"k","value":)" + std::string(9999, '[') + std::string(9999, ']') + "}",
       "the JSON is nested"},
  };
  for (const auto& test_case : cases) {
    EXPECT_ERROR(import_bytes("{\"key\":\"a\",\"value\":\"b\"}\n\n" + test_case.first + "\n"),
                 Errc::bad_input, "line 3: " + test_case.second)
        << test_case.first.substr(0, 80);
  }
}

TEST_F(JsonLinesTest, ExportEscapesControlCharacters) {
  EXPECT_EQ(export_contents({{"é\x1b\u2028", {"\xff", kStartTime + 1s}}}, Format::jsonl),
            R"({"key":"é\u001b\u2028","value_base64":"/w==","expires_at_ms":1800000001000,)"
            R"("dump_start":true,"dump_entry_count":1})"
            "\n");
}

TEST_F(JsonLinesTest, UnknownMembersAreRejectedUnlessIgnoredByName) {
  for (const std::string name :
       {"ex", "px", "max_age", "maxAge", "valid_until", "Ttl_ms", "寿命"}) {
    for (const std::string text : {"60", R"("1h")", R"({"seconds":60})"}) {
      const std::string line = std::format(R"({{"key":"k","{}":{},"value":"v"}})", name, text);
      EXPECT_ERROR(import_bytes(line, {.ignored_members = {"note"}}), Errc::bad_input,
                   "line 1: \"" + name + "\" is unknown");
      EXPECT_TRUE(are_equal(import_bytes(line, {.ignored_members = {"note", name}}),
                            make_contents({{"k", "v"}})));
    }
  }
}

TEST_F(JsonLinesTest, SyntaxErrorNamesLineEndingMemberOrColumn) {
  const std::pair<std::string, std::string> cases[] = {
      {"{\"key\":\"a\",\"value\":1}\r{\"key\":\"b\",\"value\":2}\r", "line endings are CR"},
      {R"({"key":"k","value":"v","expires_at_ms":NaN})", R"(member "expires_at_ms")"},
      {R"({"key":"k","ttl_ms":Infinity,"value":"v"})", R"(member "ttl_ms")"},
      {R"({"key":"k","ttl_ms":-Infinity,"value":"v"})", R"(member "ttl_ms")"},
      {R"({"key":"k","value":None})", R"(member "value")"},
      {R"( {"key":"é","value":"v", })", "trailing comma, at column 24"},
      {R"({"key":"k","value":"v"},)", "after the object, at column 24"},
      {"{\"key\":\"k\tl\",\"value\":1}", "control character, at column 10"},
      {R"({"key":"k","value":"v\"})", "ends inside a string"},
      {"{\n", "ends before the closing brace"},
      {"{'key':'k'}", "double quotes"},
  };
  for (const auto& [line, expected_message] : cases) {
    EXPECT_ERROR(import_bytes(line), Errc::bad_input, expected_message) << line;
  }
}

TEST_F(JsonLinesTest, RejectsLongInvalidLineEarly) {
  const std::string padding(12_MiB, ' ');
  const std::pair<std::string, std::string> cases[] = {
      {"{\"key\":\"a\",\"value\":1}\r{", "line endings are CR"},
      {R"({"key":"a","value":1}{)", "data after the object"},
      {R"({"key":"a","value":1,"note":")", R"(in or after the member "note")"},
      {R"({"key":"a","note":{"value":")", R"(in or after the member "note")"},
      {R"({"value":"v","key":")", "the key exceeds"},
      {"{\"key\":\"a\",\"value\":\"v\r", "control character"},
      {"[", "not a JSON object"},
  };
  for (const auto& [prefix, expected_message] : cases) {
    std::istringstream stream(prefix + padding);
    formats::BufferedReader input(stream);
    const std::string ignored_members[] = {"note"};
    EXPECT_ERROR(formats::read_jsonl(input, kStartTime, [](const Entry&) {}, {ignored_members}),
                 Errc::bad_input, expected_message);
    EXPECT_LT(input.get_position(), 3_MiB) << prefix;
  }
}

TEST_F(JsonLinesTest, LoadsLongValidLine) {
  const Contents contents{{std::string(max_key_size, '\1'), {std::string(1_MiB, '\2'), {}}},
                          {"quotes", {std::string(1_MiB, '"') + "\\", {}}}};
  EXPECT_TRUE(are_equal(import_bytes(export_contents(contents, Format::jsonl)), contents));
  const std::string array = R"([{"a":"}"},)" + std::string(3_MiB, ' ') + "1]";
  EXPECT_TRUE(are_equal(import_bytes("\xef\xbb\xbf{\"value\":" + array + ",\"key\":\"k\"}\r\n"),
                        make_contents({{"k", array}})));
}

}  // namespace
}  // namespace ttlstore::test::transfer
