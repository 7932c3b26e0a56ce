// The store-wide operations.
#include <vector>

#include "base/scope_exit.hpp"
#include "bindings/c/conversions.hpp"

using namespace ttlstore;
using namespace ttlstore::c;

const char* ttlstore_version() { return TTLSTORE_VERSION; }

ttlstore_status ttlstore_get_many(ttlstore_store* store, size_t count, const char* const* keys,
                                  const size_t* key_sizes, ttlstore_value* values) {
  return run_catching([&] {
    std::vector<OutputValue> outputs;
    std::vector<std::string_view> key_views;
    outputs.reserve(count);
    key_views.reserve(count);
    for (size_t index = 0; index < count; ++index) {
      outputs.emplace_back(require_non_null(values, "values") + index);
    }
    for (size_t index = 0; index < count; ++index) {
      key_views.push_back(to_view(require_non_null(keys, "keys")[index],
                                  require_non_null(key_sizes, "key_sizes")[index], "a key"));
    }
    auto found = get_store(store).get_many(key_views);
    for (size_t index = 0; index < count; ++index) outputs[index].assign(std::move(found[index]));
  });
}

ttlstore_status ttlstore_batch(ttlstore_store* store,
                               ttlstore_status (*body)(void*, ttlstore_store*), void* context) {
  return run_catching([&] {
    require_non_null(body, "body");
    get_store(store).batch([&](Batch& batch) {
      ttlstore_store borrowed(batch);
      check_callback_status(body(context, &borrowed));
    });
  });
}

ttlstore_status ttlstore_get_or_compute(ttlstore_store* store, const void* key, size_t key_size,
                                        ttlstore_status (*loader)(void*, ttlstore_value*),
                                        void* context, ttlstore_expiry expiry,
                                        ttlstore_expiry absent_expiry, ttlstore_value* value) {
  return ttlstore_get_or_compute_with_attributes(store, key, key_size, loader, context, expiry,
                                                 absent_expiry, nullptr, 0, value);
}

ttlstore_status ttlstore_get_or_compute_with_attributes(
    ttlstore_store* store, const void* key, size_t key_size,
    ttlstore_status (*loader)(void*, ttlstore_value*), void* context, ttlstore_expiry expiry,
    ttlstore_expiry absent_expiry, const ttlstore_attributes* attributes, int32_t flags,
    ttlstore_value* value) {
  const auto load = [&]() -> std::optional<std::string> {
    ttlstore_value loaded{};
    const ScopeExit release([&] { ttlstore_value_free(&loaded); });
    const ttlstore_status status = loader(context, &loaded);
    if (status == TTLSTORE_UNMET) return std::nullopt;
    check_callback_status(status);
    if (loaded.data == nullptr)
      throw_invalid_argument("loader", "set no value; see ttlstore_value_assign()");
    return std::string(loaded.data, loaded.size);
  };
  return run_catching([&] {
    OutputValue out(value);
    require_non_null(loader, "loader");
    check_flags(flags, TTLSTORE_STALE_WHILE_REVALIDATE, "flags");
    SetOptions fields = from_c(attributes);
    const ComputeOptions options{fields.metadata,
                                 std::move(fields.tags),
                                 fields.stale_for,
                                 (flags & TTLSTORE_STALE_IF_ERROR) != 0,
                                 (flags & TTLSTORE_STALE_WHILE_REVALIDATE) != 0,
                                 from_c(absent_expiry)};
    return out.assign(get_store(store).get_or_compute(to_view(key, key_size, "key"), load,
                                                      from_c(expiry), options));
  });
}

ttlstore_status ttlstore_scan(ttlstore_store* store, uint64_t* cursor, const char* pattern,
                              size_t count, ttlstore_status (*visitor)(void*, const char*, size_t),
                              void* context) {
  return run_catching([&] {
    require_non_null(visitor, "visitor");
    const ScanPage page = get_store(store).scan(*require_non_null(cursor, "cursor"),
                                                require_non_null(pattern, "pattern"), count);
    for (const std::string& key : page.keys)
      check_callback_status(visitor(context, key.c_str(), key.size()));
    *cursor = page.cursor;
  });
}

ttlstore_status ttlstore_erase_matching(ttlstore_store* store, const char* pattern,
                                        uint64_t* erased) {
  return run_catching([&] {
    const uint64_t count = get_store(store).erase_matching(require_non_null(pattern, "pattern"));
    if (erased != nullptr) *erased = count;
  });
}

ttlstore_status ttlstore_size(ttlstore_store* store, uint64_t* keys) {
  return run_catching([&] { *require_non_null(keys, "keys") = get_store(store).size(); });
}

ttlstore_status ttlstore_clear(ttlstore_store* store) {
  return run_catching([&] { get_store(store).clear(); });
}

ttlstore_status ttlstore_sync(ttlstore_store* store) {
  return run_catching([&] { get_store(store).sync(); });
}

ttlstore_status ttlstore_compact(ttlstore_store* store) {
  return run_catching([&] { get_store(store).compact(); });
}

ttlstore_status ttlstore_promote(ttlstore_store* store) {
  return run_catching([&] { return get_store(store).promote(); });
}

ttlstore_status ttlstore_get_stats(ttlstore_store* store, ttlstore_stats* stats, size_t size) {
  return run_catching([&] {
    require_non_null(stats, "stats");
    const Stats current = get_store(store).stats();
    copy_out({.keys = current.keys,
              .expires = current.expires,
              .data_bytes = current.data_bytes,
              .expired_keys = current.expired_keys,
              .evicted_keys = current.evicted_keys,
              .sequence = current.sequence,
              .used_disk = current.used_disk,
              .log_bytes = current.log_bytes,
              .cold_bytes = current.cold_bytes,
              .retained_log_bytes = current.retained_log_bytes,
              .overdue_keys = current.overdue_keys,
              .compression_ratio = current.compression_ratio,
              .max_disk = current.max_disk,
              .max_keys = current.max_keys,
              .log_retention = current.log_retention,
              .eviction = static_cast<int32_t>(current.eviction),
              .is_replica = current.role == Role::replica,
              .lag_records = current.lag_records,
              .lag_ms = current.lag.count(),
              .time_in_doubt = current.time_in_doubt,
              .clock_unset = current.clock_unset,
              .max_memory = current.max_memory,
              .used_memory = current.used_memory,
              .hot_keys = current.hot_keys,
              .demoted_keys = current.demoted_keys,
              .keyspace_hits = current.keyspace_hits,
              .hot_hits = current.hot_hits,
              .cold_hits = current.cold_hits,
              .keyspace_misses = current.keyspace_misses,
              .checkpoints = current.checkpoints,
              .torn_log_bytes = current.torn_log_bytes,
              .purge_after_ms = current.purge_after.count()},
             stats, size);
  });
}

ttlstore_status ttlstore_background_error(ttlstore_store* store, ttlstore_value* message) {
  return run_catching([&] {
    OutputValue out(message);
    std::string latest = get_store(store).stats().background_error;
    return !latest.empty() && out.assign(std::move(latest));
  });
}
