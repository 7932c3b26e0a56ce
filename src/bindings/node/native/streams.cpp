// ValueReader and ValueWriter.
#include "bindings/node/native/method_table.hpp"

namespace ttlstore::node {

Napi::Value to_js(Napi::Env env, ValueReader reader) {
  const Napi::Value info = to_js(env, reader.info());
  MethodTable methods(env, std::move(reader));
  methods.get_object().Set("info", info);
  methods.define_release();
  methods.define_async("read", [](Arguments arguments) {
    const auto buffer = arguments[1].As<Napi::Buffer<char>>();
    return [offset = to_count(arguments[0], "offset"),
            target = std::span(buffer.Data(), buffer.Length())](const ValueReader& source) {
      return std::uint64_t{source.read(offset, target)};
    };
  });
  return methods.get_object();
}

// The caller starts a call only after the previous one has ended.
Napi::Value to_js(Napi::Env env, ValueWriter writer) {
  MethodTable methods(env, std::move(writer));
  methods.define_release();
  methods.define_async("write", [](Arguments arguments) {
    return [bytes = Bytes(arguments[0], "chunk")](ValueWriter& target) { target.write(bytes); };
  });
  methods.define_async("commit", [](Arguments arguments) {
    return [options = AttributeOptions(arguments[0])](ValueWriter& target) {
      return target.commit(options.to_set_options());
    };
  });
  return methods.get_object();
}

}  // namespace ttlstore::node
