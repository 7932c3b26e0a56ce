#include "bindings/python/native/module.hpp"

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace ttlstore::python;
  nb::set_leak_warnings(false);  // A daemon thread may hold a store at exit.
  module.attr("__version__") = ttlstore::version();
  define_errors(module);
  nb::enum_<ExpiryConstant>(module, "ExpiryConstant").value("KEEP", ExpiryConstant::keep);
  nb::class_<Handle> store(module, "Store", nb::is_weak_referenceable());
  define_commands(module, store);
  define_store_calls(module, store);
  define_streams(module, store);
  define_object_functions(module);
}
