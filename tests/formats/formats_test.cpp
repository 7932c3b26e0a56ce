#include "formats/formats_fixture.hpp"

namespace ttlstore::test::transfer {
namespace {

using namespace std::string_literals;

using AllFormatsTest = FormatTest;

TEST_F(AllFormatsTest, StreamedValuesRoundTrip) {
  std::string text = "x";  // Shifts the characters across the ends of pieces.
  while (text.size() <= 1_MiB) text += "\u20ac\u0085\"";
  const Contents contents{{"text", {text, {}}},
                          {"binary", {make_random_bytes(0, 1_MiB + 1), kStartTime + 1h}}};
  for (const Format format : {Format::snapshot, Format::rdb, Format::resp, Format::jsonl})
    EXPECT_TRUE(are_equal(import_bytes(export_contents(contents, format)), contents));
}

TEST_F(AllFormatsTest, RandomStoresRoundTrip) {
  for (std::uint64_t seed = 1; seed <= 4; ++seed) {
    const Contents contents = make_edge_case_entries(seed, 300, kStartTime + 1ms);
    for (const Format format : {Format::snapshot, Format::jsonl, Format::rdb, Format::resp}) {
      EXPECT_TRUE(are_equal(import_bytes(export_contents(contents, format)), contents))
          << "seed " << seed << ", format " << static_cast<int>(format);
    }
  }
}

TEST_F(AllFormatsTest, EmptyStoreRoundTrips) {
  for (const Format format : {Format::snapshot, Format::jsonl, Format::rdb, Format::resp}) {
    const std::string bytes = export_contents({}, format);
    EXPECT_TRUE(import_bytes(bytes, {.format = format, .allow_empty = true}).empty());
    EXPECT_ERROR(import_bytes("", {.format = format}), Errc::bad_input, "empty");
  }
  EXPECT_ERROR(import_bytes(" \r\n", {.allow_empty = true}), Errc::bad_input, "empty");
}

TEST_F(AllFormatsTest, RejectsOtherFormatsWithConversionHint) {
  EXPECT_ERROR(import_bytes("\x1f\x8b\x08 and so on"), Errc::bad_input, "gzip -dc");
  EXPECT_ERROR(import_bytes("\xff\xfe{\0\"\0"s), Errc::bad_input, "iconv -f UTF-16 ");
  EXPECT_ERROR(import_bytes("{\0\"\0"s), Errc::bad_input, "UTF-16LE");
  EXPECT_ERROR(import_bytes(R"([{"key":"k","value":"v"}])"), Errc::bad_input, "jq");
  EXPECT_ERROR(import_bytes("key,value\nk,v\n"), Errc::bad_input, "unknown format");
}

using TimeUnitsTest = FormatTest;

TEST_F(TimeUnitsTest, OneEntryInTheWrongUnitRejectsTheInput) {
  const auto make_jsonl = [](const std::string& member) {
    return "{\"key\":\"a\",\"value\":1}\n{\"key\":\"k\",\"value\":1," + member + "}\n";
  };
  const std::pair<std::string, std::string> cases[] = {
      {make_jsonl(R"("expires_at_ms":1900000000)"), "line 2: the deadline 1900000000 is in 1970"},
      {make_jsonl(R"("expires_at_ms":1900000000.25)"), "milliseconds, not seconds"},
      {make_jsonl(R"("expires_at_ms":0)"), "for no deadline, omit it"},
      {make_jsonl(R"("expires_at_ms":60000)"), "not a TTL"},
      {make_jsonl(R"("expires_at_ms":1900000000000000)"), "microseconds"},
      {make_jsonl(R"("expires_at_ms":1900000000000000000)"), "nanoseconds"},
      {make_jsonl(R"("ttl_ms":1900000000000)"), "looks like a Unix time"},
      {"SET a 1\nSET k 1 PXAT 1900000000\n", "milliseconds, not seconds"},
      {"MSET a 1 k 1\nEXPIREAT k 60\n", "not a TTL"},
      {"MSET a 1 k 1\nEXPIREAT k 1900000000000\n", "milliseconds given as seconds"},
      {"SET a 1\nSET k 1 NX ex 1900000000\n", "looks like a Unix time"},
      {"SET a 1\nSETEX k 1900000000 1\n", "looks like a Unix time"},
      {"SET a 1\nMSETEX 1 k 1 PX 1900000000000\n", "looks like a Unix time"},
      {"MSET a 1 k 1\nPEXPIRE k 1900000000000\n", "looks like a Unix time"},
      {"MSET a 1 k 1\nGETEX k EX 1900000000\n", "looks like a Unix time"},
      {"REDIS0004\0\1a\0011\xfc\0\xb3\x3f\x71\0\0\0\0\0\1k\1v\xff"s, "milliseconds, not seconds"},
  };
  for (const auto& [input, expected_message] : cases) {
    EXPECT_ERROR(import_bytes(input), Errc::bad_input, expected_message) << input;
    EXPECT_TRUE(import_bytes(input, {.literal_times = true}).contains("a")) << input;
  }
}

TEST_F(TimeUnitsTest, PlausibleTimesLoad) {
  EXPECT_TRUE(are_equal(
      import_bytes("SET expired v PXAT 1700000000000\nMSETEX 1 EX 1900000000 PX 5\n"
                   "SET max v PXAT 9223372036854775807\nSET deleted v\nEXPIRE deleted 0\n"),
      {{"EX", {"1900000000", kStartTime + 5ms}}, {"max", {"v", TimePoint::max()}}}));
}

using TextDumpTest = FormatTest;

TEST_F(TextDumpTest, EveryTruncationIsDetected) {
  const Contents contents = make_contents({{"a", "1"}, {"b", "2"}, {"c", "3"}});
  for (const Format format : {Format::jsonl, Format::resp}) {
    const std::string dump = export_contents(contents, format);
    EXPECT_TRUE(are_equal(import_bytes(dump + dump), contents));
    EXPECT_EQ(report.truncation, std::nullopt);
    for (std::size_t size = 0; size + 1 < dump.size(); ++size) {
      try {
        import_bytes(dump.substr(0, size));
        EXPECT_TRUE(report.truncation) << size;
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), Errc::bad_input) << size;
      }
    }
  }
}

TEST_F(TextDumpTest, MissingLinesAreDetectedInAnyOrder) {
  const std::string dump =
      export_contents(make_contents({{"a", "1"}, {"b", "2"}, {"c", "3"}}), Format::jsonl);
  const std::size_t line_2 = dump.find('\n') + 1;
  const std::size_t line_3 = dump.find('\n', line_2) + 1;
  import_bytes(dump.substr(line_3) + dump.substr(0, line_3));
  EXPECT_EQ(report.truncation, std::nullopt);
  for (const std::string& input :
       {dump.substr(line_2), dump.substr(0, line_2) + dump.substr(line_3)}) {
    import_bytes(input);
    EXPECT_EQ(report.truncation, "the dump is incomplete: it has 2 of its 3 entries");
  }
}

}  // namespace
}  // namespace ttlstore::test::transfer
