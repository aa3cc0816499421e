// The Python module `backlit._core`. Arrays cross as addresses and shapes, so it is linked to no
// framework, and one build serves them all.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "arguments.h"
#include "backlit/build_info.h"
#include "xla.h"

namespace nb = nanobind;

namespace backlit::bindings {
namespace {

void* to_pointer(nb::handle address) {
  return reinterpret_cast<void*>(nb::cast<std::uintptr_t>(address));  // NOLINT(*-no-int-to-ptr)
}

Arguments to_arguments(const nb::list& arrays, const nb::dict& options) {
  Arguments arguments;
  for (const nb::handle item : arrays) {
    const auto fields = nb::borrow<nb::tuple>(item);
    Shape shape;
    for (const nb::handle size : nb::borrow<nb::tuple>(fields[3])) {
      shape.append(nb::cast<std::int64_t>(size));
    }
    const auto dtype = static_cast<Dtype>(nb::cast<int>(fields[2]));
    arguments.add(nb::cast<std::string_view>(fields[0]), {to_pointer(fields[1]), dtype, shape});
  }
  for (const auto [name, value] : options) {
    arguments.add(nb::cast<std::string_view>(name), nb::cast<double>(value));
  }
  return arguments;
}

void run(std::string_view name, const nb::list& arrays, const nb::dict& options, int cuda_device,
         nb::handle stream, int threads, bool deterministic, nb::handle allocate) {
  const Arguments arguments = to_arguments(arrays, options);
  Context context{.device = cuda_device < 0 ? Device::Cpu : Device::Cuda,
                  .device_index = cuda_device,
                  .stream = to_pointer(stream),
                  .threads = threads,
                  .deterministic = deterministic,
                  .allocate = {}};
#if defined(BACKLIT_EMULATED_CUDA)
  context.device = Device::Cuda;  // Its memory is the host's, so it takes every call.
#endif
  if (!allocate.is_none()) {
    context.allocate = [allocate](std::size_t bytes) {
      const nb::gil_scoped_acquire with_gil;
      return to_pointer(allocate(bytes));
    };
  }
  const nb::gil_scoped_release without_gil;
  find_entry_point(name).run(context, arguments);
}

void check(std::string_view name, const nb::list& arrays, const nb::dict& options) {
  find_entry_point(name).run({.dry_run = true}, to_arguments(arrays, options));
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

  module.def("why_no_cuda", &why_no_cuda);
  module.def("xla_handlers", &capsules_of_xla_handlers);
  module.def("check", &check, nb::arg("name"), nb::arg("arrays"), nb::arg("options"));
  module.def("run", &run, nb::arg("name"), nb::arg("arrays"), nb::arg("options"),
             nb::arg("cuda_device"), nb::arg("stream"), nb::arg("threads"),
             nb::arg("deterministic"), nb::arg("allocate").none());
}

}  // namespace backlit::bindings
