// Python's types for the arguments and results of the C++ API.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <ttlstore/store.hpp>

#include "bindings/python/native/gil.hpp"

namespace ttlstore::python {

// The bytes of a bytes-like object, or a str as UTF-8. They stay valid without the GIL.
class Bytes {
 public:
  explicit Bytes(nb::handle object, int buffer_flags = PyBUF_SIMPLE);
  Bytes(const Bytes&) = delete;
  ~Bytes() {
    if (buffer_.obj != nullptr) PyBuffer_Release(&buffer_);
  }

  operator std::string_view() const { return view_; }
  [[nodiscard]] std::size_t size() const { return view_.size(); }
  [[nodiscard]] std::span<char> get_writable() const {
    return {static_cast<char*>(buffer_.buf), view_.size()};
  }

 private:
  std::string_view view_;
  Py_buffer buffer_{};
};

enum class ExpiryConstant : std::uint8_t { keep };

// Accepts seconds, a timedelta, an aware datetime, None or KEEP.
[[nodiscard]] Expiry to_expiry(nb::handle object);

// Accepts seconds or a timedelta.
[[nodiscard]] std::chrono::milliseconds to_milliseconds(nb::handle object);

[[nodiscard]] std::vector<std::string> to_strings(nb::handle iterable, const char* parameter);

// Takes ownership of the result of a Python C API call, and throws if that failed.
[[nodiscard]] inline nb::object take_result(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

[[nodiscard]] inline nb::object to_python(std::string_view bytes) {
  return take_result(PyBytes_FromStringAndSize(bytes.data(), std::ssize(bytes)));
}
[[nodiscard]] inline nb::object to_python(std::chrono::milliseconds duration) {
  return nb::float_(std::chrono::duration<double>(duration).count());
}
[[nodiscard]] inline nb::object to_python(TimePoint time) {
  return to_python(time.time_since_epoch());
}
template <class T>
[[nodiscard]] nb::object to_python(const std::optional<T>& value) {
  return value ? to_python(*value) : nb::none();
}
template <class T>
[[nodiscard]] nb::list to_python(const std::vector<T>& values) {
  nb::list list;
  for (const T& value : values) list.append(to_python(value));
  return list;
}

// Reads straight into a new bytes object.
[[nodiscard]] nb::object read_bytes(const ValueReader& reader, std::uint64_t offset = 0,
                                    std::uint64_t length = UINT64_MAX);

}  // namespace ttlstore::python
