// The methods of Store that a batch does not have.
#include <nanobind/stl/filesystem.h>

#include "bindings/common/names.hpp"
#include "bindings/common/snapshot_files.hpp"
#include "bindings/python/native/module.hpp"

namespace ttlstore::python {
namespace {

using std::filesystem::path;

// Removes the limits from `settings`.
Limits extract_limits(const nb::dict& settings) {
  const auto extract = [&](const char* name, auto convert) {
    const nb::object value = settings.attr("pop")(name, nb::none());
    return value.is_none() ? std::nullopt : std::optional(convert(value));
  };
  const auto extract_count = [&](const char* name) {
    return extract(name, [name](nb::handle value) {
      std::uint64_t count = 0;
      if (nb::try_cast(value, count)) return count;
      nb::raise_type_error("%s must be an int from 0 to 2**64 - 1", name);
    });
  };
  const Limits limits{
      extract_count("max_memory"),
      extract_count("max_disk"),
      extract_count("max_keys"),
      extract("eviction", [](nb::handle name) { return bindings::to_eviction(Bytes(name)); }),
      extract_count("log_retention"),
      extract("purge_after", to_milliseconds)};
  for (const auto [name, value] : settings)
    nb::raise_type_error("unexpected keyword argument %s", nb::repr(name).c_str());
  return limits;
}

void open_handle(Handle* handle, const path& directory, std::string_view sync, bool read_only,
                 bool create_if_missing, const nb::kwargs& settings) {
  Options options = bindings::make_options(extract_limits(settings));
  options.sync = bindings::to_sync(sync);
  options.read_only = read_only;
  options.create_if_missing = create_if_missing;
  new (handle) Handle(run_native(Duration::slow, [&] { return Store::open(directory, options); }));
}

nb::object get_or_compute(Handle& handle, nb::handle key, const nb::callable& loader,
                          nb::handle expiry, nb::handle metadata, nb::handle tags,
                          nb::handle stale_for, bool stale_if_error, bool stale_while_revalidate,
                          nb::handle absent_expiry) {
  const Bytes key_bytes(key), metadata_bytes(metadata);
  const ComputeOptions options{metadata_bytes, to_strings(tags, "tags"), to_milliseconds(stale_for),
                               stale_if_error, stale_while_revalidate,   to_expiry(absent_expiry)};
  const Expiry key_expiry = to_expiry(expiry);
  std::exception_ptr interrupt;  // Such as KeyboardInterrupt, which stale_if_error must not hide.
  const auto call_loader = [&]() -> std::optional<std::string> {
    try {
      const nb::object loaded = loader();
      if (loaded.is_none()) return std::nullopt;
      return std::string(Bytes(loaded));
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception))
        interrupt = std::make_exception_ptr(LoaderException(error));
      throw LoaderException(error);
    }
  };
  std::optional<std::string> value;
  {
    Store& store = handle.get_store();
    GilRelease release(Duration::brief);
    value = store.get_or_compute(
        key_bytes, [&] { return release.call_python(call_loader); }, key_expiry, options);
  }
  if (interrupt) std::rethrow_exception(interrupt);
  return to_python(value);
}

nb::dict get_stats(Handle& handle) {
  nb::dict result;
  bindings::visit_stats(handle.run_on_store(&Store::stats),
                        [&]<class T>(const char* name, T value) {
                          if constexpr (std::is_same_v<T, std::chrono::milliseconds>) {
                            result[name] = to_python(value);
                          } else {
                            result[name] = value;
                          }
                        });
  return result;
}

void define_batches(nb::module_& module, nb::class_<Handle>& store) {
  nb::class_<BatchContext>(module, "BatchContext")
      .def("__enter__", &BatchContext::begin)
      .def("__exit__", [](BatchContext& context, const nb::args& exception) {
        context.end(exception[0].is_none());
      });
  store.def(
      "batch", [](Handle& handle) { return new BatchContext(handle); }, nb::keep_alive<0, 1>());
  store.def("run_batch", &Handle::run_batch, "body"_a);
  store.def_prop_ro("is_in_batch", &Handle::is_in_batch);
}

void define_maintenance(nb::class_<Handle>& store) {
  const auto define = [&](const char* name, auto member) {
    store.def(name, [member](Handle& handle) { return handle.run_on_store(member); });
  };
  define("size", &Store::size);
  define("clear", &Store::clear);
  define("sync", &Store::sync);
  define("checkpoint", &Store::checkpoint);
  define("remove_expired", &Store::remove_expired);
  define("compact", &Store::compact);
  define("promote", &Store::promote);
  define("close", &Store::close);
  store.def("stats", get_stats);
  store.def("set_limits", [](Handle& handle, const nb::kwargs& settings) {
    handle.run_on_store(
        [limits = extract_limits(settings)](Store& target) { target.set_limits(limits); });
  });
  store.def(
      "dump",
      [](Handle& handle, const path& file) {
        return handle.run_on_store(
            [&](Store& source) { return bindings::dump_to_file(source, file); });
      },
      "path"_a);
  store.def(
      "load",
      [](Handle& handle, const path& file, std::string_view mode) {
        return handle.run_on_store([&](Store& target) {
          return bindings::load_from_file(target, file, bindings::to_load_mode(mode));
        });
      },
      "path"_a, "mode"_a = "merge");
}

}  // namespace

void define_store_calls(nb::module_& module, nb::class_<Handle>& store) {
  module.attr("UNLIMITED") = unlimited;
  store.def("__init__", open_handle, "directory"_a, nb::kw_only(), "sync"_a = "everysec",
            "read_only"_a = false, "create_if_missing"_a = true, "limits"_a);
  store.def("__enter__", [](nb::object self) { return self; });
  store.def("__exit__",
            [](Handle& handle, const nb::args&) { handle.run_on_store(&Store::close); });
  store.def("get_or_compute", get_or_compute, "key"_a, "loader"_a, "expiry"_a = nb::none(),
            nb::kw_only(), "metadata"_a = nb::bytes(""), "tags"_a = nb::tuple(), "stale_for"_a = 0,
            "stale_if_error"_a = false, "stale_while_revalidate"_a = false, "absent_expiry"_a = 5);
  store.def(
      "get_many",
      [](Handle& handle, nb::handle keys) {
        const std::vector<std::string> key_list = to_strings(keys, "keys");
        return to_python(
            handle.run_on_store([&](Store& source) { return source.get_many(key_list); },
                                estimate_duration(key_list.size() * 1_KiB)));
      },
      "keys"_a);
  store.def(
      "scan",
      [](Handle& handle, std::uint64_t cursor, nb::handle pattern, std::size_t count) {
        const Bytes glob(pattern);
        const ScanPage page =
            handle.run_on_store([&](Store& source) { return source.scan(cursor, glob, count); });
        return nb::make_tuple(page.cursor, to_python(page.keys));
      },
      "cursor"_a = 0, "pattern"_a = "*", "count"_a = 256);
  store.def(
      "erase_matching",
      [](Handle& handle, nb::handle pattern) {
        const Bytes glob(pattern);
        return handle.run_on_store([&](Store& target) { return target.erase_matching(glob); });
      },
      "pattern"_a);
  define_batches(module, store);
  define_maintenance(store);
}

}  // namespace ttlstore::python
