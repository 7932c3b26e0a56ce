#include "common/timestamps.hpp"

#include <algorithm>
#include <chrono>
#include <format>
#include <optional>
#include <spanstream>

#include "base/text.hpp"
#include "common/program.hpp"
#include "common/quantities.hpp"

namespace ttlstore::tools {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

// As Unix milliseconds this is in 1973, and as Unix seconds in 5138.
constexpr std::uint64_t kMinPlausibleMilliseconds = 100'000'000'000;

// Interpreted as microseconds, this count of milliseconds is in 1978.
constexpr TimePoint kEndOfFourDigitYears = std::chrono::sys_days(std::chrono::year(10000) / 1 / 1);

TimePoint parse_unix_milliseconds(const std::string& text) {
  const std::uint64_t count = parse_count(text);
  if (count > INT64_MAX) throw UsageError("'" + text + "' is too large: it overflows 64 bits");
  if (count < kMinPlausibleMilliseconds) {
    throw UsageError(std::format(
        "'{0}' is before 1974 as Unix milliseconds; if it is Unix seconds, write {0}000", text));
  }
  const TimePoint time{milliseconds(count)};
  if (time < kEndOfFourDigitYears) return time;

  const bool is_nano = TimePoint(milliseconds(count / 1000)) >= kEndOfFourDigitYears;
  throw UsageError(
      std::format("'{}' is after the year 9999 as Unix milliseconds; if it is {}, write {}", text,
                  is_nano ? "nanoseconds" : "microseconds", count / (is_nano ? 1'000'000 : 1000)));
}

// Returns std::nullopt unless all of `text` is a valid time in `format`.
std::optional<TimePoint> parse_in_format(const std::string& format, const std::string& text) {
  // A time point in nanoseconds would overflow in 2262, so the date and the time of day are parsed
  // separately.
  std::chrono::year_month_day date{};
  std::chrono::nanoseconds time_of_day{};
  std::chrono::minutes offset{};
  const std::size_t separator = format.find('T');
  std::ispanstream stream(text);
  stream >> std::chrono::parse(format.substr(0, separator), date) >>
      std::chrono::parse(format.substr(separator), time_of_day, offset);
  if (stream.fail() || stream.rdbuf()->in_avail() > 0) return std::nullopt;
  if (!date.ok() || time_of_day >= 24h || std::chrono::abs(offset) >= 24h) return std::nullopt;
  // %S accepts any two digits, and carries them into the minutes.
  std::ispanstream time_stream(std::string_view(text).substr(text.find('T')));
  std::chrono::minutes hours_and_minutes{};
  time_stream >> std::chrono::parse(format.contains("%H%M") ? "T%H%M" : "T%R", hours_and_minutes);
  if (time_of_day - hours_and_minutes >= 60s) return std::nullopt;
  return std::chrono::sys_days(date) + std::chrono::ceil<milliseconds>(time_of_day) - offset;
}

std::optional<TimePoint> parse_iso_8601(std::string text) {
  // RFC 3339 allows lower case, and a space for the T. GNU date writes a decimal comma.
  text = to_upper(text);
  std::ranges::replace(text, ' ', 'T');
  std::ranges::replace(text, ',', '.');
  for (const std::string local : {"%FT%T", "%FT%R", "%Y%m%dT%H%M%S"}) {
    for (const char* zone : {"Z", "%Ez", "%z"}) {
      if (const auto time = parse_in_format(local + zone, text)) return time;
    }
  }
  return std::nullopt;
}

}  // namespace

TimePoint get_system_time() {
  return std::chrono::floor<milliseconds>(std::chrono::system_clock::now());
}

TimePoint parse_timestamp(std::string_view text) {
  const std::string input(text);
  if (!input.empty() && input.find_first_not_of("0123456789") == std::string::npos) {
    return parse_unix_milliseconds(input);
  }
  if (const auto time = parse_iso_8601(input)) return *time;
  for (const char* suffix : {"Z", "T00:00Z"}) {
    if (const std::string in_utc = input + suffix; parse_iso_8601(in_utc)) {
      throw UsageError(
          std::format("'{}' is ambiguous without a time zone; write {} for UTC, or end with an "
                      "offset such as +02:00",
                      text, in_utc));
    }
  }
  throw UsageError("'" + input +
                   "' is neither Unix milliseconds nor an ISO 8601 time, such as "
                   "2100-01-01T00:00:00Z");
}

std::string format_timestamp(TimePoint time) {
  if (time < TimePoint() || time >= kEndOfFourDigitYears) {
    return std::to_string(time.time_since_epoch().count());
  }
  return std::format("{:%FT%TZ}", time);
}

}  // namespace ttlstore::tools
