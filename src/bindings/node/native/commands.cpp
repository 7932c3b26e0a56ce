// The methods that also work in a batch.
#include "bindings/node/native/module.hpp"

namespace ttlstore::node {
namespace {

// Returns an operation that calls `command` with the key in the first argument, and then `rest`.
auto bind_command(Arguments arguments, auto command, auto... rest) {
  return [command, key = Bytes(arguments[0], "key"), ... rest = std::move(rest)](
             Commands& commands) { return std::invoke(command, commands, key, rest...); };
}

Napi::Value get_string(Arguments arguments, Handle& handle) {
  const auto to_string = [&](std::string_view bytes) {
    return Napi::String::New(arguments.Env(), bytes.data(), bytes.size());
  };
  const Bytes key(arguments[0], "key");
  if (handle.batch != nullptr) {
    if (const std::optional<std::string> value = handle.batch->get(key)) return to_string(*value);
  } else if (const std::optional<ValueView> view = handle.store.get_view(key)) {
    return to_string(view->bytes());
  }
  return arguments.Env().Undefined();
}

void define_reads(StoreMethods& methods) {
  methods.define("getItem", [](Arguments arguments) {
    const bool includes_stale = to_stale(arguments[1]) == Stale::include;
    return bind_command(arguments,
                        includes_stale ? &Commands::get_stale : &Commands::get_with_deadline);
  });
  methods.define("getInfo", [](Arguments arguments) {
    return bind_command(arguments, &Commands::get_info, to_stale(arguments[1]));
  });
  methods.define("getRange", [](Arguments arguments) {
    return bind_command(arguments, &Commands::get_range, to_count(arguments[1], "offset"),
                        to_count(arguments[2], "length"));
  });
  methods.define("has",
                 [](Arguments arguments) { return bind_command(arguments, &Commands::contains); });
  methods.define("ttl",
                 [](Arguments arguments) { return bind_command(arguments, &Commands::ttl); });
}

void define_writes(StoreMethods& methods) {
  methods.define("set", [](Arguments arguments) {
    return [key = Bytes(arguments[0], "key"), value = Bytes(arguments[1], "value"),
            expiry = to_expiry(arguments, 2),
            options = AttributeOptions(arguments[4])](Commands& commands) {
      return commands.set(key, value, expiry, options.to_set_options()).applied;
    };
  });
  methods.define("compareAndSet", [](Arguments arguments) {
    std::optional<Bytes> expected;
    if (!arguments[1].IsUndefined()) expected.emplace(arguments[1], "expected");
    return bind_command(arguments, &Commands::compare_and_set, std::move(expected),
                        Bytes(arguments[2], "value"), to_expiry(arguments, 3));
  });
  methods.define("increment", [](Arguments arguments) {
    return bind_command(arguments, &Commands::increment, to_integer(arguments[1], "amount"),
                        to_expiry(arguments, 2));
  });
  methods.define("setMetadata", [](Arguments arguments) {
    return bind_command(arguments, &Commands::set_metadata, Bytes(arguments[1], "metadata"),
                        to_expiry(arguments, 2));
  });
  methods.define("expire", [](Arguments arguments) {
    const auto is_set = [&](const char* name) -> bool {
      return get_option(arguments[3], name).ToBoolean();
    };
    return bind_command(arguments, &Commands::expire, to_expiry(arguments, 1),
                        ExpireOptions{is_set("nx"), is_set("xx"), is_set("gt"), is_set("lt")});
  });
  methods.define("getAndRenew", [](Arguments arguments) {
    return bind_command(arguments, &Commands::get_and_renew, to_expiry(arguments, 1));
  });
  methods.define("persist",
                 [](Arguments arguments) { return bind_command(arguments, &Commands::persist); });
  methods.define("getAndDelete", [](Arguments arguments) {
    return bind_command(arguments, &Commands::get_and_erase);
  });
  methods.define("delete",
                 [](Arguments arguments) { return bind_command(arguments, &Commands::erase); });
  methods.define("deleteByTag", [](Arguments arguments) {
    return [tag = Bytes(arguments[0], "tag")](Commands& commands) {
      return commands.erase_by_tag(tag);
    };
  });
}

}  // namespace

void define_commands(StoreMethods& methods) {
  define_reads(methods);
  define_writes(methods);
  methods.define_sync("getString", &get_string);
}

}  // namespace ttlstore::node
