// The start and end markers that make a truncated jsonl or resp dump detectable. In jsonl they are
// members of the first and the last entry, so that every line is an entry. In resp they are ECHO
// commands, which change nothing in Redis.
#pragma once

#include <algorithm>
#include <cstdint>
#include <format>
#include <optional>
#include <string>
#include <string_view>

#include "base/text.hpp"
#include "codec/resp.hpp"

namespace ttlstore::formats {

inline constexpr std::string_view kRespStartMarker = "ttlstore-dump start";
inline constexpr std::string_view kRespEndMarkerPrefix = "ttlstore-dump entry count ";

inline constexpr std::string_view kDumpStartMember = "dump_start";
inline constexpr std::string_view kDumpEndMember = "dump_entry_count";

// Totals over one input. They do not depend on order, so sorted or concatenated dumps pass.
class DumpMarkers {
 public:
  void count_start() { ++start_count_; }

  void count_end(std::uint64_t declared_entry_count) {
    ++end_count_;
    declared_entry_count_ += std::min(declared_entry_count, UINT64_MAX - declared_entry_count_);
  }

  void count_entry() { ++entry_count_; }

  // Counts `command` as a marker or as an entry.
  void count_command(Command command) {
    if (command.size() != 2 || command[0] != "ECHO") return count_entry();
    if (command[1] == kRespStartMarker) return count_start();
    if (!command[1].starts_with(kRespEndMarkerPrefix)) return;
    const auto count = parse_int64(command[1].substr(kRespEndMarkerPrefix.size()));
    if (count >= 0) count_end(static_cast<std::uint64_t>(*count));
  }

  [[nodiscard]] bool has_markers() const { return start_count_ + end_count_ > 0; }

  // Describes what the input lacks, or returns std::nullopt if it is complete or has no markers.
  [[nodiscard]] std::optional<std::string> diagnose_truncation() const {
    if (start_count_ > end_count_) return "the dump is truncated: its end marker is missing";
    if (entry_count_ < declared_entry_count_) {
      return std::format("the dump is incomplete: it has {} of its {} entries", entry_count_,
                         declared_entry_count_);
    }
    if (start_count_ < end_count_) return "the dump is incomplete: its start marker is missing";
    return std::nullopt;
  }

 private:
  std::uint64_t start_count_ = 0;
  std::uint64_t end_count_ = 0;
  std::uint64_t entry_count_ = 0;
  std::uint64_t declared_entry_count_ = 0;
};

}  // namespace ttlstore::formats
