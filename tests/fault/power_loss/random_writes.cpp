#include "fault/power_loss/random_writes.hpp"

namespace ttlstore::test {

// Large values fill a segment quickly. The 300 KiB ones keep their table out of later merges.
std::string RandomWrites::make_value() {
  const std::uint64_t seed = random_.next();
  if (random_.one_in(100)) return make_compressible_bytes(seed, 300_KiB);
  if (random_.one_in(12)) return make_compressible_bytes(seed, 2_KiB + random_.next_below(70_KiB));
  return make_random_bytes(seed, random_.next_below(random_.one_in(6) ? 48_KiB : 1_KiB));
}

void RandomWrites::change_key(Commands& target, StoreState& state, bool is_unbatched) {
  const auto expect_state = [&] {
    if (is_unbatched) history_.expect_state(state);
  };
  const std::string& key = random_.pick(keys_);
  const TimePoint deadline = kStartTime + 1h + 1ms * random_.next_below(1'000'000);
  const std::uint64_t choice = state.values.contains(key) ? random_.next_below(4) : 3;
  if (choice == 0) {
    state.values.erase(key);
    expect_state();
    target.erase(key);
  } else if (choice == 1) {
    state.values[key].deadline = deadline;
    expect_state();
    target.expire(key, deadline);
  } else {
    const std::string value = make_value();
    const bool is_persistent = random_.one_in(2);
    state.values[key] = {compute_checksum(value),
                         is_persistent ? std::nullopt : std::optional(deadline)};
    expect_state();
    target.set(key, value, is_persistent ? Expiry(never) : Expiry(deadline));
  }
}

void RandomWrites::run_write(Store& store) {
  StoreState state = history_.get_latest();
  if (random_.one_in(40)) {
    history_.expect_state({});
    store.clear();
  } else if (random_.one_in(30)) {
    // Above 512 KiB, a ValueWriter uses a file of its own.
    const std::string& key = random_.pick(keys_);
    const std::string value = make_compressible_bytes(random_.next(), 520_KiB);
    state.values[key] = {compute_checksum(value)};
    ValueWriter writer = store.open_writer(key);
    writer.write(value);
    history_.expect_state(state);
    writer.commit();
  } else if (random_.one_in(4)) {
    store.batch([&](Batch& batch) {
      for (std::uint64_t remaining = 2 + random_.next_below(5); remaining > 0; --remaining)
        change_key(batch, state, false);
      history_.expect_state(state);
    });
  } else {
    change_key(store, state, true);
  }
}

void RandomWrites::expire_key(Store& store, ManualClock& clock) {
  const std::string& key = random_.pick(keys_);
  const TimePoint deadline = clock.now() + 1ms;
  StoreState state = history_.get_latest();
  state.values[key] = {compute_checksum("brief"), deadline};
  history_.expect_state(state);
  store.set(key, "brief", deadline);
  state.values.erase(key);
  history_.expect_state(state);
  clock.advance(2ms);
  store.remove_expired();
}

// Each entry is atomic, but the order of the entries is unspecified.
void RandomWrites::run_merging_load(Store& store) {
  Load load(store);
  std::vector<StoreState> states{history_.get_latest()};
  const std::size_t first = random_.next_below(keys_.size() - 2);
  for (const std::string& key : std::span(keys_).subspan(first, 3)) {
    const std::string value = make_random_bytes(random_.next(), 700);
    load.add({key, value});
    for (StoreState state : std::vector(states)) {
      state.values[key] = {compute_checksum(value)};
      history_.expect_state(states.emplace_back(std::move(state)));
    }
  }
  load.commit();
}

void RandomWrites::run_replacing_load(Store& store, bool large) {
  Load load(store, {.mode = LoadMode::replace});
  StoreState state;
  for (const std::string& key : std::span(keys_).subspan(random_.next_below(keys_.size() - 8), 8)) {
    const std::string value = make_compressible_bytes(random_.next(), large ? 130_KiB : 300);
    load.add({key, value});
    state.values[key] = {compute_checksum(value)};
  }
  history_.expect_state(state);
  load.commit();
}

}  // namespace ttlstore::test
