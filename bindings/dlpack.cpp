#include "dlpack.h"

namespace nb = nanobind;

namespace backlit::bindings {
namespace {

using nb::dlpack::dltensor;

/// The beginning of version 1 of `DLPackExchangeAPI`.
struct ExchangeTable {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  const ExchangeTable* older;
  void (*unused[3])();
  int (*describe)(void* tensor, dltensor* description);
};

template <class T>
const T* open(nb::handle capsule, const char* name) {
  const void* const contents = PyCapsule_GetPointer(capsule.ptr(), name);
  if (contents == nullptr) throw nb::python_error();
  return static_cast<const T*>(contents);
}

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

std::optional<TensorView> view_of(const dltensor& tensor) {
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

TensorReader::TensorReader(nb::handle exchange, nb::object to_dlpack)
    : to_dlpack_(std::move(to_dlpack)) {
  if (exchange.is_none()) return;
  const auto* table = open<ExchangeTable>(exchange, "dlpack_exchange_api");
  while (table != nullptr && table->major_version != 1) table = table->older;
  if (table != nullptr) describe_ = table->describe;
}

std::optional<TensorView> TensorReader::operator()(nb::handle tensor) const try {
  // A managed tensor begins with its description, and the capsule frees it.
  if (describe_ == nullptr) return view_of(*open<dltensor>(to_dlpack_(tensor), "dltensor"));
  dltensor description;
  if (describe_(tensor.ptr(), &description) != 0) throw nb::python_error();
  return view_of(description);
} catch (const nb::python_error& error) {
  if (!error.matches(PyExc_Exception)) throw;
  return {};
}

}  // namespace backlit::bindings
