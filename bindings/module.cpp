// The Python module `backlit._core`. It is linked to no framework, so one build serves them all.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "backlit/build_info.h"
#include "launcher.h"
#include "parsers.h"
#include "tables.h"
#include "xla.h"

namespace nb = nanobind;

namespace backlit::bindings {
namespace {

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

  nb::list dtypes;
  for (auto code = static_cast<int>(Dtype::Bool); code <= static_cast<int>(Dtype::Float64);
       ++code) {
    dtypes.append(name_of(static_cast<Dtype>(code)));
  }
  module.attr("DTYPES") = nb::tuple(dtypes);

  const BuildInfo info = build_info();
  module.attr("VERSION") = info.version;
  module.attr("CPU_INSTRUCTIONS") = info.cpu_instructions;
  module.attr("CUDA_VERSION") = info.cuda_version;
  module.attr("CUDA_ARCHITECTURES") = info.cuda_architectures;

  module.def("why_no_cuda", &why_no_cuda, nb::arg("device_index") = 0);
  module.def("xla_handlers", &capsules_of_xla_handlers);
  module.def("describe_operators", &describe_operators);
  module.def("check", &check);
  module.def("output_specs", &output_specs);
  define_parsers(module);

  // PyTorch's table of ops keeps the launcher for as long as the process lives.
  nb::set_leak_warnings(false);
  nb::class_<Launcher>(module, "Launcher")
      .def(nb::init<nb::dict>())
      .def("takes", &Launcher::takes)
      .def("run", &Launcher::run);
}

}  // namespace backlit::bindings
