#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <ttlstore/options.hpp>

#include "common/expiry_arguments.hpp"
#include "common/program.hpp"
#include "common/quantities.hpp"
#include "common/timestamps.hpp"

namespace ttlstore::tools {
namespace {

using namespace std::chrono_literals;

constexpr TimePoint kYear2100{4'102'444'800'000ms};

template <class Parser>
void expect_usage_error(Parser parse, std::initializer_list<const char*> texts,
                        const char* message) {
  for (const char* text : texts) {
    EXPECT_THAT([&] { static_cast<void>(parse(text)); },
                ::testing::ThrowsMessage<UsageError>(::testing::HasSubstr(message)))
        << text;
  }
}

TEST(QuantitiesTest, ParsesCounts) {
  EXPECT_EQ(parse_count("010"), 10);
  EXPECT_EQ(parse_count("18446744073709551615"), UINT64_MAX);
  expect_usage_error(parse_count, {"", "1.5", "1k", "0x10", "1 2"}, "not an integer");
  expect_usage_error(parse_count, {"18446744073709551616"}, "too large");
}

TEST(QuantitiesTest, ParsesSizes) {
  EXPECT_EQ(parse_size("4096"), 4096);
  EXPECT_EQ(parse_size("64mb"), 64_MiB);
  EXPECT_EQ(parse_size("64 MB"), 64_MiB);
  EXPECT_EQ(parse_size("1.5GiB"), 1536_MiB);
  EXPECT_EQ(parse_size(".5k"), 512);
  EXPECT_EQ(parse_size("2T"), 2048_GiB);
  expect_usage_error(parse_size, {"", "mb", ".", "1x", "1,5gb", "1e3", "1gb1mb", "1.2.3"},
                     "not a size");
  expect_usage_error(parse_size, {"-1mb"}, "negative");
  expect_usage_error(parse_size, {"16777216tb", "16777215.9999999999999tb"}, "too large");
}

TEST(QuantitiesTest, ParsesDurations) {
  EXPECT_EQ(parse_duration("90"), 90s);
  EXPECT_EQ(parse_duration("90s"), 90s);
  EXPECT_EQ(parse_duration("250ms"), 250ms);
  EXPECT_EQ(parse_duration("1h30m"), 90min);
  EXPECT_EQ(parse_duration("1 Hour 30 min"), 90min);
  EXPECT_EQ(parse_duration("7d"), parse_duration("1w"));
  EXPECT_EQ(parse_duration("1.5 days"), 36h);
  EXPECT_EQ(parse_duration("1.1"), 1100ms);
  EXPECT_EQ(parse_duration("0.0000000000000000000001s"), 1ms);
  EXPECT_EQ(parse_duration("9223372036854775807ms"), std::chrono::milliseconds::max());
  expect_usage_error(parse_duration, {"", "s", "1h30", "1 2", "1y", "1h-5m", "1:30", "inf"},
                     "not a duration");
  expect_usage_error(parse_duration, {"-1", " -1h"}, "negative");
  expect_usage_error(parse_duration, {"1M"}, "minutes or months");
  expect_usage_error(
      parse_duration,
      {"9223372036854775808ms", "9223372036854775807ms1ms", "99999999999999999999999"},
      "too large");
}

TEST(QuantitiesTest, FormatsCountsSizesAndDurations) {
  EXPECT_EQ(format_count(999), "999");
  EXPECT_EQ(format_count(1'234'567), "1,234,567");
  EXPECT_EQ(format_size(0), "0 B");
  EXPECT_EQ(format_size(1023), "1023 B");
  EXPECT_EQ(format_size(1536_MiB), "1.5 GiB");
  EXPECT_EQ(format_duration(0ms), "0s");
  EXPECT_EQ(format_duration(90min), "1h30m");
  EXPECT_EQ(format_duration(24h + 2500ms), "1d2s500ms");
}

TEST(TimestampsTest, ParsesEveryFormat) {
  for (const char* text :
       {"4102444800000", "2100-01-01T00:00:00Z", "2100-01-01t00:00z", "2100-01-01 00:00:00.000Z",
        "2100-01-01T05:30:00+05:30", "2100-01-01T05:30:00+0530", "2099-12-31T16:00-08",
        "2099-12-31T23:30:00-00:30", "2100-01-01T00:00:00,000000000+00:00", "21000101T000000Z"}) {
    EXPECT_EQ(parse_timestamp(text), kYear2100) << text;
  }
}

TEST(TimestampsTest, RoundsUpAndSupportsYear9999) {
  EXPECT_EQ(parse_timestamp("2100-01-01T00:00:00.000001Z"), kYear2100 + 1ms);
  EXPECT_EQ(parse_timestamp("9999-12-31T23:59:59.999Z"), TimePoint(253'402'300'799'999ms));
  EXPECT_EQ(parse_timestamp("253402300799999"), TimePoint(253'402'300'799'999ms));
}

TEST(TimestampsTest, RejectsAmbiguousOrInvalidInput) {
  expect_usage_error(parse_timestamp, {"4102444800"}, "if it is Unix seconds, write 4102444800000");
  expect_usage_error(parse_timestamp, {"4102444800000123"}, "microseconds, write 4102444800000");
  expect_usage_error(parse_timestamp, {"1800000000000123456"}, "nanoseconds, write 1800000000000");
  expect_usage_error(parse_timestamp, {"2100-01-01T00:00:00", "2100-01-01 00:00", "2100-01-01"},
                     "ambiguous without a time zone");
  expect_usage_error(parse_timestamp, {"9223372036854775808"}, "too large");
  expect_usage_error(parse_timestamp,
                     {"", "tomorrow", "-5", "2100-02-29T00:00:00Z", "2100-01-01T25:00:00Z",
                      "2100-01-01T00:61:00Z", "2100-01-01T00:00:75Z", "21000101T000060Z",
                      "2100-01-01T00:00:00Zx", "2100-01-01T00:00:00+99:00"},
                     "neither Unix milliseconds nor");
}

TEST(TimestampsTest, FormatsIso8601UpToYear9999) {
  EXPECT_EQ(format_timestamp(kYear2100 + 1ms), "2100-01-01T00:00:00.001Z");
  EXPECT_EQ(format_timestamp(TimePoint(253'402'300'800'000ms)), "253402300800000");
}

TEST(ExpiryArgumentsTest, RejectsZeroOrOverflowingTtl) {
  const auto ttl = [](std::string_view text) { return parse_ttl(text, kYear2100); };
  EXPECT_EQ(ttl("1ms"), 1ms);
  expect_usage_error(ttl, {"0", "0.0s", "0h0m"}, "would erase the key");
  expect_usage_error(ttl, {"9223367934409975808ms"}, "overflows");
}

TEST(ExpiryArgumentsTest, RejectsUnixTimeAsTtl) {
  const auto ttl = [](std::string_view text) { return parse_ttl(text, kYear2100); };
  expect_usage_error(ttl, {"1800000000", "1800000000.5", "1800000000000", "1800000000000ms"},
                     "looks like a Unix time");
  EXPECT_EQ(ttl("999999999"), 999'999'999s);
  EXPECT_EQ(ttl("2592000000ms"), 30 * 24h);
  EXPECT_EQ(ttl("36500 days"), 36500 * 24h);
}

TEST(ExpiryArgumentsTest, RejectsPastDeadline) {
  const auto deadline = [](std::string_view text) { return parse_deadline(text, kYear2100); };
  EXPECT_EQ(deadline("4102444800001"), kYear2100 + 1ms);
  expect_usage_error(deadline, {"4102444800000", "1969-12-31T00:00:00Z"}, "in the past");
}

}  // namespace
}  // namespace ttlstore::tools
