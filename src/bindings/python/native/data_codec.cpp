#include "bindings/python/native/data_codec.hpp"

#include <algorithm>
#include <bit>

#include "base/coding.hpp"

namespace ttlstore::python {
namespace {

constexpr int kMaxDepth = 100;

enum class Type : char {
  none = 'N',
  true_value = 'T',
  false_value = 'F',
  integer = 'i',
  long_integer = 'I',
  real = 'f',
  text = 's',
  bytes = 'b',
  byte_array = 'B',
  tuple = '(',
  list = '[',
  dict = '{',
  set = '<',
  frozen_set = '>',
  pickle = 'P'
};

// Thrown for an object that only pickle can store.
struct NotPlainData {
  std::string description;
};

void append_sized(std::string& out, Type type, std::string_view bytes) {
  out += std::to_underlying(type);
  append_varint(out, bytes.size());
  out += bytes;
}

void append_integer(std::string& out, nb::handle object) {
  int overflow = 0;
  const std::int64_t number = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
  if (overflow != 0)
    return append_sized(out, Type::long_integer,
                        Bytes(take_result(PyNumber_ToBase(object.ptr(), 16))));
  out += std::to_underlying(Type::integer);
  append_varint(
      out, (static_cast<std::uint64_t>(number) << 1) ^ static_cast<std::uint64_t>(number >> 63));
}

void append_plain(std::string& out, nb::handle object, int depth);

void append_container(std::string& out, Type type, nb::handle container, int depth) {
  if (depth == kMaxDepth) throw NotPlainData{"a container that is nested over 100 deep"};
  // The copy stays the same while another thread changes the container.
  const nb::tuple elements(type == Type::dict ? take_result(PyDict_Items(container.ptr()))
                                              : nb::borrow(container));
  out += std::to_underlying(type);
  append_varint(out, elements.size());
  std::vector<std::string> members;
  for (const nb::handle element : elements) {
    if (type == Type::dict) {
      for (const nb::handle part : nb::borrow<nb::tuple>(element))
        append_plain(out, part, depth + 1);
    } else {
      const bool is_set = type == Type::set || type == Type::frozen_set;
      append_plain(is_set ? members.emplace_back() : out, element, depth + 1);
    }
  }
  std::ranges::sort(members);
  for (const std::string& member : members) out += member;
}

void append_plain(std::string& out, nb::handle object, int depth) {
  const PyTypeObject* type = Py_TYPE(object.ptr());
  if (type == &PyLong_Type) return append_integer(out, object);
  if (type == &PyBytes_Type) return append_sized(out, Type::bytes, Bytes(object));
  if (type == &PyByteArray_Type) return append_sized(out, Type::byte_array, Bytes(object));
  if (type == &PyTuple_Type) return append_container(out, Type::tuple, object, depth);
  if (type == &PyList_Type) return append_container(out, Type::list, object, depth);
  if (type == &PyDict_Type) return append_container(out, Type::dict, object, depth);
  if (type == &PySet_Type) return append_container(out, Type::set, object, depth);
  if (type == &PyFrozenSet_Type) return append_container(out, Type::frozen_set, object, depth);
  if (type == &PyUnicode_Type) {
    std::string text;
    append_text(text, object);
    append_sized(out, Type::text, text);
  } else if (type == &PyFloat_Type) {
    out += std::to_underlying(Type::real);
    append_fixed(out, std::bit_cast<std::uint64_t>(PyFloat_AsDouble(object.ptr())));
  } else if (type == &PyBool_Type) {
    out += std::to_underlying(object.ptr() == Py_True ? Type::true_value : Type::false_value);
  } else if (object.is_none()) {
    out += std::to_underlying(Type::none);
  } else {
    throw NotPlainData{std::string("an object of type ") + nb::type_name(object.type()).c_str()};
  }
}

class Decoder {
 public:
  Decoder(std::string_view bytes, Pickle pickle) : reader_(bytes), pickle_(pickle) {}

