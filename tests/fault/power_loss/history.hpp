#pragma once

#include <algorithm>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/hash.hpp"
#include "support/deterministic.hpp"

namespace ttlstore::test {

// A store's contents between two batches, with checksums instead of values.
struct StoreState {
  struct Value {
    std::uint64_t digest = 0;
    std::optional<TimePoint> deadline{};

    bool operator==(const Value&) const = default;
  };

  [[nodiscard]] static StoreState read_from(Store& store) {
    StoreState state{.role = store.stats().role};
    for (const auto& [key, item] : scan_contents(store)) {
      state.values[key] = {compute_checksum(item.value), item.deadline};
    }
    return state;
  }

  bool operator==(const StoreState&) const = default;

  std::map<std::string, Value> values{};
  Role role = Role::primary;
};

// The states that recovery may produce after a crash, oldest first.
class StateHistory {
 public:
  explicit StateHistory(StoreState start) : states_{std::move(start)} {}

  [[nodiscard]] const StoreState& get_latest() const { return states_.back(); }
  [[nodiscard]] std::span<const StoreState> get_states() const { return states_; }

  // Call before the operation that produces `state`.
  void expect_state(StoreState state) { states_.push_back(std::move(state)); }

  // Records that all operations have returned, so a kill cannot undo them.
  void acknowledge_writes() { acknowledged_ = states_.size() - 1; }

  // Records that all operations are durable, so a power loss cannot undo them.
  void mark_synced() { *this = StateHistory(get_latest()); }

  [[nodiscard]] bool allows_after_power_loss(const StoreState& state) const {
    return std::ranges::contains(states_, state);
  }
  [[nodiscard]] bool allows_after_kill(const StoreState& state) const {
    return std::ranges::contains(get_states().subspan(acknowledged_), state);
  }

  bool needs_repair = false;  // The store may be corrupt. The states apply after a repair.

 private:
  std::vector<StoreState> states_;
  std::size_t acknowledged_ = 0;
};

}  // namespace ttlstore::test
