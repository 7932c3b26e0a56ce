#pragma once

#include <cassert>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/text.hpp"
#include "codec/resp.hpp"
#include "commands/slot_commands.hpp"

namespace ttlstore::redis_replication {

// Received commands that are not yet applied. Each unit is a transaction or a single command.
class PendingCommands {
 public:
  // `offset` is the replication offset after `command`.
  void push(formats::Command command, std::uint64_t offset) {
    const std::string name = to_upper(command.front());
    if (name == "MULTI" || name == "EXEC") {
      in_transaction_ = name == "MULTI";
    } else if (name == "REPLCONF") {
      is_ack_requested_ = true;  // GETACK is the only REPLCONF in a stream.
    } else if (const auto slots = formats::parse_slot_flush(command); slots && !in_transaction_) {
      current_.flushed_slots = std::make_unique<formats::SlotSet>(*slots);
    } else {
      current_.sizes.reserve(in_transaction_ ? 0 : command.size() + 1);
      current_.sizes.push_back(command.size());
      for (const std::string_view argument : command) {
        current_.bytes += argument;
        current_.sizes.push_back(argument.size());
      }
    }
    if (in_transaction_) return;
    current_.offset = offset;
    units_.push_back(std::exchange(current_, {}));
  }

  [[nodiscard]] std::size_t size() const { return units_.size(); }

  // Calls `visitor` for each command of unit `index`, and returns the offset after the unit.
  std::uint64_t visit(std::size_t index,
                      const std::function<void(formats::Command)>& visitor) const {
    const auto& [bytes, sizes, offset, flushed_slots] = units_[index];
    const char* next = bytes.data();
    std::vector<std::string_view> arguments;
    for (auto size = sizes.begin(); size != sizes.end();) {
      arguments.resize(*size++);
      for (std::string_view& argument : arguments) {
        argument = {next, *size++};
        next += argument.size();
      }
      visitor(arguments);
    }
    return offset;
  }

  // Returns null unless unit `index` flushes slots, in which case it has no commands.
  [[nodiscard]] const formats::SlotSet* get_flushed_slots(std::size_t index) const {
    return units_[index].flushed_slots.get();
  }

  void pop(std::size_t count) {
    assert(count <= units_.size());
    units_.erase(units_.begin(), units_.begin() + static_cast<std::ptrdiff_t>(count));
  }

  // Returns whether the primary has sent GETACK since the last call.
  [[nodiscard]] bool take_ack_request() { return std::exchange(is_ack_requested_, false); }

 private:
  struct Unit {
    std::string bytes{};
    std::vector<std::size_t> sizes{};  // For each command, its argument count, then their sizes.
    std::uint64_t offset = 0;
    std::unique_ptr<formats::SlotSet> flushed_slots{};
  };

  std::deque<Unit> units_;
  Unit current_;
  bool in_transaction_ = false;
  bool is_ack_requested_ = false;
};

}  // namespace ttlstore::redis_replication
