// From Python's values to an entry point's. The interpreter's own conversions take a fraction of
// the time of `nanobind::cast`, and a call has dozens of numbers.
#pragma once

#include <nanobind/nanobind.h>

#include "call.h"

namespace backlit::bindings {

inline void throw_if_python_failed() {
  if (PyErr_Occurred() != nullptr) throw nanobind::python_error();
}

/// Valid for as long as the string lives.
inline std::string_view to_name(nanobind::handle text) {
  Py_ssize_t size = 0;
  const char* const characters = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (characters == nullptr) throw nanobind::python_error();
  return {characters, static_cast<std::size_t>(size)};
}

inline Shape to_shape(const nanobind::tuple& sizes) {
  Shape shape;
  for (const nanobind::handle size : sizes) shape.append(PyLong_AsLongLong(size.ptr()));
  throw_if_python_failed();
  return shape;
}

inline void set_options(Call& call, const nanobind::dict& options) {
  for (const auto [name, value] : options) {
    const double number = PyFloat_AsDouble(value.ptr());
    if (number == -1) throw_if_python_failed();
    call.set(to_name(name), number);
  }
}

}  // namespace backlit::bindings
