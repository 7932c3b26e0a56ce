// The steps that commands share. `handle` is any of the three key handles.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "partition/partition.hpp"
#include "transaction/argument_validation.hpp"

namespace ttlstore::store {

template <class Key>
UnixMillis resolve_deadline(Expiry expiry, const Key& handle) {
  return resolve_deadline(expiry, handle.get_state().deadline, handle.get_context());
}

template <class Key>
bool is_condition_met(When when, const Key& handle) {
  return when != (handle.get_state().stored ? When::absent : When::present);
}

// A read on the user's behalf, which counts as a hit or a miss.
template <class Key>
bool fetch_value(Key& handle, std::string& value) {
  const bool hit = handle.get_state().stored;
  handle.count_read();
  if (hit) handle.read_value(value);
  return hit;
}

template <class Key>
std::optional<std::string> fetch_value(Key& handle) {
  std::optional<std::string> value(std::in_place);
  if (!fetch_value(handle, *value)) value.reset();
  return value;
}

template <class Key>
bool erase_if_stored(Key& handle) {
  const bool stored = handle.get_state().stored;
  // A hidden key too, so that it stays gone if the clock jumps back.
  if (handle.get_state().to_previous_entry().exists) {
    handle.commit_change(Op::del);
  } else {
    handle.supersede_foreign_loads();
  }
  handle.supersede_loads();
  return stored;
}

// A deadline of 0 stands for a zero TTL. A key that may be stale then becomes stale now.
inline KeyProperties resolve_zero_ttl(const KeyProperties& properties, OperationContext& context) {
  const bool is_stale_now = properties.deadline == 0 && properties.get_removal_time() != 0;
  return {is_stale_now ? context.get_time() : properties.deadline, properties.attributes};
}

template <class Key>
[[gnu::always_inline]] inline void put_value(Key& handle, std::string_view value,
                                             const KeyProperties& requested) {
  const KeyProperties properties = resolve_zero_ttl(requested, handle.get_context());
  if (handle.get_context().may_remove(properties.get_removal_time())) {
    erase_if_stored(handle);
  } else {
    handle.commit_change(Op::set, properties, value);
    handle.supersede_loads();
  }
}

template <class Key>
void update_properties(Key& handle, const KeyProperties& requested) {
  const KeyProperties properties = resolve_zero_ttl(requested, handle.get_context());
  const KeyState& state = handle.get_state();
  if (handle.get_context().may_remove(properties.get_removal_time())) {
    handle.commit_change(Op::del);
  } else if (properties.deadline != state.deadline || properties.attributes != state.attributes) {
    handle.commit_change(Op::expire, properties);
  }
}

// Returns what a set with `expiry` and `attributes` gives the key.
template <class Key>
KeyProperties resolve_properties(Expiry expiry, Attributes attributes, const Key& handle) {
  const bool keeps_attributes = !attributes && expiry.kind() == Expiry::Kind::keep;
  return {resolve_deadline(expiry, handle),
          keeps_attributes ? handle.get_state().attributes : attributes};
}

template <class Key>
std::optional<Item> fetch_item(Key& handle) {
  const KeyState& state = handle.get_state();
  std::optional<Item> item(Item{{}, to_time_point(state.deadline)});
  if (state.attributes) item->metadata = state.attributes.get_metadata();
  if (!fetch_value(handle, item->value)) item.reset();
  return item;
}

template <class Key>
ItemInfo describe_item(const Key& handle) {
  const KeyState& state = handle.get_state();
  return add_properties(ItemInfo{.value_size = state.value_size,
                                 .is_stale = handle.get_context().has_passed(state.deadline)},
                        {state.deadline, state.attributes});
}

}  // namespace ttlstore::store
