// The parts of the module ttlstore._native. _native.pyi documents them.
#pragma once

#include "bindings/python/native/handle.hpp"

namespace ttlstore::python {

using namespace nb::literals;

// An exception from a loader. Unlike nb::python_error, several threads can raise it.
struct LoaderException {
  explicit LoaderException(const nb::python_error& error);

  std::shared_ptr<PyObject> value;
};

void define_errors(nb::module_& module);
void define_commands(nb::module_& module, nb::class_<Handle>& store);
void define_store_calls(nb::module_& module, nb::class_<Handle>& store);
void define_streams(nb::module_& module, nb::class_<Handle>& store);
void define_object_functions(nb::module_& module);

[[nodiscard]] inline Stale to_stale(bool includes_stale) {
  return includes_stale ? Stale::include : Stale::exclude;
}

// Calls `convert(bytes object, metadata)` with one version of the key, or returns null on a miss.
nb::object read_item(Handle& handle, std::string_view key, auto convert) {
  if (handle.is_in_batch()) {
    const auto item =
        handle.run_command([&](Commands& commands) { return commands.get_with_deadline(key); });
    return item ? convert(to_python(item->value), item->metadata) : nb::object();
  }
  const auto reader =
      handle.run_on_store([&](Store& store) { return store.open_reader(key); }, Duration::brief);
  return reader ? convert(read_bytes(*reader), reader->info().metadata) : nb::object();
}

}  // namespace ttlstore::python
