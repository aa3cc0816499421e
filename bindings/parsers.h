// The parts of the file readers that must walk their input in turn. They take and give NumPy
// arrays.
#pragma once

#include <nanobind/nanobind.h>

namespace backlit::bindings {

void define_parsers(nanobind::module_& module);

}  // namespace backlit::bindings
