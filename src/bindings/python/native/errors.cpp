// Translates C++ exceptions to Python's.
#include "bindings/common/names.hpp"
#include "bindings/python/native/module.hpp"

namespace ttlstore::python {
namespace {

// Each lasts as long as the process.
nb::handle error_type;
nb::handle timeout_type;
nb::handle closed_type;

nb::object make_exception(const Error& error) {
  const nb::object message = take_result(PyUnicode_DecodeFSDefault(error.what()));
  if (error.code().category() != error_category())
    return nb::handle(PyExc_OSError)(error.code().value(), message);
  const nb::handle type = error.code() == Errc::lock_timeout ? timeout_type
                          : error.code() == Errc::closed     ? closed_type
                                                             : error_type;
  nb::object exception = type(message);
  exception.attr("code") = bindings::get_error_name(error);
  return exception;
}

void set_python_error(nb::handle exception) {
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
}

}  // namespace

LoaderException::LoaderException(const nb::python_error& error)
    : value(error.value().inc_ref().ptr(), [](PyObject* object) {
        const nb::gil_scoped_acquire gil;
        Py_DECREF(object);
      }) {}

void define_errors(nb::module_& module) {
  const auto define_type = [&](const std::string& name, nb::handle base) {
    const nb::handle type =
        take_result(PyErr_NewException(("ttlstore." + name).c_str(), base.ptr(), nullptr))
            .release();
    module.attr(name.c_str()) = type;
    return type;
  };
  error_type = define_type("Error", PyExc_Exception);
  timeout_type = define_type("Timeout", error_type);
  closed_type = define_type("ClosedError", error_type);
  nb::register_exception_translator([](const std::exception_ptr& exception, void*) {
    try {
      std::rethrow_exception(exception);
    } catch (const Error& error) {
      set_python_error(make_exception(error));
    } catch (const LoaderException& error) {
      set_python_error(error.value.get());
    }
  });
}

}  // namespace ttlstore::python
