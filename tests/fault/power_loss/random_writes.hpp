#pragma once

#include "fault/power_loss/history.hpp"

namespace ttlstore::test {

// Random writes to a few keys. Each adds its expected state to the history before it runs.
class RandomWrites {
 public:
  RandomWrites(TestRandom& random, StateHistory& history) : random_(random), history_(history) {}

  // One change, one batch or a clear.
  void run_write(Store& store);

  // Sets a key, advances `clock` past its deadline, and runs active expiry.
  void expire_key(Store& store, ManualClock& clock);

  void run_merging_load(Store& store);

  // A `large` load ingests tables instead of writing to the log.
  void run_replacing_load(Store& store, bool large);

 private:
  void change_key(Commands& target, StoreState& state, bool is_unbatched);
  [[nodiscard]] std::string make_value();

  const std::vector<std::string> keys_ = make_keys_in_partitions(24, 3);
  TestRandom& random_;
  StateHistory& history_;
};

}  // namespace ttlstore::test
