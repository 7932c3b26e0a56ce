#include "bindings/python/native/conversions.hpp"

#include <cmath>

namespace ttlstore::python {
namespace {

bool is_int_or_float(nb::handle object) {
  return PyFloat_CheckExact(object.ptr()) || PyLong_CheckExact(object.ptr());
}

std::chrono::duration<double> to_seconds(nb::handle object) {
  const double seconds =
      PyFloat_AsDouble(is_int_or_float(object) || !nb::hasattr(object, "total_seconds")
                           ? object.ptr()
                           : object.attr("total_seconds")().ptr());
  if (seconds == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  if (std::isnan(seconds)) throw nb::value_error("a time in seconds cannot be NaN");
  return std::chrono::duration<double>(seconds);
}

}  // namespace

Bytes::Bytes(nb::handle object, int buffer_flags) {
  Py_ssize_t size = 0;
  const char* data = nullptr;
  if (buffer_flags == PyBUF_SIMPLE && PyUnicode_Check(object.ptr())) {
    data = PyUnicode_AsUTF8AndSize(object.ptr(), &size);
    if (data == nullptr) throw nb::python_error();
  } else {
    if (PyObject_GetBuffer(object.ptr(), &buffer_, buffer_flags) != 0) throw nb::python_error();
    data = static_cast<const char*>(buffer_.buf);
    size = buffer_.len;
  }
  view_ = {data, static_cast<std::size_t>(size)};
}

Expiry to_expiry(nb::handle object) {
  if (object.is_none()) return never;
  if (is_int_or_float(object)) {
    const std::chrono::duration<double> ttl = to_seconds(object);
    return ttl.count() == HUGE_VAL ? never : ttl;
  }
  if (nb::isinstance<ExpiryConstant>(object)) return keep;
  if (!nb::hasattr(object, "timestamp")) return to_seconds(object);
  if (object.attr("utcoffset")().is_none())
    throw nb::value_error("a datetime deadline needs a time zone");
  // A whole millisecond may come back as a slightly larger float, which would be rounded up.
  return std::chrono::sys_time<std::chrono::microseconds>(
      std::chrono::round<std::chrono::microseconds>(to_seconds(object.attr("timestamp")())));
}

std::chrono::milliseconds to_milliseconds(nb::handle object) {
  const std::chrono::duration<double> seconds = to_seconds(object);
  const std::optional<std::int64_t> count = Expiry(seconds).milliseconds();
  if (!count || seconds.count() < 0)
    throw nb::value_error("a duration must be from 0 to 2**63 milliseconds");
  return std::chrono::milliseconds(*count);
}

std::vector<std::string> to_strings(nb::handle iterable, const char* parameter) {
  if (PyUnicode_Check(iterable.ptr()) || PyBytes_Check(iterable.ptr()))
    nb::raise_type_error("%s must be a list or another iterable, not one string", parameter);
  std::vector<std::string> strings;
  for (const nb::handle element : iterable) strings.emplace_back(Bytes(element));
  return strings;
}

nb::object read_bytes(const ValueReader& reader, std::uint64_t offset, std::uint64_t length) {
  length = std::min(length, reader.size() - std::min(offset, reader.size()));
  nb::object bytes =
      take_result(PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(length)));
  const std::span buffer(PyBytes_AsString(bytes.ptr()), length);
  run_native(estimate_duration(length), [&] { return reader.read(offset, buffer); });
  return bytes;
}

}  // namespace ttlstore::python
