#include "launcher.h"

#include "conversions.h"

namespace nb = nanobind;

namespace backlit::bindings {
namespace {

/// The elements past which a call should be checked before they are copied.
constexpr std::int64_t kLongCopy = 1 << 24;

nb::object to_tuple(const std::int64_t* numbers, int count) {
  nb::object tuple = nb::steal(PyTuple_New(count));
  if (!tuple) throw nb::python_error();
  for (int i = 0; i < count; ++i)
    PyTuple_SetItem(tuple.ptr(), i, nb::int_(numbers[i]).release().ptr());
  return tuple;
}

}  // namespace

Launcher::Launcher(const nb::dict& torch)
    : to_dlpack_(torch["to_dlpack"]),
      dense_copy_(torch["dense_copy"]),
      empty_on_cpu_(torch["empty_on_cpu"]),
      empty_on_cuda_(torch["empty_on_cuda"]),
      current_device_(torch["current_device"]),
      current_stream_(torch["current_stream"]),
      threads_(torch["threads"]),
      is_deterministic_(torch["is_deterministic"]) {
  for (std::size_t i = 1; i < dtypes_.size(); ++i) {
    dtypes_[i] = torch["dtypes"][name_of(static_cast<Dtype>(i))];
  }
}

bool Launcher::takes(nb::handle tensor) const {
  const std::optional<TensorView> seen = view(tensor);
  return seen && seen->dense;
}

nb::object Launcher::run(std::string_view entry_point, const nb::dict& tensors,
                         const nb::dict& options, const nb::tuple& outputs) {
  Call call(entry_point);
  std::optional<Place> place;
  for (const auto [name, tensor] : tensors) {
    std::optional<TensorView> seen = view(tensor);
    if (seen && !seen->dense && seen->array.shape.count() <= kLongCopy) {
      const nb::object copy = dense_copy_(tensor);
      tensors[name] = copy;
      seen = view(copy);
    }
    if (!seen || !seen->dense || (place && *place != seen->place)) return nb::none();
    place = seen->place;
    call.set(to_name(name), seen->array);
  }
  if (!place) return nb::none();
  set_options(call, options);

  const Device device = place->device;
  Context context{.device = device,
                  .device_index = place->index,
                  .deterministic = nb::cast<bool>(is_deterministic_())};
  // Scratch is freed on return; PyTorch reuses it only for work that comes later on this stream.
  std::vector<nb::object> scratch;
  const auto take_scratch = [&](std::size_t bytes) {
    const nb::gil_scoped_acquire with_gil;
    scratch.push_back(empty(device, {static_cast<std::int64_t>(bytes)}, Dtype::UInt8));
    return address_of(scratch.back());
  };
  Arena arena(std::cref(take_scratch));
  if (device == Device::Cuda) {
    if (nb::cast<int>(current_device_()) != place->index) return nb::none();
    context.stream = PyLong_AsVoidPtr(current_stream_(place->index).ptr());
    context.allocate = [&arena](std::size_t bytes) { return arena.take(bytes); };
  } else {
    context.threads = nb::cast<int>(threads_());
  }
#if defined(BACKLIT_EMULATED_CUDA)
  context.device = Device::Cuda;  // Its memory is the host's, so it takes every call.
#endif

  nb::dict results;
  std::uint64_t signature = 0;
  std::optional<nb::gil_scoped_release> without_gil;
  const auto prepare = [&](const Checks& check) {
    for (const nb::handle name : outputs) {
      call.make(to_name(name), check, [&](Dtype dtype, const Shape& shape) {
        const nb::object tensor = empty(device, shape, dtype);
        results[name] = tensor;
        return address_of(tensor);
      });
    }
    if (context.allocate) {
      signature = call.signature(context);
      arena.reserve(scratch_history_.bytes(signature));
    }
    without_gil.emplace();
  };
  call.run(context, std::cref(prepare));
  without_gil.reset();
  if (context.allocate) scratch_history_.record(signature, arena.used());
  return results;
}

std::optional<TensorView> Launcher::view(nb::handle tensor) const {
  std::optional<TensorView> seen = view_of(tensor, to_dlpack_);
  // DLPack does not tell of a negation that is still to be done.
  if (seen && tensor.attr(is_neg_)().is(Py_True)) seen->dense = false;
  return seen;
}

void* Launcher::address_of(nb::handle new_tensor) const {
  return PyLong_AsVoidPtr(new_tensor.attr(data_ptr_)().ptr());
}

nb::object Launcher::empty(Device device, const Shape& shape, Dtype dtype) const {
  std::int64_t sizes[Shape::kMaxRank];
  std::int64_t strides[Shape::kMaxRank];
  std::uint64_t stride = 1;  // If this overflows, PyTorch refuses the sizes.
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    sizes[axis] = shape[axis];
    strides[axis] = static_cast<std::int64_t>(stride);
    stride *= std::max<std::int64_t>(shape[axis], 1);
  }
  const nb::handle allocate = device == Device::Cuda ? empty_on_cuda_ : empty_on_cpu_;
  return allocate(to_tuple(sizes, shape.rank()), to_tuple(strides, shape.rank()),
                  dtypes_[static_cast<int>(dtype)]);
}

}  // namespace backlit::bindings
