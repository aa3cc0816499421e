// Runs entry points on PyTorch's tensors. On a small scene that takes longer than the kernels do,
// which is why it is not written in Python.
#pragma once

#include <array>

#include "call.h"
#include "core/arena.h"
#include "dlpack.h"

namespace backlit::bindings {

class Launcher {
 public:
  /// `torch` has the parts of PyTorch that this calls: see backlit/torch/_launch.py.
  explicit Launcher(const nanobind::dict& torch);

  /// Whether the core can take a tensor as it is.
  [[nodiscard]] bool takes(nanobind::handle tensor) const;

  /// Allocates the `outputs`, runs the entry point, and returns them by name. Small tensors that
  /// are not dense are replaced by copies first. Unless it then `takes` all tensors, and all are on
  /// the CPU or all on the current CUDA device, this runs nothing and returns None.
  [[nodiscard]] nanobind::object run(std::string_view entry_point, const nanobind::dict& tensors,
                                     const nanobind::dict& options, const nanobind::tuple& outputs);

 private:
  [[nodiscard]] std::optional<TensorView> view(nanobind::handle tensor) const;
  [[nodiscard]] void* address_of(nanobind::handle new_tensor) const;
  [[nodiscard]] nanobind::object empty(Device device, const Shape& shape, Dtype dtype) const;

  nanobind::str is_neg_{"is_neg"}, data_ptr_{"data_ptr"};
  nanobind::object to_dlpack_, dense_copy_;
  std::array<nanobind::object, static_cast<int>(Dtype::Float64) + 1> dtypes_;
  nanobind::object empty_on_cpu_, empty_on_cuda_;
  nanobind::object current_device_, current_stream_, threads_, is_deterministic_;
  Arena::History scratch_history_;  ///< The GIL guards it.
};

}  // namespace backlit::bindings
