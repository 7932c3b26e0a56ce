// Stores Python objects for Cache. A str key, and a bytes, str or int value, is stored as other
// languages expect it, and the key's metadata has the value's type.
#include <cmath>

#include "base/text.hpp"
#include "bindings/python/native/data_codec.hpp"
#include "bindings/python/native/module.hpp"

namespace ttlstore::python {
namespace {

constexpr char kDataKeyPrefix = '\xff';  // UTF-8 never has this byte.
constexpr std::string_view kTextType = "py.str";
constexpr std::string_view kIntegerType = "py.int";
constexpr std::string_view kDataType = "py.data";

Pickle to_pickle(bool is_allowed) { return is_allowed ? Pickle::allow : Pickle::reject; }

// As in a dict, an integral float is the same key as the int.
std::string encode_key(nb::handle key, bool pickle) {
  std::string bytes;
  if (PyUnicode_CheckExact(key.ptr())) {
    append_text(bytes, key);
    return bytes;
  }
  const bool is_integral =
      PyFloat_CheckExact(key.ptr()) && std::fmod(PyFloat_AsDouble(key.ptr()), 1) == 0;
  bytes += kDataKeyPrefix;
  append_data(bytes, is_integral ? nb::int_(key) : key, to_pickle(pickle));
  return bytes;
}

nb::object decode_key(nb::handle object, bool pickle) {
  const Bytes holder(object);
  const std::string_view bytes = holder;
  return bytes.starts_with(kDataKeyPrefix) ? decode_data(bytes.substr(1), to_pickle(pickle))
                                           : decode_text(bytes);
}

// A value with any other metadata is bytes.
nb::object decode_value(nb::object bytes, std::string_view metadata, bool pickle) {
  if (metadata == kTextType) return decode_text(Bytes(bytes));
  if (metadata == kDataType) return decode_data(Bytes(bytes), to_pickle(pickle));
  if (metadata != kIntegerType) return bytes;
  const std::optional<std::int64_t> number = parse_int64(Bytes(bytes));
  if (!number) throw nb::value_error("the stored int is not a decimal 64-bit integer");
  return nb::int_(*number);
}

// Returns the metadata. A bytes value has none, and is not copied to `out`.
std::string_view encode_value(std::string& out, nb::handle value, bool pickle) {
  if (PyBytes_CheckExact(value.ptr())) return {};
  if (PyUnicode_CheckExact(value.ptr())) {
    append_text(out, value);
    return kTextType;
  }
  if (std::int64_t number = 0; PyLong_CheckExact(value.ptr()) && nb::try_cast(value, number)) {
    out = std::to_string(number);
    return kIntegerType;
  }
  append_data(out, value, to_pickle(pickle));
  return kDataType;
}

nb::object get_object(Handle& handle, nb::handle key, nb::handle fallback, bool pickle) {
  const nb::object value =
      read_item(handle, encode_key(key, pickle), [&](nb::object bytes, std::string_view metadata) {
        return decode_value(std::move(bytes), metadata, pickle);
      });
  return value.is_valid() ? value : nb::borrow(fallback);
}

bool set_object(Handle& handle, nb::handle key, nb::handle value, nb::handle expiry, nb::handle tag,
                bool only_if_absent, bool pickle) {
  const std::string key_bytes = encode_key(key, pickle);
  std::string encoded;
  SetOptions options{.when = only_if_absent ? When::absent : When::always,
                     .metadata = encode_value(encoded, value, pickle)};
  if (!tag.is_none()) options.tags.push_back(encode_key(tag, pickle));
  const std::string_view bytes =
      options.metadata.empty() ? std::string_view(Bytes(value)) : encoded;
  return handle.run_command(
      [&, key_expiry = to_expiry(expiry)](Commands& commands) {
        return commands.set(key_bytes, bytes, key_expiry, options).applied;
      },
      estimate_duration(bytes.size()));
}

}  // namespace

void define_object_functions(nb::module_& module) {
  module.attr("DATA_TYPE") = to_python(kDataType);
  module.def("get_object", get_object, "store"_a, "key"_a.none(), "default"_a.none(), "pickle"_a);
  module.def("set_object", set_object, "store"_a, "key"_a.none(), "value"_a.none(),
             "expiry"_a.none(), "tag"_a.none(), "only_if_absent"_a, "pickle"_a);
  module.def(
      "encode_key", [](nb::handle key, bool pickle) { return to_python(encode_key(key, pickle)); },
      "key"_a.none(), "pickle"_a);
  module.def("decode_key", decode_key, "data"_a, "pickle"_a);
  module.def(
      "encode_data",
      [](nb::handle value, bool pickle) {
        std::string bytes;
        append_data(bytes, value, to_pickle(pickle));
        return to_python(bytes);
      },
      "value"_a.none(), "pickle"_a);
  module.def(
      "decode_value",
      [](const nb::bytes& bytes, nb::handle metadata, bool pickle) {
        return decode_value(bytes, Bytes(metadata), pickle);
      },
      "data"_a, "metadata"_a, "pickle"_a);
}

}  // namespace ttlstore::python