  nb::object read_all() {
    nb::object result = read_object(0);
    require(reader_.is_ok() && reader_.is_at_end());
    return result;
  }

 private:
  static void require(bool is_valid) {
    if (!is_valid) throw nb::value_error("the stored bytes are not valid encoded Python data");
  }

  std::string_view read_sized() { return reader_.read_bytes(reader_.read_varint()); }

  // Each element takes a byte or more, which bounds the count.
  std::uint64_t read_count() {
    const std::uint64_t count = reader_.read_varint();
    require(count <= reader_.get_remaining().size());
    return count;
  }

  nb::list read_list(int depth) {
    nb::list list;
    for (std::uint64_t count = read_count(); count > 0; --count)
      list.append(read_object(depth + 1));
    return list;
  }

  nb::dict read_dict(int depth) {
    nb::dict dict;
    for (std::uint64_t count = read_count(); count > 0; --count) {
      const nb::object key = read_object(depth + 1);
      dict[key] = read_object(depth + 1);
    }
    return dict;
  }

  nb::object read_pickle() {
    if (pickle_ == Pickle::reject) {
      throw nb::type_error(
          "the stored object is pickled, and unpickling can run code; pass "
          "pickle=True to Cache if you trust everyone who can write its directory");
    }
    return nb::module_::import_("pickle").attr("loads")(to_python(read_sized()));
  }

  nb::object read_object(int depth) {
    require(depth <= kMaxDepth && reader_.is_ok());
    switch (static_cast<Type>(reader_.read_fixed<std::uint8_t>())) {
      case Type::none: return nb::none();
      case Type::true_value: return nb::bool_(true);
      case Type::false_value: return nb::bool_(false);
      case Type::integer: {
        const std::uint64_t zigzag = reader_.read_varint();
        return nb::int_(static_cast<std::int64_t>((zigzag >> 1) ^ (0 - (zigzag & 1))));
      }
      case Type::long_integer:
        return take_result(PyLong_FromString(std::string(read_sized()).c_str(), nullptr, 16));
      case Type::real:
        return nb::float_(std::bit_cast<double>(reader_.read_fixed<std::uint64_t>()));
      case Type::text: return decode_text(read_sized());
      case Type::bytes: return to_python(read_sized());
      case Type::byte_array: return nb::bytearray(to_python(read_sized()));
      case Type::tuple: return nb::tuple(nb::handle(read_list(depth)));
      case Type::list: return read_list(depth);
      case Type::dict: return read_dict(depth);
      case Type::set: return take_result(PySet_New(read_list(depth).ptr()));
      case Type::frozen_set: return take_result(PyFrozenSet_New(read_list(depth).ptr()));
      case Type::pickle: return read_pickle();
    }
    require(false);
    return {};
  }

  ByteReader reader_;
  Pickle pickle_;
};

}  // namespace

void append_data(std::string& out, nb::handle object, Pickle pickle) {
  const std::size_t start = out.size();
  try {
    append_plain(out, object, 0);
  } catch (const NotPlainData& error) {
    if (pickle == Pickle::reject) {
      nb::raise_type_error(
          "%s can be stored only with Cache(pickle=True); without it, use None, bool, int, float, "
          "str, bytes, bytearray, tuple, list, dict, set and frozenset",
          error.description.c_str());
    }
    out.resize(start);
    append_sized(out, Type::pickle, Bytes(nb::module_::import_("pickle").attr("dumps")(object, 5)));
  }
}

nb::object decode_data(std::string_view bytes, Pickle pickle) {
  return Decoder(bytes, pickle).read_all();
}

void append_text(std::string& out, nb::handle text) {
  Py_ssize_t size = 0;
  if (const char* data = PyUnicode_AsUTF8AndSize(text.ptr(), &size)) {
    out.append(data, size);
  } else {
    PyErr_Clear();
    out += Bytes(take_result(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogatepass")));
  }
}

nb::object decode_text(std::string_view bytes) {
  return take_result(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "surrogatepass"));
}

}  // namespace ttlstore::python
