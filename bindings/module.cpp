// The Python module `backlit._core`. It is linked to no framework, so one build serves them all.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "backlit/build_info.h"
#include "conversions.h"
#include "launcher.h"
#include "xla.h"

namespace nb = nanobind;

namespace backlit::bindings {
namespace {

/// Each array is given by its shape and the number of its dtype.
void check(std::string_view entry_point, const nb::dict& arrays, const nb::dict& options) {
  Arguments arguments(arrays.size(), options.size());
  for (const auto [name, array] : arrays) {
    const auto dtype = static_cast<Dtype>(nb::cast<int>(array[1]));
    arguments.add(to_name(name),
                  MutableArray(nullptr, dtype, to_shape(nb::cast<nb::tuple>(array[0]))));
  }
  add_options(arguments, options);
  find_entry_point(entry_point).run({.dry_run = true}, arguments);
}

nb::dict capsules_of_xla_handlers() {
  nb::dict capsules;
  for (const auto& [platform, handler] : xla_handlers()) capsules[platform] = nb::capsule(handler);
  return capsules;
}

}  // namespace

NB_MODULE(_core, module) {  // NOLINT: nanobind's macro
  // Callers of the drop-ins catch RuntimeError; everybody else expects ValueError.
  const nb::tuple bases =
      nb::make_tuple(nb::handle(PyExc_ValueError), nb::handle(PyExc_RuntimeError));
  const nb::exception<ArgumentError> argument_error(module, "ArgumentError", bases);

  nb::dict dtypes;
  for (auto code = static_cast<int>(Dtype::Bool); code <= static_cast<int>(Dtype::Float64);
       ++code) {
    dtypes[name_of(static_cast<Dtype>(code))] = code;
  }
  module.attr("DTYPES") = dtypes;

  const BuildInfo info = build_info();
  module.attr("VERSION") = info.version;
  module.attr("CPU_INSTRUCTIONS") = info.cpu_instructions;
  module.attr("CUDA_VERSION") = info.cuda_version;
  module.attr("CUDA_ARCHITECTURES") = info.cuda_architectures;

  module.def("why_no_cuda", &why_no_cuda, nb::arg("device_index") = 0);
  module.def("xla_handlers", &capsules_of_xla_handlers);
  module.def("check", &check);

  // PyTorch's table of ops keeps the launcher for as long as the process lives.
  nb::set_leak_warnings(false);
  nb::class_<Launcher>(module, "Launcher")
      .def(nb::init<nb::handle>())
      .def("takes", &Launcher::takes)
      .def("run", &Launcher::run);
}

}  // namespace backlit::bindings
