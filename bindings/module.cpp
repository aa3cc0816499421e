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

template <class T>
T* checked(T* result) {
  if (result == nullptr) throw nb::python_error();
  return result;
}

std::string_view to_name(PyObject* text) {
  Py_ssize_t size = 0;
  const char* const characters = checked(PyUnicode_AsUTF8AndSize(text, &size));
  return {characters, static_cast<std::size_t>(size)};
}

// The interpreter's own conversions take a fraction of the time of `nb::cast`, and a call has
// dozens of numbers. They report a failure through `PyErr_Occurred`.
Arguments to_arguments(const nb::list& arrays, const nb::dict& options) {
  Arguments arguments(arrays.size(), options.size());
  for (const nb::handle item : arrays) {
    const auto field = [&](Py_ssize_t index) {
      return checked(PyTuple_GetItem(item.ptr(), index));
    };
    MutableArray array(PyLong_AsVoidPtr(field(1)), static_cast<Dtype>(PyLong_AsLong(field(2))), {});
    PyObject* const sizes = field(3);
    for (Py_ssize_t axis = 0, rank = PyTuple_Size(sizes); axis < rank; ++axis) {
      array.shape.append(PyLong_AsLongLong(PyTuple_GetItem(sizes, axis)));
    }
    arguments.add(to_name(field(0)), array);
  }
  for (const auto [name, value] : options) {
    arguments.add(to_name(name.ptr()), PyFloat_AsDouble(value.ptr()));
  }
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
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
