// The methods of Store that also work in a batch.
#include "bindings/common/names.hpp"
#include "bindings/python/native/module.hpp"

namespace ttlstore::python {
namespace {

// Runs a command that takes a key and `arguments`.
auto run_with_key(Handle& handle, nb::handle key, auto command, const auto&... arguments) {
  const Bytes key_bytes(key);
  return handle.run_command(
      [&](Commands& commands) { return std::invoke(command, commands, key_bytes, arguments...); });
}

void define_results(nb::module_& module) {
  nb::class_<Item>(module, "Item")
      .def_prop_ro("value", [](const Item& item) { return to_python(item.value); })
      .def_prop_ro("deadline", [](const Item& item) { return to_python(item.deadline); })
      .def_prop_ro("metadata", [](const Item& item) { return to_python(item.metadata); });
  nb::class_<ItemInfo>(module, "ItemInfo")
      .def_ro("value_size", &ItemInfo::value_size)
      .def_ro("is_stale", &ItemInfo::is_stale)
      .def_prop_ro("deadline", [](const ItemInfo& info) { return to_python(info.deadline); })
      .def_prop_ro("metadata", [](const ItemInfo& info) { return to_python(info.metadata); })
      .def_prop_ro("tags", [](const ItemInfo& info) { return to_python(info.tags); })
      .def_prop_ro("stale_for", [](const ItemInfo& info) { return to_python(info.stale_for); });
}

void define_reads(nb::class_<Handle>& store) {
  store.def(
      "get",
      [](Handle& handle, nb::handle key) {
        const nb::object value =
            read_item(handle, Bytes(key), [](nb::object bytes, std::string_view) { return bytes; });
        return value.is_valid() ? value : nb::none();
      },
      "key"_a);
  store.def(
      "get_item",
      [](Handle& handle, nb::handle key, bool stale) {
        return run_with_key(handle, key,
                            stale ? &Commands::get_stale : &Commands::get_with_deadline);
      },
      "key"_a, nb::kw_only(), "stale"_a = false);
  store.def(
      "get_info",
      [](Handle& handle, nb::handle key, bool stale) {
        return run_with_key(handle, key, &Commands::get_info, to_stale(stale));
      },
      "key"_a, nb::kw_only(), "stale"_a = false);
  store.def(
      "get_range",
      [](Handle& handle, nb::handle key, std::uint64_t offset, std::uint64_t length) {
        const Bytes key_bytes(key);
        return to_python(handle.run_command(
            [&](Commands& commands) { return commands.get_range(key_bytes, offset, length); },
            estimate_duration(length)));
      },
      "key"_a, "offset"_a, "length"_a);
  store.def("__contains__", [](Handle& handle, nb::handle key) {
    return run_with_key(handle, key, &Commands::contains);
  });
  store.def(
      "ttl",
      [](Handle& handle, nb::handle key) -> nb::object {
        const Ttl ttl = run_with_key(handle, key, &Commands::ttl);
        if (ttl.state == Ttl::State::absent) return nb::none();
        if (ttl.state == Ttl::State::expires) return to_python(ttl.left);
        return nb::float_(std::numeric_limits<double>::infinity());
      },
      "key"_a);
}

void define_writes(nb::class_<Handle>& store) {
  const nb::object keep_constant = nb::cast(ExpiryConstant::keep);
  store.def(
      "set",
      [](Handle& handle, nb::handle key, nb::handle value, nb::handle expiry, std::string_view when,
         nb::handle metadata, nb::handle tags, nb::handle stale_for) {
        const Bytes key_bytes(key), value_bytes(value), metadata_bytes(metadata);
        const SetOptions options{bindings::to_when(when), false, metadata_bytes,
                                 to_strings(tags, "tags"), to_milliseconds(stale_for)};
        return handle.run_command(
            [&, key_expiry = to_expiry(expiry)](Commands& commands) {
              return commands.set(key_bytes, value_bytes, key_expiry, options).applied;
            },
            estimate_duration(value_bytes.size()));
      },
      "key"_a, "value"_a, "expiry"_a = nb::none(), nb::kw_only(), "when"_a = "always",
      "metadata"_a = nb::bytes(""), "tags"_a = nb::tuple(), "stale_for"_a = 0);
  store.def(
      "compare_and_set",
      [](Handle& handle, nb::handle key, nb::handle expected, nb::handle value, nb::handle expiry) {
        std::optional<Bytes> expected_bytes;
        if (!expected.is_none()) expected_bytes.emplace(expected);
        return run_with_key(handle, key, &Commands::compare_and_set,
                            std::optional<std::string_view>(expected_bytes), Bytes(value),
                            to_expiry(expiry));
      },
      "key"_a, "expected"_a.none(), "value"_a, "expiry"_a.none() = keep_constant);
  store.def(
      "increment",
      [](Handle& handle, nb::handle key, std::int64_t amount, nb::handle expiry) {
        return run_with_key(handle, key, &Commands::increment, amount, to_expiry(expiry));
      },
      "key"_a, "amount"_a = 1, "expiry_if_new"_a = nb::none());
  store.def(
      "set_metadata",
      [](Handle& handle, nb::handle key, nb::handle metadata, nb::handle expiry) {
        return run_with_key(handle, key, &Commands::set_metadata, Bytes(metadata),
                            to_expiry(expiry));
      },
      "key"_a, "metadata"_a, "expiry"_a.none() = keep_constant);
  store.def(
      "expire",
      [](Handle& handle, nb::handle key, nb::handle expiry, bool nx, bool xx, bool gt, bool lt) {
        return run_with_key(handle, key, &Commands::expire, to_expiry(expiry),
                            ExpireOptions{nx, xx, gt, lt});
      },
      "key"_a, "expiry"_a.none(), nb::kw_only(), "nx"_a = false, "xx"_a = false, "gt"_a = false,
      "lt"_a = false);
  store.def(
      "persist",
      [](Handle& handle, nb::handle key) { return run_with_key(handle, key, &Commands::persist); },
      "key"_a);
  store.def(
      "get_and_renew",
      [](Handle& handle, nb::handle key, nb::handle expiry) {
        return to_python(run_with_key(handle, key, &Commands::get_and_renew, to_expiry(expiry)));
      },
      "key"_a, "expiry"_a.none());
  store.def(
      "get_and_erase",
      [](Handle& handle, nb::handle key) {
        return to_python(run_with_key(handle, key, &Commands::get_and_erase));
      },
      "key"_a);
  store.def(
      "erase",
      [](Handle& handle, nb::handle key) { return run_with_key(handle, key, &Commands::erase); },
      "key"_a);
  store.def(
      "erase_by_tag",
      [](Handle& handle, nb::handle tag) {
        const Bytes tag_bytes(tag);
        return handle.run_command(
            [&](Commands& commands) { return commands.erase_by_tag(tag_bytes); }, Duration::slow);
      },
      "tag"_a);
}

}  // namespace

void define_commands(nb::module_& module, nb::class_<Handle>& store) {
  define_results(module);
  define_reads(store);
  define_writes(store);
}

}  // namespace ttlstore::python
