#include "bindings/node/native/module.hpp"

#include "bindings/common/names.hpp"

namespace ttlstore::node {
namespace {

// Takes the directory and the options.
Napi::Value open_store(Arguments arguments) {
  const Napi::Value settings = arguments[1];
  Options options = bindings::make_options(to_limits(settings));
  if (const Napi::Value mode = get_option(settings, "sync"); !mode.IsUndefined())
    options.sync = bindings::to_sync(to_text(mode, "sync"));
  options.read_only = get_option(settings, "readOnly").ToBoolean();
  if (const Napi::Value creates = get_option(settings, "createIfMissing"); !creates.IsUndefined())
    options.create_if_missing = creates.ToBoolean();

  StoreMethods methods(arguments.Env(), {Store::open(to_text(arguments[0], "directory"), options)});
  define_commands(methods);
  define_store_calls(methods);
  define_get_or_compute(methods);
  // For the scratch calls. The other members of the object keep it alive.
  methods.get_object().Set(
      "handle", Napi::External<Handle>::New(arguments.Env(), methods.get_target().get()));
  return methods.get_object();
}

}  // namespace
}  // namespace ttlstore::node

NAPI_MODULE_INIT() {
  const Napi::Object object(env, exports);
  object.Set("open", ttlstore::node::make_function(env, ttlstore::node::open_store));
  ttlstore::node::define_scratch_calls(object);
  return exports;
}
