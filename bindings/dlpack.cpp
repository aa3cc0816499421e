#include "dlpack.h"

#include <nanobind/ndarray.h>

namespace nb = nanobind;

namespace backlit::bindings {
namespace {

using nb::dlpack::dltensor;

Dtype dtype_of(const nb::dlpack::dtype& type) {
  using enum nb::dlpack::dtype_code;
  const auto is = [&](nb::dlpack::dtype_code code, std::uint8_t bits) {
    return type == nb::dlpack::dtype{static_cast<std::uint8_t>(code), bits, 1};
  };
  if (is(Float, 32)) return Dtype::Float32;
  if (is(Int, 32)) return Dtype::Int32;
  if (is(Float, 64)) return Dtype::Float64;
  if (is(Int, 64)) return Dtype::Int64;
  if (is(Float, 16)) return Dtype::Float16;
  if (is(Bfloat, 16)) return Dtype::BFloat16;
  if (is(UInt, 8)) return Dtype::UInt8;
  if (is(Bool, 8)) return Dtype::Bool;
  return Dtype::None;
}

bool is_row_major(const dltensor& tensor) {
  std::int64_t stride = 1;
  for (int axis = tensor.ndim - 1; axis >= 0 && tensor.strides != nullptr; --axis) {
    if (tensor.shape[axis] != 1 && tensor.strides[axis] != stride) return false;
    stride *= tensor.shape[axis];
  }
  return true;
}

std::optional<TensorView> to_view(const dltensor& tensor) {
  const auto [kind, index] = tensor.device;
  const bool on_cpu = kind == nb::device::cpu::value || kind == nb::device::cuda_host::value;
  const Dtype dtype = dtype_of(tensor.dtype);
  if (dtype == Dtype::None || !(on_cpu || kind == nb::device::cuda::value)) return {};

  void* const data = static_cast<char*>(tensor.data) + tensor.byte_offset;
  MutableArray array(data, dtype, {});
  for (int axis = 0; axis < tensor.ndim; ++axis) array.shape.append(tensor.shape[axis]);
  // Some of PyTorch's gradients are zeros that have no memory.
  const bool stored = data != nullptr && reinterpret_cast<std::uintptr_t>(data) % 16 == 0;
  return TensorView{array, on_cpu ? Place{Device::Cpu, 0} : Place{Device::Cuda, index},
                    array.shape.count() == 0 || (stored && is_row_major(tensor))};
}

}  // namespace

std::optional<TensorView> view_of(nb::handle tensor, nb::handle to_dlpack) try {
  // A managed tensor begins with its description, and the capsule frees it.
  const nb::object capsule = to_dlpack(tensor);
  const void* const managed = PyCapsule_GetPointer(capsule.ptr(), "dltensor");
  if (managed == nullptr) throw nb::python_error();
  return to_view(*static_cast<const dltensor*>(managed));
} catch (const nb::python_error& error) {
  if (!error.matches(PyExc_Exception)) throw;
  return {};
}

}  // namespace backlit::bindings
