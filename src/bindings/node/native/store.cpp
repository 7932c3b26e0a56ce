// The methods that a batch does not have.
#include "base/scope_exit.hpp"
#include "bindings/common/names.hpp"
#include "bindings/common/snapshot_files.hpp"
#include "bindings/node/native/module.hpp"

namespace ttlstore::node {
namespace {

// Returns an operation that calls `function` with the store and `arguments`.
auto bind_store(auto function, auto... arguments) {
  return [function, ... arguments = std::move(arguments)](Store& store) {
    return std::invoke(function, store, arguments...);
  };
}

// A nested batch joins the outer one.
Napi::Value run_batch(Arguments arguments, Handle& handle) {
  const auto body = arguments[0].As<Napi::Function>();
  if (handle.batch != nullptr) return body({});
  Napi::Value result;
  handle.store.batch([&](Batch& batch) {
    handle.batch = &batch;
    const ScopeExit leave([&] { handle.batch = nullptr; });
    result = body({});
  });
  return result;
}

void define_maintenance(StoreMethods& methods) {
  const auto define = [&](const char* name, auto member) {
    methods.define(name, [member](Arguments) { return bind_store(member); });
  };
  define("size", &Store::size);
  define("clear", &Store::clear);
  define("sync", &Store::sync);
  define("checkpoint", &Store::checkpoint);
  define("removeExpired", &Store::remove_expired);
  define("compact", &Store::compact);
  define("promote", &Store::promote);
  define("stats", &Store::stats);
  define("close", &Store::close);
  methods.define("setLimits", [](Arguments arguments) {
    return bind_store(&Store::set_limits, to_limits(arguments[0]));
  });
  methods.define("dump", [](Arguments arguments) {
    return bind_store(bindings::dump_to_file, to_text(arguments[0], "path"));
  });
  methods.define("load", [](Arguments arguments) {
    return bind_store(bindings::load_from_file, to_text(arguments[0], "path"),
                      bindings::to_load_mode(to_text(arguments[1], "mode")));
  });
}

}  // namespace

Limits to_limits(Napi::Value options) {
  const auto convert = [&](const char* name, auto conversion) {
    const Napi::Value value = get_option(options, name);
    return value.IsUndefined() ? std::nullopt : std::optional(conversion(value, name));
  };
  return {convert("maxMemory", to_count),
          convert("maxDisk", to_count),
          convert("maxKeys", to_count),
          convert("eviction", to_text).transform(bindings::to_eviction),
          convert("logRetention", to_count),
          convert("purgeAfter", to_integer).transform([](std::int64_t count) {
            return std::chrono::milliseconds(count);
          })};
}

void define_store_calls(StoreMethods& methods) {
  methods.define_sync("batch", run_batch);
  methods.define("getMany", [](Arguments arguments) {
    return [keys = to_strings(arguments[0], "keys")](Store& store) { return store.get_many(keys); };
  });
  methods.define("scan", [](Arguments arguments) {
    return bind_store(&Store::scan, to_count(arguments[0], "cursor"),
                      Bytes(arguments[1], "pattern"), to_count(arguments[2], "count"));
  });
  methods.define("deleteMatching", [](Arguments arguments) {
    return bind_store(&Store::erase_matching, Bytes(arguments[0], "pattern"));
  });
  methods.define("openReader", [](Arguments arguments) {
    return bind_store(&Store::open_reader, Bytes(arguments[0], "key"), to_stale(arguments[1]));
  });
  methods.define("openWriter", [](Arguments arguments) {
    std::optional<std::uint64_t> size;
    if (!arguments[3].IsUndefined()) size = to_count(arguments[3], "size");
    return bind_store(&Store::open_writer, Bytes(arguments[0], "key"), to_expiry(arguments, 1),
                      size);
  });
  define_maintenance(methods);
}

}  // namespace ttlstore::node
