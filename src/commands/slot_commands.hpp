// The commands that delete every key in a set of cluster slots.
#pragma once

#include <bitset>
#include <optional>
#include <string>
#include <utility>

#include "base/text.hpp"
#include "codec/resp.hpp"
#include "codec/slots.hpp"

namespace ttlstore::formats {

using SlotSet = std::bitset<kSlotCount>;

// `bounds` has the first and the last slot of each range.
inline std::optional<SlotSet> parse_slot_ranges(Command bounds) {
  if (bounds.empty() || bounds.size() % 2 != 0) return std::nullopt;
  SlotSet slots;
  for (std::size_t index = 0; index < bounds.size(); index += 2) {
    const std::int64_t first = parse_int64(bounds[index]).value_or(-1);
    const std::int64_t last = parse_int64(bounds[index + 1]).value_or(-1);
    if (first < 0 || last < first || std::cmp_greater_equal(last, kSlotCount)) return std::nullopt;
    for (std::int64_t slot = first; slot <= last; ++slot) slots.set(static_cast<std::size_t>(slot));
  }
  return slots;
}

inline Command remove_flush_mode(Command command) {
  const std::string mode = to_upper(command.back());
  return mode == "SYNC" || mode == "ASYNC" ? command.first(command.size() - 1) : command;
}

// Returns the slots deleted by Redis's TRIMSLOTS or SFLUSH, or Valkey's CLUSTER FLUSHSLOT. Returns
// std::nullopt for any other command, and for unknown forms of these.
[[nodiscard]] inline std::optional<SlotSet> parse_slot_flush(Command command) {
  if (command.size() < 3) return std::nullopt;
  const std::string name = to_upper(command[0]);
  if (name == "SFLUSH") return parse_slot_ranges(remove_flush_mode(command).subspan(1));
  if (name == "TRIMSLOTS" && to_upper(command[1]) == "RANGES" &&
      parse_int64(command[2]) == (std::ssize(command) - 3) / 2) {
    return parse_slot_ranges(command.subspan(3));
  }
  if (name == "CLUSTER" && to_upper(command[1]) == "FLUSHSLOT" &&
      remove_flush_mode(command).size() == 3) {
    const std::string_view bounds[] = {command[2], command[2]};
    return parse_slot_ranges(bounds);
  }
  return std::nullopt;
}

}  // namespace ttlstore::formats
