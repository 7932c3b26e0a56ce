#include "common/quantities.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <format>
#include <span>

#include <ttlstore/options.hpp>

#include "base/text.hpp"
#include "common/program.hpp"

namespace ttlstore::tools {
namespace {

struct Unit {
  std::uint64_t scale;
  std::array<std::string_view, 5> names;  // The first name is used for output.
};

// Both tables are in descending order of scale.
constexpr std::array kSizeUnits{
    Unit{1024_GiB, {"TiB", "tb", "t"}}, Unit{1_GiB, {"GiB", "gb", "g"}},
    Unit{1_MiB, {"MiB", "mb", "m"}},    Unit{1_KiB, {"KiB", "kb", "k"}},
    Unit{1, {"B", "byte", "bytes"}},
};
constexpr std::array kDurationUnits{
    Unit{604'800'000, {"w", "week", "weeks"}},
    Unit{86'400'000, {"d", "day", "days"}},
    Unit{3'600'000, {"h", "hr", "hrs", "hour", "hours"}},
    Unit{60'000, {"m", "min", "mins", "minute", "minutes"}},
    Unit{1'000, {"s", "sec", "secs", "second", "seconds"}},
    Unit{1, {"ms", "msec", "millisecond", "milliseconds"}},
};

constexpr std::string_view kDigits = "0123456789";

// Case-insensitive. Returns nullptr if no unit has `name`.
const Unit* find_unit(std::string_view name, std::span<const Unit> units) {
  const std::string lowercase_name = to_lower(name);
  for (const Unit& unit : units) {
    for (const std::string_view alias : unit.names) {
      if (!alias.empty() && to_lower(alias) == lowercase_name) return &unit;
    }
  }
  return nullptr;
}

// A number and its unit, any part of which may be empty.
struct Term {
  std::string_view integer;
  std::string_view fraction;
  std::string_view unit;
};

// Scans one argument from left to right. Every error message quotes the argument.
class Scanner {
 public:
  Scanner(std::string_view text, std::string_view expected)
      : text_(text), remaining_(text), expected_(expected) {
    read_any_of(" ");
    if (remaining_.starts_with('-')) throw_invalid("is negative");
  }

  [[nodiscard]] bool is_at_end() const { return remaining_.empty(); }

  Term read_term() {
    Term term;
    term.integer = read_any_of(kDigits);
    if (remaining_.starts_with('.')) {
      remaining_.remove_prefix(1);
      term.fraction = read_any_of(kDigits);
    }
    if (term.integer.empty() && term.fraction.empty()) throw_malformed();
    read_any_of(" ");
    term.unit = read_prefix(remaining_.find_first_of("0123456789. "));
    read_any_of(" ");
    return term;
  }

  [[nodiscard]] std::uint64_t get_scale(std::string_view name, std::span<const Unit> units) const {
    const Unit* unit = find_unit(name, units);
    if (unit == nullptr) throw_malformed();
    return unit->scale;
  }

  // Uses integer arithmetic, since floating point would round 1.1s up to 1101 ms.
  [[nodiscard]] std::uint64_t compute_value(const Term& term, std::uint64_t scale,
                                            std::uint64_t limit = UINT64_MAX) const {
    std::uint64_t fraction = 0;
    for (auto digit = term.fraction.rbegin(); digit != term.fraction.rend(); ++digit) {
      fraction = ((*digit - '0') * scale + fraction + 9) / 10;
    }
    std::uint64_t integer = 0;
    const auto result =
        std::from_chars(term.integer.data(), term.integer.data() + term.integer.size(), integer);
    if (result.ec == std::errc::result_out_of_range || fraction > limit ||
        integer > (limit - fraction) / scale) {
      throw_invalid("is too large: it overflows 64 bits");
    }
    return integer * scale + fraction;
  }

  [[noreturn]] void throw_invalid(const std::string& reason) const {
    throw UsageError(std::format("'{}' {}", text_, reason));
  }
  [[noreturn]] void throw_malformed() const { throw_invalid("is not " + std::string(expected_)); }

 private:
  std::string_view read_prefix(std::size_t size) {
    const std::string_view prefix = remaining_.substr(0, size);
    remaining_.remove_prefix(prefix.size());
    return prefix;
  }
  std::string_view read_any_of(std::string_view characters) {
    return read_prefix(remaining_.find_first_not_of(characters));
  }

  std::string_view text_;
  std::string_view remaining_;
  std::string_view expected_;
};

}  // namespace

std::uint64_t parse_count(std::string_view text) {
  Scanner scanner(text, "an integer");
  const Term term = scanner.read_term();
  if (term.integer != text) scanner.throw_malformed();
  return scanner.compute_value(term, 1);
}

std::uint64_t parse_size(std::string_view text) {
  Scanner scanner(text, "a size, such as 4096, 64mb or 1.5GiB");
  const Term term = scanner.read_term();
  if (!scanner.is_at_end()) scanner.throw_malformed();
  return scanner.compute_value(term,
                               term.unit.empty() ? 1 : scanner.get_scale(term.unit, kSizeUnits));
}

std::chrono::milliseconds parse_duration(std::string_view text) {
  Scanner scanner(text, "a duration, such as 90s, 1h30m or 7d (units: ms, s, m, h, d, w)");
  std::uint64_t total = 0;
  for (bool is_first = true; is_first || !scanner.is_at_end(); is_first = false) {
    Term term = scanner.read_term();
    if (term.unit.empty() && is_first && scanner.is_at_end()) term.unit = "s";
    if (term.unit == "M") scanner.throw_invalid("could mean minutes or months; use m or d");
    total += scanner.compute_value(term, scanner.get_scale(term.unit, kDurationUnits),
                                   INT64_MAX - total);
  }
  return std::chrono::milliseconds(total);
}

bool is_bare_number(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789.") == std::string_view::npos;
}

bool is_duration_unit(std::string_view text) { return find_unit(text, kDurationUnits) != nullptr; }

std::string format_count(std::uint64_t count) {
  std::string text = std::to_string(count);
  for (std::size_t digits = text.size(); digits > 3;) text.insert(digits -= 3, ",");
  return text;
}

std::string format_keys(std::uint64_t count) {
  return format_count(count) + (count == 1 ? " key" : " keys");
}

std::string format_changes(std::uint64_t count) {
  return format_count(count) + (count == 1 ? " change" : " changes");
}

std::string format_size(std::uint64_t bytes) {
  const Unit& unit = *std::ranges::find_if(kSizeUnits, [=](const Unit& candidate) {
    return candidate.scale <= std::max<std::uint64_t>(bytes, 1);
  });
  const double number = static_cast<double>(bytes) / static_cast<double>(unit.scale);
  return std::format("{:.{}f} {}", number, unit.scale == 1 ? 0 : 1, unit.names.front());
}

std::string format_duration(std::chrono::milliseconds duration) {
  std::string text;
  std::uint64_t remainder = duration.count();
  for (const Unit& unit : kDurationUnits) {
    if (remainder >= unit.scale)
      text += std::format("{}{}", remainder / unit.scale, unit.names.front());
    remainder %= unit.scale;
  }
  return text.empty() ? "0s" : text;
}

}  // namespace ttlstore::tools
