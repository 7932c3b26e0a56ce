// The single-key commands.
#include "bindings/c/conversions.hpp"

using namespace ttlstore;
using namespace ttlstore::c;

// This and ttlstore_get() are flattened, because optimizing for size would not inline the
// conversions.
[[gnu::flatten]] ttlstore_status ttlstore_set(ttlstore_store* store, const void* key,
                                              size_t key_size, const void* value, size_t value_size,
                                              ttlstore_expiry expiry) {
  static constexpr SetOptions kDefaultOptions;
  return run_catching([&] {
    get_commands(store).set(to_view(key, key_size, "key"), to_view(value, value_size, "value"),
                            from_c(expiry), kDefaultOptions);
  });
}

ttlstore_status ttlstore_set_when(ttlstore_store* store, const void* key, size_t key_size,
                                  const void* value, size_t value_size, ttlstore_expiry expiry,
                                  int32_t when, ttlstore_value* previous) {
  return run_catching([&] {
    std::optional<OutputValue> out;
    if (previous != nullptr) out.emplace(previous);
    SetResult result = get_commands(store).set(
        to_view(key, key_size, "key"), to_view(value, value_size, "value"), from_c(expiry),
        {to_enum(When::present, when, "when"), out.has_value()});
    if (out) out->assign(std::move(result.previous));
    return result.applied;
  });
}

ttlstore_status ttlstore_compare_and_set(ttlstore_store* store, const void* key, size_t key_size,
                                         const void* expected, size_t expected_size,
                                         const void* value, size_t value_size,
                                         ttlstore_expiry expiry) {
  return run_catching([&] {
    std::optional<std::string_view> expected_value = to_view(expected, expected_size, "expected");
    if (expected == nullptr) expected_value.reset();
    return get_commands(store).compare_and_set(to_view(key, key_size, "key"), expected_value,
                                               to_view(value, value_size, "value"), from_c(expiry));
  });
}

ttlstore_status ttlstore_increment(ttlstore_store* store, const void* key, size_t key_size,
                                   int64_t amount, ttlstore_expiry expiry_if_new, int64_t* sum) {
  return run_catching([&] {
    const int64_t result =
        get_commands(store).increment(to_view(key, key_size, "key"), amount, from_c(expiry_if_new));
    if (sum != nullptr) *sum = result;
  });
}

[[gnu::flatten]] ttlstore_status ttlstore_get(ttlstore_store* store, const void* key,
                                              size_t key_size, ttlstore_value* value) {
  return run_catching([&] {
    OutputValue out(value);
    return get_commands(store).get_into(to_view(key, key_size, "key"), out.get_buffer()) &&
           out.publish_buffer();
  });
}

ttlstore_status ttlstore_get_with_deadline(ttlstore_store* store, const void* key, size_t key_size,
                                           ttlstore_value* value, int64_t* deadline_ms) {
  return run_catching([&] {
    OutputValue out(value);
    require_non_null(deadline_ms, "deadline_ms");
    auto item = get_commands(store).get_with_deadline(to_view(key, key_size, "key"));
    if (!item) return false;
    *deadline_ms = to_c(item->deadline);
    return out.assign(std::move(item->value));
  });
}

ttlstore_status ttlstore_get_range(ttlstore_store* store, const void* key, size_t key_size,
                                   uint64_t offset, uint64_t length, ttlstore_value* value) {
  return run_catching([&] {
    OutputValue out(value);
    return out.assign(get_commands(store).get_range(to_view(key, key_size, "key"), offset, length));
  });
}

ttlstore_status ttlstore_get_and_renew(ttlstore_store* store, const void* key, size_t key_size,
                                       ttlstore_expiry expiry, ttlstore_value* value) {
  return run_catching([&] {
    OutputValue out(value);
    return out.assign(
        get_commands(store).get_and_renew(to_view(key, key_size, "key"), from_c(expiry)));
  });
}

ttlstore_status ttlstore_get_and_erase(ttlstore_store* store, const void* key, size_t key_size,
                                       ttlstore_value* value) {
  return run_catching([&] {
    OutputValue out(value);
    return out.assign(get_commands(store).get_and_erase(to_view(key, key_size, "key")));
  });
}

ttlstore_status ttlstore_contains(ttlstore_store* store, const void* key, size_t key_size) {
  return run_catching([&] { return get_commands(store).contains(to_view(key, key_size, "key")); });
}

ttlstore_status ttlstore_erase(ttlstore_store* store, const void* key, size_t key_size) {
  return run_catching([&] { return get_commands(store).erase(to_view(key, key_size, "key")); });
}

ttlstore_status ttlstore_expire(ttlstore_store* store, const void* key, size_t key_size,
                                ttlstore_expiry expiry, int32_t conditions) {
  return run_catching([&] {
    check_flags(conditions, TTLSTORE_EXPIRE_LT, "conditions");
    const auto has_flag = [&](int32_t flag) { return (conditions & flag) != 0; };
    return get_commands(store).expire(to_view(key, key_size, "key"), from_c(expiry),
                                      {.nx = has_flag(TTLSTORE_EXPIRE_NX),
                                       .xx = has_flag(TTLSTORE_EXPIRE_XX),
                                       .gt = has_flag(TTLSTORE_EXPIRE_GT),
                                       .lt = has_flag(TTLSTORE_EXPIRE_LT)});
  });
}

ttlstore_status ttlstore_persist(ttlstore_store* store, const void* key, size_t key_size) {
  return run_catching([&] { return get_commands(store).persist(to_view(key, key_size, "key")); });
}

ttlstore_status ttlstore_ttl(ttlstore_store* store, const void* key, size_t key_size,
                             int64_t* left_ms) {
  return run_catching([&] {
    using State = Ttl::State;
    require_non_null(left_ms, "left_ms");
    const Ttl ttl = get_commands(store).ttl(to_view(key, key_size, "key"));
    if (ttl.state == State::absent) return false;
    *left_ms = ttl.state == State::expires ? ttl.left.count() : int64_t{TTLSTORE_NO_DEADLINE};
    return true;
  });
}

ttlstore_status ttlstore_value_assign(ttlstore_value* value, const void* data, size_t size) {
  return run_catching([&] {
    OutputValue out(value);
    out.get_buffer() = to_view(data, size, "data");
    out.publish_buffer();
  });
}

void ttlstore_value_free(ttlstore_value* value) {
  if (value != nullptr) delete static_cast<std::string*>(std::exchange(*value, {}).memory);
}
